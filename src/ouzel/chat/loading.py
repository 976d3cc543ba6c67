"""Finds a checkpoint's tokenizer, chat format and chat template, or takes the user's own."""

import gc
from collections.abc import Mapping
from functools import partial
from importlib import resources
from typing import Any

from jinja2 import TemplateSyntaxError

from ouzel.chat import sandbox
from ouzel.chat.conversation.samples import QUESTION
from ouzel.chat.format import ChatFormat, ChatTokenizer
from ouzel.chat.formats import all_formats, choose_format, named_format
from ouzel.chat.template import ChatTemplate
from ouzel.errors import ModelError, OuzelError, RequestError, one_line
from ouzel.formats import Checkpoint, Source, read_json, read_text
from ouzel.formats.ollama import is_from_ollama
from ouzel.options import spell
from ouzel.tokenizer import from_folder, from_gguf
from ouzel.tokenizer.tokenizer import reporting_damage

_GGUF_KEYS = {"default": "tokenizer.chat_template", "tool_use": "tokenizer.chat_template.tool_use"}
# By chat format, our templates for the models whose prompts Ollama writes in code of its own.
_FOR_OLLAMA = {"gemma4": "gemma4.jinja", "gpt-oss": "gpt_oss.jinja"}


def load_tokenizer(
    checkpoint: Checkpoint, format_name: str | None = None, template: str | None = None
) -> ChatTokenizer:
    """The model's own tokenizer. It keeps no reference to the checkpoint."""
    template = template or "".join((_read_templates(checkpoint) or {}).values())
    choose = partial(choose_format, template=template, name=format_name)
    all_formats()  # imported while the table of ids lives, they would pin its part of the heap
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
    """The user's `template`, or the model's. If that is missing or broken, only a chat fails."""
    if template:
        return _tried(ChatTemplate({"default": template}, tokenizer))
    sources = _read_templates(checkpoint)
    if sources == {} and (ours := _our_template(checkpoint, tokenizer.format)):
        sources = {"default": ours}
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


def _tried(template: ChatTemplate) -> ChatTemplate:
    """Refuse a user's template that fails on one question, or leaves it out of the prompt."""
    try:
        if QUESTION["content"] in template.render([QUESTION]):
            return template
        cause = "it leaves the user's message out of the prompt"
    except OuzelError as error:
        cause = str(error).rpartition("; ")[0] or str(error)  # without the remedy
    raise RequestError(f"the file of {spell('chat_template')} cannot be used: {cause}; mend it")


def _our_template(checkpoint: Checkpoint, format: ChatFormat) -> str | None:
    """For a chat model whose files have no template. Elsewhere that lack means a base model."""
    if is_from_ollama(checkpoint) and (name := _FOR_OLLAMA.get(format.name)):
        return (resources.files("ouzel.chat.formats") / name).read_text(encoding="utf-8")
    return format.template


def _read_templates(checkpoint: Checkpoint) -> dict[str, str] | None:
    """The model's templates by name, or None if they cannot be read."""
    if checkpoint.format == "gguf":
        found = {name: checkpoint.metadata.get(key) for name, key in _GGUF_KEYS.items()}
    else:
        try:
            found = _folder_templates(checkpoint.companions)
        except (ModelError, OSError):
            return None
    return {name: source for name, source in found.items() if isinstance(source, str)}


def _folder_templates(files: Mapping[str, Source]) -> dict[str, Any]:
    if "chat_template.jinja" in files:
        return {"default": read_text(files["chat_template.jinja"])}
    for name in filter(files.__contains__, ("tokenizer_config.json", "chat_template.json")):
        match read_json(files[name]).get("chat_template"):
            case str(source):
                return {"default": source}
            case list(entries):
                return {str(e.get("name")): e.get("template") for e in entries if type(e) is dict}
    return {}
