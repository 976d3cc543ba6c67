"""The real configs, over tensors of the real names, types and shapes in files that are all holes.

OUZEL_PUBLISHED names a folder that holds each release's config.json as NAME.config.json.
"""

import os
import shutil
from pathlib import Path

import pytest

from benchmarks.families.models import MODELS
from ouzel.formats import open_checkpoint
from ouzel.models import record_model
from tests.families import FAMILIES, folders, mlx_folders
from tests.families.family import text_config_of
from tests.families.published import RELEASES, SUFFIX, read_release
from tests.families.quantized import hollow_entries
from tests.families.shards import write_shards

pytestmark = pytest.mark.slow

PUBLISHED = Path(os.environ.get("OUZEL_PUBLISHED", "/nonexistent"))


def published_config(release):
    try:
        return read_release(PUBLISHED, release)
    except FileNotFoundError:
        pytest.skip(f"OUZEL_PUBLISHED does not name a folder that holds {release}{SUFFIX}")


@pytest.fixture
def folder(tmp_path, caplog):
    yield tmp_path
    shutil.rmtree(tmp_path)  # a tool that copied it would write hundreds of gigabytes
    assert caplog.get_records("call") == []  # every key is known


def assert_is_accepted(folder, config):
    recorded, text_config = record_model(open_checkpoint(folder)), text_config_of(config)
    vocabulary = text_config.get("unpadded_vocab_size") or text_config["vocab_size"]
    context = text_config.get("model_max_length") or text_config["max_position_embeddings"]
    assert (recorded.program.vocabulary, recorded.longest_context) == (vocabulary, context)


def test_no_config_is_left_out():
    releases = {path.name.removesuffix(SUFFIX) for path in PUBLISHED.glob(f"*{SUFFIX}")}
    if not releases:
        pytest.skip("OUZEL_PUBLISHED does not name a folder that holds configs")
    assert releases <= set(RELEASES)


@pytest.mark.parametrize("release", RELEASES)
def test_a_published_folder_is_accepted(folder, release):
    config = published_config(release)
    folders.write_config(folder, config)
    write_shards(folder, hollow_entries(FAMILIES[RELEASES[release]], config), count=14)
    assert_is_accepted(folder, config)


@pytest.mark.parametrize("model", [m for m in MODELS if m.name in RELEASES], ids=lambda m: m.name)
def test_the_few_layers_of_a_twin_are_accepted(folder, model):
    config = model.cut(published_config(model.name))
    folders.write_config(folder, config)
    write_shards(folder, hollow_entries(model.family, config))
    assert_is_accepted(folder, config)


@pytest.mark.parametrize(
    "release", [release for release, family in RELEASES.items() if family in mlx_folders.FAMILIES]
)
def test_its_conversion_to_mlx_is_accepted(folder, release):
    config, entries = mlx_folders.quantized_release(published_config(release))
    folders.write_config(folder, config)
    write_shards(folder, entries, count=46, odd=True, writer="mlx")
    assert_is_accepted(folder, config)
