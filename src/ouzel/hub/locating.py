"""From what the user typed to a path that `open_checkpoint` takes."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint
from ouzel.hub.cache import find_cached

_WORD = r"\w(?:[\w.-]{0,94}\w)?"
_HUB_ID = re.compile(rf"(?P<repository>{_WORD}/{_WORD})(?::(?P<tag>\w[\w./+-]*))?", re.ASCII)
_FILE_SUFFIXES = (".gguf", ".safetensors", ".json", ".bin")


def locate(
    model: str | os.PathLike[str], check: Callable[[Checkpoint], None] = lambda _: None
) -> Path:
    """Find a path, or a Hugging Face id `ORG/NAME[:QUANT]`, downloading what is not cached.

    `check` gets a folder's config, without tensors, and may refuse it before gigabytes are fetched.
    """
    text = os.fspath(model)
    path = os.path.expanduser(text)  # noqa: PTH111 (pathlib raises for an unknown user)
    if os.path.lexists(path):
        return Path(path)

    # A mistyped path must not be sent to the hub.
    is_path = not isinstance(model, str) or text.lower().endswith(_FILE_SUFFIXES)
    match = None if is_path or "--" in text or ".." in text else _HUB_ID.fullmatch(text)
    if not match:
        raise ModelError(
            f"there is no file or folder {text!r}; "
            "give a GGUF file, a checkpoint folder, or a Hugging Face id like ORG/NAME[:QUANT]"
        )
    if cached := find_cached(match["repository"], match["tag"]):
        return cached

    # The hub's client takes over 20 MB of the budget, so a cached model never imports it.
    from ouzel.hub.download import download

    return download(match["repository"], match["tag"], check)
