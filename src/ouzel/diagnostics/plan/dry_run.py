"""Reads a model's headers and times this machine, in a process like one that would run it."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from ouzel.backends.cuda import find_gpu
from ouzel.backends.device import Device
from ouzel.child import Child
from ouzel.diagnostics import bandwidth
from ouzel.diagnostics.bench.budgets import choose_budgets
from ouzel.diagnostics.plan.microbenchmarks import MissCosts, time_arithmetic, time_misses
from ouzel.diagnostics.plan.report import PlanReport
from ouzel.diagnostics.plan.scenario import Scenario
from ouzel.diagnostics.plan.speed import estimate_on_cpu, estimate_on_gpu
from ouzel.errors import BudgetError
from ouzel.hub import ModelHeaders, cache_folder
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import default_budget, on_best_device
from ouzel.llm.weightless import WeightlessModel, host_resources
from ouzel.memory import SMALLEST_CONTEXT, GpuPlan, Plan, make_plan
from ouzel.memory.limits import available_bytes, choose_threads
from ouzel.memory.process import peak_resident_bytes

_SHORT_EXCHANGE_TOKENS = 256
_PROBE_SECONDS = 1.0
_DRIFT_BYTES = 3 << 20  # by which the heap of another process, with the same work done, may differ

_log = logging.getLogger("ouzel")


def estimate_plan(
    headers: ModelHeaders, config: EngineConfig, modules: Sequence[str] = ()
) -> PlanReport:
    """`modules` are imported first, so that the memory that they take in a real run is counted."""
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
        model, config, inventory = self._model, self._config, self._model.needs.inventory
        context = config.context or min(_SHORT_EXCHANGE_TOKENS, model.longest_context)
        plan = self._plan(model, self._budget)
        with self._timed_drive() as (disk_speed, stand_in):
            is_on_gpu = isinstance(plan, GpuPlan)
            misses = MissCosts() if is_on_gpu else time_misses(model.program, config, stand_in)

        gpu_figures: dict[str, Any] = {}
        if isinstance(plan, GpuPlan):
            gpu = find_gpu()
            pcie_speed, gpu_speed = gpu.bandwidths()
            left_bytes = max(0, inventory.weight_bytes - plan.gpu.most_kv_bytes)
            scenarios = self._scenarios(left_bytes, context)
            estimates = [estimate_on_gpu(s, gpu_speed, pcie_speed, disk_speed) for s in scenarios]
            gpu_figures = {
                "gpu": gpu.name,
                "link_bytes_per_second": pcie_speed,
                "gpu_bytes_per_second": gpu_speed,
                "smallest_gpu_budget_bytes": plan.gpu.needs.smallest_budget(self._least_context),
                "gpu_budget_bytes": plan.gpu.budget_bytes,
            }
        else:
            arithmetic = time_arithmetic(model.program, config, context)
            scenarios = self._scenarios(inventory.weight_bytes, context)
            estimates = [estimate_on_cpu(s, arithmetic, misses, disk_speed) for s in scenarios]
        folder = bandwidth.nearest_folder(self._headers.path or cache_folder())
        return PlanReport(
            model=self._headers.name,
            trunk_bytes=inventory.trunk_bytes[-1],
            expert_bytes=inventory.expert_bytes,
            download_bytes=self._headers.download_bytes,
            free_disk_bytes=shutil.disk_usage(folder).free,
            available_memory_bytes=self._available,
            disk_bytes_per_second=disk_speed,
            threads=choose_threads(config.threads),
            backend=model.backend.name,
            context_tokens=context,
            smallest_budget_bytes=self._smallest,
            budget_bytes=self._budget,
            estimates=estimates,
            **gpu_figures,
        )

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

    def _scenarios(self, weight_bytes: int, context: int) -> Iterator[Scenario]:
        """One scenario for each budget to show. `weight_bytes` are those that RAM should cache."""
        others = choose_budgets(self._smallest, weight_bytes, self._available)
        for budget in sorted({self._smallest, self._budget, *others}):
            with suppress(BudgetError):  # pinned RAM takes a little of the GPU's budget
                yield Scenario(self._model.program, self._plan(self._model, budget), context)

    @contextmanager
    def _timed_drive(self) -> Iterator[tuple[float, Path | None]]:
        """The drive's bandwidth, and a scratch file to stand in for a model not yet downloaded."""
        if path := self._headers.path:
            mirrors = host_resources(self._config).mirrors
            yield bandwidth.model_bandwidth(path, mirrors, _PROBE_SECONDS), None
            return
        with bandwidth.scratch_file(cache_folder(), _PROBE_SECONDS) as path:
            seconds = min(_PROBE_SECONDS, self._headers.download_bytes / 1e9)
            yield bandwidth.disk_bandwidth([path], seconds), path

    def _plan(self, model: WeightlessModel, budget_bytes: int) -> Plan:
        """The plan for a budget, with its context raised to the longest that would fit."""
        config, longest = self._config, model.longest_context
        ram = make_plan(model.needs, budget_bytes, config.context, longest)
        plan = model.on_its_device(ram, config)
        return replace(plan, context=replace(plan, context=longest).context_beside(0))
