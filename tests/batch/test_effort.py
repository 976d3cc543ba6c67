"""`--reasoning-effort` in a batch."""

import pytest

from tests.llm.test_effort import ASK, write_model


@pytest.fixture(scope="module")
def leveled(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("effort"))


def test_a_rows_own_effort_wins_over_the_jobs(job, leveled):
    own = {"url": "/v1/responses", "body": {"input": "Why?", "reasoning": {"effort": "high"}}}
    rows = [{"prompt": "Why?"}, own, {"messages": ASK, "think": False}]
    *_, results = job(rows, "--reasoning-effort=medium", "--max-tokens=1", model=leveled)
    usages = [result["response"]["body"]["usage"] for result in results]
    lengths = [usage.get("prompt_tokens") or usage["input_tokens"] for usage in usages]
    assert [length - lengths[2] + len("low") for length in lengths[:2]] == [6, 4]  # medium, high


def test_a_job_keeps_its_effort_and_one_without_records_none(job, leveled, tmp_path):
    rows, flags = [{"prompt": "Why?"}] * 2, ("--max-tokens=1", "--limit=1")
    job(rows, *flags, model=leveled)
    assert "effort" not in (tmp_path / "out.jsonl.job").read_text()
    _, said, _ = job(None, *flags, "--reasoning-effort=high", model=leveled)
    assert "--reasoning-effort has changed" in said
