"""Measures the machine, and then the model at each budget, each in a process of its own."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ouzel.backends.device import Device, device_named
from ouzel.child import Child
from ouzel.diagnostics.bandwidth import model_bandwidth, ram_bandwidth, weight_files
from ouzel.diagnostics.bench.budgets import choose_budgets
from ouzel.diagnostics.bench.results import BenchReport, Machine
from ouzel.diagnostics.bench.session import Session
from ouzel.diagnostics.bench.throttling import judge
from ouzel.diagnostics.bench.workload import Workload
from ouzel.errors import BudgetError
from ouzel.formats import open_checkpoint
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import (
    gives_cpu_bits,
    load_model,
    make_recorder,
    on_best_device,
    without_absent_gpu,
)
from ouzel.llm.weightless import WeightlessModel, host_resources
from ouzel.memory import make_plan
from ouzel.memory.limits import available_bytes, choose_threads
from ouzel.memory.process import peak_resident_bytes, release_free_memory, resident_bytes
from ouzel.sizes import format_size, in_mib

_DISK_PROBE_SECONDS = 3
_LEAST_RAM_PROBE_BYTES, _MOST_RAM_PROBE_BYTES = 4 << 20, 1 << 30
_SPARE_BYTES = 12 << 20  # for threads, and for rounding up to huge pages

_log = logging.getLogger("ouzel")


def measure(
    path: Path, config: EngineConfig, workload: Workload, budgets: Sequence[int]
) -> BenchReport:
    """Run the workload at each budget, or at a few chosen ones (one, with `minutes`)."""
    helper = None
    if config.device != "cpu":
        with Child(Probe, path, config) as probe:
            config, helper = probe.call(Probe.choose_device, max(budgets, default=None))
    # What `auto` leaves to the CPU and a helper has the CPU's smallest budget and its limit.
    settled = replace(config, device="cpu") if config.device == "auto" else config
    with Child(Probe, path, settled) as probe:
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

    gpu_decodes = not gives_cpu_bits(settled.device)
    _log.info("measuring the disk%s and the RAM", ", the GPU" * gpu_decodes)
    with Child(Probe, path, settled) as probe:  # a fresh one, which holds nothing of a tokenizer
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
        machine=replace(machine, gpu=machine.gpu or helper),
        runs=runs,
        throttling=verdict,
    )


class Probe:
    """Finds what a model needs, and what the machine gives. It runs in a `Child` process."""

    def __init__(self, path: Path, config: EngineConfig) -> None:
        self._path, self._config = path, config

    def choose_device(self, budget_bytes: int | None) -> tuple[EngineConfig, str | None]:
        """The config, with the device and the GPU's budget that a run in this budget would take.

        With it comes the name of any GPU that helps the CPU. `auto` decides on that at each budget.
        """
        if (config := without_absent_gpu(self._config)).device == "cpu":
            return replace(config, gpu_memory=None), None
        config = replace(config, memory=budget_bytes, trace=None)
        with load_model(self._path, config, preloads=False) as model:
            if helper := model.engine.helper:
                return replace(self._config, keeps_cpu_bits=True), helper.name
            device, gpu_bytes = model.device.name, model.gpu_budget_bytes
            return replace(self._config, device=device, gpu_memory=gpu_bytes), None

    def smallest_budget(self) -> int:
        """Ask for a budget of one byte. The refusal names the smallest, and reads no weights."""
        config, callers_peak = replace(self._config, memory=None), peak_resident_bytes()
        open_headers, recorder = partial(open_checkpoint, self._path), make_recorder(config)

        def prepare(device: Device) -> WeightlessModel:
            return WeightlessModel(open_headers, config, device, callers_peak, recorder)

        model = on_best_device(config, prepare)
        try:
            make_plan(model.needs, 1, config.context, model.longest_context)
        except BudgetError as refusal:
            return max(refusal.smallest_bytes, model.least_device_budget)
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
        device = device_named(self._config.device)
        if not (bandwidths := device.measure_bandwidths(self._config.gpu_memory)):
            return found
        name, pcie, memory = bandwidths
        return replace(found, gpu=name, link_bytes_per_second=pcie, gpu_bytes_per_second=memory)
