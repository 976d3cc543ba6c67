import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import ouzel
from ouzel.cli.entry import ouzel as commands
from ouzel.diagnostics.bench.routes import analyse
from ouzel.tracing import read_trace
from tests import tiny, traces


def report_on(tmp_path, picks, experts, budgets=(), **changes):
    return analyse(read_trace(traces.write(tmp_path / "t", picks, experts, **changes)), budgets)


def test_figures_of_a_trace_that_can_be_counted_by_eye(tmp_path):
    """Expert 0 is in every token, and 1 and 2 take turns."""
    report = report_on(tmp_path, [[[0, 1]], [[2, 0]]] * 5, 10, [traces.OTHER_BYTES + (3 << 20)])
    assert (report.generated_tokens, report.experts, report.unpicked_experts) == (10, 10, 7)
    assert [skew.share_of_picks for skew in report.skew] == [0.5, 0.75, 1]
    assert [repeat.share_of_picks for repeat in report.repeats] == [0.5, 1]
    assert [repeat.by_chance for repeat in report.repeats] == pytest.approx([0.2, 0.36])
    assert (report.budgets[0].cached_share, report.budgets[0].hit_rate) == (0.3, 17 / 20)


def test_nothing_repeats_across_sequences_or_layers(tmp_path):
    report = report_on(tmp_path, [[[0], [0]]] * 3, 4, sequence=np.arange(6) // 2)
    assert [repeat.share_of_picks for repeat in report.repeats] == [None, None]


def test_random_picks_repeat_by_chance_and_hit_by_share(tmp_path):
    picks = np.random.default_rng(0).random((400, 3, 32)).argsort()[..., :2]
    report = report_on(tmp_path, picks, 32)
    for repeat in report.repeats:
        assert repeat.share_of_picks == pytest.approx(repeat.by_chance, abs=0.02)
    for caching in report.budgets:
        assert caching.hit_rate == pytest.approx(caching.cached_share, abs=0.07)


def test_a_replay_at_the_runs_own_budget_gives_its_hit_rate(tmp_path, smallest_budget):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["F16"], experts=16)
    file = tmp_path / "trace"
    budget = smallest_budget(path, trace=file) + (6 << 20)
    with ouzel.load(path, memory=budget, trace=file) as model:
        answer = model.generate([1, 2, 3], max_tokens=200, temperature=5, ignore_eos=True, seed=0)
    report = analyse(read_trace(file), [budget])
    assert 0.2 < report.recorded.hit_rate == pytest.approx(answer.stats.hit_rate)
    assert report.budgets[0].hit_rate == pytest.approx(answer.stats.hit_rate, abs=0.06)


def test_the_commands_record_and_report(mixed_gguf, tmp_path):
    def call(*arguments):
        return CliRunner().invoke(commands, list(map(str, arguments)))

    file = Path(tmp_path, "routes.npz")
    call("run", mixed_gguf, "Hello", "--raw", "--max-tokens=8", "--ignore-eos", "--trace", file)
    report = json.loads(call("bench", "--trace", file, "--json").stdout)
    assert (report["prompt_tokens"], report["generated_tokens"], report["layers"]) == (5, 7, 3)
    text = call("bench", "--trace", file).stdout
    assert f"within 2 tokens: {report['repeats'][1]['share_of_picks']:.0%}" in text
    assert "leave MODEL out" in call("bench", mixed_gguf, "--trace", file).stderr
    assert "give a MODEL" in call("bench").stderr
