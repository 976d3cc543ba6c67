"""The real configs, over tensors of the real names and shapes in files that are all holes.

OUZEL_PUBLISHED names a folder that holds each release's config.json as NAME.config.json.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from ouzel.formats import open_checkpoint
from ouzel.models import record_model
from tests.families import FAMILIES, folders, mlx_folders
from tests.families.shards import Entry, write_shards

pytestmark = pytest.mark.slow

RELEASES = {
    "gemma-4-26B-A4B-it": "gemma4-moe",
    "gemma-4-31B-it": "gemma4-dense",
    "Qwen3.5-27B": "qwen3_5-dense",
    "Qwen3.5-35B-A3B": "qwen3_5-moe",
    "Qwen3.5-122B-A10B": "qwen3_5-moe",
    "Qwen3.5-397B-A17B": "qwen3_5-moe",
    "Qwen3.6-35B-A3B": "qwen3_5-moe",
}


def published_config(release):
    path = Path(os.environ.get("OUZEL_PUBLISHED", "/nonexistent"), f"{release}.config.json")
    if not path.exists():
        pytest.skip(f"OUZEL_PUBLISHED does not name a folder that holds {path.name}")
    return json.loads(path.read_text())


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # a tool that copied it would write hundreds of gigabytes


def assert_is_accepted(folder, text_config):
    recorded = record_model(open_checkpoint(folder))
    assert recorded.program.vocabulary == text_config["vocab_size"]
    assert recorded.longest_context == text_config["max_position_embeddings"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_published_folder_is_accepted(folder, release):
    config = published_config(release)
    shapes = folders.published_shapes(FAMILIES[RELEASES[release]], config)
    folders.write_config(folder, config)
    write_shards(folder, {name: Entry("BF16", shape) for name, shape in shapes.items()}, count=14)
    assert_is_accepted(folder, config["text_config"])


@pytest.mark.parametrize("release", RELEASES)
def test_its_conversion_to_mlx_is_accepted(folder, release):
    config, entries = mlx_folders.quantized_release(published_config(release))
    folders.write_config(folder, config)
    write_shards(folder, entries, count=46, odd=True, writer="mlx")
    assert_is_accepted(folder, config["text_config"])
