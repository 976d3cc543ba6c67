"""Lets long work on a request, such as tokenizing it, stop once nobody waits for the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IS_CANCELLED: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)


class Cancelled(BaseException):
    """Like KeyboardInterrupt, it passes the handlers that blame a failure on the input."""


@contextmanager
def cancellable(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """In this block and this thread, `check_cancelled` raises once the function gives True."""
    token = _IS_CANCELLED.set(is_cancelled)
    try:
        yield
    finally:
        _IS_CANCELLED.reset(token)


def check_cancelled() -> None:
    if _IS_CANCELLED.get()():
        raise Cancelled
