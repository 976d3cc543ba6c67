"""The ops, the program that records them, and passes over it."""

from ouzel.formats import Floats
from ouzel.graph import nodes, ops
from ouzel.graph.attributes import Activation, Gating, Routing, Scoring
from ouzel.graph.overlap import add_prefetches, route_early
from ouzel.graph.passes import Arenas, allocate, fuse_matmuls, without_unused
from ouzel.graph.program import Program, record
from ouzel.graph.tensor import Op, Tensor
from ouzel.graph.weights import Names, Stack, Weights, require_shape, split_rows

__all__ = [
    "Activation", "Arenas", "Floats", "Gating", "Names", "Op", "Program", "Routing", "Scoring",
    "Stack", "Tensor", "Weights", "add_prefetches", "allocate", "fuse_matmuls", "nodes", "ops",
    "record", "require_shape", "route_early", "split_rows", "without_unused",
]  # fmt: skip
