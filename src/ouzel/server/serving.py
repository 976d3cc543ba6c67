"""From a command line to a server that listens, and back to a clean exit."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import uvicorn
import uvicorn.loops.asyncio  # now, so that the budget counts it

from ouzel.errors import OuzelError, RequestError
from ouzel.llm.config import EngineConfig
from ouzel.server.app import make_app
from ouzel.server.async_engine import AsyncEngine
from ouzel.server.connection import FAREWELL_SECONDS, Connection
from ouzel.server.defaults import Defaults
from ouzel.server.guards import Guards
from ouzel.server.log_output import logging_in_background
from ouzel.server.memory_limiter import MemoryLimiter
from ouzel.server.model_manager import Finder, ModelManager
from ouzel.server.page.rendering import RENDERING_BYTES
from ouzel.server.request_log import Verbosity, set_verbosity
from ouzel.signals import on_termination
from ouzel.sizes import format_size

# The budget sets these aside. Tokenizing that fits in the heap's share never waits for a step.
_REQUEST_BYTES, _REQUEST_SHARE = 24 << 20, 1 / 48
_HEAP_SHARE = 1 / 96
_SERVER_BYTES = 6 << 20  # the routes, and connections that have sent no request

_log = logging.getLogger("ouzel")


@dataclass(frozen=True, kw_only=True)
class Serving:
    """The options of `ouzel serve` that are not about the model."""

    host: str
    port: int
    api_keys: Sequence[str]
    origins: Sequence[str]
    queue: int
    idle_seconds: float | None
    verbosity: Verbosity
    defaults: Defaults
    are_found: bool  # the user named no models, so these are all that the machine has


def serve(models: Sequence[str], config: EngineConfig, serving: Serving, find: Finder) -> None:
    """Serve the models until Ctrl-C, SIGTERM or SIGHUP."""
    config = replace(
        config,
        caller_bytes=_REQUEST_BYTES + _SERVER_BYTES,
        optional_bytes=RENDERING_BYTES,
        caller_share=_REQUEST_SHARE,
        heap_share=_HEAP_SHARE,
    )
    with _listen(serving) as listener:  # first, as a port that is taken should not wait for a load
        manager = ModelManager(
            models, config, find, are_found=serving.are_found, check=serving.defaults.check
        )
        if not manager.has_optional_bytes:
            _log.info("the web page shows plain text; for Markdown, raise --memory")
        engine = AsyncEngine(manager, serving.idle_seconds, serving.defaults)
        guards = Guards(serving.api_keys, _is_loopback(listener.getsockname()), serving.origins)
        request_bytes = _REQUEST_BYTES + int(manager.budget_bytes * _REQUEST_SHARE)
        limiter = MemoryLimiter(serving.queue, request_bytes)
        server = _Server(make_app(engine, guards, limiter, manager.has_optional_bytes), engine)
        # uvicorn takes SIGTERM only once it runs, and raises it again when it has stopped.
        on_termination(lambda _: setattr(server, "should_exit", True))
        _log.info("serving at %s, in %s", _url(listener), format_size(manager.budget_bytes))
        set_verbosity(serving.verbosity)
        with logging_in_background(), closing(engine):
            server.run([listener])


class _Server(uvicorn.Server):
    def __init__(self, app: Any, engine: AsyncEngine) -> None:
        options = uvicorn.Config(
            app,
            loop="asyncio",
            http=Connection,
            ws="none",
            lifespan="off",
            log_level="error",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2 * FAREWELL_SECONDS,
        )
        super().__init__(options)
        self._engine = engine

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.to_thread(self._engine.close)
        await super().shutdown(sockets)


def _listen(serving: Serving) -> socket.socket:
    problem = f"cannot listen on {serving.host}, port {serving.port}"
    try:
        found = socket.getaddrinfo(serving.host, serving.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda info: info[0] != socket.AF_INET)
        if not (serving.api_keys or _is_loopback(address)):
            raise RequestError(f"other machines could reach {serving.host}; add --api-key KEY")
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is no host name"
        cause = cause.split(" (while")[0]
        raise OuzelError(f"{problem}: {cause}; try another --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a token must not wait
    return listener


def _is_loopback(address: tuple[Any, ...]) -> bool:
    return ipaddress.ip_address(address[0]).is_loopback


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
