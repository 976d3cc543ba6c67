"""From a plan and a CPU's timings to the tokens a second."""

from dataclasses import dataclass
from functools import cached_property

from ouzel.diagnostics.microbenchmarks import ArithmeticCosts, MissCosts
from ouzel.diagnostics.plan.conversation import Conversation
from ouzel.diagnostics.plan.picks import Picks
from ouzel.diagnostics.plan.results import Estimate
from ouzel.graph import Program, nodes
from ouzel.memory import Layout, Plan
from ouzel.memory.inventory import stored_bytes
from ouzel.memory.plan import FEWEST_SLOTS

_UNHIDDEN_SHARE = 0.7  # of the shorter of reading and computing, as each waits for the other
_UNFORESEEN_SHARE = 0.85  # of the time of a miss, which reading ahead does not hide
_STEP_SECONDS = 0.001  # of sampling and scheduling


@dataclass(frozen=True)
class Estimator:
    program: Program
    arithmetic: ArithmeticCosts
    misses: MissCosts
    disk_bytes_per_second: float
    context: int

    def estimate(self, plan: Plan) -> Estimate:
        talk = Conversation(plan, self.context)
        layout, picks = talk.decoding, self._picks
        hit_rate = picks.hit_rate(cached := _cached_share(plan, layout))
        streamed_bytes = _streamed_trunk_bytes(plan, layout)
        missed_bytes = (1 - hit_rate) * picks.token_bytes
        held_bytes = plan.needs.inventory.trunk_bytes[-1] + picks.token_bytes - missed_bytes
        computing = held_bytes * (self.arithmetic.byte + self.arithmetic.byte_and_row)
        token_seconds = missed_bytes * self._missed_byte_seconds(layout) + _overlapped(
            computing + self.arithmetic.other_ops, streamed_bytes / self.disk_bytes_per_second
        )
        chunk_seconds = self._chunk_seconds(plan, talk.prompting, talk.prompt_rows)
        return Estimate(
            budget_bytes=plan.budget_bytes,
            peak_memory_bytes=talk.peak_memory_bytes,
            longest_context=plan.context,
            prompt_tokens_per_second=talk.prompt_rows / chunk_seconds,
            decode_tokens_per_second=1 / token_seconds,
            disk_bytes_per_token=streamed_bytes + missed_bytes,
            hit_rate=hit_rate,
            cached_share=cached,
            memory=plan.spending(layout, talk.kv_bytes)._asdict(),
        )

    @cached_property
    def _picks(self) -> Picks:
        return Picks(self.program)

    def _chunk_seconds(self, plan: Plan, layout: Layout, rows: int) -> float:
        """A first prompt finds the cache empty, unless everything fits."""
        expert_bytes = self._picks.step_bytes(rows)
        trunk_bytes = sum(
            stored_bytes(op.matrices)
            for op in self.program.all(nodes.Matmul)
            if not op.inputs[0].is_output
        )
        computing = (
            (trunk_bytes + expert_bytes) * self.arithmetic.byte
            + (trunk_bytes + self._picks.token_bytes) * rows * self.arithmetic.byte_and_row
            + rows * self.arithmetic.other_ops_in_prompt
        )
        reading = _streamed_trunk_bytes(plan, layout) / self.disk_bytes_per_second
        reading += expert_bytes * self._missed_byte_seconds(layout)
        return _overlapped(computing, 0 if plan.holds_everything(layout) else reading)

    def _missed_byte_seconds(self, layout: Layout) -> float:
        is_cramped = max(layout.slots, default=0) <= FEWEST_SLOTS
        ample_seconds = _UNFORESEEN_SHARE * self.misses.byte
        seconds = self.misses.byte_in_fewest_slots if is_cramped else ample_seconds
        return max(seconds, self.arithmetic.byte + self.arithmetic.byte_and_row)


def _overlapped(computing_seconds: float, reading_seconds: float) -> float:
    shorter, longer = sorted((computing_seconds, reading_seconds))
    return longer + _UNHIDDEN_SHARE * shorter + _STEP_SECONDS


def _cached_share(plan: Plan, layout: Layout) -> float:
    experts = sum(plan.needs.inventory.expert_counts.values())
    return sum(layout.slots) / experts if experts else 1


def _streamed_trunk_bytes(plan: Plan, layout: Layout) -> int:
    sizes = plan.needs.inventory.trunk_bytes
    return sizes[-1] - sizes[layout.resident_tiles]
