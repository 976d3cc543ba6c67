"""`--ray` on a real cluster, which listens on the loopback address alone."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.batch.files import read_lines, text_of, wait_for_lines, write_lines

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra"),
]

SAMPLED = ("--max-tokens=20", "--temperature=3", "--seed=5", "--ignore-eos")


class Nodes(NamedTuple):
    address: str
    process: subprocess.Popen
    env: dict

    def engines(self):
        """The process of each, by its node's."""
        found = {}
        for raylet in children(self.process.pid):
            for pid in children(raylet):
                with suppress(OSError):
                    if b"_Node" in Path(f"/proc/{pid}/cmdline").read_bytes():
                        assert found.setdefault(raylet, pid) == pid
        return found


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


@pytest.fixture(scope="module")
def nodes():
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, as it holds sockets
        # Without this file, Ray asks the clouds' metadata addresses, even with reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        env = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps to loopback
        }
        script = [sys.executable, Path(__file__).with_name("ray_nodes.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(script, env=os.environ | env, **pipes) as process:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield Nodes(address, process, env)


def test_what_a_node_refuses_comes_back_in_one_line(command, nodes, thin_gguf, tmp_path):
    files = (write_lines(tmp_path / "in.jsonl", [{"prompt": "a"}]), "-o", tmp_path / "out.jsonl")
    for arguments, cause in [
        ((thin_gguf, *files, "--memory=1MiB"), "the smallest budget that works"),
        ((tmp_path / "absent.gguf", *files), "absent.gguf"),
    ]:
        process = command("batch", *arguments, f"--ray={nodes.address}", env=nodes.env)
        assert process.returncode == 1
        assert process.stderr.splitlines()[-1].startswith("error: on the node 127.0.0.1, ")
        assert cause in process.stderr


@pytest.mark.parametrize("token", [{}, {"RAY_AUTH_TOKEN": "1" * 64}], ids=["none", "another"])
def test_a_machine_without_the_token_is_told_to_copy_it(command, nodes, thin_gguf, tmp_path, token):
    files = (write_lines(tmp_path / "in.jsonl", [{"prompt": "a"}]), "-o", tmp_path / "out.jsonl")
    env = nodes.env | {"HOME": str(tmp_path)} | token
    process = command("batch", thin_gguf, *files, f"--ray={nodes.address}", env=env)
    assert process.returncode == 1
    assert re.match("error: .* token; copy ~/.ray/auth_token", process.stderr.splitlines()[-1])


def test_the_nodes_keep_the_date_and_bits_of_a_job(command, nodes, dated_gguf, tmp_path):
    source = write_lines(tmp_path / "in.jsonl", [{"prompt": "a", "top_logprobs": 2}] * 9)
    job = ("batch", dated_gguf, source, "-o", tmp_path / "out.jsonl", *SAMPLED)
    command(*job, "--limit=1", env={"OUZEL_KERNELS": "portable"})
    process = command(*job, f"--ray={nodes.address}", env=nodes.env)
    assert process.returncode == 0, process.stderr
    choices = [one["response"]["body"]["choices"] for one in read_lines(tmp_path / "out.jsonl")]
    assert choices == choices[:1] * 9


def test_a_job_outlives_a_worker_and_then_a_node(command, nodes, thin_gguf, tmp_path):
    lines = [{"id": n, "prompt": f"Number {n}"} if n % 500 else "bad" for n in range(5000)]
    source, target = write_lines(tmp_path / "in.jsonl", lines), tmp_path / "out.jsonl"
    job = ("batch", thin_gguf, source, *SAMPLED)
    command(*job, "-o", target, "--limit=10")  # begun on this machine
    process = subprocess.Popen(
        [sys.executable, "-m", "ouzel", *job, "-o", target, f"--ray={nodes.address}"],
        env=os.environ | nodes.env,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        wait_for_lines(target, 500, process)
        engines = nodes.engines()
        assert len(engines) == 2
        os.kill(engines[min(engines)], signal.SIGKILL)
        wait_for_lines(target, 2000, process)
        print(file=nodes.process.stdin, flush=True)
        stderr = process.communicate(timeout=600)[1]
    finally:
        process.kill()
    assert (process.returncode, "a node has failed" in stderr) == (1, True), stderr
    assert "5,000 of 5,000 results" in stderr
    assert "10 with an error" in stderr
    assert not re.search(r"Traceback|DeprecationWarning|max_restarts", stderr)

    command(*job, "-o", tmp_path / "here.jsonl")
    ours, theirs = (
        [(one["custom_id"], one["error"] or text_of(one)) for one in read_lines(path)]
        for path in (tmp_path / "here.jsonl", target)
    )
    assert (theirs, len(ours)) == (ours, len(lines))


def test_an_address_where_nothing_listens_is_refused_at_once(command, thin_gguf, tmp_path):
    files = (write_lines(tmp_path / "in.jsonl", [{"prompt": "a"}]), "-o", tmp_path / "out.jsonl")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        assert "cannot reach" in command("batch", thin_gguf, *files, f"--ray={address}").stderr
    assert "HOST:PORT" in command("batch", thin_gguf, *files, "--ray=local").stderr
