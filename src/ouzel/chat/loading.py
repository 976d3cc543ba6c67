"""Finds a checkpoint's tokenizer and chat template, whatever its format."""

import gc
from importlib import resources

from ouzel.chat.template import ChatTemplate
from ouzel.errors import ModelError
from ouzel.formats import Checkpoint
from ouzel.tokenizer import from_folder, from_gguf
from ouzel.tokenizer.dialects import find_dialect
from ouzel.tokenizer.tokenizer import Tokenizer, reporting_damage


def load_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    """The model's own tokenizer. It keeps no reference to the checkpoint."""
    reader = from_gguf if checkpoint.format == "gguf" else from_folder
    with reporting_damage(checkpoint.name):
        tokenizer: Tokenizer = reader.read_tokenizer(checkpoint)
    sources = read_templates(checkpoint) or {}
    tokenizer.dialect = find_dialect(tokenizer.added_ids, "".join(sources.values()))
    gc.collect()  # it empties Python's lists of free objects, which pin parts of the heap
    return tokenizer


def load_template(checkpoint: Checkpoint, tokenizer: Tokenizer) -> ChatTemplate:
    """The model's chat template. A missing or broken one fails when it is used, not here."""
    if (sources := read_templates(checkpoint)) is None:
        return ChatTemplate({}, tokenizer, absence="has a chat template that cannot be read")
    if not sources and tokenizer.dialect.calls == "dsml":  # DeepSeek V4 is published without one
        own = resources.files("ouzel.chat") / "deepseek_v4.jinja"
        sources = {"default": own.read_text(encoding="utf-8")}
    return ChatTemplate(sources, tokenizer)


def read_templates(checkpoint: Checkpoint) -> dict[str, str] | None:
    """None if they cannot be read."""
    if checkpoint.format == "gguf":
        return from_gguf.read_templates(checkpoint)
    try:
        return from_folder.read_templates(checkpoint)
    except (ModelError, OSError):
        return None
