"""llama.cpp's own cache. Its newer releases download into the Hugging Face cache instead."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ouzel.hub.programs.folders import home, models_under
from ouzel.hub.stored import StoredModel

PREFIX, SOURCE = "llama.cpp:", "llama.cpp"


def models() -> Iterator[StoredModel]:
    root = Path(os.environ.get("LLAMA_CACHE") or _system_cache() / "llama.cpp")
    return models_under(root, PREFIX, SOURCE)


def _system_cache() -> Path:
    if sys.platform == "darwin":
        folder = home() / "Library/Caches"
    elif sys.platform == "win32":
        folder = Path(os.environ.get("LOCALAPPDATA") or home() / "AppData/Local")
    else:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or home() / ".cache")
    return folder
