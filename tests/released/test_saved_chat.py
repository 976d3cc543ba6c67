"""Chats that the first release saved in the terminal, and exported from its page."""

import json
import os
import select
import subprocess
from contextlib import suppress

import numpy as np
import pytest

import ouzel
from tests.released.using import FILES, OUZEL

pty = pytest.importorskip("pty")

SAVED = (FILES / "saved-chat.json").read_text(encoding="utf-8")
EXPORTED = (FILES / "page-export.json").read_text(encoding="utf-8")
CHATS = {
    "exported": (EXPORTED, "utf-8"),
    "marked": (SAVED, "utf-8-sig"),
    "utf-16": (SAVED, "utf-16"),
    "utf-32": (SAVED, "utf-32"),
    "saved": (SAVED, "utf-8"),
}


def type_into_terminal(arguments, lines, folder):
    ours, theirs = pty.openpty()
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    env, screen = os.environ | {"TERM": "dumb"}, b""
    with subprocess.Popen([*OUZEL, *arguments], cwd=folder, env=env, **ends) as process:
        try:
            os.close(theirs)
            os.write(ours, "".join(f"{line}\n" for line in lines).encode())
            with suppress(OSError):  # how Linux says that the other end has closed
                while select.select([ours], [], [], 60)[0] and (more := os.read(ours, 4096)):
                    screen += more
            assert process.wait(10) == 0, screen
        finally:
            process.kill()
            os.close(ours)
    return screen.decode()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("chats")


@pytest.fixture(scope="module")
def screen(thin_gguf, folder):
    """One session loads and saves each chat, goes on with the last, and tries every command."""
    lines = []
    for name, (text, encoding) in CHATS.items():
        (folder / f"{name}.json").write_bytes(text.encode(encoding))
        lines += [f"/load {name}.json", f"/save {name}-again.json"]
    lines += ["And then?", "/stats", "/help", "/clear", "/save cleared.json", "/bye"]
    flags = ["--system=Another.", "--max-tokens=1", "--trace=trace.npz"]
    return type_into_terminal(["chat", thin_gguf, *flags], lines, folder)


@pytest.mark.parametrize("name", CHATS)
def test_a_chat_loads_with_every_turn_and_its_reasoning(screen, folder, name):
    assert "error" not in screen
    assert json.loads((folder / f"{name}-again.json").read_bytes()) == json.loads(CHATS[name][0])


def test_its_last_exchange_is_shown_and_its_system_message_outlasts_a_clear(screen, folder):
    assert 'Say it in "code".' in screen
    assert "水 is `H₂O` 🦦:" in screen
    cleared = json.loads((folder / "cleared.json").read_bytes())
    assert cleared["messages"] == [{"role": "system", "content": "Be brief."}]


@pytest.mark.usefixtures("screen")
def test_the_model_goes_on_from_all_of_it(thin_gguf, folder):
    with ouzel.load(thin_gguf) as model, np.load(folder / "trace.npz") as trace:
        prompt = model.tokenizer.decode(trace["token"].tolist())
    turns = [*json.loads(SAVED)["messages"], {"role": "user", "content": "And then?"}]
    assert (
        "".join(f"<|role|>{one['role']}<|text|>{one['content']}<|end|>" for one in turns) in prompt
    )
