import json
import os
import signal
import subprocess
import sys

import gguf
import pytest

from ouzel.child import Child
from ouzel.cli import main
from ouzel.diagnostics.bench.measuring import Probe
from ouzel.llm.config import EngineConfig
from tests import tiny

SHORT = ("--prompt-tokens=20", "--warmup-tokens=3", "--decode-tokens=9", "--threads=1")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tiny.write_gguf(tmp_path_factory.mktemp("bench") / "tiny.gguf", ["F32"])


def test_figures_agree_with_the_file_and_each_process_keeps_its_budget(command, path):
    with Child(Probe, path, EngineConfig(threads=1, context=33, device="cpu")) as probe:
        tight = probe.call(Probe.smallest_budget) + (2 << 20)
    result = command("bench", path, *SHORT, "--memory=1GiB", f"--memory={tight}", "--json")
    report = json.loads(result.stdout)
    streamed, resident = report["runs"]
    assert (streamed["budget_bytes"], resident["budget_bytes"]) == (tight, 1 << 30)
    assert report["machine"]["ram_probe_bytes"] < streamed["peak_memory_bytes"] <= tight

    matrices = [tensor for tensor in gguf.GGUFReader(path).tensors if len(tensor.shape) > 1]
    touched = sum(t.n_bytes * (3 / 8 if "_exps" in t.name else 1) for t in matrices)
    for run in report["runs"]:
        decode = run["decode"]
        assert (run["prompt"]["tokens"], decode["tokens"]) == (20, 9)
        assert decode["weight_bytes_per_token"] == pytest.approx(touched, rel=0.01)  # norms
        assert 9 * sum(decode["seconds_per_token"].values()) == pytest.approx(decode["seconds"])
    assert streamed["decode"]["hit_rate"] < resident["decode"]["hit_rate"] == 1
    assert streamed["decode"]["disk_bytes_per_token"] > 0
    limit = report["machine"]["ram_bytes_per_second"] / touched
    assert resident["decode"]["limit_tokens_per_second"] == pytest.approx(limit, rel=0.01)


def test_minutes_give_intervals_and_a_verdict_within_100_columns(command, path):
    result = command("bench", path, *SHORT, "--minutes=0.003", "--memory=200MiB")
    assert "share of the limit" in result.stdout
    assert "throttle" in result.stdout.split("\n\n")[-1]
    assert max(map(len, result.stdout.splitlines())) <= 100


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--memory=1GiB", "--memory=1MiB"], "the smallest budget that works is --memory"),
        (["--memory=much"], "is not a size"),
        (["--decode-tokens=0"], "--decode-tokens must be"),
        (["--threads=0"], "threads must be"),
        (["--context=50"], "raise --context"),
        (["--minutes=nan"], "--minutes must be"),
        (["--minutes=1", "--memory=1G", "--memory=2G"], "only once"),
    ],
)
def test_an_error_is_one_line(path, flags, cause, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["ouzel", "bench", str(path), *flags])
    monkeypatch.setattr("logging.Logger.addHandler", lambda *_: None)
    monkeypatch.setattr("logging.Logger.setLevel", lambda *_: None)
    with pytest.raises(SystemExit, match=r"^[12]$"):
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_the_child_ends_with_the_command(path, name):
    words = [sys.executable, "-m", "ouzel", "bench", path, *SHORT, "--minutes=5"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("running"))
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(getattr(signal, name))
        _, rest = process.communicate(timeout=20)  # the child holds this pipe while it lives
    assert (rest.strip(), process.returncode) == ("", 130 if name == "SIGINT" else -9)
