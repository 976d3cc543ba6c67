"""A model's headers without its weights: enough to say what it needs before it is downloaded."""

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
class ModelHeaders:
    """A local model, or a remote one's headers. It can be pickled, and opens offline."""

    name: str
    download_bytes: int  # still to fetch
    _files: Path | Stubs

    @property
    def path(self) -> Path | None:
        """Where the model lies, if it is on this machine."""
        return self._files if isinstance(self._files, Path) else None

    def open(self) -> Checkpoint:
        """Open the model. Weights that are not on this machine read as filler."""
        if isinstance(self._files, Path):
            return open_checkpoint(self._files)
        return self._files.open(self.name)


@contextmanager
def model_headers(model: str | os.PathLike[str]) -> Iterator[ModelHeaders]:
    """Find a model. From the hub, only headers and small files are fetched, and none is kept."""
    found = resolve(model)
    if isinstance(found, Path):
        yield ModelHeaders(os.fspath(model), 0, found)
        return

    from ouzel.hub.failures import explaining_failures
    from ouzel.hub.rate_limits import waiting_out_limits
    from ouzel.hub.remote import find_on_hub
    from ouzel.hub.remote_headers import fetch_stubs

    with tempfile.TemporaryDirectory(prefix="ouzel-") as folder:
        with explaining_failures(found.repository, Path(folder).parent, "TMPDIR"):
            remote = waiting_out_limits(lambda: find_on_hub(found))
            stubs = waiting_out_limits(lambda: fetch_stubs(remote, Path(folder)))
        yield ModelHeaders(os.fspath(model), remote.missing_bytes(), stubs)
