"""A checkpoint's tensors by their role in a model, whatever each format calls them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise, takewhile

import numpy as np
from numpy.typing import NDArray

from ouzel.errors import ModelError, quote
from ouzel.formats import Checkpoint, Floats, Group, LocalFile, StoredTensor, read_floats
from ouzel.formats.planes import FP8
from ouzel.formats.weight_types import require_supported

# "{}" stands for the layer's index, and "{expert}" for an expert's or a shard's, where each has its
# own tensor. A tuple lists the names that different writers use.
Name = str | tuple[str, ...]
Names = Mapping[str, tuple[Name, Name]]  # role -> (its name in safetensors, its name in GGUF)

_NUMBER = re.compile(r"(\b|(?<=shard_))\d+\b")  # of a layer, an expert or a shard
_WHOLE_TENSOR = Group(rows=1 << 40, columns=1 << 10)  # for one scale, if rows are no wider


@dataclass(frozen=True)
class Stack:
    """One of a layer's projections for all its experts: `rows` of each expert's stored matrix."""

    stored: StoredTensor | tuple[StoredTensor, ...]  # in one tensor, or each in its own
    rows: range
    biases: StoredTensor | None = None  # [experts, outputs]
    is_transposed: bool = False  # stored as [inputs, outputs]

    @property
    def inputs(self) -> int:
        return self[0].shape[not self.is_transposed]

    @property
    def outputs(self) -> int:
        return self[0].shape[self.is_transposed]

    def __len__(self) -> int:
        return len(self.stored) if isinstance(self.stored, tuple) else self.stored.shape[0]

    def __getitem__(self, expert: int) -> StoredTensor:
        matrix = self.stored[expert] if isinstance(self.stored, tuple) else self.stored.at(expert)
        return matrix.between(self.rows.start, self.rows.stop)

    def with_biases(self, expert: int) -> list[StoredTensor]:
        return [self[expert], self.biases.at(expert)] if self.biases else [self[expert]]

    def require_shape(self, outputs: int, inputs: int) -> None:
        require_shape(self[0], *((inputs, outputs) if self.is_transposed else (outputs, inputs)))
        if self.biases:
            require_shape(self.biases, len(self), outputs)
            if self.biases.type.block_values > 1 or self.biases.planes:
                raise ModelError(
                    f"the biases {self.biases.name} are quantized; they must be floats"
                )

    def halves(self) -> tuple["Stack", "Stack"]:
        middle = len(self.rows) // 2
        return replace(self, rows=self.rows[:middle]), replace(self, rows=self.rows[middle:])


@dataclass(frozen=True)
class Weights:
    checkpoint: Checkpoint
    names: Names
    index: int = 0  # of the layer
    expert: int = 0
    _seen: set[str] = field(default_factory=set)

    def layer(self, index: int) -> "Weights":
        return replace(self, index=index)

    def __contains__(self, role: str) -> bool:
        return self._name(role) in self.checkpoint.tensors

    def __getitem__(self, role: str) -> StoredTensor:
        require_supported(tensor := self._find(role))
        return tensor

    def has(self, role: str, is_stated: bool | None) -> bool:
        """Whether an optional tensor is expected: as the config states, or else if it is stored."""
        return role in self if is_stated is None else is_stated

    def vector(self, role: str, size: int) -> Floats:
        require_shape(self[role], size)
        return read_floats(self[role])

    def floats(self, role: str, *shape: int) -> Floats:
        """Read a small array. Axes of size 1 are ignored, since formats differ in them."""
        stored = self[role]
        if [size for size in stored.shape if size > 1] != [size for size in shape if size > 1]:
            require_shape(stored, *shape)
        return read_floats(stored).reshape(shape)

    def ids(self, role: str, *shape: int, below: int) -> NDArray[np.int32]:
        require_shape(stored := self._find(role), *shape)
        if stored.type.name in ("I32", "I64"):
            data = stored.source.read(stored.offset, stored.nbytes)
            ids = np.frombuffer(data, f"<u{stored.type.block_bytes}").reshape(shape)
            # A model that is not downloaded has only its header, and filler for data.
            if ids.max() < below or not isinstance(stored.source, LocalFile):
                return np.asarray(ids % below, np.int32)
        raise ModelError(
            f"the tensor {stored.name} does not hold integers below {below}; download it again"
        )

    def integers(self, role: str, *shape: int) -> tuple[int, ...] | None:
        """Exact 64-bit numbers in one row, or None for a model that is not downloaded."""
        require_shape(stored := self._find(role), *shape)
        if stored.type.name != "I64":
            raise ModelError(
                f"the tensor {stored.name} is {stored.type.name}, which cannot hold its 64-bit "
                "integers; use a file that keeps it as I64"
            )
        if not isinstance(stored.source, LocalFile):
            return None
        data = stored.source.read(stored.offset, stored.nbytes)
        return tuple(np.frombuffer(data, "<i8").tolist())

    def shards(self, role: str, scale_role: str, columns: int) -> list[StoredTensor]:
        """The parts of a table, in order. If they are plain E4M3, they share one scale."""
        most = len(self.checkpoint.tensors) if "{expert}" in self._pattern(role) else 1
        others = (replace(self, expert=index) for index in range(1, most))
        shards = [part._find(role) for part in (self, *takewhile(lambda w: role in w, others))]
        for index, shard in enumerate(shards):
            require_shape(shard, None, columns)
            if shard.type.name == "F8_E4M3":
                assert columns <= _WHOLE_TENSOR.columns
                self.floats(scale_role, 1)
                scale = replace(self[scale_role], shape=(1, 1))
                shards[index] = replace(shard, type=FP8, planes=(scale,), group=_WHOLE_TENSOR)
            require_supported(shards[index])
        return shards

    def ignore(self, *roles: str) -> None:
        """Allow these tensors to go unread: some files hold them, and they change no answer."""
        self._seen.update(map(self._name, roles))

    def stack(self, role: str, count: int) -> Stack:
        first = self[role]
        if "{expert}" not in self._pattern(role):
            require_shape(first, count, None, None)
            return Stack(first, range(first.shape[1]))
        require_shape(first, None, None)
        matrices = tuple(replace(self, expert=expert)[role] for expert in range(count))
        for matrix in matrices:
            if _form(matrix) != _form(first):
                raise ModelError(
                    f"the tensors {first.name} and {matrix.name} differ in type or shape; "
                    "use a file in which a layer's experts are alike"
                )
        return Stack(matrices, range(first.shape[0]))

    def parts(self, fused_role: str, columns: int, **rows: int) -> list[StoredTensor]:
        """The matrices of the given roles and numbers of rows, stored apart or as `fused_role`."""
        if fused_role in self:
            require_shape(self[fused_role], sum(rows.values()), columns)
            return split_rows(self[fused_role], *rows.values())
        for role, count in rows.items():
            require_shape(self[role], count, columns)
        return [self[role] for role in rows]

    def require_all_used(self) -> None:
        """A tensor that nothing reads, such as a bias, would make every answer wrong."""
        if unused := sorted(self.checkpoint.tensors.keys() - self._seen):
            raise ModelError(
                f"{self.checkpoint.name} has {len(unused)} tensor(s) that its config does not "
                f"explain, such as {quote(unused[0])}; this variant of the model is not supported"
            )

    def _find(self, role: str) -> StoredTensor:
        name = self._name(role)
        if name not in self.checkpoint.tensors:
            lack = f"{self.checkpoint.name} lacks {self._describe_missing(role)}"
            if stray := self._nearest_stray(name):
                raise ModelError(
                    f"{lack}, and has {quote(stray)}, which its config does not explain; "
                    "save or convert the model again, with the publisher's names for its tensors"
                )
            raise ModelError(f"{lack}; download it again")
        self._seen.add(name)
        return self.checkpoint.tensors[name]

    def _nearest_stray(self, missing: str) -> str | None:
        """Of the tensors that have no role in any layer, the one named most like a missing one."""
        known = {p.format(0, expert=0) for role in self.names for p in self._patterns(role)}
        strays = (name for name in self.checkpoint.tensors if _NUMBER.sub("0", name) not in known)
        words = set(missing.split("."))
        return max(strays, key=lambda name: len(words & set(name.split("."))), default=None)

    def _patterns(self, role: str) -> tuple[str, ...]:
        name = self.names.get(role, ((), ()))[self.checkpoint.format == "gguf"]
        return (name,) if isinstance(name, str) else name or ("",)

    def _pattern(self, role: str) -> str:
        """The first of a role's names that this checkpoint uses, or else the first of all."""
        patterns = self._patterns(role)
        used = (p for p in patterns if p.format(self.index, expert=0) in self.checkpoint.tensors)
        return next(used, patterns[0])

    def _name(self, role: str) -> str:
        return self._pattern(role).format(self.index, expert=self.expert)

    def _describe_missing(self, role: str) -> str:
        name = self._name(role)
        layer, found, _ = name.partition(f".{self.index}.")
        if found and not any(other.startswith(layer + found) for other in self.checkpoint.tensors):
            return f"every tensor of layer {self.index}, such as {name}"
        return f"the tensor {name}"


def split_rows(matrix: StoredTensor, *counts: int) -> list[StoredTensor]:
    assert matrix.shape[0] == sum(counts)
    return [matrix.between(*ends) for ends in pairwise(accumulate(counts, initial=0))]


def require_shape(weight: StoredTensor, *shape: int | None) -> None:
    """Refuse a tensor of another shape. None matches any size."""
    if len(weight.shape) != len(shape) or any(
        wanted not in (None, size) for wanted, size in zip(shape, weight.shape, strict=True)
    ):
        wanted = ", ".join(str(size or "any") for size in shape)
        raise ModelError(
            f"the tensor {weight.name} has the shape {list(weight.shape)}, where the model needs "
            f"[{wanted}]; check that the config and the weights belong together"
        )


def _form(tensor: StoredTensor) -> list[object]:
    return [(plane.type, plane.shape) for plane in (tensor, *tensor.planes)]
