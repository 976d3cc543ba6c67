"""How a model is loaded. An option here is a keyword of `ouzel.load`, and a flag."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ouzel.errors import RequestError
from ouzel.options import (
    check_options,
    choice,
    flag,
    get_caller,
    integer,
    option,
    require_path,
    size,
    spell,
    string,
)
from ouzel.text_files import read_text_file

GPUS = ("cuda", "metal", "vulkan")  # modules of `backends`

_SMALLEST_CACHE_BYTES = 64 << 10  # the smallest prompt cache that can hold a page


def _check_paths(name: str, given: Any) -> tuple[str, ...]:
    paths = given if isinstance(given, list | tuple) else [given]
    return tuple(require_path(name, one) for one in paths)


def _read_template(name: str, given: Any) -> str:
    path = require_path(name, given)
    if "{%" in path or "{{" in path:
        raise RequestError(f"{name} takes a file's path, not a template's text; save it to a file")
    file = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib may raise)
    if not (text := read_text_file(file, option=name)).strip():
        raise RequestError(f"{file} is empty; give {name} a file with a Jinja template")
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    raise RequestError(f"{file} is JSON; give {name} a file with the template's text alone")


@dataclass(frozen=True, kw_only=True)
class EngineConfig:
    """Sizes are in bytes. A caller's values go through `from_options`, which checks them."""

    memory: int | None = size(help="Most memory to use, such as 2GiB. Default: a safe share.")
    context: int | None = integer(
        None, 1, help="Most tokens in prompt and answer. Default: all that fit."
    )
    threads: int | None = integer(
        None, 1, help="Threads for arithmetic. Default: the performance cores."
    )
    device: str = choice("auto", "cpu", *GPUS, help="Where to compute. auto takes a GPU if it can.")
    gpu_memory: int | None = size(help="Most GPU memory to use. Default: a safe share.")
    kv_type: str = choice("float16", "float32", help="The type of the KV cache.")
    mirror: tuple[str, ...] = option(
        (),
        str,
        _check_paths,
        "A copy of the model on another drive, to share reads. May be repeated.",
        "PATH",
        repeats=True,
    )
    speculate: str = choice(
        "auto", "off", "ngrams", "head", help="Where speculative decoding gets its drafts."
    )
    chat_format: str | None = string(
        lambda _, name: str(name),
        "NAME",
        help="How the model reasons and calls tools, such as qwen3. Default: by its tokens.",
    )
    chat_template: str | None = string(  # the file's text
        _read_template, "FILE", help="Write prompts with this Jinja template, not the model's."
    )
    image_tokens: int | None = integer(
        None, 1, help="Most tokens for an image: fewer are faster. Default: the model's."
    )
    prompt_cache: str | None = string(
        require_path, "DIR", help="Keep the prefix cache in DIR too, past a restart. Default: off."
    )
    prompt_cache_size: int | None = size(help="Most disk space for that. Default: 10GiB.")
    trace: str | None = string(
        require_path, "FILE", help="Record every token's routes in FILE, for `bench --trace`."
    )

    # The fields below are not options. The server and batches set them, mostly to have their own
    # memory counted in the budget.
    caller_bytes: int = 0  # memory that the caller may come to hold
    caller_share: float = 0  # a share of the budget that it may hold too
    optional_bytes: int = 0  # that it would like besides, if the budget can spare them
    heap_share: float = 0  # of the budget, for templates and tokenizing without waiting for a step
    # Those of an earlier plan, when a model is loaded again and must get the same context.
    fixed_bytes: int | None = None
    headroom_bytes: int | None = None
    keeps_cpu_bits: bool = False  # `auto` considers only the GPUs that help the CPU
    may_drop_helper: bool = False  # such a GPU gives way to the CPU if it must, though it is named

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        config = cls(**check_options(cls, options, str if get_caller() == "python" else flag))
        if config.device == "cpu" and config.gpu_memory:
            given = f"{spell('gpu_memory')} has no use with {spell('device', 'cpu')}"
            raise RequestError(f"{given}; leave one of them out")
        if config.trace and config.speculate in ("ngrams", "head"):
            raise RequestError(f"a trace has no place for drafts; leave {spell('speculate')} out")
        if (nbytes := config.prompt_cache_size) and not config.prompt_cache:
            remedy = f"add {spell('prompt_cache')}"
            raise RequestError(f"a size for the prompt cache needs its folder; {remedy}")
        if nbytes and nbytes < _SMALLEST_CACHE_BYTES:
            raise RequestError(f"a prompt cache of {nbytes} bytes holds nothing; write like 10GiB")
        return config
