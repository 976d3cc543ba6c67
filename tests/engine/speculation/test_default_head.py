"""When `--speculate auto` takes a draft head, and what that may cost."""

import json
import logging
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

import ouzel
from benchmarks.gpu.drafts import HeadDrafting
from ouzel.backends.cpu import DEVICE, CpuBackend
from ouzel.cli.store import list_models, pull, rm
from ouzel.diagnostics.plan.dry_run import estimate_plan
from ouzel.engine.sampler import Sampler
from ouzel.engine.speculation.estimates import DraftCostModel
from ouzel.engine.speculation.ngrams import Ngrams
from ouzel.errors import ReadError
from ouzel.formats import open_checkpoint
from ouzel.hub import cached_heads, model_headers
from ouzel.hub.catalog import HEADS
from ouzel.llm.config import EngineConfig
from ouzel.llm.draft_head import plan_with_head
from ouzel.llm.weightless import WeightlessModel
from ouzel.memory import make_plan
from ouzel.memory.gpu_plan import make_gpu_plan, needs_beside_gpu, needs_on_gpu
from tests.engine.speculation.test_assistant import write_assistant, write_both
from tests.engine.speculation.test_mtp import KNOWN, SAMPLED, write
from tests.families import gemma4, qwen3_5
from tests.gpu.test_commands import children  # noqa: F401 (a fixture)

pytestmark = pytest.mark.usefixtures("hub")

MIB, GIB = 1 << 20, 1 << 30
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.slow)]


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return write(qwen3_5.MOE, tmp_path_factory.mktemp("qwen"))


@pytest.fixture(scope="module")
def gemma(tmp_path_factory):
    return write_both(tmp_path_factory.mktemp("gemma"), gemma4.MOE)


@pytest.fixture
def free_drafts(monkeypatch):
    """A tiny model's steps are too short to time."""
    monkeypatch.setattr(DraftCostModel, "ratio", lambda *_: 1)
    monkeypatch.setattr(DraftCostModel, "record_mtp", lambda *_: None)
    monkeypatch.setattr(Ngrams, "chances", lambda *_: [])


def has_head(model):
    return model.engine.core.scheduler.speculator.source == "head"


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", ["qwen", "gemma"])
def test_it_drafts_by_default_and_changes_no_answer(
    family, device, request, hub, free_drafts, monkeypatch
):
    path = request.getfixturevalue(family)
    path = path[0] if family == "gemma" else path
    if device == "cuda":
        request.getfixturevalue("gpu")
    options = SAMPLED | {"max_tokens": 20}
    with ouzel.load(path, device=device, speculate="off") as model:
        expected, context = model.generate(KNOWN, **options), model.plan.context
    text = KNOWN + expected.tokens
    monkeypatch.setattr(Sampler, "guess", lambda _, logits, at: text[at] if at % 4 else 0)
    with ouzel.load(path, device=device) as model:
        answer = model.generate(KNOWN, **options)
        assert model.plan.context == context
    assert answer.logprobs == expected.logprobs
    assert answer.stats.accepted_tokens > 5
    assert not hub.requests


def test_a_head_that_is_never_right_is_seldom_tried_and_may_recover(qwen, free_drafts, monkeypatch):
    options = SAMPLED | {"max_tokens": 300}
    with ouzel.load(qwen, device="cpu", speculate="off") as model:
        text = KNOWN + model.generate(KNOWN, **options).tokens
    monkeypatch.setattr(Sampler, "guess", lambda _, logits, at: text[at] ^ 1)
    with ouzel.load(qwen, device="cpu") as model:
        passes = [model.generate(KNOWN, **options).stats.drafted_tokens for _ in range(4)]
        assert passes[0] > 0
        assert sum(passes[2:]) <= 3  # in 600 steps, and a pass costs less than a step
        monkeypatch.setattr(Sampler, "guess", lambda _, logits, at: text[at])
        accepted = [model.generate(KNOWN, **options).stats.accepted_tokens for _ in range(3)]
        assert accepted[-1] > 150


@pytest.fixture
def weightless(qwen):
    """Scaled up to a trunk of 8 MiB, a draft head of 4 MiB and 400 experts of 1 MiB."""
    model = WeightlessModel(lambda: open_checkpoint(qwen), EngineConfig(), DEVICE, float("inf"))
    for one, trunk_mib in ((model.with_head, 12), (model, 8)):
        inventory = replace(one.needs.inventory, expert_counts={MIB: 400})
        vars(inventory)["trunk_bytes"] = [*inventory.trunk_bytes[:-1], trunk_mib * MIB]
        one.needs = replace(one.needs, inventory=inventory, fixed_bytes=0, headroom_bytes=0)
    return model


def test_on_the_cpu_it_displaces_no_expert(weightless):
    def plans(budget_bytes):
        def plan_for(one):
            return make_plan(one.needs, budget_bytes, None, one.longest_context)

        return plan_with_head(weightless, plan_for(weightless), plan_for)

    least = next(mib for mib in range(50, 600) if plans(mib * MIB))
    assert 412 < least < 450


def test_it_takes_a_twentieth_of_a_cards_experts_at_most(weightless):
    def is_taken(card_mib, ram_mib=1000):
        def plan_for(one):
            needs, longest = one.needs, one.longest_context
            on_card = needs_on_gpu(needs.inventory, lambda *_: 0, 0)
            vars(on_card.inventory)["trunk_bytes"] = needs.inventory.trunk_bytes
            ram = make_plan(needs_beside_gpu(needs), ram_mib * MIB, None, longest)
            return make_gpu_plan(ram, on_card, card_mib * MIB, None, longest)

        return bool(plan_with_head(weightless, plan_for(weightless), plan_for))

    assert [is_taken(60), is_taken(200), is_taken(200, ram_mib=180)] == [False, True, False]


