import struct
from functools import partial

import pytest

from ouzel.chat.loading import load_template, load_tokenizer
from ouzel.errors import ModelError
from ouzel.formats import open_checkpoint
from tests.chat.calling import SPECIAL_TOKENS
from tests.formats.ollama_files import write_header

ASK = [{"role": "user", "content": "Wet?"}]
AS_LLAMA_CPP = {"tokenizer.ggml.scores": None, "tokenizer.ggml.pre": "gpt-4o"}


@pytest.fixture
def write(tmp_path):
    return partial(write_header, tmp_path / "blob")


def config_of(checkpoint):
    prefix = checkpoint.metadata["general.architecture"] + "."
    return {k.removeprefix(prefix): v for k, v in checkpoint.metadata.items() if prefix in k}


def prompt(path):
    tokenizer = load_tokenizer(checkpoint := open_checkpoint(path))
    return load_template(checkpoint, tokenizer).render(ASK)


def test_gemma_loses_its_towers_and_gets_the_usual_names(write):
    towers = ["v.blk.0.ln1.weight", "a.blk.0.ln1.weight", "mm.a.fc", "model.vision_tower.std_bias"]
    keys = {"gemma4.block_count": 2, "gemma4.vision.block_count": 1, "gemma4.audio.block_count": 1}
    tensors = [*towers, "blk.1.ffn_gate_inp.per_expert_scale", "blk.1.ffn_gate_inp.scale"]
    checkpoint = open_checkpoint(write("gemma4", keys | {"tokenizer.ggml.model": "llama"}, tensors))
    assert set(checkpoint.tensors) == {"blk.1.ffn_down_exps.scale", "blk.1.ffn_gate_inp.scale"}
    assert config_of(checkpoint) == {"block_count": 2}
    assert checkpoint.metadata["tokenizer.ggml.model"] == "gemma4"


def test_qwens_layers_without_kv_heads_are_recurrent(write):
    keys = {
        "attention.head_count_kv": [0, 2, 0, 0, 2],
        "norm_top_k_prob": False,
        "ssm.v_head_reordered": True,
        "rope.mrope_interleaved": True,
    }
    keys = {f"qwen35moe.{key}": value for key, value in keys.items()}
    checkpoint = open_checkpoint(write("qwen35moe", keys, ["blk.0.ssm_dt", "mtp.fc.weight"]))
    assert set(checkpoint.tensors) == {"blk.0.ssm_dt.bias"}
    assert config_of(checkpoint) == {
        "attention.head_count_kv": 2,
        "attention.recurrent_layers": [True, False, True, True, False],
        "expert_weights_norm": False,
    }


@pytest.mark.parametrize("counts", [[0, 2, 0, 4], [0, 0], ["a", "b"]])
def test_counts_of_kv_heads_that_fit_no_model_are_left_to_be_refused(write, counts):
    checkpoint = open_checkpoint(write("qwen35", {"qwen35.attention.head_count_kv": counts}))
    assert config_of(checkpoint) == {"attention.head_count_kv": counts}


@pytest.mark.parametrize("scores", [["a"], [1.0], 7, "a"])
def test_damaged_scores_change_no_tokens_type(write, scores):
    checkpoint = open_checkpoint(write("qwen35", {"tokenizer.ggml.scores": scores}))
    assert checkpoint.metadata["tokenizer.ggml.token_type"] == [1] * 257 + [4]


@pytest.mark.parametrize(
    ("architecture", "keys"),
    [("qwen35", AS_LLAMA_CPP), ("gemma4", {"tokenizer.ggml.model": "gemma4"}), ("llama", {})],
)
def test_another_converters_file_is_left_as_it_is(write, architecture, keys):
    tensors = ["blk.0.ssm_dt", "v.blk.0.ln1.weight"]
    assert list(open_checkpoint(write(architecture, keys, tensors)).tensors) == tensors


@pytest.mark.parametrize(
    ("name", "type_id"), [("blk.0.ffn_down_exps.weight", 4), ("blk.0.ffn_gate_up_exps.bias", 0)]
)
def test_the_first_layout_of_gpt_oss_is_refused_with_the_remedy(write, name, type_id):
    path, entry = write("gptoss", tensors=[name]), name.encode() + struct.pack("<IQ", 1, 8)
    path.write_bytes(path.read_bytes().replace(entry + b"\0", entry + bytes([type_id])))
    with pytest.raises(ModelError, match="pull it again with Ollama"):
        open_checkpoint(path)


def test_only_a_file_of_ollamas_without_a_template_gets_ours(write):
    specials = SPECIAL_TOKENS["gpt-oss"]
    text = prompt(write("gptoss", specials=specials))
    assert text.endswith("<|end|><|start|>user<|message|>Wet?<|end|><|start|>assistant")
    assert prompt(write("gptoss", {"tokenizer.chat_template": "own"}, specials=specials)) == "own"
    with pytest.raises(ModelError, match="no chat template"):
        prompt(write("gpt-oss", AS_LLAMA_CPP, specials=specials))


def test_ollamas_later_copy_of_gemma_gets_our_template_too(write):
    keys = {"tokenizer.ggml.model": "gemma4", "tokenizer.ggml.add_padding_token": False}
    text = prompt(write("gemma4", keys, specials=SPECIAL_TOKENS["gemma"]))
    assert text.startswith("<bos><|turn>user\nWet?<turn|>\n<|turn>model\n")


def test_a_qwen_without_a_template_is_told_the_remedy(write):
    path = write("qwen35", {"tokenizer.ggml.pre": "qwen35"}, specials=SPECIAL_TOKENS["qwen"])
    with pytest.raises(ModelError, match=r"no chat template; .*chat_template"):
        prompt(path)
