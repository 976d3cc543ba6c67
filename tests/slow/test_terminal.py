"""The chat and shell completion, typed into tmux and read back from its screen."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.chat import thinking

pytestmark = pytest.mark.slow

# `ouzel`, with a model that gives the answers in the first argument, a little slowly.
SCRIPTED = """
import json, sys, time, pytest
from ouzel.cli import main
from ouzel.engine.sampler import Sampler
from ouzel.llm import loading
from tests.puppet import Puppet

puppet, load, answers = Puppet(pytest.MonkeyPatch()), loading.open_model, json.loads(sys.argv[1])
del sys.argv[1]
draw = Sampler.draw
Sampler.draw = lambda *arguments: time.sleep(0.001) or draw(*arguments)

def scripted(*arguments, **options):
    model = load(*arguments, **options)
    puppet.plan(model.tokenizer, *answers)
    return model

loading.open_model = scripted
main()
"""


class Pane:
    """A terminal of 60 by 12, on a server of its own."""

    def __init__(self, folder):
        self._folder = folder

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-L", f"ouzel-test-{os.getpid()}", *arguments]
        return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout

    def start(self, *command, **variables):
        variables = {
            "HOME": self._folder,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": Path(__file__).parents[2],
            "PYTHONUTF8": 1,
            "TERM": "screen",
            "NO_COLOR": "",
        } | variables
        words = ["env", *(f"{name}={value}" for name, value in variables.items()), *command]
        script = f"trap : INT; {shlex.join(map(str, words))}; echo status $?; cat"
        self.tmux("new-session", "-d", "-x60", "-y12", "-c", self._folder, "sh", "-c", script)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def paste(self, text):
        self.tmux("set-buffer", text)
        self.tmux("paste-buffer", "-p")

    def read(self, *flags):
        """With all that has scrolled away."""
        return self.tmux("capture-pane", "-p", "-S-", *flags).rstrip()

    def wait_for(self, pattern):
        deadline = time.monotonic() + 30
        while not re.search(pattern, screen := self.read(), re.DOTALL):
            assert time.monotonic() < deadline, screen
            time.sleep(0.02)
        assert "Traceback" not in screen
        return screen

    def enter(self, text, reply):
        self.press(text, "Enter")
        return self.wait_for(rf"{reply}[^\n]*\n\n>$")


@pytest.fixture
def pane(tmp_path, monkeypatch):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    monkeypatch.setenv("TMUX_TMPDIR", str(tmp_path))
    pane = Pane(tmp_path)
    yield pane
    pane.tmux("kill-server")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return thinking.write_model(tmp_path_factory.mktemp("thinking"))


@pytest.fixture
def start_chat(pane, path):
    def start(*answers, **variables):
        scripts = json.dumps([f"I wonder.</think>{answer}<|im_end|>" for answer in answers])
        arguments = ("chat", path, "--threads=1", "--memory=1GiB")
        pane.start(sys.executable, "-c", SCRIPTED, scripts, *arguments, **variables)
        pane.wait_for(">$")

    return start


def saved_texts(path):
    return [message["content"] for message in json.loads(path.read_text())["messages"]]


def test_a_tall_answer_shows_each_line_once_whatever_is_typed_meanwhile(pane, start_chat, tmp_path):
    numbers = [f"n{number:03}" for number in range(200)]
    code, items = "\n".join(numbers[:30]), "\n- ".join(numbers[30:50])
    answer = f"```python\n{code}\n```\n\n- {items}\n\n{' '.join(numbers[50:])}"
    start_chat(answer, "Done.", LINES=50, COLUMNS=200)
    pane.press("Count", "Enter")
    assert "tokens at" not in pane.wait_for("n005")
    pane.paste("one\n/clear\ntwo")
    pane.press("Enter")
    screen = pane.wait_for("Done.*>$")
    assert re.findall(r"n\d{3}", screen) == numbers
    assert "• n049" in screen
    assert "\x1b[2mI wonder." in pane.read("-e")
    pane.enter("/save a.json", "saved 4")
    assert saved_texts(tmp_path / "a.json") == ["Count", answer, "one\n/clear\ntwo", "Done."]


def test_stopping_saving_loading_and_history(pane, start_chat, tmp_path):
    start_chat("and on " * 500, "**A** List<T> [red]\x1b[2J\x1b]2;title\x07")
    pane.press("Ramble", "Enter")
    pane.wait_for("and on and on")
    pane.press("C-c")
    pane.wait_for("stopped.*>$")
    pane.press("first", "M-Enter")
    assert "A List<T> [red]␛[2J␛]2;title␇" in pane.enter("second", "tokens at")
    assert "conversation: 2 message(s)" in pane.enter("/stats", "memory: ")

    (tmp_path / "taken.json").write_text("theirs")
    pane.press("/save tak", "Tab")
    pane.wait_for("/save taken.json")
    pane.press("Enter")
    pane.wait_for(r"\[y/N\]$")
    pane.enter("y", "saved 2")
    assert saved_texts(tmp_path / "taken.json")[0] == "first\nsecond"

    pane.enter("/clear", "cleared")
    pane.enter("/load taken.json", "List<T>[^\n]*\n\nloaded 2")
    pane.press("Up")
    pane.wait_for("> first\n  second$")
    pane.press("C-c")
    pane.wait_for("/exit leaves\n\n>$")
    pane.press("C-d")
    pane.wait_for("status 0")


def test_no_color_gives_no_colour(pane, start_chat):
    start_chat("`a`\n```python\nimport b\n```", NO_COLOR=1)
    assert "`a`\n── python" in pane.enter("Hi", "tokens at")
    assert not re.search(r"\x1b\[(\d+;)*[349][0-8][;m]", pane.read("-e"))


def test_a_dumb_terminal_gets_no_escape_sequence(pane, start_chat, tmp_path):
    start_chat("**a**\x1b[2J", TERM="dumb")
    pane.tmux("pipe-pane", f"cat > {shlex.quote(str(tmp_path / 'raw'))}")
    assert "**a**␛[2J" in pane.enter("Hi", "tokens at")
    pane.enter("/help", "//TEXT")
    raw = (tmp_path / "raw").read_bytes()
    assert b"**a**" in raw
    assert b"\x1b" not in raw


SHELLS = {
    "bash": (["--norc"], 'eval "$(ouzel completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -uD; eval "$(ouzel completion zsh)"'),
    "fish": (["-N", "-C", "set fish_autosuggestion_enabled 0"], "ouzel completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_options_choices_and_paths(shell, request, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    pane, (flags, setup) = request.getfixturevalue("pane"), SHELLS[shell]
    (tmp_path / "tiny.gguf").touch()
    (tmp_path / "notes.txt").touch()
    (tmp_path / "work").mkdir()
    pane.start(shell, *flags)
    pane.press(f"{setup}; expr 1000 + 1", "Enter")
    pane.wait_for("1001")
    words = {
        "ouzel ru": "run", "tin": "tiny.gguf", "--kv": "--kv-type", "float3": "float32",
        "--file no": "notes.txt", "--prompt-cache wo": "work/",
    }  # fmt: skip
    for typed, completed in words.items():
        pane.press("--", typed, "Tab")
        pane.wait_for("\n?".join(completed) + "$")  # the line may wrap anywhere
