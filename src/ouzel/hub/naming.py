"""What a model's name stands for: something on this machine, or something on the hub."""

import os
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.formats.source import expand_home
from ouzel.hub.cache import find_cached
from ouzel.hub.ids import SHORT_NAMES, HubId, parse_id
from ouzel.hub.programs import find_in_program, program_of, refuse_ollama_variant
from ouzel.hub.tags import GGUF_ENDING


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
    if len(text) > 2 and (meant := [name for name in SHORT_NAMES if name.startswith(text.lower())]):
        raise ModelError(f"there is no file or folder {text!r}; did you mean {' or '.join(meant)}?")
    raise ModelError(
        f"there is no file or folder {text!r}; give a GGUF file, a checkpoint folder, "
        f"a Hugging Face id like ORG/NAME[:QUANT], or one of {', '.join(SHORT_NAMES)}"
    )


def public_name(model: str, path: Path) -> str:
    """The name that clients see: an id as it is, and of a path only the last part."""
    is_id = path != expand_home(model)
    return model if is_id else GGUF_ENDING.sub("", path.absolute().name) or path.name
