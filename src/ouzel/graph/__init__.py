"""The ops, the program that records them, and passes over it."""

from ouzel.formats import Floats
from ouzel.graph import nodes, ops
from ouzel.graph.attributes import Activation, Gating, NgramHash, Routing, Scoring
from ouzel.graph.passes import add_prefetches, allocate, optimize, without_unused
from ouzel.graph.program import Op, Program, Tensor, record
from ouzel.graph.weights import Names, Stack, Weights, require_shape, split_rows

__all__ = [
    "Activation", "Floats", "Gating", "Names", "NgramHash", "Op", "Program", "Routing", "Scoring",
    "Stack", "Tensor", "Weights", "add_prefetches", "allocate", "nodes", "ops", "optimize",
    "record", "require_shape", "split_rows", "without_unused",
]  # fmt: skip
