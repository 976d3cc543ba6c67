"""Disks and file systems that misbehave."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ouzel
from benchmarks.memory import measure
from tests import tiny
from tests.driving import assert_same_bits

pytestmark = pytest.mark.real_machine
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD and /proc")

GENERATE = ("--device=cpu", "--max-tokens=12", "--ignore-eos", "--seed=1")
GENERATE_MORE = ("--device=cpu", "--raw", "--max-tokens=100", "--ignore-eos", "--seed=1")


@pytest.fixture(scope="module")
def faulty_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faulty_disk.so"
    source = Path(__file__).with_name("faulty_disk.cpp")
    subprocess.run(["c++", "-std=c++20", "-shared", "-fPIC", source, "-o", library], check=True)
    return lambda fault, file="big-", after=0: {
        "LD_PRELOAD": str(library), "FAULT": fault, "FAULT_FILE": file, "FAULT_AFTER": str(after),
    }  # fmt: skip


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    """160 MB in three parts: more than the process takes at its smallest budget."""
    path = tmp_path_factory.mktemp("big") / "big.gguf"
    return tiny.write_gguf(path, ["F32"], layers=6, experts=32, split=22)


@pytest.fixture(scope="module")
def budget(big, command):
    return re.search(r"--memory (\w+)", command("run", big, "hi", "--memory=1MiB").stderr)[1]


@pytest.fixture(scope="module")
def expected(big, forked_command):
    return json.loads(forked_command("run", big, "hi", "--json", *GENERATE).stdout)["tokens"]


@on_linux
@pytest.mark.parametrize(
    ("fault", "file", "notices"),
    [
        ("open", "big-", 1),
        ("read", "big-", 1),
        ("open", "big-00002", 1),
        ("read", "big-00003", 1),
        ("short", "big-", 1),  # direct reads cannot go on from the middle of a block
        ("interrupt", "big-", 0),
    ],
)
def test_awkward_reads_give_the_same_answer(
    big, budget, expected, command, faulty_disk, fault, file, notices
):
    options = (f"--memory={budget}", "--json", *GENERATE)
    result = command("run", big, "hi", *options, env=faulty_disk(fault, file))
    assert json.loads(result.stdout)["tokens"] == expected
    lines = [line for line in result.stderr.splitlines() if "direct I/O" in line]
    assert [file in line for line in lines] == [True] * notices


@on_linux
@pytest.mark.parametrize("fault", ["none", "open", "read"])
@pytest.mark.parametrize("spare_mib", [0, 60])
def test_the_budget_holds_with_the_page_cache_counted_and_nothing_is_written(
    big, budget, faulty_disk, monkeypatch, fault, spare_mib
):
    if subprocess.check_output(["stat", "-fc%T", big]).strip() == b"tmpfs":
        pytest.skip("the temporary folder is itself in memory")
    for name, value in faulty_disk(fault).items():
        monkeypatch.setenv(name, value)
    size = f"{int(budget.removesuffix('MiB')) + spare_mib}MiB"
    report = measure(big.parent, size, "0123456789" * (50 + 5 * spare_mib), *GENERATE)
    assert report["inside_budget"], report
    assert report["written_bytes"] == 0
    assert report["decode_disk_bytes"] > 0
    assert report["read_bytes"] >= report["prompt_disk_bytes"] + report["decode_disk_bytes"] - 2**16


@pytest.fixture(scope="module")
def right_text(big, budget, command):
    return command("run", big, "hi", f"--memory={budget}", *GENERATE_MORE).stdout


@on_linux
@pytest.mark.parametrize("after", [0, 900])
def test_a_read_error_is_one_line_after_only_right_text(
    big, budget, command, faulty_disk, right_text, after
):
    options = (f"--memory={budget}", *GENERATE_MORE)
    result = command("run", big, "hi", *options, env=faulty_disk("error", after=after))
    assert result.returncode == 1
    failure = result.stderr.removeprefix("chat format: generic\n")
    assert re.fullmatch(r"error: cannot read .*big-.*: Input/output error; .*\n", failure)
    assert bool(result.stdout) == bool(after)
    assert right_text.startswith(result.stdout.rstrip("\n"))


@on_linux
def test_a_thread_that_cannot_start_is_one_line(mixed_gguf, command, faulty_disk):
    result = command("run", mixed_gguf, "hi", "--memory=1GiB", env=faulty_disk("threads"))
    assert result.returncode == 1
    assert re.fullmatch(r"error: the system refuses threads .*\n", result.stderr)


@on_linux
def test_a_model_may_have_more_files_than_the_soft_limit_but_not_the_hard_one(tmp_path):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], layers=4, split=1)
    assert len(list(tmp_path.iterdir())) > 32

    def run(limit):
        command = (sys.executable, "-m", "ouzel", "run", path, "hi", *GENERATE)
        shell = ("sh", "-c", f'ulimit {limit} && exec "$@"', "sh")
        return subprocess.run([*shell, *command], capture_output=True, text=True, errors="replace")

    assert run("-Sn 32").returncode == 0
    assert re.fullmatch(r"error: cannot read .*; raise `ulimit -n`\n", run("-n 32").stderr)


@pytest.mark.parametrize("missing_bytes", [1, 5000, 3_000_000])
def test_a_file_that_shrinks_in_mid_answer_raises_until_the_model_is_loaded_again(
    tmp_path, smallest_budget, missing_bytes
):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["F32"], experts=3)  # every expert is picked
    contents, prompt = path.read_bytes(), tiny.random_tokens(40)
    options = {"max_tokens": 20, "ignore_eos": True, "seed": 1}
    with ouzel.load(path, memory=smallest_budget(path)) as model:
        answer, logits = model.generate(prompt, **options), model.logits(prompt)
        stream = model.stream(prompt, **options)
        tokens = [next(stream).token for _ in range(5)]
        os.truncate(path, len(contents) - missing_bytes)
        with pytest.raises(ouzel.ReadError, match=r"tiny\.gguf was changed"):
            tokens.extend(piece.token for piece in stream)
        assert tokens == answer.tokens[: len(tokens)]
        path.write_bytes(contents)
        with pytest.raises(ouzel.ReadError, match="load the model again"):
            model.logits(prompt)

    with ouzel.load(path, memory=smallest_budget(path)) as model:
        assert model.generate(prompt, **options).tokens == answer.tokens
        assert_same_bits(model.logits(prompt), logits)
