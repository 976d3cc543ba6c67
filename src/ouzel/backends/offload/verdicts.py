"""What the check of a GPU has found. It is kept for that GPU, its driver, and these kernels."""

import logging
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, ClassVar

from ouzel import _native as native
from ouzel.atomic import replacing
from ouzel.backends.device import NoGpuError, device_cache_folder
from ouzel.backends.offload.checking import GpuChecker, Lap
from ouzel.backends.offload.gpu import SHADERS, Facts
from ouzel.child import Child, ChildEndedError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

OPENING_SECONDS, CHECKING_SECONDS = 20, 120  # after which a driver counts as hung
_SOFTWARE_SLOWNESS = 10
_HUNG, _RESTING_SECONDS = "its driver hung", 24 * 3600
# Statuses that no driver causes: SIGHUP, SIGINT, SIGKILL, SIGTERM, and Ctrl-C on Windows.
_STOPPED = (-1, -2, -9, -15, 0xC000013A)


@dataclass
class Verdict:
    __pydantic_config__: ClassVar = {"extra": "forbid"}  # or a damaged key could hide a failure

    facts: Facts
    failure: str | None = None  # a clause, such as "its driver crashed"
    comparison: dict[str, bool] = field(default_factory=dict)  # whether each case agrees
    races: dict[int, list[Lap]] = field(default_factory=dict)  # by the CPU's threads
    has_differed_in_use: bool = False  # which no later check can undo

    def speedup(self, threads: int) -> float:
        """How many times as fast the race's work is with the GPU, if each kind takes as long."""
        laps = self.races[threads]
        return len(laps) / sum(lap.cpu / lap.with_gpu for lap in laps)


def _json() -> "TypeAdapter[Verdict]":
    from pydantic import TypeAdapter  # only now, or its memory would be spent with no GPU too

    return TypeAdapter(Verdict)


def examine(
    api: str, racing_threads: int | None, *, takes_software: bool, is_afresh: bool = False
) -> Verdict:
    """The verdict on the machine's best GPU. Whatever it lacks is found now, and kept.

    Raises NoGpuError if there is no GPU to examine. Without `racing_threads`, there is no race.
    """
    with _open(api, is_insistent=takes_software or is_afresh) as child:
        facts = child.call(GpuChecker.facts)
        if facts.is_software and not takes_software:
            raise NoGpuError(f"{api.title()} finds only a software renderer")
        verdict = _read(api, facts)
        if not verdict or (is_afresh and not verdict.has_differed_in_use):
            verdict = Verdict(facts)
        lacks_race = racing_threads is not None and racing_threads not in verdict.races
        if not verdict.failure and (lacks_race or not verdict.comparison):
            logging.getLogger("ouzel").info("checking the %s against the CPU, once", facts.name)
            _complete(verdict, child, racing_threads)
            _write(api, verdict)
    return verdict


def record_difference(api: str, facts: Facts, reason: str) -> None:
    _write(api, Verdict(facts, reason, has_differed_in_use=True))


def _open(api: str, *, is_insistent: bool) -> Child[GpuChecker]:
    """A driver that hung here is left alone for a day, or every start would wait for it."""
    refusal = f"the GPU cannot be opened through {api.title()}"
    with suppress(OSError, RuntimeError):
        if is_insistent:
            _hang_marker(api).unlink()
        elif 0 <= time.time() - _hang_marker(api).stat().st_mtime < _RESTING_SECONDS:
            raise NoGpuError(f"{refusal}: {_HUNG} lately; `ouzel doctor` tries it again")
    try:
        with _explaining_ends():
            return Child(GpuChecker, api, stderr=subprocess.DEVNULL, seconds=OPENING_SECONDS)
    except _DriverError as error:
        with suppress(OSError, RuntimeError):
            if str(error) == _HUNG:
                _hang_marker(api).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                _hang_marker(api).touch()
        raise NoGpuError(f"{refusal}: {error}") from None


def _hang_marker(api: str) -> Path:
    return device_cache_folder() / f"{api}-hung"


class _DriverError(NoGpuError):
    """The driver has ended the child, or kept it from answering."""


class _CutShortError(NoGpuError):
    """The check has failed for a reason that may pass, and so there is no verdict."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the GPU cannot be checked: {reason}")


@contextmanager
def _explaining_ends() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise _DriverError(_HUNG) from None
    except ChildEndedError as error:
        if error.status in _STOPPED:
            raise _CutShortError(f"the check was stopped, with status {error.status}") from None
        raise _DriverError(f"its driver crashed, with status {error.status}") from None
    except (MemoryError, OSError) as error:
        raise _CutShortError(str(error) or "there is no memory") from None


def _complete(verdict: Verdict, child: Child[GpuChecker], threads: int | None) -> None:
    seconds = CHECKING_SECONDS * (_SOFTWARE_SLOWNESS if verdict.facts.is_software else 1)
    try:
        with (
            _explaining_ends(),
            TemporaryDirectory(prefix="ouzel-", ignore_cleanup_errors=True) as name,
        ):
            if not verdict.comparison:
                verdict.comparison = child.call_within(seconds, GpuChecker.compare, Path(name))
            if wrong := [case for case, agrees in verdict.comparison.items() if not agrees]:
                cases = f"{len(wrong)} of {len(verdict.comparison)} checks"
                verdict.failure = f"its results differ from the CPU's in {cases}"
            elif threads:
                laps = child.call_within(seconds, GpuChecker.race, Path(name), threads)
                verdict.races[threads] = laps
    except _CutShortError:
        raise
    except NoGpuError as error:
        if "out of memory" in str(error):  # which another program may hold for now
            raise _CutShortError(str(error)) from None
        verdict.failure = str(error)


def _path(api: str, facts: Facts) -> Path:
    shaders = (SHADERS / "sources.sha256").read_text()
    key = sha256(repr((api, facts.identity, shaders, native.source_digest())).encode()).hexdigest()
    return device_cache_folder() / "gpus" / f"{key[:32]}.json"


def _read(api: str, facts: Facts) -> Verdict | None:
    with suppress(OSError, RuntimeError, ValueError):  # no file, no home, or a damaged file
        return _json().validate_json(_path(api, facts).read_bytes())
    return None


def _write(api: str, verdict: Verdict) -> None:
    """A verdict that cannot be kept only costs time."""
    with suppress(OSError, RuntimeError):
        (path := _path(api, verdict.facts)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as temporary:
            temporary.write_bytes(_json().dump_json(verdict))
