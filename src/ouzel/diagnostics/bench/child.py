"""An object that lives in a fresh process, so that its peak of memory is its own."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, Self, TypeVar

from ouzel.errors import OuzelError

_Object = TypeVar("_Object")
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")

# A terminal sends Ctrl-C to both processes, and only the parent has anything to say about it.
_START = """\
import signal, sys
if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
sys.path[:] = sys.argv[2:]
from ouzel.diagnostics.bench.child import serve
serve(int(sys.argv[1]))
"""


class Child(Generic[_Object]):
    """Functions, arguments and results are pickled. Errors that a user can mend are raised here."""

    def __init__(
        self,
        make: Callable[_Arguments, _Object],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> None:
        level = logging.getLogger("ouzel").getEffectiveLevel()
        command = [sys.executable, "-P", "-c", _START, str(level), *sys.path]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            self._ask(make, args, kwargs)
        except BaseException:
            self.close()
            raise

    def call(
        self,
        method: Callable[Concatenate[_Object, _Arguments], _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        result: _Result = self._ask(method, args, kwargs)
        return result

    def close(self) -> None:
        """Returns once the child's memory is free."""
        self._process.kill()
        with suppress(OSError), self._process:
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, *request: object) -> Any:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            self._process.stdin.write(pickle.dumps(request))
            self._process.stdin.flush()
            reply = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise OuzelError(
                f"the measuring process ended with status {self._process.wait()}; "
                "if the system ran out of memory, give a lower --memory"
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply


def serve(log_level: int) -> NoReturn:
    """The first request makes the object, and each later one calls a function on it."""
    log = logging.getLogger("ouzel")
    log.addHandler(logging.StreamHandler())
    log.setLevel(log_level)
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    requests: SimpleQueue[Any] = SimpleQueue()
    # This one brings the imports, which on Windows hang while another thread waits on a pipe.
    requests.put(pickle.load(sys.stdin.buffer))
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()

    made: list[object] = []
    while True:
        function, args, kwargs = requests.get()
        try:
            reply = function(*made, *args, **kwargs)
            if not made:
                made, reply = [reply], None
        except (OuzelError, MemoryError, OSError) as error:
            reply = error
        except Exception:
            log.exception("the measuring process failed")
            os._exit(1)
        with suppress(OSError):
            replies.write(pickle.dumps(reply))
            replies.flush()


def _listen(requests: SimpleQueue[Any]) -> NoReturn:
    """The pipe closes however the parent ends, so no child outlives it."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)
