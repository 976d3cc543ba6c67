"""The figures of `ouzel list --available`, from hollow twins of the published configs."""

import json
import math
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks.families.models import MODELS
from ouzel.backends.device import HostResources, device_named
from ouzel.formats import open_checkpoint
from ouzel.graph import nodes
from ouzel.hub import SHORT_NAMES, locate
from ouzel.hub.catalog import RELEASES
from ouzel.memory import SMALLEST_CONTEXT, Needs, take_inventory
from ouzel.memory.inventory import stored_layers
from ouzel.models import record_model
from tests.families import FAMILIES, folders, published
from tests.families.quantized import hollow_entries
from tests.families.shards import write_shards
from tests.models.test_published import PUBLISHED, published_config

# The bits of a weight of the trunk. With experts, it is the widest type that such a file gives
# its trunk: Q6_K in llama.cpp's own mixes, and Q8_0 in Unsloth's and in gpt-oss. A dense model is
# nearly all trunk, so it has the mean of its file.
BF16, Q8_0, Q6_K, MEAN = 16, 8.5, 6.5625, None
# For each short name, a release of the same shape.
SHAPES = {
    "granite3.1-1b": ("granite-3.1-1b-a400m", BF16),
    "gemma4-26b": ("gemma-4-26B-A4B-it", Q6_K),
    "gemma4-31b": ("gemma-4-31B-it", MEAN),
    "qwen3.5-27b": ("Qwen3.5-27B", MEAN),
    "qwen3.5-35b": ("Qwen3.5-35B-A3B", Q8_0),
    "qwen3.5-122b": ("Qwen3.5-122B-A10B", Q8_0),
    "qwen3.5-397b": ("Qwen3.5-397B-A17B", Q8_0),
    "qwen3.6-35b": ("Qwen3.6-35B-A3B", Q8_0),
    "qwen3.8-27b": ("Qwen3.8-27B", MEAN),
    "qwen3.8-flash-next": ("Qwen3.8-Flash-Next", 5.9),  # by its published bytes
    "qwen3-4b": ("Qwen3-4B", MEAN),
    "qwen3-8b": ("Qwen3-8B", MEAN),
    "qwen3-30b": ("Qwen3-30B-A3B", Q6_K),
    "qwen3-coder-30b": ("Qwen3-30B-A3B", Q8_0),
    "qwen3-next-80b": ("Qwen3-Next-80B-A3B-Thinking", Q6_K),
    "gpt-oss-20b": ("gpt-oss-20b", Q8_0),
    "gpt-oss-120b": ("gpt-oss-120b", Q8_0),
    "glm-4.5-air": ("GLM-4.5-Air", Q8_0),
    "glm-4.7-flash": ("GLM-4.7-Flash", Q8_0),
    "glm-5.3": ("GLM-5.2", Q8_0),
    "glm-5.3-flash": ("GLM-5.3-Flash", Q8_0),
    "deepseek-v4.1-flash": ("DeepSeek-V4.1-Flash", Q6_K),  # ISTA mixes Q5_K and Q8_0
    "kimi-k2.5": ("Kimi-K2-Instruct", Q8_0),
    "kimi-k3": ("Kimi-K3", Q8_0),
    "inkling2-mini": ("Inkling-2-Mini", Q8_0),
    "nemotron-3-nano-30b": ("NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", Q8_0),
    "lfm2.5-8b": ("LFM2.5-8B-A1B", Q6_K),
    "minimax-m2.7": ("MiniMax-M2.7", Q8_0),
    "llama3.2-1b": ("Llama-3.2-1B", MEAN),
    "llama3.2-3b": ("Llama-3.2-3B", MEAN),
    "llama3.1-8b": ("Meta-Llama-3.1-8B", MEAN),
    "llama3.3-70b": ("Meta-Llama-3.1-70B", MEAN),
    "smollm2-135m": ("SmolLM2-135M", BF16),
}
# The mean bits of a weight, by the digit of a file's tag. Rows that no K-quant fits take Q8_0.
FILE_BITS = {None: (15.8, 16.4), "4": (4.2, 6.4), "2": (2.5, 3.2), "1": (1.6, 2.2)}
FILE_BITS["IQ4"] = (3.8, 4.6)  # Unsloth's mix gives many experts 3 bits

# What a process holds without its pools, fitted to `ouzel plan` on real files and on twins.
PROCESS_BYTES, TOKEN_BYTES, EXPERT_BYTES = 90 << 20, 160, 2 << 10
_ROUTER = re.compile(r"\.(gate|router|router\.proj)\.weight$")  # which GGUF keeps in float32


