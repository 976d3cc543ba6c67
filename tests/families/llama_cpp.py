"""GGUF files from llama.cpp's own converter and quantizer. `peer` is what benchmarks/peer fills."""

import subprocess
from pathlib import Path

import numpy as np

from benchmarks.logits import compile_against_peer


def convert(peer, folder, options):
    """Write the folder's model beside it, in float32."""
    path = folder.with_name(f"{folder.name}.gguf")
    converter = [peer / "venv/bin/python", Path(__file__).with_name("converter.py")]
    _run(*converter, peer / "llama.cpp", folder, "--outtype=f32", f"--outfile={path}", *options)
    return path


def quantize(peer, path, kind):
    quantized = path.with_stem(f"{path.stem}-{kind}")
    _run(peer / "bin/llama-quantize", path, quantized, kind)
    return quantized


def logits(peer, path, ids):
    """From a float32 file with a float32 KV cache, so that only the order of its sums differs."""
    source = Path(__file__).parents[2] / "benchmarks/peer_logits.cpp"
    command = [compile_against_peer(peer, source, path.parent), path, "0", "float32"]
    result = subprocess.run(command, input=" ".join(map(str, ids)).encode(), capture_output=True)
    assert result.returncode == 0, result.stderr[-2000:]
    return np.frombuffer(result.stdout, np.float32).reshape(len(ids), -1)


def _run(*command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-2000:]
