"""Checks a conversation, and copies it into the plain values that a template may see."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ouzel.cancellation import check_cancelled
from ouzel.chat.content import join_lines, read_content
from ouzel.chat.image_parts import as_image
from ouzel.errors import RequestError
from ouzel.images.source import Image

Message = dict[str, Any]

_MAX_DEPTH = 64
STANDARD_ROLES = ("system", "developer", "user", "assistant", "tool")
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")  # in transformers' order


def checked_messages(
    messages: object, places: Sequence[str] = (), *, keeps_images: bool = False
) -> list[Message]:
    """The messages, each with a role, one string of content, and any `reasoning_content`.

    `places` name them in errors, if a protocol has translated them from its own fields. With
    `keeps_images`, a content that has any is a list of strings and `Image`s, which passes again.
    """
    if not isinstance(messages, list | tuple) or not messages:
        raise RequestError("messages must be a list with at least one message")
    places = places or [f"messages[{index}]" for index in range(len(messages))]
    checked, unread = list[Message](), ""
    for given, place in zip(messages, places, strict=True):
        message, media = _message(given, place, keeps_images)
        if checked and checked[-1]["role"] == "tool":  # agents put a tool's PDF after its result
            media = [medium for medium in media if medium != "file"]
        checked.append(message)
        if own := images_in([given]):  # a protocol has checked it, and knew its place in the body
            place = re.sub(r"(?<=\])\..*", "", own[0].place)
        # Only media in the newest question are refused: an agent resends its history every time.
        if _ends_question(message):
            unread = f"the {media[0]} in {place}" if media and message["role"] == "user" else ""
    if unread:
        limit = "" if keeps_images else " reads text only, and"
        raise RequestError(f"this model{limit} cannot read {unread}; send text")
    return checked


def images_in(checked: Iterable[Message]) -> list[Image]:
    lists = (m["content"] for m in checked if isinstance(m.get("content"), list))
    return [part for parts in lists for part in parts if isinstance(part, Image)]


def asked_images(checked: list[Message]) -> list[Image]:
    """Those of the newest question. Any other is in the history, or comes from a tool."""
    newest = list(filter(_ends_question, checked))[-1:]
    return images_in(message for message in newest if message["role"] == "user")


def with_images_as_text(
    checked: list[Message], marks: Mapping[Image, str], notes: Mapping[Image, str]
) -> list[Message]:
    """An image's mark runs together with the text around it, and a note has a line of its own."""

    def flat(parts: list[str | Image]) -> str:
        lines = [""]
        for part in parts:
            if isinstance(part, Image) and part in notes:
                lines += [notes[part], ""]
            else:
                lines[-1] += marks[part] if isinstance(part, Image) else part
        return join_lines(lines)

    return [m | {"content": flat(m["content"])} if images_in([m]) else m for m in checked]


def map_strings(change: Callable[[str], str], value: object, depth: int = 0) -> Any:
    """Copy a JSON value, changing every string in it, keys too."""
    check_cancelled()
    _check_depth(depth)
    match value:
        case str():
            return change(str.__str__(value))  # a subclass would bring its methods along
        case None | int() | float():
            return value
        case list() | tuple():
            return [map_strings(change, item, depth + 1) for item in value]
        case Mapping() if all(isinstance(key, str | int) for key in value):
            return {
                map_strings(change, key): map_strings(change, item, depth + 1)
                for key, item in value.items()
            }
    raise RequestError(
        f"a message or tool holds a {type(value).__name__} that is not JSON; "
        "use strings, numbers, lists, and mappings with string keys"
    )


def walk_texts(value: object, depth: int = 0) -> Iterator[tuple[str, int]]:
    """Each key and value in a JSON value, with its depth. What is no string gives ""."""
    check_cancelled()
    _check_depth(depth)
    yield value if isinstance(value, str) else "", depth
    if isinstance(value, list | tuple | Mapping):
        for part in [*value, *value.values()] if isinstance(value, Mapping) else value:
            yield from walk_texts(part, depth + 1)


def _check_depth(depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise RequestError(f"a message or tool is nested over {_MAX_DEPTH} deep; flatten it")


def _ends_question(message: Message) -> bool:
    """Whether no earlier message of the user's is the newest question."""
    return message["role"] in ("user", "tool") or bool(message.get("tool_calls"))


def _message(given: object, place: str, keeps_images: bool) -> tuple[Message, list[str]]:
    """One checked message, and the media that were left out of it. Null counts as absent."""
    if not (isinstance(given, Mapping) and isinstance(given.get("role"), str) and given["role"]):
        raise RequestError(
            f'{place} must be a mapping with a role, such as {{"role": "user", ...}}'
        )
    message = {key: value for key, value in given.items() if value is not None}
    if message.get("function_call"):
        raise RequestError(f"{place}.function_call is not supported; use tool_calls")
    others = [value for key, value in message.items() if key not in ("role", "name", "images")]
    if message["role"] == "user" and "content" not in message and any(others):
        raise RequestError(f'{place} has text under another key; put it under "content"')
    content = read_content(message.get("content", message.get("refusal")), f"{place}.content")
    listed = message.pop("images", None) or []  # as Ollama takes them
    images = [
        as_image(source, f"{place}.images[{index}]", is_base64=True)
        for index, source in enumerate(listed if isinstance(listed, list | tuple) else [listed])
    ]
    media = content.media + ["image"] * len(images)
    if keeps_images and "image" in media:
        message["content"] = [*images, *content.parts]
        media = [medium for medium in media if medium != "image"]
    else:
        message["content"] = content._replace(parts=[*content.parts, *images]).text
    thoughts = [
        read_content(message.pop(key), f"{place}.{key}").text
        for key in _REASONING_KEYS
        if key in message
    ]
    if thoughts or content.reasoning is not None:
        message["reasoning_content"] = next(filter(None, [*thoughts, content.reasoning]), "")
    return message, media
