"""Keys that published files leave out, or write otherwise than today's tools do."""

from dataclasses import replace
from importlib import import_module

import pytest

from ouzel.formats import Checkpoint, open_checkpoint
from ouzel.models import bailing_hybrid, deepseek_v3, record_model
from ouzel.models.settings import Settings
from ouzel.models.text_model import text_model
from ouzel.models.unknown_keys import unknown_keys
from tests import tiny
from tests.driving import Driver, assert_close
from tests.families import FAMILIES, TOKENS, folders, llama_cpp
from tests.families.checks import FLOAT32_ERROR

EARLY_DEEPSEEK = {
    "block_count": 61, "leading_dense_block_count": 3, "expert_count": 256, "expert_used_count": 8,
    "attention.layer_norm_rms_epsilon": 1e-6, "attention.head_count": 128,
    "attention.kv_lora_rank": 512, "attention.key_length": 192, "attention.value_length": 128,
    "rope.dimension_count": 64, "rope.freq_base": 1e4, "rope.scaling.type": "yarn",
    "rope.scaling.factor": 40.0, "rope.scaling.original_context_length": 4096,
}  # fmt: skip


@pytest.mark.parametrize(
    ("changes", "groups", "turns"),
    [
        ({}, (8, 4), (32, 1)),
        ({"expert_group_count": 4, "expert_group_used_count": 2}, (4, 2), (32, 1)),
        ({"expert_group_count": 0, "expert_group_used_count": 0}, (1, 1), (32, 1)),
        ({"block_count": 47}, (1, 1), (32, 1)),
        ({"expert_count": 384}, (1, 1), (1, 1)),
        ({"expert_count": 384, "rope.scaling.yarn_beta_fast": 32.0}, (1, 1), (32, 1)),
    ],
)
def test_early_files_of_deepseek_and_kimi_get_what_their_configs_say(changes, groups, turns):
    metadata = {f"deepseek2.{key}": value for key, value in (EARLY_DEEPSEEK | changes).items()}
    metadata["general.architecture"] = "deepseek2"
    config = deepseek_v3.read_config(Settings(Checkpoint("early", "gguf", metadata, {})))
    assert (config.mlp.routing.groups, config.mlp.routing.kept_groups) == groups
    assert config.latent.rope.yarn.turns == turns


@pytest.mark.parametrize(
    ("module", "experts_key"), [(deepseek_v3, "n_routed_experts"), (bailing_hybrid, "num_experts")]
)
def test_a_config_without_groups_has_those_of_transformers(module, experts_key):
    config = FAMILIES[module.MODEL_TYPES[0]].config(**{experts_key: 32})
    del config["n_group"], config["topk_group"]
    routing = module.read_config(Settings(Checkpoint("x", "safetensors", config, {}))).mlp.routing
    assert (routing.groups, routing.kept_groups) == (8, 4)


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("qwen3_moe", {"qkv_bias": False, "use_qk_norm": True}),  # Qwen3-Coder
        ("qwen4_exp", {"ple_embedding_dtype": "float8_e4m3fn"}),  # builds in NVFP4
    ],
)
def test_keys_that_only_some_releases_have_get_no_notice(family, keys):
    config = FAMILIES[family].config(**keys)
    settings = Settings(checkpoint := text_model(Checkpoint("x", "safetensors", config, {})))
    import_module(f"ouzel.models.{family}").read_config(settings)
    assert keys.keys().isdisjoint(unknown_keys(checkpoint, settings))


@pytest.mark.slow
def test_deepseek_v4_runs_with_the_keys_of_its_first_files(tmp_path, peer):
    family = FAMILIES["deepseek_v4"]
    folder = folders.write_published(tmp_path / "tiny", family)
    checkpoint = open_checkpoint(llama_cpp.convert(peer, folder, family.gguf_layouts["plain"]))
    changes = {"nextn_predict_layers": 1, "swiglu_clamp_shexp": None, "expert_group_count": 0}
    metadata = {**checkpoint.metadata, **{f"deepseek4.{k}": v for k, v in changes.items()}}
    assert metadata["deepseek4.block_count"] == family.text_config["num_hidden_layers"]

    program = record_model(replace(checkpoint, metadata=metadata)).program
    expected = tiny.transformers_logits(folders.load_in_transformers(folder), TOKENS)
    assert_close(Driver(program, float32_kv=True).logits(TOKENS), expected, FLOAT32_ERROR)


@pytest.mark.slow
def test_glm_5_3_flash_runs_under_the_name_and_keys_of_its_first_files(tmp_path, peer, caplog):
    folder = folders.write_published(tmp_path / "tiny", FAMILIES["glm5_next"])
    checkpoint = open_checkpoint(llama_cpp.convert(peer, folder, []))
    metadata = {
        key.replace("glm5-next", "glm5next"): value
        for key, value in checkpoint.metadata.items()
        if not key.endswith(("indexer.types", "kpool_select_tail"))
    }
    metadata["general.architecture"] = "glm5next"
    metadata["glm5next.attention.indexer.index_share_mtp"] = True  # Unsloth's later ones add it

    program = record_model(replace(checkpoint, metadata=metadata)).program
    expected = tiny.transformers_logits(folders.load_in_transformers(folder), TOKENS)
    assert_close(Driver(program, float32_kv=True).logits(TOKENS), expected, FLOAT32_ERROR)
    assert [record for record in caplog.records if record.name == "ouzel"] == []
