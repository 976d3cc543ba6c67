"""lm-evaluation-harness scores Granite through the server, and with its transformers back end."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest

from benchmarks import granite
from benchmarks.serving.process import Server
from ouzel.hub import locate

pytestmark = pytest.mark.slow

VERSION = "0.4.13"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "no_proxy": "127.0.0.1"}
QUESTIONS = {  # model-labelled: the first choice is right
    "What is the capital of Norway?": ["Oslo", "Bergen", "Tromsø", "Stockholm"],
    "What do bees make?": ["Honey", "Silk thread", "Milk", "Paper money"],
    "What is 7 times 8?": ["56", "54", "63", "78"],
    "Which gas do plants take in?": ["Carbon dioxide", "Helium", "Neon", "Water gas"],
    "How do you greet in Japanese?": ["こんにちは", "Bonjour", "Привет", "🙂"],
    "Which keyword defines a function in Python?": ["def", "func", "fn", "define"],
    "Why does ice float?": ["It is less dense than water", "It is cold", "It is white", "Magic"],
    "Which bird dives in streams?": ["The dipper", "The ostrich", "The swift", "The hen"],
}


@pytest.fixture(scope="module")
def python():
    """An environment of its own, which sees this one's torch and transformers and changes none."""
    folder = Path.home() / ".cache" / "ouzel" / f"lm-eval-{VERSION}"
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    python, packages = Path(paths["scripts"], Path(sys.executable).name), Path(paths["purelib"])
    venv.create(folder, symlinks=os.name != "nt")
    (packages / "shared.pth").write_text(str(Path(np.__file__).parents[1]))
    if not (packages / "lm_eval").exists():
        command = [python, "-m", "pip", "install", "--no-compile", f"lm-eval[api,hf]=={VERSION}"]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            pytest.skip(f"pip could not install lm-eval: {result.stderr[-200:]}")
    return python


def write_task(folder):
    rows = [{"question": text, "choices": choices} for text, choices in QUESTIONS.items()]
    (folder / "quiz.json").write_text(json.dumps(rows))
    task = {
        "task": "quiz",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "quiz.json")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "Question: {{question}}\nAnswer:",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
        "metric_list": [{"metric": "acc"}],
    }
    (folder / "quiz.yaml").write_text(json.dumps(task))


def evaluate(python, folder, back_end, *options, **arguments):
    """Each choice's log-likelihood, [questions, choices], and whether it is the greedy answer."""
    command = [python, "-m", "lm_eval", "--tasks=quiz", f"--include_path={folder}", *options]
    command += ["--model", back_end, "--model_args", json.dumps(arguments)]
    command += ["--log_samples", "--output_path", folder / back_end]
    variables = os.environ | OFFLINE | {"HF_HOME": str(folder / "home")}
    result = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    [samples] = (folder / back_end).rglob("samples_*.jsonl")
    pairs = np.array([json.loads(line)["filtered_resps"] for line in samples.open("rb")])
    return pairs[..., 0].astype(float), pairs[..., 1].tolist()


def through_the_server(python, folder, model):
    with Server(model, "--memory=2GiB", "--kv-type=float32", "--threads=1") as server:
        arguments = {"model": "ouzel", "base_url": f"{server.url}/v1/completions"}
        return evaluate(python, folder, "local-completions", "--batch_size=16", **arguments)


def through_transformers(python, folder, model):
    """In float32 the weights take 5 GB, so most of them wait on disk."""
    arguments = {"pretrained": model, "dtype": "float32", "parallelize": True}
    arguments |= {"max_cpu_memory": "500MB", "offload_folder": "weights"}
    return evaluate(python, folder, "hf", "--batch_size=32", "--device=cpu", **arguments)


def test_the_log_likelihoods_are_those_of_its_transformers_back_end(python, tmp_path):
    write_task(tmp_path)
    model = str(locate(granite.HUB_ID))
    ours, our_greedy = through_the_server(python, tmp_path, model)
    theirs, their_greedy = through_transformers(python, tmp_path, model)
    print(f"{theirs.size} log-likelihoods differ by at most {np.abs(ours - theirs).max():.1e}")
    assert theirs.shape == (len(QUESTIONS), 4)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)  # both sum in float32, in other orders
    assert our_greedy == their_greedy
