"""The models that LM Studio, Ollama and llama.cpp have downloaded. They are only ever read."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ouzel.errors import ModelError, OuzelError
from ouzel.formats import LocalFile, read_json, read_text
from ouzel.formats.safetensors_folder import CONFIG
from ouzel.formats.source import expand_home
from ouzel.hub import ollama
from ouzel.hub.cache import cache_folder
from ouzel.hub.contents import StoredModel, total_bytes
from ouzel.hub.ollama import refuse_ollama_variant
from ouzel.hub.selection import gguf_models

# Each program, by the prefix of its models' names.
_PROGRAMS = {"lmstudio:": "LM Studio", ollama.PREFIX: ollama.SOURCE, "llama.cpp:": "llama.cpp"}
_DEPTH = 4  # of folders, which also ends a loop of links


def program_models() -> Iterator[StoredModel]:
    for prefix in _PROGRAMS:
        yield from _models(prefix)


def program_of(name: str) -> str | None:
    """The program that a name like `ollama:gemma4:26b` refers to, if any."""
    return _PROGRAMS.get(_prefix(name))


def find_in_program(name: str) -> Path:
    models = list(_models(_prefix(name)))
    wanted = (name.lower(), f"{name.lower()}:latest")
    matches = [model for model in models if model.name == name]
    matches = matches or [model for model in models if model.name.lower() in wanted]
    if not matches:
        raise ModelError(f"{program_of(name)} has no model {name!r}; give a name from `ouzel list`")
    refuse_ollama_variant(matches[0].path, name)
    if unused := matches[0].unused:
        message = "%s runs without its Modelfile's %s; give a system message and options instead"
        logging.getLogger("ouzel").warning(message, name, ", ".join(unused))
    return matches[0].path


def _prefix(name: str) -> str:
    return name[: name.find(":") + 1].lower()


def _models(prefix: str) -> Iterator[StoredModel]:
    """One program's models. In a folder, each goes by its name, or by its path if two share one."""
    if prefix == ollama.PREFIX:
        yield from ollama.models()
        return
    root = _lm_studio_folder() if prefix == "lmstudio:" else _llama_cpp_folder()
    found = list(_walk(root, _DEPTH))
    uses = Counter(stem.name.lower() for stem, _, _ in found)
    for stem, path, files in found:
        name = stem.name if uses[stem.name.lower()] == 1 else stem.relative_to(root).as_posix()
        is_whole = all(map(os.path.exists, files))
        yield StoredModel(prefix + name, _PROGRAMS[prefix], path, total_bytes(files), is_whole)


def _lm_studio_folder() -> Path:
    """Where LM Studio keeps GGUF files and MLX folders, under PUBLISHER/REPOSITORY."""
    try:
        own = Path(read_text(LocalFile(expand_home("~/.lmstudio-home-pointer"))).strip())
    except OuzelError:
        current, older = expand_home("~/.lmstudio"), expand_home("~/.cache/lm-studio")
        own = current if (current / "models").exists() or not older.exists() else older
    chosen = None
    with suppress(OuzelError, ValueError):
        chosen = read_json(LocalFile(own / "settings.json")).get("downloadsFolder")
    return Path(chosen) if isinstance(chosen, str) and chosen else own / "models"


def _llama_cpp_folder() -> Path:
    """llama.cpp's own cache. Its newer releases download into the Hugging Face cache instead."""
    if sys.platform == "darwin":
        caches = expand_home("~/Library/Caches")
    elif sys.platform == "win32":
        caches = Path(os.environ.get("LOCALAPPDATA") or expand_home("~/AppData/Local"))
    else:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or expand_home("~/.cache"))
    return Path(os.environ.get("LLAMA_CACHE") or caches / "llama.cpp")


def _walk(folder: Path, depth: int) -> Iterator[tuple[Path, Path, list[Path]]]:
    """For each model: its path without an ending, what to open, and its files."""
    try:
        paths = sorted(path for path in folder.iterdir() if _is_shown(path.name))
        names = [path.name for path in paths if not path.is_dir()]
    except (OSError, ValueError):
        return
    for stem, parts in gguf_models(names, lambda name: LocalFile(folder / name)).items():
        yield folder / stem, folder / parts[0], [folder / part for part in parts]
    if CONFIG in names and any(name.endswith(".safetensors") for name in names):
        yield folder, folder, [folder / name for name in names]
    if depth and folder != cache_folder():  # which is listed in its own right
        for path in paths:
            if path.name not in names:
                yield from _walk(path, depth - 1)


def _is_shown(name: str) -> bool:
    return name.isprintable() and not name.startswith(".")
