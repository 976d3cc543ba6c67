"""Checkpoints that cannot run are refused at load, by the name of what is wrong."""

import json
import shutil

import numpy as np
import pytest

import ouzel
from ouzel.formats import open_checkpoint
from ouzel.graph import nodes
from ouzel.models import record_model
from tests import tiny


def without(part):
    def edit(tensors):
        for name in [name for name in tensors if part in name]:
            del tensors[name]

    return edit


def setting(name, kind, data):
    return lambda tensors: tensors.update({name: (kind, data)})


def head(layer):
    return setting(f"blk.{layer}.nextn.enorm.weight", "F32", np.ones(256, np.float32))


@pytest.mark.parametrize(
    ("edit", "layers"), [(head(2), 2), (without("blk.2."), 2), (None, 3)],
    ids=["stored", "counted but left out", "neither stored nor counted"],
)  # fmt: skip
def test_only_a_multi_token_head_is_skipped(tmp_path, edit, layers):
    keys = {"granitemoe.nextn_predict_layers": 1}
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q4_0"], keys=keys, edit=edit)
    assert len(record_model(open_checkpoint(path)).program.all(nodes.Experts)) == layers


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"keys": {"general.architecture": "gptoss"}},
            "'gptoss', which is not supported.*Granite 3 MoE",
        ),
        ({"edit": without("blk.1.")}, "every tensor of layer 1, such as blk.1.attn_norm.weight"),
        ({"edit": without("blk.2.ffn_up")}, "lacks the tensor blk.2.ffn_up_exps.weight"),
        ({"edit": without("blk.2.ffn_gate_exps")}, "lacks the tensor blk.2.ffn_gate"),
        (
            {"edit": setting("blk.0.attn_q.weight", "TQ2_0", np.zeros((256, 66), np.uint8))},
            "TQ2_0.*Q4_K",
        ),
        (
            {"edit": setting("blk.0.attn_k.weight", "F32", np.zeros((96, 256), np.float32))},
            r"attn_k.*\[96, 256\].*\[128, 256\]",
        ),
        (
            {"edit": setting("blk.0.ffn_down_exps.weight", "F32", np.zeros((8, 8), np.float32))},
            "ffn_down_exps",
        ),
        (
            {"edit": setting("blk.0.attn_q.bias", "F32", np.zeros(256, np.float32))},
            "blk.0.attn_q.bias",
        ),
        ({"edit": setting("v.blk.0.ln1.weight", "F32", np.ones(8, np.float32))}, "Ollama"),
        ({"keys": {"granitemoe.nextn_predict_layers": 3}, "edit": head(0)}, "only a draft head"),
        ({"keys": {"granitemoe.block_count": 2}}, "does not explain.*blk.2"),
        ({"keys": {"granitemoe.block_count": 4096}}, "every tensor of layer 3"),
        ({"keys": {"granitemoe.block_count": 2**31 - 1}}, "block_count.*up to 4096"),
        ({"keys": {"granitemoe.block_count": None}}, "block_count is missing"),
        ({"keys": {"granitemoe.expert_used_count": 9}}, "picks 9 experts of 8"),
        ({"keys": {"granitemoe.attention.head_count_kv": 3}}, "head_count_kv is '3'"),
        ({"keys": {"granitemoe.attention.key_length": 2**30}}, "key_length"),
        ({"keys": {"granitemoe.rope.dimension_count": 32}}, "rope.dimension_count"),
        ({"keys": {"granitemoe.rope.scaling.type": "yarn"}}, "'yarn'"),
        ({"keys": {"granitemoe.rope.scaling.factor": 4.0}}, "rope.scaling.factor"),
        ({"keys": {"granitemoe.rope.scale_linear": 4.0}}, "rope.scale_linear"),
        ({"keys": {"granitemoe.rope.scaling.attn_factor": 1.2}}, "attn_factor"),
        ({"keys": {"granitemoe.attention.temperature_scale": 0.1}}, "temperature_scale"),
        ({"keys": {"granitemoe.attention.sliding_window": 8}}, "attention.sliding_window is '8'"),
        ({"keys": {"granitemoe.attention.causal": False}}, "attention.causal"),
        ({"keys": {"granitemoe.logit_scale": float("nan")}}, "logit_scale is 'nan'"),
    ],
)
def test_a_faulty_gguf_is_refused(tmp_path, options, message):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q4_0"], **options)
    with pytest.raises(ouzel.ModelError, match=message):
        ouzel.load(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.write_folder(tmp_path_factory.mktemp("folder"), tiny.transformers_model())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mixtral"}, "'mixtral', which is not supported"),
        (
            {"model_type": "mixtral"},
            "models: DeepSeek V3 and R1, .*, Gemma 4, .*, Kimi K2 and K2.5",
        ),
        ({"model_type": ["x"]}, "not supported"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"mlp_bias": True}, "mlp_bias is true; Ouzel needs a model where it is false"),
        ({"sliding_window": 8}, "sliding_window is '8'"),
        ({"attention_bias": True}, "attention_bias"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "rope_scaling.rope_type is 'llama3'"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "'yarn'"),
        ({"is_causal": False}, "is_causal"),
        ({"per_layer_config": {"1": {"num_experts_per_tok": 2}}}, "per_layer_config"),
        ({"num_hidden_layers": "3"}, "num_hidden_layers"),
        ({"num_attention_heads": 0}, "num_attention_heads"),
        ({"num_attention_heads": 100, "num_key_value_heads": 100}, "head_dim"),
        ({"tie_word_embeddings": False}, "lacks the tensor lm_head.weight"),
    ],
)
def test_a_config_that_is_not_implemented_is_refused(folder, tmp_path, changes, message):
    config = shutil.copytree(folder, tmp_path / "copy") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    with pytest.raises(ouzel.ModelError, match=message):
        ouzel.load(config.parent)


@pytest.mark.parametrize("kind", ["F32", "Q4_0"])
def test_weights_that_are_not_numbers_raise_in_place_of_text(tmp_path, kind):
    edit = setting("blk.1.ffn_norm.weight", "F32", np.full(256, np.nan, np.float32))
    with ouzel.load(tiny.write_gguf(tmp_path / "tiny.gguf", [kind], edit=edit)) as model:
        for temperature in (0, 1):
            with pytest.raises(ouzel.ModelError, match="not numbers"):
                model.generate("hi", temperature=temperature)
