import errno
import json
import os

import pytest

from ouzel import RequestError
from ouzel.cli.chat.saved import LARGEST_BYTES, Saver, read_chat, typed_path, write_chat

MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": 'déjà\r\n"vu" 🦦'},
    {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm."},
]


def document(**changes):
    return json.dumps({"format": "ouzel-chat", "version": 1, "messages": MESSAGES} | changes)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a chat.json"


def test_a_saved_chat_has_the_stored_format_and_is_private(path):
    write_chat(path, MESSAGES)
    assert json.loads(path.read_bytes()) == json.loads(document())
    assert read_chat(path) == MESSAGES
    assert (path.stat().st_mode & 0o777, list(path.parent.iterdir())) == (0o600, [path])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_marks_crlf_and_unknown_keys_are_accepted(path, encoding):
    messages = [{"reasoning_content": None, "id": [1], **message} for message in MESSAGES]
    text = document(messages=messages, title="x").replace(", ", ",\r\n")
    path.write_bytes(text.encode(encoding))
    assert read_chat(path) == MESSAGES


def test_half_a_character_is_saved_and_loads_as_a_replacement(path):
    write_chat(path, [{"role": "user", "content": "a\udc80"}])
    assert read_chat(path) == [{"role": "user", "content": "a\ufffd"}]


BAD = {
    "is not JSON": document()[:-5],
    "is not a saved chat": "[]",
    "version 3 of the format; upgrade": document(version=3, messages="anything"),
    "lacks a version": document(version=True),
    "a list of messages": document(messages={}),
    "message 1 .* needs the role": document(messages=[{"role": [], "content": ""}]),
    "message 4 .* needs the role user or assistant": document(messages=MESSAGES * 2),
    "a string as its content": document(messages=[{"role": "user"}]),
    "as its reasoning_content": document(messages=[MESSAGES[2] | {"reasoning_content": 0}]),
    "nested too deep": "[" * 40_000,
    "huge number": "9" * 9000,
    "over 50,000 values": "[" + "{}," * 60_000 + "0]",
    "over 2 MiB": " " * (LARGEST_BYTES + 1),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_the_cause(path, cause):
    path.write_text(BAD[cause])
    with pytest.raises(RequestError, match=cause):
        read_chat(path)


def test_only_regular_files_are_used(path):
    with pytest.raises(RequestError, match="No such file"):
        read_chat(path)
    with pytest.raises(RequestError, match="No such file"):
        Saver().save(str(path / "inside"), MESSAGES)
    os.mkfifo(path)
    with pytest.raises(RequestError, match="not a regular file"):
        read_chat(path)
    with pytest.raises(RequestError, match="not a regular file"):
        Saver().save(str(path), MESSAGES)


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(RequestError, match="No space left"):
        write_chat(path, MESSAGES)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_saving_keeps_a_link_and_the_permissions(path):
    path.touch(0o640)
    (link := path.with_name("link")).symlink_to(path)
    write_chat(link, MESSAGES)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)
    assert read_chat(path) == MESSAGES


def test_only_our_own_unchanged_file_is_replaced_without_asking(path, monkeypatch):
    replies = ["", "y", "no"]
    monkeypatch.setattr("builtins.input", lambda question: replies.pop(0))
    saver = Saver()
    path.write_text("theirs")
    saver.save(str(path), MESSAGES)
    assert path.read_text() == "theirs"
    saver.save(f"'{path}'", MESSAGES[:1])
    saver.save("", MESSAGES)
    assert (read_chat(path), replies) == (MESSAGES, ["no"])
    path.write_text("edited")
    saver.save("", MESSAGES)
    assert (path.read_text(), replies) == ("edited", [])


def test_a_name_may_start_at_home_and_must_be_printable(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert typed_path("~/a b") == tmp_path / "a b"
    with pytest.raises(RequestError, match="unprintable"):
        typed_path("a\0b")
