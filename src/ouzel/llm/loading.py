"""Loading: from a model's name or files to a device, a plan and a running `Model`."""

import json
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from ouzel.backends.base import arithmetic_of
from ouzel.backends.core import GpuError
from ouzel.backends.device import Device, NoGpuError, device_named
from ouzel.chat.grammar.constraint import Trie
from ouzel.chat.loading import check_overrides
from ouzel.engine.engine import Engine
from ouzel.engine.model_files import ModelFiles
from ouzel.engine.prefix_cache.folder import CacheFolder
from ouzel.engine.prefix_cache.identity import identify
from ouzel.engine.prefix_cache.on_disk import DiskCache
from ouzel.engine.runner import Runner
from ouzel.engine.scheduler import Scheduler
from ouzel.engine.speculation.speculator import DraftSource
from ouzel.errors import BudgetError, OuzelError, RequestError
from ouzel.formats import LocalFile, open_checkpoint
from ouzel.formats.source import expand_home
from ouzel.hub import fetch_head, locate
from ouzel.kernels import find_kernels
from ouzel.llm.config import GPUS, EngineConfig
from ouzel.llm.draft_head import plan_with_head
from ouzel.llm.images import Vision
from ouzel.llm.model import Model
from ouzel.llm.prompts import InputProcessor
from ouzel.llm.shared_engine import SharedEngine
from ouzel.llm.weightless import HEAP_BYTES, WeightlessModel, host_resources, log_lost_head
from ouzel.memory import Ledger, Needs, Plan, make_plan
from ouzel.memory.limits import SAFE_SHARE, available_bytes
from ouzel.memory.process import peak_resident_bytes, resident_bytes
from ouzel.models import check_config
from ouzel.options import spell
from ouzel.sizes import format_size
from ouzel.tracing import Recorder

_CACHE_BYTES = 10 << 30  # the default size of the prefix cache on disk
_KEPT_CONTEXT_SHARE = 0.75  # optional memory is granted only if it leaves so much of the context

_Result = TypeVar("_Result")


def load(model: str | os.PathLike[str], **options: Any) -> Model:
    """Open a GGUF file, a checkpoint folder, a Hugging Face id, or a name from `ouzel list`.

    The options are those of `ouzel run`, as `EngineConfig` declares them. The main one, `memory`,
    bounds the whole process, with whatever it holds already.
    """
    config = EngineConfig.from_options(options)
    check_early(config)
    path = locate(model, check_config)
    if config.speculate == "head":
        fetch_head(model)
    return open_model(path, config)


def open_model(path: Path, config: EngineConfig) -> Model:
    """Load a model that is on this machine, and log the choices that were left to us."""
    model, log = load_model(path, config), logging.getLogger("ouzel")
    log.info("chat format: %s", model.chat_tokenizer.format.name)
    if config.memory is None:
        budget = format_size(model.budget_bytes)
        log.info("memory budget: %s, a safe share of what is available", budget)
    if helper := model.engine.helper:
        log.info("the %s helps the CPU with prompts and batches", helper.name)
    elif config.gpu_memory is None and (nbytes := model.gpu_budget_bytes):
        log.info("GPU memory budget: %s, a safe share of what is free", format_size(nbytes))
    return model


def check_early(config: EngineConfig) -> None:
    """Refuse all that can be refused without the model, so that it need not wait for a download."""
    check_overrides(config.chat_format, config.chat_template)
    host_resources(config)
    open_cache_folder(config)
    make_recorder(config)


def make_recorder(config: EngineConfig) -> Recorder | None:
    return Recorder(expand_home(config.trace)) if config.trace else None


def open_cache_folder(config: EngineConfig) -> CacheFolder | None:
    if not config.prompt_cache:
        return None
    return CacheFolder(expand_home(config.prompt_cache), config.prompt_cache_size or _CACHE_BYTES)


def load_model(
    path: Path,
    config: EngineConfig,
    recorder: Recorder | None = None,
    folder: CacheFolder | None = None,
    *,
    preloads: bool = True,
) -> Model:
    """Load a model without logging. It may carry on with an earlier load's trace and folder."""
    callers_peak = peak_resident_bytes()
    recorder, folder = recorder or make_recorder(config), folder or open_cache_folder(config)

    def load_on(device: Device) -> Model:
        open_headers = partial(open_checkpoint, path)
        model = WeightlessModel(open_headers, config, device, callers_peak, recorder)
        plan = model.on_its_device(_plan(model.needs, config, model.longest_context), config)
        plan_for, held_bytes = partial(_plan_again, plan.budget_bytes, config), resident_bytes()
        if drafting := plan_with_head(model, plan, plan_for):
            try:
                return _start_engine(*drafting, config, recorder, folder, preloads)
            except OuzelError as error:  # if the fault is the model's own, it shows again below
                log_lost_head(error)
        del drafting
        plan = plan_for(model) if model.drop_head(held_bytes) else plan
        return _start_engine(model, plan, config, recorder, folder, preloads)

    return on_best_device(config, load_on)


