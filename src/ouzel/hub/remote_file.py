"""One file on the hub: its byte ranges, and its places in the cache."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from ouzel.formats import LocalFile, Source
from ouzel.hub.cache import partial_folder, repository_folder
from ouzel.hub.failures import RangeIgnoredError, reset_seconds

HASH = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")  # Git's SHA-1 for small files, else SHA-256
RETRY_SECONDS = (0.5, 2.0, 5.0, 15.0)  # after each failure in a row

_REQUEST_BYTES = 8 << 30  # the hub's own client never asks plain HTTP for over 50 GB
_LEAST_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RemoteFile:
    """A file at one commit. It is also a `Source`, which makes a request for each read."""

    repository: str
    commit: str
    file_name: str
    size: int
    digest: str  # its ETag, by which the cache names it

    @property
    def name(self) -> str:
        return f"{self.repository}/{self.file_name}"

    @property
    def snapshot_path(self) -> Path:
        return repository_folder(self.repository) / "snapshots" / self.commit / self.file_name

    @property
    def blob_path(self) -> Path:
        return repository_folder(self.repository) / "blobs" / self.digest

    @property
    def partial_path(self) -> Path:
        return partial_folder(self.repository) / self.digest / self.file_name

    @property
    def cached_path(self) -> Path:
        """A snapshot holds links to blobs, or where there are no links, the files themselves."""
        return self.snapshot_path if self.snapshot_path.exists() else self.blob_path

    def is_cached(self) -> bool:
        return _size(self.cached_path) == self.size

    def nearest_copy(self) -> Source:
        return LocalFile(self.cached_path) if self.is_cached() else self

    def saved_bytes(self) -> int:
        """Bytes of the file that are in the cache, whole or as a partial download."""
        if self.is_cached():
            return self.size
        saved = _size(self.partial_path) or 0
        return saved if saved <= self.size else 0

    def read(self, offset: int, length: int) -> bytes:
        return b"".join(self.chunks(offset, offset + length))

    def chunks(self, start: int, stop: int) -> Iterator[bytes]:
        """Stream a byte range. A connection that breaks is made again, and resumes."""
        pauses = iter(RETRY_SECONDS)
        while start < stop:
            try:
                for chunk in self._request(start, stop):
                    start += len(chunk)
                    pauses = iter(RETRY_SECONDS)
                    yield chunk
            except Exception as error:  # the client lets through whatever its transports raise
                if _is_final(error) or (seconds := next(pauses, None)) is None:
                    raise
                time.sleep(seconds)

    def _request(self, start: int, stop: int) -> Iterator[bytes]:
        """Stream as much of a byte range as one HTTP response brings."""
        asked_stop = min(stop, start + _REQUEST_BYTES)
        url = huggingface_hub.hf_hub_url(self.repository, self.file_name, revision=self.commit)
        headers = build_hf_headers(library_name="ouzel")
        headers |= {"Range": f"bytes={start}-{asked_stop - 1}", "Accept-Encoding": "identity"}
        timeout = max(constants.HF_HUB_DOWNLOAD_TIMEOUT, _LEAST_TIMEOUT_SECONDS)
        session = huggingface_hub.get_session()
        with session.stream("GET", url, headers=headers, timeout=timeout) as response:
            huggingface_hub.hf_raise_for_status(response)
            sent_range = response.headers.get("Content-Range", "bytes 0-")
            if not sent_range.startswith(f"bytes {start}-"):
                raise RangeIgnoredError
            for chunk in response.iter_bytes():
                if len(chunk) > stop - start:  # it sends more than was asked for
                    yield chunk[: stop - start]
                    return
                start += len(chunk)
                yield chunk
        if start < asked_stop:
            raise ConnectionError("the answer ended early")


def _is_final(error: Exception) -> bool:
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return reset_seconds(error) is not None  # which the caller waits for
        return status < HTTPStatus.INTERNAL_SERVER_ERROR
    return isinstance(error, RangeIgnoredError)


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None
