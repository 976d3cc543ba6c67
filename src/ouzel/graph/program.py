"""A forward pass, recorded once as a flat list of ops."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ouzel.graph.tensor import Op, Tensor

_Kind = TypeVar("_Kind", bound=Op)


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
