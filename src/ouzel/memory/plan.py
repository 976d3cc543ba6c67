"""How a budget is divided. Nothing here allocates, reads or looks at the machine."""

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ouzel.errors import BudgetError, RequestError
from ouzel.memory.inventory import PAGE_POSITIONS, Inventory, PageKind, page_count
from ouzel.options import also, spell
from ouzel.sizes import format_size, in_mib

MAX_ROWS = 4096  # of a step. The GPU runtime's buffers hold so many: kMostRows in gpu/program.h
# A step of more rows is no faster unless it saves reads, so it never evicts the prefix cache.
AMPLE_ROWS = 512
FEWEST_SLOTS = 2  # in a pool: one to compute from and one to read into
SMALLEST_CONTEXT = 512  # unless a smaller one is asked for
PAGE_LIST_BYTES = 128 * PAGE_POSITIONS  # of Python lists and numbers, for the tokens of a page

_MIB = 1 << 20
_LARGE_BYTES = 1 << 30  # a smaller model loads so quickly that it may as well be waited for
_DRIFT_BYTES = 2 * _MIB  # by which the process's size may differ between two runs


class StepSize(NamedTuple):
    rows: int
    output_rows: int
    logit_rows: int  # output rows whose logits we hold; the others go straight to the caller


SMALLEST_STEP = StepSize(64, 64, 1)


class Layout(NamedTuple):
    """The size of every pool for one step, except that of the KV cache."""

    activation_bytes: int
    resident_tiles: int
    slots: tuple[int, ...]  # in each pool of experts
    # With a GPU, the pools above are on it and hold the last tiles. RAM holds the first ones:
    pinned_tiles: int = 0
    pinned_slots: tuple[int, ...] = ()


class Spending(NamedTuple):
    """Where a budget goes, in bytes. What these leave of it is unused."""

    process: int  # the interpreter, the tokenizer, and room for work on text
    trunk: int
    experts: int
    state: int  # the KV cache and recurrent state of sequences, and the prefix cache
    activations: int


