"""The options that a request leaves out: those of the model's files, and else its publisher's."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from ouzel.chat.loading import read_templates
from ouzel.engine.sampling_params import SamplingParams
from ouzel.formats import Checkpoint
from ouzel.llm.generation_config import read_generation_config
from ouzel.models import family_of
from ouzel.tokenizer import Tokenizer

Sampling = Mapping[str, Any]

_PLAIN: Sampling = {"temperature": 1}
_WARM: Sampling = {"temperature": 1, "top_p": 0.95}
_COOL: Sampling = {"temperature": 0.6, "top_p": 0.95}
_QWEN_UNTHINKING: Sampling = {"temperature": 0.7, "top_p": 0.8, "top_k": 20}

# From the model cards.
_SAMPLING: dict[str, Sampling] = {
    "bailing_hybrid": {**_COOL, "top_k": 20},
    "deepseek_v3": _COOL,
    "deepseek_v4": _PLAIN,
    "gemma4": {**_WARM, "top_k": 64},
    "glm4_moe": _COOL,
    "glm4_moe_lite": _WARM,
    "glm_moe_dsa": _WARM,
    "gpt_oss": _PLAIN,
    "kimi_k2": _PLAIN,
    "nemotron_h": _PLAIN,
    "qwen3_5": {**_WARM, "top_k": 20, "presence_penalty": 1.5},
    "qwen3_moe": {**_COOL, "top_k": 20},
    "qwen3_next": {**_COOL, "top_k": 20},
}
_WITHOUT_THINKING: dict[str, Sampling] = {
    "kimi_k2": {"temperature": 0.6},
    "qwen3_5": {**_QWEN_UNTHINKING, "presence_penalty": 1.5},
    "qwen3_moe": _QWEN_UNTHINKING,
    "qwen3_next": _QWEN_UNTHINKING,
}
# GGUF gives these two the architecture of DeepSeek V3, but each calls tools in its own way.
_DEEPSEEKS_KIN = {"kimi": "kimi_k2", "glm": "glm4_moe_lite"}


class SamplingDefaults:
    def __init__(self, checkpoint: Checkpoint, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._in_files, self.rules = read_generation_config(checkpoint, tokenizer.stop_ids)
        if (family := family_of(checkpoint)) == "deepseek_v3":
            family = _DEEPSEEKS_KIN.get(tokenizer.dialect.calls, family)
        self._usual = _SAMPLING.get(family, {})
        self._unthinking = _WITHOUT_THINKING.get(family, {})
        if self._unthinking and not _can_think(family, checkpoint, tokenizer):
            self._usual, self._unthinking = self._unthinking, {}

    def fill(self, given: Mapping[str, Any], chat_prompt: Sequence[int] | None) -> SamplingParams:
        """A request's checked options, with the model's for those that it leaves out."""
        recommended = {**self._usual, **self._in_files}
        if {**self._in_files, **given}.get("temperature") == 0:  # the publisher's are for sampling
            recommended = self._in_files
        elif self._unthinking and self._turns_thinking_off(chat_prompt or ()):
            recommended = {**self._in_files, **self._unthinking}  # the files' are for thinking
        return SamplingParams(**{**recommended, **given})

    def _turns_thinking_off(self, prompt: Sequence[int]) -> bool:
        """Whether the turn that is being answered has an empty, closed block of reasoning."""
        tokenizer, style = self._tokenizer, self._tokenizer.dialect.reasoning
        if style is None:
            return False
        turn = list(takewhile(lambda token: token not in tokenizer.stop_ids, reversed(prompt)))
        if (closer := tokenizer.added_ids[style.closer]) not in turn:
            return False
        text = tokenizer.decode(reversed(turn[turn.index(closer) + 1 :]))
        return text.rstrip().endswith(style.opener)


def _can_think(family: str, checkpoint: Checkpoint, tokenizer: Tokenizer) -> bool:
    """Qwen3's Instruct and Coder releases have the tokens for reasoning, but never use them."""
    if family == "kimi_k2":
        return tokenizer.dialect.reasoning is not None
    template = (read_templates(checkpoint) or {}).get("default", "")
    opening = template.rpartition("add_generation_prompt")[2]
    return family == "qwen3_5" or "enable_thinking" in template or "<think>" in opening
