"""An object that lives in a child process, whose memory, crashes and time are its own.

`multiprocessing` would run the user's `__main__` script again, or fork a process with threads.
"""

import faulthandler
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, Concatenate, Generic, NoReturn, ParamSpec, Self, TypeVar, TypeVarTuple

from ouzel.errors import OuzelError
from ouzel.options import Caller, get_caller, set_caller, spell

_Object = TypeVar("_Object")
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")
_Positional = TypeVarTuple("_Positional")

# A terminal sends Ctrl-C to both processes, and only the parent has anything to say about it.
_START = """\
import signal, sys
if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
sys.path[:] = sys.argv[3:]
from ouzel.child import serve
serve(int(sys.argv[1]), sys.argv[2])
"""


class ChildEndedError(OuzelError):
    """The child process ended before it replied. A negative `status` is a signal's number."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class Child(Generic[_Object]):
    """Makes `make(*args)` in a new process, and calls functions on it there, through pickles.

    An `OuzelError`, `OSError` or `MemoryError` is raised again here. Any other ends the child.
    """

    def __init__(
        self,
        make: Callable[[*_Positional], _Object],
        *args: *_Positional,
        env: Mapping[str, str] = {},
        stderr: IO[bytes] | int | None = None,
        seconds: float | None = None,
    ) -> None:
        """`env` is added to this process's variables, and `stderr` is as for `subprocess`.

        Making the object may take `seconds`, as in `call_within`.
        """
        level = logging.getLogger("ouzel").getEffectiveLevel()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(level), get_caller(), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env={**os.environ, **env},
        )
        try:
            self._ask(seconds, make, args, {})
        except BaseException:
            self.close()
            raise

    def call(
        self,
        method: Callable[Concatenate[_Object, _Arguments], _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        return self.call_within(None, method, *args, **kwargs)

    def call_within(
        self,
        limit_seconds: float | None,
        method: Callable[Concatenate[_Object, _Arguments], _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        """Like `call`, but past the limit the child ends, and `TimeoutError` is raised."""
        result: _Result = self._ask(limit_seconds, method, args, kwargs)
        return result

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def close(self) -> None:
        """Kill the child, and wait until its memory is free."""
        self._process.kill()
        with suppress(OSError), self._process:
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, limit_seconds: float | None, *request: object) -> Any:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        began = time.monotonic()
        try:
            self._process.stdin.write(pickle.dumps((limit_seconds, *request)))
            self._process.stdin.flush()
            reply = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self._process.wait()
            if limit_seconds and time.monotonic() - began >= limit_seconds:
                raise TimeoutError(f"no answer came within {limit_seconds:g} s") from None
            raise ChildEndedError(
                f"a child process ended with status {status}; "
                f"if the system ran out of memory, give a lower {spell('memory')}",
                status,
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply


def serve(log_level: int, caller: Caller) -> NoReturn:
    """The child's loop. The first request makes the object, and later ones call functions on it."""
    set_caller(caller)
    log = logging.getLogger("ouzel")
    log.addHandler(logging.StreamHandler())
    log.setLevel(log_level)
    replies, sys.stdout = os.fdopen(os.dup(1), "wb"), sys.stderr
    os.dup2(2, 1)  # or what a native library prints would garble a reply
    requests: SimpleQueue[Any] = SimpleQueue()
    # Unpickling this imports modules, which on Windows hangs while another thread waits on a pipe.
    requests.put(pickle.load(sys.stdin.buffer))
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()

    made: list[object] = []
    while True:
        limit_seconds, function, args, kwargs = requests.get()
        if limit_seconds:  # a watchdog that needs neither the GIL nor the parent
            faulthandler.dump_traceback_later(limit_seconds, exit=True)
        try:
            reply = function(*made, *args, **kwargs)
            if not made:
                made, reply = [reply], None
        except (OuzelError, MemoryError, OSError) as error:
            reply = error
        except Exception:
            log.exception("a child process failed")
            os._exit(1)
        faulthandler.cancel_dump_traceback_later()
        with suppress(OSError):
            replies.write(pickle.dumps(reply))
            replies.flush()


def _listen(requests: SimpleQueue[Any]) -> NoReturn:
    """Queue the requests. The pipe closes however the parent ends, so no child outlives it."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)
