"""Fill-in-the-middle: the raw prompt that asks a model for the text between two others."""

from typing import NamedTuple

from ouzel.errors import RequestError
from ouzel.tokenizer import Tokenizer


class _Infill(NamedTuple):
    """A vocabulary's special tokens for it."""

    prefix: str
    suffix: str
    middle: str
    ends: tuple[str, ...] = ()  # what may follow the middle, besides the model's stop tokens


_KNOWN = (
    _Infill(  # Qwen
        "<|fim_prefix|>",
        "<|fim_suffix|>",
        "<|fim_middle|>",
        ("<|fim_pad|>", "<|file_sep|>", "<|repo_name|>"),
    ),
    _Infill("<fim_prefix>", "<fim_suffix>", "<fim_middle>", ("<fim_pad>",)),  # Granite
    _Infill("<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"),  # DeepSeek
    _Infill("<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"),  # GLM
)


def infill_prompt(tokenizer: Tokenizer, prefix: object, suffix: str) -> str:
    """Both parts are a file's text, so a special token in them stays text."""
    if not isinstance(prefix, str):
        raise RequestError("suffix needs a prompt of text, not of token ids; send a string")
    tokens, escape = _infill_of(tokenizer), tokenizer.special_tokens.escape
    return f"{tokens.prefix}{escape(prefix)}{tokens.suffix}{escape(suffix)}{tokens.middle}"


def infill_stop_ids(tokenizer: Tokenizer) -> frozenset[int]:
    """The tokens that end the middle. One that begins another such prompt does too."""
    tokens, ids = _infill_of(tokenizer), tokenizer.added_ids
    return frozenset(ids[token] for token in (*tokens[:3], *tokens.ends) if token in ids)


def _infill_of(tokenizer: Tokenizer) -> _Infill:
    for tokens in _KNOWN:
        if all(token in tokenizer.added_ids for token in tokens[:3]):
            return tokens
    raise RequestError(
        "suffix needs a model with fill-in-the-middle tokens, and this one has none; leave it out"
    )
