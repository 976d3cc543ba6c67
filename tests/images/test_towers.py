"""Tiny models with towers, against transformers."""

import numpy as np
import pytest

import ouzel
from ouzel.backends.reference import ReferenceBackend
from ouzel.engine import scheduler
from ouzel.llm.encoder import Encoder
from ouzel.llm.request import Request
from ouzel.memory import Ledger
from tests.conftest import HAS_REAL_GPU
from tests.driving import assert_close, assert_same_bits
from tests.families import case
from tests.families.checks import FLOAT32_ERROR
from tests.images import seeing
from tests.images.pictures import asking, noise, recorded_logits

FIRST = asking("Here is a first picture, of an odd size: ", noise(131, 77), "and that is all.")
MESSAGES = [
    FIRST,
    {"role": "assistant", "content": "It is noise, with nothing else to see in it."},
    asking(
        noise(37, 59, 1), "And is this second one, which is smaller and upright, any different?"
    ),
]
NAMES = [case(name, name, is_quick=name in ("gemma4", "qwen3_5")) for name in seeing.MODELS]
# So that no placeholder is drawn, which transformers would take for an image.
OPTIONS = {"max_tokens": 8, "min_tokens": 8, "temperature": 0, "logit_bias": {261: -100}}


def load(path, name, **options):
    return ouzel.load(path, image_tokens=seeing.MODELS[name].image_tokens, **options)


def ask(model, messages=MESSAGES):
    with recorded_logits() as rows:
        answer = model.chat(messages, **OPTIONS)
    return answer, np.array(rows)


def three_ways(path, name, monkeypatch, **options):
    """The answer and its logits: in one pass, in chunks, and from a cached prefix."""
    with load(path, name, **options) as model:
        yield ask(model)
    with monkeypatch.context() as patch, load(path, name, **options) as model:
        patch.setattr(scheduler, "MAX_ROWS", 23)
        yield ask(model)
    with load(path, name, **options) as model:
        first = model.chat([FIRST], max_tokens=1)
        yield (last := ask(model))
        assert last[0].stats.cached_tokens >= first.stats.prompt_tokens - 32


def encode_each_view_once(monkeypatch):
    """An emulated GPU takes very long over a tower."""
    run, known = Encoder._run, {}

    def remembering(encoder, view, *rest):
        if (key := view.tobytes()) not in known:
            known[key] = run(encoder, view, *rest)
        return known[key]

    monkeypatch.setattr(Encoder, "_run", remembering)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "format", [case(f, f, is_quick=f == "safetensors") for f in ("safetensors", "mlx", "gguf")]
)
def test_logits_are_those_of_transformers(folder_of, name, format, request, monkeypatch):
    path = folder = folder_of(name)
    if format == "gguf":
        path = seeing.write_gguf(request.getfixturevalue("peer"), folder, name)
    elif format == "mlx":
        path = seeing.write_mlx(folder, name)
    (answer, logits), *others = three_ways(path, name, monkeypatch, kv_type="float32")
    ids, expected = seeing.transformers_logits(folder, name, MESSAGES, answer.tokens)
    with load(path, name) as model:
        assert [*map(int, model.prepare(Request(messages=MESSAGES)).tokens)] == ids
    print(f"{name} {format}: {np.abs(logits - expected).max() / np.ptp(expected):.1e}")
    assert_close(logits, expected, FLOAT32_ERROR)
    for _, other in others:
        assert_same_bits(other, logits)


@pytest.mark.slow
@pytest.mark.parametrize("name", seeing.MODELS)
def test_they_are_with_cuda_too(folder_of, name, gpu, monkeypatch):
    folder, options = folder_of(name), {"device": "cuda", "kv_type": "float32"}
    if not HAS_REAL_GPU:
        encode_each_view_once(monkeypatch)
    (answer, logits), *others = three_ways(folder, name, monkeypatch, **options)
    _, expected = seeing.transformers_logits(folder, name, MESSAGES, answer.tokens)
    assert_close(logits, expected, FLOAT32_ERROR)
    for _, other in others:
        assert_same_bits(other, logits)


@pytest.mark.parametrize("name", NAMES)
def test_bits_do_not_depend_on_the_budget_or_on_threads(folder_of, name, smallest_budget):
    folder, budget = folder_of(name), smallest_budget(folder_of(name))
    with load(folder, name, threads=3) as model:
        expected = ask(model)[1]
    for _ in range(3):  # each refusal names a budget that takes the request further
        with load(folder, name, memory=budget) as model:
            try:
                assert_same_bits(ask(model)[1], expected)
                return
            except ouzel.BudgetError as error:
                budget = error.smallest_bytes
    pytest.fail("the budgets that were named do not work")


@pytest.mark.parametrize("name", NAMES)
def test_a_streamed_tower_gives_the_bits_of_a_resident_one(folder_of, name, monkeypatch):
    with load(folder_of(name), name) as model:
        expected = ask(model)[1]
        assert model.engine.core.ledger.guest
    monkeypatch.setattr(Ledger, "host", lambda *_: False)
    with load(folder_of(name), name) as model:
        assert_same_bits(ask(model)[1], expected)


@pytest.mark.parametrize("name", NAMES)
def test_bits_do_not_depend_on_the_instruction_set(folder_of, name, monkeypatch):
    results = []
    for kernels in filter(lambda one: one.has_fma, ouzel._native.available_kernels()):
        monkeypatch.setenv("OUZEL_KERNELS", kernels.name)
        with load(folder_of(name), name) as model:
            results.append(ask(model)[1])
        assert_same_bits(results[-1], results[0])


@pytest.mark.slow
@pytest.mark.usefixtures("lavapipe")
@pytest.mark.parametrize("name", ["gemma4", "qwen3_5"])
def test_a_gpu_that_helps_changes_no_bit(folder_of, name):
    with load(folder_of(name), name, device="cpu") as model:
        expected = ask(model)[1]
    with load(folder_of(name), name, device="vulkan", threads=1) as model:
        answer, logits = ask(model)
    assert answer.stats.backend.endswith("+vulkan")
    assert_same_bits(logits, expected)


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_back_end_defines_the_same_ops(folder_of, name, monkeypatch):
    class Reference(ReferenceBackend):
        arithmetic, ram_bytes = "reference", 0

        def __init__(self, program, inventory, *_):
            super().__init__(program, inventory)
            self.paths = sorted(folder_of(name).glob("*.safetensors"))

    with load(folder_of(name), name, kv_type="float32", speculate="off") as model:
        expected = ask(model)[1]
    monkeypatch.setattr("ouzel.backends.cpu.CpuBackend", Reference)
    monkeypatch.setattr("ouzel.llm.encoder.CpuBackend", Reference)
    with load(folder_of(name), name, kv_type="float32", speculate="off") as model:
        answer, logits = ask(model)
    assert answer.stats.backend == "reference"
    assert_close(logits, expected, FLOAT32_ERROR)
