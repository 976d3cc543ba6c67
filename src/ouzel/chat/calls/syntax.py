"""`CallSyntax`: how a chat format writes, parses and enforces tool calls."""

import json
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, Final, Literal

from ouzel.chat.calls.cursor import Cursor
from ouzel.chat.calls.names import NamePrefix
from ouzel.chat.grammar.builder import GrammarBuilder, ToolSchema
from ouzel.chat.tools import ToolCall, ToolConfig
from ouzel.tokenizer.tokenizer import Tokenizer

# A reader yields this when the text that it took since its last call is only punctuation.
FRAME: Final = "frame"
Calls = Generator[ToolCall | Literal["frame"] | None, None, None]  # None while it waits for text
FunctionCall = dict[str, Any]  # {"name": ..., "arguments": {...}}
Bodies = dict[str, str]  # for each opener of a call, the Lark expression of what follows it


@dataclass(frozen=True, kw_only=True)
class CallSyntax:
    """How a format writes tool calls. Marks (see cursor.py) stand for its special tokens."""

    special_tokens: Mapping[str, str]  # the text of the token that each mark stands for
    write: Callable[[list[FunctionCall]], str]  # for a template that cannot write calls itself
    openers: tuple[str, ...] = ()  # marks or text, each of which opens a call amid the answer
    # Parses calls, with the cursor at an opener. It raises NoCallError if there is no call.
    read: Callable[[Cursor, ToolConfig], Calls] | None = None
    closers: tuple[str, ...] = ()  # marks or text that may trail a call
    name_prefixes: tuple[NamePrefix, ...] = ()  # what precedes a tool's name in `Cursor.opening`
    lead: str = "\n\n"  # between a turn's text and its calls
    # For guided decoding. It gets the allowed tools, and whether there may be several calls.
    write_grammar: Callable[[GrammarBuilder, list[ToolSchema], bool], Bodies] | None = None

    def to_text(self, calls: list[FunctionCall]) -> str:
        """The calls as a model writes them, with real special tokens. Escape the calls first."""
        return self.write(calls).translate(str.maketrans(dict(self.special_tokens)))

    def special_ids(self, tokenizer: Tokenizer) -> dict[str, int]:
        ids = tokenizer.added_ids
        return {mark: ids[text] for mark, text in self.special_tokens.items() if text in ids}


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def as_text(value: object) -> str:
    """For a value between tags."""
    return value if isinstance(value, str) else as_json(value)
