"""Which of a repository's files make up the model that was asked for."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ouzel.errors import ModelError, quote
from ouzel.formats import Source
from ouzel.formats.gguf_splits import is_model_name, part_names
from ouzel.formats.safetensors_folder import (
    COMPANIONS,
    CONFIG,
    INDEX,
    WEIGHTS,
    optional_files,
    read_index,
    replacing_shards,
)
from ouzel.hub.tags import GGUF_ENDING, shortest_tag, tagged

DEFAULT_TAG = "Q4_K_M"

_COMPANION = re.compile(r"(^|/)(mtp|dflash|dspark|eagle3)/", re.IGNORECASE)  # a draft head's folder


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
        weight_map = read_index(source_of(INDEX))
        optional = optional_files(weight_map)  # first, since a model is whole without them
        indexed = [
            *sorted(optional.intersection(names)),
            *sorted({*weight_map.values()} - optional),
        ]
        weights = [INDEX, *(replacing_shards(indexed, names) or indexed)]
    return Selection([CONFIG, *(name for name in COMPANIONS if name in names), *weights], entry="")


def gguf_models(names: Collection[str]) -> dict[str, list[str]]:
    """Each model's parts, by its name without the part number and the suffix."""
    return {
        GGUF_ENDING.sub("", name): part_names(name)
        for name in sorted(names)
        if GGUF_ENDING.search(name) and is_model_name(name) and _stays_inside(name)
        if not _COMPANION.search(name)
    }


def _select_gguf(repository: str, tag: str | None, models: dict[str, list[str]]) -> list[str]:
    wanted = tag or DEFAULT_TAG
    matches = list(models) if tag is None and len(models) == 1 else tagged(models, wanted)
    matches = matches or tagged(models, f"UD-{wanted}")  # Unsloth's
    if len(matches) == 1:
        return models[matches[0]]
    choices = ", ".join(map(quote, sorted(shortest_tag(models, stem) for stem in models)))
    raise ModelError(
        f"{repository} has {'several models' if matches else 'no model'} tagged {wanted}; "
        f"write {repository}:TAG with one of {choices}"
    )


def _stays_inside(name: str) -> bool:
    """Whether a name stays inside its folder on any system.

    Windows takes a colon for a drive, and drops the dots and spaces that end a part.
    """
    if not name.isprintable() or "\\" in name or ":" in name:
        return False
    return all(part.strip(". ") for part in name.split("/"))
