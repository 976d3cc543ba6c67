"""A whole model in block-scaled FP8, laid out as Qwen publishes it."""

import json
import math
import re
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import ouzel
from ouzel.backends.cpu import DEVICE
from ouzel.formats import open_checkpoint
from ouzel.llm.config import EngineConfig
from ouzel.llm.weightless import WeightlessModel
from tests.cli.test_plan import plan
from tests.driving import assert_close, assert_same_bits
from tests.families import FAMILIES, TOKENS, folders
from tests.families.checks import (
    FLOAT32_ERROR,
    assert_matches,
    assert_same_bits_however_computed,
    drive,
)
from tests.hub.mock import standing_in

pytestmark = pytest.mark.slow

SETTINGS = {
    "quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128],
    "weight_per_tensor": False, "act_per_tensor": False,
}  # fmt: skip
QUANTIZED = re.compile(r"(?!model\.visual).*(_proj|_qkv|_z)(\.weight)?")
CODES, SCALES = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))


def quantize(tensors):
    """By transformers, which takes whole blocks. Ragged ones are padded for it, and cut again."""
    from transformers import FineGrainedFP8Config
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
    from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

    quantizer = FineGrainedFP8HfQuantizer(FineGrainedFP8Config())
    stored, scales, decoded = dict(tensors), {}, dict(tensors)
    for name in filter(QUANTIZED.fullmatch, tensors):
        rows, columns = tensors[name].shape[-2:]
        padded = torch.nn.functional.pad(tensors[name], (0, -columns % 128, 0, -rows % 128))
        (_, codes), (scale_name, scale) = Fp8Quantize(quantizer).convert({name: padded}).items()
        values = Fp8Dequantize(quantizer)._dequantize_one(codes, scale)
        stored[name], decoded[name] = (
            t[..., :rows, :columns].contiguous() for t in (codes, values)
        )
        scales[scale_name] = scale
    return stored, scales, decoded


def one_by_one(tensors):
    """Each expert's matrices on their own."""
    for name, tensor in tensors.items():
        module, _, stack = name.rpartition(".")
        if not module.endswith(".experts"):
            yield name, tensor
            continue
        parts = ["gate", "up"] if stack == "gate_up_proj" else ["down"]
        for expert, matrix in enumerate(tensor):
            for part, rows in zip(parts, matrix.chunk(len(parts)), strict=True):
                yield f"{module}.{expert}.{part}_proj.weight", rows


def replace_weights(folder, shards):
    for path in folder.glob("*.safetensors"):
        path.unlink()
    for name, tensors in shards.items():
        save_file(tensors, folder / name, metadata={"format": "pt"})
    weight_map = {key: name for name, tensors in shards.items() for key in tensors}
    index = {"metadata": {}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


@pytest.fixture(scope="module", params=["stacked", "one by one"])
def written(request, tmp_path_factory):
    """The folder, with a shard of only scales, and transformers' logits for its decoded weights."""
    folder = tmp_path_factory.mktemp("fp8")
    sizes = {"hidden_size": 150, "moe_intermediate_size": 140, "num_experts_per_tok": 7}
    folders.write_published(folder, FAMILIES["qwen3_5-moe"], "float32", **sizes)
    tensors = {k: v for path in folder.glob("*.safetensors") for k, v in load_file(path).items()}
    stored, scales, decoded = quantize(
        tensors if request.param == "stacked" else dict(one_by_one(tensors))
    )
    assert any(".experts." in name for name in scales)

    replace_weights(folder, {CODES: decoded})
    with torch.no_grad():
        logits = folders.load_in_transformers(folder)(torch.tensor([TOKENS])).logits[0].numpy()
    replace_weights(folder, {CODES: stored, SCALES: scales})
    folders.write_config(folder, folders.read_config(folder) | {"quantization_config": SETTINGS})
    return folder, logits


def test_the_logits_are_those_of_the_decoded_weights(written):
    folder, expected = written
    assert_matches(folder, expected)
    assert_close(drive(folder, threads=None).logits(TOKENS), expected, FLOAT32_ERROR)


def test_the_bits_are_the_same_however_computed(written):
    assert_same_bits_however_computed(written[0])


def test_a_mirror_serves_the_scales_too(written, smallest_budget, tmp_path):
    folder, mirror = written[0], shutil.copytree(written[0], tmp_path / "mirror")
    with ouzel.load(folder) as model:
        expected = model.logits(TOKENS)
    options = {"context": 256, "mirror": mirror}
    with ouzel.load(folder, memory=smallest_budget(folder, **options), **options) as model:
        assert_same_bits(model.logits(TOKENS), expected)
    (mirror / SCALES).unlink()
    with pytest.raises(ouzel.ModelError, match=SCALES):
        ouzel.load(folder, **options)


def test_a_shard_of_only_scales_is_among_the_files_that_identify_the_model(written):
    settings = EngineConfig(memory=1 << 32, threads=1)
    files = WeightlessModel(lambda: open_checkpoint(written[0]), settings, DEVICE, math.inf).files
    assert {file.name for file in files} == {str(written[0] / name) for name in (CODES, SCALES)}


def test_it_is_planned_from_its_headers_as_from_its_files(written, tmp_path, monkeypatch):
    with standing_in(tmp_path, monkeypatch) as hub:
        hub.publish_folder(written[0])
        remote, local = plan("org/tiny"), plan(written[0])
    for key in ("trunk_bytes", "expert_bytes"):
        assert remote[key] == local[key] > 0
