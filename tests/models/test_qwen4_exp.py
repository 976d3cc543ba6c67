"""Qwen3.8-Flash-Next's table of n-grams, its prefetch, and the layouts that only it has."""

import os
import shutil

import numpy as np
import pytest

import ouzel
from ouzel.formats import open_checkpoint
from ouzel.graph import nodes
from ouzel.memory import take_inventory
from ouzel.models import record_model
from tests import tiny
from tests.driving import Driver, assert_close, assert_same_bits
from tests.families import TOKENS, folders, llama_cpp, mlx_folders
from tests.families.checks import FLOAT32_ERROR, assert_matches, drive
from tests.families.qwen4_exp import FLASH_NEXT, TABLE
from tests.families.shards import Entry, read_shards, write_shards

BLOCK_BYTES = 4096
HEADS = 6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return folders.write_published(tmp_path_factory.mktemp("flash"), FLASH_NEXT, "float32")


@pytest.fixture
def own_folder(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "tiny")


def their_logits(folder, tokens=TOKENS):
    return tiny.transformers_logits(folders.load_in_transformers(folder), tokens)


def values_of(entry):
    return np.frombuffer(entry.data, np.float32).reshape(entry.shape)


def entry_of(values):
    dtype = {"float32": "F32", "uint32": "U32", "int64": "I64"}[values.dtype.name]
    return Entry(dtype, values.shape, np.ascontiguousarray(values).tobytes())


def test_an_ngram_does_not_reach_past_the_end_of_a_text(folder):
    tokens = TOKENS[:40]
    for at in (0, 7, 8, 15, 17, 31):
        tokens[at] = tiny.END
    expected = their_logits(folder, tokens)
    for options, chunk in [({"threads": None}, 4), ({}, None), ({}, 1)]:
        assert_close(drive(folder, **options).logits(tokens, chunk), expected, FLOAT32_ERROR)


def test_a_table_that_was_converted_from_fp8_may_keep_its_scale(folder, own_folder):
    """As oMLX leaves it, whatever the table's new type."""
    entries = read_shards(own_folder)
    for name in [name for name in entries if TABLE in name]:
        entries[name] = entry_of(values_of(entries[name]) * 64)
    entries[f"{name.partition('shard_')[0]}weight_scale"] = entry_of(np.float32([1 / 64]))
    write_shards(own_folder, entries)
    assert_same_bits(drive(own_folder).logits(TOKENS[:20]), drive(folder).logits(TOKENS[:20]))


def test_the_table_is_no_part_of_the_trunk(folder):
    inventory = take_inventory(record_model(open_checkpoint(folder)).program, float32_kv=False)
    assert not [tile.name for tile in inventory.tiles if TABLE in tile.name]


