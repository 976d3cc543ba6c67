"""The whole measurement: the machine first, and then each budget in a process of its own."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ouzel.child import Child
from ouzel.diagnostics.bench import throttling
from ouzel.diagnostics.bench.budgets import choose_budgets
from ouzel.diagnostics.bench.probe import Probe
from ouzel.diagnostics.bench.results import Report
from ouzel.diagnostics.bench.session import Session
from ouzel.diagnostics.bench.workload import Workload
from ouzel.errors import BudgetError
from ouzel.llm.config import EngineConfig
from ouzel.memory.limits import available_bytes, choose_threads
from ouzel.sizes import format_size

_DISK_PROBE_SECONDS = 3

_log = logging.getLogger("ouzel")


def measure(
    path: Path,
    config: EngineConfig,
    workload: Workload,
    budgets: Sequence[int],
    minutes: float | None = None,
) -> Report:
    """Without `budgets`, some are chosen. With `minutes` there is at most one."""
    if config.device != "cpu":
        with Child(Probe, path, config) as probe:
            config = probe.call(Probe.choose_device, max(budgets, default=None))
    with Child(Probe, path, config) as probe:
        smallest, file_bytes = probe.call(Probe.smallest_budget), probe.call(Probe.file_bytes)
    if not budgets:
        budgets = choose_budgets(smallest, file_bytes, available_bytes())
        if minutes is not None:
            budgets = budgets[:2][-1:]  # keeps both the disk and the processor busy
    budgets = sorted(set(budgets))
    if budgets[0] < smallest:
        raise BudgetError(
            f"this model, with a context of {config.context} tokens, does not fit in "
            f"{format_size(budgets[0])}; "
            f"the smallest budget that works is --memory {smallest >> 20}MiB",
            smallest,
        )

    _log.info("measuring the disk%s and the RAM", ", the GPU" * (config.device != "cpu"))
    with Child(Probe, path, config) as probe:  # a fresh one, which holds nothing of a tokenizer
        machine = probe.call(Probe.machine, budgets[0], _DISK_PROBE_SECONDS)

    runs, verdict = [], None
    for number, budget in enumerate(budgets, 1):
        _log.info("running in %s (%d of %d)", format_size(budget), number, len(budgets))
        with Child(Session, path, config, budget) as session:
            if minutes is None:
                run = session.call(Session.measure, workload, machine)
            else:
                count = throttling.interval_count(60 * minutes)
                run, intervals = session.call(
                    Session.endure, workload, machine, 60 * minutes, count
                )
                verdict = throttling.judge(intervals, machine)
            session.call(Session.close)
        runs.append(run)
        config = replace(config, trace=None)  # the routes are the same at every budget
    return Report(
        model=str(path),
        mirrors=list(config.mirror),
        threads=choose_threads(config.threads),
        kv_type=config.kv_type,
        context_tokens=config.context or workload.context_tokens,
        warmup_tokens=workload.warmup_tokens,
        seed=workload.seed,
        machine=machine,
        runs=runs,
        throttling=verdict,
    )
