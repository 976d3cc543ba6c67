"""The real model with a GPU's help: its bits, and its memory."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ouzel
from benchmarks import footprint
from ouzel.backends.offload.device import CHECK_BYTES
from ouzel.formats import open_checkpoint
from ouzel.models import record_model
from tests.conftest import HAS_REAL_GPU
from tests.driving import assert_same_bits
from tests.offload.faulty import Fault
from tests.offload.loads import approve, counts_of

pytestmark = pytest.mark.slow

TEXT = "A dipper walks along the bed of a stream, and finds its food under the stones there. "


def logits_of(path, tokens, device, memory="4GiB"):
    with ouzel.load(path, device=device, memory=memory, threads=1) as model:
        logits = model.logits(model.chat_tokenizer.encode(20 * TEXT)[:tokens])
        return logits, device != "cpu" and counts_of(model)


@pytest.fixture
def with_tables(peer, tmp_path):
    """Some matrices in types that look their weights up. All of them would take minutes."""
    types = {"0.attn_.*": "IQ3_S", "0.ffn_down_exps": "IQ3_S", "1.ffn_up_exps": "IQ4_XS"}
    types |= {"2.attn_.*": "Q4_K", "2.ffn_down_exps": "Q2_K"}
    command = [peer / "bin/llama-quantize", "--allow-requantize"]
    for name, kind in types.items():
        command += ["--tensor-type", rf"blk\.{name}={kind}"]
    path = tmp_path / "granite.gguf"
    subprocess.run([*command, peer / "granite-Q4_0.gguf", path, "Q4_0"], check=True)
    assert {*types.values()} < {one.type.name for one in open_checkpoint(path).tensors.values()}
    yield path
    path.unlink()


def test_the_gpu_alone_gives_the_cpus_bits(vulkan_gpu, with_tables):
    logits, counts = logits_of(with_tables, 4, "vulkan")
    assert_same_bits(logits, logits_of(with_tables, 4, "cpu")[0])
    assert counts.gpu_tasks > counts.claimed_tasks == counts.declined_tasks == 0


def test_next_to_none_of_a_real_texts_attention_is_declined(helpers, peer):
    """The lane is too small for any product."""
    helper, path = helpers("integers-in-place"), peer / "granite-Q4_0.gguf"
    with ouzel.load(path, device="cpu", memory="8GiB", threads=1) as model:
        tokens = model.chat_tokenizer.encode(Path(argparse.__file__).read_text()[:9000])
    program, offload = record_model(open_checkpoint(path)).program, helper.start(200_000)
    _, (counts,) = helper.compare(
        program, [[500], [32]], offload=offload, unhelped=1, tokens=tokens
    )
    assert counts.gpu_tasks > 100 * counts.declined_tasks


@pytest.mark.parametrize(
    ("without", "budgets"),
    [("", [CHECK_BYTES, "4GiB"]), ("unified-memory", ["640MiB"])],
    ids=["in-place", "with-mirrors"],
)
def test_both_together_give_them_at_every_budget(
    vulkan_gpu, peer, smallest_budget, monkeypatch, without, budgets
):
    monkeypatch.setenv("OUZEL_GPU_WITHOUT", without)
    path = peer / "granite-Q4_0.gguf"
    expected, _ = logits_of(path, 130, "cpu")
    for memory in budgets:
        logits, counts = logits_of(path, 130, "vulkan", memory)
        assert_same_bits(logits, expected)
        assert counts.gpu_tasks > 0
        assert bool(counts.uploaded_bytes) == bool(without) or HAS_REAL_GPU


@pytest.mark.parametrize("fault", [Fault.LOSS, Fault.CORRUPTION], ids=lambda fault: fault.name)
def test_the_gpu_fails_in_a_later_layer(faulty, peer, smallest_budget, fault):
    path = peer / "granite-Q4_0.gguf"
    approve()
    faulty.fail(fault, after=60)
    logits, counts = logits_of(path, 130, "vulkan", CHECK_BYTES)
    assert counts is None
    assert_same_bits(logits, logits_of(path, 130, "cpu")[0])
    faulty.assert_all_is_freed()


@pytest.mark.skipif(sys.platform != "linux", reason="the footprint is measured through /proc")
def test_the_check_and_a_prompt_stay_in_the_smallest_budget(
    vulkan_gpu, peer, command, monkeypatch, tmp_path
):
    """The driver has compiled nothing yet."""
    for name in ("XDG_CACHE_HOME", "MESA_SHADER_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("OUZEL_GPU_WITHOUT")
    path = peer / "granite-Q4_0.gguf"
    run = ["run", path, 6 * TEXT, "--device=vulkan", "--max-tokens=2", "--threads=1", "--memory"]
    budget = re.search(r"--memory (\d+MiB)", command(*run, "100MiB").stderr)[1]
    measure = [sys.executable, footprint.__file__, "--model", path, "--budget", budget, "--"]
    result = subprocess.run(
        [*measure, sys.executable, "-m", "ouzel", *run, budget],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stderr.splitlines()[-1])["inside_budget"]
    assert [*tmp_path.glob("ouzel/gpus/*.json")]
