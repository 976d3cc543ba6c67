"""Every type that a file can name, and which of them Ouzel computes with."""

from collections.abc import Mapping

from ouzel.errors import ModelError, quote
from ouzel.formats.checkpoint import StoredTensor, WeightType

GGUF_TYPES: Mapping[int, WeightType] = {
    0: WeightType("F32", 1, 4),
    1: WeightType("F16", 1, 2),
    2: WeightType("Q4_0", 32, 18),
    3: WeightType("Q4_1", 32, 20),
    6: WeightType("Q5_0", 32, 22),
    7: WeightType("Q5_1", 32, 24),
    8: WeightType("Q8_0", 32, 34),
    10: WeightType("Q2_K", 256, 84),
    11: WeightType("Q3_K", 256, 110),
    12: WeightType("Q4_K", 256, 144),
    13: WeightType("Q5_K", 256, 176),
    14: WeightType("Q6_K", 256, 210),
    16: WeightType("IQ2_XXS", 256, 66),
    17: WeightType("IQ2_XS", 256, 74),
    18: WeightType("IQ3_XXS", 256, 98),
    19: WeightType("IQ1_S", 256, 50),
    20: WeightType("IQ4_NL", 32, 18),
    21: WeightType("IQ3_S", 256, 110),
    22: WeightType("IQ2_S", 256, 82),
    23: WeightType("IQ4_XS", 256, 136),
    24: WeightType("I8", 1, 1),
    25: WeightType("I16", 1, 2),
    26: WeightType("I32", 1, 4),
    27: WeightType("I64", 1, 8),
    28: WeightType("F64", 1, 8),
    29: WeightType("IQ1_M", 256, 56),
    30: WeightType("BF16", 1, 2),
    34: WeightType("TQ1_0", 256, 54),
    35: WeightType("TQ2_0", 256, 66),
    39: WeightType("MXFP4", 32, 17),
    40: WeightType("NVFP4", 64, 36),
    41: WeightType("Q1_0", 128, 18),
    42: WeightType("Q2_0", 64, 18),
    43: WeightType("F8_E4M3", 1, 1),
}

# Known by name alone, so a file that holds one is refused as it opens: llama.cpp's withdrawn and
# activation-only types, then, from 133 on, those of ik_llama.cpp.
GGUF_TYPE_NAMES: Mapping[int, str] = {
    4: "Q4_2", 5: "Q4_3", 9: "Q8_1", 15: "Q8_K", 31: "Q4_0_4_4", 32: "Q4_0_4_8", 33: "Q4_0_8_8",
    36: "IQ4_NL_4_4", 37: "IQ4_NL_4_8", 38: "IQ4_NL_8_8",
    133: "Q6_0", 134: "IQ1_BN", 135: "IQ2_BN", 137: "IQ2_K", 138: "IQ3_K", 139: "IQ4_K",
    140: "IQ5_K", 141: "IQ6_K", 144: "IQ4_KS", 145: "IQ2_KS", 146: "IQ4_KSS", 151: "Q8_KV",
    152: "IQ5_KS", 153: "IQ2_KT", 154: "IQ3_KT", 155: "IQ4_KT", 156: "IQ3_KS", 157: "IQ2_KL",
    158: "IQ1_KT",
}  # fmt: skip

SAFETENSORS_TYPES: Mapping[str, WeightType] = {
    name: WeightType(name, block_values, block_bytes)
    for block_values, block_bytes, names in [
        (2, 1, "F4"),
        (4, 3, "F6_E2M3 F6_E3M2"),
        (1, 1, "BOOL U8 I8 F8_E4M3 F8_E5M2 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ"),
        (1, 2, "F16 BF16 U16 I16"),
        (1, 4, "F32 U32 I32"),
        (1, 8, "F64 U64 I64 C64"),
    ]
    for name in names.split()
}

_SUPPORTED = (
    "F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "Q2_K",
    "Q3_K", "IQ4_NL", "IQ4_XS", "MXFP4", "IQ3_XXS", "IQ3_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ1_S",
    "IQ1_M", "Q2_0", "NVFP4",
)  # fmt: skip
_BY_NAME = {type.name: type for type in GGUF_TYPES.values()}
WEIGHT_TYPES: Mapping[str, WeightType] = {name: _BY_NAME[name] for name in _SUPPORTED}

# The types of MLX and compressed-tensors, by their bits: plain codes, whose scales and any offsets
# are in planes of their own.
AFFINE_TYPES: Mapping[int, WeightType] = {
    bits: WeightType(f"AFFINE{bits}", 32, 4 * bits) for bits in (2, 3, 4, 5, 6, 8)
}


def require_supported(tensor: StoredTensor) -> None:
    """Refuse a tensor that Ouzel cannot compute with. A file may hold such tensors unused."""
    if tensor.type.name not in WEIGHT_TYPES and not tensor.planes:
        raise unsupported(tensor.source.name, tensor.name, tensor.type.name)


def unsupported(file_name: str, tensor_name: str, type_name: str) -> ModelError:
    return ModelError(
        f"tensor {quote(tensor_name)} in {file_name} has the unsupported type {type_name}; "
        f"use a file whose weights are among {', '.join(WEIGHT_TYPES)}"
    )
