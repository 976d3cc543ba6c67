"""From files to a running engine, in the order that keeps the peak of memory low."""

import json
import logging
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from ouzel.backends.cpu import CpuBackend
from ouzel.backends.cuda import CudaBackend, find_gpu, require_driver, require_supported
from ouzel.chat.loading import load_template, load_tokenizer
from ouzel.chat.template import ChatTemplate
from ouzel.engine.caching import PromptStore, identify
from ouzel.engine.devices import gpu_budget_of, on_best_device, plan_with_gpu
from ouzel.engine.engine import Engine
from ouzel.engine.model_files import ModelFiles
from ouzel.engine.options import Options
from ouzel.engine.prompts import Prompt, Prompts
from ouzel.engine.recommended import Recommended
from ouzel.engine.request import Request
from ouzel.engine.settings import Settings
from ouzel.engine.speculation import DraftSource
from ouzel.errors import BudgetError, OuzelError
from ouzel.formats import Checkpoint, LocalFile, Source, open_checkpoint
from ouzel.graph import Program
from ouzel.memory import Inventory, Needs, Plan, make_plan, needs_beside_gpu, take_inventory
from ouzel.memory.headroom import headroom_bytes
from ouzel.memory.limits import SAFE_SHARE, available_bytes
from ouzel.memory.process import (
    peak_resident_bytes,
    release_free_memory,
    resident_bytes,
    share_one_heap,
)
from ouzel.models import record_model
from ouzel.sizes import format_size
from ouzel.tokenizer import Tokenizer
from ouzel.tracing import RECORDER_BYTES

HEAP_BYTES = 10 << 20  # that the plan sets aside for work on text; more has to be borrowed

# What the process comes to hold after it has been measured.
_RUNNING_BYTES = 14 << 20  # code that has not run yet, and buffered reads in the page cache
_THREAD_BYTES = 256 << 10  # of stack
_EXPERT_BYTES = 512  # of bookkeeping
_MIRROR_BYTES = 22 << 20  # its readers: their stacks, their buffers and any page cache
_STORE_BYTES = 8 << 20  # the names of a prompt's pages, and the page cache that they pass through
_FILE_BYTES_A_BYTE = 8 * 4096  # a bit records that a block of a mirror has been compared

_KEPT_CONTEXT_SHARE = 0.75  # optional memory may cost the rest

_log = logging.getLogger("ouzel")


@dataclass(frozen=True)
class Opened:
    engine: Engine
    tokenizer: Tokenizer
    prompts: Prompts
    recommended: Recommended
    has_optional_bytes: bool

    def prepare(self, request: Request) -> tuple[Prompt, Options]:
        """The one way from a request to what the engine runs, whichever front it came by."""
        Options().updated(request.options)  # a bad option need not wait for a long prompt
        prompt = self.prompts.prepare(request)
        return prompt, self.recommended.options(request.options, prompt.chat_tokens)


@dataclass(frozen=True)
class Prepared:
    """All of a model but its weights, and what it asks of memory in this process."""

    program: Program
    longest_context: int
    backend: CpuBackend | CudaBackend
    tokenizer: Tokenizer
    template: ChatTemplate
    recommended: Recommended
    files: set[Source]
    companions: list[LocalFile]
    config: Mapping[str, Any]  # what is not in the files
    needs: Needs

    def on_its_device(self, ram: Plan, settings: Settings) -> Plan:
        """The plan for RAM, and with it that for the GPU if the back end has one."""
        if isinstance(self.backend, CudaBackend):
            return plan_with_gpu(ram, self.backend, settings, self.longest_context)
        return ram


def open_model(path: Path, settings: Settings, *, preloads: bool = True) -> Opened:
    callers_peak = peak_resident_bytes()

    def open_on(uses_gpu: bool) -> Opened:
        model = prepare(lambda: open_checkpoint(path), settings, uses_gpu, callers_peak)
        return open_prepared(model, settings, preloads)

    return on_best_device(settings, open_on)


