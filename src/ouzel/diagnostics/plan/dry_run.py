"""Reads a model's headers and times this machine, in a process like one that would run it."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ouzel.backends.device import Device
from ouzel.child import Child
from ouzel.diagnostics import bandwidth
from ouzel.diagnostics.bench.budgets import choose_budgets
from ouzel.diagnostics.plan import AGENT_PROMPT_TOKENS
from ouzel.diagnostics.plan.image import estimate_image
from ouzel.diagnostics.plan.load import OthersLoad
from ouzel.diagnostics.plan.microbenchmarks import (
    ArithmeticCosts,
    MissCosts,
    for_longer_prompt,
    time_arithmetic,
    time_misses,
)
from ouzel.diagnostics.plan.report import PlanReport
from ouzel.diagnostics.plan.scenario import Estimate, Scenario
from ouzel.diagnostics.plan.speed import estimate_on_cpu, estimate_on_gpu
from ouzel.errors import BudgetError
from ouzel.hub import ModelHeaders, cache_folder
from ouzel.llm.config import EngineConfig
from ouzel.llm.draft_head import plan_with_head
from ouzel.llm.loading import default_budget, gives_cpu_bits, on_best_device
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
        timings = child.call(_DryRun.time_machine)
        report = child.call(_DryRun.report, timings)
    if config.device != "auto" or not (helped_bytes := report.smallest_helped_budget_bytes):
        return report

    # In a smaller budget `auto` takes the CPU alone, and the process holds no driver.
    config = replace(config, device="cpu", gpu_memory=None, memory=report.budget_bytes)
    with Child(_DryRun, headers, config, modules) as child:
        alone = child.call(_DryRun.report, timings)
    helped_bytes = min(helped_bytes, report.budget_bytes)
    below = [estimate for estimate in alone.estimates if estimate.budget_bytes < helped_bytes]
    smallest = min(alone.smallest_budget_bytes, helped_bytes)
    return replace(report, smallest_budget_bytes=smallest, estimates=below + report.estimates)


@dataclass(frozen=True)
class _Timings:
    disk_bytes_per_second: float
    misses: MissCosts | None = None  # these are None unless the CPU decodes
    arithmetic: ArithmeticCosts | None = None
    agent_arithmetic: ArithmeticCosts | None = None  # also None if an agent's prompt does not fit
    busy_share: float | None = None


class _DryRun:
    def __init__(self, headers: ModelHeaders, config: EngineConfig, modules: Sequence[str]) -> None:
        for name in modules:
            import_module(name)
        self._headers, self._config = headers, config
        self._callers_peak = peak_resident_bytes()
        self._model = on_best_device(config, self._prepare)

    def time_machine(self) -> _Timings:
        _log.setLevel(logging.ERROR)  # how the stand-ins are read is of no interest
        model, config = self._model, self._config
        with self._timed_drive() as (disk_speed, stand_in):
            if not gives_cpu_bits(model.device.name):
                return _Timings(disk_speed)
            misses = time_misses(model.program, config, stand_in)
        load = OthersLoad()  # only now, as the system's work for our reads would count
        is_helped = model.device.is_helper
        costs = time_arithmetic(model.program, config, self._context, splits_attention=is_helped)
        agent_costs = None
        if self._agent_scenario():
            tokens = AGENT_PROMPT_TOKENS
            agent_costs = for_longer_prompt(
                costs, model.program, config, tokens, is_helped=is_helped
            )
        return _Timings(disk_speed, misses, costs, agent_costs, load.share())

    def report(self, timings: _Timings) -> PlanReport:
        model, config, inventory = self._model, self._config, self._model.needs.inventory
        context, disk_speed = self._context, timings.disk_bytes_per_second
        plan, threads = self._plan(model, self._budget), choose_threads(config.threads)

        gpu_figures: dict[str, Any] = {}
        agent, agent_estimate, speeds = self._agent_scenario(), None, None
        if bandwidths := model.device.measure_bandwidths():
            assert isinstance(plan, GpuPlan)
            name, pcie_speed, gpu_speed = bandwidths
            speeds = gpu_speed, disk_speed
            left_bytes = max(0, inventory.weight_bytes - plan.gpu.most_kv_bytes)
            estimates = self._estimates(
                left_bytes, lambda one: estimate_on_gpu(one, gpu_speed, pcie_speed, disk_speed)
            )
            if agent:
                agent_estimate = estimate_on_gpu(agent, gpu_speed, pcie_speed, disk_speed)
            gpu_figures = {
                "gpu": name,
                "link_bytes_per_second": pcie_speed,
                "gpu_bytes_per_second": gpu_speed,
                "smallest_gpu_budget_bytes": plan.gpu.needs.smallest_budget(self._least_context),
                "gpu_budget_bytes": plan.gpu.budget_bytes,
            }
        else:
            arithmetic, misses = timings.arithmetic, timings.misses
            assert arithmetic is not None
            assert misses is not None
            speedups = model.device.race_speedups(threads)
            estimates = self._estimates(
                inventory.weight_bytes,
                lambda one: estimate_on_cpu(one, arithmetic, misses, disk_speed, speedups),
            )
            if agent and (costs := timings.agent_arithmetic):
                agent_estimate = estimate_on_cpu(agent, costs, misses, disk_speed, speedups)
            if helper := model.backend.helper:
                card_bytes = sum((estimates[0].gpu_memory or {}).values())
                gpu_figures = {
                    "gpu": helper.name,
                    "smallest_gpu_budget_bytes": card_bytes + -card_bytes % (1 << 20) or None,
                    "gpu_budget_bytes": plan.gpu_budget_bytes,
                    "smallest_helped_budget_bytes": self._smallest,
                    "race_speedups": speedups or None,
                }
        folder = bandwidth.nearest_folder(self._headers.path or cache_folder())
        return PlanReport(
            model=self._headers.name,
            trunk_bytes=inventory.trunk_bytes[-1],
            expert_bytes=inventory.expert_bytes,
            download_bytes=self._headers.download_bytes,
            free_disk_bytes=shutil.disk_usage(folder).free,
            available_memory_bytes=self._available,
            disk_bytes_per_second=disk_speed,
            threads=threads,
            backend=model.backend.name,
            context_tokens=context,
            smallest_budget_bytes=self._smallest,
            budget_bytes=self._budget,
            estimates=estimates,
            agent_prompt_tokens=AGENT_PROMPT_TOKENS,
            agent_seconds=AGENT_PROMPT_TOKENS / agent_estimate.prompt_tokens_per_second
            if agent_estimate
            else None,
            busy_share=timings.busy_share,
            image=estimate_image(model, self._headers, config, plan, self._least_context, speeds),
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
        self._context = config.context or min(_SHORT_EXCHANGE_TOKENS, model.longest_context)
        smallest = model.needs.smallest_budget(self._least_context)
        default = default_budget(self._available) >> 20 << 20
        self._budget = config.memory or max(smallest, default)
        # The device has been taken in this budget, even if it lacks the margin.
        self._smallest = max(smallest, min(model.least_device_budget, self._budget))
        plan = self._plan(model, self._budget)  # which refuses what `run` would refuse
        self._config = replace(self._config, gpu_memory=plan.gpu_budget_bytes)
        return model

    def _estimates(
        self, weight_bytes: int, estimate: Callable[[Scenario], Estimate]
    ) -> list[Estimate]:
        """Where a run would load the draft head, the memory is that with it."""

        def with_any_head(plain: Scenario) -> Estimate:
            budget_bytes, without = plain.plan.budget_bytes, estimate(plain)
            plan_for = partial(self._run_plan, budget_bytes=budget_bytes)
            if not (drafting := plan_with_head(self._model, plan_for(self._model), plan_for)):
                return without
            model = drafting[0]
            return replace(
                estimate(Scenario(model.program, self._plan(model, budget_bytes), self._context)),
                prompt_tokens_per_second=without.prompt_tokens_per_second,
                decode_tokens_per_second=without.decode_tokens_per_second,
            )

        return list(map(with_any_head, self._scenarios(weight_bytes, self._context)))

    def _scenarios(self, weight_bytes: int, context: int) -> Iterator[Scenario]:
        """One scenario for each budget to show. `weight_bytes` are those that RAM should cache."""
        others = choose_budgets(self._smallest, weight_bytes, self._available)
        for budget in sorted({self._smallest, self._budget, *others}):
            with suppress(BudgetError):  # pinned RAM takes a little of the GPU's budget
                yield Scenario(self._model.program, self._plan(self._model, budget), context)

    def _agent_scenario(self) -> Scenario | None:
        """A coding agent's first prompt in the chosen budget, if it fits."""
        plan, tokens = self._plan(self._model, self._budget), AGENT_PROMPT_TOKENS
        return (
            Scenario(self._model.program, plan, tokens, tokens) if plan.context > tokens else None
        )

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
        plan, longest = self._run_plan(model, budget_bytes), model.longest_context
        return replace(plan, context=replace(plan, context=longest).context_beside(0))

    def _run_plan(self, model: WeightlessModel, budget_bytes: int) -> Plan:
        ram = make_plan(model.needs, budget_bytes, self._config.context, model.longest_context)
        return model.on_its_device(ram, self._config)
