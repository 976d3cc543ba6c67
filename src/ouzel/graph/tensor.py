"""Symbolic tensors, and the tape on which arithmetic over them is recorded."""

from dataclasses import dataclass, field
from typing import ClassVar, dataclass_transform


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

    works_in_place: ClassVar[bool] = False  # its result may overwrite its first input

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


class Add(Op):
    """a, b -> a + b"""

    works_in_place = True


class Scale(Op):
    """x -> x * factor"""

    works_in_place = True

    factor: float
