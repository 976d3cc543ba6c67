"""From a model's files to a running engine."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from ouzel import _native as native
from ouzel.backends.cpu import find_kernels
from ouzel.backends.device import Device
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.grammar.constraint import Trie
from ouzel.chat.loading import check_overrides
from ouzel.engine.engine import Engine
from ouzel.engine.model_files import ModelFiles
from ouzel.engine.prefix_cache import CacheFolder, DiskCache, identify
from ouzel.engine.runner import Runner
from ouzel.engine.speculation import DraftSource
from ouzel.errors import BudgetError
from ouzel.formats import LocalFile, open_checkpoint
from ouzel.formats.source import expand_home
from ouzel.llm.config import EngineConfig
from ouzel.llm.devices import on_best_device
from ouzel.llm.prompts import Prompts
from ouzel.llm.shared_engine import SharedEngine
from ouzel.llm.weightless import HEAP_BYTES, WeightlessModel, host_resources, read_model
from ouzel.memory import Needs, Plan, make_plan
from ouzel.memory.limits import SAFE_SHARE, available_bytes
from ouzel.memory.process import peak_resident_bytes, resident_bytes
from ouzel.options import spell
from ouzel.sizes import format_size
from ouzel.tracing import Recorder

_CACHE_BYTES = 10 << 30  # of a prompt cache on disk, by default
_KEPT_CONTEXT_SHARE = 0.75  # optional memory may cost the rest


class LoadedModel(NamedTuple):
    """The parts of a `Model`."""

    engine: SharedEngine
    device: Device
    tokenizer: ChatTokenizer
    prompts: Prompts
    trie: Trie
    kernels: native.Kernels  # of the CPU, which draws the tokens on any device
    has_optional_bytes: bool  # the budget could spare what the config asked for


def check_early(config: EngineConfig) -> None:
    """Refuse all that can be refused without the model, so that it need not wait for a download."""
    check_overrides(config.chat_format, config.chat_template)
    host_resources(config)
    _cache_folder(config)
    make_recorder(config)


def make_recorder(config: EngineConfig) -> Recorder | None:
    return Recorder(expand_home(config.trace)) if config.trace else None


def load_parts(
    path: Path, config: EngineConfig, recorder: Recorder | None = None, *, preloads: bool = True
) -> LoadedModel:
    """A `recorder` carries a trace on from an earlier load of the model."""
    callers_peak = peak_resident_bytes()
    recorder = recorder or make_recorder(config)

    def load_on(device: Device) -> LoadedModel:
        model = read_model(lambda: open_checkpoint(path), config, device, callers_peak, recorder)
        return _start_engine(model, config, recorder, preloads)

    return on_best_device(config, load_on)


def default_budget(available: int) -> int:
    return resident_bytes() + int(available * SAFE_SHARE)


def _start_engine(
    model: WeightlessModel, config: EngineConfig, recorder: Recorder | None, preloads: bool
) -> LoadedModel:
    backend, tokenizer, longest = model.backend, model.tokenizer, model.longest_context
    plan = model.on_its_device(_plan(model.needs, config, longest), config)

    local = {Path(file.name): file for file in model.files if isinstance(file, LocalFile)}
    shards = [local.pop(path) for path in backend.paths]
    unread = [*model.companions, *local.values()]  # by any step
    files = ModelFiles(model.program, shards, host_resources(config).mirrors, unread)
    with files.opening():
        store = _open_store(model, [*shards, *local.values()], config)
        backend.open(plan.budget_bytes)
    trie, drafts = Trie(tokenizer, plan.needs.vocabulary), _draft_source(config, model.device)
    core = Engine(Runner(backend, files, plan, recorder), plan, trie, store, drafts)
    engine = SharedEngine(core, HEAP_BYTES + int(config.heap_share * plan.budget_bytes))
    try:
        if preloads:
            engine.preload()
    except BaseException:
        engine.close()
        raise
    prompts = Prompts(plan, longest, tokenizer, model.template, model.defaults, trie, engine.lend)
    kernels, has_optional_bytes = find_kernels(config.kernels), plan.needs is not model.needs
    return LoadedModel(engine, model.device, tokenizer, prompts, trie, kernels, has_optional_bytes)


def _cache_folder(config: EngineConfig) -> CacheFolder | None:
    if not config.prompt_cache:
        return None
    return CacheFolder(expand_home(config.prompt_cache), config.prompt_cache_size or _CACHE_BYTES)


def _open_store(
    model: WeightlessModel, shards: list[LocalFile], config: EngineConfig
) -> DiskCache | None:
    if not (folder := _cache_folder(config)):
        return None
    facts = [model.backend.name, model.backend.driver_version, config.kv_type, model.metadata]
    identity = identify(folder, shards, model.program, json.dumps(facts, sort_keys=True))
    return DiskCache(folder, identity, model.needs.inventory)


def _draft_source(config: EngineConfig, device: Device) -> DraftSource:
    if config.speculate != "auto":
        return cast(DraftSource, config.speculate)
    return "ngrams" if device.gains_from_drafts and not config.trace else "off"


def _plan(needs: Needs, config: EngineConfig, longest: int) -> Plan:
    available = available_bytes()
    budget_bytes = config.memory or default_budget(available)
    if min(budget_bytes - resident_bytes(), needs.inventory.weight_bytes) > available:
        message = "only %s of memory is available; lower %s, or the system may swap"
        logging.getLogger("ouzel").warning(message, format_size(available), spell("memory"))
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
