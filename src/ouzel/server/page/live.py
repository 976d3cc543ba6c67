"""One look at the engine. The page finds rates, and which experts were used, between two looks."""

import base64
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel.llm.shared_engine import Activity
from ouzel.protocols.encoding import Json
from ouzel.server.service import Service


def live_view(service: Service) -> Json:
    name, activity = service.loaded, service.activity()
    engine = _describe(name, activity) if name and activity else None
    return {"models": list(service.names), "engine": engine}


def _describe(name: str, activity: Activity) -> Json:
    experts, gpu = activity.experts, None
    if spending := activity.gpu_spending:
        gpu = {"budget_bytes": activity.gpu_budget_bytes, "spending": spending._asdict()}
    return {
        "model": name,
        "seconds": time.monotonic(),
        "budget_bytes": activity.budget_bytes,
        "spending": activity.spending._asdict(),
        "gpu": gpu,
        "totals": {
            "tokens": activity.generated_tokens,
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
    """A byte of each is enough to show a change, as few steps pass between two looks."""
    return base64.b64encode(counts.astype(np.uint8).tobytes()).decode()
