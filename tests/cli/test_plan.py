import json

import pytest
from click.testing import CliRunner

from ouzel.cli.entry import ouzel
from ouzel.hub import cache_folder
from tests import tiny
from tests.hub.mock import standing_in
from tests.images import seeing
from tests.images.pictures import noise


def plan(model, *flags):
    return json.loads(CliRunner().invoke(ouzel, ["plan", str(model), "--json", *flags]).stdout)


def test_a_model_on_the_hub_is_planned_like_its_files_and_is_not_fetched(tmp_path, monkeypatch):
    (folder := tmp_path / "published").mkdir()
    path = tiny.write_gguf(folder / "tiny-F16.gguf", ["F16"])
    with standing_in(tmp_path, monkeypatch) as hub:
        hub.publish_folder(folder)
        remote, local = plan("org/tiny:F16"), plan(path)
        assert not list(cache_folder().rglob("*.gguf"))
    assert (remote["download_bytes"], local["download_bytes"]) == (path.stat().st_size, 0)
    for key in ("trunk_bytes", "expert_bytes"):
        assert remote[key] == local[key]
    assert abs(remote["smallest_budget_bytes"] - local["smallest_budget_bytes"]) <= 3 << 20


def test_a_short_context_needs_less_than_the_default(tmp_path):
    path = tiny.write_gguf(tmp_path / "deep.gguf", ["Q4_0"], layers=16, experts=4)
    report = plan(path, "--context=10", "--kv-type=float32")
    longest = [estimate["longest_context"] for estimate in report["estimates"]]
    assert report["context_tokens"] == 10 <= longest[0] < 512 < longest[-1]


@pytest.mark.slow
def test_a_photo_is_read_in_the_budget_and_the_tokens_that_the_plan_gives(tmp_path, command):
    folder = seeing.write_folder(tmp_path / "tiny", "gemma4")
    report = json.loads(command("plan", folder, "--json", "--image-tokens=70").stdout)
    image, photo = report["image"], tmp_path / "photo.jpg"
    noise(400, 300).resize((4000, 3000)).save(photo)
    flags = [f"--image={photo}", "--image-tokens=70", "--max-tokens=1", "--json"]

    def run(budget):
        return command("run", folder, *flags, f"--memory={budget}")

    answer = json.loads(run(image["smallest_budget_bytes"]).stdout)
    assert image["tokens"] == 9 * 7 < answer["stats"]["prompt_tokens"]
    assert 0 < image["tower_seconds"] < 10
    assert "reading this image takes" in run(report["smallest_budget_bytes"]).stderr
