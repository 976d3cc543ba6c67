"""A multi-token head that is published in a GGUF file of its own, beside its model's."""

import logging
from dataclasses import replace
from pathlib import Path

from ouzel.formats import Checkpoint, open_checkpoint
from ouzel.models.settings import Settings
from ouzel.models.text_model import text_model

_PLACES = ("mtp-*.gguf", "MTP/mtp-*.gguf", "../MTP/mtp-*.gguf")  # from the model's folder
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


def _kind(checkpoint: Checkpoint) -> list[object]:
    settings = Settings(checkpoint)
    return [settings.model_type, *(settings.get(None, key) for key in _SHAPE_KEYS)]
