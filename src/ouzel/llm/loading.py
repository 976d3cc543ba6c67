"""From files to a running engine, in the order that keeps the peak of memory low."""

import json
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from ouzel import _native as native
from ouzel.backends.cpu import CpuBackend, find_kernels
from ouzel.backends.cuda import CudaBackend, find_gpu, require_driver, require_supported
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.grammar.constraint import Trie
from ouzel.chat.loading import check_overrides, load_template, load_tokenizer
from ouzel.chat.template import ChatTemplate
from ouzel.engine.caching import Folder, PromptStore, identify
from ouzel.engine.engine import Engine
from ouzel.engine.model_files import ModelFiles
from ouzel.engine.runner import Runner
from ouzel.engine.speculation import DraftSource
from ouzel.errors import BudgetError, OuzelError
from ouzel.formats import Checkpoint, LocalFile, Mirror, Source, open_checkpoint
from ouzel.formats.source import expand_home
from ouzel.graph import Program
from ouzel.llm.config import EngineConfig
from ouzel.llm.defaults import SamplingDefaults
from ouzel.llm.devices import on_best_device, plan_with_gpu
from ouzel.llm.prompts import Prompts
from ouzel.llm.shared_engine import SharedEngine
from ouzel.memory import Inventory, Needs, Plan, make_plan, needs_beside_gpu, take_inventory
from ouzel.memory.headroom import headroom_bytes
from ouzel.memory.limits import SAFE_SHARE, available_bytes, choose_threads
from ouzel.memory.process import (
    peak_resident_bytes,
    release_free_memory,
    resident_bytes,
    share_one_heap,
)
from ouzel.models import record_model
from ouzel.sizes import format_size
from ouzel.tracing import RECORDER_BYTES, Recorder

HEAP_BYTES = 10 << 20  # that the plan sets aside for work on text; more has to be borrowed

# What the process comes to hold after it has been measured.
_RUNNING_BYTES = 14 << 20  # code that has not run yet, and buffered reads in the page cache
_THREAD_BYTES = 256 << 10  # of stack
_EXPERT_BYTES = 512  # of bookkeeping
_MIRROR_BYTES = 22 << 20  # its readers: their stacks, their buffers and any page cache
_STORE_BYTES = 8 << 20  # the names of a prompt's pages, and the page cache that they pass through
_FILE_BYTES_A_BYTE = 8 * 4096  # a bit records that a block of a mirror has been compared

_CACHE_BYTES = 10 << 30  # of a prompt cache on disk, by default
_KEPT_CONTEXT_SHARE = 0.75  # optional memory may cost the rest

_log = logging.getLogger("ouzel")


class LoadedModel(NamedTuple):
    """The parts of a `Model`."""

    engine: SharedEngine
    tokenizer: ChatTokenizer
    prompts: Prompts
    trie: Trie
    kernels: native.Kernels  # of the CPU, which draws the tokens on any device
    has_optional_bytes: bool  # the budget could spare what the config asked for


@dataclass(frozen=True)
class Prepared:
    """All of a model but its weights, and what it asks of memory in this process."""

    program: Program
    longest_context: int
    backend: CpuBackend | CudaBackend
    tokenizer: ChatTokenizer
    template: ChatTemplate
    recommended: SamplingDefaults
    files: set[Source]
    companions: list[LocalFile]
    metadata: Mapping[str, Any]  # config.json, which is not in the files of weights
    needs: Needs

    def on_its_device(self, ram: Plan, config: EngineConfig) -> Plan:
        """The plan for RAM, and with it that for the GPU if the back end has one."""
        if isinstance(self.backend, CudaBackend):
            return plan_with_gpu(ram, self.backend, config, self.longest_context)
        return ram


def check_early(config: EngineConfig) -> None:
    """Refuse all that can be refused without the model, so that it need not wait for a download."""
    check_overrides(config.chat_format, config.chat_template)
    mirrors_of(config)
    _cache_folder(config)
    make_recorder(config)


def mirrors_of(config: EngineConfig) -> list[Mirror]:
    return list(map(Mirror, config.mirror))


