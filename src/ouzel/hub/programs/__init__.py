"""The models that LM Studio, Ollama and llama.cpp have downloaded. They are only ever read."""

import logging
from collections.abc import Iterator
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.hub.programs import llama_cpp, lm_studio, ollama
from ouzel.hub.programs.ollama_variants import refuse_ollama_variant
from ouzel.hub.stored import StoredModel

__all__ = ["find_in_program", "program_models", "program_of", "refuse_ollama_variant"]

_PROGRAMS = {module.PREFIX: module for module in (lm_studio, ollama, llama_cpp)}


def program_models() -> Iterator[StoredModel]:
    for program in _PROGRAMS.values():
        yield from program.models()


def program_of(name: str) -> str | None:
    """The program that a name like `ollama:gemma4:26b` refers to, if any."""
    program = _PROGRAMS.get(_prefix(name))
    return str(program.SOURCE) if program else None


def find_in_program(name: str) -> Path:
    models: list[StoredModel] = list(_PROGRAMS[_prefix(name)].models())
    wanted = (name.lower(), f"{name.lower()}:latest")
    matches = [model for model in models if model.name == name]
    matches = matches or [model for model in models if model.name.lower() in wanted]
    if not matches:
        raise ModelError(f"{program_of(name)} has no model {name!r}; give a name from `ouzel list`")
    refuse_ollama_variant(matches[0].path, name)
    if unused := matches[0].unused:
        logging.getLogger("ouzel").warning(
            "%s runs without its Modelfile's %s; give a system message and options instead",
            name,
            ", ".join(unused),
        )
    return matches[0].path


def _prefix(name: str) -> str:
    return name[: name.find(":") + 1].lower()
