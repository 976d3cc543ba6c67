"""Flattens a message's content, which any protocol may give as a list of parts, to a string."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ouzel.chat.image_parts import as_image, holds_image, image_in, is_image
from ouzel.errors import RequestError
from ouzel.images.source import Image
from ouzel.text_files import decode_text

_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_REASONING_TYPES = ("thinking", "redacted_thinking")
_MEDIA = re.compile(r"image|audio|video|(?<![a-z])file$|document$|screenshot")  # in a part's type
_MEDIA_KEY = re.compile(r"(input_)?(image|audio|video)(_url)?")  # of a part that has no type
_TEXT_KEYS = ("text", "refusal", "content")
_MEDIUM_NAMES = {"document": "file", "screenshot": "image"}
_TEXT_FILE = re.compile(r"text/|application/(x-)?(json|ndjson|xml|yaml|toml|javascript|sql)\b")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")
# Fields of a part that speak to a server, and not to the model.
_UNSHOWN = re.compile(r"cache_control|prompt_cache_\w+|citations|signature|encrypted_\w+")
_MAX_DEPTH = 8  # of parts within parts

# A kind and a text. The kind is "text", "block" (text on its own lines), "reasoning" or a medium.
# An image has itself in place of a text.
_Piece = tuple[str, str | Image]


class Content(NamedTuple):
    parts: list[str | Image]  # the texts have a note in place of each file or recording
    reasoning: str | None
    media: list[str]  # "image", "audio", "video" or "file", for each that is not text

    @property
    def text(self) -> str:
        """With a note in place of each image too."""
        return join_lines(p if isinstance(p, str) else omission_note("image") for p in self.parts)


def read_content(content: object, place: str) -> Content:
    """Text parts run together, as chat templates write them. `place` is for error messages."""
    pieces = list(_pieces(content, place, 0))
    parts: list[str | Image] = []
    runs: list[list[str]] = [[]]  # of texts that run together
    for kind, text in pieces:
        if isinstance(text, Image):
            parts += [join_lines(map("".join, runs)), text]
            runs = [[]]
        elif kind == "text":
            runs[-1].append(text)
        elif kind != "reasoning":
            runs += [[text], []]
    parts.append(join_lines(map("".join, runs)))
    thoughts = [str(text) for kind, text in pieces if kind == "reasoning"]
    media = [kind for kind, _ in pieces if kind not in ("text", "block", "reasoning")]
    return Content(parts, join_lines(thoughts) if thoughts else None, media)


def join_lines(texts: Iterable[str]) -> str:
    """Join texts, with a line break wherever two would otherwise run together."""
    joined: list[str] = []
    for text in filter(None, texts):
        if joined and not joined[-1][-1].isspace() and not text[0].isspace():
            joined.append("\n")
        joined.append(text)
    return "".join(joined)


def paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))


def is_plain_text(media_type: str) -> bool:
    """Whether a file of this type is text for the model. Parameters may follow the type."""
    return _TEXT_FILE.match(media_type.strip().lower()) is not None


def omission_note(medium: str) -> str:
    return f"[{medium} omitted: this model reads text only]"


def _pieces(content: object, place: str, depth: int) -> Iterator[_Piece]:
    if depth > _MAX_DEPTH:
        raise RequestError(f"{place} is nested over {_MAX_DEPTH} deep; flatten it")
    match content:
        case None:
            pass
        case str():
            yield "text", content
        case list() | tuple():
            for index, part in enumerate(content):
                yield from _pieces(part, f"{place}[{index}]", depth + 1)
        case Mapping():
            fields = {key: value for key, value in content.items() if value is not None}
            yield from _part(fields, place, depth + 1)
        case _ if depth and is_image(content):
            yield "image", as_image(content, place)
        case _:
            kind = type(content).__name__
            raise RequestError(f"{place} must be a string or a list of parts, not {kind}")


def _part(part: dict[str, Any], place: str, depth: int) -> Iterator[_Piece]:
    keys = [key for key in map(str, part) if key != "type" and not _UNSHOWN.fullmatch(key)]
    kind = str(part.get("type") or _implied_type(keys))
    if not kind:  # such as the object that a tool returned
        yield "block", _as_json(part)
    elif kind in _TEXT_TYPES:
        text = next((part[key] for key in _TEXT_KEYS if key in part), None)
        if text is None and any(part.get(key) for key in keys):
            raise RequestError(f'{place} has text under another key; put it under "text"')
        text = "" if text is None else text
        if not isinstance(text, str):
            raise RequestError(f"{place}.text must be a string, not {type(text).__name__}")
        yield "text", text
    elif kind in _REASONING_TYPES:
        for _, text in _pieces(part.get("thinking"), f"{place}.thinking", depth):
            yield "reasoning", text if isinstance(text, str) else omission_note("image")
    elif medium := _MEDIA.search(kind):
        yield from _medium(_MEDIUM_NAMES.get(medium[0], medium[0]), part, place, depth)
    elif len(part) > 1:
        # Search results, references to tools and whatever comes next: all that they say is shown.
        inner = next((key for key in ("text", "content") if key in part), "")
        yield from _labels(part, [] if part.keys() == {"type", "text"} else part.keys() - {inner})
        yield from _blocks(part.get(inner), f"{place}.{inner}", depth)
    else:
        raise RequestError(f'{place} must be a text part: {{"type": "text", "text": "..."}}')


def _implied_type(keys: list[str]) -> str:
    """The type of a part that names none, or "" for an object that is plain data."""
    if len(keys) == 1 and keys[0] in (*_TEXT_KEYS, "file", "document"):
        return "text" if keys[0] in _TEXT_KEYS else keys[0]
    return next(filter(_MEDIA_KEY.fullmatch, keys), "" if keys else "text")


def _medium(medium: str, part: dict[str, Any], place: str, depth: int) -> Iterator[_Piece]:
    """The text inside a file or a document, an image, or else a note that a medium was left out."""
    part = {**part, **part["file"]} if isinstance(part.get("file"), Mapping) else part
    yield from _labels(part, ("title", "filename", "context"))
    if medium == "file" and (content := _text_inside(part)) is not None:
        yield from _blocks(content, f"{place}.source", depth)
    elif medium == "image" or (medium == "file" and holds_image(part)):
        yield "image", image_in(part, place)
    else:
        yield medium, omission_note(medium)


def _text_inside(part: dict[str, Any]) -> object:
    match part:
        case {
            "source": {"type": "text", "data": content} | {"type": "content", "content": content}
        }:
            return content
        case {"source": {"type": "base64", "media_type": str(media_type), "data": str(data)}}:
            return _decoded(media_type, data)
        case {"file_data": str(url)} if head := _DATA_URL.match(url):
            return _decoded(head[1], url[head.end() :])
    return None


def _decoded(media_type: str, data: str) -> str | None:
    if is_plain_text(media_type):
        with suppress(ValueError):
            return decode_text(base64.urlsafe_b64decode(f"{data}=="))
    return None


def _blocks(content: object, place: str, depth: int) -> Iterator[_Piece]:
    for kind, text in _pieces(content, place, depth):
        yield "block" if kind == "text" else kind, text


def _labels(part: dict[str, Any], keys: Iterable[str]) -> Iterator[_Piece]:
    """A line for each of these fields that the part has."""
    shown = set(keys)
    for key, value in part.items():
        if key in shown and value not in ("", [], {}) and not _UNSHOWN.fullmatch(str(key)):
            text = value if isinstance(value, str) else _as_json(value)
            yield "block", f"{key}: {text}"


def _as_json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        raise RequestError("a part holds a value that is not JSON; give it as text") from None
