"""From what the user typed to a model's path, or to its headers, downloading what is needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.formats import open_checkpoint
from ouzel.formats.source import expand_home
from ouzel.hub.cache import find_cached, find_cached_file
from ouzel.hub.catalog import HEADS, Head
from ouzel.hub.headers import ModelHeaders
from ouzel.hub.ids import FILE_SUFFIXES, SHORT_NAMES, HubId, parse_id, short_names_like
from ouzel.hub.ollama import refuse_ollama_variant
from ouzel.hub.programs import find_in_program, program_of
from ouzel.hub.progress import Check, Watch, plain_bar
from ouzel.hub.selection import GGUF_ENDING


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


def fetch_head(model: str | os.PathLike[str], watch: Watch = plain_bar) -> None:
    """Download the draft head of a short name's model, if it has one that is not here."""
    meant = interpret(model)
    for name, head in HEADS.items():
        repositories = {SHORT_NAMES[name].repository, head.repository}
        if isinstance(meant, HubId) and meant.repository in repositories and not _cached(head):
            from ouzel.hub.download import download, download_file

            if head.file:
                download_file(head.repository, head.file, watch)
            else:
                download(HubId(head.repository), lambda _: None, watch)


def cached_heads(family: str) -> list[Path]:
    return [path for head in HEADS.values() if head.family == family and (path := _cached(head))]


def _cached(head: Head) -> Path | None:
    if head.file:
        return find_cached_file(head.repository, head.file)
    return find_cached(head.repository, None)


@contextmanager
def model_headers(model: str | os.PathLike[str]) -> Iterator[ModelHeaders]:
    """Find a model. From the hub, only headers and small files are fetched, and none is kept."""
    name, found = os.fspath(model), resolve(model)
    if isinstance(found, Path):
        yield ModelHeaders(name, partial(open_checkpoint, found), path=found)
        return

    from ouzel.hub.remote_headers import hub_headers

    with hub_headers(name, found) as headers:
        yield headers


def resolve(model: str | os.PathLike[str]) -> Path | HubId:
    """Where the model lies, or else what to download. The network is not used."""
    meant = interpret(model)
    if isinstance(meant, Path):
        return meant
    return find_cached(meant.repository, meant.tag) or meant


def interpret(model: str | os.PathLike[str]) -> Path | HubId:
    """Like `resolve`, but an id stays one even if it is cached."""
    text = os.fspath(model)
    path = expand_home(text)
    if text and os.path.lexists(path):
        refuse_ollama_variant(path, text)
        return path
    if isinstance(model, str):
        if program_of(text):
            return find_in_program(text)
        if wanted := parse_id(text):
            return wanted
    if not _looks_like_path(text) and (meant := short_names_like(text)):
        raise ModelError(f"there is no file or folder {text!r}; did you mean {' or '.join(meant)}?")
    raise ModelError(
        f"there is no file or folder {text!r}; give a GGUF file, a checkpoint folder, "
        f"a Hugging Face id like ORG/NAME[:QUANT], or one of {', '.join(SHORT_NAMES)}"
    )


def _looks_like_path(text: str) -> bool:
    return "/" in text or os.sep in text or text.lower().endswith(FILE_SUFFIXES)


def public_name(model: str, path: Path) -> str:
    """The name that clients see: an id as it is, and of a path only the last part."""
    is_id = path != expand_home(model)
    return model if is_id else GGUF_ENDING.sub("", path.absolute().name) or path.name
