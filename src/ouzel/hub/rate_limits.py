"""Waiting when the hub says that it has had too many requests."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import TypeVar

from huggingface_hub import errors
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

RAISING_THE_LIMIT = "set HF_TOKEN or run `hf auth login` for a higher limit"

_MOST_WAITS = 5
_LONGEST_WAIT_SECONDS = 3600

_Result = TypeVar("_Result")


def waiting_out_limits(step: Callable[[], _Result]) -> _Result:
    """Run `step`, and again after each reset of a rate limit that stops it.

    The caller's thread waits, and not those of a pool, so that Ctrl-C ends the wait at once.
    """
    for _ in range(_MOST_WAITS):
        try:
            return step()
        except errors.HfHubHTTPError as error:
            seconds = reset_seconds(error)
            if seconds is None or seconds > _LONGEST_WAIT_SECONDS:
                raise
        logging.getLogger("ouzel").warning(
            "waiting %d s for Hugging Face's rate limit to reset; %s", seconds, RAISING_THE_LIMIT
        )
        time.sleep(seconds + 1)  # the hub rounds down
    return step()


def reset_seconds(error: errors.HfHubHTTPError) -> int | None:
    """How long until the hub takes requests again, if `error` is a rate limit that says."""
    if error.response.status_code != HTTPStatus.TOO_MANY_REQUESTS:
        return None
    if limit := parse_ratelimit_headers(error.response.headers):
        return limit.reset_in_seconds
    after = error.response.headers.get("Retry-After", "")
    with suppress(ValueError, OverflowError):
        if after.isdecimal():
            return int(after)
        return max(0, math.ceil(parsedate_to_datetime(after).timestamp() - time.time()))
    return None
