"""Qwen3.8-Flash-Next as it is released: in FP8, and with every tensor that its files list.

OUZEL_PUBLISHED names a folder that holds its config and those lists.
"""

import itertools
import re
import shutil

import numpy as np
import pytest

from benchmarks.twin import flash_next, writing
from benchmarks.twin.weights import Dice
from ouzel.formats import Checkpoint, LocalFile, StoredTensor, open_checkpoint
from ouzel.formats.weight_types import GGUF_TYPES
from ouzel.graph import nodes
from ouzel.models import record_model
from tests import tiny
from tests.families import TOKENS, folders, llama_cpp
from tests.families.checks import assert_matches, assert_within_rounding, drive
from tests.families.quantized import FP8, quantize
from tests.families.qwen4_exp import FLASH_NEXT, TABLE
from tests.families.releases import experts_apart
from tests.families.shards import Entry, write_shards
from tests.models.test_published import PUBLISHED, published_config

pytestmark = pytest.mark.slow

RELEASE = "Qwen3.8-Flash-Next"
TYPES = {type.name: type for type in GGUF_TYPES.values()}
LAYERS = range(48)
FULL = LAYERS[3::4]
RECURRENT = [index for index in LAYERS if index not in FULL]


@pytest.fixture
def folder(tmp_path, caplog):
    yield tmp_path
    shutil.rmtree(tmp_path)  # a tool that copied it would write hundreds of gigabytes
    assert [r for r in caplog.get_records("call") if r.levelname == "WARNING"] == []


def published_lines(suffix):
    try:
        return (PUBLISHED / f"{RELEASE}{suffix}").read_text().splitlines()
    except FileNotFoundError:
        pytest.skip(f"OUZEL_PUBLISHED does not name a folder that holds {RELEASE}{suffix}")


def expanded(pattern):
    """The names that a pattern with {a,b} or {0..9} stands for."""
    if not (found := re.search(r"\{(.*?)\}", pattern)):
        return [pattern]
    first, is_range, last = found[1].partition("..")
    choices = range(int(first), int(last) + 1) if is_range else found[1].split(",")
    return [n for one in choices for n in expanded(pattern.replace(found[0], str(one), 1))]


