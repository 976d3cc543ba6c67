"""`ouzel serve` in a process that lives as long as its standard input is open.

So it stops cleanly on every system, and also when the launcher is killed.
"""

import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from ouzel.errors import OuzelError

_START = "from ouzel.cli.launch.server import serve_until_input_ends as serve; serve()"
_CONTEXT = re.compile(r": a context of (\d+) tokens(.*, with images,)?")
_READY = re.compile(r"serving at (\S+),")
_STOPPING_SECONDS = 30  # it may be writing the prompt cache


class Served(NamedTuple):
    url: str
    context: int
    reads_images: bool


@contextmanager
def serving(arguments: Sequence[str], log: Path) -> Iterator[Served]:
    """Once the server is ready, its lines go to `log`, and not to the terminal."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _START, "serve", "--port=0", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        encoding="utf-8",
        errors="replace",
        # Ctrl-C is meant for the client.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    assert process.stdin is not None
    assert process.stdout is not None
    copier = threading.Thread(target=_copy, args=(process.stdout, log))
    has_failed = False
    with process:
        try:
            ready = _wait_until_ready(process.stdout)
            copier.start()
            yield ready
            has_failed = process.poll() is not None
        finally:
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                has_failed |= process.wait(_STOPPING_SECONDS) != 0  # it may have been dying
            process.kill()
            if copier.ident:
                copier.join()
    if has_failed:
        raise _ended_early()


def serve_until_input_ends() -> NoReturn:
    # Importing comes first: on Windows it hangs while another thread waits on a pipe.
    import ouzel.server.serving  # noqa: F401
    from ouzel.cli import main

    def watch() -> None:
        os.read(0, 1)
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
    main()


def _wait_until_ready(lines: Iterable[str]) -> Served:
    context, reads_images = 0, False
    for line in lines:
        if line.startswith("error: "):
            raise OuzelError(line.removeprefix("error: ").rstrip())
        print(line, end="", file=sys.stderr)
        if found := _CONTEXT.search(line):
            context, reads_images = int(found[1]), bool(found[2])
        if found := _READY.match(line):
            return Served(found[1], context, reads_images)
    raise _ended_early()


def _copy(lines: Iterable[str], log: Path) -> None:
    with log.open("w", encoding="utf-8", buffering=1) as file:
        file.writelines(lines)


def _ended_early() -> OuzelError:
    return OuzelError("the server ended early; if memory ran out, give a lower --memory")