class Shape(NamedTuple):
    """Counts of weights, and the smallest budget of the release's safetensors."""

    total: int
    trunk: int
    routers: int
    budget_bytes: int

    def trunk_bytes(self, bits):
        return ((self.trunk - self.routers) * bits + self.routers * max(bits, 32)) / 8


def measure(folder):
    program = record_model(open_checkpoint(folder)).program
    inventory = take_inventory(program, float32_kv=False)
    backend = device_named("cpu").make_backend(program, inventory, HostResources(threads=1))
    experts, vocabulary = sum(inventory.expert_counts.values()), program.vocabulary
    fixed_bytes = PROCESS_BYTES + vocabulary * TOKEN_BYTES + experts * EXPERT_BYTES
    needs = Needs(inventory, backend.activation_bytes, vocabulary, fixed_bytes)

    def count(tensors):
        return sum(math.prod(tensor.shape) for tensor in tensors)

    [table] = {op.table for op in program.all(nodes.Embed)}
    is_tied = any(tile.name == table.name for tile in inventory.tiles)
    in_experts = sum(op.count * count(op.stored(0)) for op in stored_layers(program))
    in_ngrams = sum(count(op.table) for op in program.all(nodes.HashNgrams))
    return Shape(
        total=count(inventory.tiles) + in_experts + in_ngrams + count([] if is_tied else [table]),
        trunk=count(inventory.tiles),
        routers=count(tile for tile in inventory.tiles if _ROUTER.search(tile.name)),
        budget_bytes=needs.smallest_budget(SMALLEST_CONTEXT),
    )


def shape_of(short_name, folder):
    release, bits = SHAPES[short_name]
    if bits == BF16:  # these are small enough to download
        return measure(locate(short_name))
    if release in published.RELEASES:
        family, config = FAMILIES[published.RELEASES[release]], published_config(release)
    else:
        model = next(model for model in MODELS if model.name == release)
        family, config = model.family, model.config(PUBLISHED)
    folders.write_config(folder, config)
    write_shards(folder, hollow_entries(family, config), count=14)
    try:
        return measure(folder)
    finally:
        shutil.rmtree(folder)  # a tool that copied it would write hundreds of gigabytes


def test_every_short_name_has_a_shape():
    assert list(SHAPES) == list(RELEASES)


@pytest.mark.slow
@pytest.mark.parametrize("short_name", SHAPES)
def test_the_figures_follow_from_the_config(short_name, tmp_path):
    release, shape = RELEASES[short_name], shape_of(short_name, tmp_path)
    tag, mean_bits = SHORT_NAMES[short_name].tag, release.gigabytes * 8e9 / shape.total
    least, most = FILE_BITS[tag and re.search(r"IQ4|\d", tag)[0]]
    assert least <= mean_bits <= most

    trunk_gigabytes = shape.trunk_bytes(SHAPES[short_name][1] or mean_bits) / 1e9
    budget_mebibytes = math.ceil(shape.budget_bytes / (10 << 20)) * 10
    assert release[2:] == (float(f"{trunk_gigabytes:.2g}"), budget_mebibytes)


@pytest.mark.slow
@pytest.mark.parametrize("short_name", ["granite3.1-1b", "smollm2-135m"])
def test_the_figures_are_near_those_of_real_files(short_name, command):
    release, path = RELEASES[short_name], locate(short_name)
    plan = json.loads(command("plan", path, "--device=cpu", "--threads=2", "--json").stdout)
    size_bytes = sum(file.stat().st_size for file in Path(path).glob("*.safetensors"))
    # Two digits are given, and the size of a process depends on its system and its packages.
    assert release.gigabytes * 1e9 == pytest.approx(size_bytes, rel=0.03)
    assert release.trunk_gigabytes * 1e9 == pytest.approx(plan["trunk_bytes"], rel=0.03)
    assert release.budget_mebibytes << 20 == pytest.approx(plan["smallest_budget_bytes"], rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("quant", ["Q4_K_M", "Q4_0"])
def test_a_real_quantized_trunk_is_a_little_under_its_estimate(peer, quant):
    program = record_model(open_checkpoint(peer / f"granite-{quant}.gguf")).program
    trunk_bytes = take_inventory(program, float32_kv=False).trunk_bytes[-1]
    assert 0.75 < trunk_bytes / measure(locate("granite3.1-1b")).trunk_bytes(Q6_K) < 1
