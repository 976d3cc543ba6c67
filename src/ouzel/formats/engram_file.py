"""DeepSeek V4.1's Engram table in a GGUF file of its own, which several quantizations share.

The model's parts may count it as their last one, though it does not have that part's name.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ouzel.errors import ModelError, OuzelError, quote
from ouzel.formats.gguf import GgufFile, parse_gguf
from ouzel.formats.source import LocalFile, Source

# With a weight type before the word, X-Q2_K-Engram-Q8_0.gguf is a model.
_NAME = re.compile(r"(?!.*[-_.][it]?q\d.*engram)(?P<model>(.*-)?)engram-\w+\.gguf", re.IGNORECASE)
_TENSOR = re.compile(r"per_layer_token_embd\.weight|blk\.\d+\.engram_embd\.weight")
_FILE_KEY, _SOURCE_KEY = "deepseek41.engram.file", "deepseek41.engram.source"
_LAYER_KEYS = ("deepseek41.ple.layers", "deepseek41.engram.layer_ids")


def is_table_name(name: str) -> bool:
    return _NAME.fullmatch(Path(name).name) is not None


def is_table(name: str, source_of: Callable[[str], Source]) -> bool:
    """Going by its tensors, since a model may have such a name. A damaged file counts as one."""
    if not is_table_name(name):
        return False
    try:
        tensors = [tensor.name for tensor in parse_gguf(source_of(name)).tensors]
    except (OuzelError, OSError):
        return True
    return any(map(_TENSOR.fullmatch, tensors)) and "token_embd.weight" not in tensors


def table_name_for(model: str, names: Iterable[str]) -> str | None:
    """Of a repository's files, the table whose name begins as the model's does."""
    for name in sorted(names):
        found = _NAME.fullmatch(name.rpartition("/")[2])
        if found and found["model"] and model.rpartition("/")[2].startswith(found["model"]):
            return name
    return None


def find_table(path: Path, parts: Sequence[GgufFile]) -> Path | None:
    """If the parts lack their table, the one in the model's folder or in the folder above."""
    metadata, tensors = parts[0].metadata, (t for part in parts for t in part.tensors)
    if metadata.keys().isdisjoint(_LAYER_KEYS) or any(_TENSOR.fullmatch(t.name) for t in tensors):
        return None
    folders = (path.parent, path.absolute().parent.parent)
    paths = (one for folder in folders for one in sorted(folder.glob("*.gguf")))
    found = [one for one in paths if is_table(str(one), lambda name: LocalFile(Path(name)))]
    named = [one for one in found if one.name == metadata.get(_FILE_KEY)]
    return next(iter(named or found), None)


def check_table(name: str, model: GgufFile, table: GgufFile) -> None:
    """Releases of one shape have different tables. Only some files say which they come from."""
    sources = [file.metadata.get(_SOURCE_KEY) for file in (model, table)]
    if all(sources) and sources[0] != sources[1]:
        raise ModelError(
            f"{table.source.name} is the Engram table of the release {quote(sources[1])}, and "
            f"{name} is of {quote(sources[0])}; download both from one release"
        )
