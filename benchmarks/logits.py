"""Getting llama.cpp's logits, and measuring how far two engines' logits are apart."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ouzel.graph import Floats


def compile_against_peer(peer: Path, source: Path, folder: Path, *more: str) -> Path:
    """`more` names libraries of the peer's besides llama."""
    program = folder / source.stem
    includes = [f"-I{peer}/llama.cpp/{name}" for name in ("include", "ggml/include", "tools/mtmd")]
    libraries = [f"-L{peer}/bin", f"-Wl,-rpath,{peer.resolve()}/bin", "-lllama"]
    libraries += [f"-l{name}" for name in more]
    compiler = os.environ.get("CXX", "c++")
    subprocess.run([compiler, "-w", source, "-o", program, *includes, *libraries], check=True)
    return program


def peer_logits(peer: Path, path: Path, ids: list[int]) -> list[Floats]:
    """With flash attention off, and on."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("peer_logits.cpp")
        program = compile_against_peer(peer, source, Path(folder))
        text = " ".join(map(str, ids)).encode()
        runs = [
            subprocess.run([program, path, flag], input=text, capture_output=True, check=True)
            for flag in "01"
        ]
    return [np.frombuffer(run.stdout, np.float32).reshape(len(ids), -1) for run in runs]


def divergence(expected: Floats, actual: Floats) -> float:
    """The mean KL divergence of the rows, one at a time, as a vocabulary can be large."""
    pairs = zip(map(_log_softmax, expected), map(_log_softmax, actual), strict=True)
    return float(np.mean([np.sum(np.exp(p) * (p - q)) for p, q in pairs]))


def top_agreement(expected: Floats, actual: Floats) -> float:
    """The share of rows with the same likeliest token."""
    return float(np.mean(expected.argmax(-1) == actual.argmax(-1)))


def _log_softmax(row: Floats) -> NDArray[np.float64]:
    shifted = row.astype(np.float64) - row.max()
    return shifted - np.log(np.exp(shifted).sum())
