"""Which of a repository's mmproj files holds a GGUF model's vision tower."""

import re
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

from ouzel.errors import ModelError
from ouzel.formats.gguf import parse_gguf
from ouzel.formats.gguf_splits import join_parts
from ouzel.hub.failures import RangeIgnoredError
from ouzel.hub.remote_file import RemoteFile
from ouzel.hub.selection import mmproj_names, weight_type

PROJECTORS = ("gemma4v", "qwen3vl_merger", "idefics3")  # of the towers in `models`
_TYPES = ("BF16", "F16", "Q8_0", "F32")  # the best first: towers are trained in BF16
_NO_NAME = re.compile(r"mmproj|model|gguf|ud|[it]?q\d\w*|b?f\d\d|mxfp4\w*|\d{5}|of")


def find_tower(
    entry: str, names: Collection[str], describe: Callable[[str], RemoteFile]
) -> RemoteFile | None:
    """The file that is named most like the model `entry`, if Ouzel can run its kind of tower."""
    model = PurePosixPath(entry)
    own = _words(model.name)
    # Loading looks in these folders, and the second only if the first is named for a type.
    folders = [model.parent, *([] if _words(model.parent.name) else [model.parent.parent])]

    def rank(file: RemoteFile) -> tuple[object, ...]:
        path, kind = PurePosixPath(file.file_name), weight_type(file.file_name)
        words, order = _words(path.name), _TYPES.index(kind) if kind in _TYPES else len(_TYPES)
        return (
            not words <= own,
            path.parent != model.parent,
            -len(words),
            not file.is_cached(),
            order,
        )

    near = [name for name in mmproj_names(names) if PurePosixPath(name).parent in folders]
    return next(filter(_is_known, sorted(map(describe, near), key=rank)), None)


def _is_known(file: RemoteFile) -> bool:
    """Going by its header. It may be for audio, or for a family whose tower is not supported."""
    try:
        keys = join_parts(file.name, [parse_gguf(file.nearest_copy())]).metadata
        return keys.get("clip.vision.projector_type", keys.get("clip.projector_type")) in PROJECTORS
    except RangeIgnoredError:  # the server sends only whole files
        return True
    except ModelError:
        return False


def _words(name: str) -> set[str]:
    """The words of a name that tell one model from another."""
    return {word for word in re.findall(r"\w+", name.lower()) if not _NO_NAME.fullmatch(word)}
