"""The names of models on the hub: `ORG/NAME[:QUANT]`, and the short names that stand for some."""

import difflib
import re
from dataclasses import dataclass, replace
from urllib.parse import parse_qs, unquote

from ouzel.errors import ModelError
from ouzel.hub.catalog import RELEASES

_WORD = r"\w(?:[\w.-]{0,94}\w)?"
_ID = re.compile(rf"(?P<name>{_WORD}(?:/{_WORD})?)(?::(?P<tag>\w[\w./+-]*))?", re.ASCII)
_ADDRESS = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/(?P<id>[^/?#]+/[^/?#]+)"
    r"(?:/(?P<view>tree|blob|resolve|raw)/(?P<revision>[^/?#]+)(?:/(?P<path>[^?#]*?))?)?"
    r"/?(?:\?(?P<query>[^#]*))?(?:#.*)?"
)
FILE_SUFFIXES = (".gguf", ".safetensors", ".json", ".bin")
_LEAST_LIKENESS = 0.75


@dataclass(frozen=True)
class HubId:
    repository: str
    tag: str | None = None

    def __str__(self) -> str:
        return f"{self.repository}:{self.tag}" if self.tag else self.repository


SHORT_NAMES = {name: HubId(*release.id.split(":")) for name, release in RELEASES.items()}


def parse_id(text: str) -> HubId | None:
    if address := _ADDRESS.fullmatch(text):
        return _parse_address(address)
    # A mistyped path must not be sent to the hub.
    is_path = text.partition(":")[0].lower().endswith(FILE_SUFFIXES) or "--" in text or ".." in text
    if is_path or not (match := _ID.fullmatch(text)):
        return None
    if "/" in match["name"]:
        return HubId(match["name"], match["tag"])
    known = SHORT_NAMES.get(match["name"].lower())
    return known and replace(known, tag=match["tag"] or known.tag)


def short_names_like(text: str) -> list[str]:
    """The short names that a mistyped one may mean, whatever its case and its punctuation."""
    # What follows a colon is a size in Ollama's names, and a tag in ours.
    spellings = [typed for typed in map(_letters, (text, text.partition(":")[0])) if len(typed) > 2]
    for typed in spellings:
        completed = [name for name in SHORT_NAMES if _letters(name).startswith(typed)]
        extended = [name for name in SHORT_NAMES if typed.startswith(_letters(name))]
        if like := completed or _closest(typed) or extended:
            return like
    return []


def _letters(text: str) -> str:
    return re.sub(r"[-_:\s]", "", text.lower())


def _closest(typed: str) -> list[str]:
    """The names that are most like it, whole or without their last word, which is often a size."""

    def like(name: str) -> float:
        return difflib.SequenceMatcher(None, typed, _letters(name)).ratio()

    likeness = {name: max(like(name), like(name.rpartition("-")[0])) for name in SHORT_NAMES}
    best = max(*likeness.values(), _LEAST_LIKENESS)
    return [name for name in SHORT_NAMES if likeness[name] == best]


def _parse_address(address: re.Match[str]) -> HubId | None:
    """The model that a page of the hub shows: a repository, a folder of it, or a file."""
    if not address[0].isprintable() or not (model := parse_id(address["id"])):
        return None
    if address["revision"] not in (None, "main"):
        raise ModelError(
            f"{address[0]} is on the revision {address['revision']}, and only main is fetched; "
            "write main there, or get it with `hf download --revision` and give its path"
        )
    shown = parse_qs(address["query"] or "").get("show_file_info")  # the hub's viewer of headers
    path = shown[0] if shown else unquote(address["path"] or "")
    if not path.isprintable():
        return None
    if path.lower().endswith(".gguf"):
        return replace(model, tag=path)
    folder = path if address["view"] == "tree" and not shown else path.rpartition("/")[0]
    return replace(model, tag=f"{folder}/") if folder else model
