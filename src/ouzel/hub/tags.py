"""The tags that pick among a repository's GGUF models, such as `Q4_K_M` or `smol-IQ2_XS`.

A model goes by its stem: its path in the repository, without the part number and the suffix.
"""

import re
from collections.abc import Collection

GGUF_ENDING = re.compile(r"(-\d{5}-of-\d{5})?\.gguf$", re.IGNORECASE)

_TYPE = re.compile(
    r"(?<![a-z0-9])(?:UD-)?(?:[IT]?Q\d|BF16|FP?16|FP?32|MXFP\d|NVFP\d)\w*", re.IGNORECASE
)
_WORD = re.compile(r"[^-./]+")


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
