"""What both engines are asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Work:
    prompt_tokens: int
    warmup_tokens: int = 0  # after the one that the prompt's pass gives
    decode_tokens: int = 0  # that are timed; without any, the prompt is what is timed

    @property
    def depth(self) -> int:
        """The tokens in the context when timing starts."""
        return self.prompt_tokens + self.warmup_tokens if self.decode_tokens else 0
