"""What only DeepSeek V4.1 has: Engram's hash, and the layouts of ISTA's files."""

import json
import shutil
from dataclasses import replace

import gguf
import numpy as np
import pytest

import ouzel
from ouzel.formats import LocalFile, open_checkpoint
from ouzel.formats.gguf import parse_gguf
from ouzel.graph import nodes
from ouzel.hub.headers import Stub, open_stubs
from ouzel.models import engram, record_model
from ouzel.models.settings import Settings
from ouzel.models.text_model import with_text_config
from tests.driving import assert_close
from tests.families import TOKENS, folders, llama_cpp
from tests.families.checks import FLOAT32_ERROR, drive
from tests.families.deepseek_v41 import FLASH
from tests.models.test_published import published_config

TEXT = FLASH.text_config
TABLE_FILE, JOINED = "Tiny-Engram-F32.gguf", "per_layer_token_embd.weight"
FIRST_KEYS = {
    "attention.kv_source_layers": "kv_source_layer_ids",
    "attention.indexer.source_layers": "index_source_layer_ids",
    "attention.indexer.candidate_source_layer": "attention.candidate_source_layer_id",
    "attention.indexer.candidate_top_k_blocks": "attention.candidate_topk_blocks",
    "attention.indexer.candidate_block_size": "attention.candidate_block_size",
    "ple.layers": "engram.layer_ids", "ple.ngram_size": "engram_max_ngram_size",
    "ple.heads_per_ngram": "engram_n_heads", "embedding_length_per_layer_input": "engram_head_dim",
    "engram.pad_token_id": "engram_pad_token_id",
}  # fmt: skip
FIRST_EXTRAS = {
    "expert_scoring_func": "sqrtsoftplus", "engram.present": True, "engram.source": "abc",
    "engram.file": TABLE_FILE, "engram.num_embeddings": TEXT["engram_num_embeddings"],
    **{k: TEXT[k] for k in ("engram_vocab_size", "engram_compressed_vocab_size")},
    "dspark_target_layer_ids": TEXT["dspark_target_layer_ids"],
}  # fmt: skip


def test_a_tables_rows_are_read_while_the_layer_before_runs(tmp_path):
    program = record_model(open_checkpoint(folders.write_published(tmp_path, FLASH))).program
    kinds = (nodes.HashNgrams, nodes.Experts, nodes.EmbedNgrams)
    order = "".join("HxE"[kinds.index(type(op))] for op in program.ops if type(op) in kinds)
    assert order == "HxExHxExxxx"


def test_tokens_hash_alike_whatever_their_case_accents_and_spacing(tmp_path):
    from tokenizers.pre_tokenizers import ByteLevel

    classes = [["the", " The", "THÉ\n", "ｔｈｅ"], [" ", "\n\n", "\t "], ["a b", "A\r\nb"], ["ab"]]
    letters = ByteLevel(add_prefix_space=False, use_regex=False)
    words = [letters.pre_tokenize_str(text)[0][0] for alike in classes for text in alike]
    vocabulary = {word: index for index, word in enumerate([*words, "Ã", "Ä"])}  # half characters
    added = [{"id": len(vocabulary), "content": "<｜User｜>"}]
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps({"model": {"vocab": vocabulary}, "added_tokens": added}))
    expected = [number for number, alike in enumerate(classes) for _ in alike]
    assert engram._token_classes(LocalFile(path)) == [*expected, 4, 5, 6]

    path.write_text(json.dumps({"model": {"vocab": {"a": 1}}, "added_tokens": []}))
    with pytest.raises(ouzel.ModelError, match="does not give each id one token"):
        engram._token_classes(LocalFile(path))


def test_the_hash_that_follows_from_the_real_config_is_the_published_one(tmp_path):
    published = published_config("DeepSeek-V4.1-Flash")
    checkpoint = open_checkpoint(folders.write_published(tmp_path, FLASH))
    config = engram.read_config(Settings(with_text_config(replace(checkpoint, metadata=published))))
    multipliers = engram._multipliers(config, config.class_count)
    assert (multipliers[0], multipliers[-1]) == (76632096046245, 82619226485591)  # as in GGUF
    rows = np.reshape(engram._primes(config), (2, 24)).sum(1)
    assert rows.tolist() == published["text_config"]["engram_num_embeddings"]


@pytest.fixture(scope="module")
def converted(peer, tmp_path_factory):
    """The keys and tensors that llama.cpp's converter writes, and llama.cpp's logits for them."""
    folder = folders.write_published(tmp_path_factory.mktemp("ista") / "tiny", FLASH)
    reader = gguf.GGUFReader(path := llama_cpp.convert(peer, folder, FLASH.gguf_layouts["plain"]))
    fields = (field for field in reader.fields.values() if not field.name.startswith("GGUF."))
    keys = {field.name: (field.contents(), *field.types) for field in fields}
    return keys, {t.name: t.data for t in reader.tensors}, llama_cpp.logits(peer, path, TOKENS)


def write(path, keys, tensors, **options):
    """Each key has its value and its types. Returns the parts."""
    path.parent.mkdir(exist_ok=True)
    writer = gguf.GGUFWriter(path, "deepseek41", **options)
    del writer.kv_data[0]["general.architecture"]
    for key, entry in keys.items():
        writer.add_key_value(key, *entry)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)


