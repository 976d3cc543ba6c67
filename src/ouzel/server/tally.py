"""How far a request has come, in numbers, for the log and the metrics."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from ouzel.llm.model import Generation


class Tally(NamedTuple):
    prompt_tokens: int = 0  # 0 until the request has been accepted
    cached_tokens: int = 0
    done_tokens: int = 0  # of the prompt, cached ones too
    answer_tokens: int = 0
    prefill_seconds: float = 0
    decode_seconds: float = 0
    disk_bytes: int = 0
    is_prefilling: bool = False
    # The token at which the prompt differs from the nearest cached one, and the length of that.
    parting: tuple[int, int] | None = None

    @classmethod
    def of(cls, generation: Generation) -> Self:
        """Any thread may ask, even during a step."""
        length, cached = generation.prompt_length, generation.cached_tokens or 0
        prefill, decode = generation.prefill_cost, generation.decode_cost
        done = min(length, max(cached, generation.done_tokens))
        return cls(
            prompt_tokens=length,
            cached_tokens=cached,
            done_tokens=done,
            answer_tokens=len(generation.tokens) - length,
            prefill_seconds=prefill.seconds,
            decode_seconds=decode.seconds,
            disk_bytes=prefill.work.disk_bytes + decode.work.disk_bytes,
            is_prefilling=generation.is_running and done < length,
            parting=generation.parting,
        )

    @classmethod
    def total(cls, tallies: Iterable[Self]) -> Self:
        """The sum over a request's answers. It has no `parting`."""
        columns = zip(*(tally[:-1] for tally in tallies), strict=True)
        sums: list[Any] = list(map(sum, columns))
        return cls(*sums)
