"""`ChatFormat`: what we must know about a family's chats, beyond what its files say."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from ouzel.chat.calls.names import NameCheck
from ouzel.chat.calls.syntax import CallSyntax
from ouzel.chat.messages import Message
from ouzel.chat.tools import ToolCall
from ouzel.tokenizer.tokenizer import Tokenizer, TokenizerData


class Reasoning(NamedTuple):
    """The special tokens around what a model thinks before it answers."""

    opener: str
    closer: str
    label: str = ""  # text that follows the opener, and is no part of the reasoning
    recurs: bool = False  # the tokens keep their meaning once the answer has begun
    is_optional: bool = False  # some models of the format lack the tokens, and never reason
    is_compulsory: bool = False  # a model that has them and no switch always reasons


THINK = Reasoning("<think>", "</think>")


class Sampling(NamedTuple):
    """The sampling options that a model's publisher recommends."""

    usual: Mapping[str, Any]
    without_thinking: Mapping[str, Any] = {}  # if they differ
    # Tells from the chat template whether a release can think. By default, its vocabulary tells.
    can_think: Callable[[str], bool] | None = None


class Parts(NamedTuple):
    """What one token adds to an answer."""

    reasoning: str = ""
    answer: str = ""
    calls: tuple[ToolCall, ...] = ()


class OutputParser(Protocol):
    """Tells reasoning, text and tool calls apart as an answer's tokens come."""

    marks: dict[int, str]  # by token id, the mark (see calls/cursor.py) of each call token

    @property
    def is_quoting(self) -> bool:
        """Whether the answer is inside Markdown code, where ordinary tokens open no call."""

    def name_check(self) -> NameCheck | None:
        """The test for the next token, if the model may now be writing the name of a tool."""

    def push(self, token: int) -> Parts: ...

    def flush(self, is_cut: bool = False) -> Parts:
        """Whatever was held back, at the answer's end. `is_cut` says that a limit ended it."""


class Channels(NamedTuple):
    """For a format whose answer is a series of messages, and not reasoning followed by text.

    Each function gets the tokenizer and the prompt's ids first.
    """

    make_parser: Callable[..., OutputParser]  # also gets the `ToolConfig`
    write_grammar: Callable[..., str]  # see `write_grammar` in grammar/answers.py
    skip_reasoning: Callable[["ChatTokenizer", Sequence[int]], str]  # the text that skips it


@dataclass(frozen=True, kw_only=True)
class ChatFormat:
    name: str  # for `--chat-format`

    # A model has this format if its vocabulary has the `stops`, the `signs`, the `bos` and the
    # tokens of the `reasoning`, and if its template passes `knows_template`.
    stops: tuple[str, ...] = ()  # special tokens that end an answer
    signs: tuple[str, ...] = ()  # other special tokens that the format needs, and is known by
    bos: str | None = None  # starts every prompt, even if the tokenizer's files add none
    reasoning: Reasoning | None = None
    knows_template: Callable[[str], bool] = lambda template: True
    priority: int = 0  # of the formats that a model matches, the highest wins

    spare_stops: tuple[str, ...] = ()  # end an answer too, if the vocabulary has them
    continues: tuple[str, ...] = ()  # signs that never end an answer, whatever the files list
    turns: tuple[str, ...] = ()  # special tokens that open a turn, besides the assistant's
    efforts: tuple[str, ...] = ()  # the levels of reasoning that its templates know, ascending

    calls: CallSyntax  # how tool calls are written, parsed and enforced
    # A call can open in ordinary text, which no mask can ban, so `tool_choice="none"` hides tools.
    hides_uncallable_tools: bool = False
    channels: Channels | None = None

    # Template workarounds. The first two get the turns that the template is about to write.
    rewrite_calls: Callable[[list[Message]], Iterator[Message]] = iter
    embed_results: Callable[[list[Message]], list[Message]] | None = None  # into the calls' turn
    repair_prompt: Callable[[str], str] = str
    template: str | None = None  # for models that are published without one

    # Recommended sampling, by the first of a family's `MODEL_TYPES`. It applies in any format.
    sampling: Mapping[str, Sampling] = field(default_factory=dict)
    # GGUF files some families under another's architecture. This maps that one to the true family.
    true_families: Mapping[str, str] = field(default_factory=dict)

    @property
    def special_tokens(self) -> list[str]:
        around = self.reasoning[:2] if self.reasoning else ()
        return [*self.stops, *self.signs, *around, *filter(None, [self.bos])]

    def matches(self, vocabulary: Container[str], template: str) -> bool:
        has_option = self.reasoning and self.reasoning.is_optional
        needed = (replace(self, reasoning=None) if has_option else self).special_tokens
        return self.knows_template(template) and all(token in vocabulary for token in needed)

    def within(self, vocabulary: Container[str]) -> "ChatFormat":
        """The format, without the stops, the BOS and the reasoning that a vocabulary lacks."""
        reasons = self.reasoning and all(token in vocabulary for token in self.reasoning[:2])
        return replace(
            self,
            stops=tuple(stop for stop in self.stops if stop in vocabulary),
            bos=self.bos if self.bos and self.bos in vocabulary else None,
            reasoning=self.reasoning if reasons else None,
        )


class ChatTokenizer(Tokenizer):
    """A tokenizer, with the chat format that says what its special tokens mean."""

    def __init__(self, data: TokenizerData, choose: Callable[[Container[str]], ChatFormat]) -> None:
        super().__init__(data)
        ids = self.added_ids
        self.format = format = choose(ids)
        if format.bos:
            self.bos_id = ids[format.bos]
        # A model's files tend to list too few stop tokens, and some list too many.
        known = (ids[stop] for stop in (*format.stops, *format.spare_stops) if stop in ids)
        stops = {*data.stop_ids, *known} - {ids[token] for token in format.continues}
        self.stop_ids = self.with_repeats(stops)
