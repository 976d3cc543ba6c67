"""A GGUF model on disk: one file, or parts named like `tiny-00002-of-00003.gguf`."""

import re
from collections.abc import Sequence
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.formats.checkpoint import Checkpoint
from ouzel.formats.engram_file import check_table, find_table
from ouzel.formats.gguf import GgufFile, parse_gguf
from ouzel.formats.gguf_scales import join_factors
from ouzel.formats.problems import by_name
from ouzel.formats.source import LocalFile, required_file

_PART_NAME = re.compile(r"(?P<stem>.*)-(?P<number>\d{5})-of-(?P<count>\d{5})(?P<suffix>\.\w+)?")
# Files that come with a model. With a weight type in its name, X-Q4_K_M-imatrix.gguf is a model.
_EXTRA = re.compile(
    r"mmproj|^(mtp|dflash|dspark|eagle3)-"
    r"|^imatrix|\.imatrix\.gguf$|^(?!.*[-_.][it]?q\d).*[-_.]imatrix"
)


def part_names(name: str) -> list[str]:
    """The names of all parts, in order, given any one. A whole file is its own only part."""
    match = _PART_NAME.fullmatch(name)
    if not match or not 1 <= int(match["number"]) <= int(match["count"]):
        return [name]
    stem, count, suffix = match["stem"], int(match["count"]), match["suffix"] or ""
    return [f"{stem}-{number:05}-of-{count:05}{suffix}" for number in range(1, count + 1)]


def is_model_name(name: str) -> bool:
    """False for a vision tower, an importance matrix, a draft head or macOS's files."""
    name = name.rpartition("/")[2].lower()
    return name.isprintable() and not name.startswith(".") and not _EXTRA.search(name)


def open_gguf(path: Path) -> Checkpoint:
    """Open a model, given any of its parts."""
    given = parse_gguf(LocalFile(path))
    # Merging parts leaves a count of 0 behind.
    count = given.integer("split.count", 0)
    # In a download cache the parts are links to blobs, so a link's own name comes first.
    named = path
    while count > 1 and len(part_names(named.name)) != count and named.is_symlink():
        named = named.parent / named.readlink()
    parts = _open_parts(named, given) if count > 1 else [given]
    table = find_table(named, parts)
    return join_parts(str(path), parts, parse_gguf(LocalFile(table)) if table else None)


def join_parts(name: str, parts: Sequence[GgufFile], table: GgufFile | None = None) -> Checkpoint:
    """Make one model of all its parts, in order, wherever they lie."""
    if max(len(parts), parts[0].integer("split.count", 0)) > 1:
        is_table_last = table and parts[0].integer("split.count", 0) == len(parts) + 1
        _check_parts(name, parts, 1 if is_table_last else 0)
    if table:
        check_table(name, parts[0], table)
    tensors = by_name(tensor for part in (*parts, table) if part for tensor in part.tensors)
    metadata = parts[0].metadata
    return Checkpoint(name, "gguf", metadata, join_factors(name, tensors, metadata))


def _open_parts(path: Path, given: GgufFile) -> list[GgufFile]:
    count = given.integer("split.count", 0)
    names = part_names(path.name)
    if len(names) != count:
        raise ModelError(
            f"{given.source.name} is one of {count} parts, and the others cannot be found from "
            f"its name; keep them in one folder, named like NAME-00001-of-{count:05}.gguf"
        )
    remedy = "download every part of the model into that folder"
    parts: list[GgufFile] = []
    for own in map(path.with_name, names):
        if len(parts) == count - 1 and not own.exists() and find_table(path, parts):
            break  # which stands for the last part
        parts.append(given if own == path else parse_gguf(required_file(own, remedy)))
    return parts


def _check_parts(name: str, parts: Sequence[GgufFile], tables: int) -> None:
    """`tables` counts the parts after these, which have one tensor each."""
    count = len(parts) + tables
    for index, part in enumerate(parts):
        if (part.integer("split.no", index), part.integer("split.count", 0)) != (index, count):
            raise ModelError(
                f"{part.source.name} is not part {index + 1} of {count}; download it again"
            )

    found = sum(len(part.tensors) for part in parts) + tables
    if (expected := parts[0].integer("split.tensors.count", found)) != found:
        raise ModelError(
            f"the parts of {name} hold {found} tensors, not {expected}; "
            "download them all again from one release"
        )
