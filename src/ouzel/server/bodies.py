"""Reads a request's body into plain JSON values, without passing its share of memory."""

import asyncio
import re
import sys
from typing import Any

from starlette.requests import Request as HttpRequest

from ouzel.formats import quote
from ouzel.protocols.documents import BYTES_PER_BYTE, parse, structure_bytes
from ouzel.protocols.failures import HttpError
from ouzel.server.allowance import Share

READ_SECONDS = 60.0

# The start of an image or a file in base64, and its rest, which the model would never see. An agent
# resends its screenshots for good, so they must not make its body too large.
_MEDIA = re.compile(
    rb'("(?:data|url|image_url|file_data)": ?"(?:data:[^",]{0,99},)?[\w+/]{1024})[\w+/]+'
)


async def read_json(http: HttpRequest, share: Share) -> Any:
    body = await _read(http, share)
    share.hold_request(BYTES_PER_BYTE * len(body))  # first, since counting makes copies too
    share.hold_request(share.request_bytes + structure_bytes(body))
    return parse(body)


def size_bytes(value: object) -> int:
    """The memory that a parsed value takes."""
    nbytes = sys.getsizeof(value)
    if isinstance(value, dict):
        return nbytes + sum(map(size_bytes, value)) + sum(map(size_bytes, value.values()))
    return nbytes + sum(map(size_bytes, value)) if isinstance(value, list) else nbytes


async def _read(http: HttpRequest, share: Share) -> bytearray:
    if (coding := http.headers.get("content-encoding", "identity")) != "identity":
        raise HttpError(415, f"the Content-Encoding is {quote(coding)}; send the body uncompressed")
    share.check_body(int(http.headers.get("content-length", 0)))
    body, sent_bytes = bytearray(), 0
    try:
        async with asyncio.timeout(READ_SECONDS):
            async for chunk in http.stream():
                share.hold_request(3 * (len(body) + len(chunk)))  # growing and cutting copy it
                body += chunk
                sent_bytes += len(chunk)
                if len(body) > share.body_limit_bytes:
                    body = bytearray(_MEDIA.sub(rb"\1", body))
                share.check_body(sent_bytes, len(body))
    except TimeoutError:
        raise HttpError(408, f"the body took over {READ_SECONDS:g} s; send it again") from None
    return body
