"""A model for a command, downloaded if need be."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ouzel.cli.asking import ask, keyboard
from ouzel.errors import ModelError

if TYPE_CHECKING:
    from ouzel.formats import Checkpoint
    from ouzel.hub import Download, Report

LARGE_BYTES = 1 << 30


def fetch(model: str) -> Path:
    """With progress. Before a large download it asks, if anyone is there to answer."""
    from ouzel.hub import locate

    @contextmanager
    def watch(download: "Download") -> Iterator["Report"]:
        from ouzel.cli.download_bar import showing

        if download.missing_bytes >= LARGE_BYTES and not _is_wanted(download):
            raise ModelError(
                f"{model} was not downloaded; `ouzel plan {model}` says how it would run, "
                f"and `ouzel pull {model}` gets it"
            )
        with showing(download) as report:
            yield report

    return locate(model, check_model, watch)


def check_model(checkpoint: "Checkpoint") -> None:
    """Refuse all that can be refused from what is known: the config, and perhaps the tensors."""
    from ouzel.models import check_config, record_model

    if checkpoint.tensors:
        record_model(checkpoint)
    else:
        check_config(checkpoint)


def _is_wanted(download: "Download") -> bool:
    from ouzel.sizes import format_size

    missing, free = format_size(download.missing_bytes), format_size(download.free_bytes)
    rest = "the last " if download.missing_bytes < download.total_bytes else ""
    question = f"Download {rest}{missing} of {download.name}? The drive has {free} free."
    with keyboard() as keys:
        return keys is None or bool(ask(question, keys, default=True))
