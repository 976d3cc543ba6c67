"""What the native core reports of its work, against sums over the file."""

import time

import pytest

from ouzel.diagnostics.bandwidth import disk_bandwidth, ram_bandwidth
from ouzel.formats import open_checkpoint
from ouzel.graph import nodes
from ouzel.models import record_model
from tests import tiny
from tests.driving import Driver

TOKENS, LAYERS, EXPERTS = tiny.random_tokens(40), 4, 16
PART_BYTES = 256 * 256 * 34 // 32  # of each of an expert's three matrices
ALIGNMENT_BYTES = 8192  # at most, around each


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("counters") / "tiny.gguf"
    return tiny.write_gguf(path, ["Q8_0"], layers=LAYERS, experts=EXPERTS)


def decode(path, **pools):
    """The counters and the seconds of single rows, once the trunk is loaded."""
    program = record_model(open_checkpoint(path)).program
    driver = Driver(program, **pools)
    driver.logits(TOKENS[:1])
    before, began = driver.backend.counters(), time.perf_counter()
    driver.logits(TOKENS, chunk=1)
    top = program.all(nodes.Route)[0].outputs[0].width
    return driver.backend.counters().since(before), time.perf_counter() - began, top


def test_a_token_touches_the_trunk_and_its_experts_once(path):
    spent, seconds, top = decode(path, slots=10)
    tensors = open_checkpoint(path).tensors.values()
    trunk_bytes = sum(tensor.nbytes for tensor in tensors if len(tensor.shape) == 2)
    assert spent.expert_lookups == len(TOKENS) * LAYERS * top
    assert spent.weight_bytes == len(TOKENS) * trunk_bytes + spent.expert_lookups * 3 * PART_BYTES
    phases = {name: value for name, value in spent._asdict().items() if name.endswith("_seconds")}
    assert phases.pop("gpu_seconds") == 0
    assert min(phases.values()) > 0
    assert sum(phases.values()) < seconds


def test_every_byte_read_is_a_miss_or_is_counted_as_unused(path):
    spent, _, _ = decode(path, slots=10)
    misses = spent.expert_lookups - spent.expert_hits
    assert 0 < misses < spent.expert_lookups
    slack = 1 + ALIGNMENT_BYTES / PART_BYTES
    assert spent.disk_bytes <= (3 * PART_BYTES * misses + spent.unused_disk_bytes) * slack
    assert 0 <= spent.unused_disk_bytes <= spent.disk_bytes - PART_BYTES * misses


def test_bandwidths_are_in_bytes_a_second(path):
    assert 1e5 < disk_bandwidth([path], 0.03) < 1e12
    assert 1e8 < ram_bandwidth(2, 8 << 20) < 1e13
