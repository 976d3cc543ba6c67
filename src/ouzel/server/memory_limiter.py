"""Limits how many requests the server holds at once, and the memory that they take together."""

from collections.abc import Iterator
from contextlib import contextmanager

from ouzel.protocols.failures import HttpError
from ouzel.sizes import format_size

_FIXED_BYTES = 64 << 10  # for each request: its tasks, and what its socket has received
_LARGEST_BODY_BYTES = 32 << 20


class MemoryLimiter:
    def __init__(self, most_requests: int, total_bytes: int) -> None:
        self.total_bytes = total_bytes
        self.held_bytes = 0
        self._most_requests = most_requests
        self._requests = 0

    @contextmanager
    def admit(self) -> Iterator["Reservation"]:
        if self._requests >= self._most_requests:
            raise HttpError(429, f"the queue of {self._requests} requests is full; try again soon")
        reservation = Reservation(self)
        reservation.hold_request(0)
        self._requests += 1
        try:
            yield reservation
        finally:
            self._requests -= 1
            self.held_bytes -= reservation.held_bytes


class Reservation:
    """One request's memory. Each `hold_` method replaces its own last figure."""

    def __init__(self, limiter: MemoryLimiter) -> None:
        self.held_bytes = 0
        self.request_bytes = 0
        self._files_bytes = 0
        # Parsing may take nine times a body's size, and its structure comes on top.
        self.body_limit_bytes = limiter.total_bytes // 12
        self._limiter = limiter

    def check_body(self, sent_bytes: int, kept_bytes: int = 0, *, has_files: bool = False) -> None:
        """`kept_bytes` is what remains of the body once its media are taken out.

        If those are kept as files, the body may be as large as the memory for requests.
        """
        if has_files and sent_bytes > (most := max(_LARGEST_BODY_BYTES, self._limiter.total_bytes)):
            raise _too_large("the body", most, "send fewer or smaller images")
        if not has_files and sent_bytes > _LARGEST_BODY_BYTES:
            limit = format_size(_LARGEST_BODY_BYTES)
            raise HttpError(413, f"the body is over {limit}, the limit at any --memory; send less")
        if kept_bytes > self.body_limit_bytes:
            raise _too_large("the body", self.body_limit_bytes, "send less")

    def hold_request(self, nbytes: int) -> None:
        # An eighth is left to answers, so that newcomers do not break off work in progress.
        limit_bytes = self._limiter.total_bytes * 7 // 8
        if (total_bytes := _FIXED_BYTES + self._files_bytes + nbytes) > limit_bytes:
            remedy = "send fewer or smaller images" if self._files_bytes else "send less"
            raise _too_large("the parsed request", limit_bytes, remedy)
        self._resize(total_bytes, limit_bytes)
        self.request_bytes = nbytes

    def hold_files(self, nbytes: int) -> None:
        """For the images of a body, which are held once each, apart from its JSON."""
        self._files_bytes = nbytes
        self.hold_request(self.request_bytes)

    def hold_answer(self, nbytes: int) -> None:
        """Call this again after any `hold_request`, which forgets the answer."""
        others_bytes = _FIXED_BYTES + self._files_bytes + self.request_bytes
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
