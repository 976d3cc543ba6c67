"""A column of images' paths."""

import json

import pytest

import ouzel
from tests.images import seeing
from tests.images.pictures import asking, noise

FLAGS = ("--image=scan", "--max-tokens=6", "--temperature=0", "--image-tokens=70")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return seeing.write_folder(tmp_path_factory.mktemp("seeing") / "tiny", "qwen3_5")


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    paths = [tmp_path / f"scans/page {index}.png" for index in range(3)]
    for seed, path in enumerate(paths):
        noise(50, 70, seed).save(path)
    return paths


def in_python(folder, *questions):
    with ouzel.load(folder, image_tokens=70) as model:
        return [model.chat([asking(*one)], max_tokens=6, temperature=0).text for one in questions]


def texts(ending):
    return [
        line["error"]["message"]
        if line["error"]
        else line["response"]["body"]["choices"][0]["message"]["content"]
        for line in ending.results
    ]


def test_bad_scans_fail_alone_and_are_redone_once_mended(job, folder, scans, tmp_path):
    expected = in_python(folder, *((path, "Describe it.") for path in scans))
    assert len(set(expected)) == 3
    whole = [path.read_bytes() for path in scans]
    scans[0].write_bytes(whole[0][:2000])
    scans[1].unlink()
    rows = ["scan", "scans/page 0.png", "scans/page 1.png", str(scans[2])]
    (tmp_path / "in.csv").write_text("\n".join(rows))

    def run(*flags):
        return job(None, "--template=Describe it.", *FLAGS, *flags, name="in.csv", model=folder)

    first = run()
    assert "1 of 3 requests will fail, the first at line 3" in first.said
    damaged, missing, sound = texts(first)
    assert "the image in the column 'scan' is damaged" in damaged
    assert f"cannot be opened ({scans[1]}" in missing
    assert (sound, first.has_failed) == (expected[2], True)

    for path, data in zip(scans, whole, strict=True):
        path.write_bytes(data)
    assert "--image-tokens has changed" in run("--image-tokens=60").said
    second = run()
    assert (texts(second), second.has_failed) == (expected, False)
    assert second.results[2] == first.results[2]


def test_a_line_of_json_may_name_several_images_but_only_under_its_key(
    job, folder, scans, tmp_path
):
    part = {"type": "image", "image": str(scans[0])}
    lines = [
        {"prompt": "Compare.", "scan": ["scans/page 0.png", "scans/page 1.png"]},
        {"prompt": "Compare.", "scan": ""},
        {"prompt": "Compare.", "scan": 7},
        {"messages": [{"role": "user", "content": [part]}], "scan": "scans/page 1.png"},
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    ending = job(None, *FLAGS, model=folder)
    both, empty, number, inner = texts(ending)
    assert [both] == in_python(folder, (*scans[:2], "Compare."))
    assert "'scan' is empty" in empty
    assert "'scan' must be an image's path" in number
    assert "never fetches or opens" in inner
    assert "not used" not in ending.said


def test_a_model_without_sight_is_refused_before_any_row(job, scans):
    ending = job([{"prompt": "Hi", "scan": str(scans[0])}], *FLAGS)
    assert ("reads text only; leave --image out" in ending.said, ending.results) == (True, [])
