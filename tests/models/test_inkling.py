"""Inkling 2: its quantized experts, Unsloth's files, and what the passes of a loop share."""

import re
from dataclasses import replace

import numpy as np
import pytest

import ouzel
from ouzel.formats import open_checkpoint
from ouzel.graph import nodes
from ouzel.memory import take_inventory
from ouzel.memory.inventory import stored_bytes
from ouzel.models import record_model
from tests import tiny
from tests.driving import Driver, assert_close, assert_same_bits
from tests.families import FAMILIES, TOKENS, folders, llama_cpp
from tests.families.checks import (
    FLOAT32_ERROR,
    assert_matches,
    assert_same_bits_however_computed,
    assert_within_rounding,
    drive,
)
from tests.families.quantized import quantize
from tests.families.shards import read_shards, write_shards

MINI = FAMILIES["inkling2_loop"]
MODELOPT = {"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}}
_DEEPER = {"num_hidden_layers": 6, "layer_types": 3 * ["hybrid_sliding", "hybrid"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return folders.write_published(tmp_path_factory.mktemp("inkling") / "tiny", MINI)


@pytest.fixture
def quantized(tmp_path):
    """As in the release, the last sixth of the layers is in MXFP8 and the rest in NVFP4."""
    config = MINI.config(**MINI.for_quantizing | _DEEPER) | MODELOPT
    stored, _ = quantize(config, folders.released_tensors(MINI, config))
    return folders.write_release(tmp_path / "tiny", config, folders.entries(stored))


def their_logits(folder):
    return tiny.transformers_logits(folders.load_in_transformers(folder), TOKENS)


@pytest.mark.slow
def test_nvfp4_and_mxfp8_are_decoded_as_transformers_does(quantized):
    assert {"FP4_16", "FP8"} < {t.type.name for t in open_checkpoint(quantized).tensors.values()}
    actual = drive(quantized, threads=None).logits(TOKENS)
    assert_within_rounding(drive(quantized).logits(TOKENS), actual)
    assert_same_bits_however_computed(quantized)
    config = folders.read_config(quantized)
    del config["quantization_config"]  # transformers goes by the tensors, and knows no ModelOpt
    folders.write_config(quantized, config)
    assert_close(actual, their_logits(quantized), FLOAT32_ERROR)


@pytest.mark.parametrize("ending", ["_scale", "_amax", "_outer_scale_denominator"])
def test_a_part_of_a_stack_that_is_absent_or_misshapen_is_named(quantized, ending):
    entries, name = read_shards(quantized), f"model.llm.layers.1.mlp.experts.w2_weight{ending}"
    part = entries.pop(name)
    write_shards(quantized, entries)
    with pytest.raises(ouzel.ModelError, match=f"lacks its {ending}; download"):
        open_checkpoint(quantized)
    write_shards(quantized, entries | {name: part._replace(shape=(2, *part.shape), repeats=2)})
    with pytest.raises(ouzel.ModelError, match=f"{ending}' is .* neither NVFP4 nor MXFP8"):
        open_checkpoint(quantized)


def test_the_passes_share_their_weights(folder):
    checkpoint = open_checkpoint(folder)
    program = record_model(checkpoint).program
    inventory = take_inventory(program, float32_kv=False)
    assert len(program.all(nodes.Experts)) == 7 + 2 * 4
    assert sum(inventory.expert_counts.values()) == 7 * 7
    assert len({tile.name for tile in inventory.tiles}) == len(inventory.tiles)
    # What a step uses most is the last to lose its place in memory.
    looped = [bool(re.search(r"layers\.[2-5]\.", tile.name)) for tile in inventory.tiles]
    assert looped == sorted(looped, reverse=True)
    products = [matrix for op in program.all(nodes.Matmul) for matrix in op.matrices]
    assert inventory.visited_bytes() > stored_bytes(products) > stored_bytes(inventory.tiles)


def test_an_expert_is_read_once_for_all_passes(folder):
    driver = drive(folder)
    driver.logits(TOKENS, chunk=7)
    experts = driver.backend.expert_map()
    assert list(experts.counts) == 7 * [7]
    assert experts.misses.max() <= 1
    assert experts.hits[2 * 7 : 6 * 7].mean() > 2 * experts.hits[: 2 * 7].mean()


@pytest.mark.parametrize("tiles", [1, 30, 90, 130])
def test_any_part_of_the_trunk_may_be_resident(folder, tiles):
    expected = drive(folder).logits(TOKENS[:9], chunk=3)
    assert_same_bits(drive(folder, tiles=tiles, slots=9).logits(TOKENS[:9], chunk=3), expected)


@pytest.mark.slow
def test_a_loop_of_one_layer_may_prefetch_the_experts_that_it_is_using(tmp_path):
    loop = MINI.text_config["loop_config"] | {"core_end": 3}
    folders.write_published(tmp_path, MINI, n_layers_per_attn_res_block=1, loop_config=loop)
    expected = drive(tmp_path).logits(TOKENS)
    for slots in (2, 4, 9):
        assert_same_bits(drive(tmp_path, slots=slots).logits(TOKENS, chunk=1), expected)


def test_the_published_list_of_sliding_layers_is_obeyed(folder):
    checkpoint = open_checkpoint(folder)
    text_config = MINI.text_config | {"layer_types": None, "local_layer_ids": [0, 2, 4, 5]}
    listed = replace(checkpoint, metadata=checkpoint.metadata | {"text_config": text_config})
    logits = Driver(record_model(listed).program, float32_kv=True).logits(TOKENS[:50])
    assert_same_bits(logits, drive(folder).logits(TOKENS[:50]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"core_start": 1}, "core_end is .*whole blocks of 2"),
        ({"core_end": 8}, "core_end is .*of the 7 layers"),
        ({"core_end": 2}, "core_end is .*an integer from 3"),
        ({"num_passes": 10**6}, "num_passes is .*up to 16"),
    ],
)
def test_a_loop_that_cannot_run_is_refused(folder, changes, message):
    checkpoint = open_checkpoint(folder)
    config = MINI.config(loop_config=MINI.text_config["loop_config"] | changes)
    with pytest.raises(ouzel.ModelError, match=message):
        record_model(replace(checkpoint, metadata=config))


@pytest.mark.slow
def test_a_model_without_a_loop_matches_transformers(tmp_path):
    """Inkling 2 Small is one."""
    text_config = {k: v for k, v in MINI.text_config.items() if k != "loop_config"}
    small = replace(
        MINI,
        text_config=text_config | {"model_type": "inkling2_text"},
        outer_config=MINI.outer_config | {"model_type": "inkling2"},
    )
    assert_matches(folders.write_published(tmp_path, small), their_logits(tmp_path))


@pytest.mark.slow
def test_unsloths_layout_of_gguf_matches_transformers(folder, peer, caplog):
    """Its architecture is Small's, it counts each pass's layers, and it keeps published names."""
    theirs, published = map(open_checkpoint, (llama_cpp.convert(peer, folder, []), folder))
    keys = {"loop.count": "num_loops", "loop.start": "loop.core_start", "loop.end": "loop.core_end"}
    metadata = {"general.architecture": "inkling2"}
    for name, value in theirs.metadata.items():
        if (key := name.removeprefix("inkling2_loop.")) not in (name, "loop.varying"):
            by_pass = [*value, *value[2:6], *value[2:6]] if hasattr(value, "__len__") else value
            is_list = isinstance(by_pass, list)
            metadata[f"inkling2.{keys.get(key, key)}"] = np.array(by_pass) if is_list else value
    metadata["inkling2.block_count"] = 7 + 2 * 4
    tensors = {
        name.replace("q_ctrl", "attn").replace("ffn_ctrl", "mlp").replace("_ctrl", ""): tensor
        for name, tensor in theirs.tensors.items()
        if "loop_msg" not in name
    }
    for kind in ("", "kv_"):
        queries = published.tensors[f"model.llm.middle_cycle_cross_pass_{kind}queries"]
        tensors[f"loop_{kind}res_query.weight"] = queries
    program = record_model(replace(theirs, metadata=metadata, tensors=tensors)).program
    logits = Driver(program, float32_kv=True).logits(TOKENS)
    assert_close(logits, their_logits(folder), FLOAT32_ERROR)
    assert caplog.records == []
