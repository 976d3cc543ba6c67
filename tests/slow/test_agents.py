"""Claude Code, Codex and OpenCode themselves: set up as the docs say, and by `ouzel launch`."""

import json
import re

import pytest

from ouzel.chat.conversation.history import ordered_history
from tests.server.scripted import Wait, answer, call, thought
from tests.slow.agents import DECOY_URL, QUIET_CODEX, ROOT, run_agent

pytestmark = pytest.mark.slow

QUESTION = "What is note.txt about?"
ARGUMENTS = {
    "claude": ["-p", QUESTION],
    "codex": ["exec", "--skip-git-repo-check", QUESTION],
    "opencode": ["run", "--title=Note", QUESTION],  # or it would ask the model for a title
}
CONFIGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/config.toml",
    "opencode": ".config/opencode/opencode.json",
}


def documented(language, after):
    text = (ROOT / "docs/clients.md").read_text().partition(f"## {after}\n")[2]
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def set_up_as_documented(name, home, url="http://127.0.0.1:8000"):
    """Writes the client's config file, and gives its path."""
    if name == "claude":
        variables = re.findall(r"export (\w+)=(.*)", documented("sh", "Claude Code"))
        text = json.dumps({"env": dict(variables)})
    elif name == "codex":
        text = QUIET_CODEX + documented("toml", "Codex")
    else:  # without a $schema, OpenCode would add one to the file
        schema = {"$schema": "https://opencode.ai/config.json"}
        text = json.dumps(schema | json.loads(documented("json", "OpenCode")))
    (path := home / CONFIGS[name]).parent.mkdir(parents=True)
    path.write_text(text.replace("http://127.0.0.1:8000", url))
    return path


def assert_completes_a_turn_with_a_call(name, home, project, **how):
    reading = {
        "claude": call("Read", file_path=str(project / "note.txt")),
        "codex": call("exec_command", cmd="cat note.txt", login=False),
        "opencode": call("read", filePath=str(project / "note.txt")),
    }[name]
    scripts = [
        answer(Wait(0.3), thought("I must read it."), "Looking.", Wait(0.3), reading),
        answer("It is ", "about a bird."),
    ]
    run = run_agent(name, ARGUMENTS[name], scripts, home, project, **how)

    assert (run.status, run.strays) == (0, []), run.errors
    assert run.output.strip().endswith("It is about a bird.")
    first, second = (ordered_history(request.messages) for request in run.requests)
    *earlier, turn, output = second
    assert earlier == first  # so the first prompt is a prefix of the second
    assert (turn["reasoning_content"], turn["content"]) == ("I must read it.", "Looking.")
    assert output["tool_call_id"] == turn["tool_calls"][0]["id"]
    assert "A dipper walks under water." in output["content"]


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_client_works_as_the_docs_set_it_up(name, tmp_path):
    set_up_as_documented(name, home := tmp_path / "home")
    assert_completes_a_turn_with_a_call(name, home, tmp_path / "project", is_launched=False)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_launch_overrides_the_users_server_and_proxy_and_changes_no_config(name, tmp_path):
    config = set_up_as_documented(name, home := tmp_path / "home", DECOY_URL)
    before, proxies = config.read_bytes(), {"HTTP_PROXY": DECOY_URL, "http_proxy": DECOY_URL}
    assert_completes_a_turn_with_a_call(name, home, tmp_path / "project", env=proxies)
    assert config.read_bytes() == before


@pytest.mark.parametrize(
    ("mode", "is_launched", "runs"),
    [("manual", False, True), ("auto", False, False), ("auto", True, True)],
)
def test_only_auto_mode_refuses_an_allowed_command_and_launch_turns_it_off(
    tmp_path, mode, is_launched, runs
):
    set_up_as_documented("claude", tmp_path)
    allowed = ["--allowed-tools", "Bash(python3 *)"]
    scripts = [answer(call("Bash", command="python3 -c 'print(6 * 7)'")), answer("Done.")]
    arguments = [*ARGUMENTS["claude"], f"--permission-mode={mode}", *allowed]
    run = run_agent("claude", arguments, scripts, tmp_path, tmp_path / "a", is_launched=is_launched)
    assert (run.requests[-1].messages[-1]["content"] == "42") == runs
