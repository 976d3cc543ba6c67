import json

from click.testing import CliRunner

from ouzel.cli.entry import ouzel
from ouzel.hub import cache_folder
from tests import tiny
from tests.hub.mock import standing_in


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
