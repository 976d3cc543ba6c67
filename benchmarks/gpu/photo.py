"""A 12-megapixel photo through the Gemma twin and its twin tower on CUDA, at two pairs of budgets.

    python -m benchmarks.gpu.photo TWINS [--rounds 3]

It writes the twins into the folder, unless they are there: 16 GB. Each pair of budgets gets a fresh
process, in which nvidia-smi watches it, so nothing else may use the GPU.
"""

import argparse
import io
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from PIL import Image

import ouzel
from benchmarks.gpu.watching import watched
from benchmarks.targets import finish, show
from ouzel.diagnostics.bench.workload import SAMPLING
from ouzel.diagnostics.plan.image import PHOTO
from ouzel.llm.encoder import Encoder

GIB = 1 << 30
BUDGETS = ((16, 4), (4, 4))  # in GiB, of the GPU and of RAM
TWINS = {"gemma4-26b": "gemma4-26b.gguf", "gemma4-26b-tower": "gemma4-26b-mmproj.gguf"}
ANSWER_TOKENS = 32


class Reading(NamedTuple):
    tower_seconds: float
    first_token_seconds: float  # with decoding the JPEG, and the tower
    tokens: list[int]
    peak_memory_bytes: int


def photo(seed: int) -> bytes:
    pixels = np.random.default_rng(seed).integers(256, size=(300, 400, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize(PHOTO).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def read_photos(path: Path, photos: list[bytes], **options: Any) -> list[Reading]:
    """The first reading may compile kernels, and load the tower's weights."""
    encode, seconds, readings = Encoder.encode, [], []

    def timed(*arguments: Any) -> Any:
        began, values = time.perf_counter(), encode(*arguments)
        seconds.append(time.perf_counter() - began)
        return values

    with patch.object(Encoder, "encode", timed), ouzel.load(path, **options) as model:
        model.engine.preload(waits=True)
        for file in photos:
            parts = [{"type": "image", "image": file}, {"type": "text", "text": "What is this?"}]
            began = time.perf_counter()
            answer = model.chat(
                [{"role": "user", "content": parts}], max_tokens=ANSWER_TOKENS, seed=0, **SAMPLING
            )
            first = time.perf_counter() - began - answer.stats.decode_seconds
            peak_bytes = answer.stats.peak_memory_bytes
            readings.append(Reading(seconds[-1], first, list(answer.tokens), peak_bytes))
    return readings


def measure(path: Path, photos: list[bytes], gpu_gib: int, ram_gib: int) -> list[list[int]]:
    """Print the figures, and return the answers."""
    options = {"device": "cuda", "context": 1024, "speculate": "off"}
    budgets = {"gpu_memory": gpu_gib * GIB, "memory": ram_gib * GIB}
    with watched(10) as on_gpu, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        readings = pool.submit(read_photos, path, photos, **options, **budgets).result()

    print(f"{gpu_gib} GiB on the GPU and {ram_gib} GiB of RAM")
    for index, label in enumerate(("tower", "first token")):
        first, *later = (reading[index] for reading in readings)
        print(f"  {label}: {median(later):.3f} s, and {first:.3f} s for the first photo")
    peaks = {
        "RAM": (readings[-1].peak_memory_bytes, ram_gib),
        "GPU": (on_gpu.nbytes, gpu_gib),
    }
    for label, (peak, gib) in peaks.items():
        show(f"{label} at its peak: {peak >> 20} MiB", f"{gib} GiB", 0 < peak <= gib * GIB)
    return [reading.tokens for reading in readings]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu.photo", usage=__doc__)
    parser.add_argument("twins", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    args.twins.mkdir(parents=True, exist_ok=True)
    for name, file in TWINS.items():
        if not (path := args.twins / file).exists():
            subprocess.run([sys.executable, "-m", "benchmarks.twin", name, path], check=True)
    photos = list(map(photo, range(1 + args.rounds)))
    ample, tight = (measure(args.twins / TWINS["gemma4-26b"], photos, *pair) for pair in BUDGETS)
    show("the answers", "the same", ample == tight)
    finish()


if __name__ == "__main__":
    main()
