"""Looks at a model's headers and at this machine, in a process like the one that would run it."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from ouzel.backends.cuda import find_gpu
from ouzel.backends.device import Device
from ouzel.child import Child
from ouzel.diagnostics.bandwidth import disk_bandwidth, file_to_measure, nearest_folder
from ouzel.diagnostics.bench.budgets import choose_budgets
from ouzel.diagnostics.bench.probe import probe_disk
from ouzel.diagnostics.microbenchmarks import time_arithmetic, time_misses
from ouzel.diagnostics.plan.estimator import Estimator
from ouzel.diagnostics.plan.gpu_estimator import GpuEstimator
from ouzel.diagnostics.plan.results import PlanReport
from ouzel.errors import BudgetError
from ouzel.hub import ModelHeaders, cache_folder
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import default_budget, on_best_device
from ouzel.llm.weightless import WeightlessModel, host_resources
from ouzel.memory import SMALLEST_CONTEXT, GpuPlan, Plan, make_plan
from ouzel.memory.limits import available_bytes, choose_threads
from ouzel.memory.process import peak_resident_bytes

SHORT_EXCHANGE_TOKENS = 256

_DISK_PROBE_SECONDS = 1.0
_DRIFT_BYTES = 3 << 20  # by which the heap of another process, with the same work done, may differ

_log = logging.getLogger("ouzel")


def estimate_plan(
    headers: ModelHeaders, config: EngineConfig, modules: Sequence[str] = ()
) -> PlanReport:
    """`modules` are those that the running process would hold besides the engine's."""
    with Child(_DryRun, headers, config, modules) as child:
        _log.info("timing this machine's drive and processor")
        return child.call(_DryRun.report)


class _DryRun:
    def __init__(self, headers: ModelHeaders, config: EngineConfig, modules: Sequence[str]) -> None:
        for name in modules:
            import_module(name)
        self._headers, self._config = headers, config
        self._callers_peak = peak_resident_bytes()
        self._model = on_best_device(config, self._prepare)

    def report(self) -> PlanReport:
        _log.setLevel(logging.ERROR)  # how the stand-ins are read is of no interest
        model, config = self._model, self._config
        context = config.context or min(SHORT_EXCHANGE_TOKENS, model.longest_context)
        if isinstance(plan := self._plan(model, self._budget), GpuPlan):
            return self._report_on_gpu(plan, context)
        with self._timed_drive() as (disk_speed, stand_in):
            misses = time_misses(model.program, config, stand_in)
        arithmetic = time_arithmetic(model.program, config, context)
        estimator = Estimator(model.program, arithmetic, misses, disk_speed, context)
        return self._report(estimator, model.needs.inventory.weight_bytes)

    def _prepare(self, device: Device) -> WeightlessModel:
        config = replace(self._config, caller_bytes=_DRIFT_BYTES)
        model = WeightlessModel(self._headers.open, config, device, self._callers_peak)
        # The headroom covers the drift already, so the longest context is the one that `run` gets.
        headroom_bytes = max(0, model.needs.headroom_bytes - _DRIFT_BYTES)
        model.needs = replace(model.needs, headroom_bytes=headroom_bytes)
        self._available = available_bytes()
        self._least_context = config.context or min(SMALLEST_CONTEXT, model.longest_context)
        self._smallest = model.needs.smallest_budget(self._least_context)
        default = default_budget(self._available) >> 20 << 20
        self._budget = config.memory or max(self._smallest, default)
        plan = self._plan(model, self._budget)  # which refuses what `run` would refuse
        self._config = replace(self._config, gpu_memory=plan.gpu_budget_bytes)
        return model

    def _report_on_gpu(self, plan: GpuPlan, context: int) -> PlanReport:
        gpu = find_gpu()
        link_speed, gpu_speed = gpu.bandwidths()
        with self._timed_drive() as (disk_speed, _):
            estimator = GpuEstimator(
                program=self._model.program,
                gpu_bytes_per_second=gpu_speed,
                link_bytes_per_second=link_speed,
                disk_bytes_per_second=disk_speed,
                context=context,
            )
        left_bytes = max(0, plan.needs.inventory.weight_bytes - plan.gpu.most_kv_bytes)
        return replace(
            self._report(estimator, left_bytes),
            gpu=gpu.name,
            link_bytes_per_second=link_speed,
            gpu_bytes_per_second=gpu_speed,
            smallest_gpu_budget_bytes=plan.gpu.needs.smallest_budget(self._least_context),
            gpu_budget_bytes=plan.gpu.budget_bytes,
        )

    def _report(self, estimator: Estimator | GpuEstimator, weight_bytes: int) -> PlanReport:
        """`weight_bytes` are those that RAM is wanted for."""
        model, inventory = self._model, self._model.needs.inventory
        folder = nearest_folder(self._headers.path or cache_folder())
        others, plans = choose_budgets(self._smallest, weight_bytes, self._available), []
        for budget in sorted({self._smallest, self._budget, *others}):
            with suppress(BudgetError):  # pinned RAM takes a little of the GPU's budget
                plans.append(self._plan(model, budget))
        return PlanReport(
            model=self._headers.name,
            trunk_bytes=inventory.trunk_bytes[-1],
            expert_bytes=inventory.expert_bytes,
            download_bytes=self._headers.download_bytes,
            free_disk_bytes=shutil.disk_usage(folder).free,
            available_memory_bytes=self._available,
            disk_bytes_per_second=estimator.disk_bytes_per_second,
            threads=choose_threads(self._config.threads),
            backend=model.backend.name,
            context_tokens=estimator.context,
            smallest_budget_bytes=self._smallest,
            budget_bytes=self._budget,
            estimates=list(map(estimator.estimate, plans)),
        )

    @contextmanager
    def _timed_drive(self) -> Iterator[tuple[float, Path | None]]:
        """Its speed, and a file that stands in for a model which is not on it yet."""
        if path := self._headers.path:
            yield probe_disk(path, host_resources(self._config).mirrors, _DISK_PROBE_SECONDS), None
            return
        with file_to_measure(cache_folder(), _DISK_PROBE_SECONDS) as path:
            seconds = min(_DISK_PROBE_SECONDS, self._headers.download_bytes / 1e9)
            yield disk_bandwidth([path], seconds), path

    def _plan(self, model: WeightlessModel, budget_bytes: int) -> Plan:
        """With the longest context that the budgets hold."""
        config, longest = self._config, model.longest_context
        ram = make_plan(model.needs, budget_bytes, config.context, longest)
        plan = model.on_its_device(ram, config)
        return replace(plan, context=replace(plan, context=longest).context_beside(0))
