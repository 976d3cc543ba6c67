"""Inkling's quantized experts: stacks in NVFP4 or MXFP8, whatever its config says of ModelOpt."""

from collections.abc import Mapping
from dataclasses import replace

from ouzel.errors import ModelError, quote
from ouzel.formats.checkpoint import Factor, Group, StoredTensor, is_skipped
from ouzel.formats.planes import E4M3, E8M0, FP4_16, FP8

_STACKS = (".w13_weight", ".w2_weight")
_FLOATS = ("F32", "F16", "BF16")


def join_stacks(tensors: Mapping[str, StoredTensor]) -> dict[str, StoredTensor]:
    """Join each stack of codes to its scales, except in the multi-token layers."""
    joined = dict(tensors)
    for name, codes in tensors.items():
        is_stack = name.endswith(_STACKS) and len(codes.shape) == 3 and not is_skipped(name)
        if is_stack and codes.type.name in ("U8", E4M3.name):
            joined[name] = (_mxfp8 if codes.type == E4M3 else _nvfp4)(codes, joined)
    return joined


def _mxfp8(codes: StoredTensor, tensors: dict[str, StoredTensor]) -> StoredTensor:
    *outer, columns = codes.shape
    scales = _take(tensors, codes, "_scale", ("U8", E8M0.name), *outer, columns / 32)
    return replace(codes, type=FP8, planes=(replace(scales, type=E8M0),), group=Group(1, 32))


def _nvfp4(codes: StoredTensor, tensors: dict[str, StoredTensor]) -> StoredTensor:
    """An expert's factor is its largest value, over a denominator that all share."""
    experts, rows, pairs = codes.shape
    groups = 0 if pairs % FP4_16.block_bytes else pairs // 8  # rows must be whole blocks
    scales = _take(tensors, codes, "_scale", (E4M3.name,), experts, rows, groups)
    factor = Factor(
        _take(tensors, codes, "_amax", _FLOATS, experts),
        denominator=_take(tensors, codes, "_outer_scale_denominator", _FLOATS, 1),
    )
    codes = replace(codes, type=FP4_16, shape=(experts, rows, 2 * pairs))
    return replace(codes, planes=(scales,), group=Group(1, 16), factor=factor)


def _take(
    tensors: dict[str, StoredTensor],
    codes: StoredTensor,
    ending: str,
    types: tuple[str, ...],
    *shape: float,
) -> StoredTensor:
    if not (part := tensors.pop(codes.name + ending, None)):
        raise ModelError(
            f"{codes.source.name} has the quantized tensor {quote(codes.name)}, but the model "
            f"lacks its {ending}; download it again"
        )
    if part.type.name not in types or (part.shape or (1,)) != shape:
        raise ModelError(
            f"the tensor {quote(part.name)} is {part.type.name} {quote(list(part.shape))}, which "
            f"fits neither NVFP4 nor MXFP8 in {codes.type.name} {list(codes.shape)}; check that "
            "the weights belong together"
        )
    return replace(part, shape=part.shape or (1,))
