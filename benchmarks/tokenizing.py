"""The time to tokenize 1 MB of awkward text, and how long that keeps the GIL from other threads.

    python -m benchmarks.tokenizing PEER

Both are CPU time, from the faster of two runs.
"""

import random
import string
import sys
import threading
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from benchmarks import granite, targets
from ouzel.chat.loading import load_tokenizer
from ouzel.formats import open_checkpoint
from ouzel.memory import process
from ouzel.tokenizer.tokenizer import Tokenizer

TEXT_BYTES, RUNS = 1_000_000, 2
TARGET_SECONDS = 1.0
TARGET_GEMMA_MIB = 36  # `tokenizers` with its own merges takes about 120


def shuffled(units: Sequence[str]) -> str:
    return "".join(random.Random(0).choices(units, k=TEXT_BYTES))


def awkward_texts(special_token: str) -> dict[str, str]:
    """Each is cut or repeated to make `TEXT_BYTES`."""
    return {
        "prose and code": granite.SAMPLE,
        "one sign": "=",
        "spaces": " ",
        "new lines": "\n",
        "one letter": "a",
        "letters": shuffled(string.ascii_lowercase),
        "digits": shuffled(string.digits),
        "signs": shuffled(string.punctuation),
        "one-letter words": "a ",
        "letter, digit": "a1",
        "digit, new line": "1\n",
        "digit, return": "1\r",
        "sign, return": "=\r",
        "Chinese": shuffled([chr(code) for code in range(0x4E00, 0x5E00)]),
        "emoji": shuffled([chr(code) for code in range(0x1F600, 0x1F650)]),
        "random bytes": random.Random(0).randbytes(TEXT_BYTES).decode("latin-1"),
        "special tokens": special_token,
        "special, letter": special_token + "a",
        "random ASCII": shuffled([chr(code) for code in range(128)]),
        "NUL, digit": "\x001",
    }


def one_megabyte(unit: str) -> str:
    data = unit.encode()
    return (data * (TEXT_BYTES // len(data) + 1))[:TEXT_BYTES].decode(errors="ignore")


def measure(tokenizer: Tokenizer, text: str) -> tuple[float, float]:
    """Seconds in all, and the most between two turns of another thread that wants to run."""
    worker = threading.Thread(target=tokenizer.encode, args=[text])
    turns = [time.process_time()]
    worker.start()
    while worker.is_alive():
        time.sleep(0.005)
        turns.append(time.process_time())
    return turns[-1] - turns[0], max(later - earlier for earlier, later in pairwise(turns))


def main(peer: Path) -> None:
    before = process.resident_bytes()
    gemma = load_tokenizer(open_checkpoint(peer / "llama.cpp/models/ggml-vocab-gemma-4.gguf"))
    process.release_free_memory()
    mib = (process.resident_bytes() - before) / 2**20
    targets.show(f"Gemma's tokenizer: {mib:.0f} MiB", TARGET_GEMMA_MIB, mib <= TARGET_GEMMA_MIB)
    for model, tokenizer in {
        "Gemma": gemma,
        "Granite": load_tokenizer(open_checkpoint(granite.gguf_path(peer, "Q4_0"))),
    }.items():
        print(f"{model}: seconds for 1 MB, and the longest stall of another thread")
        for name, unit in awkward_texts(tokenizer.named_tokens["eos_token"]).items():
            text = one_megabyte(unit)
            seconds, stall = min(measure(tokenizer, text) for _ in range(RUNS))
            figure = f"{name:17} {seconds:5.2f} s {1000 * stall:4.0f} ms"
            targets.show(figure, f"{TARGET_SECONDS} s", seconds < TARGET_SECONDS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    targets.finish()
