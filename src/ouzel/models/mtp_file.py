"""Finds a draft head that is published apart from its model."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint, open_checkpoint
from ouzel.models.registry import can_draft, family_of
from ouzel.models.settings import Settings
from ouzel.models.text_model import is_assistant, text_model
from ouzel.options import spell

_PLACES = ("mtp-*.gguf", "MTP/mtp-*.gguf", "../MTP/mtp-*.gguf")  # from the model's folder
_ASSISTANT_PLACES = (*_PLACES, "*assistant*.gguf", "*assistant*/config.json")
_SHAPE_KEYS = ("embedding_length", "expert_count")


def may_have_head(checkpoint: Checkpoint, downloaded: Callable[[str], list[Path]]) -> bool:
    """Going by names alone, so no file is read. `downloaded` gives the heads of a family."""
    if (family := family_of(checkpoint)) == "gemma4":
        return bool(_assistants_near(checkpoint) or downloaded(family))
    if not can_draft(checkpoint):
        return False
    if any(".nextn." in name or "mtp." in name for name in checkpoint.tensors):
        return True
    return checkpoint.format == "gguf" and bool(_files_near(checkpoint) or downloaded(family))


def with_mtp_file(checkpoint: Checkpoint, downloaded: Iterable[Path] = ()) -> Checkpoint:
    """The model, and if it lacks a head, the smallest suitable one nearby, or one downloaded."""
    if checkpoint.format != "gguf":
        return checkpoint
    settings = Settings(text_model(checkpoint))
    count = len(settings.layers())
    layer = f"blk.{count}."
    if any(name.startswith(layer) for name in checkpoint.tensors):
        return checkpoint

    for head in map(open_checkpoint, (*_files_near(checkpoint), *downloaded)):
        if f"{layer}nextn.eh_proj.weight" in head.tensors and _kind(head) == _kind(checkpoint):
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
    settings = Settings(text_model(checkpoint))
    width, damage = settings.integer("hidden_size", "embedding_length"), None
    for path in (*_assistants_near(checkpoint), *downloaded):
        try:
            head = open_checkpoint(path)
        except ModelError as error:
            damage = damage or error
            continue
        its_width = Settings(head).get("backbone_hidden_size", "embedding_length_out")
        if is_assistant(head) and its_width == width:
            return head
    size = "26B-A4B" if settings.get("enable_moe_block", "expert_count") else "31B"
    raise damage or ModelError(
        f"{checkpoint.name} lacks the assistant that drafts for it; get that with `ouzel pull "
        f"google/gemma-4-{size}-it-assistant`, put its mtp-*.gguf file beside the model, or use "
        f"{spell('speculate', 'ngrams')}"
    )


def _assistants_near(checkpoint: Checkpoint) -> list[Path]:
    files = _files_near(checkpoint, _ASSISTANT_PLACES)
    return [path if path.suffix == ".gguf" else path.parent for path in files]


def _files_near(checkpoint: Checkpoint, places: Iterable[str] = _PLACES) -> list[Path]:
    """GGUF files come first, and then the smallest. A model on the hub has none."""
    model, sizes = Path(checkpoint.name).absolute(), {}
    for place in places:
        with suppress(OSError):  # a folder that we may not read
            for path in model.parent.glob(place) if model.exists() else ():
                if path.is_file() and not path.name.startswith("."):
                    sizes[path] = path.stat().st_size
    return sorted(sizes, key=lambda path: (path.suffix != ".gguf", sizes[path], path))


def _kind(checkpoint: Checkpoint) -> list[object]:
    settings = Settings(checkpoint)
    return [settings.model_type, *(settings.get(None, key) for key in _SHAPE_KEYS)]
