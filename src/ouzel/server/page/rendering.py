"""Renders Markdown in a child process, which starts with the first text.

A regular expression holds the GIL and cannot be interrupted, so in a thread one hostile block of
code would stall every stream. A process can be ended, and another started.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from operator import methodcaller
from subprocess import DEVNULL

from ouzel.child import Child
from ouzel.errors import OuzelError

MAX_CHARACTERS = 32_768
LIMIT_SECONDS = 3.0
PLAIN = b"null"  # the reply that makes the page show a text unrendered

TEXTS_BYTES = 3 << 20  # for the texts that wait to be rendered
RENDERING_BYTES = TEXTS_BYTES + (33 << 20)  # plus the child at its peak; the budget counts it

_MARKUP = "ouzel.server.page.markup"  # by name, so that its libraries stay out of the server


class _Renderer:
    def __init__(self) -> None:
        self._child: Child[object] | None = None

    def render(self, text: str) -> bytes:
        if self._child and self._child.has_ended():
            self._child.close()
            self._child = None
        try:
            self._child = self._child or Child(
                import_module, _MARKUP, env={"PYTHONDONTWRITEBYTECODE": "1"}, stderr=DEVNULL
            )
            return bytes(self._child.call_within(LIMIT_SECONDS, methodcaller("render_json", text)))
        except (OuzelError, OSError, MemoryError):
            return PLAIN


_renderer = _Renderer()
_thread = ThreadPoolExecutor(1, "ouzel-markdown")


async def render(text: str) -> bytes:
    """The JSON of `markup.render`; or `PLAIN`, for a text that passes a limit."""
    return await asyncio.wrap_future(_thread.submit(_renderer.render, text))