def on_best_device(config: EngineConfig, work: Callable[[Device], _Result]) -> _Result:
    """Do the work on the device that was asked for. `auto` tries each GPU, and then the CPU."""
    is_auto, remedy = config.device == "auto", f"use {spell('device', 'cpu')}"
    reasons: list[str] = []

    def work_on(name: str) -> _Result:
        result = work(device_named(name))
        if reasons:  # only now, so that a refusal is one line
            place = "on the CPU" if name == "cpu" else f"with {name.title()}"
            logging.getLogger("ouzel").info("computing %s, as %s", place, ", and ".join(reasons))
        return result

    for name in considered_gpus() if is_auto else {config.device} & {*GPUS}:
        is_helper = device_named(name).is_helper
        if is_auto and config.keeps_cpu_bits and not is_helper:
            continue
        is_optional = is_auto or (config.may_drop_helper and is_helper)
        try:
            return work_on(name)
        except NoGpuError as error:
            if not is_optional:
                joint = ", or" if "; " in str(error) else ";"
                raise OuzelError(f"{error}{joint} {remedy}") from None
            reasons.append(str(error))
        except GpuError as error:
            if not is_optional:
                raise
            reasons.append(str(error).removesuffix(f"; {remedy}"))
        except BudgetError as error:
            if not is_optional or (is_auto and config.gpu_memory):
                raise
            reasons.append(f"with the GPU {error}")
    return work_on("cpu")


def considered_gpus() -> list[str]:
    """The devices that `auto` tries before the CPU, in order. OUZEL_GPUS may list others."""
    usual = "metal" if sys.platform == "darwin" else "cuda,vulkan"
    if "CUDA_VISIBLE_DEVICES" in os.environ:  # Vulkan would take a card that it hides
        usual = usual.removesuffix(",vulkan")
    names = list(filter(None, os.environ.get("OUZEL_GPUS", usual).split(",")))
    if unknown := [name for name in names if name not in GPUS]:
        raise RequestError(f"OUZEL_GPUS names {unknown[0]}; use {', '.join(GPUS)}, or nothing")
    return names


def without_absent_gpu(config: EngineConfig) -> EngineConfig:
    """Settle on the CPU if there is no GPU, so that the reason is logged once for many loads."""

    def find(device: Device) -> str:
        device.require_present(host_resources(config))
        return device.name

    return replace(config, device="cpu") if on_best_device(config, find) == "cpu" else config


def gives_cpu_bits(device: str) -> bool:
    """Whether a value of `--device` means the CPU, alone or with a helper."""
    return device == "cpu" or (device in GPUS and device_named(device).is_helper)


def round_alike(backend: str, other: str) -> bool:
    return arithmetic_of(backend) == arithmetic_of(other)


def default_budget(available: int) -> int:
    return resident_bytes() + int(available * SAFE_SHARE)


def _start_engine(
    model: WeightlessModel,
    plan: Plan,
    config: EngineConfig,
    recorder: Recorder | None,
    folder: CacheFolder | None,
    preloads: bool,
) -> Model:
    backend, tokenizer, longest = model.backend, model.tokenizer, model.longest_context
    local = {Path(file.name): file for file in model.files if isinstance(file, LocalFile)}
    shards = [local.pop(path) for path in backend.paths]
    unread = [*model.companions, *local.values()]  # the files that no step reads
    files = ModelFiles(model.program, shards, host_resources(config).mirrors, unread)
    with files.explaining_failures():
        disk = _disk_cache(model, [*shards, *local.values()], config, folder) if folder else None
        backend.open(plan.budget_bytes)
    files.check_opened()
    trie, drafts = Trie(tokenizer, plan.needs.vocabulary), _draft_source(model, config)
    scheduler = Scheduler(Ledger(plan, backend), trie, disk, drafts)
    core = Engine(Runner(backend, files, plan, recorder), scheduler)
    engine = SharedEngine(core, HEAP_BYTES + int(config.heap_share * plan.budget_bytes))
    try:
        if preloads:
            engine.preload()
    except BaseException:
        engine.close()
        raise
    if model.program.draft:  # whose own matrices are the last of the trunk
        head = plan.needs.inventory.tiles[-1].source.name
        logging.getLogger("ouzel").info("multi-token head: %s", head)
    template, defaults = model.template, model.defaults
    vision = model.towers.kind and Vision(
        finder=model.towers,
        most_tokens=config.image_tokens,
        threads=host_resources(config).threads,
        tokenizer=tokenizer,
        ledger=core.ledger,
        lend=engine.lend,
        require_open=core.runner.require_open,
        folder=folder,
    )
    inputs = InputProcessor(plan, longest, tokenizer, template, defaults, trie, engine.lend, vision)
    has_optional_bytes = plan.needs is not model.needs
    return Model(engine, model.device, has_optional_bytes, inputs, find_kernels())


def _disk_cache(
    model: WeightlessModel, shards: list[LocalFile], config: EngineConfig, folder: CacheFolder
) -> DiskCache:
    facts = [model.backend.arithmetic, config.kv_type, model.metadata]
    identity = identify(folder, shards, model.program, json.dumps(facts, sort_keys=True))
    return DiskCache(folder, identity, model.needs.inventory)


def _draft_source(model: WeightlessModel, config: EngineConfig) -> DraftSource:
    if model.program.draft:
        return "head"
    if config.speculate != "auto":
        return cast(DraftSource, config.speculate)
    return "off" if config.trace else "ngrams"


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


def _plan_again(budget_bytes: int, config: EngineConfig, model: WeightlessModel) -> Plan:
    plan = make_plan(model.needs, budget_bytes, config.context, model.longest_context)
    if config.optional_bytes:
        plan = _with_optional_bytes(plan, config, model.longest_context)
    return model.on_its_device(plan, config)


def _with_optional_bytes(plan: Plan, config: EngineConfig, longest: int) -> Plan:
    """The plan with `config.optional_bytes` set aside too, if that costs little context."""
    needs = replace(plan.needs, fixed_bytes=plan.needs.fixed_bytes + config.optional_bytes)
    with suppress(BudgetError):
        other = make_plan(needs, plan.budget_bytes, config.context, longest)
        # A plan with only the required context might fit in this run, and not in the next.
        kept = max(_KEPT_CONTEXT_SHARE * plan.context, plan.required_context + 1)
        if other.context >= min(kept, plan.context):
            return other
    return plan
