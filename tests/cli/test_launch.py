"""`ouzel launch`, with a real server and a stand-in for the client. See also tests/slow."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import click
import psutil
import pytest

from ouzel.cli.launch import command as launching
from ouzel.cli.launch.clients import CLIENTS, Endpoint
from ouzel.cli.launch.server import serving
from ouzel.cli.serve import serve
from tests.hub.programs import put_ollama
from tests.images import seeing
from tests.server.calling import eventually

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script")

STAND_IN = """\
import http.client, json, os, signal, sys

signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
print(json.dumps({"arguments": sys.argv[1:], **os.environ}), flush=True)
for line in sys.stdin:
    server = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
    body = {"model": "ouzel", "max_tokens": 1, "messages": [{"role": "user", "content": line}]}
    headers = {"x-api-key": os.environ["ANTHROPIC_AUTH_TOKEN"], "content-type": "application/json"}
    server.request("POST", "/v1/messages", json.dumps(body), headers)
    print(server.getresponse().status, flush=True)
sys.exit(7)
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (client := tmp_path / "claude").write_text(f"#!{sys.executable}\n{STAND_IN}")
    client.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@contextmanager
def launched(*arguments):
    """Gives the launcher, what the client was told, and the server's process."""
    command = [sys.executable, "-m", "ouzel", "launch", "claude", *map(str, arguments)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True, bufsize=1, process_group=0) as process:
        told = json.loads(process.stdout.readline())
        (server,) = (p for p in psutil.Process(process.pid).children() if "serve" in p.cmdline())
        yield process, told, server


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.usefixtures("installed")
def test_a_client_is_served_through_ctrl_c_and_leaves_nothing_behind(
    mixed_gguf, tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("OLLAMA_MODELS", str(store := tmp_path_factory.mktemp("ollama")))
    put_ollama(store, "tiny/1b", mixed_gguf.read_bytes())  # whose file is named by a hash
    flags = ["--context=4096", "--api-key=secret", "--", "-p", "two words", "--context"]
    with launched("ollama:tiny:1b", *flags) as (process, told, server):
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        output, errors = process.communicate("Hi\n")
    assert (output, process.returncode, has_ended(server)) == ("200\n", 7, True)
    assert told["arguments"][-3:] == flags[-3:]
    assert told["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "4096"
    assert "ollama:tiny:1b: a context of 4096" in errors
    assert "the context holds 4096; it needs more --context" in errors
    assert [file.name for file in tmp_path.iterdir()] == ["claude"]


@pytest.mark.slow
@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGHUP", 129), ("SIGKILL", -9)])
def test_the_server_never_outlives_the_launcher(mixed_gguf, name, status):
    with launched(mixed_gguf) as (process, _, server):
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == status
        eventually(lambda: has_ended(server), seconds=60)


@pytest.mark.slow
@pytest.mark.usefixtures("installed")
def test_a_server_that_died_is_reported(mixed_gguf):
    with launched(mixed_gguf) as (process, _, server):
        server.kill()
        eventually(lambda: has_ended(server), seconds=60)
        errors = process.communicate()[1]
    assert process.returncode == 1
    assert errors.splitlines()[-1].startswith("error: the server ended early")


@pytest.mark.usefixtures("installed")
def test_the_servers_refusal_is_the_error_and_starts_no_client(mixed_gguf, command):
    result = command("launch", "claude", mixed_gguf, "--memory=1MiB", "--device=cpu")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "the smallest budget that works is --memory" in result.stderr


@pytest.mark.usefixtures("installed")
def test_a_missing_client_is_named_with_its_package_before_any_download(command):
    result = command("launch", "opencode", "missing.gguf")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "npm install -g opencode-ai" in result.stderr


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--resume"], "the agent's own options go after `--`"),
        (["--quiet", "--verbose"], "contradicts"),
        (["--think", "--never-think"], "contradicts"),
    ],
)
def test_bad_options_are_refused_before_any_download(flags, cause):
    with pytest.raises(click.UsageError, match=cause):
        launching.launch.main(["claude", "missing.gguf", *flags], standalone_mode=False)


def test_the_server_is_given_the_options_that_launch_was():
    flags = ["--mirror=a b", "--mirror=-c", "--idle-timeout=1.5m", "--memory=2GiB", "--queue=3"]
    with launching.launch.make_context("launch", ["codex", "model", *flags]) as context:
        written = list(launching._given_flags(context.params))
    ours, theirs = (serve.make_context("serve", ["model", *f]).params for f in (written, flags))
    assert ours == theirs


@pytest.mark.slow
@pytest.mark.parametrize("sees", [True, False])
def test_opencode_is_told_whether_the_model_sees(mixed_gguf, tmp_path, sees):
    model = seeing.write_folder(tmp_path / "tiny", "smolvlm") if sees else mixed_gguf
    with serving([str(model)], tmp_path / "log") as (url, context, reads_images):
        setup = CLIENTS["opencode"].set_up(Endpoint(url, "key", context, reads_images), tmp_path)
    config = json.loads(setup.environment["OPENCODE_CONFIG_CONTENT"])
    modalities = config["provider"]["ouzel"]["models"]["ouzel"].get("modalities", {"input": []})
    assert ("image" in modalities["input"]) == sees
