"""From a checkpoint to its program."""

import logging
import os
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ouzel.errors import ModelError, quote, quote_some
from ouzel.formats import Checkpoint
from ouzel.graph import Program, Weights, optimize, record, without_unused
from ouzel.models import rope
from ouzel.models.settings import Settings
from ouzel.models.text_model import is_assistant, text_model, with_mtp_head, with_text_config
from ouzel.models.unknown_keys import unknown_keys
from ouzel.options import spell


@dataclass(frozen=True)
class Recorded:
    program: Program
    longest_context: int


def check_config(checkpoint: Checkpoint) -> None:
    """Refuse what can be refused without the tensors."""
    if is_assistant(checkpoint):  # which is checked against its model
        return
    checkpoint = text_model(checkpoint)
    _architecture_of(checkpoint).read_config(Settings(checkpoint))


def record_model(
    checkpoint: Checkpoint,
    *,
    uses_mtp: bool = False,
    assistant: Checkpoint | None = None,
    warns: bool = True,
) -> Recorded:
    """Check the config and every tensor's name and shape, and read the small vectors.

    The program drafts with the checkpoint's own head if it `uses_mtp`, or with Gemma's `assistant`.
    """
    if is_assistant(checkpoint):
        raise ModelError(
            f"{checkpoint.name} is only a draft head; give the Gemma 4 that it belongs to"
        )
    text = text_model(checkpoint)
    architecture, settings = _architecture_of(text), Settings(text)
    config = architecture.read_config(settings)
    if uses_mtp and not hasattr(architecture, "mtp_draft"):
        raise ModelError(
            f"{text.name} is not a Qwen3.5 to 3.8 or Next or a Gemma 4, the only models whose head "
            f"can draft; use {spell('speculate', 'ngrams')}"
        )
    weights = Weights(with_mtp_head(checkpoint) if uses_mtp else text, architecture.NAMES)
    if assistant:
        from ouzel.models.gemma4_assistant import record_with_assistant

        program = record_with_assistant(config, weights, assistant)
    elif uses_mtp:
        own, draft = (
            optimize(without_unused(record(partial(forward, config, weights))))
            for forward in (architecture.mtp_forward, architecture.mtp_draft)
        )
        program = replace(own, draft=draft)
    else:
        program = optimize(record(partial(architecture.forward, config, weights)))
    weights.require_all_used()
    recorded = Recorded(program, rope.read_longest_context(settings))
    if warns and (unknown := unknown_keys(text, settings)):
        logging.getLogger("ouzel").warning(
            "%s runs as a plain %s model, so its answers may be wrong if these keys of its "
            "config matter: %s",
            text.name,
            settings.model_type,
            quote_some(unknown, most=40),
        )
    return recorded


def can_draft(checkpoint: Checkpoint) -> bool:
    """Whether its architecture can run a multi-token head."""
    return hasattr(_architecture_of(with_text_config(checkpoint)), "mtp_draft")


def longest_context(checkpoint: Checkpoint) -> int:
    return rope.read_longest_context(Settings(with_text_config(checkpoint)))


def family_of(checkpoint: Checkpoint) -> str:
    """The `model_type` that stands for the model's family, whatever its format."""
    model_type = Settings(with_text_config(checkpoint)).model_type
    if model_type in ("qwen3_next", "qwen3next"):
        return "qwen3_next"
    if model_type in ("kimi_k2", "glm4_moe_lite") or not (architecture := _find(model_type)):
        return model_type
    return str(architecture.MODEL_TYPES[0])


def architectures(likely: str = "") -> Iterator[ModuleType]:
    """The modules here that have MODEL_TYPES, NAMES, `read_config` and `forward`.

    Their KNOWN_AS gives the names by which people know the models. Importing one costs memory, so
    those whose names start like the `likely` model type come first.
    """
    names = [one.name for one in pkgutil.iter_modules([str(Path(__file__).parent)])]
    names.sort(key=lambda name: -len(os.path.commonprefix([name, likely])))  # noqa: RUF071 (no paths)
    modules = (import_module(f"{__package__}.{name}") for name in names)
    return (module for module in modules if hasattr(module, "MODEL_TYPES"))


def _find(model_type: str) -> ModuleType | None:
    return next((one for one in architectures(model_type) if model_type in one.MODEL_TYPES), None)


def _architecture_of(checkpoint: Checkpoint) -> ModuleType:
    model_type = Settings(checkpoint).model_type
    if not (architecture := _find(model_type)):
        raise ModelError(
            f"{checkpoint.name} has the architecture {quote(model_type)}, which is not "
            f"supported; use one of these models: {', '.join(_known_names())}"
        )
    return architecture


def _known_names() -> list[str]:
    modules = architectures()
    names = {name for one in modules for name in getattr(one, "KNOWN_AS", one.MODEL_TYPES[:1])}
    return sorted(names, key=str.lower)
