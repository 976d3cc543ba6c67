"""Every architecture gives the CPU's bits with a GPU's help, in floats and quantized."""

import re
from dataclasses import replace
from zlib import crc32

import gguf
import numpy as np
import pytest

import ouzel
from ouzel.backends.samples import Samples
from ouzel.formats import WEIGHT_TYPES, open_checkpoint, read_floats
from ouzel.graph import nodes
from ouzel.models import record_model
from tests.families import FAMILIES, TOKENS, case, folders, mlx_folders
from tests.families.quantized import FP4_AND_FP8, MXFP4, write_quantized
from tests.offload.loads import SHORT, approve, counts_of

STEPS = [[70], [33, 5], [1, 1]]  # past every sliding window
BUDGETS = {"integers-in-place": {}, "integers-with-mirrors": {"tiles": 0, "slots": 2}}
TYPES = ("Q8_0", "Q4_0", "Q5_1", "MXFP4")


@pytest.fixture
def check(helpers):
    def check_checkpoint(checkpoint, *, is_helped=True):
        program = record_model(checkpoint).program
        for mode, pools in BUDGETS.items():
            logits, counts = helpers(mode).compare(program, STEPS, tokens=TOKENS, **pools)
            assert np.isfinite(logits).all()
            assert all(step.declined_tasks == 0 for step in counts)
            assert all(bool(step.gpu_tasks) == is_helped for step in counts)

    return check_checkpoint


def quantized(checkpoint, folder):
    """The same with its matrices in GGUF's types. Those that differ only in numbers are alike."""
    tensors, samples = dict(checkpoint.tensors), Samples(folder / "quantized")
    for name, tensor in checkpoint.tensors.items():
        is_float = tensor.type.name in ("F32", "BF16") and "bias" not in name
        if is_float and len(tensor.shape) > 1 and tensor.shape[-1] % 32 == 0:
            kind = TYPES[crc32(re.sub(r"\d", "", name).encode()) % len(TYPES)]
            data = gguf.quants.quantize(read_floats(tensor), gguf.GGMLQuantizationType[kind])
            tensors[name] = samples._store(data.tobytes(), WEIGHT_TYPES[kind], tensor.shape)
    assert tensors != checkpoint.tensors
    samples.save()
    return replace(checkpoint, tensors=tensors)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_the_attention_of_a_model_in_floats(check, tmp_path, name):
    """Attention with a bias by distance is left to the CPU."""
    checkpoint = open_checkpoint(folders.write_published(tmp_path, FAMILIES[name]))
    check(checkpoint, is_helped=not record_model(checkpoint).program.all(nodes.AttendRelative))


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_a_model_in_ggufs_types(check, tmp_path, name):
    family = FAMILIES[name]
    folder = folders.write_published(tmp_path / "tiny", family, **family.for_quantizing)
    check(quantized(open_checkpoint(folder), tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layout"), [("gpt_oss", MXFP4), ("deepseek_v4", FP4_AND_FP8)], ids=["mxfp4", "fp4"]
)
def test_a_release_that_comes_quantized(check, tmp_path, name, layout):
    family = FAMILIES[name]
    write_quantized(
        tmp_path / "stored", tmp_path / "decoded", family, **family.for_quantizing | layout
    )
    check(open_checkpoint(tmp_path / "stored"))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*mlx_folders.FAMILIES, *mlx_folders.OTHER_FAMILIES])
def test_a_model_from_mlx(check, tmp_path, name):
    mlx_folders.require_mlx()
    family = mlx_folders.OTHER_FAMILIES.get(name, FAMILIES[name])
    source, folder = mlx_folders.write_source(tmp_path / "source", family), tmp_path / "mlx"
    if name in mlx_folders.FAMILIES:
        mlx_folders.convert_mixed(source, folder)
    else:
        mlx_folders.convert(source, folder, q_bits=4, q_group_size=32)
    check(open_checkpoint(folder))


@pytest.mark.parametrize("path", [case("small_gguf", "small", True), case("mixed_gguf", "mixed")])
def test_a_gguf_file(check, request, path):
    check(open_checkpoint(request.getfixturevalue(path)))


@pytest.mark.slow
def test_drafts_from_the_models_own_head(vulkan_gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    approve()
    folder, answers = folders.write_published(tmp_path / "tiny", FAMILIES["qwen3_5-moe"]), []
    for device in ("cpu", "vulkan"):
        with ouzel.load(folder, device=device, speculate="head") as model:
            prompts = [TOKENS[:40], TOKENS[40:50]]
            answers.append([a.logprobs for a in model.batch(prompts, **SHORT | {"max_tokens": 9})])
            assert device == "cpu" or counts_of(model).gpu_tasks > 0
    assert answers[0] == answers[1]
