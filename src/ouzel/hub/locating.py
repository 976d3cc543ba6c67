"""From what the user typed to a path that `open_checkpoint` takes."""

import os
from collections.abc import Callable
from pathlib import Path

from ouzel.formats import Checkpoint
from ouzel.hub.naming import interpret, resolve
from ouzel.hub.progress import Watch, plain_bar

Check = Callable[[Checkpoint], None]


def locate(
    model: str | os.PathLike[str], check: Check = lambda _: None, watch: Watch = plain_bar
) -> Path:
    """Find a path, an id, a short name or another program's model, downloading what is not here.

    `check` may refuse a model before gigabytes are fetched. It gets a folder's config without
    tensors, or a large GGUF model's headers.
    """
    found = resolve(model)
    if isinstance(found, Path):
        return found

    # The hub's client takes over 20 MB of the budget, so a cached model never imports it.
    from ouzel.hub.download import download

    return download(found, check, watch)


def pull(model: str, check: Check = lambda _: None, watch: Watch = plain_bar) -> Path:
    """Like `locate`, but a cached model is brought up to date, if the hub can be reached."""
    from ouzel.hub.download import download

    meant = interpret(model)
    return meant if isinstance(meant, Path) else download(meant, check, watch)
