"""Which of a repository's files make up the model that was asked for.

A tag, such as `Q4_K_M` or `smol-IQ2_XS`, picks among GGUF models. Each of those goes by its stem:
its path in the repository, without the part number and the suffix.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ouzel.errors import ModelError, quote
from ouzel.formats import Source
from ouzel.formats.engram_file import is_table, is_table_name, table_name_for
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

DEFAULT_TAG = "Q4_K_M"
GGUF_ENDING = re.compile(r"(-\d{5}-of-\d{5})?\.gguf$", re.IGNORECASE)

_COMPANION = re.compile(r"(^|/)(mtp|dflash|dspark|eagle3)/", re.IGNORECASE)  # a draft head's folder
_TYPE = re.compile(
    r"(?<![a-z0-9])(?:UD-)?(?:[IT]?Q\d|BF16|FP?16|FP?32|MXFP\d|NVFP\d)\w*", re.IGNORECASE
)
_WORD = re.compile(r"[^-./]+")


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

    models = gguf_models(names, source_of)
    if not models and tag:
        raise ModelError(f"{repository} has no GGUF files; leave out :{tag}")
    if not models:
        raise ModelError(f"{repository} has no {WEIGHTS} or GGUF files; give one that has")
    parts = _select_gguf(repository, tag, models)
    if table_name_for(parts[0], parts[1:]):  # only the first part can then show that all are here
        return Selection([*parts[1:], parts[0]], entry=parts[0])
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


def gguf_models(names: Collection[str], source_of: Callable[[str], Source]) -> dict[str, list[str]]:
    """Each model's files, by its name without the part number and the suffix.

    A file is read only if it is named like an Engram table, and no other model is there to own it.
    """
    found = [
        name
        for name in sorted(names)
        if GGUF_ENDING.search(name) and is_model_name(name) and _stays_inside(name)
        if not _COMPANION.search(name)
    ]
    tables = list(filter(is_table_name, found))
    if tables == found and not all(is_table(name, source_of) for name in tables):
        tables = []

    def files(name: str) -> list[str]:
        *others, last = parts = part_names(name)
        if table := table_name_for(name, tables):  # which may stand for the last part
            return [*(parts if last in names else others), table]
        return parts

    return {GGUF_ENDING.sub("", name): files(name) for name in found if name not in tables}


def mmproj_names(names: Collection[str]) -> list[str]:
    """The GGUF files that may hold a vision tower."""
    return sorted(n for n in names if re.search(r"(?i:mmproj)[^/]*\.gguf$", n) and _stays_inside(n))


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


def tagged(stems: Collection[str], tag: str) -> list[str]:
    """The models that a tag may mean. It is a file, a folder, or a type with words around it."""
    name = GGUF_ENDING.sub("", tag).upper()
    exact = [stem for stem in stems if stem.upper() == name]
    if exact or GGUF_ENDING.search(tag):
        return exact or [stem for stem in stems if stem.upper().endswith(f"/{name}")]
    if tag.endswith("/"):
        return _plainest([stem for stem in stems if stem.upper().startswith(name)])
    words = re.compile(rf"(?<![a-z0-9]){re.escape(tag)}(?![a-z0-9])", re.IGNORECASE)
    return _plainest([s for s in stems if weight_type(s) == weight_type(tag) and words.search(s)])


def shortest_tag(stems: Collection[str], stem: str) -> str:
    """The tag that picks `stem`: its type, or else as much of its end as tells it from the rest."""
    types = list(_TYPE.finditer(stem))
    starts = [word.start() for word in _WORD.finditer(stem) if types]
    endings = [stem[start:] for start in reversed(starts) if start <= types[-1].start()]
    return next((t for t in (weight_type(stem), *endings) if tagged(stems, t) == [stem]), stem)


def weight_type(name: str) -> str:
    """The last type that a name mentions, in capitals. A name without one stands for itself."""
    return str((_TYPE.findall(name) or [name])[-1].upper())


def _plainest(stems: list[str]) -> list[str]:
    """The stem that all the others extend, as `X-Q8_0-MTP` extends `X-Q8_0`; or else all."""
    words = {stem: set(_WORD.findall(stem.upper())) for stem in stems}
    plain = [s for s in stems if all(words[s] < words[other] for other in stems if other != s)]
    return plain or stems