def typed(**keys):
    return {f"deepseek41.{k}": (v, gguf.GGUFValueType.get_type(v)) for k, v in keys.items()}


def write_first_layout(folder, keys, tensors, source="abc"):
    """The hash is in tensors, the gate in two factors, and each layer has a table of its own."""
    keys, tensors, layers = dict(keys), dict(tensors), TEXT["engram_layer_ids"]
    for key, renamed in FIRST_KEYS.items():
        keys[f"deepseek41.{renamed}"] = keys.pop(f"deepseek41.{key}")
    token_map, multipliers, primes, offsets = (
        np.array(keys.pop(f"deepseek41.{key}")[0])
        for key in (
            "engram.token_map", "ple.layer_multipliers", "ple.head_vocab_sizes", "ple.head_offsets"
        )
    )  # fmt: skip
    offsets = offsets.reshape(len(layers), -1)
    tensors["engram_token_map.weight"] = token_map.astype(np.int32)
    tensors["engram_offsets.weight"] = offsets - offsets[:, :1]
    tensors["engram_primes.weight"] = primes.reshape(offsets.shape)
    tensors["engram_multipliers.weight"] = multipliers.reshape(len(layers), -1)
    for block in (f"blk.{layer}.engram" for layer in layers):
        gate = tensors.pop(f"{block}_gate.weight")
        tensors[f"{block}_q.weight"], tensors[f"{block}_k.weight"] = gate / 2, np.full_like(gate, 2)
        tensors[f"{block}_wkv.weight"] = tensors.pop(f"{block}_kv.weight")
    for name in [name for name in tensors if "attn_output_a" in name]:
        tensors[name] = tensors[name].reshape(TEXT["o_groups"], TEXT["o_lora_rank"], -1)

    apart = np.split(tensors.pop(JOINED), offsets[1:, 0])
    tables = {f"blk.{i}.engram_embd.weight": one for i, one in zip(layers, apart, strict=True)}
    own = {"general.architecture": ("deepseek41-engram", gguf.GGUFValueType.STRING)}
    write(folder / TABLE_FILE, own | typed(**{"engram.source": source}), tables)
    keys |= typed(**FIRST_EXTRAS)
    return write(folder / "Tiny-F32.gguf", keys, tensors, split_max_tensors=60)


def write_second_layout(folder, keys, tensors):
    """llama.cpp's, in a folder of its own. The last part is the table, under another name."""
    tensors = {name: tensors[name] for name in sorted(tensors, key=JOINED.__eq__)}
    options = {"split_max_tensors": len(tensors) - 1, "small_first_shard": True}
    *parts, table = write(folder / "F32/Tiny-F32.gguf", keys, tensors, **options)
    table.rename(folder / TABLE_FILE)
    return parts


LAYOUTS = {"first": write_first_layout, "second": write_second_layout}


@pytest.mark.slow
@pytest.mark.parametrize("table_layout", LAYOUTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_istas_files_run_with_the_table_of_either_layout(
    converted, tmp_path, caplog, layout, table_layout
):
    *contents, expected = converted
    parts = LAYOUTS[layout](tmp_path, *contents)
    (other := tmp_path / "other").mkdir()
    LAYOUTS[table_layout](other, *contents)
    shutil.move(other / TABLE_FILE, tmp_path / TABLE_FILE)
    assert_close(drive(parts[-1]).logits(TOKENS), expected, FLOAT32_ERROR)
    with ouzel.load(parts[0].parent, kv_type="float32") as model:
        assert_close(model.logits(TOKENS), expected, FLOAT32_ERROR)
    assert [record for record in caplog.records if record.levelname == "WARNING"] == []


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_their_headers_alone_describe_the_model(converted, tmp_path, layout):
    stubs = {}
    for path in [tmp_path / TABLE_FILE, *LAYOUTS[layout](tmp_path, *converted[:2])[::-1]]:
        offsets = [tensor.offset for tensor in parse_gguf(LocalFile(path)).tensors]
        (header := path.with_suffix(".header")).write_bytes(
            path.read_bytes()[: min(offsets, default=None)]
        )
        stubs[path.name] = Stub(path.name, path.stat().st_size, LocalFile(header))
    assert len(record_model(open_stubs("tiny", stubs)).program.all(nodes.HashNgrams)) == 2


@pytest.mark.slow
def test_a_table_that_is_missing_or_of_another_release_is_refused(converted, tmp_path):
    first, *_ = write_first_layout(tmp_path, *converted[:2], source="xyz")
    with pytest.raises(ouzel.ModelError, match="Engram table of the release 'xyz'"):
        ouzel.load(first)
    (tmp_path / TABLE_FILE).unlink()
    with pytest.raises(ouzel.ModelError, match="lacks its Engram table; put the file"):
        ouzel.load(first)


@pytest.mark.slow
def test_the_table_does_not_hide_a_missing_part(converted, tmp_path):
    first, *_, last = write_first_layout(tmp_path, *converted[:2])
    last.unlink()
    with pytest.raises(ouzel.ModelError, match=r"hold \d+ tensors, not"):
        ouzel.load(first)
