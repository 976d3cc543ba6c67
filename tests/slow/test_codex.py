"""Codex itself, set up as the docs say, against a scripted model.

Both run in a network namespace that has only loopback: this file is also the program run there.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from ouzel.chat.conversation.history import ordered_history
from ouzel.server import relay
from tests.server.scripted import (
    ScriptedService,
    Wait,
    answer,
    call,
    listening,
    scripted_app,
    thought,
)

pytestmark = pytest.mark.slow

VERSION = "0.177.3"
ROOT = Path(__file__).parents[2]
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
QUIET = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }
"""


@pytest.fixture(scope="module")
def codex():
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("unshare and ip cannot make a network namespace here")
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    folder = Path.home() / ".cache" / "ouzel" / f"codex-{VERSION}"
    program = folder / "node_modules" / ".bin" / "codex"
    if not program.exists():
        command = ["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder]
        result = subprocess.run(
            [*command, f"@openai/codex@{VERSION}"], capture_output=True, text=True
        )
        if result.returncode:
            pytest.skip(f"npm could not install Codex: {result.stderr[-200:]}")
    return program


def test_codex_completes_a_turn_with_a_tool_call(codex, tmp_path):
    (config,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
    home, project = tmp_path / "home", tmp_path / "project"
    home.mkdir()
    project.mkdir()
    (home / "config.toml").write_text(QUIET + config)
    (project / "note.txt").write_text("A dipper walks under water.")

    result = subprocess.run(
        [*ISOLATED, sys.executable, "-m", "tests.slow.test_codex", codex, project],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"], "HOME": str(home), "CODEX_HOME": str(home)},
        capture_output=True,
        text=True,
        timeout=180,
    )

    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["answer"].strip() == "It is about a bird."
    first, second = report["conversations"]
    *earlier, turn, output = second
    assert earlier == first  # so the first prompt is a prefix of the second
    assert (turn["reasoning_content"], turn["content"]) == ("I must read it.", "Looking.")
    assert output["tool_call_id"] == turn["tool_calls"][0]["id"]
    assert "A dipper walks under water." in output["content"]


def _run_turn(codex, project):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    relay.KEEP_ALIVE_SECONDS = 0.1  # so that Codex reads keep-alives, before and inside an item
    service = ScriptedService()
    reading = call("exec_command", cmd="cat note.txt", login=False)
    service.plan(
        answer(Wait(0.3), thought("I must read it."), "Looking.", Wait(0.3), reading),
        answer("It is ", "about a bird."),
    )
    with listening(scripted_app(service), port=8000):
        result = subprocess.run(
            [codex, "exec", "--skip-git-repo-check", "What is note.txt about?"],
            cwd=project,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            timeout=120,
            check=True,
        )
    conversations = [ordered_history(request.messages) for request in service.requests]
    print(json.dumps({"answer": result.stdout, "conversations": conversations}))


if __name__ == "__main__":
    _run_turn(*sys.argv[1:])
