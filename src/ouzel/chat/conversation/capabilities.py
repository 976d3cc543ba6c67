"""Finds out what a chat template can write, by giving it samples."""

from dataclasses import dataclass
from typing import Any

from ouzel.chat.conversation import samples
from ouzel.chat.conversation.history import with_text_arguments
from ouzel.chat.conversation.samples import ANSWER, CALL, FOLLOW_UP, QUESTION, RESULT, SYSTEM
from ouzel.chat.conversation.workarounds import disguised_as_result
from ouzel.chat.format import ChatFormat
from ouzel.chat.messages import Message
from ouzel.chat.template import ChatTemplate
from ouzel.errors import RequestError


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    shows_system: bool
    shows_later_system: bool  # in its place
    keeps_reasoning_past_disguise: (
        bool  # of a loop of calls, after a user's turn from `disguised_as_result`
    )
    shows_tools: bool
    shows_any_schema: bool
    shows_calls: bool  # those of later turns as well as the first's
    needs_text_arguments: bool  # it fails on a mapping, or prints one as Python does
    shows_results: bool  # as turns of the role "tool", after their calls
    shows_lone_results: bool  # also without calls
    embeds_results: bool  # in the turn that made the calls, as Gemma's do
    needs_user: bool
    needs_alternation: bool  # of the user and the assistant, who comes second


def find_capabilities(template: ChatTemplate, format: ChatFormat, has_tools: bool) -> Capabilities:
    """A model may have a second template for requests with tools."""
    tools = samples.tools() if has_tools else None
    shows_tools = samples.DESCRIPTION in _attempt(template, [QUESTION], tools)
    tools = tools if shows_tools else None

    def write(*messages: Message) -> str:
        return _attempt(template, list(messages), tools)

    def shows(*messages: Message) -> bool:
        text = write(*messages)
        places = [text.find(message["content"]) for message in messages if message["content"]]
        return -1 not in places and places == sorted(places)

    plain = write(QUESTION)
    union = {"anyOf": [{"type": "string", "description": samples.NESTED_DESCRIPTION}]}
    with_union = _attempt(template, [QUESTION], samples.tools(union)) if shows_tools else ""
    with_mapping = write(QUESTION, CALL)
    needs_text_arguments = bool(plain and not with_mapping) or repr(samples.GIVEN) in with_mapping
    call = with_text_arguments(CALL) if needs_text_arguments else CALL
    spoken = call | {"content": ANSWER["content"]}
    once, twice = write(QUESTION, spoken), write(QUESTION, spoken, RESULT, spoken)
    forgets_later_calls = ANSWER["content"] in once and twice.count(ANSWER["content"]) == 1
    shows_calls = samples.CALLED in write(QUESTION, call) and not forgets_later_calls
    shows_lone_results = shows(QUESTION, ANSWER, RESULT)
    embedded = (
        write(*format.embed_results([QUESTION, CALL, RESULT])) if format.embed_results else ""
    )
    loop = (QUESTION, call | {"reasoning_content": samples.REASONING}, RESULT)
    kept = [
        samples.REASONING in write(*loop, *more) for more in ([], [disguised_as_result(SYSTEM)])
    ]
    return Capabilities(
        shows_system=SYSTEM["content"] in write(SYSTEM, QUESTION) or not plain,
        shows_later_system=shows(QUESTION, ANSWER, SYSTEM, FOLLOW_UP),
        keeps_reasoning_past_disguise=kept != [True, False],
        shows_tools=shows_tools,
        shows_any_schema=samples.NESTED_DESCRIPTION in with_union or not shows_tools,
        shows_calls=shows_calls,
        needs_text_arguments=needs_text_arguments,
        shows_results=shows(QUESTION, call, RESULT) if shows_calls else shows_lone_results,
        shows_lone_results=shows_lone_results,
        embeds_results=RESULT["content"] in embedded and samples.CALLED in embedded,
        needs_user=bool(plain) and not write(SYSTEM),
        needs_alternation=bool(plain) and not write(QUESTION, FOLLOW_UP),
    )


def _attempt(
    template: ChatTemplate, messages: list[Message], tools: list[dict[str, Any]] | None
) -> str:
    """The prompt, or nothing if the template refuses."""
    try:
        return template.render(messages, tools=tools)
    except RequestError:
        return ""
