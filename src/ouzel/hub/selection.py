"""Which of a repository's files make up the model that was asked for."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ouzel.errors import ModelError
from ouzel.formats import Source, quote
from ouzel.formats.gguf_splits import is_model_name, part_names
from ouzel.formats.safetensors_folder import (
    COMPANIONS,
    CONFIG,
    INDEX,
    WEIGHTS,
    read_index,
    replacing_shards,
)

DEFAULT_TAG = "Q4_K_M"

_TAG = re.compile(
    r"(?<![a-z0-9])(?:UD-)?(?:[IT]?Q\d|BF16|FP?16|FP?32|MXFP\d|NVFP\d)\w*", re.IGNORECASE
)
GGUF_ENDING = re.compile(r"(-\d{5}-of-\d{5})?\.gguf$", re.IGNORECASE)


@dataclass(frozen=True)
class Selection:
    # Weights come last, so that a download that has them has everything.
    files: list[str]
    entry: str  # what to open: a GGUF model's first part, or "" for the folder


def select(
    repository: str, tag: str | None, names: Collection[str], source_of: Callable[[str], Source]
) -> Selection:
    """Choose among the files `names`. `source_of` gives one that has to be read."""
    if tag is None and (WEIGHTS in names or INDEX in names):
        return _select_safetensors(repository, names, source_of)

    models = gguf_models(names)
    if not models and tag:
        raise ModelError(f"{repository} has no GGUF files; leave out :{tag}")
    if not models:
        raise ModelError(f"{repository} has no {WEIGHTS} or GGUF files; give one that has")
    parts = _select_gguf(repository, tag, models)
    return Selection(parts, entry=parts[0])


def _select_safetensors(
    repository: str, names: Collection[str], source_of: Callable[[str], Source]
) -> Selection:
    if CONFIG not in names:
        raise ModelError(f"{repository} has no {CONFIG}; give a repository with a whole model")
    if WEIGHTS in names:
        weights = [WEIGHTS]
    else:
        indexed = sorted(set(read_index(source_of(INDEX)).values()))
        weights = [INDEX, *(replacing_shards(indexed, names) or indexed)]
    return Selection([CONFIG, *(name for name in COMPANIONS if name in names), *weights], entry="")


def gguf_models(names: Collection[str]) -> dict[str, list[str]]:
    """Each model's parts, by its name without the part number and the suffix."""
    return {
        GGUF_ENDING.sub("", name): part_names(name)
        for name in sorted(names)
        if GGUF_ENDING.search(name) and is_model_name(name) and _stays_inside(name)
    }


def distinct_tags(stems: Collection[str]) -> dict[str, str]:
    """The tag that picks each model. Where models share one, their whole names tell them apart."""
    uses = Counter(map(_tag_of, stems))
    return {stem: _tag_of(stem) if uses[_tag_of(stem)] == 1 else stem for stem in stems}


def tagged(stems: Collection[str], tag: str) -> list[str]:
    return [stem for stem in stems if tag.upper() in (_tag_of(stem), stem.upper())]


def _tag_of(stem: str) -> str:
    return str((_TAG.findall(stem) or [stem])[-1].upper())


def _select_gguf(repository: str, tag: str | None, models: dict[str, list[str]]) -> list[str]:
    wanted = (tag or DEFAULT_TAG).upper()
    matches = list(models) if tag is None and len(models) == 1 else tagged(models, wanted)
    matches = matches or tagged(models, f"UD-{wanted}")  # Unsloth's
    if len(matches) == 1:
        return models[matches[0]]
    choices = ", ".join(map(quote, sorted(distinct_tags(models).values())))
    raise ModelError(
        f"{repository} has {'several models' if matches else 'no model'} tagged {wanted}; "
        f"write {repository}:TAG with one of {choices}"
    )


def _stays_inside(name: str) -> bool:
    """On any system: Windows takes a colon for a drive, and drops a part's last dots and spaces."""
    if not name.isprintable() or "\\" in name or ":" in name:
        return False
    return all(part.strip(". ") for part in name.split("/"))
