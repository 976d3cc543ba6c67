"""A checkpoint's tensors by their role in a model, whatever each format calls them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint, StoredTensor, WeightType, quote, require_supported

# Role -> (its name in safetensors, its name in GGUF). "{}" stands for the layer's index.
Names = Mapping[str, tuple[str | None, str | None]]


@dataclass(frozen=True)
class Stack:
    """One matrix for each expert: some rows of every matrix in a stored tensor."""

    stored: StoredTensor
    rows: range

    @property
    def name(self) -> str:
        return self.stored.name

    @property
    def type(self) -> WeightType:
        return self.stored.type

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.stored.shape[0], len(self.rows), self.stored.shape[2]

    def __getitem__(self, expert: int) -> StoredTensor:
        return self.stored.at(expert).between(self.rows.start, self.rows.stop)

    def halves(self) -> tuple["Stack", "Stack"]:
        middle = len(self.rows) // 2
        return replace(self, rows=self.rows[:middle]), replace(self, rows=self.rows[middle:])


@dataclass(frozen=True)
class Weights:
    checkpoint: Checkpoint
    names: Names
    index: int = 0  # of the layer
    _seen: set[str] = field(default_factory=set)

    def layer(self, index: int) -> "Weights":
        return replace(self, index=index)

    def __contains__(self, role: str) -> bool:
        return self._name(role) in self.checkpoint.tensors

    def __getitem__(self, role: str) -> StoredTensor:
        name = self._name(role)
        if name not in self.checkpoint.tensors:
            raise ModelError(
                f"{self.checkpoint.name} lacks {self._describe_missing(role)}; download it again"
            )
        self._seen.add(name)
        require_supported(self.checkpoint.tensors[name])
        return self.checkpoint.tensors[name]

    def stack(self, role: str) -> Stack:
        stored = self[role]
        require_shape(stored, None, None, None)
        return Stack(stored, range(stored.shape[1]))

    def require_all_used(self) -> None:
        """A tensor that nothing reads, such as a bias, would make every answer wrong."""
        if unused := sorted(self.checkpoint.tensors.keys() - self._seen):
            raise ModelError(
                f"{self.checkpoint.name} has {len(unused)} tensor(s) that its config does not "
                f"explain, such as {quote(unused[0])}; this variant of the model is not supported"
            )

    def _name(self, role: str) -> str:
        name = self.names[role][self.checkpoint.format == "gguf"]
        return (name or "").format(self.index)

    def _describe_missing(self, role: str) -> str:
        name = self._name(role)
        layer, found, _ = name.partition(f".{self.index}.")
        if found and not any(other.startswith(layer + found) for other in self.checkpoint.tensors):
            return f"every tensor of layer {self.index}, such as {name}"
        return f"the tensor {name}"


def require_shape(weight: StoredTensor | Stack, *shape: int | None) -> None:
    """None matches any size."""
    if len(weight.shape) != len(shape) or any(
        wanted not in (None, size) for wanted, size in zip(shape, weight.shape, strict=True)
    ):
        wanted = ", ".join(str(size or "any") for size in shape)
        raise ModelError(
            f"the tensor {weight.name} has the shape {list(weight.shape)}, where the model needs "
            f"[{wanted}]; check that the config and the weights belong together"
        )
