"""Measures the machine, and then the model at each budget, each in a process of its own."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ouzel.backends.cuda import find_gpu
from ouzel.child import Child
from ouzel.diagnostics.bandwidth import model_bandwidth, ram_bandwidth, weight_files
from ouzel.diagnostics.bench.budgets import choose_budgets
from ouzel.diagnostics.bench.results import BenchReport, Machine
from ouzel.diagnostics.bench.session import Session
from ouzel.diagnostics.bench.throttling import judge
from ouzel.diagnostics.bench.workload import Workload
from ouzel.errors import BudgetError
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import load_model, without_absent_gpu
from ouzel.llm.weightless import host_resources
from ouzel.memory.limits import available_bytes, choose_threads
from ouzel.memory.process import release_free_memory, resident_bytes
from ouzel.sizes import format_size, in_mib

_DISK_PROBE_SECONDS = 3
_LEAST_RAM_PROBE_BYTES, _MOST_RAM_PROBE_BYTES = 4 << 20, 1 << 30
_SPARE_BYTES = 12 << 20  # for threads, and for rounding up to huge pages

_log = logging.getLogger("ouzel")


def measure(
    path: Path, config: EngineConfig, workload: Workload, budgets: Sequence[int]
) -> BenchReport:
    """Run the workload at each budget, or at a few chosen ones (one, with `minutes`)."""
    if config.device != "cpu":
        with Child(Probe, path, config) as probe:
            config = probe.call(Probe.choose_device, max(budgets, default=None))
    with Child(Probe, path, config) as probe:
        smallest, file_bytes = probe.call(Probe.smallest_budget), probe.call(Probe.file_bytes)
    if not budgets:
        budgets = choose_budgets(smallest, file_bytes, available_bytes())
        if workload.minutes:
            budgets = budgets[:2][-1:]  # keeps both the disk and the processor busy
    budgets = sorted(set(budgets))
    if budgets[0] < smallest:
        raise BudgetError(
            f"this model, with a context of {config.context} tokens, does not fit in "
            f"{format_size(budgets[0])}; "
            f"the smallest budget that works is --memory {in_mib(smallest)}",
            smallest,
        )

    _log.info("measuring the disk%s and the RAM", ", the GPU" * (config.device != "cpu"))
    with Child(Probe, path, config) as probe:  # a fresh one, which holds nothing of a tokenizer
        machine = probe.call(Probe.machine, budgets[0], _DISK_PROBE_SECONDS)

    runs, verdict = [], None
    for number, budget in enumerate(budgets, 1):
        _log.info("running in %s (%d of %d)", format_size(budget), number, len(budgets))
        with Child(Session, path, config, budget) as session:
            if workload.minutes:
                run, intervals = session.call(Session.endure, workload, machine)
                verdict = judge(intervals, machine)
            else:
                run = session.call(Session.measure, workload, machine)
            session.call(Session.close)
        runs.append(run)
        config = replace(config, trace=None)  # the routes are the same at every budget
    return BenchReport(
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


class Probe:
    """Finds what a model needs, and what the machine gives. It runs in a `Child` process."""

    def __init__(self, path: Path, config: EngineConfig) -> None:
        self._path, self._config = path, config

    def choose_device(self, budget_bytes: int | None) -> EngineConfig:
        """The config, with the device and the GPU's budget that a run in this budget would take."""
        if (config := without_absent_gpu(self._config)).device == "cpu":
            return replace(config, gpu_memory=None)
        config = replace(config, memory=budget_bytes, trace=None)
        with load_model(self._path, config, preloads=False) as model:
            return replace(
                self._config, device=model.device.name, gpu_memory=model.gpu_budget_bytes
            )

    def smallest_budget(self) -> int:
        """Ask for a budget of one byte. The refusal names the smallest, and reads no weights."""
        try:
            load_model(self._path, replace(self._config, memory=1))
        except BudgetError as refusal:
            return refusal.smallest_bytes
        raise AssertionError("a budget of one byte was not refused")

    def file_bytes(self) -> int:
        return sum(file.stat().st_size for file in weight_files(self._path))

    def machine(self, budget_bytes: int, disk_seconds: float) -> Machine:
        """Measure the bandwidths, with buffers that fit in the budgets."""
        host = host_resources(self._config)
        disk = model_bandwidth(self._path, host.mirrors, disk_seconds)
        release_free_memory()
        room = budget_bytes - resident_bytes() - _SPARE_BYTES
        nbytes = max(_LEAST_RAM_PROBE_BYTES, min(_MOST_RAM_PROBE_BYTES, room)) >> 20 << 20
        ram = ram_bandwidth(host.threads, nbytes)
        found = Machine(
            disk_bytes_per_second=disk, ram_bytes_per_second=ram, ram_probe_bytes=nbytes
        )
        if self._config.device == "cpu":
            return found

        gpu, budget = find_gpu(), self._config.gpu_memory
        room = budget - gpu.held_bytes() if budget else gpu.free_bytes
        pcie, memory = gpu.bandwidths(max(0, room - _SPARE_BYTES))
        return replace(found, gpu=gpu.name, link_bytes_per_second=pcie, gpu_bytes_per_second=memory)
