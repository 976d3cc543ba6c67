"""Fetching one model into the Hugging Face cache."""

import logging
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint
from ouzel.formats.safetensors_folder import CONFIG, read_config
from ouzel.hub import cache
from ouzel.hub.failures import (
    RangeIgnoredError,
    UnreachableError,
    explaining_failures,
    waiting_out_limits,
)
from ouzel.hub.headers import open_stubs
from ouzel.hub.ids import HubId
from ouzel.hub.progress import Check, Download, Report, Watch
from ouzel.hub.remote import RemoteModel, find_file_on_hub, find_on_hub
from ouzel.hub.remote_headers import fetch_stubs
from ouzel.hub.saving import drop_outdated_parts, save

# From this size on, a GGUF model's headers are worth fetching twice, to refuse it early.
PREVIEW_BYTES = 1 << 30

_CACHE_SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55\n"  # backup tools skip such folders


def download(wanted: HubId, check: Check, watch: Watch) -> Path:
    """Fetch the files that the model needs and the cache lacks, and return the model's path."""
    try:
        with explaining_failures(wanted.repository, cache.cache_folder(), cache.cache_variable()):
            model = waiting_out_limits(find_on_hub, wanted)
    except UnreachableError:
        if not (cached := cache.find_cached(wanted.repository, wanted.tag)):
            raise
        logging.getLogger("ouzel").warning("the hub cannot be reached to check for a newer version")
        return cached

    with explaining_failures(wanted.repository, cache.cache_folder(), cache.cache_variable()):
        if not model.entry:
            config = next(file for file in model.files if file.file_name == CONFIG)
            settings = waiting_out_limits(read_config, config.nearest_copy())
            check(Checkpoint(model.repository, "safetensors", settings, {}))
        if all(file.is_cached() for file in model.files):
            _save_all(model, lambda *_: None)  # a new commit still needs its links
        else:
            with watch(_make_room(str(wanted), model)) as report:
                if model.entry and model.missing_bytes() == model.size >= PREVIEW_BYTES:
                    waiting_out_limits(_check_headers, str(wanted), model, check)
                _save_all(model, report)
    return model.snapshot / model.entry


def download_file(repository: str, name: str, watch: Watch) -> None:
    """Fetch one file. `main` is not moved, so that a model of the repository is still found."""
    with explaining_failures(repository, cache.cache_folder(), cache.cache_variable()):
        found = waiting_out_limits(find_file_on_hub, repository, name)
        with watch(_make_room(f"{repository}/{name}", found)) as report:
            waiting_out_limits(save, found.files[0], report)


def _make_room(name: str, model: RemoteModel) -> Download:
    for file in model.files:
        drop_outdated_parts(file)
    blobs = cache.repository_folder(model.repository).absolute() / "blobs"
    free = shutil.disk_usage(next(path for path in (blobs, *blobs.parents) if path.exists())).free
    if (missing := model.missing_bytes()) > free:
        raise ModelError(
            f"{name} needs {_amount(missing)} more, and the drive of {cache.cache_folder()} has "
            f"{_amount(free)} free; make room (see `ouzel list` and `ouzel rm`), "
            f"or set {cache.cache_variable()} to a folder on another drive"
        )
    return Download(name, model.size, missing, free)


def _check_headers(name: str, model: RemoteModel, check: Check) -> None:
    with tempfile.TemporaryDirectory(prefix="ouzel-") as folder, suppress(RangeIgnoredError):
        own = [file for file in model.files if file is not model.tower]
        check(open_stubs(name, fetch_stubs(replace(model, files=own), Path(folder))))


def _save_all(model: RemoteModel, report: Report) -> None:
    others_bytes = 0

    def report_file(saved_bytes: int, activity: str) -> None:
        report(others_bytes + saved_bytes, activity)

    if model.entry and len(model.gguf_entries) > 1:
        with suppress(OSError):  # a cache that is read-only may hold the whole model
            _write(cache.listing_path(model.snapshot), "\n".join(model.gguf_entries))
    for file in model.files:
        others_bytes = sum(other.saved_bytes() for other in model.files if other is not file)
        waiting_out_limits(save, file, report_file)
    if not model.entry:
        for name in set(cache.TOKENIZER_FILES) - {file.file_name for file in model.files}:
            _write(cache.absence_mark(model.snapshot, name), "")
    if not (tag := cache.cache_folder() / "CACHEDIR.TAG").exists():
        with suppress(OSError):
            tag.write_text(_CACHE_SIGNATURE)
    # Last, so that an update that is cut short leaves the earlier version in use.
    _write(cache.repository_folder(model.repository) / "refs/main", model.commit)


def _write(path: Path, text: str) -> None:
    if not path.is_file() or path.read_bytes() != text.encode():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def _amount(nbytes: int) -> str:
    """A size with two decimals, so that the space needed does not look like the space free."""
    return f"{nbytes / 2**30:,.2f} GiB" if nbytes >= 1 << 30 else f"{nbytes / 2**20:,.2f} MiB"
