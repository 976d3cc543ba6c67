"""How many bytes of experts a model's tokens pick, and how many of those a cache would have."""

from ouzel.graph import Program, nodes
from ouzel.memory.inventory import stored_bytes

# Fitted to real routes: a cache with room for the experts of n tokens misses 1 + 0.6 n times
# less often than it would if picks were random.
_LOCALITY = 0.6


class Picks:
    def __init__(self, program: Program) -> None:
        sizes = {op: stored_bytes(op.stored(0)) for op in program.all(nodes.Experts)}
        self.token_bytes = sum(op.inputs[1].width * nbytes for op, nbytes in sizes.items())
        self._all_bytes = sum(op.count * nbytes for op, nbytes in sizes.items())

    def step_bytes(self, rows: int) -> float:
        """Each expert counts once, however many rows pick it."""
        unpicked_share = (1 - self.token_bytes / max(1, self._all_bytes)) ** rows
        return (1 - unpicked_share) * self._all_bytes

    def hit_rate(self, cached_share: float) -> float:
        tokens_held = cached_share * self._all_bytes / max(1, self.token_bytes)
        return 1 - (1 - cached_share) / (1 + _LOCALITY * tokens_held)
