"""Finds out what a chat template can write, by giving it samples."""

from functools import partial
from typing import Any

from ouzel.chat.conversation import samples
from ouzel.chat.conversation.samples import ANSWER, CALL, FOLLOW_UP, QUESTION, RESULT, SYSTEM
from ouzel.chat.conversation.workarounds import disguised_as_result, with_text_arguments
from ouzel.chat.format import ChatFormat
from ouzel.chat.messages import Message
from ouzel.chat.template import ChatTemplate
from ouzel.errors import RequestError


class Capabilities:
    """What the template of a chat `format` can write, in requests with or without tools."""

    def __init__(self, template: ChatTemplate, format: ChatFormat, has_tools: bool) -> None:
        def attempt(tools: list[dict[str, Any]] | None, *messages: Message) -> str:
            try:
                return template.render(messages, tools)
            except RequestError:
                return ""

        def shows_in_order(*messages: Message) -> bool:
            text = write(*messages)
            places = [text.find(message["content"]) for message in messages if message["content"]]
            return -1 not in places and places == sorted(places)

        self.format = format
        self.shows_tools = has_tools and samples.DESCRIPTION in attempt(samples.tools(), QUESTION)
        with_union = attempt(samples.tools(samples.UNION), QUESTION) if self.shows_tools else ""
        self.shows_any_schema = samples.NESTED_DESCRIPTION in with_union or not self.shows_tools
        write = partial(attempt, samples.tools() if self.shows_tools else None)

        works = bool(write(QUESTION))
        self.shows_system = SYSTEM["content"] in write(SYSTEM, QUESTION) or not works
        self.shows_later_system = shows_in_order(QUESTION, ANSWER, SYSTEM, FOLLOW_UP)
        self.needs_user = works and not write(SYSTEM)
        self.needs_alternation = works and not write(QUESTION, FOLLOW_UP)  # of user and assistant

        # Some templates fail on arguments that are a mapping, or print them as Python does.
        called = write(QUESTION, CALL)
        self.needs_text_arguments = (works and not called) or repr(samples.GIVEN) in called
        call = with_text_arguments(CALL) if self.needs_text_arguments else CALL
        spoken = call | {"content": ANSWER["content"]}
        once, twice = write(QUESTION, spoken), write(QUESTION, spoken, RESULT, spoken)
        forgets_later_calls = ANSWER["content"] in once and twice.count(ANSWER["content"]) == 1
        self.shows_calls = samples.CALLED in write(QUESTION, call) and not forgets_later_calls

        # A result is a turn of the role "tool". A lone one follows no call.
        self.shows_lone_results = shows_in_order(QUESTION, ANSWER, RESULT)
        self.shows_results = shows_in_order(QUESTION, call if self.shows_calls else ANSWER, RESULT)
        embed = format.embed_results  # into the turn that made the calls, for Gemma's templates
        embedded = write(*embed([QUESTION, CALL, RESULT])) if embed else ""
        self.embeds_results = RESULT["content"] in embedded and samples.CALLED in embedded

        # Whether a loop of calls keeps its reasoning when a disguised system message follows it.
        loop = (QUESTION, call | {"reasoning_content": samples.REASONING}, RESULT)
        is_kept = samples.REASONING in write(*loop, disguised_as_result(SYSTEM))
        self.keeps_reasoning_past_disguise = is_kept or samples.REASONING not in write(*loop)