def listed_gguf():
    """The keys of a real file, and its tensors' shapes and types. Each type is given to some."""
    keys, tensors = {}, {}
    for line in published_lines("-GSQ-RCO-IQ3_XXS.gguf-header.txt"):
        if found := re.fullmatch(r"(qwen4exp\.\S+) = (\w+\[\d+\]: )?(.*)", line):
            values = [float(v) if re.search("[.e]", v) else int(v) for v in numbers(found[3])]
            repeats = 12 if "twelve times" in line else 1
            keys[found[1]] = np.array(values * repeats) if found[2] else values[0]
        elif found := re.fullmatch(r" *(\d+)  (\S+) +([\d ]+\d) +([A-Z].*)", line):
            patterns, shape = expanded(found[2]), tuple(map(int, found[3].split()))[::-1]
            layers = {48: LAYERS, 36: RECURRENT, 12: FULL, 1: [0]}[int(found[1]) // len(patterns)]
            names = [name.replace(".N.", f".{index}.") for index in layers for name in patterns]
            types = itertools.cycle(part.split()[0] for part in found[4].split(", "))
            tensors |= {name: (shape, next(types)) for name in names}
    return keys, tensors


def numbers(text):
    return [part for part in text.split(", ") if part[0].isdigit()]


def test_every_tensor_and_type_of_the_real_gguf_is_used(folder):
    keys, listed = listed_gguf()
    assert len(listed) == 1224
    with (path := folder / "holes").open("wb") as file:
        file.truncate(1 << 35)
    source = LocalFile(path)
    tensors = {n: StoredTensor(n, TYPES[t], shape, source, 0) for n, (shape, t) in listed.items()}
    metadata = keys | {"general.architecture": "qwen4exp"}
    program = record_model(Checkpoint(RELEASE, "gguf", metadata, tensors)).program
    assert {(op.block_size, op.inputs[3].width) for op in program.all(nodes.AttendBlocks)} == {
        (4, 512)
    }
    (hashed,) = program.all(nodes.HashNgrams)
    assert (hashed.by.multipliers[0], hashed.by.boundary) == (23703573157769, 248044)


def test_the_twin_has_the_real_keys_and_tensors_and_as_many_bytes():
    keys, listed = listed_gguf()
    design = flash_next.FlashNext().design(Dice())
    assert {n: t.shape for n, t in design.tensors.items()} == {n: s for n, (s, _) in listed.items()}
    assert {f"qwen4exp.{k}": np.array(v).tolist() for k, v in design.keys.items()} == {
        key: np.array(value).tolist() for key, value in keys.items()
    }
    floats = {name: type for name, (_, type) in listed.items() if type in ("F32", "F16", "BF16")}
    assert {name: writing.type_of(design.tensors[name]).name for name in floats} == floats
    nbytes = sum(tensor.nbytes for tensor in design.tensors.values())
    assert nbytes == pytest.approx(66_412_853_760, abs=50e6)  # of the Q2_0 release


def listed_safetensors():
    """The shape and type of every tensor of the release, by name."""
    text, layer = "model.language_model.", "model.language_model.layers.{}."
    head = ["mtp.layers.0."]
    sections = iter([
        [""], [text, "mtp."], [*map(layer.format, LAYERS), *head], [*map(layer.format, RECURRENT)],
        [*map(layer.format, FULL), *head], [layer.format(1)], ["mtp."], ["model.visual."],
    ])  # fmt: skip
    entries = {}
    for line in published_lines(".safetensors-tensors.txt"):
        if line.startswith("#"):
            prefixes = next(sections)
        elif found := re.match(r"(\S+) +([\d ]*\d) *(I64)?", line):
            entry = Entry(found[3] or "BF16", tuple(map(int, found[2].split())))
            for prefix, name in itertools.product(prefixes, expanded(found[1])):
                for index in range(27):
                    entries[prefix + name.replace(".N.", f".{index}.")] = entry
    del entries["mtp.embed_tokens.weight"]
    for name in [n for n in entries if "visual" in n and "pos_embed" not in n]:
        entries[name.replace(".weight", ".bias")] = Entry("BF16", entries[name].shape[:1])
    return entries


@pytest.mark.parametrize("uses_mtp", [False, True])
def test_every_tensor_of_the_real_safetensors_is_used(folder, uses_mtp):
    entries, (keys, _) = listed_safetensors(), listed_gguf()
    assert (len(entries), sum(e.nbytes for e in entries.values())) == (1658, 359_999_963_128)
    for key in ("layer_multipliers", "head_offsets", "head_vocab_sizes"):
        (name,) = (name for name in entries if name.endswith(key.removeprefix("head")))
        entries[name] = entries[name]._replace(data=keys[f"qwen4exp.ple.{key}"].tobytes())
    folders.write_config(folder, published_config(RELEASE))
    write_shards(folder, entries, count=131)
    program = record_model(open_checkpoint(folder), uses_mtp=uses_mtp).program
    assert len(program.all(nodes.HashNgrams)[0].table) == 128
    assert len(program.all(nodes.Experts)) == 48 + uses_mtp


@pytest.fixture(scope="module")
def in_fp8(tmp_path_factory):
    """Experts in blocks, and a table whose shards share one scale; and transformers' logits."""
    import torch

    root = tmp_path_factory.mktemp("fp8")
    config = FLASH_NEXT.config(**FLASH_NEXT.for_quantizing | {"ple_embed_dim": 320})
    tensors = experts_apart(folders.released_tensors(FLASH_NEXT, config))
    experts = {name: tensor for name, tensor in tensors.items() if ".experts." in name}
    stored, decoded = (tensors | part for part in quantize(FP8, experts))
    scale = torch.tensor([0.011], dtype=torch.bfloat16)
    for name in [name for name in tensors if TABLE in name]:
        stored[name] = (tensors[name] / scale).to(torch.float8_e4m3fn)
        decoded[name] = stored[name].float() * scale.float()
        stored[re.sub(r"shard_\d+\.weight", "weight_scale", name)] = scale
    folders.write_release(root / "decoded", config, folders.entries(decoded))
    folders.write_release(root / "stored", config | FP8, folders.entries(stored))
    theirs = folders.load_in_transformers(root / "decoded")
    return root / "stored", tiny.transformers_logits(theirs, TOKENS), folders.entries(stored)


def test_fp8_gives_the_logits_of_the_decoded_weights(in_fp8):
    folder, expected, _ = in_fp8
    assert_matches(folder, expected)
    assert_matches(folder, expected, threads=None)


def test_so_does_its_conversion_to_gguf(in_fp8, peer, tmp_path):
    """The converter may round FP8 to Q8_0, and takes scales to follow their codes."""
    source, expected, entries = in_fp8
    write_shards(folder := shutil.copytree(source, tmp_path / "tiny"), entries, count=1)
    path = llama_cpp.convert(peer, folder, FLASH_NEXT.gguf_layouts["plain"])
    assert_within_rounding(drive(path).logits(TOKENS), expected)
