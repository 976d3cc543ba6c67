"""MLX's affine quantization: a module's packed weight, scales and biases become one tensor."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from ouzel.errors import ModelError, quote
from ouzel.formats.checkpoint import Group, StoredTensor, is_skipped
from ouzel.formats.problems import damaged
from ouzel.formats.source import Source
from ouzel.formats.weight_types import AFFINE_TYPES

_GROUP_SIZES = (32, 64, 128)


def check_quantization(source: Source, settings: Any) -> None:
    """Check config.json's `quantization`: the defaults, and each module's overrides."""
    if not isinstance(settings, dict):
        raise damaged(source, f"its quantization is {quote(settings)}")
    overridden = (key for key, value in settings.items() if isinstance(value, dict))
    for module in ["", *filterfalse(is_skipped, overridden)]:
        mode, bits, group_size = _settings_of(module, settings)
        if mode != "affine" or bits not in list(AFFINE_TYPES) or group_size not in _GROUP_SIZES:
            raise ModelError(
                f"{source.name} gives {quote(module) if module else 'the model'} the unsupported "
                f"quantization {quote(mode)}, with {quote(bits)} bits in groups of "
                f"{quote(group_size)}; use an affine MLX model of 4 or 8 bits, in groups of 32, "
                "64 or 128"
            )


def join_planes(
    tensors: Mapping[str, StoredTensor], settings: Mapping[str, Any]
) -> dict[str, StoredTensor]:
    """Join the weight, scales and biases of each module that has scales."""
    joined = dict(tensors)
    modules = (name.removesuffix(".scales") for name in tensors if name.endswith(".scales"))
    for module in filterfalse(is_skipped, modules):
        scales = joined.pop(f"{module}.scales")
        codes, biases = joined.get(f"{module}.weight"), joined.pop(f"{module}.biases", None)
        if codes is None or biases is None:
            lacking = "biases" if codes else "weight"
            raise damaged(scales.source, f"{quote(module)} has scales but no {lacking}")

        _, bits, group_size = _settings_of(module, settings)
        if len(scales.shape) < 2 or scales.type.name not in ("F32", "F16", "BF16"):
            raise damaged(scales.source, f"the scales of {quote(module)} are no matrix of floats")
        *outer, groups = scales.shape
        columns = groups * int(group_size)
        is_packed = codes.type.name == "U32" and codes.shape == (*outer, columns * bits // 32)
        if not is_packed or (biases.shape, biases.type) != (scales.shape, scales.type):
            raise ModelError(
                f"the weight, scales and biases of {quote(module)} do not have the shapes and "
                f"types of {bits} bits in groups of {group_size}; check that the config and the "
                "weights belong together"
            )
        joined[codes.name] = replace(
            codes,
            type=AFFINE_TYPES[bits],
            shape=(*outer, columns),
            planes=(scales, biases),
            group=Group(columns=int(group_size)),
        )
    return joined


def _settings_of(module: str, settings: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """The mode, the bits and the group size. An override that names no mode is affine."""
    own = settings[module] if isinstance(settings.get(module), dict) else settings
    bits, group_size = (own.get(key, settings.get(key)) for key in ("bits", "group_size"))
    return own.get("mode") or "affine", bits, group_size
