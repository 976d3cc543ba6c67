"""What a model asks of a machine, and what the machine gives. It is meant for a `Child`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ouzel.backends.cuda import find_gpu
from ouzel.diagnostics.bandwidth import disk_bandwidth, ram_bandwidth, weight_files
from ouzel.diagnostics.bench.results import Machine
from ouzel.diagnostics.bench.session import open_at
from ouzel.errors import BudgetError
from ouzel.formats import Mirror
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import load_model, without_absent_gpu
from ouzel.llm.weightless import host_resources
from ouzel.memory.limits import choose_threads
from ouzel.memory.process import release_free_memory, resident_bytes

AMPLE_RAM_PROBE_BYTES = 256 << 20  # several times the cache that most CPUs give a process

_DISK_PROBE_BYTES_PER_SECOND = 100e6  # of file: a small one is soon read many times over
_RAM_PROBE_BYTES = 1 << 30
_SPARE_BYTES = 12 << 20  # for threads, and for rounding up to huge pages
_LEAST_RAM_PROBE_BYTES = 4 << 20


def probe_disk(model: Path, mirrors: Sequence[Mirror], most_seconds: float) -> float:
    files = weight_files(model)
    seconds = sum(file.stat().st_size for file in files) / _DISK_PROBE_BYTES_PER_SECOND
    copies = [copy for mirror in mirrors for copy in mirror.copies_of(files)]
    return disk_bandwidth(files + copies, min(most_seconds, max(0.1, seconds)))


class Probe:
    def __init__(self, path: Path, config: EngineConfig) -> None:
        self._path, self._config = path, config

    def choose_device(self, budget_bytes: int | None) -> EngineConfig:
        """The config, with the device and the GPU's budget that a run in this budget would take."""
        if (config := without_absent_gpu(self._config)).device == "cpu":
            return replace(config, gpu_memory=None)
        config = replace(config, memory=budget_bytes, trace=None)
        model = load_model(self._path, config, preloads=False)
        model.close()
        gpu_bytes = model.gpu_budget_bytes
        return replace(self._config, device=model.device.name, gpu_memory=gpu_bytes)

    def smallest_budget(self) -> int:
        """A refusal names it, and reads no weights."""
        try:
            open_at(self._path, self._config, 1)
        except BudgetError as refusal:
            return refusal.smallest_bytes
        raise AssertionError("a budget of one byte was not refused")

    def file_bytes(self) -> int:
        return sum(file.stat().st_size for file in weight_files(self._path))

    def machine(self, budget_bytes: int, disk_seconds: float) -> Machine:
        disk = probe_disk(self._path, host_resources(self._config).mirrors, disk_seconds)
        release_free_memory()
        room = budget_bytes - resident_bytes() - _SPARE_BYTES
        nbytes = max(_LEAST_RAM_PROBE_BYTES, min(_RAM_PROBE_BYTES, room)) >> 20 << 20
        machine = Machine(
            disk_bytes_per_second=disk,
            ram_bytes_per_second=ram_bandwidth(choose_threads(self._config.threads), nbytes),
            ram_probe_bytes=nbytes,
        )
        return self._with_gpu(machine) if self._config.device != "cpu" else machine

    def _with_gpu(self, machine: Machine) -> Machine:
        gpu, budget = find_gpu(), self._config.gpu_memory
        room = budget - gpu.held_bytes() if budget else gpu.free_bytes
        link, memory = gpu.bandwidths(max(0, room - _SPARE_BYTES))
        return replace(
            machine, gpu=gpu.name, link_bytes_per_second=link, gpu_bytes_per_second=memory
        )
