"""How a model is to be opened, from a caller's arguments, checked."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ouzel.engine.caching import Folder
from ouzel.engine.options import require_integer
from ouzel.errors import RequestError, quote
from ouzel.formats import Mirror
from ouzel.formats.source import expand_home
from ouzel.memory.limits import choose_threads
from ouzel.sizes import parse_size
from ouzel.tracing import Recorder

_PROMPT_CACHE_BYTES = 10 << 30
_SMALLEST_PAGE_BYTES = 64 << 10


@dataclass(frozen=True, kw_only=True)
class Settings:
    budget_bytes: int | None
    context: int | None
    threads: int
    float32_state: bool
    device: str = "cpu"  # or cuda, or auto
    gpu_budget_bytes: int | None = None
    speculate: str = "auto"  # or off, ngrams or head
    mirrors: Sequence[Mirror] = ()
    prompt_folder: Folder | None = None
    recorder: Recorder | None = None
    heap_share: float = 0  # of the budget, for work on long texts without borrowing
    caller_bytes: int = 0  # that the caller may come to hold
    caller_share: float = 0  # of the budget, likewise
    optional_bytes: int = 0  # that the caller would like too, unless the budget cannot spare them
    fixed_bytes: int | None = None  # of an earlier plan, where the caller holds some of those now
    headroom_bytes: int | None = None  # of that plan too, so that the context stays


def make_settings(
    *,
    memory: str | float | None = None,
    context: int | None = None,
    threads: int | None = None,
    device: str = "auto",
    gpu_memory: str | float | None = None,
    kv_type: str = "float16",
    mirror: Any = None,
    prompt_cache: Any = None,
    prompt_cache_size: str | float | None = None,
    trace: Any = None,
    speculate: str = "auto",
) -> Settings:
    budget_bytes = None if memory is None else parse_size(memory)
    for name, value in (("context", context), ("threads", threads)):
        if value is not None:
            require_integer(name, value, 1)
    if device not in ("auto", "cpu", "cuda"):
        message = f"there is no back end for the device {quote(device)}; use auto, cpu or cuda"
        raise RequestError(message)
    if device == "cpu" and gpu_memory is not None:
        raise RequestError("--gpu-memory has no use with --device cpu; leave one of them out")
    if kv_type not in ("float16", "float32"):
        raise RequestError(f"kv_type must be float16 or float32, not {quote(kv_type)}")
    if speculate not in ("auto", "off", "ngrams", "head"):
        raise RequestError(f"speculate must be auto, off, ngrams or head, not {quote(speculate)}")
    if trace is not None and speculate in ("ngrams", "head"):
        raise RequestError("a trace has no place for drafts; leave --speculate out")
    mirrors = [] if mirror is None else mirror if isinstance(mirror, list | tuple) else [mirror]
    return Settings(
        budget_bytes=budget_bytes,
        context=None if context is None else int(context),
        threads=choose_threads(threads),
        float32_state=kv_type == "float32",
        device=device,
        gpu_budget_bytes=None if gpu_memory is None else parse_size(gpu_memory),
        speculate=speculate if trace is None else "off",
        mirrors=[Mirror(_path("mirror", name)) for name in mirrors],
        prompt_folder=_folder(prompt_cache, prompt_cache_size),
        recorder=None if trace is None else Recorder(_expanded("trace", trace)),
    )


def _folder(name: Any, size: str | float | None) -> Folder | None:
    if name is None:
        if size is not None:
            raise RequestError("a size for the prompt cache needs its folder; add --prompt-cache")
        return None
    path = _expanded("prompt_cache", name)
    limit_bytes = _PROMPT_CACHE_BYTES if size is None else parse_size(size)
    if limit_bytes < _SMALLEST_PAGE_BYTES:
        raise RequestError(f"a prompt cache of {limit_bytes} bytes holds nothing; write like 10GiB")
    return Folder(path, limit_bytes)


def _expanded(argument: str, name: Any) -> Path:
    return expand_home(_path(argument, name))


def _path(argument: str, name: Any) -> str | os.PathLike[str]:
    if not (name and isinstance(name, str | os.PathLike)):
        raise RequestError(f"{argument} must be a path, not {quote(name)}")
    return name