def test_a_prompt_reads_each_block_of_the_table_about_once(folder):
    shards = [t for name, t in open_checkpoint(folder).tensors.items() if TABLE in name]
    blocks = sum(shard.nbytes // BLOCK_BYTES + 2 for shard in shards)
    driver = drive(folder)
    driver.logits(TOKENS)
    read_bytes, _ = driver.backend.table_reads()
    assert 0 < read_bytes <= blocks * BLOCK_BYTES < len(TOKENS) * HEADS * BLOCK_BYTES / 50


@pytest.mark.slow
def test_a_table_too_large_for_any_memory_costs_a_block_a_row(tmp_path):
    """Its rows are numbered past 2^32, and are holes in their files."""
    folders.write_published(tmp_path, FLASH_NEXT, "float32")
    entries, rows = read_shards(tmp_path), 1_250_000_000
    for name, entry in entries.items():
        if TABLE in name:
            entries[name] = Entry("F32", (rows, entry.shape[1]))
        elif name.endswith("heads_offsets"):
            entries[name] = entry_of(np.arange(HEADS) * 800_000_000)
        elif name.endswith("heads_vocab_sizes"):
            entries[name] = entry_of(np.full(HEADS, 799_999_999))
    write_shards(tmp_path, entries)
    try:
        driver = drive(tmp_path)
        expected = drive(tmp_path, threads=None).logits(TOKENS)
        assert_close(driver.logits(TOKENS), expected, FLOAT32_ERROR)
        blocks = driver.backend.table_reads()[0] / BLOCK_BYTES
        assert blocks == pytest.approx(len(TOKENS) * HEADS, rel=0.03)  # a few rows straddle two
    finally:
        shutil.rmtree(tmp_path)


def test_a_failed_read_of_the_table_harms_no_later_step(own_folder):
    entries = read_shards(own_folder)
    table = {name: entries.pop(name) for name in list(entries) if TABLE in name}
    write_shards(
        own_folder, entries | {f"~{name}": entry for name, entry in table.items()}, count=1
    )
    (path,) = own_folder.glob("*.safetensors")  # the table is now at its end
    whole = path.read_bytes().replace(b'"~model.', b' "model.')
    path.write_bytes(whole)
    (own_folder / "model.safetensors.index.json").unlink()
    path = path.rename(own_folder / "model.safetensors")

    driver = drive(own_folder)
    expected = driver.logits(TOKENS)
    os.truncate(path, len(whole) - sum(entry.nbytes for entry in table.values()) // 2)
    with pytest.raises(ouzel.ReadError, match="has shrunk"):
        driver.logits(TOKENS)
    path.write_bytes(whole)
    assert_same_bits(driver.logits(TOKENS), expected)


@pytest.mark.parametrize(
    ("end", "change", "error"),
    [
        ("shard_3.weight", None, "has 288 rows, and a head takes"),
        ("shard_1.weight", None, "has 96 rows, and a head takes"),
        ("shard_2.weight", lambda _: np.zeros((96, 12), np.float32), "has the shape"),
        ("vocab_sizes", lambda _: np.zeros(HEADS, np.int64), "a head takes 0"),
        ("multipliers", lambda _: np.array([1, -1, 1]), "negative number"),
        ("multipliers", lambda _: np.ones(3, np.float32), "cannot hold its 64-bit integers"),
    ],
)
def test_a_damaged_table_is_refused(own_folder, end, change, error):
    entries = read_shards(own_folder)
    entry = entries.pop(name := next(name for name in entries if name.endswith(end)))
    write_shards(own_folder, entries | ({name: entry_of(change(entry))} if change else {}))
    with pytest.raises(ouzel.ModelError, match=error):
        record_model(open_checkpoint(own_folder))


def test_a_prefetch_mixes_the_streams_as_the_next_layer_will(tmp_path):
    """Where no layer adds to the streams, it is never wrong. Where they do, it sometimes is."""

    def unused_bytes(folder):
        program = record_model(open_checkpoint(folder)).program
        assert len(program.all(nodes.Prefetch)) == len(program.all(nodes.Route)) - 1
        driver = Driver(program, slots=9)
        driver.logits(TOKENS[:60], chunk=1)
        return driver.backend.counters().unused_disk_bytes

    folders.write_published(tmp_path, FLASH_NEXT, "float32", ple_layer_ids=[])
    assert unused_bytes(tmp_path) > 0
    entries = read_shards(tmp_path)
    silent = [n for n in entries if any(map(n.__contains__, ("o_proj", "out_proj", "down_proj")))]
    write_shards(tmp_path, entries | {name: entries[name]._replace(data=None) for name in silent})
    assert unused_bytes(tmp_path) == 0


@pytest.mark.slow
def test_a_gguf_file_that_has_lost_the_size_of_blocks_gets_the_released_one(peer, tmp_path):
    changes = FLASH_NEXT.for_llama_cpp | {"indexer_compress_ratio": 4, "indexer_budget": 20}
    folder = folders.write_text_only(tmp_path / "tiny", FLASH_NEXT, **changes)
    path = llama_cpp.convert(peer, folder, ["--no-mtp"])
    assert not any(open_checkpoint(path).metadata["qwen4exp.attention.compress_ratios"])
    assert_matches(path, their_logits(folder))


@pytest.mark.slow
@pytest.mark.parametrize("added", [0, 1], ids=["norms-as-published", "norms-plus-one"])
def test_mlx_folders_run_whichever_way_they_hold_their_norms(tmp_path, added):
    """mlx-lm lacks the model. This is mlx-vlm's layout, with the table quantized by MLX."""
    mx = mlx_folders.require_mlx()
    source = folders.write_published(tmp_path / "source", FLASH_NEXT, "float32", ple_embed_dim=192)
    entries, converted = read_shards(source), {}
    for name, entry in entries.items():
        new = name.replace("model.language_model.", "language_model.model.")
        if TABLE in name:
            parts = mx.quantize(mx.array(values_of(entry)), group_size=32, bits=4)
            entries[name] = entry_of(np.array(mx.dequantize(*parts, group_size=32, bits=4)))
            module = new.replace("shard_", "shards.").removesuffix("weight")
            for end, part in zip(("weight", "scales", "biases"), parts, strict=True):
                converted[module + end] = entry_of(np.array(part))
        elif "conv1d" in name:
            converted[new] = entry_of(values_of(entry).swapaxes(1, 2))
        elif "norm" in name and "linear_attn" not in name:
            converted[new] = entry_of(values_of(entry) + np.float32(added))
        else:
            converted[new] = entry
    write_shards(source, entries)
    config = folders.read_config(source) | {"quantization": {"group_size": 32, "bits": 4}}
    assert_matches(folders.write_release(tmp_path / "mlx", config, converted), their_logits(source))
