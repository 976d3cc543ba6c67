"""Mean KL divergence from the NumPy back end, for Ouzel and llama.cpp, on twins cut to 6 layers.

    python -m benchmarks.agreement PEER TWINS [MODEL ...] [--tokens N]

Real Granite is there as a yardstick. If llama.cpp is about as near to the NumPy back end on a twin
as on Granite, then the two compute the same architecture. Every engine gets the ids of the same
prose, and llama.cpp's better setting of flash attention counts.

On a twin, most of the mean comes from the one token in ten whose rounding changes a route. Over 256
tokens, chance moves it by a sixth, so the default is 2,048. That also passes Gemma's window.
"""

import argparse
from pathlib import Path

import ouzel
from benchmarks import granite, targets
from benchmarks.logits import divergence, peer_logits, top_agreement
from benchmarks.twin.folder import TwinFolder
from ouzel.formats import open_checkpoint
from ouzel.graph import Floats
from ouzel.models import record_model
from tests.driving import Driver

TWINS = ("gemma-6", "qwen-35b-6")
YARDSTICKS = {f"granite-{quant}": quant for quant in granite.QUANTS}
TARGET_RATIO = 1.1
TEXT = granite.SAMPLE + (Path(__file__).parents[1] / "LICENSE").read_text()


def ouzel_logits(path: Path, tokens: int) -> tuple[list[int], Floats]:
    with ouzel.load(path) as model:
        ids = model.tokenizer.encode(TEXT)[:tokens]
        return ids, model.logits(ids)


def numpy_logits(path: Path, ids: list[int]) -> Floats:
    return Driver(record_model(open_checkpoint(path)).program, threads=None).logits(ids)


def compare(peer: Path, path: Path, tokens: int) -> tuple[str, float]:
    """A row of the table, and Ouzel's divergence as a multiple of llama.cpp's."""
    ids, ours = ouzel_logits(path, tokens)
    expected = numpy_logits(path, ids)
    theirs = min(peer_logits(peer, path, ids), key=lambda logits: divergence(expected, logits))
    our_divergence, their_divergence = divergence(expected, ours), divergence(expected, theirs)
    ratio = our_divergence / their_divergence
    return (
        f"{len(ids):6} {our_divergence:10.6f} {top_agreement(expected, ours):6.1%} "
        f"{their_divergence:13.6f} {top_agreement(expected, theirs):6.1%} {ratio:6.2f}"
    ), ratio


def main() -> None:
    names = [*YARDSTICKS, *TWINS]
    parser = argparse.ArgumentParser(usage=__doc__, epilog=f"models: {' '.join(names)}")
    parser.add_argument("peer", type=Path)
    parser.add_argument("twins", type=Path)
    parser.add_argument("models", nargs="*", default=names)
    parser.add_argument("--tokens", type=int, default=2048)
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.models if name not in names]:
        parser.error(f"there is no model {unknown[0]}; use one of: {' '.join(names)}")

    twins = TwinFolder(args.twins, args.peer)
    print("KL divergence from the NumPy back end, and how often the top token is the same.")
    print("model          tokens   ouzel KL    top  llama.cpp KL    top  ratio", flush=True)
    for name in args.models:
        is_twin = name in TWINS
        path = twins.get(name) if is_twin else granite.gguf_path(args.peer, YARDSTICKS[name])
        row, ratio = compare(args.peer, path, args.tokens)
        if is_twin:
            row += f"  target {TARGET_RATIO} {targets.verdict(ratio <= TARGET_RATIO)}"
        print(f"{name:14} {row}", flush=True)


if __name__ == "__main__":
    main()
    targets.finish()
