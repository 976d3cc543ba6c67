"""The places and the bytes that all requests share, so that they stay inside the budget."""

from collections.abc import Iterator
from contextlib import contextmanager

from ouzel.protocols.failures import HttpError
from ouzel.sizes import format_size

_FIXED_BYTES = 64 << 10  # of a request: its tasks, and what its socket has received
_LARGEST_BODY_BYTES = 32 << 20


class MemoryLimiter:
    def __init__(self, places: int, total_bytes: int) -> None:
        self.total_bytes = total_bytes
        self.held_bytes = 0
        self._places = places
        self._taken = 0

    @contextmanager
    def admit(self) -> Iterator["Reservation"]:
        if self._taken >= self._places:
            raise HttpError(429, f"the queue of {self._places} requests is full; try again soon")
        reservation = Reservation(self)
        reservation.hold_request(0)
        self._taken += 1
        try:
            yield reservation
        finally:
            self._taken -= 1
            self.held_bytes -= reservation.held_bytes


class Reservation:
    """What one request holds. Each figure given replaces the last one of its kind."""

    def __init__(self, limiter: MemoryLimiter) -> None:
        self.held_bytes = 0
        self.request_bytes = 0
        self._limiter = limiter

    @property
    def body_limit_bytes(self) -> int:
        """Parsing may take nine times a body's size, and its structure comes on top."""
        return self._limiter.total_bytes // 12

    def check_body(self, sent_bytes: int, kept_bytes: int = 0) -> None:
        if sent_bytes > _LARGEST_BODY_BYTES:
            limit = format_size(_LARGEST_BODY_BYTES)
            raise HttpError(413, f"the body is over {limit}, the limit at any --memory; send less")
        if kept_bytes > self.body_limit_bytes:
            raise _too_large("the body", self.body_limit_bytes, "send less")

    def hold_request(self, nbytes: int) -> None:
        # An eighth is left to answers, so that newcomers do not break off work in progress.
        limit_bytes = self._limiter.total_bytes * 7 // 8
        if _FIXED_BYTES + nbytes > limit_bytes:
            raise _too_large("the parsed request", limit_bytes, "send less")
        self._resize(_FIXED_BYTES + nbytes, limit_bytes)
        self.request_bytes = nbytes

    def hold_answer(self, nbytes: int) -> None:
        """After this, the request's own size must not change."""
        others_bytes = _FIXED_BYTES + self.request_bytes
        limit_bytes = self._limiter.total_bytes
        if others_bytes + nbytes > limit_bytes:
            raise _too_large("the answer", limit_bytes - others_bytes, "ask for fewer tokens")
        self._resize(others_bytes + nbytes, limit_bytes)

    def _resize(self, nbytes: int, limit_bytes: int) -> None:
        growth = nbytes - self.held_bytes
        if growth > 0 and self._limiter.held_bytes + growth > limit_bytes:
            raise HttpError(429, "other requests hold the memory that this needs; try again soon")
        self._limiter.held_bytes += growth
        self.held_bytes = nbytes


def _too_large(what: str, limit_bytes: int, remedy: str) -> HttpError:
    limit = format_size(limit_bytes)
    return HttpError(413, f"{what} is over the limit of {limit}; {remedy}, or raise --memory")
