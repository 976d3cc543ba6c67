"""Takes the base64 of images, audio and files out of a JSON body while it arrives.

An agent resends its screenshots for good, and parsing would take nine times their size. So they
are decoded on the way if a model can see, and else dropped. A payload is known by its place in
the JSON. Every other byte is kept.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ouzel.chat.content import is_plain_text
from ouzel.images.source import Image
from ouzel.protocols.documents import MAX_DEPTH
from ouzel.server.base64_file import Base64File

LEFT_OUT = "(left out)"  # takes a payload's place, after the header of its data URL
_KEPT = "(file {})"  # likewise, with its index among the files that are kept
_KEPT_INDEX = re.compile(r"(?:data:[^,]*,)?\(file ([0-9]{1,9})\)")

_SLICE_BYTES = 32 << 10
_HEAD_BYTES = 1024  # how much of a string is looked at. A shorter payload stays
_PUNCTUATION = re.compile(rb'["{}\[\],]')
_CHARACTERS = re.compile(rb'(?:[^"\\]++|\\[^u]|\\u.{4})*+', re.DOTALL)  # of a JSON string
_PAYLOAD = re.compile(r"(data:[^,]*,).*|[\w+/=\s-]+", re.DOTALL | re.ASCII)

_PART_KEYS = {"content", "output", "source", "images"}  # that lead from a message to its parts


@dataclass(slots=True)
class _Container:
    """An object or a list that has not ended yet."""

    path: tuple[str, ...]  # the keys that lead to it, without the indices of lists
    is_list: bool
    key: str | None = None  # of the value that is being read
    types: dict[str, str] = field(default_factory=dict)  # its `type` and `media_type`

    @property
    def value_path(self) -> tuple[str, ...]:
        return self.path if self.key is None else (*self.path, self.key)


@dataclass
class _Payload:
    """A long base64 string. A later key of its object may yet show it to be a text document."""

    container: _Container
    path: tuple[str, ...]
    header: str  # of its data URL, if it is one
    start: int
    end: int
    file: Base64File | None  # if it is to be kept
    dropped_bytes: int = 0

    @property
    def is_media(self) -> bool:
        kind, media_type = (self.container.types.get(key, "") for key in ("type", "media_type"))
        match self.path:
            case [*_, "source", "data"]:
                return kind == "base64" and not is_plain_text(media_type)
            case [*_, "file_data" | "file_url"]:
                return not is_plain_text(self.header.removeprefix("data:"))
            case [*_, "content" | "output", "data" | "base64"]:  # as MCP and LangChain write it
                return kind in ("image", "audio", "video")
            case [*_, "result"]:
                return kind == "image_generation_call"
        return True


class MediaFilter:
    """Collects a body without its media. It tracks the JSON's nesting, but does not validate it."""

    def __init__(self, limit_bytes: int, files: list[bytes] | None = None) -> None:
        """`body` is whole unless `size_bytes` ends up over the limit. `files` gets the media."""
        self.body = bytearray()
        self._files, self._finished_bytes = files, 0
        self._limit_bytes = limit_bytes
        self._dropped_text_bytes = 0
        self._position = 0  # in `body`, of the next byte to look at
        self._string_start: int | None = None  # of the string that is being read
        self._open = [_Container((), is_list=True)]
        self._payload: _Payload | None = None

    @property
    def size_bytes(self) -> int:
        return len(self.body) + self._dropped_text_bytes

    @property
    def files_bytes(self) -> int:
        file = self._payload.file if self._payload else None
        return self._finished_bytes + (file.size_bytes if file else 0)

    @property
    def least_bytes(self) -> int:
        """A lower bound on the final size: the last few bytes may yet start a payload."""
        return self.size_bytes - 2 * _HEAD_BYTES

    def add(self, chunk: bytes) -> None:
        self.body += chunk
        while len(self._open) <= MAX_DEPTH + 1 and self._advance():
            pass
        # Past the limit, a payload can leave the body: it is media, or else the body is too large.
        payload = self._payload
        if payload and (payload.dropped_bytes or len(self.body) > self._limit_bytes):
            payload.dropped_bytes += payload.end - payload.start
            self._decode(payload)
            self._replace(payload, b"")

    def _advance(self) -> bool:
        """Take a string or a mark of punctuation, unless it has not all arrived."""
        if self._string_start is not None:
            return self._read_string(self._string_start)
        mark = _PUNCTUATION.search(self.body, self._position)
        self._position = mark.end() if mark else len(self.body)
        inner = self._open[-1]
        match mark and bytes(mark[0]):
            case b'"':
                self._string_start = self._position
            case b",":
                inner.key = None
            case b"{" | b"[" as bracket:
                self._open.append(_Container(inner.value_path, is_list=bracket == b"["))
            case b"}" | b"]" if len(self._open) > 1:
                self._settle(self._open.pop())
        return mark is not None

    def _read_string(self, start: int) -> bool:
        inner = self._open[-1]
        is_key = not inner.is_list and inner.key is None
        end = self._position = self._characters_end(self._position, len(self.body))
        if self._payload and self._payload.start == start:
            self._payload.end = end
        elif end - start > _HEAD_BYTES and not (self._payload or is_key):
            path = inner.value_path
            if _is_place_of_media(path) and (head := _PAYLOAD.fullmatch(self._head(start))):
                header, is_kept = head[1] or "", self._files is not None and path[-1] != "result"
                file = Base64File(header) if is_kept else None
                self._payload = _Payload(inner, path, header, start, end, file)
        if not self.body.startswith(b'"', end):
            return False
        self._string_start, self._position = None, end + 1
        if is_key:
            inner.key = self._head(start)
        elif inner.key in ("type", "media_type"):
            inner.types[inner.key] = self._head(start)
        elif inner.is_list:
            self._settle(inner)
        return True

    def _settle(self, container: _Container) -> None:
        """Take out a container's payload if it is media, now that all its keys are known."""
        if (payload := self._payload) and payload.container is container:
            self._payload = None
            if payload.is_media:
                mark = payload.header + self._keep(payload)
                self._replace(payload, json.dumps(mark).encode()[1:-1])
            else:
                self._dropped_text_bytes += payload.dropped_bytes

    def _keep(self, payload: _Payload) -> str:
        """Add it to the files, if those are kept, and give the text that takes its place."""
        if payload.file is None or self._files is None:
            return LEFT_OUT
        self._decode(payload)
        self._files.append(payload.file.finish())
        self._finished_bytes += len(self._files[-1])
        return _KEPT.format(len(self._files) - 1)

    def _decode(self, payload: _Payload) -> None:
        start = payload.start
        while payload.file and start < payload.end:
            end = self._characters_end(start, min(start + _SLICE_BYTES, payload.end))
            payload.file.add(self.body[start:end])
            start = end

    def _replace(self, payload: _Payload, text: bytes) -> None:
        self.body[payload.start : payload.end] = text
        growth = payload.start + len(text) - payload.end
        payload.end += growth
        self._position += growth
        if self._string_start is not None and self._string_start > payload.start:
            self._string_start += growth

    def _head(self, start: int) -> str:
        raw = self.body[start : self._characters_end(start, start + _HEAD_BYTES)]
        try:
            return str(json.loads(f'"{raw.decode(errors="replace")}"', strict=False))
        except ValueError:
            return ""

    def _characters_end(self, start: int, limit: int) -> int:
        characters = _CHARACTERS.match(self.body, start, limit)
        assert characters is not None
        return characters.end()


def with_files(message: Mapping[str, Any], files: Sequence[bytes]) -> Mapping[str, Any]:
    """A checked message, whose images have the bytes that were taken out of the body."""

    def restored(part: str | Image) -> str | Image:
        if isinstance(part, Image) and isinstance(part.source, str):
            mark = _KEPT_INDEX.fullmatch(part.source)
            if mark and int(mark[1]) < len(files):
                return replace(part, source=files[int(mark[1])])
        return part

    content = message["content"]
    return (
        message if isinstance(content, str) else {**message, "content": [*map(restored, content)]}
    )


def _is_place_of_media(path: tuple[str, ...]) -> bool:
    """Whether any protocol puts media under these keys. A tool's own JSON never matches."""
    match path:
        case ["images"] | ["input", "result"] | ["messages", "images"]:
            return True
        case (
            [top, *way, "source" | "input_audio" | "audio", "data"]
            | [top, *way, "image_url" | "video_url" | "audio_url", "url"]
            | [top, *way, "content" | "output", "data" | "base64"]
            | [top, *way, "file", "file_data"]
            | [top, *way, "image_url" | "video_url" | "audio_url" | "file_data" | "file_url"]
        ):
            return top in ("messages", "input") and _PART_KEYS.issuperset(way)
    return False
