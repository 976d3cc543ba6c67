"""Encoding a tile of SmolVLM-256M, against llama.cpp's mtmd on the same file and threads.

python -m benchmarks.images PEER FOLDER [--threads N] [--rounds N]

FOLDER keeps the converted files, of under 1 GB.
"""

import argparse
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np

import ouzel
from benchmarks import targets
from benchmarks.logits import compile_against_peer
from ouzel.hub import locate

NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"
TYPES = ("f16", "bf16", "q8_0")
TARGET = 1.5


def convert(peer: Path, path: Path, *options: str) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        converter = [peer / "venv/bin/python", peer / "llama.cpp/convert_hf_to_gguf.py"]
        command = [*converter, locate(NAME), f"--outfile={path}", *options]
        subprocess.run(command, check=True, capture_output=True)
    return path


def our_seconds(path: Path, threads: int) -> float:
    """After a warm-up, as for the peer."""
    tile = np.random.default_rng(0).integers(256, size=(512, 512, 3), dtype=np.uint8)
    with ouzel.load(path, device="cpu", threads=threads) as model:
        encoder = model._inputs.vision.encoder()
        for _ in range(2):
            began = time.perf_counter()
            encoder.encode([tile], model.engine.core.ledger, lambda _: None)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("peer", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    text = convert(args.peer, args.folder / "text.gguf", "--outtype=q8_0")
    source = Path(__file__).with_name("peer_images.cpp")
    program = compile_against_peer(args.peer, source, args.folder, "mtmd")
    for kind in TYPES:
        tower = args.folder / kind / f"mmproj-{kind}.gguf"
        convert(args.peer, tower, "--mmproj", f"--outtype={kind}")
        if not (model := tower.with_name(text.name)).exists():
            model.hardlink_to(text)
        ours, theirs = [], []
        for _ in range(args.rounds):
            ours.append(our_seconds(model, args.threads))
            command = [program, model, tower, str(args.threads)]
            theirs.append(float(subprocess.run(command, check=True, capture_output=True).stdout))
        own, peers = map(statistics.median, (ours, theirs))
        figure = f"{kind}: {own:.2f} s against {peers:.2f} s, {peers / own:.2f} times as fast"
        targets.show(figure, TARGET, peers / own >= TARGET)
    targets.finish()


if __name__ == "__main__":
    main()
