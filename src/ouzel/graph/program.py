"""Symbolic tensors, and the program that records a forward pass over them as a flat list of ops."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

_Kind = TypeVar("_Kind", bound="Op")


@dataclass(frozen=True, eq=False)
class Tensor:
    """[rows, width] numbers. How many rows there are is known only when a step runs."""

    width: int
    tape: list["Op"] = field(repr=False)
    is_output: bool = False  # it has only the rows that need logits

    def like(self, width: int | None = None) -> "Tensor":
        """A new tensor with the same rows."""
        return Tensor(width or self.width, self.tape, self.is_output)

    def emit(self, op: "Op") -> "Tensor":
        """Record an op, and return its first result."""
        self.tape.append(op)
        return op.outputs[0]

    def __add__(self, other: "Tensor") -> "Tensor":
        assert (self.width, self.is_output) == (other.width, other.is_output)
        return self.emit(Add((self, other), (self.like(),)))

    def __mul__(self, factor: float) -> "Tensor":
        return self if factor == 1 else self.emit(Scale((self,), (self.like(),), factor))

    def __truediv__(self, divisor: float) -> "Tensor":
        return self * (1 / divisor)


@dataclass_transform(eq_default=False, frozen_default=True)
class _Node:
    """Every subclass is a frozen dataclass that is compared and hashed by identity."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Op(_Node):
    """One coarse operation. A subclass adds its weights and attributes."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


class Add(Op):
    """a, b -> a + b"""


class Scale(Op):
    """x -> x * factor"""

    factor: float


@dataclass(frozen=True)
class Program:
    ops: tuple[Op, ...]
    logits: Tensor  # [output rows, vocabulary]
    # The MTP head's pass. Each of its stateful ops shares the pages of the last op of the same kind
    # in `ops`. It runs only while the whole trunk is resident.
    draft: "Program | None" = None

    @property
    def vocabulary(self) -> int:
        return self.logits.width

    def all(self, kind: type[_Kind]) -> list[_Kind]:
        """The ops of a kind, in order, followed by those of the draft."""
        own = [op for op in self.ops if isinstance(op, kind)]
        return own + self.draft.all(kind) if self.draft else own


def record(forward: Callable[[Tensor], Tensor]) -> Program:
    """Run a function from tokens to logits over symbolic tensors."""
    tokens = Tensor(width=1, tape=[])
    logits = forward(tokens)
    assert logits.is_output
    return Program(tuple(tokens.tape), logits)
