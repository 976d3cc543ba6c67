"""From a plan and three bandwidths to the tokens a second on a GPU. No kernel is timed."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ouzel.diagnostics.plan.conversation import Conversation
from ouzel.diagnostics.plan.picks import Picks
from ouzel.diagnostics.plan.results import Estimate
from ouzel.graph import Program, nodes
from ouzel.memory import GpuPlan, Layout, Plan
from ouzel.memory.gpu_plan import TRANSIT_SLOTS

# Both are fitted to the twins of Gemma 4 26B and Qwen3.5 35B on an H100.
_LAYER_SECONDS = 130e-6  # in any step: of launches, and of waiting for the router
_OPERATIONS_A_BYTE = 15  # a prompt's rate of arithmetic, over the bandwidth of the GPU's memory


class _Tiers(NamedTuple):
    """Where a layout leaves the weights."""

    gpu_share: float  # of the experts
    cached_share: float  # on the GPU or in RAM
    copied_trunk_bytes: int  # in every step
    read_trunk_bytes: int  # of those


@dataclass(frozen=True, kw_only=True)
class GpuEstimator:
    program: Program
    gpu_bytes_per_second: float
    link_bytes_per_second: float
    disk_bytes_per_second: float
    context: int

    def estimate(self, plan: Plan) -> Estimate:
        """A streamed trunk comes ahead of its use, but a layer waits for the experts it missed."""
        assert isinstance(plan, GpuPlan)
        talk, picks = Conversation(plan, self.context), self._picks
        tiers = _tiers(plan, talk.decoding)
        gpu_hit_rate, hit_rate = map(picks.hit_rate, (tiers.gpu_share, tiers.cached_share))
        copied_bytes, read_bytes = ((1 - r) * picks.token_bytes for r in (gpu_hit_rate, hit_rate))
        touched_bytes = plan.needs.inventory.trunk_bytes[-1] + picks.token_bytes + talk.kv_bytes
        token_seconds = (
            self._step_seconds(touched_bytes, tiers.copied_trunk_bytes, tiers.read_trunk_bytes)
            + copied_bytes / self.link_bytes_per_second
            + read_bytes / self.disk_bytes_per_second
        )
        return Estimate(
            budget_bytes=plan.budget_bytes,
            peak_memory_bytes=talk.peak_memory_bytes,
            longest_context=plan.context,
            prompt_tokens_per_second=talk.prompt_rows / self._chunk_seconds(plan, talk),
            decode_tokens_per_second=1 / token_seconds,
            disk_bytes_per_token=tiers.read_trunk_bytes + read_bytes,
            hit_rate=hit_rate,
            cached_share=tiers.cached_share,
            memory=plan.spending(talk.decoding, talk.kv_bytes)._asdict(),
            to_gpu_bytes_per_token=tiers.copied_trunk_bytes + copied_bytes,
            gpu_hit_rate=gpu_hit_rate,
            gpu_cached_share=tiers.gpu_share,
            gpu_memory=plan.gpu.spending(talk.decoding, talk.kv_bytes)._asdict(),
        )

    @cached_property
    def _picks(self) -> Picks:
        return Picks(self.program)

    @cached_property
    def _layers(self) -> int:
        mixers = len(self.program.all(nodes.Attend)) + len(self.program.all(nodes.LinearAttention))
        return max(mixers, len(self.program.all(nodes.Experts)))

    @cached_property
    def _row_operations(self) -> int:
        """For a row in the middle of the prompt: a product and a sum for each weight and key."""
        products = (op for op in self.program.all(nodes.Matmul) if not op.inputs[0].is_output)
        count = sum(math.prod(matrix.shape) for op in products for matrix in op.matrices)
        for experts in self.program.all(nodes.Experts):
            count += experts.inputs[1].width * sum(math.prod(m.shape) for m in experts.stored(0))
        for op in self.program.all(nodes.Attend):
            count += 2 * op.inputs[0].width * min(self.context // 4, op.window or self.context)
        return 2 * count

    def _chunk_seconds(self, plan: GpuPlan, talk: Conversation) -> float:
        """A first prompt finds both caches empty, unless everything fits."""
        tiers, rows = _tiers(plan, talk.prompting), talk.prompt_rows
        used_bytes = self._picks.step_bytes(rows)
        touched_bytes = plan.needs.inventory.trunk_bytes[-1] + used_bytes
        is_loaded = plan.holds_everything(talk.prompting)
        return self._step_seconds(
            touched_bytes + rows * self._row_operations / _OPERATIONS_A_BYTE,
            tiers.copied_trunk_bytes + used_bytes * (1 - tiers.gpu_share if is_loaded else 1),
            tiers.read_trunk_bytes + (0 if is_loaded else used_bytes),
        )

    def _step_seconds(self, gpu_bytes: float, link_bytes: float, disk_bytes: float) -> float:
        """The three work at once."""
        return self._layers * _LAYER_SECONDS + max(
            gpu_bytes / self.gpu_bytes_per_second,
            link_bytes / self.link_bytes_per_second,
            disk_bytes / self.disk_bytes_per_second,
        )


def _tiers(plan: GpuPlan, layout: Layout) -> _Tiers:
    inventory = plan.needs.inventory
    counts = inventory.expert_counts.values()
    cached = sum(
        count if below == count else min(count, above + max(0, below - TRANSIT_SLOTS))
        for count, above, below in zip(counts, layout.slots, layout.pinned_slots, strict=True)
    )
    copied_bytes = inventory.trunk_bytes[len(inventory.tiles) - layout.resident_tiles]
    return _Tiers(
        gpu_share=sum(layout.slots) / sum(counts) if counts else 1,
        cached_share=cached / sum(counts) if counts else 1,
        copied_trunk_bytes=copied_bytes,
        read_trunk_bytes=copied_bytes - inventory.trunk_bytes[layout.pinned_tiles],
    )
