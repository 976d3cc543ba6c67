"""Reads a request's body into plain JSON values, within the memory that it may reserve."""

import asyncio
import sys
from functools import partial
from typing import Any

from starlette.requests import Request as HttpRequest

from ouzel.errors import quote
from ouzel.images.source import Image
from ouzel.protocols.documents import BYTES_PER_BYTE, parse, structure_bytes
from ouzel.protocols.failures import HttpError
from ouzel.server.media import MediaFilter
from ouzel.server.memory_limiter import Reservation

READ_SECONDS = 60.0

_SLICE_BYTES = 32 << 10


async def read_json(
    http: HttpRequest, reservation: Reservation, files: list[bytes] | None = None
) -> Any:
    """`files` gets the body's media, decoded. Without it they are dropped."""
    body = await _read(http, reservation, files)
    # Reserve for the text first, since `structure_bytes` makes copies too. The slices are a margin.
    reservation.hold_request(BYTES_PER_BYTE * len(body) + 2 * _SLICE_BYTES)
    reservation.hold_request(reservation.request_bytes + structure_bytes(body))
    return parse(body)


def size_bytes(value: object) -> int:
    """The memory that a parsed value takes, without the files that were taken out of its body."""
    nbytes = sys.getsizeof(value)
    if isinstance(value, Image):
        return nbytes + (0 if isinstance(value.source, bytes) else size_bytes(value.source))
    if isinstance(value, dict):
        return nbytes + sum(map(size_bytes, value)) + sum(map(size_bytes, value.values()))
    return nbytes + sum(map(size_bytes, value)) if isinstance(value, list) else nbytes


async def _read(http: HttpRequest, reservation: Reservation, files: list[bytes] | None) -> bytes:
    if (coding := http.headers.get("content-encoding", "identity")) != "identity":
        raise HttpError(415, f"the Content-Encoding is {quote(coding)}; send the body uncompressed")
    check = partial(reservation.check_body, has_files=files is not None)
    check(int(http.headers.get("content-length", 0)))
    kept, sent_bytes = MediaFilter(reservation.body_limit_bytes, files), 0
    try:
        async with asyncio.timeout(READ_SECONDS):
            async for chunk in http.stream():
                sent_bytes += len(chunk)
                for start in range(0, len(chunk), _SLICE_BYTES):
                    # Twice the size, since growing the buffer copies it.
                    reservation.hold_request(2 * (len(kept.body) + _SLICE_BYTES))
                    kept.add(chunk[start : start + _SLICE_BYTES])
                    check(sent_bytes, kept.least_bytes)
                    reservation.hold_files(kept.files_bytes)
                    await asyncio.sleep(0)  # streams go on meanwhile
    except TimeoutError:
        raise HttpError(408, f"the body took over {READ_SECONDS:g} s; send it again") from None
    check(sent_bytes, kept.size_bytes)
    return bytes(kept.body)  # without the room that it has kept for growing
