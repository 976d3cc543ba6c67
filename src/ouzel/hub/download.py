"""Fetching one model's files into the Hugging Face cache."""

import errno
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors

from ouzel.errors import ModelError, OuzelError
from ouzel.formats import Checkpoint, LocalFile, drop_from_page_cache, quote
from ouzel.formats.safetensors_folder import CONFIG, read_config
from ouzel.hub.cache import TOKENIZER_FILES, absence_mark, repository_folder
from ouzel.hub.selection import select

_LISTING_TIMEOUT_SECONDS = 30
_PROXY_VARIABLES = ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")


def download(repository: str, tag: str | None, check: Callable[[Checkpoint], None]) -> Path:
    """Fetch the files that the model needs and the cache lacks, and return the model's path."""
    try:
        return _download(repository, tag, check)
    except OuzelError:
        raise
    except Exception as error:  # the client lets through whatever its transports raise
        raise ModelError(_explain(repository, error)) from error


def _download(repository: str, tag: str | None, check: Callable[[Checkpoint], None]) -> Path:
    info = huggingface_hub.model_info(repository, timeout=_LISTING_TIMEOUT_SECONDS)
    commit, names = info.sha or "", {file.rfilename for file in info.siblings or []}
    if not re.fullmatch("[0-9a-f]{40}", commit):
        raise ModelError(f"the hub names no commit for {repository}; check HF_ENDPOINT")

    @cache
    def fetch(name: str) -> Path:
        # By commit, so that an upload in the meantime cannot mix two versions.
        path = Path(huggingface_hub.hf_hub_download(repository, name, revision=commit))
        with path.open("rb") as file:  # what it filled would count against the budget
            drop_from_page_cache(file.fileno())
        return path

    selection = select(repository, tag, names, lambda name: LocalFile(fetch(name)))
    if absent := [name for name in selection.files if name not in names]:
        raise ModelError(f"{repository} lacks its file {quote(absent[0])}; give another repository")
    if not selection.entry:
        check(Checkpoint(repository, "safetensors", read_config(LocalFile(fetch(CONFIG))), {}))
    for name in selection.files:
        fetch(name)

    folder = repository_folder(repository)
    snapshot = folder / "snapshots" / commit
    if not selection.entry:
        for name in set(TOKENIZER_FILES) - names:
            _write(absence_mark(snapshot, name), "")
    _write(folder / "refs/main", commit)  # the client records this only when asked for a branch
    return snapshot / selection.entry


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _explain(repository: str, error: BaseException) -> str:
    """Say why a download failed. The error's own text is left out: it can hold a password."""
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__  # what kept the client from asking the hub
    log_in = "set HF_TOKEN or run `hf auth login`"
    if isinstance(error, errors.GatedRepoError):
        page = f"https://huggingface.co/{repository}"
        return f"{repository} is gated; ask for access at {page}, then {log_in}"
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"{repository} is neither a folder here nor a model on Hugging Face; "
            f"check the name, or if the model is private, {log_in}"
        )
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        remedy = f"check your access: {log_in}" if status in (401, 403) else "try again later"
        return f"Hugging Face answered HTTP {status} for {repository}; {remedy}"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return f"{repository} is not in the cache, and HF_HUB_OFFLINE is set; unset it to download"
    if cause := _disk_fault(error):
        return (
            f"cannot save {repository} in {constants.HF_HUB_CACHE}: {cause}; "
            "set HF_HOME to a folder that can be written and has room"
        )
    proxy = next((name for name in _PROXY_VARIABLES if os.environ.get(name)), None)
    return (
        f"cannot download {repository} from Hugging Face ({type(error).__name__}); "
        f"check the network{f' and {proxy}' if proxy else ''}, or give a local path"
    )


def _disk_fault(error: BaseException) -> str | None:
    codes = [getattr(error, "errno", None)]
    # The Xet transport reports a system error only as text, and on Windows by a Windows number.
    for number in map(int, re.findall(r"\(os error (\d{1,5})\)", str(error))):
        codes.append(OSError(number, "", None, number).errno)
    for code in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR):
        if code in codes:
            return os.strerror(code)
    return None
