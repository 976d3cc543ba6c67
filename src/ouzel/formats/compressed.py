"""The folders that compressed-tensors and ModelOpt write: NVFP4, MXFP4, INT4, INT8 and FP8.

A model may mix them, so each matrix goes by the types and shapes of its own tensors.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ouzel.errors import ModelError, quote
from ouzel.formats.checkpoint import WHOLE, Factor, Group, StoredTensor, is_skipped
from ouzel.formats.minifloats import (
    FP8_BLOCKS,
    OTHER_FORMATS,
    quantization_config,
    unsupported_setting,
    used_tensors,
)
from ouzel.formats.planes import E4M3, E8M0, FP4, FP4_16, FP8
from ouzel.formats.problems import damaged
from ouzel.formats.source import LocalFile, Source
from ouzel.formats.weight_types import AFFINE_TYPES

_METHODS = ("compressed-tensors", "modelopt", "modelopt_mixed")
_ALGORITHMS = (
    "NVFP4", "W4A16_NVFP4", "MIXED_PRECISION", "FP8", "FP8_PB_WO", "FP8_PER_CHANNEL_PER_TOKEN",
    "FP8_BLOCK_SCALES", "MXFP8",
)  # fmt: skip
# For each format of compressed-tensors, the type of its codes and the bits that they may have.
_FORMATS: dict[str, tuple[str, tuple[int, ...]]] = {
    "pack-quantized": ("int", (4, 8)),
    "nvfp4-pack-quantized": ("float", (4,)),
    "mxfp4-pack-quantized": ("float", (4,)),
    "float-quantized": ("float", (8,)),
    "naive-quantized": ("float", (8,)),
    "mxfp8-quantized": ("float", (8,)),
}
# For rounding activations or the KV cache, which Ouzel does in its own way or not at all.
_INERT = (
    ".input_scale", ".input_global_scale", ".input_zero_point", ".q_scale", ".k_scale", ".v_scale",
)  # fmt: skip
_TABLE = ".ngram_embedding."  # its shards share one scale, which the model joins to them
_FLOATS = ("F32", "F16", "BF16")
_ADVICE = "check that the config and the weights belong together"

_Settings = Mapping[str, Any]


def is_compressed(settings: Any) -> bool:
    """Whether a quantization_config is of these writers.

    ModelOpt's may name no method, or keep the "fp8" of a model whose experts it has converted.
    """
    if not isinstance(settings, dict):
        return False
    method = settings.get("quant_method")
    return method in _METHODS or (method in (None, "fp8") and "quant_algo" in settings)


def has_modelopt_scales(tensors: Mapping[str, StoredTensor]) -> bool:
    """Whether ModelOpt wrote these, which its older folders say only in hf_quant_config.json."""
    return any(name.endswith((".weight_scale", ".weight_scale_2")) for name in tensors)


def check_compression(source: Source, settings: _Settings) -> None:
    method = settings.get("quant_method") or "modelopt"
    faults = _faults if method == "compressed-tensors" else _modelopt_faults
    for key, value in faults(settings):
        raise unsupported_setting(source, method, key, value)


def join_compressed(
    tensors: Mapping[str, StoredTensor], config: Mapping[str, Any]
) -> dict[str, StoredTensor]:
    """Join each matrix to its scales, except in vision, audio and multi-token layers."""
    settings = quantization_config(config) or {}
    has_schemes = settings.get("quant_method") == "compressed-tensors"  # ModelOpt's say too little
    schemes = [weights for _, weights in _schemes(settings) if has_schemes]
    blocks = [settings.get("weight_block_size"), *(one.get("block_structure") for one in schemes)]
    joined = {name: tensor for name, tensor in tensors.items() if not name.endswith(_INERT)}
    taken: set[str] = set()
    for codes in used_tensors(tensors, config):
        name = codes.name.removesuffix("_packed")
        is_matrix = name.endswith(".weight") and len(codes.shape) == 2 and _TABLE not in name
        if is_matrix and (matrix := _Module(codes, tensors, taken).matrix(schemes, blocks)):
            del joined[codes.name]
            if name in joined:
                raise damaged(codes.source, f"it holds {quote(name)} both quantized and not")
            joined[name] = replace(matrix, name=name)
    return {name: tensor for name, tensor in joined.items() if name not in taken}


def _modelopt_faults(settings: _Settings) -> Iterator[tuple[str, Any]]:
    layers = settings.get("quantized_layers")
    modules = layers.items() if isinstance(layers, dict) else ()
    for own in [settings, *(own for module, own in modules if not is_skipped(module))]:
        algorithm = own.get("quant_algo") if isinstance(own, dict) else own
        if algorithm not in _ALGORITHMS:
            yield "quant_algo", algorithm


def _faults(settings: _Settings) -> Iterator[tuple[str, Any]]:
    """The keys of compressed-tensors whose values are not supported."""
    if transforms := settings.get("transform_config"):  # rotations, some of them at run time
        yield "transform_config", transforms
    sparsity = settings.get("sparsity_config")
    if sparsity and not (isinstance(sparsity, dict) and sparsity.get("format") == "dense"):
        yield "sparsity_config", sparsity
    if not (schemes := list(_schemes(settings))):
        yield "config_groups", settings.get("config_groups")
    for format, weights in schemes:
        if format not in list(_FORMATS):
            yield "format", format
            continue
        kind, widths = _FORMATS[format]
        allowed: dict[str, list[Any]] = {
            "type": [kind],
            "num_bits": [*widths],
            "strategy": ["group", "channel"],
            "group_size": [None, -1, *range(32, 1025, 32)],
            "actorder": [None, False, "weight", "static"],  # the others reorder the columns
        }
        if kind == "float":
            allowed["strategy"] += ["tensor", "tensor_group", "block"]
            allowed |= {"group_size": [None, -1, 16, 32], "symmetric": [None, True]}
            allowed |= {"block_structure": [None, *FP8_BLOCKS]}
        yield from ((k, weights.get(k)) for k in allowed if weights.get(k) not in allowed[k])


def _schemes(settings: _Settings) -> Iterator[tuple[Any, _Settings]]:
    """The format and the settings of each group of modules whose weights are quantized."""
    groups = settings.get("config_groups")
    for group in groups.values() if isinstance(groups, dict) else ():
        if isinstance(group, dict) and isinstance(weights := group.get("weights"), dict):
            yield group.get("format") or settings.get("format"), weights


class _Module:
    """A matrix of codes, and the tensors beside it. Those that it uses are named in `taken`."""

    def __init__(
        self, codes: StoredTensor, tensors: Mapping[str, StoredTensor], taken: set[str]
    ) -> None:
        self._codes, self._tensors, self._taken = codes, tensors, taken
        self._name = codes.name.rpartition(".")[0]
        self._rows, self._stored_columns = codes.shape

    def matrix(self, schemes: list[_Settings], blocks: list[Any]) -> StoredTensor | None:
        """None if the module is not quantized."""
        match self._codes.type.name:
            case "U8":
                return self._fp4()
            case "I32" if self._codes.name.endswith("_packed"):
                return self._integers([s for s in schemes if s.get("type") == "int"])
            case "F8_E4M3":
                return self._fp8(blocks)
        return None

    def _fp4(self) -> StoredTensor:
        scales, columns = self._require("weight_scale"), 2 * self._stored_columns
        type, size = (FP4_16, 16) if scales.type == E4M3 else (FP4, 32)
        if scales.type not in (E4M3, E8M0) or scales.shape != (self._rows, columns / size):
            raise self._misfit(scales)
        if columns % type.block_values:
            raise ModelError(
                f"the tensor {quote(self._codes.name)} has rows of {columns} values, and NVFP4 "
                f"runs only with a multiple of {type.block_values}; {OTHER_FORMATS}"
            )
        factor = None
        if type == FP4_16:
            stored = self._require("weight_scale_2", "weight_global_scale")
            if math.prod(stored.shape) != 1 or stored.type.name not in _FLOATS:
                raise self._misfit(stored)
            factor = Factor(replace(stored, shape=(1,)), stored.name.endswith("global_scale"))
        codes = replace(self._codes, type=type, shape=(self._rows, columns), factor=factor)
        return replace(codes, planes=(scales,), group=Group(1, size))

    def _fp8(self, blocks: list[Any]) -> StoredTensor:
        scales = self._require("weight_scale", "weight_scale_inv", "scale")
        sizes = [block for block in blocks if block in FP8_BLOCKS] or [[128, 128]]
        by_row, by_32 = replace(WHOLE, rows=1), Group(1, 32)
        for group in (WHOLE, by_row, by_32, *(Group(*map(int, size)) for size in sizes)):
            grid = (-(-self._rows // group.rows), -(-self._stored_columns // group.columns))
            is_typed = scales.type == E8M0 or scales.type.name in _FLOATS
            if is_typed and _as_grid(scales.shape) == grid:
                planes = (replace(scales, shape=grid),)
                return replace(self._codes, type=FP8, planes=planes, group=group)
        raise self._misfit(scales)

    def _integers(self, schemes: list[_Settings]) -> StoredTensor:
        scales = self._require("weight_scale")
        bits = self._bits(scales, schemes)
        columns, groups = self._stored_columns * 32 // bits, scales.shape[1]
        codes = replace(self._codes, type=AFFINE_TYPES[bits], shape=(self._rows, columns))
        if all(scheme.get("symmetric") is False for scheme in schemes):
            self._require("weight_zero_point")
        if not (zero_points := self._take("weight_zero_point")):
            return replace(codes, planes=(scales,), group=Group(1, columns // groups))
        packed = 32 // bits  # rows in a word
        if zero_points.type.name != "I32" or zero_points.shape != (self._rows / packed, groups):
            raise self._misfit(zero_points)
        scales = replace(scales, shape=(self._rows // packed, packed * groups))
        return replace(codes, planes=(scales, zero_points), group=Group(packed, columns // groups))

    def _bits(self, scales: StoredTensor, schemes: list[_Settings]) -> int:
        """Those of the scheme that explains the shapes."""
        fitting = set()
        for scheme in schemes:
            columns = self._stored_columns * 32 // int(scheme["num_bits"])
            size = scheme.get("group_size") if scheme["strategy"] == "group" else columns
            if size and columns % 32 == 0 and scales.shape == (self._rows, columns / size):
                fitting.add(int(scheme["num_bits"]))
        shape = self._take("weight_shape")
        # A model that is not downloaded has only headers, and either width takes the same bytes.
        if len(fitting) > 1 and isinstance(scales.source, LocalFile):
            fitting = {
                bits
                for bits in fitting
                if _holds(shape, self._rows, self._stored_columns * 32 // bits)
            }
        if not fitting or scales.type.name not in _FLOATS:
            raise self._misfit(scales)
        return min(fitting)

    def _take(self, part: str) -> StoredTensor | None:
        if not (tensor := self._tensors.get(f"{self._name}.{part}")):
            return None
        self._taken.add(tensor.name)
        return replace(tensor, type=E8M0) if tensor.type.name == "U8" else tensor

    def _require(self, *parts: str) -> StoredTensor:
        """The first of these that the module has."""
        for part in parts:
            if tensor := self._take(part):
                return tensor
        raise ModelError(
            f"{self._codes.source.name} has the quantized tensor {quote(self._codes.name)}, but "
            f"the model lacks its {' or '.join(parts)}; download it again"
        )

    def _misfit(self, part: StoredTensor) -> ModelError:
        codes = self._codes
        return ModelError(
            f"the tensor {quote(part.name)} is {part.type.name} {quote(list(part.shape))}, which "
            f"fits no supported layout of codes in {codes.type.name} {list(codes.shape)}; {_ADVICE}"
        )


def _as_grid(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A lone scale, or a vector of one for each row, is a grid of one column.

    ModelOpt keeps an axis of size 1 for a block's rows, and one for its columns.
    """
    if shape[1::2] == (1, 1) and len(shape) == 4:
        return shape[::2]
    return shape + (1,) * (2 - len(shape))


def _holds(tensor: StoredTensor | None, *integers: int) -> bool:
    if not tensor or tensor.type.name not in ("I32", "I64") or tensor.shape != (len(integers),):
        return False
    data = tensor.source.read(tensor.offset, tensor.nbytes)
    return tuple(np.frombuffer(data, f"<i{tensor.type.block_bytes}")) == integers
