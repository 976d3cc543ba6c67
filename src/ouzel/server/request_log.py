"""A line in the log for each request, and for the progress of a long prompt. Never their text."""

import asyncio
import itertools
import logging
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Literal
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ouzel.errors import one_line
from ouzel.llm.request import Request
from ouzel.protocols.failures import CONTEXT_CODE, HttpError
from ouzel.server.streams import AsyncStream
from ouzel.server.tally import Tally
from ouzel.sizes import format_size

Verbosity = Literal["quiet", "normal", "verbose"]

LOOK_SECONDS = 1.0  # between two looks at a prompt's progress

_FIRST_LOOKS, _LINE_LOOKS = 3, 10  # of a prompt under way, before its first line and between two
_RECENT_LOOKS = 30  # which give its speed, since a prompt slows as it grows
_LEVELS = {"quiet": logging.WARNING, "normal": logging.INFO, "verbose": logging.DEBUG}
_CLIENT_LEFT = 499  # nginx's status for a request that got no response
_PATH_CHARACTERS = 100

_log = logging.getLogger("ouzel.requests")


def set_verbosity(verbosity: Verbosity) -> None:
    _log.setLevel(_LEVELS[verbosity])


def with_request_log(app: ASGIApp) -> ASGIApp:
    """Middleware that leaves a `LogEntry` in the ASGI scope, and writes it at the end."""
    numbers = itertools.count(1)

    async def logged(scope: Scope, receive: Receive, send: Send) -> None:
        entry = scope["log"] = LogEntry(scope["method"], scope["path"], numbers)

        async def answer(message: Message) -> None:
            entry.status = message.get("status", entry.status)
            await send(message)

        try:
            await app(scope, receive, answer)
        finally:
            entry.write()

    return logged


class LogEntry:
    def __init__(self, method: str, path: str, numbers: Iterator[int]) -> None:
        self.status = _CLIENT_LEFT
        self._route = quote(f"{method} {path}"[:_PATH_CHARACTERS], safe=" /:", errors="replace")
        self._numbers, self._number = numbers, 0  # a number ties a request's lines together
        self._began = time.monotonic()
        self._streams: Sequence[AsyncStream] = ()
        self._problem = ""
        self._is_our_fault = False

    def begin(self, request: Request, streams: Sequence[AsyncStream]) -> None:
        """Note a request that needs a model."""
        self._streams = streams
        if _log.isEnabledFor(logging.DEBUG):
            self._say(logging.DEBUG, f"began: {_settings(request)}")

    def fail(self, error: HttpError) -> None:
        """The message for an invalid body may quote it, so only the client gets that."""
        is_private = error.status == 400 and error.code != CONTEXT_CODE
        field = re.split(r"[.\[]", error.field or "the request")[0]  # deeper keys are the user's
        self._problem = one_line(f"{field} is invalid" if is_private else error.message)
        self._is_our_fault = error.status == 500

    async def report_progress(self) -> None:
        """Log how far the prompts have come, until this is cancelled."""
        recent: deque[tuple[float, int]] = deque(maxlen=_RECENT_LOOKS)  # (time, tokens computed)
        due = _FIRST_LOOKS
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            total = Tally.total(stream.tally() for stream in self._streams)
            if not total.is_prefilling:
                continue
            recent.append((time.monotonic(), total.done_tokens - total.cached_tokens))
            if not (due := due - 1):
                due = _LINE_LOOKS
                (then, before), (now, computed) = recent[0], recent[-1]
                self._say(logging.INFO, _progress(total, (computed - before) / (now - then)))

    def write(self) -> None:
        """Polling, the page's files and the like are logged only if they fail, or if verbose."""
        level = logging.INFO if self._streams or self._problem else logging.DEBUG
        level = logging.WARNING if self._is_our_fault else level
        if _log.isEnabledFor(level):
            seconds = time.monotonic() - self._began
            details = "; ".join(filter(None, [*self._work(seconds), self._problem]))
            ending = f"{self.status} in {_duration(seconds)}"
            self._say(level, f"{ending}: {details}" if details else ending)

    def _work(self, seconds: float) -> list[str]:
        if not self._streams:
            return []
        tallies = [tally for stream in self._streams if (tally := stream.tally()).prompt_tokens]
        total, parts = Tally.total(tallies), [self._streams[0].model]
        if len(self._streams) > 1:  # each of them counts the whole of a step that they share
            total = total._replace(
                prefill_seconds=min(total.prefill_seconds, seconds),
                decode_seconds=min(total.decode_seconds, seconds),
            )
            parts.append(f"{len(self._streams)} answers")
        if tallies:
            decoded = sum(max(0, tally.answer_tokens - 1) for tally in tallies)  # prefill gives one
            answer = f"answer {total.answer_tokens} tokens{_speed(decoded, total.decode_seconds)}"
            reasons = dict.fromkeys(stream.outcome or "disconnected" for stream in self._streams)
            parts += [_prompt(total), ", ".join([answer, *(() if self._problem else reasons)])]
        if len(tallies) == 1 and (parting := tallies[0].parting):
            parts.append("parted from a cached prompt at token {} of {}".format(*parting))
        if tallies and _log.isEnabledFor(logging.DEBUG):
            parts.append(f"{format_size(total.disk_bytes)} read from disk")
        return parts

    def _say(self, level: int, text: str) -> None:
        self._number = self._number or next(self._numbers)
        _log.log(level, "%s #%d %s %s", time.strftime("%H:%M:%S"), self._number, self._route, text)


def _prompt(total: Tally) -> str:
    text = f"prompt {total.prompt_tokens} tokens, {total.cached_tokens} cached"
    if total.done_tokens < total.prompt_tokens:
        return f"{text}, stopped at {total.done_tokens}"
    return text + _speed(total.done_tokens - total.cached_tokens, total.prefill_seconds)


def _progress(total: Tally, tokens_per_second: float) -> str:
    text = f"prompt: {total.done_tokens} of {total.prompt_tokens} tokens"
    text += f", {total.cached_tokens} cached"
    if tokens_per_second <= 0:
        return text
    left_seconds = (total.prompt_tokens - total.done_tokens) / tokens_per_second
    return f"{text}{_speed(tokens_per_second, 1)}, about {_duration(left_seconds)} left"


def _settings(request: Request) -> str:
    """What a request asks for. Stop strings and biases could tell of its text."""
    settings = {
        "messages": len(request.messages or ()) or None,
        "tools": len(request.tools or ()) or None,
        "think": request.think,
        **{name: one for name, one in request.options.items() if isinstance(one, int | float)},
    }
    given = (f"{name} {value}" for name, value in settings.items() if value is not None)
    return ", ".join([request.model, *given])


def _speed(tokens: float, seconds: float) -> str:
    return f", {tokens / seconds:.1f} tokens/s" if tokens and seconds else ""


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else "{} min {} s".format(*divmod(round(seconds), 60))
