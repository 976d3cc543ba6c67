"""Carries images through a conversation's rewriting and its template, as marks in the text."""

import re
from collections.abc import Callable, Iterator

from ouzel.chat.messages import Message
from ouzel.errors import RequestError
from ouzel.tokenizer.special_tokens import sentinel

_FENCE = sentinel()
_MARK = re.compile(rf"{_FENCE}i(\d{{1,9}})i{_FENCE}")

Render = Callable[[list[Message]], str]


def mark(index: int) -> str:
    return f"{_FENCE}i{index}i{_FENCE}"


def replace_marks(prompt: str, text_of: Callable[[int], str]) -> str:
    return _MARK.sub(lambda found: text_of(int(found[1])), prompt)


def render_with_marks(render: Render, turns: list[Message], image_text: str) -> str:
    """The prompt, with each image's mark where the template puts the image.

    A template that knows images gets the user's as parts, since it may space them in its own way,
    and writes `image_text` for each. Elsewhere, as in tools' results, marks pass as text.
    """
    asked = [turn["content"] for turn in turns if turn["role"] == "user"]
    marks = [found[0] for text in asked for found in _MARK.finditer(text)]
    if not marks or not _knows_images(render, image_text):
        return render(turns)
    first, *rest = render(list(map(_in_parts, turns))).split(image_text)
    if len(rest) != len(marks):
        raise RequestError(
            f"the chat template wrote {len(rest)} images for the {len(marks)} of the messages; "
            "send fewer, or use another template"
        )
    return first + "".join(map(str.__add__, marks, rest))


def _knows_images(render: Render, image_text: str) -> bool:
    try:
        return image_text in render([{"role": "user", "content": [{"type": "image"}]}])
    except RequestError:
        return False


def _in_parts(turn: Message) -> Message:
    if turn["role"] != "user" or not _MARK.search(turn["content"]):
        return turn
    return turn | {"content": list(_parts(turn["content"]))}


def _parts(content: str) -> Iterator[dict[str, str]]:
    for index, text in enumerate(_MARK.split(content)[::2]):
        if index:
            yield {"type": "image"}
        if text:
            yield {"type": "text", "text": text}
