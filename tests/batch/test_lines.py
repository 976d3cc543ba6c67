"""Lines as other programs write them, and keys that nothing reads."""

import io
import json

import pandas as pd
import pytest

from tests.batch.files import text_of

SAMPLED = ("--max-tokens=6", "--temperature=3", "--seed=5")
WHY = [{"role": "user", "content": "Why?"}]


def outcome(result):
    body = result["response"]["body"]
    return repr(result["custom_id"]), body["choices"], body["usage"]["prompt_tokens"]


def schema(**properties):
    whole = {"type": "object", "properties": properties, "required": [*properties]}
    whole["additionalProperties"] = False
    return {"type": "json_schema", "json_schema": {"name": "a", "schema": whole}}


def test_lines_that_went_through_pandas_give_the_same_answers(job, tmp_path):
    lines = [
        {"id": 1, "prompt": "a/b", "max_tokens": 3, "seed": 7, "top_k": 2, "n": 1},
        {"id": 2, "messages": WHY, "logprobs": True, "top_logprobs": 2, "stop": ["x"]},
        {"custom_id": "c", "method": "POST", "body": {"messages": WHY}},
    ]
    expected = job(lines, *SAMPLED).results
    (tmp_path / "out.jsonl").unlink()
    frame = pd.read_json(io.StringIO("\n".join(map(json.dumps, lines))), lines=True)
    frame.to_json(tmp_path / "in.jsonl", orient="records", lines=True)
    assert '"max_tokens":3.0' in (tmp_path / "in.jsonl").read_text()
    ending = job(None, *SAMPLED)
    assert (ending.has_failed, "not used" in ending.said) == (False, False)
    assert [*map(outcome, ending.results)] == [*map(outcome, expected)]


def test_lines_that_went_through_arrow_give_the_same_answers(job, tmp_path):
    """`datasets` keeps its tables in Arrow, which gives each object all its neighbours' keys."""
    arrow = pytest.importorskip("pyarrow")
    named = [{"role": "user", "content": "a", "name": "b"}]
    bodies = [
        {"messages": WHY, "logit_bias": {"5": 3}, "max_tokens": 2},
        {"messages": named, "logit_bias": {"6": 3}},
        {"messages": WHY, "response_format": schema(a={"const": "x"}), "max_tokens": 40},
        {"messages": WHY, "response_format": schema(a={"type": "boolean"}, b={"enum": [1]})},
    ]
    bodies[-1]["max_tokens"] = 60
    lines = [{"custom_id": f"{n}", "body": body} for n, body in enumerate(bodies)]
    expected = job(lines, *SAMPLED).results
    (tmp_path / "out.jsonl").unlink()
    results = job(arrow.array(lines).to_pylist(), *SAMPLED).results
    assert [*map(outcome, results)] == [*map(outcome, expected)]


def test_a_null_that_a_schema_means_is_kept(job):
    line = {"prompt": "a", "response_format": schema(a={"const": None}, b={"enum": [None]})}
    (result,) = job([line], "--max-tokens=200", "--seed=1").results
    assert json.loads(text_of(result)) == {"a": None, "b": None}


def test_an_empty_cell_leaves_the_commands_option(job):
    ending = job([{"prompt": "a", "messages": "", "seed": ""}, {"prompt": "a"}], *SAMPLED)
    assert len(set(map(text_of, ending.results))) == 1


def test_azures_routes_run(job):
    bodies = {"chat/completions": {"messages": WHY}, "completions": {"prompt": "a"}}
    bodies["responses"] = {"input": "a"}
    ending = job([{"url": f"/{url}", "body": body} for url, body in bodies.items()], *SAMPLED)
    assert [result["error"] for result in ending.results] == [None] * 3


def test_the_keys_that_were_not_used_are_named(job):
    lines = [
        {"id": 1, "prompt": "a", "max_token": 1, "gap": None},
        {"custom_id": "b", "url": "/v1/chat/completions", "seed": 1, "body": {"messages": WHY}},
        {"body": {"messages": WHY, "temprature": 0}},
        {"prompt": "a", "long": "x" * 20_000},
    ]
    named = "'max_token' (line 1), 'seed' (line 2), 'temprature' (line 3), 'long' (line 4)"
    assert f"not used: {named}\n" in job(lines, *SAMPLED).said


def test_the_columns_that_were_not_used_are_named(job):
    ending = job(["id,prompt,max_tokens", "1,a,2"], *SAMPLED, name="in.csv")
    assert "not used: 'max_tokens' (line 1)\n" in ending.said


def test_minus_one_is_no_limit_for_a_raw_prompt(job):
    flags = ("--raw", "--context=40", "--ignore-eos", *SAMPLED)
    (result,) = job([{"prompt": "Why?", "max_tokens": -1}], *flags).results
    assert result["response"]["body"]["usage"]["total_tokens"] == 40
