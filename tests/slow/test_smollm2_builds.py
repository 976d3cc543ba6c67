"""Quantized builds of a real model are as near to transformers as in their own engines.

`pytest -s` shows the figures: the mean KL divergence from transformers in float32.
"""

import shutil
import subprocess

import pytest

import ouzel
from benchmarks.accuracy import TARGET_RATIO
from benchmarks.granite import SAMPLE
from benchmarks.logits import divergence, peer_logits
from ouzel.formats import open_checkpoint
from ouzel.hub import locate
from tests import tiny
from tests.families import compressed, folders, llama_cpp, mlx_folders

pytestmark = pytest.mark.slow

NAME = "smollm2-135m"
TOKENS = 256
MLX_TOKENS = 96  # it is slow on a CPU


@pytest.fixture(scope="module")
def theirs():
    import torch
    import transformers

    ids = transformers.PreTrainedTokenizerFast.from_pretrained(locate(NAME)).encode(SAMPLE)[:TOKENS]
    model = transformers.AutoModelForCausalLM.from_pretrained(locate(NAME), dtype=torch.float32)
    return ids, tiny.transformers_logits(model, ids)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "model"
    shutil.rmtree(tmp_path)


def convert(peer, source, path):
    converter = [peer / "venv/bin/python", peer / "llama.cpp/convert_hf_to_gguf.py"]
    options = ["--outtype=bf16", f"--outfile={path}"]
    subprocess.run([*converter, source, *options], check=True, capture_output=True)
    return path


def check(path, type_name, ids, expected, own_logits):
    assert type_name in {tensor.type.name for tensor in open_checkpoint(path).tensors.values()}
    with ouzel.load(path) as model:
        ours = divergence(expected, model.logits(ids))
    own = min(divergence(expected, logits) for logits in own_logits)
    print(f"\n{type_name}: ouzel {ours:.4f}, its own engine {own:.4f}, ratio {ours / own:.3f}")
    assert ours <= TARGET_RATIO * own


def test_q2_0(peer, theirs, folder):
    """Plain rounding to this type ruins the model, so this catches only gross errors."""
    path = llama_cpp.quantize(
        peer, convert(peer, locate(NAME), folder.with_suffix(".gguf")), "Q2_0"
    )
    check(path, "Q2_0", *theirs, peer_logits(peer, path, theirs[0]))


def test_nvfp4_as_a_folder_and_as_gguf(peer, theirs, folder):
    from safetensors.torch import load_file, save_file

    shutil.copytree(locate(NAME), folder, ignore=shutil.ignore_patterns("*.safetensors"))
    tensors = load_file(locate(NAME) / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        parts, _ = compressed.compress(tensors.pop(name), "nvfp4")
        tensors |= {name.removesuffix("weight") + end: part for end, part in parts.items()}
    save_file(tensors, folder / "model.safetensors")
    settings = {"quantization_config": compressed.settings("nvfp4")}
    folders.write_config(folder, folders.read_config(folder) | settings)

    path = convert(peer, folder, folder.with_suffix(".gguf"))
    own_logits = peer_logits(peer, path, theirs[0])
    check(path, "NVFP4", *theirs, own_logits)
    check(folder, "FP4_16", *theirs, own_logits)


@pytest.mark.parametrize("type_name", ["AFFINE2", "AFFINE3", "AFFINE5", "AFFINE6", "FP4"])
def test_mlx(theirs, folder, type_name):
    options = {"q_mode": "mxfp4"} if type_name == "FP4" else {"q_bits": int(type_name[-1])}
    mlx_folders.convert(locate(NAME), folder, **options)
    ids, expected = (part[:MLX_TOKENS] for part in theirs)
    check(folder, type_name, ids, expected, [mlx_folders.mlx_logits(folder, ids)])
