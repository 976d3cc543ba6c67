"""From files to a running engine, in the order that keeps the peak of memory low."""

import logging
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from ouzel.backends.cpu import CpuBackend
from ouzel.engine.engine import HEAP_BYTES, Engine
from ouzel.engine.options import Options, recommended_options
from ouzel.engine.prompts import Prompts
from ouzel.errors import BudgetError, OuzelError
from ouzel.formats import Mirror, open_checkpoint
from ouzel.memory import Needs, Plan, make_plan, take_inventory
from ouzel.memory.limits import SAFE_SHARE, available_bytes
from ouzel.memory.process import (
    peak_resident_bytes,
    release_free_memory,
    resident_bytes,
    share_one_heap,
)
from ouzel.memory.sizes import format_size
from ouzel.models import record_model
from ouzel.text import Tokenizer, load_template, load_tokenizer

# What the process comes to hold after it has been measured.
_RUNNING_BYTES = 14 << 20  # code that has not run yet, and buffered reads in the page cache
_THREAD_BYTES = 256 << 10  # of stack
_EXPERT_BYTES = 512  # of bookkeeping
_MIRROR_BYTES = 22 << 20  # its readers: their stacks, their buffers and any page cache
_FILE_BYTES_A_BYTE = 8 * 4096  # a bit records that a block of a mirror has been compared


@dataclass(frozen=True)
class Opened:
    engine: Engine
    tokenizer: Tokenizer
    prompts: Prompts
    defaults: Options


def open_model(
    path: Path,
    *,
    budget_bytes: int | None,
    context: int | None,
    threads: int,
    float32_state: bool,
    mirrors: Sequence[Mirror] = (),
) -> Opened:
    share_one_heap()
    earlier_peak = peak_resident_bytes()
    checkpoint = open_checkpoint(path)
    recorded = record_model(checkpoint)
    inventory = take_inventory(recorded.program, float32_state=float32_state)
    backend = CpuBackend(recorded.program, inventory, threads, mirrors)
    defaults = recommended_options(checkpoint)
    tokenizer = load_tokenizer(checkpoint)
    template = load_template(checkpoint, tokenizer)
    with suppress(OuzelError):  # compile it now, so that it is measured; raw prompts need none
        template.encode([{"role": "user", "content": "Hello"}])

    file_bytes = sum(source.size for source in {t.source for t in checkpoint.tensors.values()})
    del checkpoint  # its metadata has a score and a type for every token
    release_free_memory()
    later_bytes = HEAP_BYTES + _RUNNING_BYTES + threads * _THREAD_BYTES
    later_bytes += sum(inventory.expert_counts.values()) * _EXPERT_BYTES
    later_bytes += len(mirrors) * (_MIRROR_BYTES + file_bytes // _FILE_BYTES_A_BYTE)
    peak = peak_resident_bytes()
    needs = Needs(
        inventory,
        backend.activation_bytes,
        recorded.program.vocabulary,
        fixed_bytes=resident_bytes() + later_bytes,
        loading_bytes=peak if peak > earlier_peak else 0,  # an earlier one was the caller's
    )
    plan = _plan(needs, budget_bytes, context, recorded.longest_context)

    backend.open(plan.budget_bytes)
    engine = Engine(backend, plan, tokenizer)
    tokenizer.make_room = _room_in(engine)
    try:
        engine.preload()
    except BaseException:
        engine.close()
        raise
    prompts = Prompts(plan, tokenizer, template, recorded.longest_context)
    return Opened(engine, tokenizer, prompts, defaults)


def _room_in(engine: Engine) -> Callable[[int], AbstractContextManager[None]]:
    """Holds the engine weakly: a cycle would keep a dropped model's memory until a collection."""
    method = weakref.WeakMethod(engine.make_room)
    return lambda nbytes: make_room(nbytes) if (make_room := method()) else nullcontext()


def _plan(needs: Needs, budget_bytes: int | None, context: int | None, longest: int) -> Plan:
    available = available_bytes()
    if budget_bytes is not None:
        if min(budget_bytes - resident_bytes(), needs.inventory.weight_bytes) > available:
            message = "only %s of memory is available; lower --memory, or the system may swap"
            logging.getLogger("ouzel").warning(message, format_size(available))
        return make_plan(needs, budget_bytes, context, longest)
    try:
        return make_plan(needs, resident_bytes() + int(available * SAFE_SHARE), context, longest)
    except BudgetError as error:
        message = f"only {format_size(available)} of memory is available, so {error}"
        raise BudgetError(message, error.smallest_bytes) from None
