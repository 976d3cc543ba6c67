"""Fetching as much of each file as its parser asks for, by range requests."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ouzel.formats import LocalFile, drop_from_page_cache
from ouzel.formats.documents import read_bytes
from ouzel.formats.gguf import parse_gguf
from ouzel.formats.safetensors import parse_safetensors
from ouzel.formats.safetensors_folder import COMPANIONS, CONFIG, INDEX
from ouzel.hub.failures import explaining_failures, waiting_out_limits
from ouzel.hub.headers import ModelHeaders, Stub, open_stubs
from ouzel.hub.ids import HubId
from ouzel.hub.remote import PARALLEL_REQUESTS, RemoteModel, find_on_hub
from ouzel.hub.remote_file import RemoteFile

# What the first request asks for. GGUF's parser reads a mebibyte at a time.
_GGUF_FIRST_BYTES = 1 << 20
_SAFETENSORS_FIRST_BYTES = 64 << 10
_MOST_AHEAD_BYTES = 4 << 20


@contextmanager
def hub_headers(name: str, wanted: HubId) -> Iterator[ModelHeaders]:
    """The headers of a model on the hub, in a temporary folder that lasts for the block."""
    with tempfile.TemporaryDirectory(prefix="ouzel-") as folder:
        with explaining_failures(wanted.repository, Path(folder).parent, "TMPDIR"):
            model = waiting_out_limits(find_on_hub, wanted)
            stubs = waiting_out_limits(fetch_stubs, model, Path(folder))
        open_tower = None
        if tower := model.tower:
            stub = stubs.pop(tower.file_name)
            open_tower = partial(open_stubs, tower.name, {tower.file_name: stub})
        yield ModelHeaders(
            name,
            partial(open_stubs, name, stubs),
            model.missing_bytes(),
            open_tower=open_tower,
            lacks_tower=bool(model.entry) and not tower,
        )


def fetch_stubs(model: RemoteModel, folder: Path) -> dict[str, Stub]:
    """Keep the headers and the small files in `folder`, under numbers in place of their names."""

    def fetch(number: int, file: RemoteFile) -> Stub:
        path = folder / str(number)
        if file.is_cached():
            path = file.cached_path
        elif file.file_name in (CONFIG, *COMPANIONS):
            read_bytes(_Start(file, path, 0))
        elif model.entry:
            parse_gguf(_Start(file, path, _GGUF_FIRST_BYTES))
        else:
            parse_safetensors(_Start(file, path, _SAFETENSORS_FIRST_BYTES))
        return Stub(file.name, file.size, LocalFile(path))

    files = {file.file_name: file for file in model.files if file.file_name != INDEX}
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return dict(zip(files, pool.map(fetch, range(len(files)), files.values()), strict=True))


class _Start:
    """A source that saves the start of a remote file, and lengthens it as reads go past its end."""

    def __init__(self, file: RemoteFile, path: Path, first_bytes: int) -> None:
        self.name, self.size = file.name, file.size
        self._file, self._path = file, path
        self._first_bytes = first_bytes
        self._saved_bytes = 0
        path.write_bytes(b"")

    def read(self, offset: int, length: int) -> bytes:
        if offset + length > self._saved_bytes:
            ahead = min(self._saved_bytes, _MOST_AHEAD_BYTES)
            stop = max(offset + length, self._saved_bytes + ahead, self._first_bytes)
            self._extend(min(stop, self.size))
        return LocalFile(self._path).read(offset, length)

    def _extend(self, stop: int) -> None:
        with self._path.open("ab") as saved:
            saved.writelines(self._file.chunks(self._saved_bytes, stop))
            saved.flush()
            drop_from_page_cache(saved.fileno())
        self._saved_bytes = stop
