import json
from pathlib import Path

from benchmarks import targets
from benchmarks.speed import contest, summary
from benchmarks.speed.__main__ import measure
from benchmarks.speed.peer import PROGRAM, Peers, StepTiming
from benchmarks.speed.rows import REPACKING, ROWS


def test_a_verdict_is_on_medians_and_needs_every_target():
    def is_met(ratios, share):
        rounds = [{"ratio": ratio, "share_of_limit": share} for ratio in ratios]
        return summary.summarize(ROWS["gemma"]["resident"], rounds)["is_met"]

    assert is_met([0.1, 1.15, 1.2], 0.75)
    assert not is_met([2, 2, 2], 0.74)
    assert not is_met([0.1, 1.14, 9], 0.9)


def test_rows_share_a_run_of_the_peer_whose_flags_the_first_round_chooses(monkeypatch):
    grids = []

    def best(self, work, grid):
        grids.append(grid)
        return StepTiming(len(grids), {PROGRAM: "b", "--repack": "0"})

    monkeypatch.setattr(Peers, "best", best)
    monkeypatch.setattr(contest.Ours, "run", lambda *_: None)
    monkeypatch.setattr(contest.Contest, "_cool", lambda _: None)
    monkeypatch.setattr(contest, "_figures", lambda _, __, peer: peer and peer.tokens_per_second)
    rows = {name: ROWS["gemma"][name] for name in ("resident", "4GiB", "2GiB")}
    rounds = dict(measure(contest.Contest(Peers(["a", "b"], Path(), 2), {}), rows))
    assert rounds == {"resident": [1, 2, 3], "4GiB": [1, 2, 3], "2GiB": [None] * 3}
    assert grids == [{PROGRAM: ["a", "b"], **REPACKING}, *2 * [{PROGRAM: ["b"], "--repack": ["0"]}]]


def test_a_missed_row_fails_the_run_and_joins_the_others_in_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(targets, "_results", verdicts := [])
    result = summary.summarize(ROWS["granite-Q4_0"]["idle"], [{"share_of_core": 0.5}])
    summary.show("idle", result)
    for name, value in (("idle", {}), ("other", {}), ("idle", result)):
        summary.merge_into(tmp_path / "speed.json", name, value)
    assert json.loads((tmp_path / "speed.json").read_text()) == {"idle": result, "other": {}}
    assert verdicts == [False]
