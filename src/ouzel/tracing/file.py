"""The trace format: an .npz file, whose columns have a record for each token and layer."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ouzel.errors import RequestError
from ouzel.formats import drop_from_page_cache
from ouzel.sizes import format_size

VERSION = 1
NO_EXPERT = -1  # fills a record of a layer that picks fewer than others

_MOST_BYTES = 4 << 30  # of arrays, all of which are read into memory
_MOST_EXPERTS = 1 << 18

Integers = NDArray[np.integer[Any]]
Records = NDArray[np.void]


@dataclass(frozen=True, kw_only=True)
class Trace:
    """A trace's arrays. Its records are in the order of steps, then of rows, then of layers."""

    step: Integers
    sequence: Integers
    position: Integers
    token: Integers
    prompt: NDArray[np.bool_]  # whether the token is part of a prompt
    layer: Integers  # among those that have experts
    experts: Integers  # [records, top], best first
    weights: NDArray[np.float32]  # [records, top], from the router
    hit: NDArray[np.bool_]  # [records, top], whether the expert needed no read

    expert_counts: Integers  # [layers]
    expert_bytes: Integers  # [layers], the memory that one expert takes
    other_bytes: Integers  # [], the run's memory without experts, if it held the whole trunk
    budget_bytes: Integers  # []


def record_type(top: int) -> np.dtype[np.void]:
    return np.dtype([
        ("step", "<i4"), ("sequence", "<i4"), ("position", "<i4"), ("token", "<i4"),
        ("prompt", "?"), ("layer", "<i2"),
        ("experts", "<i2", (top,)), ("weights", "<f4", (top,)), ("hit", "?", (top,)),
    ])  # fmt: skip


def write_trace(
    file: IO[bytes],
    facts: Mapping[str, Any],
    kind: np.dtype[np.void],
    count: int,
    chunks: Callable[[], Iterator[Records]],
) -> None:
    """Write `count` records. `chunks` is called once a column, so they need not fit in memory."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in {"version": VERSION, **facts}.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, value)
        for name in kind.names or ():
            shape, descr = (count, *kind[name].shape), kind[name].base.str
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": descr, "fortran_order": False, "shape": shape}
                npy.write_array_header_1_0(member, header)
                for chunk in chunks():
                    member.write(chunk[name].tobytes())
                    file.flush()
                    drop_from_page_cache(file.fileno())


def is_trace(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {"version.npy", "experts.npy", "hit.npy"} <= set(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def read_trace(path: Path) -> Trace:
    try:
        if (path.exists() and not path.is_file()) or not is_trace(path):
            raise RequestError(f"{path} is not a trace; record one with `ouzel run --trace FILE`")
        trace = _load(path)
    except RequestError:
        raise
    except FileNotFoundError:
        raise RequestError(f"there is no file {path}; record one with `run --trace`") from None
    except PermissionError as error:
        raise RequestError(f"cannot read {path}: {error.strerror}; check the path") from None
    except (
        OSError, ValueError, TypeError, KeyError, EOFError, RuntimeError, MemoryError,
        zipfile.BadZipFile, zlib.error,
    ):  # fmt: skip
        trace = None
    if trace is None or not _is_sound(trace):
        raise RequestError(f"the trace {path} is damaged; record it again")
    return trace


def _load(path: Path) -> Trace:
    with zipfile.ZipFile(path) as archive:

        def array(name: str) -> Any:
            with archive.open(f"{name}.npy") as member:
                return npy.read_array(member)

        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise RequestError(f"{path} holds over {format_size(_MOST_BYTES)}; record less")
        if (version := int(array("version"))) != VERSION:
            raise RequestError(f"{path} is a trace of version {version}; upgrade Ouzel to read it")
        return Trace(**{field.name: array(field.name) for field in fields(Trace)})


def _is_sound(trace: Trace) -> bool:
    counts = trace.expert_counts
    if trace.experts.ndim != 2 or counts.ndim != 1 or not (counts.size and trace.experts.shape[1]):
        return False
    kind = record_type(trace.experts.shape[1])
    expected = {
        name: (kind[name].base.kind, (len(trace.experts), *kind[name].shape))
        for name in kind.names or ()
    }
    expected |= dict.fromkeys(("expert_counts", "expert_bytes"), ("i", counts.shape))
    expected |= dict.fromkeys(("other_bytes", "budget_bytes"), ("i", ()))
    return bool(
        {name: (array.dtype.kind, array.shape) for name, array in vars(trace).items()} == expected
        and np.all((counts > 0) & (counts < 1 << 15) & (trace.expert_bytes > 0))
        and counts.sum() <= _MOST_EXPERTS
        and np.all((trace.layer >= 0) & (trace.layer < len(counts)))
        and np.all((trace.experts >= NO_EXPERT) & (trace.experts < counts[trace.layer, None]))
        and np.all(trace.experts[:, 0] != NO_EXPERT)
    )
