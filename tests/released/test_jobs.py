"""Batch jobs that the first release stopped midway."""

import json
import re
import shutil
from hashlib import sha256

import pytest

from tests.released.using import FILES

SAMPLED = ("--temperature=3", "--seed=5", "--ignore-eos")


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def body_of(result):
    return result["response"]["body"]


class Job:
    def __init__(self, command, folder, model):
        self._command, self._model = command, model
        (self._input,), (job_file,) = folder.glob("in.*"), folder.glob("out.*.job")
        self.output = job_file.with_suffix("")
        self.written = read_lines(self.output)
        self.finished_early = read_lines(job_file)[1:]

    def run(self, *flags):
        self._command("batch", self._model, self._input, "-o", self.output, *flags)
        return read_lines(self.output)


@pytest.fixture
def restore(printed_by, tmp_path):
    def copy(name, model):
        shutil.copytree(FILES / "jobs" / name, tmp_path, dirs_exist_ok=True)
        if model.is_file():  # its bytes follow NumPy's version, so digest them as that release did
            digest = sha256(sha256(b"%d" % model.stat().st_size + model.read_bytes()).digest())
            path = tmp_path / "out.jsonl.job"
            old = b'(?<="model":")[0-9a-f]{64}'
            path.write_bytes(re.sub(old, digest.hexdigest().encode(), path.read_bytes()))
        return Job(printed_by, tmp_path, model)

    return copy


def test_a_job_goes_on_whole_and_its_errors_and_cut_answers_run_again(restore, thin_gguf):
    job = restore("lines", thin_gguf)
    results = job.run("--max-tokens=2", *SAMPLED)
    assert [result["custom_id"] for result in results] == [*"abcdef"]
    assert (len(job.written), len(job.finished_early)) == (3, 4)
    assert [results[at] for at in (0, 4, 5)] == [job.written[0], *job.finished_early[2:]]
    longer = job.run("--max-tokens=4", *SAMPLED)
    assert [body_of(one)["usage"]["completion_tokens"] for one in longer] == [4, 4, 3, 400, 4, 4]


def test_a_job_goes_on_with_the_options_that_shaped_its_answers(restore, fixed_folder, tmp_path):
    job = restore("options", fixed_folder)
    results = job.run(
        f"--schema={tmp_path / 'schema.json'}", "--template=Is {word} French?", "--encoding=cp1252",
        "--kv-type=float32", "--system=Be brief.", "--no-think", "--max-tokens=60",
        "--temperature=0.5", "--top-k=40", "--top-p=0.9", "--min-p=0.01", "--seed=5",
        "--repetition-penalty=1.1", "--presence-penalty=0.2", "--stop=END", "--stop=FIN",
    )  # fmt: skip
    assert ([result["custom_id"] for result in results], results[:2]) == ([*"abcd"], job.written)
    old, _, new, _ = map(body_of, results)
    assert new["usage"]["prompt_tokens"] == old["usage"]["prompt_tokens"]  # café, and über
    assert json.loads(new["choices"][0]["message"]["content"]) in ("yes", "no")


def test_a_job_of_labels_goes_on_up_to_a_limit_in_lines_of_the_same_form(restore, fixed_folder):
    job = restore("labels", fixed_folder)
    old, other, new = job.run("--raw", "--choices=good,bad", "--limit=3")
    assert ([old, other], new["custom_id"]) == (job.written, "c")
    for part in (dict, body_of, lambda result: result["probabilities"]):
        assert part(old).keys() <= part(new).keys()


def test_a_job_named_csv_stays_json_lines_and_its_input_may_grow(restore, fixed_folder, tmp_path):
    job, flags = restore("named-csv", fixed_folder), ("--template={text}", "--choices=good,bad")
    for id in "de":
        with (tmp_path / "in.csv").open("a") as file:
            file.write(f"{id},More.\n")
        results = job.run(*flags)
    assert ([result["custom_id"] for result in results], results[:2]) == ([*"abcde"], job.written)


def test_a_row_that_was_left_out_is_put_in_its_place(restore, thin_gguf):
    job = restore("words", thin_gguf)
    results = job.run("--template={word}", "--max-tokens=2", *SAMPLED)
    assert [(one["id"], one["custom_id"], one["error"]) for one in results] == [
        (f"batch_req_{n}", f"line-{n + 1}", None) for n in range(1, 5)
    ]
    assert [*map(body_of, results[::2])] == [*map(body_of, job.written)]


def test_a_row_that_was_cut_at_a_comma_runs_again(restore, thin_gguf):
    job = restore("commas", thin_gguf)
    *_, redone, kept = map(body_of, job.run("--header=1", "--max-tokens=2", *SAMPLED))
    assert kept == body_of(job.written[1])
    cut_tokens = body_of(job.written[0])["usage"]["prompt_tokens"]
    assert redone["usage"]["prompt_tokens"] == cut_tokens + len(", old friend")