def open_prepared(model: Prepared, settings: Settings, preloads: bool) -> Opened:
    backend, tokenizer = model.backend, model.tokenizer
    plan = model.on_its_device(_plan(model.needs, settings, model.longest_context), settings)

    local = {Path(file.name): file for file in model.files if isinstance(file, LocalFile)}
    shards = [local.pop(path) for path in backend.paths]
    unread = [*model.companions, *local.values()]  # by any step
    files = ModelFiles(model.program, shards, settings.mirrors, unread)
    with files.opening():
        store = _open_store(model, [*shards, *local.values()], settings)
        backend.open(plan.budget_bytes)
    heap_bytes = HEAP_BYTES + int(settings.heap_share * plan.budget_bytes)
    drafts = _source_of_drafts(settings, backend)
    engine = Engine(backend, files, plan, tokenizer, heap_bytes, store, settings.recorder, drafts)
    tokenizer.make_room = _room_in(engine)
    try:
        if preloads:
            engine.preload()
    except BaseException:
        engine.close()
        raise
    prompts = Prompts(plan, tokenizer, model.template, model.longest_context)
    return Opened(engine, tokenizer, prompts, model.recommended, plan.needs is not model.needs)


def prepare(
    open_headers: Callable[[], Checkpoint],
    settings: Settings,
    uses_gpu: bool = False,
    callers_peak: int | None = None,
) -> Prepared:
    """Give `callers_peak` if the GPU may have been tried since: the budget counts that too."""
    share_one_heap()
    if uses_gpu:
        require_driver()  # before any slow work, which would have to be done again
    earlier_peak = peak_resident_bytes() if callers_peak is None else callers_peak
    checkpoint = open_headers()
    companions = _companions(checkpoint)
    recorded = record_model(checkpoint, uses_mtp=settings.speculate == "head")
    program = recorded.program
    if uses_gpu:
        require_supported(program)
    row_bytes = settings.recorder.follow(program) if settings.recorder else 0
    inventory = take_inventory(program, float32_kv=settings.float32_state)
    tokenizer = load_tokenizer(checkpoint)
    recommended = Recommended(checkpoint, tokenizer)
    template = load_template(checkpoint, tokenizer)
    with suppress(OuzelError):  # compile it now, so that it is measured; raw prompts need none
        template.encode([{"role": "user", "content": "Hello"}])

    files = {
        part.source for whole in checkpoint.tensors.values() for part in (whole, *whole.planes)
    }
    config = {} if checkpoint.format == "gguf" else checkpoint.metadata
    del checkpoint  # its metadata has a score and a type for every token
    release_free_memory()
    later_bytes = _later_bytes(settings, inventory, files)
    backend: CpuBackend | CudaBackend
    if uses_gpu:  # only now, so that the driver's memory does not add to the tokenizer's peak
        backend = CudaBackend(program, inventory, find_gpu(), settings.mirrors)
        later_bytes += backend.ram_bytes + bool(settings.prompt_folder) * max(inventory.page_bytes)
    else:
        backend = CpuBackend(program, inventory, settings.threads, settings.mirrors)
    release_free_memory()
    peak = peak_resident_bytes()
    held_bytes = settings.fixed_bytes - later_bytes if settings.fixed_bytes else resident_bytes()
    if (headroom := settings.headroom_bytes) is None:
        headroom = headroom_bytes(held_bytes, program.vocabulary, inventory)
    needs = Needs(
        inventory,
        backend.activation_bytes,
        program.vocabulary,
        fixed_bytes=held_bytes + later_bytes,
        headroom_bytes=headroom,
        loading_bytes=peak if peak > earlier_peak else 0,  # an earlier one was the caller's
        fixed_share=settings.heap_share + settings.caller_share,
        row_bytes=row_bytes,
    )
    needs, longest = needs_beside_gpu(needs) if uses_gpu else needs, recorded.longest_context
    return Prepared(
        program,
        longest,
        backend,
        tokenizer,
        template,
        recommended,
        files,
        companions,
        config,
        needs,
    )