@dataclass(frozen=True)
class Needs:
    """What a model asks of memory, whatever the budget."""

    inventory: Inventory
    activation_bytes: Callable[[int, int], int]  # (rows, output rows) -> the back end's bytes
    vocabulary: int
    fixed_bytes: int  # the process without any pool
    headroom_bytes: int = 0  # pads `fixed_bytes` to a size that is the same in every run
    loading_bytes: int = 0  # the process's peak while it loaded the tokenizer
    fixed_share: float = 0  # the share of the budget that is kept back from the pools
    row_bytes: int = 0  # what the engine holds for each row of a step
    kv_share: float = 1  # the share of the KV cache's bytes that lies in this memory
    always_streams: bool = False  # the ring buffer is needed even if the whole trunk is smaller
    gains_from_rows: bool = False  # a step is faster with every further row, as on a GPU
    option: str = "memory"  # the option that sets the budget, for messages

    def usable_bytes(self, budget_bytes: int) -> int:
        return budget_bytes - int(self.fixed_share * budget_bytes)

    def own_bytes(self, kv_bytes: int) -> int:
        return int(kv_bytes * self.kv_share)

    def pages_bytes(self, *counts: int) -> int:
        """Bytes for these numbers of pages, one number for each `PageKind`."""
        token_bytes = counts[PageKind.FULL] * PAGE_LIST_BYTES
        sizes = self.inventory.page_bytes
        return token_bytes + sum(count * size for count, size in zip(counts, sizes, strict=True))

    def kv_bytes(self, positions: int) -> int:
        """Peak bytes of a sequence's pages, as it grows to this length in the smallest steps."""
        pages = page_count(positions)
        in_window = page_count(self.inventory.window + SMALLEST_STEP.rows) + 1
        # A step reads one recurrent page and writes another.
        return self.pages_bytes(pages, min(pages, in_window), 2)

    @property
    def fewest_slots(self) -> list[int]:
        return [min(count, FEWEST_SLOTS) for count in self.inventory.expert_counts.values()]

    @property
    def fewest_slots_bytes(self) -> int:
        return self.slots_bytes(self.fewest_slots)

    def slots_bytes(self, slots: Iterable[int]) -> int:
        return sum(map(operator.mul, self.inventory.expert_counts, slots))

    def more_slots(self, slots: Sequence[int], most: Iterable[int], nbytes: int) -> tuple[int, ...]:
        """Spend up to `nbytes` on growing `slots` toward `most`, by the same share in each pool."""
        lacking = list(map(operator.sub, most, slots))
        wanted = max(1, self.slots_bytes(lacking))
        pools = zip(slots, lacking, strict=True)
        return tuple(count + more * min(nbytes, wanted) // wanted for count, more in pools)

    def working_bytes(self, step: StepSize, kv_bytes: int) -> int:
        """Bytes that a step needs for everything but weights."""
        activation_bytes = self.activation_bytes(step.rows, step.output_rows)
        logit_bytes = 4 * step.logit_rows * self.vocabulary
        step_bytes = activation_bytes + logit_bytes + step.rows * self.row_bytes
        return self.fixed_bytes + step_bytes + self.own_bytes(kv_bytes)

    def least_bytes(self, kv_bytes: int) -> int:
        """Bytes needed to run at all: with every weight streamed, in the smallest steps."""
        trunk_bytes = self.inventory.ring_bytes
        if not self.always_streams:
            trunk_bytes = min(trunk_bytes, self.inventory.trunk_bytes[-1])
        working_bytes = self.working_bytes(SMALLEST_STEP, kv_bytes)
        return working_bytes + trunk_bytes + self.fewest_slots_bytes

    def smallest_budget(self, context: int, more_bytes: int = 0) -> int:
        """The smallest budget for a context, in whole MiB and with a margin for the next run.

        With `more_bytes`, it is a budget at which `Plan.context_beside(more_bytes)` reaches it.
        """
        more_bytes += self.headroom_bytes if more_bytes else 0
        least_bytes = self.least_bytes(self.kv_bytes(context)) + more_bytes
        nbytes = max(int(least_bytes / (1 - self.fixed_share)), self.loading_bytes) + _DRIFT_BYTES
        return nbytes + -nbytes % _MIB


@dataclass(frozen=True)
class Plan:
    needs: Needs
    budget_bytes: int
    context: int
    most_kv_bytes: int  # the limit on the KV cache of all sequences together
    required_context: int = field(default=SMALLEST_CONTEXT, kw_only=True)

    @property
    def gpu_budget_bytes(self) -> int | None:
        return None

    @property
    def on_gpu(self) -> "Plan | None":
        """The plan for the GPU's own memory, if the whole model is computed there."""
        return None

    @property
    def loads_in_background(self) -> bool:
        """Whether a CPU's steps begin before the experts are read, given room for them all."""
        return self.needs.inventory.weight_bytes > _LARGE_BYTES

    @property
    def periodic_bytes(self) -> int:
        """The most that the checkpoints inside long prompts may take, in all conversations."""
        return self.budget_bytes // 10

    def layout(
        self, step: StepSize, kv_bytes: int, borrowed_bytes: int = 0, gpu_bytes: int = 0
    ) -> Layout | None:
        """Give spare memory to the trunk, and then to experts. None if the step does not fit.

        `gpu_bytes`, here and below, are borrowed from the budget of `on_gpu`.
        """
        needs, inventory = self.needs, self.needs.inventory
        spare = needs.usable_bytes(self.budget_bytes) - needs.working_bytes(step, kv_bytes)
        spare -= borrowed_bytes + needs.fewest_slots_bytes
        if spare >= inventory.trunk_bytes[-1]:
            tiles, spare = len(inventory.tiles), spare - inventory.trunk_bytes[-1]
        elif spare >= inventory.ring_bytes:
            tiles, spare = bisect_right(inventory.trunk_bytes, spare - inventory.ring_bytes) - 1, 0
        else:
            return None

        slots = needs.more_slots(needs.fewest_slots, inventory.expert_counts.values(), spare)
        return Layout(needs.activation_bytes(step.rows, step.output_rows), tiles, slots)

    def spending(self, layout: Layout, kv_bytes: int, heap_bytes: int = 0) -> Spending:
        needs, inventory = self.needs, self.needs.inventory
        ring_bytes = 0 if self.holds_trunk(layout) else inventory.ring_bytes
        return Spending(
            process=needs.fixed_bytes + self.budget_bytes - needs.usable_bytes(self.budget_bytes),
            trunk=inventory.trunk_bytes[layout.resident_tiles] + ring_bytes,
            experts=needs.slots_bytes(layout.slots),
            state=kv_bytes + heap_bytes,
            activations=layout.activation_bytes,
        )

    def gpu_spending(self, layout: Layout, kv_bytes: int) -> Spending | None:
        return None

    def spare_bytes(self, kv_bytes: int, heap_bytes: int, gpu_bytes: int = 0) -> int:
        """Bytes left for more KV cache beside these. It is negative if they do not fit."""
        return self.most_kv_bytes - self.needs.own_bytes(kv_bytes) - heap_bytes

    def context_beside(self, nbytes: int) -> int:
        """The length of the longest sequence that leaves `nbytes` free.

        One that is longer than the required context must leave the headroom free too, so that the
        result does not vary with the process's size from run to run.
        """

        def is_too_long(length: int) -> bool:
            headroom_bytes = self.needs.headroom_bytes if length > self.required_context else 0
            return self.spare_bytes(self.needs.kv_bytes(length), nbytes + headroom_bytes) < 0

        return bisect_left(range(1, self.context + 1), True, key=is_too_long)

    def larger_budgets(self, context: int) -> str:
        """The budget options that a context needs raised, as text to append to a message."""
        budget = self.needs.smallest_budget(context)
        return also(self.needs.option, in_mib(budget)) if budget > self.budget_bytes else ""

    def ample_rows(self, rows: int, layout: Callable[[int], Layout | None]) -> int:
        """How many of the waiting `rows` to run, if a step of AMPLE_ROWS needs no disk reads.

        A GPU takes the most that evict no weight.
        """
        if not self.needs.gains_from_rows:
            return AMPLE_ROWS
        ample = layout(AMPLE_ROWS)
        assert ample is not None

        def is_too_many(rows: int) -> bool:
            other = layout(rows)
            has_tiles = other is not None and other.resident_tiles == ample.resident_tiles
            return not (has_tiles and self.holds_everything(other))

        return AMPLE_ROWS + bisect_left(range(AMPLE_ROWS + 1, rows + 1), True, key=is_too_many)

    def holds_trunk(self, layout: Layout | None) -> bool:
        return layout is not None and layout.resident_tiles == len(self.needs.inventory.tiles)

    def holds_everything(self, layout: Layout | None) -> bool:
        counts = tuple(self.needs.inventory.expert_counts.values())
        return layout is not None and self.holds_trunk(layout) and layout.slots == counts


def make_plan(needs: Needs, budget_bytes: int, context: int | None, longest_context: int) -> Plan:
    """Plan a budget, or refuse it. Without a `context`, take the longest that fits."""
    if context is not None and context > longest_context:
        raise RequestError(
            f"a context of {context} tokens is more than this model's {longest_context}; "
            f"use {spell('context', longest_context)} or less"
        )
    most_kv_bytes = needs.usable_bytes(budget_bytes) - needs.least_bytes(0)
    required = context or min(SMALLEST_CONTEXT, longest_context)
    kv_bytes = needs.own_bytes(needs.kv_bytes(required))
    if most_kv_bytes < kv_bytes or budget_bytes < needs.loading_bytes:
        smallest = needs.smallest_budget(required)
        what = f"this model, with a context of {context} tokens," if context else "this model"
        raise BudgetError(
            f"{what} does not fit in {format_size(budget_bytes)}, as the process needs "
            f"{format_size(needs.fixed_bytes)} before any weights; "
            f"the smallest budget that works is {spell(needs.option, in_mib(smallest))}",
            smallest,
        )
    plan = Plan(needs, budget_bytes, longest_context, most_kv_bytes, required_context=required)
    return replace(plan, context=context or plan.context_beside(0))
