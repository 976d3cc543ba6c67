"""Finds a command's model, and downloads it if need be."""

from contextlib import AbstractContextManager
from pathlib import Path

from ouzel.cli.asking import ask_if_watched
from ouzel.errors import ModelError
from ouzel.formats import Checkpoint
from ouzel.hub import Download, Report, fetch_head, locate
from ouzel.models import check_config, record_model
from ouzel.sizes import format_size

LARGE_BYTES = 1 << 30


def fetch(model: str, speculate: str = "auto") -> Path:
    """The model's path. A large download asks first, if anyone is there to answer."""

    def watch(download: Download) -> AbstractContextManager[Report]:
        from ouzel.cli.console import showing_download  # a server may never need rich

        if download.missing_bytes >= LARGE_BYTES and not _is_wanted(download):
            raise ModelError(
                f"{model} was not downloaded; `ouzel plan {model}` says how it would run, "
                f"and `ouzel pull {model}` gets it"
            )
        return showing_download(download)

    path = locate(model, check_model, watch)
    if speculate == "head":
        fetch_head(model, watch)
    return path


def check_model(checkpoint: Checkpoint) -> None:
    """Refuse a model that cannot run, going by its config, and by its tensors if they are known."""
    if checkpoint.tensors:
        record_model(checkpoint)
    else:
        check_config(checkpoint)


def _is_wanted(download: Download) -> bool:
    missing, free = format_size(download.missing_bytes), format_size(download.free_bytes)
    rest = "the last " if download.missing_bytes < download.total_bytes else ""
    question = f"Download {rest}{missing} of {download.name}? The drive has {free} free."
    return ask_if_watched(question)
