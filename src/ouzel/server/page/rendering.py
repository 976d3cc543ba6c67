"""Has Markdown rendered in a process of its own, which starts with the first text.

A regular expression holds the GIL and cannot be interrupted, so in a thread one hostile block of
code would stall every stream. A process can be ended, and another started.
"""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

MAX_CHARACTERS = 32_768
LIMIT_SECONDS = 3.0
PLAIN = b"null"  # has the page show the text as it is

TEXTS_BYTES = 3 << 20  # of those that wait
RENDERING_BYTES = TEXTS_BYTES + (33 << 20)  # with the process at its peak, which the budget counts

_SCRIPT = Path(__file__).with_name("markup.py")


class _Renderer:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def render(self, text: str) -> bytes:
        if self._process and self._process.poll() is not None:
            self._end()
        with suppress(OSError):
            if (reply := self._ask(text)).endswith(b"\n"):
                return reply
        self._end()
        return PLAIN

    def _ask(self, text: str) -> bytes:
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-B", "-P", _SCRIPT],
            stdin=subprocess.PIPE,  # the process ends when this closes, however the server ends
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        requests.write(json.dumps([text, LIMIT_SECONDS]).encode() + b"\n")
        requests.flush()
        return replies.readline()

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


_renderer = _Renderer()
_thread = ThreadPoolExecutor(1, "ouzel-markdown")


async def render(text: str) -> bytes:
    """The JSON of `markup.render`; or `PLAIN`, for a text that passes a limit."""
    return await asyncio.wrap_future(_thread.submit(_renderer.render, text))
