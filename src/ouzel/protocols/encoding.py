"""JSON as it goes over the wire."""

import json
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

# ASCII only: a lone surrogate has no UTF-8, and some clients end an event's line at U+2028.
_ENCODER = json.JSONEncoder(ensure_ascii=True, separators=(",", ":"))
_KEY_CHARACTERS = 40


def encode(value: Json) -> bytes:
    return _ENCODER.encode(value).encode()


def server_sent_event(event: Json) -> bytes:
    """An event that has a `type` is named for it: Anthropic's SDK drops one without a name."""
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {_ENCODER.encode(event)}\n\n".encode()


def field_name(path: Iterable[str | int]) -> str:
    """A place in the body, such as `messages[2].content`, short and on one line."""
    steps = (
        f"[{step}]" if isinstance(step, int) else "." + repr(step[:_KEY_CHARACTERS])[1:-1]
        for step in path
    )
    return "".join(steps).removeprefix(".") or "the body"
