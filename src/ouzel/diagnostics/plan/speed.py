"""Estimates tokens a second: on a CPU from microbenchmarks, and on a GPU from three bandwidths."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ouzel.diagnostics.plan.helping import saved_seconds
from ouzel.diagnostics.plan.microbenchmarks import ArithmeticCosts, MissCosts
from ouzel.diagnostics.plan.scenario import Estimate, Scenario
from ouzel.formats import StoredTensor
from ouzel.graph import Program, nodes
from ouzel.memory import GpuPlan, Inventory, Layout
from ouzel.memory.gpu_plan import TRANSIT_SLOTS
from ouzel.memory.inventory import stored_bytes
from ouzel.memory.plan import FEWEST_SLOTS

_UNHIDDEN_SHARE = 0.7  # of the shorter of reading and computing, as each waits for the other
_UNFORESEEN_SHARE = 0.85  # of the time of a miss, which prefetch does not hide
_STEP_SECONDS = 0.001  # of sampling and scheduling

# The GPU's constants are fitted to the twin of Gemma 4 26B on an H100.
_LAYER_SECONDS = 90e-6  # in any step: of launches, and of waiting for the router
_UNFORESEEN_COPIES = 0.8  # the share of the misses' time on PCIe that prefetch does not hide
_OPERATIONS_A_BYTE = 33  # the rate of arithmetic in prefill, over the GPU memory's bandwidth


def estimate_on_cpu(
    scenario: Scenario,
    arithmetic: ArithmeticCosts,
    misses: MissCosts,
    disk_speed: float,
    speedups: Mapping[str, float] = {},
) -> Estimate:
    """`disk_speed` is in bytes a second. `speedups` are those of any helping GPU, in its race."""
    inventory, rows = scenario.plan.needs.inventory, scenario.chunk_rows
    decoding, prefilling = scenario.decoding, scenario.prefilling
    byte_seconds = arithmetic.byte + arithmetic.byte_and_row

    def streamed_bytes(layout: Layout) -> int:
        return inventory.visited_bytes(layout.resident_tiles)

    def missed_byte_seconds(layout: Layout) -> float:
        is_cramped = max(layout.slots, default=0) <= FEWEST_SLOTS
        seconds = misses.byte_in_fewest_slots if is_cramped else _UNFORESEEN_SHARE * misses.byte
        return max(seconds, byte_seconds)

    cached_share = _share_of_experts(inventory, sum(decoding.slots))
    missed_bytes = scenario.missed_bytes(cached_share)
    held_bytes = inventory.visited_bytes() + scenario.token_bytes - missed_bytes
    token_seconds = missed_bytes * missed_byte_seconds(decoding) + _overlapped(
        held_bytes * byte_seconds + arithmetic.other_ops, streamed_bytes(decoding) / disk_speed
    )

    trunk_bytes = stored_bytes(_prefill_matrices(scenario.program))
    computing = (
        (trunk_bytes + scenario.chunk_bytes) * arithmetic.byte
        + (trunk_bytes + scenario.token_bytes) * rows * arithmetic.byte_and_row
        + rows * arithmetic.other_ops_in_prompt
        - saved_seconds(scenario, arithmetic, speedups)
    )
    # A first prompt finds the expert cache empty, unless the model is small and all of it fits.
    reading = streamed_bytes(prefilling) / disk_speed
    reading += scenario.chunk_bytes * missed_byte_seconds(prefilling)
    if scenario.plan.holds_everything(prefilling):  # then only the first chunk may have to read
        reading *= rows / scenario.prompt_tokens if scenario.plan.loads_in_background else 0
    chunk_seconds = _overlapped(computing, reading)
    return scenario.estimate(token_seconds, chunk_seconds, cached_share, streamed_bytes(decoding))


def estimate_on_gpu(
    scenario: Scenario, gpu_speed: float, pcie_speed: float, disk_speed: float
) -> Estimate:
    """The speeds are bandwidths, in bytes a second. No kernel is timed."""
    program, plan, inventory = scenario.program, scenario.plan, scenario.plan.needs.inventory
    assert isinstance(plan, GpuPlan)
    kinds = nodes.Attend | nodes.AttendLatent | nodes.LinearAttention
    mixers = sum(isinstance(op, kinds) for op in program.ops)
    layers = max(mixers, len(program.all(nodes.Experts)))

    def step_seconds(gpu_bytes: float, pcie_bytes: float, disk_bytes: float) -> float:
        slowest = max(gpu_bytes / gpu_speed, pcie_bytes / pcie_speed, disk_bytes / disk_speed)
        return layers * _LAYER_SECONDS + slowest  # the three work at once

    # A first prompt finds both expert caches empty, unless everything fits.
    tiers, used_bytes = _tiers(inventory, scenario.prefilling), scenario.chunk_bytes
    is_loaded = plan.holds_everything(scenario.prefilling)
    operations = scenario.chunk_rows * _row_operations(program, scenario.prompt_tokens)
    chunk_seconds = step_seconds(
        inventory.trunk_bytes[-1] + used_bytes + operations / _OPERATIONS_A_BYTE,
        tiers.copied_trunk_bytes + used_bytes * (1 - tiers.gpu_share if is_loaded else 1),
        tiers.read_trunk_bytes + (0 if is_loaded else used_bytes),
    )

    # A streamed trunk arrives ahead of its use, but a layer waits for the experts that it missed.
    tiers = _tiers(inventory, scenario.decoding)
    copied_bytes = scenario.missed_bytes(tiers.gpu_share)
    touched_bytes = inventory.trunk_bytes[-1] + scenario.token_bytes + scenario.kv_bytes
    token_seconds = (
        step_seconds(touched_bytes, tiers.copied_trunk_bytes, tiers.read_trunk_bytes)
        + _UNFORESEEN_COPIES * copied_bytes / pcie_speed
        + scenario.missed_bytes(tiers.cached_share) / disk_speed
    )
    return replace(
        scenario.estimate(token_seconds, chunk_seconds, tiers.cached_share, tiers.read_trunk_bytes),
        to_gpu_bytes_per_token=tiers.copied_trunk_bytes + copied_bytes,
        gpu_hit_rate=scenario.hit_rate(tiers.gpu_share),
        gpu_cached_share=tiers.gpu_share,
    )


def tower_seconds_on_gpu(
    operations: int, read_bytes: int, gpu_speed: float, disk_speed: float
) -> float:
    """A vision tower's arithmetic is taken to be as fast as a prompt's. Its reads come on top."""
    return operations / _OPERATIONS_A_BYTE / gpu_speed + read_bytes / disk_speed


class _Tiers(NamedTuple):
    """How a layout divides the weights among the GPU, RAM and the disk."""

    gpu_share: float  # of the experts, that are on the GPU
    cached_share: float  # of the experts, that are on the GPU or in RAM
    copied_trunk_bytes: int  # over PCIe, in every step
    read_trunk_bytes: int  # the part of those that comes from the disk


def _tiers(inventory: Inventory, layout: Layout) -> _Tiers:
    pools = zip(inventory.expert_counts.values(), layout.slots, layout.pinned_slots, strict=True)
    cached = sum(
        count if in_ram == count else min(count, on_gpu + max(0, in_ram - TRANSIT_SLOTS))
        for count, on_gpu, in_ram in pools
    )
    copied_bytes = inventory.trunk_bytes[len(inventory.tiles) - layout.resident_tiles]
    return _Tiers(
        gpu_share=_share_of_experts(inventory, sum(layout.slots)),
        cached_share=_share_of_experts(inventory, cached),
        copied_trunk_bytes=copied_bytes,
        read_trunk_bytes=copied_bytes - inventory.trunk_bytes[layout.pinned_tiles],
    )


def _row_operations(program: Program, prompt_tokens: int) -> int:
    """The arithmetic of a row in mid-prompt: a product and a sum for each weight and each key."""
    count = sum(math.prod(matrix.shape) for matrix in _prefill_matrices(program))
    for experts in program.all(nodes.Experts):
        count += experts.inputs[1].width * sum(math.prod(m.shape) for m in experts.stored(0))
    for op in program.all(nodes.Attend):
        count += 2 * op.inputs[0].width * min(prompt_tokens // 2, op.window or prompt_tokens)
    for latent in program.all(nodes.AttendLatent):
        keys = [
            min(prompt_tokens // 2 // source.stride, source.window or prompt_tokens)
            for source in latent.sources
        ]
        for selection in latent.inputs[1 + len(keys) :]:
            keys[-1] = min(keys[-1], selection.width * latent.block_size)
        count += (latent.inputs[0].width + latent.outputs[0].width) * sum(keys)
    return 2 * count


def _prefill_matrices(program: Program) -> list[StoredTensor]:
    """The trunk's matrices that every row of a prompt passes through, so not the LM head."""
    products = (op for op in program.all(nodes.Matmul) if not op.inputs[0].is_output)
    return [matrix for op in products for matrix in op.matrices]


def _share_of_experts(inventory: Inventory, count: int) -> float:
    return count / sum(inventory.expert_counts.values()) if inventory.expert_counts else 1


def _overlapped(computing_seconds: float, reading_seconds: float) -> float:
    shorter, longer = sorted((computing_seconds, reading_seconds))
    return longer + _UNHIDDEN_SHARE * shorter + _STEP_SECONDS
