"""The page's routes. They ship with its scripts and change with them, so they are no public API."""

import base64
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from ouzel.llm.shared_engine import Activity
from ouzel.protocols.encoding import Json, encode
from ouzel.protocols.failures import HttpError
from ouzel.server.async_engine import AsyncEngine
from ouzel.server.bodies import read_json
from ouzel.server.endpoints import Endpoint
from ouzel.server.memory_limiter import MemoryLimiter
from ouzel.server.page.chat import PageChatBody
from ouzel.server.page.files import page_files, send_file
from ouzel.server.page.rendering import MAX_CHARACTERS, PLAIN, TEXTS_BYTES, render

_WAITING_TEXTS = 8
_UNSTORED = {"Cache-Control": "no-store"}


def page_routes(engine: AsyncEngine, limiter: MemoryLimiter, renders_markdown: bool) -> list[Route]:
    texts = MemoryLimiter(_WAITING_TEXTS, TEXTS_BYTES)  # so that they take no place in the queue

    async def markdown(http: HttpRequest) -> Response:
        with texts.admit() as reservation:
            text = await read_json(http, reservation)
            if not isinstance(text, str) or len(text) > MAX_CHARACTERS:
                raise HttpError(400, f"send a string of at most {MAX_CHARACTERS} characters")
            return _json(await render(text) if renders_markdown else PLAIN)

    async def activity(http: HttpRequest) -> Response:
        return _json(encode(live_view(engine)))

    return [
        Route("/page/chat", Endpoint(engine, limiter, PageChatBody), methods=["POST"]),
        Route("/page/markdown", markdown, methods=["POST"]),
        Route("/page/activity", activity),
        *(Route(path, send_file) for path in page_files()),
    ]


def _json(body: bytes) -> Response:
    return Response(body, headers=_UNSTORED, media_type="application/json")


def live_view(engine: AsyncEngine) -> Json:
    """A snapshot of the engine. The page compares two, to show rates and the experts used."""
    name, activity = engine.loaded, engine.activity()
    described = _describe(name, activity) if name and activity else None
    return {"models": list(engine.names), "engine": described}


def _describe(name: str, activity: Activity) -> Json:
    experts, gpu = activity.experts, None
    if spending := activity.gpu_spending:
        gpu = {"budget_bytes": activity.gpu_budget_bytes, "spending": spending._asdict()}
    return {
        "model": name,
        "context": activity.context,
        "seconds": time.monotonic(),
        "budget_bytes": activity.budget_bytes,
        "spending": activity.spending._asdict(),
        "gpu": gpu,
        "backend": activity.backend,
        "helper": activity.helper._asdict() if activity.helper else None,
        "totals": {
            "tokens": activity.generated_tokens,
            **activity.throughput._asdict(),
            "disk_bytes": activity.disk_bytes,
            "hits": int(experts.hits.sum(dtype=np.uint64)),
            "misses": int(experts.misses.sum(dtype=np.uint64)),
        },
        "experts": {
            "counts": list(experts.counts),
            "is_cached": _low_bytes(experts.is_cached),
            "hits": _low_bytes(experts.hits),
            "misses": _low_bytes(experts.misses),
        },
    }


def _low_bytes(counts: NDArray[Any]) -> str:
    """The low byte of each count, in base64: few steps pass between two snapshots."""
    return base64.b64encode(counts.astype(np.uint8).tobytes()).decode()
