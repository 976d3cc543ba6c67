"""Towers and templates as they are published: their sizes, their files and their prompts."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import ouzel
from ouzel.formats import open_checkpoint
from ouzel.images.source import Size
from ouzel.llm.encoder import Encoder
from ouzel.llm.request import Request
from ouzel.models.towers.finding import TowerFinder
from tests.families import FAMILIES, folders
from tests.families.checks import assert_within_rounding
from tests.families.mlx_folders import require_mlx
from tests.families.published import RELEASES
from tests.families.shards import Entry, read_shards, write_shards
from tests.images import seeing
from tests.images.pictures import asking, noise, recorded_logits
from tests.models.test_published import published_config

PICTURE = noise(50, 40)
TEMPLATES = {
    "gemma4": ("OUZEL_PEER", "llama.cpp/models/templates/google-gemma-4-31B-it.jinja"),
    "qwen3_5": ("OUZEL_PUBLISHED", "Qwen3.6.jinja"),
}


def logits_of(path):
    with ouzel.load(path, image_tokens=20) as model, recorded_logits() as rows:
        model.chat([asking(PICTURE, "What is it?")], max_tokens=1)
    return rows[0]


def test_sizes_are_those_of_transformers(folder_of):
    from transformers.models.gemma4.image_processing_pil_gemma4 import (
        get_aspect_ratio_preserving_size,
    )
    from transformers.models.idefics3.image_processing_pil_idefics3 import (
        Idefics3ImageProcessorPil,
    )
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

    towers = {}
    for name, (patch_size, side) in {
        "gemma4": (16, 0),
        "qwen3_5": (16, 0),
        "smolvlm": (16, 16),
    }.items():
        with ouzel.load(folder_of(name)) as model:
            towers[name] = tower = model._inputs.vision.finder.find()
        tower.patch_size, tower._side, tower._longest_side = patch_size, side, 3000
    smol = Idefics3ImageProcessorPil(
        size={"longest_edge": 2048}, max_image_size={"longest_edge": 512}
    )

    random = np.random.default_rng(0)
    sizes = np.exp(random.uniform(np.log(45), np.log(8000), (2000, 2))).astype(int).tolist()
    for width, height in [*sizes, (4032, 3024), (1920, 1080), (1024, 1024), (48, 48)]:
        ours = {name: tower.tile(Size(width, height), None) for name, tower in towers.items()}
        assert ours["gemma4"].view[::-1] == get_aspect_ratio_preserving_size(
            height, width, 16, 2520, 3
        )
        assert ours["qwen3_5"].view[::-1] == smart_resize(height, width, 32, 64 << 10, 1024 << 10)
        count, rows, columns = smol.get_number_of_image_patches(height, width, {})
        assert ours["smolvlm"].view_count == count
        assert ours["smolvlm"].sizes[-1] == (512 * columns, 512 * rows)


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_published_template_writes_the_prompt_of_transformers(folder_of, name):
    import transformers

    variable, file = TEMPLATES[name]
    if not (path := Path(os.environ.get(variable, "/nonexistent"), file)).exists():
        pytest.skip(f"{variable} does not name a folder with {file}")
    messages = [
        asking(" Before ", PICTURE, " between\n", PICTURE),
        {"role": "assistant", "content": "Two."},
        asking(PICTURE, "And this? "),
    ]
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder_of(name))
    expected = tokenizer.apply_chat_template(
        messages, chat_template=path.read_text(), add_generation_prompt=True, tokenize=False
    )
    call = {"id": "1", "function": {"name": "screenshot", "arguments": {}}}
    loop = [
        {"role": "user", "content": "Look."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        asking("Taken: ", PICTURE, role="tool") | {"tool_call_id": "1"},
    ]
    with ouzel.load(folder_of(name), chat_template=path, image_tokens=1) as model:
        written, looped = (model.prepare(Request(messages=one)) for one in (messages, loop))
        image = "".join(seeing.MODELS[name].tokens)
        expected = expected.replace(seeing.MODELS[name].in_template, image)
        assert model.tokenizer.decode(written.tokens) == expected
        assert f"Taken: {image}" in model.tokenizer.decode(looped.tokens)
    assert (len(written.images), len(looped.images)) == (3, 1)


@pytest.mark.slow
@pytest.mark.parametrize("release", ["gemma-4-26B-A4B-it", "Qwen3.6-35B-A3B", "Qwen3.8-Flash-Next"])
def test_a_released_config_is_followed(release, tmp_path):
    """Its tensors have the real names and shapes, in files that are all holes."""
    config = published_config(release)
    tensors = folders.released_tensors(FAMILIES[RELEASES[release]], config, hollow=True)
    folders.write_config(tmp_path, config)
    write_shards(tmp_path, folders.entries({n: t for n, t in tensors.items() if "vis" in n}))
    width, tokens = config["text_config"]["hidden_size"], ["<|image|>", "<|image_pad|>"]
    encoder = Encoder(TowerFinder(open_checkpoint(tmp_path), width, tokens).find(), threads=1)
    tiling = encoder.tower.tile(Size(4032, 3024), None)
    nbytes = encoder.working_bytes(tiling.grid)
    print(f"{release}: {tiling.tokens} tokens, {nbytes >> 20} of {encoder.weight_bytes >> 20} MiB")
    assert tiling.tokens == (266 if "gemma" in release else 972)
    assert nbytes < 300 << 20 < 800 << 20 < encoder.weight_bytes
    shutil.rmtree(tmp_path)


@pytest.mark.slow
def test_a_projection_that_mlx_has_quantized_runs(folder_of, tmp_path):
    mx, module = require_mlx(), "model.embed_vision.embedding_projection"
    folder = shutil.copytree(folder_of("gemma4"), tmp_path / "quantized")
    entries = read_shards(folder)
    _, shape, data, _ = entries[f"{module}.weight"]
    planes = mx.quantize(mx.array(np.frombuffer(data, "f4").reshape(shape)), 32, 8)
    for name, dtype, plane in zip(
        ("weight", "scales", "biases"), ("U32", "F32", "F32"), planes, strict=True
    ):
        entries[f"{module}.{name}"] = Entry(dtype, plane.shape, np.array(plane).tobytes())
    write_shards(folder, entries)
    settings = {"bits": 4, "group_size": 64, module: {"bits": 8, "group_size": 32}}
    folders.write_config(folder, folders.read_config(folder) | {"quantization": settings})
    assert_within_rounding(logits_of(folder), logits_of(folder_of("gemma4")))


@pytest.mark.slow
def test_the_mmproj_file_that_belongs_to_the_model_is_found(folder_of, peer, tmp_path, caplog):
    def convert(name):
        source = shutil.copytree(folder_of(name), tmp_path / name / "source")
        return seeing.write_gguf(peer, source, name)

    def used(path):
        caplog.clear()
        with caplog.at_level("INFO"), ouzel.load(path) as model:
            assert "vision tower" not in caplog.text
            return model.reads_images and Path(caplog.messages[-1]).name

    path, foreign = convert("qwen3_5"), convert("gemma4").with_name("mmproj-F32.gguf")
    own = path.with_name("mmproj-F32.gguf").rename(tmp_path / "own")
    shutil.copy(foreign, path.with_name("mmproj-tiny-F16.gguf"))
    with ouzel.load(path) as model:
        with pytest.raises(ouzel.RequestError, match="download the mmproj file"):
            model.chat([asking(PICTURE)])
        shutil.copy(own, path.with_name("mmproj-F32.gguf"))
        assert model.chat([asking(PICTURE)], max_tokens=1).finish_reason

    other = path.with_name("mmproj-F32.gguf").rename(path.with_name("mmproj-other-F32.gguf"))
    assert used(path) == other.name
    assert f"{other.name} is not named like {path.name}" in caplog.text
    shutil.copy(own, path.with_name("mmproj-F32.gguf"))
    assert (used(path), "not named like" in caplog.text) == ("mmproj-F32.gguf", False)
    blob = shutil.copy(path, tmp_path / f"sha256-{'0' * 64}")
    with ouzel.load(blob) as model, pytest.raises(ouzel.RequestError, match="from Ollama cannot"):
        model.chat([asking(PICTURE)])
    shutil.copy(own, path.with_name("tiny.mmproj-Q8_0.gguf"))
    assert used(path) == "tiny.mmproj-Q8_0.gguf"
    for folder, expected in (("UD-Q4_K_XL", "tiny.mmproj-Q8_0.gguf"), ("elsewhere", False)):
        path.with_name(folder).mkdir()
        assert used(shutil.copy(path, path.with_name(folder))) == expected
