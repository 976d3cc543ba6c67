"""`/image` in the terminal chat, and the saved chats that have images."""

import base64
import io
import json
import sys
import tempfile
import tracemalloc
from contextlib import closing

import pytest

import ouzel
from ouzel.cli.chat import session
from ouzel.cli.chat.album import Album
from ouzel.cli.chat.conversation import Transcript
from ouzel.cli.chat.saved import LARGEST_BYTES, read_chat, typed_path, write_chat
from ouzel.images.source import Image
from tests.images import seeing
from tests.images.pictures import asking, noise, saved

OPTIONS = {"max_tokens": 6, "temperature": 0}
ONE, OTHER = saved(noise(61, 47)), saved(noise(61, 47, seed=1))


@pytest.fixture(scope="module")
def seer(tmp_path_factory):
    folder = seeing.write_folder(tmp_path_factory.mktemp("seeing") / "tiny", "qwen3_5")
    with ouzel.load(folder) as model:
        yield model


@pytest.fixture
def talk(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    for name, data in {"one.png": ONE, "the other.png": OTHER, "cut.png": ONE[:2000]}.items():
        (tmp_path / name).write_bytes(data)

    def run(model, *lines):
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join([*lines, "/save last.json\n"])))
        session.converse(model, OPTIONS, Transcript([]))
        assert not list(scratch.iterdir())
        chat = json.loads((last := tmp_path / "last.json").read_text())
        last.rename("chat.json")
        return capsys.readouterr().err, chat

    return run


def test_a_saved_chat_goes_on_without_the_files_of_its_images(talk, seer, tmp_path):
    _, first = talk(seer, "/image one.png", "/image 'the other.png'", "Compare.", "/retry")
    question, answer = first["messages"]
    assert (first["version"], [*map(base64.b64decode, question["images"])]) == (2, [ONE, OTHER])
    assert answer["content"] == seer.chat([asking(ONE, OTHER, "Compare.")], **OPTIONS).text

    for path in tmp_path.glob("*.png"):
        path.unlink()
    _, second = talk(seer, "/load chat.json", "More.")
    *earlier, more, last = second["messages"]
    assert (earlier, more) == (first["messages"], {"role": "user", "content": "More."})
    history = [asking(ONE, OTHER, "Compare."), answer, more]
    assert last["content"] == seer.chat(history, **OPTIONS).text


def test_a_bad_image_is_named_and_the_chat_goes_on_as_text(talk, seer):
    lines = ["/image absent.png", "/image cut.png", "What?", "/image one.png", "/image", "Hi"]
    notes, chat = talk(seer, *lines)
    assert "the image in absent.png cannot be opened" in notes
    assert "the image in cut.png is damaged" in notes
    assert (chat["version"], chat["messages"][:-1]) == (1, [{"role": "user", "content": "Hi"}])


def test_a_model_without_sight_refuses_at_once(talk, model):
    assert "error: this model reads text only" in talk(model, "/image one.png")[0]


@pytest.mark.skipif(sys.platform == "win32", reason="a backslash parts a path there")
def test_a_screenshot_that_is_dragged_to_a_macs_terminal_is_found():
    assert typed_path("Shot\\ \\(2\\)\u202fPM.png").name == "Shot (2)\u202fPM.png"


def test_images_may_pass_the_limit_of_a_file_and_are_written_in_slices(tmp_path):
    path, data = tmp_path / "chat.json", bytes(range(256)) * (LARGEST_BYTES // 100) + b"a"
    (photo := tmp_path / "photo").write_bytes(data)
    tracemalloc.start()
    try:
        write_chat(path, [{"role": "user", "content": "é", "images": [Image(photo)]}])
        assert tracemalloc.get_traced_memory()[1] < len(data) / 3
    finally:
        tracemalloc.stop()
    with closing(Album()) as album:
        (message,) = read_chat(path, album.add)
        assert [image.source.read_bytes() for image in message["images"]] == [data]

    def refuse(nbytes):
        assert nbytes > path.stat().st_size
        raise ouzel.BudgetError("no", nbytes)

    with pytest.raises(ouzel.RequestError, match="raise --memory"):
        read_chat(path, lend=refuse)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"images": "AAAA"}, "needs a list of base64 strings"),
        ({"images": ["file:///photo.png"]}, "never fetches or opens"),
        ({"content": "a" * (LARGEST_BYTES + 1)}, "MiB of text"),
    ],
    ids=["string", "URL", "long"],
)
def test_a_bad_file_with_images_is_refused(tmp_path, fields, problem):
    messages = [{"role": "user", "content": "Hi", **fields}]
    path = tmp_path / "chat.json"
    path.write_text(json.dumps({"format": "ouzel-chat", "version": 2, "messages": messages}))
    with closing(Album()) as album, pytest.raises(ouzel.RequestError, match=problem):
        read_chat(path, album.add)
