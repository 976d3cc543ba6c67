"""An async engine whose answers are written out beforehand, behind a live server on loopback."""

import asyncio
import itertools
import socket
import threading
import time
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import uvicorn

from ouzel.backends import ExpertMap
from ouzel.chat.tools import ToolCall
from ouzel.engine.throughput import Throughput
from ouzel.llm.results import Piece, Stats
from ouzel.llm.shared_engine import Activity
from ouzel.memory import Spending
from ouzel.protocols.tokens import Tokenized
from ouzel.server.app import make_app
from ouzel.server.connection import Connection
from ouzel.server.defaults import Defaults
from ouzel.server.guards import Guards
from ouzel.server.memory_limiter import MemoryLimiter
from ouzel.server.streams import Accepted
from ouzel.server.tally import Tally

MODEL = "maker/tiny"
PROMPT_TOKENS, CACHED_TOKENS, CONTEXT = 900, 800, 8192


@dataclass(frozen=True)
class Wait:
    seconds: float = 60  # longer than any test


def text(words, **fields):
    return Piece(text=words, token=1, **fields)


def thought(words, **fields):
    return Piece(text="", reasoning=words, token=1, **fields)


def call(name, /, **arguments):
    return Piece(text="", token=1, tool_calls=(ToolCall(name=name, arguments=arguments),))


def answer(*steps, reason=None, stop=None, after=0):
    """A script: accepted `after` some seconds, then the steps, then the model's stop token."""
    steps = [text(step) if isinstance(step, str) else step for step in steps]
    pieces = [step for step in steps if isinstance(step, Piece)]
    stats = Stats(
        prompt_tokens=PROMPT_TOKENS,
        cached_tokens=CACHED_TOKENS,
        prompt_seconds=1,
        prompt_disk_bytes=0,
        decode_tokens=len(pieces) - bool(reason),
        decode_seconds=1,
        decode_disk_bytes=0,
        hit_rate=1,
        peak_memory_bytes=0,
        backend="scripted",
    )
    last = steps.pop() if reason else Piece(text="", token=None)  # an answer that is cut has none
    reason = reason or ("tool_calls" if any(piece.tool_calls for piece in pieces) else "stop")
    last = replace(last, finish_reason=reason, stop=stop, stats=stats)
    return [Wait(after), Accepted(PROMPT_TOKENS), *steps, last]


def activity(layers, experts, tokens=0):
    """Every other expert is cached. Each token hits those, and reads a megabyte of the others."""
    is_cached = np.arange(layers * experts) % 2 == 0
    hits, misses = (tokens * np.array([is_cached, ~is_cached])).astype(np.uint32)
    return Activity(
        experts=ExpertMap([experts] * layers, is_cached, hits, misses),
        spending=Spending(*(mebibytes << 20 for mebibytes in (100, 200, 600, 50, 4))),
        budget_bytes=1 << 30,
        disk_bytes=tokens * 10**6,
        generated_tokens=tokens,
        throughput=Throughput(decode_tokens=tokens, decode_seconds=tokens / 20),
        context=8192,
        backend="cpu-avx2",
    )


class ScriptedStream:
    outcome = None

    def __init__(self, script, model):
        self.model = model
        self.closings = 0
        self._steps = deque(script)
        self._resumes_at = 0

    async def next_event(self):
        while True:
            await asyncio.sleep(self._resumes_at - time.monotonic())
            match self._steps.popleft():
                case Wait(seconds):
                    self._resumes_at = time.monotonic() + seconds
                case Exception() as error:
                    raise error
                case event:
                    return event

    def close(self):
        self.closings += 1

    def tally(self):
        return Tally()


def _counted(step):
    return Tokenized(step.prompt_tokens, (), None, CONTEXT) if isinstance(step, Accepted) else step


class ScriptedService:
    """Each request takes the next script, or says hello if there is none."""

    def __init__(self, names=(MODEL,), **defaults):
        self.names = names
        self.contexts = dict.fromkeys(names, CONTEXT)
        self.defaults = Defaults(**defaults)
        self.loaded = names[0]
        self.has_sight = False
        self.scripts = deque()
        self.requests = []
        self.streams = []
        self.doing = None  # what `activity` gives

    def plan(self, *scripts):
        self.scripts.extend(scripts)

    @property
    def last(self):
        return self.requests[-1]

    def start(self, request, reports_progress, tokenize=None):
        self.requests.append(request)
        script = self.scripts.popleft() if self.scripts else answer("Hello")
        script = list(map(_counted, script)) if tokenize else script
        self.streams.append(ScriptedStream(script, request.model))
        return self.streams[-1]

    def activity(self):
        return self.doing

    def metrics(self):
        return b"ouzel_requests_total 7.0\n"


def scripted_app(
    service,
    api_key=None,
    *,
    api_keys=(),
    is_loopback=True,
    origins=(),
    queue=8,
    request_memory_bytes=24 << 20,
    renders_markdown=True,
):
    guards = Guards([api_key] if api_key else api_keys, is_loopback, origins)
    return make_app(service, guards, MemoryLimiter(queue, request_memory_bytes), renders_markdown)


class _PromptServer(uvicorn.Server):
    """Stops at once. uvicorn's looks every 0.1 s, and then always gives connections as long."""

    async def main_loop(self):
        ticks = itertools.count()
        while not await self.on_tick(next(ticks)):
            await asyncio.sleep(0.01)

    async def shutdown(self, sockets=None):
        if self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)
        for server in self.servers:
            server.close()


@contextmanager
def listening(app, port=0):
    """Serves in a thread, and gives the port."""
    config = uvicorn.Config(
        app, http=Connection, log_config=None, interface="asgi3", lifespan="off"
    )
    server = _PromptServer(config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join(5)
