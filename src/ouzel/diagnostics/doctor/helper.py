"""A Metal or Vulkan GPU: whether it gives the CPU's bits, and whether it makes prompts faster."""

from collections.abc import Iterator
from dataclasses import dataclass

from ouzel.backends.device import HostResources, NoGpuError
from ouzel.backends.offload import OffloadDevice, verdicts
from ouzel.diagnostics.doctor.finding import Finding
from ouzel.diagnostics.layout import figure
from ouzel.memory import limits
from ouzel.sizes import format_size


@dataclass(frozen=True)
class Race:
    """Multiplications a second in one kind of work."""

    work: str
    cpu: float
    with_gpu: float


@dataclass(frozen=True, kw_only=True)
class HelperCheck(Finding):
    """It is never broken, since a GPU that fails its check is not used."""

    device: str  # the value of `--device`
    name: str
    driver: str
    is_unified: bool
    own_bytes: int | None  # of a card's memory
    has_integer_dot: bool
    checks: int
    failures: list[str]  # the checks in which it differs from the CPU
    failure: str | None  # why it cannot be used, even if it is named
    threads: int  # of the CPU, in the races
    races: list[Race]
    speedup: float | None  # over all the races
    reason: str | None  # why `auto` passes it over

    def describe(self) -> Iterator[str]:
        yield f"{self.device.title()}: {self.name}, driver {self.driver}"
        memory = "unified" if self.is_unified else f"{format_size(self.own_bytes or 0)} of its own"
        yield f"{memory} memory; {'has' if self.has_integer_dot else 'no'} integer dot products"
        if self.failures:
            cases = f"{len(self.failures)} of {self.checks} checks"
            yield f"comparison: differs from the CPU in {cases}: {', '.join(self.failures)}"
        elif self.checks:
            yield f"comparison: the CPU's bits in all {self.checks} checks"
        if self.failure and not self.failures:
            yield f"{'race' if self.checks else 'comparison'}: not finished, as {self.failure}"
        if self.races:
            yield f"race on {self.threads} thread(s), in billions of multiplications a second:"
        for race in self.races:
            alone, helped = figure(race.cpu / 1e9), figure(race.with_gpu / 1e9)
            speeds = f"CPU {alone:>5}, with the GPU {helped:>5}"
            yield f"  {race.work:10} {speeds} ({race.with_gpu / race.cpu:.2f}x)"
        if self.speedup:
            yield f"  in all, {self.speedup:.2f} times as fast with the GPU"

    def advise(self) -> Iterator[str]:
        if self.failure:
            yield (
                f"The {self.name} failed its check, so it is left out and answers are not "
                "affected. Update its driver, and report this block."
            )


def check_helper(device: OffloadDevice) -> HelperCheck:
    """Examine the GPU afresh. Raises NoGpuError if there is none, or only a software renderer."""
    host, reason = HostResources(limits.default_threads(), is_named=False), None
    device.require_checkable(host)
    verdict = verdicts.examine(device.name, host.threads, takes_software=False, is_afresh=True)
    facts, laps = verdict.facts, verdict.races.get(host.threads, [])
    try:
        device.require_passed(verdict, host)
    except NoGpuError as error:  # its message for a failure would send the user here
        reason = f"the {facts.name} failed its check" if verdict.failure else str(error)
    return HelperCheck(
        device=device.name,
        name=facts.name,
        driver=facts.driver,
        is_unified=facts.is_unified,
        own_bytes=None if facts.is_unified else facts.own_bytes,
        has_integer_dot=facts.has_integer_dot,
        checks=len(verdict.comparison),
        failures=[case for case, agrees in verdict.comparison.items() if not agrees],
        failure=verdict.failure,
        threads=host.threads,
        races=[Race(*lap) for lap in laps],
        speedup=verdict.speedup(host.threads) if laps else None,
        reason=reason,
    )
