"""What the formats of calls have in common."""

import json
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, Final, Literal

from ouzel.chat.calls.cursor import Cursor
from ouzel.chat.calls.names import NamePrefix
from ouzel.chat.grammar.builder import GrammarBuilder, ToolSchema
from ouzel.chat.tools import ToolCall, ToolConfig
from ouzel.tokenizer.tokenizer import Tokenizer

FRAME: Final = "frame"  # what a reader has taken since its last call belongs to no other
Calls = Generator[ToolCall | Literal["frame"] | None, None, None]  # None while it waits for text
Function = dict[str, Any]  # a call's name and arguments, or a tool's name and schema


@dataclass(frozen=True, kw_only=True)
class CallSyntax:
    """How a format writes tool calls. In its strings, marks stand for special tokens."""

    special_tokens: Mapping[
        str, str
    ]  # the token that each mark stands for, where a vocabulary has it
    write: Callable[[list[Function]], str]  # with marks for the markers
    openers: tuple[str, ...] = ()  # marks or text, each of which opens a call amid the answer
    read: Callable[[Cursor, ToolConfig], Calls] | None = (
        None  # from an opener; may raise NoCallError
    )
    closers: tuple[str, ...] = ()  # marks or text that may trail a call
    name_prefixes: tuple[
        NamePrefix, ...
    ] = ()  # lead to a name, from where the cursor was released or anchored
    lead: str = "\n\n"  # between a turn's text and its calls
    # From the tools and whether there may be several calls, the grammar that follows each opener.
    write_grammar: Callable[[GrammarBuilder, list[ToolSchema], bool], dict[str, str]] | None = None

    def spell(self, calls: list[Function]) -> str:
        """The calls as a model writes them, with real special tokens. Escape them first."""
        return self.write(calls).translate(str.maketrans(dict(self.special_tokens)))

    def special_ids(self, tokenizer: Tokenizer) -> dict[str, int]:
        ids = tokenizer.added_ids
        return {mark: ids[text] for mark, text in self.special_tokens.items() if text in ids}


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def as_text(value: object) -> str:
    """For a value between tags."""
    return value if isinstance(value, str) else as_json(value)
