"""From a path to a `Checkpoint`: tell which model is meant, and in which format."""

from pathlib import Path

from ouzel.errors import ModelError, OuzelError, quote_some
from ouzel.formats.checkpoint import Checkpoint
from ouzel.formats.engram_file import is_table
from ouzel.formats.gguf import MAGIC
from ouzel.formats.gguf_splits import is_model_name, open_gguf, part_names
from ouzel.formats.problems import first_bytes
from ouzel.formats.safetensors import looks_like_safetensors
from ouzel.formats.safetensors_folder import INDEX, WEIGHTS, open_safetensors
from ouzel.formats.source import LocalFile


def open_checkpoint(path: Path) -> Checkpoint:
    """Open a GGUF file (any part of a split), a safetensors file, or a folder of either."""
    try:
        return _open_folder(path) if path.is_dir() else _open_file(path)
    except OuzelError:
        raise
    except OSError as error:
        raise ModelError(f"cannot open {path}: {error.strerror}; check the path") from None


def _open_file(path: Path) -> Checkpoint:
    start = first_bytes(LocalFile(path))
    # The suffix only decides whose error a file gets that is in neither format.
    is_safetensors = looks_like_safetensors(start) or path.suffix == ".safetensors"
    if is_safetensors and not start.startswith(MAGIC):
        return open_safetensors(path.parent, path.name)
    return open_gguf(path)


def _open_folder(folder: Path) -> Checkpoint:
    names = sorted(path.name for path in folder.iterdir() if is_model_name(path.name))
    if WEIGHTS in names or INDEX in names:
        return open_safetensors(folder)

    names = [name for name in names if not is_table(name, lambda own: LocalFile(folder / own))]
    files = [name for name in names if _is_gguf(folder / name)]
    files = files or [name for name in names if name.endswith(".safetensors")]
    models = sorted({part_names(name)[0]: name for name in reversed(files)}.values())
    if not models:
        raise ModelError(
            f"{folder} holds no GGUF or safetensors file; give a model in one of those formats"
        )
    if len(models) > 1:
        raise ModelError(f"{folder} holds several models ({quote_some(models)}); give one of them")
    return _open_file(folder / models[0])


def _is_gguf(path: Path) -> bool:
    if path.suffix.lower() == ".gguf":  # even when broken, so that opening it says what is wrong
        return not path.is_dir()
    try:
        return first_bytes(LocalFile(path)).startswith(MAGIC)
    except OuzelError:
        return False
