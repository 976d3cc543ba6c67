"""What a second run of a job does again, and what it keeps."""

import json
import re

import pytest

from ouzel.backends.base import UNFUSED_CPU
from ouzel.backends.device import NoGpuError
from ouzel.kernels import find_kernels
from tests.batch.files import read_lines, text_of, write_lines

SAMPLED = ("--temperature=3", "--seed=5", "--ignore-eos")


def tokens_of(result):
    usage = result["response"]["body"]["usage"]
    return usage["total_tokens"] - (usage.get("prompt_tokens") or usage["input_tokens"])


def choices_of(ending):
    return [result["response"]["body"]["choices"] for result in ending.results]


def test_cut_json_fails_the_job_and_a_higher_limit_redoes_only_that(job, tmp_path):
    schema = f"--schema={write_lines(tmp_path / 'schema.json', [{'const': 'a long answer'}])}"
    short = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"const": True}}}
    lines = [{"prompt": "a"}, {"prompt": "b", "response_format": short}, {"prompt": "c"}]
    first = job(lines, schema, "--max-tokens=9")
    assert first.has_failed
    assert "3 of 3 results, 2 cut at max_tokens, 2 with broken JSON" in first.said

    same = job(lines, schema, "--max-tokens=9")
    assert (same.has_failed, same.results) == (True, first.results)
    assert "--max-tokens has changed" in job(lines, schema, "--max-tokens=8").said
    higher = job(lines, schema, "--max-tokens=60")
    assert (higher.has_failed, higher.results[1]) == (False, first.results[1])
    assert [json.loads(text_of(r)) for r in higher.results] == [
        "a long answer",
        True,
        "a long answer",
    ]
    assert "--max-tokens has changed" in job(lines, schema, "--max-tokens=9").said


def test_json_that_a_stop_string_breaks_fails_the_job(job, tmp_path):
    schema = write_lines(tmp_path / "schema.json", [{"const": "a long answer"}])
    ending = job([{"prompt": "a"}], f"--schema={schema}", "--stop=long")
    assert (ending.has_failed, "1 with broken JSON" in ending.said) == (True, True)


def test_cut_text_is_redone_on_every_route_unless_it_has_its_own_limit_or_was_edited(job, tmp_path):
    lines = [
        {"url": "/v1/responses", "body": {"input": "a"}},
        {"url": "/v1/completions", "body": {"prompt": "a"}},
        {"prompt": "a", "max_tokens": 2},
        {"prompt": "a", "id": "edited"},
    ]
    first = job(lines, "--max-tokens=3", *SAMPLED)
    assert (first.has_failed, "4 cut at max_tokens" in first.said) == (False, True)
    path = tmp_path / "out.jsonl"
    *others, last = path.read_text().splitlines(keepends=True)
    path.write_text("".join(others) + last.replace('"content":"', '"content":"Mine. '))
    edited = read_lines(path)
    results = job(lines, "--max-tokens=5", *SAMPLED).results
    assert ([*map(tokens_of, results)], results[2:]) == ([5, 5, 2, 3], edited[2:])


def test_what_the_context_refused_or_cut_runs_again_with_more(job):
    lines = [{"prompt": "a" * n} for n in (1, 35, 90)]
    flags = ("--max-tokens=20", *SAMPLED)
    first = job(lines, "--context=64", *flags)
    assert (first.has_failed, "1 cut by the context, 1 with an error" in first.said) == (True, True)
    for text in (first.said, first.results[1]["response"]["body"]["notice"]):
        assert re.search("context of 64 tokens is full.*--context 128", text)

    for context in (64, 60, 40):
        assert job(lines, f"--context={context}", *flags).results[:2] == first.results[:2]
    more = job(lines, "--context=200", *flags)
    assert (more.has_failed, more.results[0]) == (False, first.results[0])
    assert [*map(tokens_of, more.results)] == [20] * 3


@pytest.mark.usefixtures("smallest_budget")  # or the room for answers grows with this process
def test_what_failed_for_memory_runs_again_with_more(job):
    lines = [{"prompt": "a", "max_tokens": 1}, {"prompt": "a", "top_logprobs": 20}]
    flags = ("--context=700", "--max-tokens=600", *SAMPLED)
    budget = re.search(r"--memory (\w+)", job(lines, "--memory=1", *flags).said)[1]
    first = job(lines, f"--memory={budget}", *flags)
    assert "raise --memory" in first.results[1]["error"]["message"]
    more = job(lines, "--memory=1GiB", *flags)
    assert (more.results[0], tokens_of(more.results[1])) == (first.results[0], 600)


def test_a_job_has_one_time_across_its_runs(job, dated_gguf):
    lines, flags = [{"prompt": "a", "top_logprobs": 2}] * 4, ("--max-tokens=2", *SAMPLED)
    job(lines, "--limit=2", *flags, model=dated_gguf)
    choices = choices_of(job(lines, *flags, model=dated_gguf))
    assert choices == choices[:1] * 4


@pytest.mark.skipif(not find_kernels().has_fma, reason="this CPU has no fused multiply-add")
def test_a_job_goes_on_with_other_kernels_and_the_same_answers(job, monkeypatch):
    lines = [{"prompt": "a", "top_logprobs": 2}] * 2
    monkeypatch.setenv("OUZEL_KERNELS", "portable")
    job(lines, "--limit=1", "--max-tokens=2", *SAMPLED)
    monkeypatch.delenv("OUZEL_KERNELS")
    ended = job(lines, "--max-tokens=2", *SAMPLED)
    first, second = choices_of(ended)
    assert first == second
    assert "cpu-portable" not in ended.said


def test_a_cpu_that_rounds_differently_needs_a_device_and_is_told(job, tmp_path):
    lines = [{"prompt": "a", "max_tokens": 1}] * 2
    job(lines, "--limit=1")
    (journal,) = tmp_path.glob("*.job")
    (own,) = set(re.findall(r"cpu-[\w-]+", journal.read_text()))
    other = "cpu-neon" if own == UNFUSED_CPU else UNFUSED_CPU
    journal.write_text(journal.read_text().replace(own, other))
    refused = job(lines)
    assert (refused.has_failed, len(refused.results)) == (True, 1)
    assert "give --device cpu" in refused.said
    assert f"from {other} and {own}" in job(lines, "--device=cpu").said


@pytest.mark.slow
def test_a_job_that_began_on_a_gpu_does_not_fall_back_to_the_cpu(job, gpu, monkeypatch):
    lines = [{"prompt": "a", "max_tokens": 1}] * 2
    job(lines, "--limit=1", "--context=64")

    def absent():
        raise NoGpuError("the GPU is busy")

    monkeypatch.setattr("ouzel.backends.cuda.device.require_driver", absent)
    refused = job(lines)
    assert (refused.has_failed, len(refused.results)) == (True, 1)
    assert "--device cpu" in refused.said
    assert len(job(lines, "--device=cpu").results) == 2
