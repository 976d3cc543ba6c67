"""Real coding agents from npm, run against a scripted model in a namespace with only loopback.

This file is also the program that runs in there.
"""

import os
import pickle
import platform
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from ouzel.cli.launch import command, server
from ouzel.cli.launch.clients import CLIENTS
from ouzel.server import relay
from tests.server.scripted import ScriptedService, listening, scripted_app

ROOT = Path(__file__).parents[2]
DECOY_URL = "http://127.0.0.1:8001"  # a second scripted server, which a client must leave alone

_CPU = "arm64" if platform.machine() == "aarch64" else "x64"
_RELEASES = {  # the version, and the folder of the program, since no install script runs
    "claude": ("2.1.358", f"@anthropic-ai/claude-code-linux-{_CPU}"),
    "codex": ("0.177.3", ".bin"),
    "opencode": ("1.19.5", f"opencode-linux-{_CPU}/bin"),
}
_ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_QUIET_OPENCODE = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
QUIET_CODEX = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }
"""


def run_agent(name, arguments, scripts, home, project, *, env=None, is_launched=True):
    """Gives the client's `status` and `output`, and the `requests` and `strays` that it sent.

    `scripts` are the model's answers. Unless it `is_launched`, the server is at port 8000.
    """
    if not shutil.which("unshare") or subprocess.run([*_ISOLATED, "true"]).returncode:
        pytest.skip("unshare and ip cannot make a network namespace here")
    project.mkdir(exist_ok=True)
    (project / "note.txt").write_text("A dipper walks under water.")
    path = os.pathsep.join([str(_installed(name)), os.environ["PATH"]])
    own = {"PATH": path, "HOME": str(home), **_QUIET_OPENCODE}
    result = subprocess.run(
        [*_ISOLATED, sys.executable, "-m", "tests.slow.agents", report := home / "report"],
        input=pickle.dumps((name, arguments, scripts, project, is_launched)),
        cwd=ROOT,
        env=own | (env or {}),
        capture_output=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr.decode()
    texts = {"output": result.stdout.decode(), "errors": result.stderr.decode()}
    return SimpleNamespace(**pickle.loads(report.read_bytes()), **texts)


def _installed(name):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    version, programs = _RELEASES[name]
    folder = Path.home() / ".cache" / "ouzel" / f"{name}-{version}"
    if not (folder / "node_modules" / programs / name).exists():
        install = ["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder]
        package = f"{CLIENTS[name].package}@{version}"
        if (result := subprocess.run([*install, package], capture_output=True)).returncode:
            pytest.skip(f"npm could not install {package}: {result.stderr[-200:]}")
    return folder / "node_modules" / programs


@contextmanager
def _already_serving(arguments, log):
    yield server.Served("http://127.0.0.1:8000", 65536, reads_images=False)


def _run_inside(name, arguments, scripts, project, is_launched):
    assert [interface for _, interface in socket.if_nameindex()] == ["lo"]
    os.chdir(project)
    os.environ["PWD"] = str(project)
    relay.KEEP_ALIVE_SECONDS = 0.1  # so that a client reads keep-alives, before and inside a block
    service, decoy = ScriptedService(), ScriptedService()
    service.plan(*scripts)
    with (
        listening(scripted_app(service), port=8000),
        listening(scripted_app(decoy), port=8001),
        mock.patch.object(server, "serving", _already_serving),
        mock.patch("ouzel.cli.fetching.fetch", Path),
    ):
        if is_launched:
            status = command.launch([name, "any", "--", *arguments], standalone_mode=False)
        else:
            status = subprocess.run([name, *arguments]).returncode
    return {"status": status, "requests": service.requests, "strays": decoy.requests}


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(_run_inside(*pickle.load(sys.stdin.buffer))))
