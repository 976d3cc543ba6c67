"""The sizes of a model's parts, from its GGUF header alone and not from Ouzel's plan."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.twin.weights import TABLE
from ouzel.formats import open_checkpoint

_ORDINARY = 1  # in tokenizer.ggml.token_type


@dataclass(frozen=True)
class Anatomy:
    layers: int
    experts_per_token: int  # in each layer
    expert_bytes: float  # of one expert, as a mean over the layers
    trunk_bytes: int
    ordinary_tokens: list[int]


def read_anatomy(path: Path) -> Anatomy:
    checkpoint = open_checkpoint(path)
    metadata, tensors = checkpoint.metadata, dict(checkpoint.tensors)
    architecture = metadata["general.architecture"]
    layers = metadata[f"{architecture}.block_count"]
    stacks = [tensors.pop(name) for name in checkpoint.tensors if name.endswith("_exps.weight")]
    if "output.weight" in tensors:
        del tensors["token_embd.weight"]  # a token reads only its own row
    tensors.pop(TABLE, None)  # and a few rows of this
    kinds = metadata["tokenizer.ggml.token_type"]
    return Anatomy(
        layers=layers,
        experts_per_token=metadata[f"{architecture}.expert_used_count"],
        expert_bytes=sum(stack.stride_bytes for stack in stacks) / layers,
        trunk_bytes=sum(tensor.nbytes for tensor in tensors.values()),
        ordinary_tokens=[token for token, kind in enumerate(kinds) if kind == _ORDINARY],
    )
