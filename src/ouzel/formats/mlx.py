"""MLX's quantization: a module's packed weight, its scales and any biases become one tensor."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from ouzel.errors import ModelError, quote
from ouzel.formats.checkpoint import Checkpoint, Group, StoredTensor, is_skipped
from ouzel.formats.planes import E4M3, E8M0, FP4, FP4_16, FP8
from ouzel.formats.problems import damaged
from ouzel.formats.source import Source
from ouzel.formats.weight_types import AFFINE_TYPES

_AFFINE = [("affine", bits, size) for bits in AFFINE_TYPES for size in (32, 64, 128)]
# The types of the codes and the scales, by mode, bits and group size.
_MINIFLOATS = {
    ("mxfp4", 4, 32): (FP4, E8M0),
    ("nvfp4", 4, 16): (FP4_16, E4M3),
    ("mxfp8", 8, 32): (FP8, E8M0),
}


def check_quantization(source: Source, settings: Any) -> None:
    """Check config.json's `quantization`: the defaults, and each module's overrides."""
    if not isinstance(settings, dict):
        raise damaged(source, f"its quantization is {quote(settings)}")
    overridden = (key for key, value in settings.items() if isinstance(value, dict))
    for module in ["", *filterfalse(is_skipped, overridden)]:
        _check_module(source, module, settings)


def _check_module(source: Source, module: str, settings: Mapping[str, Any]) -> None:
    mode, bits, group_size = _settings_of(module, settings)
    if (mode, bits, group_size) not in [*_AFFINE, *_MINIFLOATS]:
        raise ModelError(
            f"{source.name} gives {quote(module) if module else 'the model'} the unsupported "
            f"quantization {quote(mode)}, with {quote(bits)} bits in groups of "
            f"{quote(group_size)}; use an MLX model in mxfp4, nvfp4 or mxfp8, or an affine one "
            "of 2 to 6 or 8 bits in groups of 32, 64 or 128"
        )


def join_tower_planes(tower: Checkpoint) -> Mapping[str, StoredTensor]:
    """Opening a model leaves its tower's modules alone, so that text never depends on them."""
    if not (settings := tower.metadata.get("quantization")):
        return tower.tensors
    for name, tensor in tower.tensors.items():
        if name.endswith(".scales"):
            _check_module(tensor.source, name.removesuffix(".scales"), settings)
    return join_planes(tower.tensors, settings, skips=lambda _: False)


def join_planes(
    tensors: Mapping[str, StoredTensor],
    settings: Mapping[str, Any],
    skips: Callable[[str], bool] = is_skipped,
) -> dict[str, StoredTensor]:
    """Join the weight, scales and biases of each module that has scales."""
    joined = dict(tensors)
    modules = (name.removesuffix(".scales") for name in tensors if name.endswith(".scales"))
    for module in filterfalse(skips, modules):
        mode, bits, group_size = _settings_of(module, settings)
        type, scale_type = _MINIFLOATS.get((mode, bits, group_size)) or (AFFINE_TYPES[bits], None)
        planes = [joined.pop(f"{module}.scales")]
        if mode == "affine" and (biases := joined.pop(f"{module}.biases", None)):
            planes.append(biases)
        codes, scales = joined.get(f"{module}.weight"), planes[0]
        if codes is None or (mode == "affine" and len(planes) == 1):
            lacking = "biases" if codes else "weight"
            raise damaged(scales.source, f"{quote(module)} has scales but no {lacking}")

        kind, names = ("bytes", ("U8",)) if scale_type else ("floats", ("F32", "F16", "BF16"))
        if len(scales.shape) < 2 or scales.type.name not in names:
            raise damaged(scales.source, f"the scales of {quote(module)} are no matrix of {kind}")
        *outer, groups = scales.shape
        columns = groups * int(group_size)
        is_packed = codes.type.name == "U32" and codes.shape == (*outer, columns * bits / 32)
        are_alike = all((one.shape, one.type) == (scales.shape, scales.type) for one in planes)
        if not is_packed or not are_alike or columns % 32:
            raise ModelError(
                f"the weight, scales and biases of {quote(module)} do not have the shapes and "
                f"types of {bits} bits in groups of {group_size}, in rows of a multiple of 32; "
                "check that the config and the weights belong together"
            )
        joined[codes.name] = replace(
            codes,
            type=type,
            shape=(*outer, columns),
            planes=tuple(replace(plane, type=scale_type or plane.type) for plane in planes),
            group=Group(columns=int(group_size)),
        )
    return joined


def _settings_of(module: str, settings: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """The mode, the bits and the group size. An override that names no mode is affine."""
    own = settings[module] if isinstance(settings.get(module), dict) else settings
    bits, group_size = (own.get(key, settings.get(key)) for key in ("bits", "group_size"))
    return own.get("mode") or "affine", bits, group_size
