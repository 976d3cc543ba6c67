"""Finds a checkpoint's tokenizer and chat template, whatever its format."""

import gc

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint
from ouzel.text import from_folder, from_gguf
from ouzel.text.template import ChatTemplate
from ouzel.text.tokenizer import Tokenizer, reporting_damage


def load_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    """The model's own tokenizer. It keeps no reference to the checkpoint."""
    reader = from_gguf if checkpoint.format == "gguf" else from_folder
    with reporting_damage(checkpoint.name):
        tokenizer: Tokenizer = reader.read_tokenizer(checkpoint)
    gc.collect()  # it empties Python's lists of free objects, which pin parts of the heap
    return tokenizer


def load_template(checkpoint: Checkpoint, tokenizer: Tokenizer) -> ChatTemplate:
    """The model's chat template. A missing or broken one fails when it is used, not here."""
    if checkpoint.format == "gguf":
        return ChatTemplate(from_gguf.read_templates(checkpoint), tokenizer)
    try:
        return ChatTemplate(from_folder.read_templates(checkpoint), tokenizer)
    except (ModelError, OSError):
        return ChatTemplate({}, tokenizer, absence="has a chat template that cannot be read")
