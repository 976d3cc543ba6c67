"""GGUF files from Ollama's own converter and quantizer. OUZEL_OLLAMA names its program.

Version 0.24 is the last that writes the layouts of Ollama's library.
"""

import json
import os
import socket
import subprocess
import time

import pytest

# The families whose floats it converts. Of gpt-oss it takes only MXFP4.
CONVERTED = ("gemma4-moe", "gemma4-dense", "qwen3_5-moe", "qwen3_5-dense", "qwen3_next")

_START_SECONDS = 60


class Ollama:
    """A server on a port of its own, which keeps to one folder and asks no other host."""

    def __init__(self, program, home):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        self.store, self._program = home / "models", program
        self._variables = {
            "HOME": str(home),
            "OLLAMA_MODELS": str(self.store),
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_NO_CLOUD": "1",
        }
        self._server = subprocess.Popen(
            [program, "serve"],
            env=self._variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def wait(self):
        deadline = time.monotonic() + _START_SECONDS
        while (result := self._run("list")).returncode:
            assert self._server.poll() is None, result.stderr
            assert time.monotonic() < deadline, result.stderr
            time.sleep(0.2)

    def create(self, name, folder, *options):
        """Import a folder into the store, and return its blob."""
        (modelfile := folder.with_name("Modelfile")).write_text(f"FROM {folder}\n")
        result = self._run("create", name, "--file", modelfile, *options)
        assert result.returncode == 0, result.stderr[-2000:]
        manifest = self.store / f"manifests/registry.ollama.ai/library/{name}/latest"
        layers = json.loads(manifest.read_text())["layers"]
        [digest] = [one["digest"] for one in layers if one["mediaType"].endswith(".model")]
        return self.store / "blobs" / digest.replace(":", "-")

    def close(self):
        self._server.terminate()
        self._server.wait()

    def _run(self, *arguments):
        command = [self._program, *arguments]
        return subprocess.run(command, env=self._variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    if not (program := os.environ.get("OUZEL_OLLAMA")):
        pytest.skip("OUZEL_OLLAMA does not name Ollama's program")
    server = Ollama(program, tmp_path_factory.mktemp("ollama"))
    try:
        server.wait()
        yield server
    finally:
        server.close()
