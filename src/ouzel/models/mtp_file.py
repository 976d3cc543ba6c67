"""Finds a draft head that is published apart from its model."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint, open_checkpoint
from ouzel.models.settings import Settings
from ouzel.models.text_model import is_assistant, text_model
from ouzel.options import spell

_PLACES = ("mtp-*.gguf", "MTP/mtp-*.gguf", "../MTP/mtp-*.gguf")  # from the model's folder
_ASSISTANT_PLACES = (*_PLACES, "*assistant*.gguf", "*assistant*/config.json")
_SHAPE_KEYS = ("embedding_length", "expert_count")


def with_mtp_file(checkpoint: Checkpoint) -> Checkpoint:
    """The model, and if it lacks a head, that of the smallest file nearby which suits it."""
    folder = Path(checkpoint.name).parent
    if checkpoint.format != "gguf" or not Path(checkpoint.name).is_file():
        return checkpoint
    settings = Settings(text_model(checkpoint))
    count = len(settings.layers())
    layer = f"blk.{count}."
    if any(name.startswith(layer) for name in checkpoint.tensors):
        return checkpoint

    paths = sorted(path for place in _PLACES for path in folder.glob(place) if path.is_file())
    for head in map(open_checkpoint, sorted(paths, key=lambda path: path.stat().st_size)):
        if f"{layer}nextn.eh_proj.weight" in head.tensors and _kind(head) == _kind(checkpoint):
            logging.getLogger("ouzel").info("multi-token head: %s", head.name)
            own = {n: tensor for n, tensor in head.tensors.items() if n.startswith(layer)}
            keys = {"block_count": count + 1, "nextn_predict_layers": 1}
            metadata = {f"{settings.model_type}.{key}": value for key, value in keys.items()}
            return replace(
                checkpoint,
                metadata={**checkpoint.metadata, **metadata},
                tensors={**checkpoint.tensors, **own},
            )
    return checkpoint


def find_assistant(checkpoint: Checkpoint, downloaded: Iterable[Path]) -> Checkpoint:
    """A Gemma 4's assistant, in either format: the smallest nearby, or else a downloaded one."""
    settings, folder = Settings(text_model(checkpoint)), Path(checkpoint.name).absolute().parent
    files = sorted(path for place in _ASSISTANT_PLACES for path in folder.glob(place))
    files = [path for path in files if path.is_file() and not path.name.startswith(".")]
    files.sort(key=lambda path: (path.suffix != ".gguf", path.stat().st_size))
    nearby = [path if path.suffix == ".gguf" else path.parent for path in files]
    width, damage = settings.integer("hidden_size", "embedding_length"), None
    for path in (*nearby, *downloaded):
        try:
            head = open_checkpoint(path)
        except ModelError as error:
            damage = damage or error
            continue
        its_width = Settings(head).get("backbone_hidden_size", "embedding_length_out")
        if is_assistant(head) and its_width == width:
            logging.getLogger("ouzel").info("multi-token head: %s", head.name)
            return head
    size = "26B-A4B" if settings.get("enable_moe_block", "expert_count") else "31B"
    raise damage or ModelError(
        f"{checkpoint.name} lacks the assistant that drafts for it; get that with `ouzel pull "
        f"google/gemma-4-{size}-it-assistant`, put its mtp-*.gguf file beside the model, or use "
        f"{spell('speculate', 'ngrams')}"
    )


def _kind(checkpoint: Checkpoint) -> list[object]:
    settings = Settings(checkpoint)
    return [settings.model_type, *(settings.get(None, key) for key in _SHAPE_KEYS)]
