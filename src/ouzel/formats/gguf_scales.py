"""GGUF's `.scale` tensors, which multiply a matrix, or each expert's, as NVFP4 needs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ouzel.errors import ModelError
from ouzel.formats.checkpoint import Factor, StoredTensor

# For rounding activations or the KV cache to a minifloat, which Ouzel does not do.
_INERT = (".input_scale", ".k_scale", ".v_scale")


def join_factors(
    name: str, tensors: Mapping[str, StoredTensor], metadata: Mapping[str, Any]
) -> dict[str, StoredTensor]:
    """Give each matrix of a layer, and the LM head, its factor. Other scales are the model's."""
    if "prism.hadamard.version" in metadata:
        raise ModelError(
            f"{name} has weights that are rotated by a Hadamard transform (prism.hadamard), "
            "which is not supported; use another quantization of the model"
        )
    joined = {key: tensor for key, tensor in tensors.items() if not key.endswith(_INERT)}
    # Gemma 4's router applies these itself, whatever the experts' type.
    routed = ".ffn_down_exps" if metadata.get("general.architecture") == "gemma4" else ()
    for module in [key.removesuffix(".scale") for key in tensors if key.endswith(".scale")]:
        weight, scale = tensors.get(f"{module}.weight"), tensors[f"{module}.scale"]
        is_product = module == "output" or module.startswith("blk.")
        if weight and is_product and _fits(weight, scale) and not module.endswith(routed):
            joined[weight.name] = replace(weight, factor=Factor(joined.pop(scale.name)))
    return joined


def _fits(weight: StoredTensor, scale: StoredTensor) -> bool:
    is_one_each = scale.shape == (math.prod(weight.shape[:-2]),)
    return len(weight.shape) in (2, 3) and is_one_each and scale.type.name == "F32"