def make_recorder(config: EngineConfig) -> Recorder | None:
    return Recorder(expand_home(config.trace)) if config.trace else None


def load_parts(
    path: Path, config: EngineConfig, recorder: Recorder | None = None, *, preloads: bool = True
) -> LoadedModel:
    """A `recorder` carries a trace on from an earlier load of the model."""
    callers_peak = peak_resident_bytes()
    recorder = recorder or make_recorder(config)

    def load_on(uses_gpu: bool) -> LoadedModel:
        model = prepare(lambda: open_checkpoint(path), config, uses_gpu, callers_peak, recorder)
        return start_engine(model, config, recorder, preloads=preloads)

    return on_best_device(config, load_on)


def start_engine(
    model: Prepared, config: EngineConfig, recorder: Recorder | None, *, preloads: bool
) -> LoadedModel:
    backend, tokenizer, longest = model.backend, model.tokenizer, model.longest_context
    plan = model.on_its_device(_plan(model.needs, config, longest), config)

    local = {Path(file.name): file for file in model.files if isinstance(file, LocalFile)}
    shards = [local.pop(path) for path in backend.paths]
    unread = [*model.companions, *local.values()]  # by any step
    files = ModelFiles(model.program, shards, mirrors_of(config), unread)
    with files.opening():
        store = _open_store(model, [*shards, *local.values()], config)
        backend.open(plan.budget_bytes)
    trie, drafts = Trie(tokenizer, plan.needs.vocabulary), _source_of_drafts(config, backend)
    core = Engine(Runner(backend, files, plan, recorder), plan, trie, store, drafts)
    engine = SharedEngine(core, HEAP_BYTES + int(config.heap_share * plan.budget_bytes))
    try:
        if preloads:
            engine.preload()
    except BaseException:
        engine.close()
        raise
    prompts = Prompts(
        plan, longest, tokenizer, model.template, model.recommended, trie, engine.lend
    )
    kernels = find_kernels(config.kernels)
    return LoadedModel(engine, tokenizer, prompts, trie, kernels, plan.needs is not model.needs)


def prepare(
    open_headers: Callable[[], Checkpoint],
    config: EngineConfig,
    uses_gpu: bool = False,
    callers_peak: int | None = None,
    recorder: Recorder | None = None,
) -> Prepared:
    """Give `callers_peak` if the GPU may have been tried since: the budget counts that too."""
    share_one_heap()
    if uses_gpu:
        require_driver()  # before any slow work, which would have to be done again
    earlier_peak = peak_resident_bytes() if callers_peak is None else callers_peak
    checkpoint = open_headers()
    companions = _companions(checkpoint)
    recorded = record_model(checkpoint, uses_mtp=config.speculate == "head")
    program = recorded.program
    if uses_gpu:
        require_supported(program)
    row_bytes = recorder.follow(program) if recorder else 0
    inventory = take_inventory(program, float32_kv=config.kv_type == "float32")
    tokenizer = load_tokenizer(checkpoint, config.chat_format, config.chat_template)
    template = load_template(checkpoint, tokenizer, config.chat_template)
    recommended = SamplingDefaults(checkpoint, tokenizer, template.source)
    with suppress(OuzelError):  # compile it now, so that it is measured; raw prompts need none
        tokenizer.encode(template.escape(template.render([{"role": "user", "content": "Hello"}])))

    files = {
        part.source for whole in checkpoint.tensors.values() for part in (whole, *whole.planes)
    }
    metadata = {} if checkpoint.format == "gguf" else checkpoint.metadata
    del checkpoint  # its metadata has a score and a type for every token
    release_free_memory()
    later_bytes = _later_bytes(config, inventory, files)
    backend: CpuBackend | CudaBackend
    if uses_gpu:  # only now, so that the driver's memory does not add to the tokenizer's peak
        backend = CudaBackend(program, inventory, find_gpu(), mirrors_of(config))
        later_bytes += backend.ram_bytes + bool(config.prompt_cache) * max(inventory.page_bytes)
    else:
        backend = CpuBackend(
            program, inventory, choose_threads(config.threads), mirrors_of(config), config.kernels
        )
    release_free_memory()
    peak = peak_resident_bytes()
    held_bytes = config.fixed_bytes - later_bytes if config.fixed_bytes else resident_bytes()
    if (headroom := config.headroom_bytes) is None:
        headroom = headroom_bytes(held_bytes, program.vocabulary, inventory)
    needs = Needs(
        inventory,
        backend.activation_bytes,
        program.vocabulary,
        fixed_bytes=held_bytes + later_bytes,
        headroom_bytes=headroom,
        loading_bytes=peak if peak > earlier_peak else 0,  # an earlier one was the caller's
        fixed_share=config.heap_share + config.caller_share,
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
        metadata,
        needs,
    )


