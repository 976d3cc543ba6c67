"""Finds a checkpoint's tokenizer, chat format and chat template, or takes the user's own."""

import gc
from functools import partial

from jinja2 import TemplateSyntaxError

from ouzel.chat import sandbox
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.formats import choose_format, named_format
from ouzel.chat.template import ChatTemplate
from ouzel.errors import ModelError, RequestError, one_line
from ouzel.formats import Checkpoint
from ouzel.options import spell
from ouzel.tokenizer import from_folder, from_gguf
from ouzel.tokenizer.tokenizer import reporting_damage


def load_tokenizer(
    checkpoint: Checkpoint, format_name: str | None = None, template: str | None = None
) -> ChatTokenizer:
    """The model's own tokenizer. It keeps no reference to the checkpoint."""
    template = template or "".join((read_templates(checkpoint) or {}).values())
    choose = partial(choose_format, template=template, name=format_name)
    with reporting_damage(checkpoint.name):
        if checkpoint.format == "gguf":
            data = from_gguf.read_tokenizer(checkpoint, lambda ids: choose(ids).special_tokens)
        else:
            data = from_folder.read_tokenizer(checkpoint)
        tokenizer = ChatTokenizer(data, choose)
    gc.collect()  # it empties Python's lists of free objects, which pin parts of the heap
    return tokenizer


def load_template(
    checkpoint: Checkpoint, tokenizer: ChatTokenizer, template: str | None = None
) -> ChatTemplate:
    """The model's chat template. A missing or broken one fails when it is used, not here."""
    if (sources := {"default": template} if template else read_templates(checkpoint)) is None:
        return ChatTemplate({}, tokenizer, absence="has a chat template that cannot be read")
    if not sources and tokenizer.format.template:
        sources = {"default": tokenizer.format.template}
    return ChatTemplate(sources, tokenizer)


def check_overrides(format_name: str | None, template: str | None) -> None:
    """Refuse a user's format or template that no model could use."""
    if format_name is not None:
        named_format(format_name)
    try:
        if template is not None:
            sandbox.compile_template(template)
    except Exception as error:  # Jinja's errors, and Python's on the code that it writes
        line = f" at line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
        cause = f"is not a usable Jinja template ({one_line(error)}{line})"
        raise RequestError(f"the file of {spell('chat_template')} {cause}; mend it") from None


def read_templates(checkpoint: Checkpoint) -> dict[str, str] | None:
    """The model's templates by name, or None if they cannot be read."""
    if checkpoint.format == "gguf":
        return from_gguf.read_templates(checkpoint)
    try:
        return from_folder.read_templates(checkpoint)
    except (ModelError, OSError):
        return None
