"""A model without its weights: enough to say what it needs before it is downloaded."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ouzel.formats import Checkpoint, open_checkpoint
from ouzel.hub.naming import resolve
from ouzel.hub.stubs import Stubs


@dataclass(frozen=True)
class Outline:
    """It can be pickled, and opens without the network and without the hub's client."""

    name: str
    download_bytes: int  # still to fetch
    _files: Path | Stubs

    @property
    def path(self) -> Path | None:
        """Where the model lies, if it is on this machine."""
        return self._files if isinstance(self._files, Path) else None

    def open(self) -> Checkpoint:
        """Weights that are not on this machine read as filler."""
        if isinstance(self._files, Path):
            return open_checkpoint(self._files)
        return self._files.open(self.name)


@contextmanager
def outline(model: str | os.PathLike[str]) -> Iterator[Outline]:
    """Of a model on the hub, only headers and small files are fetched, and none is kept."""
    found = resolve(model)
    if isinstance(found, Path):
        yield Outline(os.fspath(model), 0, found)
        return

    from ouzel.hub.failures import explaining
    from ouzel.hub.headers import fetch_stubs
    from ouzel.hub.rate_limits import patiently
    from ouzel.hub.remote import find_on_hub

    with tempfile.TemporaryDirectory(prefix="ouzel-") as folder:
        with explaining(found.repository, Path(folder).parent, "TMPDIR"):
            remote = patiently(lambda: find_on_hub(found))
            stubs = patiently(lambda: fetch_stubs(remote, Path(folder)))
        yield Outline(os.fspath(model), remote.missing_bytes(), stubs)