def default_budget(available: int) -> int:
    return resident_bytes() + int(available * SAFE_SHARE)


def _companions(checkpoint: Checkpoint) -> list[LocalFile]:
    """The local files that may hold no tensor. The first part of a split GGUF is often one."""
    paths = (Path(checkpoint.name), Path(checkpoint.name, "config.json"))
    local = [file for file in checkpoint.companions.values() if isinstance(file, LocalFile)]
    return local + [LocalFile(path) for path in paths if path.is_file()]


def _cache_folder(config: EngineConfig) -> Folder | None:
    if not config.prompt_cache:
        return None
    return Folder(expand_home(config.prompt_cache), config.prompt_cache_size or _CACHE_BYTES)


def _open_store(
    model: Prepared, shards: list[LocalFile], config: EngineConfig
) -> PromptStore | None:
    if not (folder := _cache_folder(config)):
        return None
    backend = model.backend
    driver = backend.gpu.driver_version if isinstance(backend, CudaBackend) else None
    facts = json.dumps([backend.name, driver, config.kv_type, model.metadata], sort_keys=True)
    identity = identify(folder, shards, model.program, facts)
    return PromptStore(folder, identity, model.needs.inventory)


def _source_of_drafts(config: EngineConfig, backend: CpuBackend | CudaBackend) -> DraftSource:
    """By default, only the kind that has been seen to win."""
    if config.trace:
        return "off"
    if config.speculate == "auto":
        return "ngrams" if isinstance(backend, CpuBackend) else "off"
    return cast(DraftSource, config.speculate)


def _later_bytes(config: EngineConfig, inventory: Inventory, files: set[Source]) -> int:
    mirror_bytes = _MIRROR_BYTES + sum(file.size for file in files) // _FILE_BYTES_A_BYTE
    return (
        _RUNNING_BYTES
        + HEAP_BYTES
        + config.caller_bytes
        + choose_threads(config.threads) * _THREAD_BYTES
        + sum(inventory.expert_counts.values()) * _EXPERT_BYTES
        + len(config.mirror) * mirror_bytes
        + (_STORE_BYTES if config.prompt_cache else 0)
        + (RECORDER_BYTES if config.trace else 0)
    )


def _plan(needs: Needs, config: EngineConfig, longest: int) -> Plan:
    available = available_bytes()
    budget_bytes = config.memory or default_budget(available)
    if min(budget_bytes - resident_bytes(), needs.inventory.weight_bytes) > available:
        message = "only %s of memory is available; lower --memory, or the system may swap"
        _log.warning(message, format_size(available))
    try:
        plan = make_plan(needs, budget_bytes, config.context, longest)
    except BudgetError as error:
        if config.memory:
            raise
        message = f"only {format_size(available)} of memory is available, so {error}"
        raise BudgetError(message, error.smallest_bytes) from None
    return _with_optional_bytes(plan, config, longest) if config.optional_bytes else plan


def _with_optional_bytes(plan: Plan, config: EngineConfig, longest: int) -> Plan:
    needs = replace(plan.needs, fixed_bytes=plan.needs.fixed_bytes + config.optional_bytes)
    with suppress(BudgetError):
        other = make_plan(needs, plan.budget_bytes, config.context, longest)
        # One that holds no more than it must may fit in this run, and not in the next.
        kept = max(_KEPT_CONTEXT_SHARE * plan.context, plan.required_context + 1)
        if other.context >= min(kept, plan.context):
            return other
    return plan
