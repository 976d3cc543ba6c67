"""From what the user typed to a path that `open_checkpoint` takes."""

import os
from collections.abc import Callable
from pathlib import Path

from ouzel.formats import Checkpoint
from ouzel.hub.naming import resolve


def locate(
    model: str | os.PathLike[str], check: Callable[[Checkpoint], None] = lambda _: None
) -> Path:
    """Find a path, or a Hugging Face id `ORG/NAME[:QUANT]`, downloading what is not cached.

    `check` gets a folder's config, without tensors, and may refuse it before gigabytes are fetched.
    """
    found = resolve(model)
    if isinstance(found, Path):
        return found

    # The hub's client takes over 20 MB of the budget, so a cached model never imports it.
    from ouzel.hub.download import download

    return download(found.repository, found.tag, check)
