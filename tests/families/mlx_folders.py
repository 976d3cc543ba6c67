"""MLX folders from mlx-lm's own converter, and its answers for them."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.families import (
    deepseek_v3,
    deepseek_v41,
    folders,
    glm,
    gpt_oss,
    kimi_k3,
    lfm2,
    llama,
    minimax,
    nemotron_h,
    qwen3,
)
from tests.families.common import YARN
from tests.families.family import text_config_of
from tests.families.shards import Entry, read_shards, write_shards

FAMILIES = ("gemma4-moe", "gemma4-dense", "qwen3_5-moe", "qwen3_5-dense")
BITS, GROUPS = (4, 8), (32, 64, 128)


def _changed(family, **changes):
    return replace(family, for_quantizing=family.for_quantizing | changes)


def _gates_apart(tensors):
    """mlx-lm reads gpt-oss's experts in floats only in its own layout."""
    apart = {}
    for name, tensor in tensors.items():
        module, _, stack = name.rpartition(".")
        if not module.endswith(".experts"):
            apart[name] = tensor
            continue
        kind, rows = ("bias", tensor) if stack.endswith("bias") else ("weight", tensor.mT)
        parts = stack.partition("_proj")[0].split("_")
        for index, part in enumerate(parts):
            apart[f"{module}.{part}_proj.{kind}"] = rows[:, index :: len(parts)].contiguous()
    return apart


# Each is tested in one variant, and changed where mlx-lm assumes a constant of the real model.
OTHER_FAMILIES = {
    "qwen3_moe": qwen3.MOE,
    "qwen3_next": qwen3.NEXT,
    "gpt_oss": _changed(
        replace(gpt_oss.MOE, as_released=_gates_apart),
        hidden_size=128,
        swiglu_limit=7.0,
        rope_scaling=YARN | {"rope_type": "yarn"},
    ),
    "glm4_moe": glm.AIR,
    "deepseek_v3": _changed(deepseek_v3.V3, num_nextn_predict_layers=0),
    # mlx-lm has no Engram. It rounds the KV cache to 4 and 8 bits, unless heads have odd sizes.
    "deepseek_v41": _changed(
        deepseek_v41.FLASH,
        **deepseek_v41.WITHOUT_ENGRAM,
        head_dim=56,
        o_groups=1,
        index_head_dim=40,
    ),
    "glm4_moe_lite": _changed(glm.LITE, rms_norm_eps=1e-6),
    "nemotron_h": nemotron_h.MOE,
    "llama": llama.DENSE,
    "qwen3-dense": qwen3.DENSE,
    "lfm2_moe": lfm2.MOE,
    "minimax_m2": minimax.M2,
    "kimi_k3": kimi_k3.K3,
}


def require_mlx():
    """`mlx.core`, or a skipped test."""
    pytest.importorskip("mlx_lm", reason="mlx and mlx-lm are not installed")
    import mlx.core as mx

    mx.disable_compile()  # on a CPU it would run a C++ compiler for each activation function
    mx.set_default_device(mx.cpu)
    return mx


def write_source(folder, family):
    """A published folder that the converter can quantize."""
    folders.write_published(folder, family, "float32", **family.for_quantizing)
    config = folders.read_config(folder)
    # mlx-lm takes Gemma's vocabulary to be the real one, unless the outer config says otherwise.
    folders.write_config(folder, config | {"vocab_size": text_config_of(config)["vocab_size"]})
    return folder


def convert(source, folder, dtype="bfloat16", **options):
    """Quantize if there are `options`, which are those of `mlx_lm.convert`."""
    require_mlx()
    import mlx_lm

    mlx_lm.convert(str(source), str(folder), dtype=dtype, quantize=bool(options), **options)
    return folder


def convert_mixed(source, folder):
    """Modules take every width and group in turn, and some stay in floats."""
    turns = itertools.cycle([*itertools.product(BITS, GROUPS), None])

    def choose(path, module):
        if (turn := next(turns)) is None or module.weight.shape[-1] % turn[1]:
            return False
        return {"bits": turn[0], "group_size": turn[1]}

    return convert(source, folder, quant_predicate=choose)


def convert_scattered(source, folder):
    """Tensors start at odd offsets, and each of a module's three lies in another shard."""
    convert(source, folder, q_bits=4)
    write_shards(folder, read_shards(folder), odd=True, writer="mlx")
    return folder


def mlx_logits(folder, ids):
    """From the model as mlx-lm loads it, with its scales and floats widened to float32."""
    mx = require_mlx()
    from mlx_lm.utils import load_model

    model, _ = load_model(folder)
    model.set_dtype(mx.float32)
    return np.array(model(mx.array([ids]))[0])


def quantized_release(config):
    """The config and the hollow tensors of a 4-bit release. MLX is lazy, so nothing is computed."""
    mx = require_mlx()
    from mlx.utils import tree_flatten
    from mlx_lm import utils

    config = copy.deepcopy(config)
    model_class, arguments_class = utils._get_classes(config)
    model = model_class(arguments_class.from_dict(config))
    model.set_dtype(mx.bfloat16)
    model, config = utils.quantize_model(model, config, group_size=64, bits=4)
    return config, {
        name: Entry("U32" if values.dtype == mx.uint32 else "BF16", values.shape)
        for name, values in tree_flatten(model.parameters())
    }


def _converting(**options):
    return lambda source, folder: convert(source, folder, **options)


# Each takes a source, and a folder that does not exist yet.
VARIANTS = {
    "unquantized": _converting(),
    "4bit-64-bfloat16": _converting(q_bits=4, q_group_size=64),
    "8bit-32-float16": _converting(q_bits=8, q_group_size=32, dtype="float16"),
    "4bit-128-float32": _converting(q_bits=4, q_group_size=128, dtype="float32"),
    "mixed": convert_mixed,
    "scattered": convert_scattered,
}