def test_it_costs_no_context(weightless):
    for one, page_mib in ((weightless.with_head, 20), (weightless, 10)):
        one.needs = replace(one.needs, inventory=replace(one.needs.inventory, expert_counts={}))
        inventory = replace(one.needs.inventory, page_bytes=(page_mib * MIB, 0, 0))
        one.needs = replace(one.needs, inventory=inventory)
    weightless.wanted_context = longest = 32768  # which takes 10 GiB without the head

    def is_taken(gib):
        def plan_for(one):
            return make_plan(one.needs, gib * GIB, None, longest)

        return bool(plan_with_head(weightless, plan_for(weightless), plan_for))

    assert [is_taken(8), is_taken(15), is_taken(22)] == [False, False, True]


@pytest.mark.parametrize("fault", ["truncated", "another model's", "unreadable"])
def test_a_head_that_cannot_run_fails_no_load(gemma, tmp_path, fault, caplog, monkeypatch):
    model, assistant = (shutil.copytree(path, tmp_path / path.name) for path in gemma)
    real_open = CpuBackend.open

    def failing_open(backend, limit_bytes):
        if any(assistant in path.parents for path in backend.paths):
            raise ReadError("the drive failed")
        real_open(backend, limit_bytes)

    if fault == "truncated":
        weights = next(assistant.glob("*.safetensors"))
        weights.write_bytes(weights.read_bytes()[:-100])
    elif fault == "unreadable":
        monkeypatch.setattr(CpuBackend, "open", failing_open)
    else:
        shutil.rmtree(assistant)
        write_assistant(assistant, sliding_window=90)
    with caplog.at_level(logging.INFO, "ouzel"), ouzel.load(model, device="cpu") as loaded:
        assert not has_head(loaded)
        assert len(loaded.generate(KNOWN, max_tokens=3, ignore_eos=True).tokens) == 3
    assert "drafts come from n-grams alone" in caplog.text


def test_a_trace_leaves_it_out(qwen, tmp_path):
    with ouzel.load(qwen, device="cpu", trace=tmp_path / "trace.npz") as model:
        assert not has_head(model)


def test_prompts_on_disk_are_reused_only_with_the_same_head(gemma, tmp_path):
    answers = []
    for speculate in ("auto", "ngrams", "auto", "ngrams"):
        options = {"speculate": speculate, "prompt_cache": tmp_path / "prompts"}
        with ouzel.load(gemma[0], device="cpu", **options) as model:
            answers.append(model.generate(KNOWN * 2, **SAMPLED | {"max_tokens": 4}))
    assert [one.stats.cached_tokens > 0 for one in answers] == [False, False, True, True]
    assert all(one.logprobs == answers[0].logprobs for one in answers)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_plan_counts_it_where_a_run_would_load_it(gemma, device, request):
    if device == "cuda":
        request.getfixturevalue("children")
    with model_headers(gemma[0]) as headers:
        report = estimate_plan(headers, EngineConfig(device=device, memory=2 * GIB))
    by_budget = {one.budget_bytes: one.has_draft_head for one in report.estimates}
    assert (by_budget[report.smallest_budget_bytes], by_budget[2 * GIB]) == (False, True)


@pytest.mark.parametrize("device", DEVICES)
def test_the_benchmark_scripts_the_heads_drafts(gemma, device, request, free_drafts):
    if device == "cuda":
        request.getfixturevalue("gpu")
    config = EngineConfig(device=device)
    plain = HeadDrafting(gemma[0], config, has_head=False).measure(KNOWN[:9], 8, 0, [])
    drafting = HeadDrafting(gemma[0], config, has_head=True)
    drafted = drafting.measure(KNOWN[:9], 8, 0, [*KNOWN[:9], *plain.tokens])
    assert drafted.tokens == plain.tokens
    assert plain.timed.drafted_tokens == 0 < drafted.timed.accepted_tokens


def statuses():
    rows = json.loads(CliRunner().invoke(list_models, ["--json"]).stdout)
    return {row["name"]: row["status"] for row in rows}


def test_pull_brings_gemmas_assistant_which_is_listed_as_a_head(gemma, hub, mixed_gguf):
    hub.publish_folder(gemma[1])
    hub.files["m-Q4_0.gguf"] = mixed_gguf.read_bytes()
    assert CliRunner().invoke(pull, ["gemma4-26b"]).exit_code == 0
    assert statuses()[HEADS["gemma4-26b"].repository] == "draft head"
    with ouzel.load(shutil.copytree(gemma[0], cached_heads("gemma4")[0] / "x/y")) as model:
        assert has_head(model)


def test_pull_brings_flash_nexts_head_if_it_can(hub, mixed_gguf, caplog):
    head, hub.files["m-Q2_0.gguf"] = HEADS["qwen3.8-flash-next"], mixed_gguf.read_bytes()
    assert CliRunner().invoke(pull, ["qwen3.8-flash-next"]).exit_code == 0
    assert "will run without its draft head" in caplog.text

    hub.publish(head.file)
    assert CliRunner().invoke(pull, ["qwen3.8-flash-next"]).exit_code == 0
    assert [path.read_bytes() for path in cached_heads("qwen4_exp")] == [hub.files[head.file]]
    assert statuses()[head.repository] == "draft head"
    assert CliRunner().invoke(rm, ["--yes", head.repository]).exit_code == 0
    assert not cached_heads("qwen4_exp")
