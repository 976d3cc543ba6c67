"""From a plan and a machine's speeds to the peak of memory and the tokens a second."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

from ouzel.bench.planning.results import Estimate
from ouzel.engine.rehearsal import Arithmetic, Misses, stored_bytes
from ouzel.graph import Program, nodes
from ouzel.memory import AMPLE_ROWS, MAX_ROWS, Layout, Plan, StepSize
from ouzel.memory.plan import FEWEST_SLOTS

# Fitted to real routes: a cache with room for the experts of n tokens misses 1 + 0.6 n times
# less often than it would if picks were random.
_LOCALITY = 0.6
_UNHIDDEN_SHARE = 0.7  # of the shorter of reading and computing, as each waits for the other
_UNFORESEEN_SHARE = 0.85  # of the time of a miss, which reading ahead does not hide
_STEP_SECONDS = 0.001  # of sampling and scheduling
_IDLE_BYTES = 20 << 20  # of what a plan sets aside: for long texts, and for buffered reads
_MARGIN_PARTS = 500  # one of which is added, since a peak must not be underestimated
_LOADING_DRIFT_BYTES = 2 << 20


@dataclass(frozen=True)
class Estimator:
    program: Program
    arithmetic: Arithmetic
    misses: Misses
    disk_bytes_per_second: float
    context: int

    def estimate(self, plan: Plan) -> Estimate:
        state_bytes = plan.needs.state_bytes(self.context)
        decoding, prompting = StepSize(1, 1, 1), StepSize(self._chunk(plan, state_bytes), 1, 1)
        layout, prompt_layout = (plan.layout(step, state_bytes) for step in (decoding, prompting))
        assert layout is not None
        assert prompt_layout is not None

        hit_rate = self._hit_rate(cached := _cached_share(plan, layout))
        streamed_bytes = _streamed_trunk_bytes(plan, layout)
        missed_bytes = (1 - hit_rate) * self._picked_bytes
        held_bytes = plan.needs.inventory.trunk_bytes[-1] + self._picked_bytes - missed_bytes
        computing = held_bytes * (self.arithmetic.byte + self.arithmetic.byte_and_row)
        token_seconds = missed_bytes * self._missed_byte_seconds(layout) + _overlapped(
            computing + self.arithmetic.other_ops, streamed_bytes / self.disk_bytes_per_second
        )
        chunk_seconds = self._chunk_seconds(plan, prompt_layout, prompting.rows)

        peak_bytes = max(
            _held_bytes(plan, decoding, layout, state_bytes),
            _held_bytes(plan, prompting, prompt_layout, state_bytes),
            plan.needs.loading_bytes + _LOADING_DRIFT_BYTES,
        )
        return Estimate(
            budget_bytes=plan.budget_bytes,
            peak_memory_bytes=min(peak_bytes + peak_bytes // _MARGIN_PARTS, plan.budget_bytes),
            longest_context=plan.context,
            prompt_tokens_per_second=prompting.rows / chunk_seconds,
            decode_tokens_per_second=1 / token_seconds,
            disk_bytes_per_token=streamed_bytes + missed_bytes,
            hit_rate=hit_rate,
            cached_share=cached,
            memory=plan.spending(layout, state_bytes)._asdict(),
        )

    @cached_property
    def _picked_bytes(self) -> int:
        """Of the experts that one token uses."""
        layers = self.program.all(nodes.Experts)
        return sum(op.inputs[1].width * _bytes_of_one(op) for op in layers)

    @cached_property
    def _expert_bytes(self) -> int:
        return sum(op.count * _bytes_of_one(op) for op in self.program.all(nodes.Experts))

    def _hit_rate(self, cached_share: float) -> float:
        tokens_held = cached_share * self._expert_bytes / max(1, self._picked_bytes)
        return 1 - (1 - cached_share) / (1 + _LOCALITY * tokens_held)

    def _chunk(self, plan: Plan, state_bytes: int) -> int:
        """The rows of a step, much as the scheduler would choose them. Half of it is prompt."""

        def layout(rows: int) -> Layout | None:
            return plan.layout(StepSize(rows, 1, 1), state_bytes)

        most = AMPLE_ROWS if plan.holds_everything(layout(AMPLE_ROWS)) else MAX_ROWS
        choices = range(1, min(most, (self.context + 1) // 2) + 1)
        return bisect_left(choices, True, key=lambda rows: layout(rows) is None)

    def _chunk_seconds(self, plan: Plan, layout: Layout, rows: int) -> float:
        """A first prompt finds the cache empty, unless everything fits."""
        unpicked_share = (1 - self._picked_bytes / max(1, self._expert_bytes)) ** rows
        expert_bytes = (1 - unpicked_share) * self._expert_bytes
        trunk_bytes = sum(
            stored_bytes(op.matrices)
            for op in self.program.all(nodes.Matmul)
            if not op.inputs[0].is_output
        )
        computing = (
            (trunk_bytes + expert_bytes) * self.arithmetic.byte
            + (trunk_bytes + self._picked_bytes) * rows * self.arithmetic.byte_and_row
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


def _bytes_of_one(layer: nodes.Experts) -> int:
    return stored_bytes(layer.stored(0))


def _cached_share(plan: Plan, layout: Layout) -> float:
    experts = sum(plan.needs.inventory.expert_counts.values())
    return sum(layout.slots) / experts if experts else 1


def _streamed_trunk_bytes(plan: Plan, layout: Layout) -> int:
    sizes = plan.needs.inventory.trunk_bytes
    return sizes[-1] - sizes[layout.resident_tiles]


def _held_bytes(plan: Plan, step: StepSize, layout: Layout, state_bytes: int) -> int:
    spending = plan.spending(layout, state_bytes)
    pools = spending.trunk + spending.experts
    return plan.needs.working_bytes(step, state_bytes) + pools - _IDLE_BYTES
