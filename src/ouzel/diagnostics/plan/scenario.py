"""The part of an estimate that is the same on any device: memory, and which experts are cached."""

from bisect import bisect_left
from dataclasses import dataclass

from ouzel.graph import Program, nodes
from ouzel.memory import AMPLE_ROWS, MAX_ROWS, Layout, Plan, StepSize
from ouzel.memory.inventory import stored_bytes, stored_layers

_IDLE_BYTES = 20 << 20  # that a plan sets aside for long texts and buffered reads, and seldom uses
_MARGIN_PARTS = 500  # a peak is raised by one part in so many, as it must not be underestimated
_LOADING_DRIFT_BYTES = 2 << 20
# Fitted to real routes: a cache with room for the experts of n tokens misses 1 + 0.6 n times
# less often than it would if picks were random.
_LOCALITY = 0.6


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """What to expect at one budget. The fields are keys of `ouzel plan --json`."""

    budget_bytes: int
    peak_memory_bytes: int
    longest_context: int
    prompt_tokens_per_second: float
    decode_tokens_per_second: float
    disk_bytes_per_token: float
    hit_rate: float
    cached_share: float  # of the experts
    memory: dict[str, int]  # the bytes of each part of the budget, while decoding
    has_draft_head: bool  # which counts in the memory. The speeds are those without drafts
    to_gpu_bytes_per_token: float | None = None  # these three are None if the CPU decodes
    gpu_hit_rate: float | None = None
    gpu_cached_share: float | None = None  # the part of `cached_share` that is on the GPU
    gpu_memory: dict[str, int] | None = None  # if a GPU has memory of its own


class Scenario:
    """A conversation of so many tokens, by default half of them prompt, as a plan lays it out."""

    def __init__(self, program: Program, plan: Plan, tokens: int, prompt_tokens: int = 0) -> None:
        self.program, self.plan = program, plan
        self.prompt_tokens = prompt_tokens or (tokens + 1) // 2
        self.kv_bytes = plan.needs.kv_bytes(tokens)
        self.chunk_rows = self._choose_chunk(min(MAX_ROWS, self.prompt_tokens))  # in prefill
        decoding, prefilling = self._layout(1), self._layout(self.chunk_rows)
        assert decoding is not None
        assert prefilling is not None
        self.decoding, self.prefilling = decoding, prefilling

        # Bytes of experts: that one token picks, that there are, and that a chunk picks any of.
        sizes = {op: stored_bytes(op.stored(0)) for op in program.all(nodes.Experts)}
        self.token_bytes = sum(op.inputs[1].width * nbytes for op, nbytes in sizes.items())
        self._all_bytes = sum(op.count * sizes[op] for op in stored_layers(program))
        unpicked_share = (1 - self.token_bytes / max(1, self._all_bytes)) ** self.chunk_rows
        self.chunk_bytes = (1 - unpicked_share) * self._all_bytes

    def hit_rate(self, cached_share: float) -> float:
        tokens_held = cached_share * self._all_bytes / max(1, self.token_bytes)
        return 1 - (1 - cached_share) / (1 + _LOCALITY * tokens_held)

    def missed_bytes(self, cached_share: float) -> float:
        """Bytes of the experts that one token needs and that the cache lacks."""
        return (1 - self.hit_rate(cached_share)) * self.token_bytes

    def estimate(
        self, token_seconds: float, chunk_seconds: float, cached_share: float, streamed_bytes: int
    ) -> Estimate:
        """`streamed_bytes` are those of the trunk that every token reads from disk."""
        peak_bytes = max(
            self._held_bytes(1, self.decoding),
            self._held_bytes(self.chunk_rows, self.prefilling),
            self.plan.needs.loading_bytes + _LOADING_DRIFT_BYTES,
        )
        on_gpu = self.plan.gpu_spending(self.decoding, self.kv_bytes)
        return Estimate(
            budget_bytes=self.plan.budget_bytes,
            peak_memory_bytes=min(peak_bytes + peak_bytes // _MARGIN_PARTS, self.plan.budget_bytes),
            longest_context=self.plan.context,
            prompt_tokens_per_second=self.chunk_rows / chunk_seconds,
            decode_tokens_per_second=1 / token_seconds,
            disk_bytes_per_token=streamed_bytes + self.missed_bytes(cached_share),
            hit_rate=self.hit_rate(cached_share),
            cached_share=cached_share,
            has_draft_head=self.program.draft is not None,
            memory=self.plan.spending(self.decoding, self.kv_bytes)._asdict(),
            gpu_memory=on_gpu._asdict() if on_gpu else None,
        )

    def _layout(self, rows: int) -> Layout | None:
        return self.plan.layout(StepSize(rows, 1, 1), self.kv_bytes)

    def _choose_chunk(self, most: int) -> int:
        """The rows of a prefill step, much as the scheduler would choose them."""
        if most > AMPLE_ROWS and self.plan.holds_everything(self._layout(AMPLE_ROWS)):
            return self.plan.ample_rows(most, self._layout)
        return bisect_left(range(1, most + 1), True, key=lambda rows: self._layout(rows) is None)

    def _held_bytes(self, rows: int, layout: Layout) -> int:
        spending = self.plan.spending(layout, self.kv_bytes)
        working_bytes = self.plan.needs.working_bytes(StepSize(rows, 1, 1), self.kv_bytes)
        return working_bytes + spending.trunk + spending.experts - _IDLE_BYTES
