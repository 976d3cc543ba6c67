"""What a model's name stands for: something on this machine, or something on the hub."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.hub.cache import find_cached

_WORD = r"\w(?:[\w.-]{0,94}\w)?"
_HUB_ID = re.compile(rf"(?P<repository>{_WORD}/{_WORD})(?::(?P<tag>\w[\w./+-]*))?", re.ASCII)
_FILE_SUFFIXES = (".gguf", ".safetensors", ".json", ".bin")


@dataclass(frozen=True)
class HubId:
    repository: str
    tag: str | None

    def __str__(self) -> str:
        return f"{self.repository}:{self.tag}" if self.tag else self.repository


def resolve(model: str | os.PathLike[str]) -> Path | HubId:
    """Where the model lies, or else what to download. The network is not used."""
    text = os.fspath(model)
    path = os.path.expanduser(text)  # noqa: PTH111 (pathlib raises for an unknown user)
    if os.path.lexists(path):
        return Path(path)
    if not isinstance(model, str) or not (wanted := parse_id(text)):
        raise ModelError(
            f"there is no file or folder {text!r}; "
            "give a GGUF file, a checkpoint folder, or a Hugging Face id like ORG/NAME[:QUANT]"
        )
    return find_cached(wanted.repository, wanted.tag) or wanted


def parse_id(text: str) -> HubId | None:
    # A mistyped path must not be sent to the hub.
    if text.lower().endswith(_FILE_SUFFIXES) or "--" in text or ".." in text:
        return None
    match = _HUB_ID.fullmatch(text)
    return HubId(match["repository"], match["tag"]) if match else None
