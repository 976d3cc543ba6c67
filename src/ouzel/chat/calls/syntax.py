"""What the formats of calls have in common."""

import json
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, Final, Literal

from ouzel.chat.calls.cursor import Cursor
from ouzel.chat.calls.names import Head
from ouzel.chat.calls.shapes import Shape
from ouzel.chat.tools import Toolbox, ToolCall
from ouzel.tokenizer.tokenizer import Tokenizer

FRAME: Final = "frame"  # what a reader has taken since its last call belongs to no other
Calls = Generator[ToolCall | Literal["frame"] | None, None, None]  # None while it waits for text
Function = dict[str, Any]  # a call's name and arguments, or a tool's name and schema


@dataclass(frozen=True)
class Offer:
    """What a request lets the model write, as both the parser and the grammar must see it."""

    toolbox: Toolbox
    has_schema: bool = False  # the answer is either calls or JSON

    @property
    def is_guided(self) -> bool:
        """Whether a grammar guides the model, which then does not drift."""
        box = self.toolbox
        return self.has_schema or box.is_required or any(tool.is_strict for tool in box.allowed)

    def allows(self, name: str) -> bool:
        return any(tool.name == name for tool in self.toolbox.allowed)

    def enforces(self, name: str) -> bool:
        """Whether the arguments of this tool follow its schema."""
        named = (tool for tool in self.toolbox.allowed if tool.name == name)
        return self.toolbox.is_required or any(tool.is_strict for tool in named)

    def shape(self, name: str) -> Shape:
        parameters = next((tool.parameters for tool in self.toolbox.tools if tool.name == name), {})
        return Shape(parameters, [parameters])


@dataclass(frozen=True)
class Syntax:
    markers: Mapping[str, str]  # the token that each mark stands for, where a vocabulary has it
    write: Callable[[list[Function]], str]  # with marks for the markers
    openers: tuple[str, ...] = ()  # marks or text, each of which opens a call amid the answer
    read: Callable[[Cursor, Offer], Calls] | None = None  # from an opener; may raise NoCallError
    closers: tuple[str, ...] = ()  # marks or text that may trail a call
    heads: tuple[Head, ...] = ()  # lead to a name, from where the cursor was released or anchored
    lead: str = "\n\n"  # between a turn's text and its calls

    def marker_ids(self, tokenizer: Tokenizer) -> dict[str, int]:
        ids = tokenizer.added_ids
        return {mark: ids[text] for mark, text in self.markers.items() if text in ids}


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def as_text(value: object) -> str:
    """For a value between tags."""
    return value if isinstance(value, str) else as_json(value)
