"""Block-scaled FP8 and MXFP4: what config.json may say, and joining each matrix to its scales."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ouzel.errors import ModelError, quote
from ouzel.formats.checkpoint import Group, StoredTensor, is_skipped
from ouzel.formats.planes import E8M0, FP4, FP8
from ouzel.formats.problems import damaged
from ouzel.formats.source import Source

FP8_BLOCKS = [[rows, columns] for rows in (1, 32, 64, 128) for columns in (32, 64, 128)]

# For each method, the values that each of its keys may have. None stands for an absent key too.
_CHOICES: dict[str, dict[str, list[Any]]] = {
    "fp8": {
        "activation_scheme": [None, "dynamic"],
        "act_per_tensor": [None, False],
        "weight_per_tensor": [None, False],
        "weight_block_size": FP8_BLOCKS,
        "fmt": [None, "e4m3", "float8_e4m3fn"],
        "scale_fmt": [None, "float", "ue8m0"],
        "expert_dtype": [None, "fp8", "fp4"],
    },
    "mxfp4": {},
}
# These say how transformers loads the model, or which tensors are quantized, as their types do.
_IMPLIED = ("dequantize", "modules_to_convert", "modules_to_not_convert", "ignored_layers")

OTHER_FORMATS = "use FP8, MXFP4, NVFP4, packed INT4, the original weights, GGUF or MLX"

_FP4_GROUP = Group(1, FP4.block_values)
_SCALE_TYPES = ("F32", "F16", "BF16", E8M0.name)
_LAYER = re.compile(r"\blayers\.(\d{1,9})\.")
_ADVICE = "check that the config and the weights belong together"


def quantization_config(config: Mapping[str, Any]) -> Any:
    return _text_setting(config, "quantization_config")


def _text_setting(config: Mapping[str, Any], key: str) -> Any:
    """A setting of the language model, which a multimodal one may keep in `text_config`."""
    nested = config.get("text_config")
    return (nested.get(key) if isinstance(nested, dict) else None) or config.get(key)


def check_quantization_config(source: Source, settings: Any) -> None:
    method = settings.get("quant_method") if isinstance(settings, dict) else None
    if method not in list(_CHOICES):
        raise ModelError(
            f"{source.name} has a quantization_config ({quote(method or settings)}) that is not "
            f"supported; {OTHER_FORMATS}"
        )
    choices = _CHOICES[method]
    for key in settings | choices:
        value = settings.get(key)
        if key not in ("quant_method", *_IMPLIED) and value not in choices.get(key, [None]):
            raise unsupported_setting(source, method, key, value)


def unsupported_setting(source: Source, method: object, key: str, value: object) -> ModelError:
    """The refusal of one key of a quantization_config. A value of None is a missing key."""
    setting = f"no {key}" if value is None else f"{quote(key)} set to {quote(value)}"
    return ModelError(
        f"{source.name} has a quantization_config ({quote(method)}) with {setting}, "
        f"which is not supported; {OTHER_FORMATS}"
    )


def join_scales(
    tensors: Mapping[str, StoredTensor], config: Mapping[str, Any]
) -> dict[str, StoredTensor]:
    """Join each matrix to its scales, except in vision, audio and multi-token layers."""
    block = quantization_config(config).get("weight_block_size")
    fp8_group = Group(*map(int, block)) if block else None
    used = used_tensors(tensors, config)

    joined = dict(tensors)
    for stored in used:
        if codes := _as_codes(stored, fp8_group):
            scales = _take_scales(joined, stored)
            _check_scales(codes, scales)
            del joined[stored.name]
            if codes.name in joined:
                raise damaged(codes.source, f"it holds {quote(codes.name)} both quantized and not")
            joined[codes.name] = replace(codes, planes=(scales,))
    for scales in used:
        if scales.name in joined and _looks_like_scales(scales):
            raise ModelError(
                f"{scales.source.name} has the scales {quote(scales.name)}, but the model has no "
                f"weights in E4M3 or FP4 for them; {_ADVICE}"
            )
    return joined


def used_tensors(
    tensors: Mapping[str, StoredTensor], config: Mapping[str, Any]
) -> list[StoredTensor]:
    layer_count = _text_setting(config, "num_hidden_layers")
    return [tensor for name, tensor in tensors.items() if _is_used(name, layer_count)]


def _is_used(name: str, layer_count: object) -> bool:
    """Whether a tensor is the language model's. Multi-token layers may be numbered after those."""
    layer = _LAYER.search(name)
    is_extra = layer and isinstance(layer_count, int) and int(layer[1]) >= layer_count
    return not is_extra and not is_skipped(name)


def _as_codes(stored: StoredTensor, fp8_group: Group | None) -> StoredTensor | None:
    """The tensor under its true name, type and shape, if it holds quantized weights."""
    match stored.type.name, stored.shape:
        case "F8_E4M3", _ if ".ngram_embedding." in stored.name:
            return None  # the shards of a table share one scale, which the model joins to them
        case "F8_E4M3", [_, _] if ".engram.embed." in stored.name:  # each row has its own scales
            return replace(stored, type=FP8, group=Group(1, 32))
        case "F8_E4M3", [*_, _, _] if fp8_group:
            return replace(stored, type=FP8, group=fp8_group)
        case "U8", [*outer, rows, blocks, FP4.block_bytes] if stored.name.endswith("_blocks"):
            name, shape = stored.name.removesuffix("_blocks"), (*outer, rows, 32 * blocks)
            return replace(stored, name=name, type=FP4, shape=shape, group=_FP4_GROUP)
        case "I8", [*outer, rows, pairs] if pairs % FP4.block_bytes == 0:
            return replace(stored, type=FP4, shape=(*outer, rows, 2 * pairs), group=_FP4_GROUP)
        case "F4", [*_, _, columns] if columns % FP4.block_values == 0:
            return replace(stored, type=FP4, group=_FP4_GROUP)
    return None


def _take_scales(tensors: dict[str, StoredTensor], codes: StoredTensor) -> StoredTensor:
    if codes.name.endswith("_blocks"):  # gpt-oss
        names = [codes.name.removesuffix("_blocks") + "_scales"]
    else:  # as transformers names them, and as DeepSeek V4 does
        names = [f"{codes.name}_scale_inv", codes.name.removesuffix(".weight") + ".scale"]
    for name in names:
        if scales := tensors.pop(name, None):
            return replace(scales, type=E8M0) if scales.type.name == "U8" else scales
    raise ModelError(
        f"{codes.source.name} has the quantized tensor {quote(codes.name)}, but the model lacks "
        f"its scales, {' or '.join(map(quote, names))}; download it again"
    )


def _check_scales(codes: StoredTensor, scales: StoredTensor) -> None:
    if scales.type.name not in _SCALE_TYPES:
        raise ModelError(
            f"the scales {quote(scales.name)} in {scales.source.name} have the unsupported type "
            f"{scales.type.name}; use a model whose scales are among {', '.join(_SCALE_TYPES)}"
        )
    (*outer, rows, columns), group = codes.shape, codes.group
    needed = [*outer, -(-rows // group.rows), -(-columns // group.columns)]
    if list(scales.shape) != needed:
        raise ModelError(
            f"the scales {quote(scales.name)} have the shape {quote(list(scales.shape))}, where "
            f"blocks of {group.rows} by {group.columns} need {quote(needed)}; {_ADVICE}"
        )


def _looks_like_scales(tensor: StoredTensor) -> bool:
    return tensor.type == E8M0 or tensor.name.endswith(("_scale_inv", "_proj_scales"))
