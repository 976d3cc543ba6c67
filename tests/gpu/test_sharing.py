"""The CPU computes experts that the GPU lacks, and gives the GPU's bits."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest

from ouzel.backends.samples import Samples
from ouzel.formats import open_checkpoint
from ouzel.graph import Activation, Gating, Routing, Stack, nodes, ops, record
from ouzel.memory import inventory
from ouzel.models import record_model
from tests import tiny
from tests.driving import Driver, assert_same_bits, ignore
from tests.families import case

ROWS, WIDTH, EXPERTS = 12, 256, 5
SLOW_LINK = 1  # a byte a second, which leaves every miss to the CPU
UNSHARED = ["AFFINE6/F16", "BF16"]  # which the CPU rounds otherwise
FORMS = [
    name
    for name, weights in Samples(Path()).weight_forms()
    if weights(1, WIDTH).type.block_values > 1 and name not in UNSHARED
]


@pytest.fixture
def samples(tmp_path, gpu, monkeypatch):
    monkeypatch.setattr(Driver, "gpu", gpu)
    return Samples(tmp_path / "samples")


def shared(program, link, tokens, chunk, **pools):
    """The logits, and how many experts were uploaded for them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Driver, "link", link)
        driver = Driver(program, pinned=(0, None), **pools)
    driver.arrange(1, 1)
    driver.backend.preload(experts=True, progress=ignore)
    before, logits = driver.backend.counters(), driver.logits(tokens, chunk)
    slot_bytes = inventory.slot_bytes(program.all(nodes.Experts)[0])
    return logits, driver.backend.counters().since(before).to_gpu_bytes // slot_bytes


def assert_same_on_either_side(samples, gate, up, down, gating, is_shared=True):
    inputs, router = (samples.floats(samples.normal(rows, WIDTH)) for rows in (ROWS, EXPERTS))

    def forward(tokens):
        x = ops.embed(tokens, inputs) * 0.1
        routes = ops.route(ops.matmul(x, router), Routing(3))
        return ops.output_rows(ops.experts(x, routes, gate, up, down, gating))

    program, tokens = record(forward), list(range(ROWS))
    samples.save()
    logits, uploads = shared(program, SLOW_LINK, tokens, ROWS, slots=1)
    assert (uploads <= 1) == is_shared  # the CPU's results may come to one's size
    assert_same_bits(logits, Driver(program).logits(tokens))


def stacks(samples, form):
    weights = dict(samples.weight_forms())[form]
    gate, up = Stack(weights(EXPERTS, 4 * WIDTH, WIDTH), range(4 * WIDTH)).halves()
    return gate, up, Stack(weights(EXPERTS, WIDTH, 2 * WIDTH), range(WIDTH))


@pytest.mark.parametrize("form", [case(name, name, is_quick=name == "Q4_0") for name in FORMS])
def test_every_quantized_type_gives_the_same_bits(samples, form):
    assert_same_on_either_side(samples, *stacks(samples, form), "silu")


@pytest.mark.parametrize("form", [case(name, name, is_quick=name != "BF16") for name in UNSHARED])
def test_experts_that_the_cpu_rounds_otherwise_stay_on_the_gpu(samples, form):
    assert_same_on_either_side(samples, *stacks(samples, form), "silu", is_shared=False)


@pytest.mark.slow
@pytest.mark.parametrize("activation", get_args(Activation))
@pytest.mark.parametrize("outputs", [2 * WIDTH, 4 * WIDTH], ids=["gating itself", "interleaved"])
def test_every_activation_does_with_biases_and_without_a_gate(samples, activation, outputs):
    def stack(outputs, inputs):
        matrices = dict(samples.weight_forms())["Q8_0"](EXPERTS, outputs, inputs)
        biases = samples.floats(samples.normal(EXPERTS, outputs))
        return replace(Stack(matrices, range(outputs)), biases=biases)

    gating = Gating(activation, gate_limit=1.5, limit=2, offset=1, sharpness=1.7)
    assert_same_on_either_side(
        samples, None, stack(outputs, WIDTH), stack(WIDTH, 2 * WIDTH), gating
    )


@pytest.mark.slow
@pytest.mark.parametrize("chunk", [1, 3, 16])
def test_a_models_logits_do_not_depend_on_the_division(samples, tmp_path, chunk):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q4_0"], layers=2, experts=60)
    program, tokens = record_model(open_checkpoint(path)).program, tiny.random_tokens(16)
    expected = Driver(program).logits(tokens)
    for link in (SLOW_LINK, 2e9, 1e15):
        assert_same_bits(shared(program, link, tokens, chunk, slots=40)[0], expected)
