"""What to measure, checked before anything slow begins."""

from dataclasses import dataclass
from typing import Any

from ouzel.options import require_integer

SAMPLING: dict[str, Any] = {
    "temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0,
    "repetition_penalty": 1, "presence_penalty": 0, "ignore_eos": True,
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Workload:
    """The prompt's pass gives one token. The warm-up follows it, and then the tokens that count."""

    prompt_tokens: int
    warmup_tokens: int
    decode_tokens: int
    seed: int

    def __post_init__(self) -> None:
        require_integer("--prompt-tokens", self.prompt_tokens, 1)
        require_integer("--warmup-tokens", self.warmup_tokens, 0)
        require_integer("--decode-tokens", self.decode_tokens, 1)
        require_integer("--seed", self.seed, 0)  # -1 would be random

    @property
    def answer_tokens(self) -> int:
        return 1 + self.warmup_tokens + self.decode_tokens

    @property
    def context_tokens(self) -> int:
        return self.prompt_tokens + self.answer_tokens
