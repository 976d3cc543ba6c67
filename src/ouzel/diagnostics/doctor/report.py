"""Runs every check, whatever becomes of the others."""

from collections.abc import Callable
from dataclasses import dataclass

from ouzel.diagnostics.doctor.cpu import check_cpu
from ouzel.diagnostics.doctor.drive import check_drive
from ouzel.diagnostics.doctor.finding import Finding, Unchecked
from ouzel.diagnostics.doctor.gpu import check_gpu
from ouzel.diagnostics.doctor.kernels import check_kernels
from ouzel.diagnostics.doctor.memory import check_memory
from ouzel.diagnostics.doctor.software import check_software
from ouzel.errors import OuzelError


@dataclass(frozen=True)
class Report:
    findings: dict[str, Finding]  # by their heading

    @property
    def advice(self) -> list[str]:
        return [piece for finding in self.findings.values() for piece in finding.advise()]

    @property
    def is_broken(self) -> bool:
        return any(finding.is_broken for finding in self.findings.values())


def examine(path: str | None) -> Report:
    """`path` is a model or a folder, whose drive is measured in place of the model cache's."""
    checks: dict[str, Callable[[], Finding]] = {
        "Software": check_software,
        "CPU": check_cpu,
        "Memory": check_memory,  # before the checks that use some
        "Kernels": check_kernels,
        "Drive": lambda: check_drive(path),
        "GPU": check_gpu,
    }
    return Report({heading: _attempt(check) for heading, check in checks.items()})


def _attempt(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except OuzelError as error:
        return Unchecked(str(error))
    except Exception as error:  # an odd machine is just where the other findings are wanted
        return Unchecked(f"{type(error).__name__}: {error}")
