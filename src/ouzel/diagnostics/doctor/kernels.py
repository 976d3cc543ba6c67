"""Whether the native kernels agree with NumPy, and give the very bits that were tested.

Each instruction set runs in a child, as it may crash.
"""

import os
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ouzel.child import Child, ChildEndedError
from ouzel.diagnostics.doctor.finding import Finding, Unchecked
from ouzel.errors import OuzelError

# What the checks give on every CPU with a fused multiply-add. It changes only with the arithmetic,
# or with the cases.
TESTED_DIGEST = "8f59177a909a67a5"

_LIMIT_SECONDS = 120  # for each check
_GPU_LIMIT_SECONDS = 600  # the GPU's kernels are compiled first
# NumPy's threads would spin, and cost far more than they gain on such small matrices.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_NAMES_SHOWN = 8
_CRASH_SIGNALS = ("SIGILL", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGABRT", "SIGTRAP")
_WINDOWS_CRASHES = 0xC0000000  # exit statuses from here on are the codes of exceptions


@dataclass(frozen=True)
class CheckResults:
    """The results of the checks on one instruction set, or on the GPU."""

    checks: int
    failures: list[str]
    digest: str | None = None  # of all results, where it can be compared with TESTED_DIGEST

    def __str__(self) -> str:
        if not self.failures:
            proof = f"; digest {self.digest}, as tested" if self.digest else ""
            return f"all {self.checks} checks agree with NumPy{proof}"
        names = self.failures[:_NAMES_SHOWN] + ["..."] * (len(self.failures) > _NAMES_SHOWN)
        return f"{len(self.failures)} of {self.checks} checks FAILED: {', '.join(names)}"


@dataclass(frozen=True)
class CpuKernels(Finding):
    chosen: str
    sets: dict[str, CheckResults]  # by instruction set, the best first

    @property
    def is_broken(self) -> bool:
        return any(results.failures for results in self.sets.values())

    def describe(self) -> Iterator[str]:
        for name, results in self.sets.items():
            yield f"{name}{' (in use)' if name == self.chosen else ''}: {results}"

    def advise(self) -> Iterator[str]:
        best = next(iter(self.sets))
        sound = [name for name, results in self.sets.items() if not results.failures]
        if self.chosen not in self.sets:
            yield f"OUZEL_KERNELS names {self.chosen}, which this CPU cannot run. Unset it."
        if not sound:
            yield "No kernels are right on this CPU. Trust no answer, and report this block."
        elif self.is_broken and self.chosen not in sound:
            yield f"Answers may be wrong. Set OUZEL_KERNELS={sound[0]}, and report this block."
        elif self.is_broken:
            yield f"Keep to the {self.chosen} kernels, which are right, and report this block."
        elif best == "portable":
            yield (
                "Only the portable kernels run here, and they are slow. The others need AVX2 with "
                "FMA, or Arm's dot products. In a virtual machine, pass the host's CPU type on."
            )
        elif self.chosen in sound[1:]:
            yield f"OUZEL_KERNELS chooses {self.chosen}. Unset it to get {best}."


class MissingCore(Unchecked):
    @property
    def is_broken(self) -> bool:
        return True

    def describe(self) -> Iterator[str]:
        yield f"FAILED to load: {self.error}"

    def advise(self) -> Iterator[str]:
        yield "No model can run without the native core. Install Ouzel again, for this Python."


def check_kernels() -> CpuKernels | MissingCore:
    try:
        from ouzel.diagnostics.kernel_checks.comparing import instruction_sets
    except ImportError as error:
        return MissingCore(str(error))

    names = instruction_sets()
    with ThreadPoolExecutor(len(names)) as pool:
        sets = dict(zip(names, pool.map(check_set, names), strict=True))
    return CpuKernels(os.environ.get("OUZEL_KERNELS") or names[0], sets)


def check_set(name: str) -> CheckResults:
    """Check the kernels of an instruction set, or of the "GPU", which may raise `NoGpuError`."""
    from ouzel.diagnostics.kernel_checks.comparing import KernelChecker

    on_gpu = name == "GPU"
    seconds = _GPU_LIMIT_SECONDS if on_gpu else _LIMIT_SECONDS
    env = _ONE_THREAD if on_gpu else _ONE_THREAD | {"OUZEL_KERNELS": name}
    check, count, failures, digest = "starting", 0, [], None
    with TemporaryDirectory(prefix="ouzel-") as folder, Path(folder, "log").open("w+b") as log:
        try:
            with Child(KernelChecker, env=env, stderr=log) as child:
                names = child.call_within(seconds, KernelChecker.prepare, Path(folder), on_gpu)
                for check in names:
                    count += 1
                    if not child.call_within(seconds, KernelChecker.agrees, check):
                        failures.append(check)
                digest = child.call_within(seconds, KernelChecker.digest)
        except (ChildEndedError, OSError, MemoryError) as error:
            cause = f"{type(error).__name__}: {error}"
            if isinstance(error, ChildEndedError):
                if crash := _crash(error.status):
                    return CheckResults(count or 1, [f"{check} ({crash})", *failures])
                log.seek(0)
                last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                cause = last_line or f"status {error.status}"
            if not failures:  # a full disk, say, tells nothing about the kernels
                raise OuzelError(f"the check of the {name} kernels stopped: {cause}") from None
    if digest not in (None, TESTED_DIGEST) and not failures:
        failures.append(f"digest ({digest}, where {TESTED_DIGEST} was tested)")
    return CheckResults(count, failures, digest)


def _crash(status: int) -> str | None:
    if status >= _WINDOWS_CRASHES:
        return f"exception {status:#x}"
    return next((name for name in _CRASH_SIGNALS if getattr(signal, name, None) == -status), None)
