#!/usr/bin/env python3
"""Run a command from cold and measure all the memory that it takes, page cache included (Linux).

    footprint --model PATH [--model PATH ...] [--budget 2GiB] -- COMMAND ...

PATH is a model file or folder. Its pages are dropped from the page cache first. The footprint is
the peak of the command's resident memory (with its children's) plus whatever of the model sits in
the page cache without being mapped. So mmap, buffered reads and direct reads are all charged alike.

The command's own output is untouched. One line of JSON follows on standard error. The exit status
is the command's, or 3 if it succeeded over the budget. Nothing is capped: this only measures.
The page cache is sampled, so a spike shorter than a sample can be missed; resident peaks cannot.
"""

import argparse
import ctypes
import json
import mmap
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

PAGE = mmap.PAGESIZE
CACHESTAT = 451  # the same system call number on x86-64 and arm64, since Linux 6.5
libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p


def size(text: str) -> int:
    match = re.fullmatch(r"([\d.]+)([MG])iB", text)
    if not match:
        raise argparse.ArgumentTypeError("write it like 512MiB or 2GiB")
    return int(float(match[1]) * 2 ** {"M": 20, "G": 30}[match[2]])


def cached_bytes(fd: int) -> int:
    whole_file, counts = (ctypes.c_uint64 * 2)(), (ctypes.c_uint64 * 5)()
    if libc.syscall(CACHESTAT, fd, whole_file, counts, 0) == 0:
        return counts[0] * PAGE
    length = ctypes.c_size_t(os.fstat(fd).st_size)
    if not length.value:
        return 0
    start = ctypes.c_void_p(
        libc.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, fd, ctypes.c_long(0))
    )
    pages = ctypes.create_string_buffer(-(-length.value // PAGE))
    failed = libc.mincore(start, length, pages)
    libc.munmap(start, length)
    if failed:
        raise OSError(ctypes.get_errno(), "mincore")
    return pages.raw.count(1) * PAGE


def family(pid: int) -> list[int]:
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(member for child in children.split() for member in family(int(child)))]


def resident_bytes(pid: int, model_files: set[str]) -> int:
    """What the process holds, leaving out mapped model pages: the page cache counts those."""
    if not any(name in Path(f"/proc/{pid}/maps").read_text() for name in model_files):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * PAGE
    total, is_model = 0, False
    for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
        key, *rest = line.split(None, 5)
        if not key.endswith(":"):
            is_model = rest[-1] in model_files
        elif (key == "Rss:" and not is_model) or (key == "Anonymous:" and is_model):
            total += int(rest[0]) * 1024
    return total


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--model", action="append", required=True, type=Path)
    parser.add_argument("--budget", type=size)
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()

    paths = [p for root in args.model for p in (root.rglob("*") if root.is_dir() else [root])]
    files = {str(path.resolve()) for path in paths if not path.is_dir()}
    descriptors = [os.open(name, os.O_RDONLY) for name in files]
    for fd in descriptors:
        os.fsync(fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    if sum(map(cached_bytes, descriptors)) > 16 << 20:
        sys.exit("footprint: the model stays cached: it is on tmpfs, or another process maps it")

    began = time.monotonic()
    child = subprocess.Popen(args.command)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(child.pid, number))
    peak, peak_cache, done = 0, 0, threading.Event()

    def watch() -> None:
        nonlocal peak, peak_cache
        while True:
            finished, start = done.is_set(), time.monotonic()
            cache = sum(map(cached_bytes, descriptors))
            try:
                held = sum(resident_bytes(pid, files) for pid in family(child.pid))
            except OSError:  # a process ended while it was being read
                held = 0
            peak, peak_cache = max(peak, held + cache), max(peak_cache, cache)
            if finished:
                return
            done.wait(max(0.05, 50 * (time.monotonic() - start)))  # at most 2% of a core

    watcher = threading.Thread(target=watch)
    watcher.start()
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.monotonic() - began
    done.set()
    watcher.join()

    peak = max(peak, usage.ru_maxrss * 1024)
    report = {
        "footprint_bytes": peak,
        "peak_resident_bytes": usage.ru_maxrss * 1024,
        "peak_page_cache_bytes": peak_cache,
        "read_bytes": usage.ru_inblock * 512,
        "written_bytes": usage.ru_oublock * 512,
        "seconds": round(seconds, 2),
    }
    if args.budget:
        report["inside_budget"] = peak <= args.budget
    print(json.dumps(report), file=sys.stderr)
    code = os.waitstatus_to_exitcode(status)
    return (128 - code if code < 0 else code) or (3 if args.budget and peak > args.budget else 0)


if __name__ == "__main__":
    sys.exit(main())
