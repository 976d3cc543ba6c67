"""GGUF files from llama.cpp's own converter and quantizer. `peer` is what benchmarks/peer fills."""

import atexit
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.logits import compile_against_peer
from tests.forking import ForkServer


def convert(peer, folder, options):
    """Write the folder's model beside it, in float32."""
    path = folder.with_name(f"{folder.name}.gguf")
    result = _converter(peer).run(
        [str(folder), "--outtype=f32", f"--outfile={path}", *options], b""
    )
    assert result.returncode == 0, result.stderr[-2000:].decode(errors="replace")
    return path


def quantize(peer, path, kind):
    quantized = path.with_stem(f"{path.stem}-{kind}")
    _run(peer / "bin/llama-quantize", path, quantized, kind)
    return quantized


def logits(peer, path, ids):
    """From a float32 file with a float32 KV cache, so that only the order of its sums differs."""
    command = [_logits_program(peer), path, "0", "float32"]
    result = subprocess.run(command, input=" ".join(map(str, ids)).encode(), capture_output=True)
    assert result.returncode == 0, result.stderr[-2000:]
    return np.frombuffer(result.stdout, np.float32).reshape(len(ids), -1)


@cache
def _converter(peer):
    script = Path(__file__).with_name("converter.py")
    server = ForkServer(peer / "venv/bin/python", script, peer / "llama.cpp")
    atexit.register(server.close)
    return server


@cache
def _logits_program(peer):
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    source = Path(__file__).parents[2] / "benchmarks/peer_logits.cpp"
    return compile_against_peer(peer, source, Path(folder.name))


def _run(*command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-2000:]
