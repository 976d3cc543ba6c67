"""The text and JSON in a model's files, read within limits."""

import json
from collections import Counter
from typing import Any

from ouzel import text_files
from ouzel.errors import quote
from ouzel.formats.problems import damaged, refuse_placeholder
from ouzel.formats.source import Source

MAX_TEXT_BYTES = 64 << 20  # Gemma's tokenizer.json takes half of this
MAX_JSON_DEPTH = 64


def read_bytes(source: Source, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    if source.size > max_bytes:
        raise damaged(source, f"it has {source.size:,} bytes, and the limit is {max_bytes:,}")
    data = source.read(0, source.size)
    refuse_placeholder(source, data[:64])
    return data


def read_text(source: Source, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Read a whole text file, without its byte order mark."""
    return decode_text(source, read_bytes(source, max_bytes))


def read_json(source: Source, max_bytes: int = MAX_TEXT_BYTES) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    return parse_json(source, read_text(source, max_bytes))


def decode_text(source: Source, data: bytes) -> str:
    """Decode bytes that came from `source`."""
    try:
        return text_files.decode_text(data)
    except UnicodeDecodeError:
        raise damaged(source, "its text is not UTF-8") from None


def parse_json(source: Source, text: str, *, unique_keys: bool = False) -> dict[str, Any]:
    """Parse a JSON object that came from `source`."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise damaged(source, f"the name {quote(key)} appears twice")
        return result

    too_deep = damaged(source, f"its JSON is nested more than {MAX_JSON_DEPTH} levels deep")
    try:
        document = json.loads(text, object_pairs_hook=without_repeats if unique_keys else None)
    except json.JSONDecodeError as error:
        raise damaged(source, f"invalid JSON at line {error.lineno}:{error.colno}") from None
    except ValueError:
        raise damaged(source, "its JSON holds a number that is too long") from None
    except RecursionError:
        raise too_deep from None
    if not isinstance(document, dict):
        raise damaged(source, "its JSON is not an object")
    if _depth(document) > MAX_JSON_DEPTH:
        raise too_deep
    return document


def _depth(document: dict[str, Any]) -> int:
    depth = 0
    level: list[dict[str, Any] | list[Any]] = [document]
    while level:
        depth += 1
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, (dict, list))
        ]
    return depth
