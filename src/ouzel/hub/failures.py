"""Failed requests to the hub: rate limits are waited out, and the rest get a one-line remedy.

The client's own message is never shown, since it may hold a password.
"""

import errno
import logging
import math
import os
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar, TypeVarTuple
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

from huggingface_hub import constants, errors
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

from ouzel.errors import ModelError, OuzelError

_LOG_IN = "set HF_TOKEN or run `hf auth login`"
_RAISING_THE_LIMIT = f"{_LOG_IN} for a higher limit"
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)

_MOST_WAITS = 5
_LONGEST_WAIT_SECONDS = 3600

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


class UnreachableError(ModelError):
    """The hub gave no answer."""


class RangeIgnoredError(Exception):
    """The server sends the file from its start, whatever is asked for."""


@contextmanager
def explaining_failures(repository: str, folder: Path, variable: str) -> Iterator[None]:
    """Turn any failure into one line. Files go to `folder`, which `variable` moves."""
    try:
        yield
    except OuzelError:
        raise
    except errors.HfHubHTTPError as error:
        raise ModelError(_refusal(repository, error)) from error
    except RangeIgnoredError as error:
        raise ModelError(
            f"the server sends no byte ranges of {repository}; check HF_ENDPOINT and any proxy"
        ) from error
    except Exception as error:  # the client lets through whatever its transports raise
        if isinstance(error, OSError) and (error.filename or error.errno in _DISK_FAULTS):
            raise ModelError(
                f"cannot save {repository} in {folder}: {os.strerror(error.errno or 0)}; make "
                f"room there and try again, or set {variable} to a folder that can be written"
            ) from error
        raise UnreachableError(_no_answer(repository, error)) from error


def _refusal(repository: str, error: errors.HfHubHTTPError) -> str:
    if isinstance(error, errors.GatedRepoError):
        page = f"https://huggingface.co/{repository}"
        return f"{repository} is gated; ask for access at {page}, then {_LOG_IN}"
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"{repository} is neither a folder here nor a model on Hugging Face; "
            f"check the name, or if the model is private, {_LOG_IN}"
        )
    status = error.response.status_code
    if status == 407 and (proxy := _proxy_in_use()):
        return f"the proxy in {proxy} wants a login; write it as http://USER:PASSWORD@HOST:PORT"
    if status == 429:
        when = f"in {seconds:,} s" if (seconds := reset_seconds(error)) else "later"
        return (
            f"Hugging Face's rate limit stopped {repository} (HTTP 429); "
            f"try again {when}, or {_RAISING_THE_LIMIT}"
        )
    remedy = f"check your access: {_LOG_IN}" if status in (401, 403) else "try again later"
    return f"Hugging Face answered HTTP {status} for {repository}; {remedy}"


def _no_answer(repository: str, error: Exception) -> str:
    if isinstance(error, errors.OfflineModeIsEnabled):
        return f"cannot download {repository}, as HF_HUB_OFFLINE is set; unset it"
    # The client refuses such a proxy as it starts, even one that it would not use.
    if isinstance(error, ValueError | ImportError) and (proxy := _unusable_proxy()):
        return (
            f"cannot download {repository} through the proxy in {proxy}; give an http:// proxy, "
            "or write it as socks5:// and run `pip install socksio`"
        )
    failure = f"cannot download {repository} from Hugging Face"
    if _is_caused_by(error, ssl.SSLCertVerificationError):
        return (
            f"{failure}: its certificate is not trusted; "
            "if a proxy signs it, set SSL_CERT_FILE to that proxy's certificate"
        )
    if proxy := _proxy_in_use():
        return (
            f"{failure} through the proxy in {proxy} ({type(error).__name__}); "
            "check its address and login, or unset it"
        )
    what = "the network and HF_ENDPOINT" if os.environ.get("HF_ENDPOINT") else "the network"
    cause = f"no answer came ({type(error).__name__})"
    if isinstance(error, ValueError):
        cause = "something else answered, such as a login page"
    return f"{failure}: {cause}; check {what} and try again, or give a path"


def _proxy_in_use() -> str | None:
    endpoint = urlsplit(constants.ENDPOINT)
    if proxy_bypass(endpoint.hostname or ""):
        return None
    return next(iter(_proxies(endpoint.scheme, "all")), None)


def _unusable_proxy() -> str | None:
    for variable, url in _proxies("https", "http", "all").items():
        if "://" in url and not url.lower().startswith(("http://", "https://")):
            return variable
    return None


def _proxies(*schemes: str) -> dict[str, str]:
    """The proxy variables that are set, in order of precedence."""
    names = (case(f"{scheme}_proxy") for scheme in schemes for case in (str.lower, str.upper))
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def _is_caused_by(error: BaseException | None, kind: type[BaseException]) -> bool:
    while error and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error is not None


def waiting_out_limits(step: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """Run `step`, and again after each reset of a rate limit that stops it.

    The caller's thread waits, and not those of a pool, so that Ctrl-C ends the wait at once.
    """
    for _ in range(_MOST_WAITS):
        try:
            return step(*arguments)
        except errors.HfHubHTTPError as error:
            seconds = reset_seconds(error)
            if seconds is None or seconds > _LONGEST_WAIT_SECONDS:
                raise
        logging.getLogger("ouzel").warning(
            "waiting %d s for Hugging Face's rate limit to reset; %s", seconds, _RAISING_THE_LIMIT
        )
        time.sleep(seconds + 1)  # the hub rounds down
    return step(*arguments)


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
