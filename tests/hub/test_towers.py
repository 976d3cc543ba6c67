"""A GGUF model's mmproj file comes and goes with it."""

import json
import re

import gguf
import pytest
from click.testing import CliRunner

import ouzel
from ouzel.cli.entry import ouzel as command
from ouzel.hub import cache_folder, locate, pull
from ouzel.hub.removal import plan_removal
from ouzel.hub.towers import PROJECTORS
from ouzel.models.towers.tower import Tower
from tests.images import seeing
from tests.images.pictures import asking, noise


@pytest.fixture
def publish(hub, tmp_path):
    def add(*names, projector="gemma4v"):
        for name in names:
            writer = gguf.GGUFWriter(path := tmp_path / "header.gguf", "clip")
            writer.add_name(name)
            writer.add_string("clip.projector_type", projector)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.close()
            hub.files[name] = path.read_bytes().ljust(256, b"\0")

    return add


def towers_here():
    return [path.name for path in cache_folder().rglob("*mmproj*")]


def test_every_tower_that_runs_is_fetched():
    assert set(PROJECTORS) == {tower.PROJECTOR for tower in Tower.__subclasses__()}


@pytest.mark.parametrize(
    ("model", "towers"),
    [
        ("m-Q4_K_M.gguf", ["mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-F32.gguf"]),
        ("Q4_K_M/m-Q4_K_M.gguf", ["mmproj-F16.gguf", "other/mmproj-BF16.gguf"]),
        ("m-4b-Q4_K_M.gguf", ["m-4b.mmproj-Q8_0.gguf", "m-9b.mmproj-F16.gguf", "mmproj-F16.gguf"]),
    ],
)
def test_only_the_best_tower_comes_with_a_model(hub, publish, model, towers):
    hub.publish(model)
    publish(*towers)
    locate("org/tiny:Q4_K_M")
    assert towers_here() == towers[:1]


def test_a_tower_that_cannot_run_is_left(hub, publish):
    hub.publish("m-Q4_K_M.gguf", "mmproj-F32.gguf")
    publish("mmproj-F16.gguf", projector="pixtral")
    assert (locate("org/tiny").name, towers_here()) == ("m-Q4_K_M.gguf", [])


def test_a_tower_is_removed_with_the_last_model(hub, publish):
    hub.publish("m-Q4_K_M.gguf", "m-Q8_0.gguf")
    publish("mmproj-F16.gguf")
    for tag in ("Q4_K_M", "Q8_0"):
        locate(f"org/tiny:{tag}")
    plan_removal("org/tiny:Q8_0").carry_out()
    assert towers_here() == ["mmproj-F16.gguf"]
    plan_removal("org/tiny:Q4_K_M").carry_out()
    assert not list(cache_folder().glob("models--*"))


@pytest.mark.slow
def test_a_model_that_is_here_is_planned_and_gets_its_tower_by_the_remedy(hub, peer, tmp_path):
    def plan():
        result = CliRunner().invoke(command, ["plan", "org/tiny", "--json", "--image-tokens=70"])
        return json.loads(result.stdout)["image"]

    path = seeing.write_gguf(peer, seeing.write_folder(tmp_path / "tiny", "gemma4"), "gemma4")
    hub.publish_folder(path.parent)
    remote, tower = plan(), hub.files.pop("mmproj-F32.gguf")
    assert "has no mmproj" in plan()["problem"]
    with ouzel.load("org/tiny", image_tokens=70) as model:
        hub.files["mmproj-F32.gguf"] = tower
        with pytest.raises(ouzel.RequestError) as refusal:
            model.chat([asking(noise(40, 30))])
        assert plan()["problem"] == str(refusal.value)
        pull(re.search("`ouzel pull (.*)`", str(refusal.value))[1])
        assert model.chat([asking(noise(40, 30))], max_tokens=1).stats.prompt_tokens > 63
    local = plan()
    assert (remote["tokens"], remote["tower_bytes"]) == (63, local["tower_bytes"])
