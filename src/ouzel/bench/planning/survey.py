"""Looks at a model's headers and at this machine, in a process like the one that would run it."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

from ouzel.bench.budgets import choose_budgets
from ouzel.bench.child import Child
from ouzel.bench.planning.estimator import Estimator
from ouzel.bench.planning.results import Outlook
from ouzel.bench.probe import probe_disk
from ouzel.engine import Settings
from ouzel.engine.bandwidth import disk_bandwidth, file_to_measure, nearest_folder
from ouzel.engine.opening import default_budget, prepare
from ouzel.engine.rehearsal import Misses, time_arithmetic, time_misses
from ouzel.hub import Outline, cache_folder
from ouzel.memory import SMALLEST_CONTEXT, Plan, make_plan
from ouzel.memory.limits import available_bytes

SHORT_EXCHANGE_TOKENS = 256

_DISK_PROBE_SECONDS = 1.0
_DRIFT_BYTES = 3 << 20  # by which the heap of another process, with the same work done, may differ

_log = logging.getLogger("ouzel")


def survey(outline: Outline, settings: Settings, modules: Sequence[str] = ()) -> Outlook:
    """`modules` are those that the running process would hold besides the engine's."""
    with Child(_Surveyor, outline, settings, modules) as surveyor:
        _log.info("timing this machine's drive and processor")
        return surveyor.call(_Surveyor.outlook)


class _Surveyor:
    def __init__(self, outline: Outline, settings: Settings, modules: Sequence[str]) -> None:
        for name in modules:
            import_module(name)
        self._outline, self._settings = outline, settings
        self._model = model = prepare(outline.open, replace(settings, caller_bytes=_DRIFT_BYTES))
        self._available = available_bytes()
        least_context = settings.context or min(SMALLEST_CONTEXT, model.longest_context)
        self._smallest = model.needs.smallest_budget(least_context)
        default = default_budget(self._available) >> 20 << 20
        self._budget = settings.budget_bytes or max(self._smallest, default)
        self._plan(self._budget)  # which refuses what `run` would refuse

    def outlook(self) -> Outlook:
        model, settings, inventory = self._model, self._settings, self._model.needs.inventory
        folder = nearest_folder(self._outline.path or cache_folder())
        _log.setLevel(logging.ERROR)  # how the stand-ins are read is of no interest
        context = settings.context or min(SHORT_EXCHANGE_TOKENS, model.longest_context)
        disk_speed, misses = self._time_drive()
        arithmetic = time_arithmetic(model.program, settings, context)
        estimator = Estimator(model.program, arithmetic, misses, disk_speed, context)
        others = choose_budgets(self._smallest, inventory.weight_bytes, self._available)
        budgets = sorted({self._smallest, self._budget, *others})
        return Outlook(
            model=self._outline.name,
            trunk_bytes=inventory.trunk_bytes[-1],
            expert_bytes=inventory.expert_bytes,
            download_bytes=self._outline.download_bytes,
            free_disk_bytes=shutil.disk_usage(folder).free,
            available_memory_bytes=self._available,
            disk_bytes_per_second=disk_speed,
            threads=settings.threads,
            backend=model.backend.name,
            context_tokens=context,
            smallest_budget_bytes=self._smallest,
            budget_bytes=self._budget,
            estimates=[estimator.estimate(self._plan(budget)) for budget in budgets],
        )

    def _time_drive(self) -> tuple[float, Misses]:
        program, settings = self._model.program, self._settings
        if path := self._outline.path:
            speed = probe_disk(path, settings.mirrors, _DISK_PROBE_SECONDS)
            return speed, time_misses(program, settings, None)
        with file_to_measure(cache_folder(), _DISK_PROBE_SECONDS) as path:
            seconds = min(_DISK_PROBE_SECONDS, self._outline.download_bytes / 1e9)
            return disk_bandwidth([path], seconds), time_misses(program, settings, path)

    def _plan(self, budget_bytes: int) -> Plan:
        """With the longest context that the budget holds."""
        needs, longest = self._model.needs, self._model.longest_context
        plan = make_plan(needs, budget_bytes, self._settings.context, longest)
        return replace(plan, context=replace(plan, context=longest).context_beside(0))
