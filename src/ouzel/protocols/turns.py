"""Content as the protocols send it, and messages as a `Request` holds them."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Annotated, ClassVar

from ouzel.protocols.encoding import Json
from ouzel.protocols.shapes import Many, Shape, or_string
from ouzel.text.messages import omission_note

TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
AS_PARTS = or_string(lambda text: [{"text": text}])

_MEDIA = ("image", "audio", "video", "file", "document")


class _Source(Shape):
    known_types = ("text",)

    data: str = ""


class Part(Shape):
    known_types: ClassVar[tuple[str, ...]] = (*TEXT_TYPES, "document")

    type: str = "text"
    text: str = ""
    refusal: str = ""
    source: _Source | None = None  # of a document

    def as_text(self) -> str:
        if self.type in TEXT_TYPES:
            return self.text or self.refusal
        if self.source and self.source.data:
            return self.source.data
        # Refusing would end the conversation, since an agent sends its whole history every time.
        return omission_note(next((kind for kind in _MEDIA if kind in self.type), "content"))


Content = Annotated[Many[Part], AS_PARTS]


def text_of(parts: Iterable[Part]) -> str:
    return join_texts(part.as_text() for part in parts)


def join_texts(texts: Iterable[str]) -> str:
    """With a line break wherever two would otherwise run together."""
    joined: list[str] = []
    for text in filter(None, texts):
        if joined and not joined[-1][-1].isspace() and not text[0].isspace():
            joined.append("\n")
        joined.append(text)
    return "".join(joined)


def turn(role: str, text: str) -> Json:
    return assistant_turn(text) if role == "assistant" else {"role": role, "content": text}


def assistant_turn(text: str = "", reasoning: str = "", calls: Sequence[Json] = ()) -> Json:
    # With `reasoning_content` present, no template looks for reasoning inside the content.
    message = {"role": "assistant", "content": text, "reasoning_content": reasoning}
    return {**message, "tool_calls": list(calls)} if calls else message


def tool_turn(call_id: str, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def tool_call(call_id: str, name: str, arguments: str | Json) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name: str, description: str, parameters: Json, is_strict: bool) -> Json:
    return {"name": name, "description": description, "parameters": parameters, "strict": is_strict}


def merge_assistant_turns(turns: Iterable[Json]) -> list[Json]:
    """Reasoning, text and calls that are neighbours were written as one turn."""
    merged: list[Json] = []
    for role, group in groupby(turns, lambda message: message["role"]):
        run = list(group)
        if role == "assistant":
            text = join_texts(message["content"] for message in run)
            reasoning = join_texts(message["reasoning_content"] for message in run)
            calls = [call for message in run for call in message.get("tool_calls", ())]
            run = [assistant_turn(text, reasoning, calls)]
        merged += run
    return merged