def default_budget(available: int) -> int:
    return resident_bytes() + int(available * SAFE_SHARE)


def tell_default_budgets(plan: Plan, settings: Settings) -> None:
    if settings.budget_bytes is None:
        budget = format_size(plan.budget_bytes)
        _log.info("memory budget: %s, a safe share of what is available", budget)
    if settings.gpu_budget_bytes is None and (nbytes := gpu_budget_of(plan)):
        _log.info("GPU memory budget: %s, a safe share of what is free", format_size(nbytes))


def _companions(checkpoint: Checkpoint) -> list[LocalFile]:
    """The local files that may hold no tensor. The first part of a split GGUF is often one."""
    paths = (Path(checkpoint.name), Path(checkpoint.name, "config.json"))
    local = [file for file in checkpoint.companions.values() if isinstance(file, LocalFile)]
    return local + [LocalFile(path) for path in paths if path.is_file()]


def _open_store(model: Prepared, shards: list[LocalFile], settings: Settings) -> PromptStore | None:
    if not (folder := settings.prompt_folder):
        return None
    backend = model.backend
    driver = backend.gpu.driver_version if isinstance(backend, CudaBackend) else None
    facts = json.dumps([backend.name, driver, settings.float32_state, model.config], sort_keys=True)
    identity = identify(folder, shards, model.program, facts)
    return PromptStore(folder, identity, model.needs.inventory)


def _source_of_drafts(settings: Settings, backend: CpuBackend | CudaBackend) -> DraftSource:
    """By default, only the kind that has been seen to win."""
    if settings.speculate == "auto":
        return "ngrams" if isinstance(backend, CpuBackend) else "off"
    return cast(DraftSource, settings.speculate)


def _later_bytes(settings: Settings, inventory: Inventory, files: set[Source]) -> int:
    mirror_bytes = _MIRROR_BYTES + sum(file.size for file in files) // _FILE_BYTES_A_BYTE
    return (
        _RUNNING_BYTES
        + HEAP_BYTES
        + settings.caller_bytes
        + settings.threads * _THREAD_BYTES
        + sum(inventory.expert_counts.values()) * _EXPERT_BYTES
        + len(settings.mirrors) * mirror_bytes
        + (_STORE_BYTES if settings.prompt_folder else 0)
        + (RECORDER_BYTES if settings.recorder else 0)
    )


def _room_in(engine: Engine) -> Callable[[int], AbstractContextManager[None]]:
    """Holds the engine weakly: a cycle would keep a dropped model's memory until a collection."""
    method = weakref.WeakMethod(engine.make_room)
    return lambda nbytes: make_room(nbytes) if (make_room := method()) else nullcontext()


def _plan(needs: Needs, settings: Settings, longest: int) -> Plan:
    available = available_bytes()
    budget_bytes = settings.budget_bytes or default_budget(available)
    if min(budget_bytes - resident_bytes(), needs.inventory.weight_bytes) > available:
        message = "only %s of memory is available; lower --memory, or the system may swap"
        _log.warning(message, format_size(available))
    try:
        plan = make_plan(needs, budget_bytes, settings.context, longest)
    except BudgetError as error:
        if settings.budget_bytes:
            raise
        message = f"only {format_size(available)} of memory is available, so {error}"
        raise BudgetError(message, error.smallest_bytes) from None
    return _with_optional_bytes(plan, settings, longest) if settings.optional_bytes else plan


def _with_optional_bytes(plan: Plan, settings: Settings, longest: int) -> Plan:
    needs = replace(plan.needs, fixed_bytes=plan.needs.fixed_bytes + settings.optional_bytes)
    with suppress(BudgetError):
        other = make_plan(needs, plan.budget_bytes, settings.context, longest)
        # One that holds no more than it must may fit in this run, and not in the next.
        kept = max(_KEPT_CONTEXT_SHARE * plan.context, plan.required_context + 1)
        if other.context >= min(kept, plan.context):
            return other
    return plan
