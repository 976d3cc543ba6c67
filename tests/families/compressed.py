"""Matrices and models as compressed-tensors quantizes them, and the values that it decodes."""

import re

from tests.families import folders

_INT = {"type": "int", "strategy": "group", "num_bits": 4}
_FP4 = {"type": "float", "strategy": "group", "num_bits": 4}
_FP8 = {"type": "float", "num_bits": 8}
# The format, and the settings of the weights.
SCHEMES = {
    "int4": ("pack-quantized", _INT | {"group_size": 32}),
    "int4, zero points": ("pack-quantized", _INT | {"group_size": 64, "symmetric": False}),
    "int4 by row": ("pack-quantized", _INT | {"strategy": "channel"}),
    "int8": ("pack-quantized", _INT | {"num_bits": 8, "group_size": 32}),
    "int8, zero points": (
        "pack-quantized", _INT | {"num_bits": 8, "group_size": 32, "symmetric": False}
    ),
    "nvfp4": ("nvfp4-pack-quantized", _FP4 | {"group_size": 16, "strategy": "tensor_group"}),
    "mxfp4": ("mxfp4-pack-quantized", _FP4 | {"group_size": 32, "scale_dtype": "torch.uint8"}),
    "fp8": ("float-quantized", _FP8 | {"strategy": "tensor"}),
    "fp8 by row": ("float-quantized", _FP8 | {"strategy": "channel"}),
    "fp8 in blocks": ("float-quantized", _FP8 | {"strategy": "block", "block_structure": [32, 64]}),
}  # fmt: skip
MODELOPT = {"quant_method": "modelopt", "quant_algo": "MIXED_PRECISION"}

_STACK = re.compile(r"(.*\.experts)\.(gate_up|down)_proj")
_PROJECTION = re.compile(r".*(_proj|_proj_qkv|_proj_z)\.weight")


def settings(*names):
    """The quantization_config of a model that has these schemes."""
    groups = {
        name: {"format": SCHEMES[name][0], "targets": ["Linear"], "weights": SCHEMES[name][1]}
        for name in names
    }
    format = SCHEMES[names[0]][0] if len(names) == 1 else "mixed-precision"
    return {"quant_method": "compressed-tensors", "format": format, "config_groups": groups}


def compress(matrix, name):
    """The tensors that stand for a matrix, by the ends of their names, and what they decode to."""
    import torch
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
    from compressed_tensors.quantization import QuantizationScheme, dequantize
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    scheme = QuantizationScheme(targets=["Linear"], weights=SCHEMES[name][1])
    compressor, arguments = BaseCompressor.get_value_from_registry(SCHEMES[name][0]), scheme.weights
    rows, columns = matrix.shape
    height = rows if arguments.strategy == "tensor" else 1
    height, width = arguments.block_structure or (height, arguments.group_size or columns)
    groups = matrix.float().view(rows // height, height, columns // width, width)
    state, whole = {"weight": matrix.float()}, None
    if name == "nvfp4":
        whole = state["weight_global_scale"] = generate_gparam(groups.min(), groups.max())
    found = calculate_qparams(groups.amin((1, 3)), groups.amax((1, 3)), arguments, whole)
    if arguments.strategy == "tensor":
        found = [part.view(1) for part in found]
    state["weight_scale"], state["weight_zero_point"] = found

    parts = compressor.compress(state, scheme)
    if name != "nvfp4":
        return parts, compressor.decompress(parts, scheme)["weight"].float()
    # Its compressor would round the values to bfloat16.
    codes = unpack_fp4_from_uint8(parts["weight_packed"], rows, columns, torch.float32)
    return parts, dequantize(
        codes, parts["weight_scale"].float(), None, arguments, global_scale=whole
    )


def as_modelopt(parts):
    """The same NVFP4 or FP8 matrix, as ModelOpt stores it."""
    import torch

    if "weight_packed" not in parts:
        return parts | {"weight_scale": parts["weight_scale"][0], "input_scale": torch.tensor(0.3)}
    return {
        "weight": parts["weight_packed"],
        "weight_scale": parts["weight_scale"],
        "weight_scale_2": 1 / parts["weight_global_scale"][0],
        "input_scale": torch.tensor(0.3),
    }


def write_compressed(folder, decoded_folder, family, experts, others, *, is_modelopt=False):
    """The same model twice: with a scheme for its experts and one for the rest, and in floats."""
    import torch

    config = family.config(**family.for_llama_cpp | family.for_quantizing)
    stored, decoded = {}, {}

    def add(module, matrix):
        parts, values = compress(matrix, experts if ".experts." in module else others)
        parts = as_modelopt(parts) if is_modelopt else parts
        stored.update({f"{module}.{end}": part.contiguous() for end, part in parts.items()})
        return values

    for name, tensor in folders.released_tensors(family, config, "float32").items():
        if stack := _STACK.fullmatch(name):  # the quantizers take each expert by itself
            roles = stack[2].split("_")
            decoded[name] = torch.stack([
                torch.cat([
                    add(f"{stack[1]}.{id}.{role}_proj", matrix)
                    for role, matrix in zip(roles, both.chunk(len(roles)), strict=True)
                ])
                for id, both in enumerate(tensor)
            ])  # fmt: skip
        elif _PROJECTION.fullmatch(name) and "layers" in name and tensor.shape[1] % 64 == 0:
            decoded[name] = add(name.removesuffix(".weight"), tensor)
        else:
            stored[name] = decoded[name] = tensor
    quantization = MODELOPT | {"quant_algo": "NVFP4"} if is_modelopt else settings(experts, others)
    folders.write_release(
        folder, config | {"quantization_config": quantization}, folders.entries(stored)
    )
    folders.write_release(decoded_folder, config, folders.entries(decoded))
