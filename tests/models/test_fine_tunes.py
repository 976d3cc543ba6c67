"""Configs that were edited, and tensors that were renamed, after a model's release."""

import numpy as np
import pytest

import ouzel
from ouzel.formats import Checkpoint, open_checkpoint
from ouzel.models import check_config, record_model
from tests import tiny
from tests.driving import assert_close
from tests.families import FAMILIES, TOKENS, case, folders, llama_cpp
from tests.families.checks import FLOAT32_ERROR
from tests.families.shards import read_shards, write_shards

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
EVERY_FAMILY = [case(name, name, name in ("gemma4-moe", "qwen3_moe")) for name in FAMILIES]


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("is_gguf", [False, case(True, "gguf")])
@pytest.mark.parametrize(
    "yarn", [YARN, {"rope_type": "yarn", "factor": 4.0}], ids=["whole", "bare"]
)
def test_yarn_extends_the_context(request, tmp_path, yarn, is_gguf):
    changes = {"max_position_embeddings": 64, "rope_scaling": yarn}
    path = folder = folders.write_published(tmp_path / "tiny", FAMILIES["qwen3_moe"], **changes)
    if is_gguf:
        path = llama_cpp.convert(request.getfixturevalue("peer"), folder, [])
    expected = tiny.transformers_logits(folders.load_in_transformers(folder), TOKENS)
    with ouzel.load(path, context=256, kv_type="float32") as model:
        assert_close(model.logits(TOKENS), expected, FLOAT32_ERROR)
    with pytest.raises(ouzel.OuzelError, match="more than this model's 256"):
        ouzel.load(path, context=257)


@pytest.mark.parametrize("family", ["gpt_oss", "deepseek_v3", "deepseek_v4"])
def test_yarn_extends_the_context_of_other_families(tmp_path, family):
    changes = {"max_position_embeddings": 64, "rope_scaling": YARN}
    folder = folders.write_published(tmp_path, FAMILIES[family], **changes)
    assert record_model(open_checkpoint(folder)).longest_context == 256


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_that_is_not_causal_is_refused(family):
    config = FAMILIES[family].config(is_causal=False)
    with pytest.raises(ouzel.ModelError, match="is_causal is false"):
        check_config(Checkpoint("tiny", "safetensors", config, {}))


def test_gemma_refuses_a_scaling_that_it_would_not_apply():
    config = FAMILIES["gemma4-moe"].config(rope_scaling=YARN)
    with pytest.raises(ouzel.ModelError, match="rope_type is 'yarn'"):
        check_config(Checkpoint("tiny", "safetensors", config, {}))


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_one_notice_names_custom_code_and_unknown_keys(tmp_path, caplog, family):
    folder = folders.write_published(tmp_path, FAMILIES[family])
    config = folders.read_config(folder)
    config.get("text_config", config).update(loop_count=2, auto_map={"AutoModel": "looped.Model"})
    folders.write_config(folder, config | {"gate_floor": 0, "unset": None, "use_cache": False})
    ouzel.load(folder).close()
    (notice,) = warnings(caplog)
    assert set(notice.rpartition(": ")[2].split(", ")) == {
        "'auto_map'",
        "'loop_count'",
        "'gate_floor'",
    }


def test_the_notice_names_nested_keys_and_those_of_other_families(tmp_path, caplog):
    folder = folders.write_published(tmp_path, FAMILIES["qwen3_moe"])
    changes = {"rope_scaling": YARN | {"alpha": 9}, "logits_scaling": 2}
    folders.write_config(folder, folders.read_config(folder) | changes)
    ouzel.load(folder).close()
    assert warnings(caplog)[0].endswith(": 'rope_scaling.alpha', 'logits_scaling'")


def test_the_notice_names_a_gguf_files_unknown_keys(tmp_path, caplog):
    keys = {"granitemoe.attention.clamp_kqv": 8.0, "general.author": "me", "quantize.x": 1}
    ouzel.load(tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], keys=keys)).close()
    assert warnings(caplog)[0].endswith(": 'attention.clamp_kqv'")


def logits_of(folder):
    with ouzel.load(folder) as model:
        return model.logits(TOKENS[:9])


WRAPPERS = {
    "compiled": lambda name: f"_orig_mod.{name}",
    "parallel and compiled": lambda name: f"module._orig_mod.{name}",
    "each layer": lambda name: name.replace(".1.", ".1._checkpoint_wrapped_module._orig_mod.", 1),
    "PEFT": lambda name: f"base_model.model.{name}".replace("q_proj.", "q_proj.base_layer."),
    "an attribute": lambda name: f"model.{name}",
    "nested again": lambda name: name.replace("language_model.", 3 * "language_model."),
}


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_tensors_with_a_wrappers_prefix_run(tmp_path, family):
    folder = folders.write_published(tmp_path, FAMILIES[family])
    expected, entries = logits_of(folder), read_shards(folder)
    for wrapper, renamed in WRAPPERS.items():
        write_shards(folder, {renamed(name): entry for name, entry in entries.items()})
        assert np.array_equal(logits_of(folder), expected), wrapper


def test_a_weight_that_is_there_with_and_without_a_prefix_is_refused(tmp_path):
    entries = read_shards(folder := folders.write_published(tmp_path, FAMILIES["qwen3_moe"]))
    write_shards(folder, entries | {"_orig_mod.lm_head.weight": entries["lm_head.weight"]})
    with pytest.raises(ouzel.ModelError, match=r"twice.*'_orig_mod\.lm_head\.weight'"):
        ouzel.load(folder)


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_an_error_shows_a_missing_tensor_and_an_unexplained_one(tmp_path, family):
    entries = read_shards(folder := folders.write_published(tmp_path, FAMILIES[family]))
    name = next(
        name
        for name in sorted(entries)
        if name.endswith(("embed_tokens.weight", "embed.weight", "embeddings.weight"))
    )
    entry = entries.pop(name)
    write_shards(folder, entries)
    with pytest.raises(ouzel.ModelError, match=r"lacks the tensor \S+; download it again"):
        ouzel.load(folder)
    write_shards(folder, entries | {"wte.weight": entry})
    with pytest.raises(
        ouzel.ModelError, match=r"lacks the tensor \S*embed.*has 'wte\.weight'"
    ) as error:
        ouzel.load(folder)
    assert "download" not in str(error.value)
