"""Writes the server's log from a thread, so that a pipe which nobody reads stops no request."""

import logging
import os
import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_WAITING_LINES = 1024
_CLOSING_SECONDS = 1


class BackgroundHandler(logging.Handler):
    """Lines that find the queue full are dropped, and the log says how many."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._lines: queue.Queue[str | None] = queue.Queue(_WAITING_LINES)
        self._dropped = 0
        self._writer = threading.Thread(target=self._write, name="ouzel-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        gap = f"{self._dropped} lines were dropped, as nothing read the log\n" * bool(self._dropped)
        try:
            self._lines.put_nowait(f"{gap}{self.format(record)}\n")
            self._dropped = 0
        except queue.Full:
            self._dropped += 1

    def finish(self) -> None:
        """Write the lines that wait, unless that takes long."""
        with suppress(queue.Full):
            self._lines.put(None, timeout=_CLOSING_SECONDS)
            self._writer.join(_CLOSING_SECONDS)

    def _write(self) -> None:
        while line := self._lines.get():
            # Not through `sys.stderr`: Python cannot exit while a thread holds its lock.
            data = line.encode(sys.stderr.encoding, "backslashreplace")
            with suppress(OSError):  # the reader has gone
                while data:
                    data = data[os.write(self._descriptor, data) :]


@contextmanager
def logging_in_background() -> Iterator[None]:
    """Stands in for the handler with which the command logs to standard error."""
    log, handler = logging.getLogger("ouzel"), BackgroundHandler(descriptor=2)
    before, log.handlers = log.handlers, [handler]
    try:
        yield
    finally:
        log.handlers = before
        handler.finish()
