"""Mean KL divergence from transformers in float32, over 512 tokens of prose and code.

    python -m benchmarks.accuracy PEER [FILE ...]

llama.cpp gets the same token ids, with flash attention on and off, and its lower figure counts.
A FILE is "safetensors" or a type, such as IQ2_XS. The default is all, which take hours to make.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

import ouzel
from benchmarks import granite, targets
from benchmarks.logits import divergence, peer_logits
from ouzel.graph import Floats

TOKENS = 512
TARGET_DIVERGENCE, TARGET_RATIO = 0.002, 1.1
FILES = ("safetensors", *granite.QUANTS, *granite.MORE_QUANTS)


def transformers_logits() -> tuple[list[int], Floats]:
    ids = transformers.AutoTokenizer.from_pretrained(granite.HUB_ID).encode(granite.SAMPLE)[:TOKENS]
    assert len(ids) == TOKENS
    model = transformers.AutoModelForCausalLM.from_pretrained(granite.HUB_ID, dtype=torch.float32)
    with torch.no_grad():
        return ids, model(torch.tensor([ids])).logits[0].numpy()


def ouzel_logits(model: str | Path, ids: list[int], **options: Any) -> Floats:
    with ouzel.load(model, **options) as loaded:
        assert loaded.tokenizer.encode(granite.SAMPLE)[:TOKENS] == ids
        return loaded.logits(ids)


def compare(peer: Path, quant: str, ids: list[int], expected: Floats) -> tuple[float, float]:
    """Ouzel's divergence on a quantized file, and llama.cpp's."""
    path = granite.gguf_path(peer, quant)
    theirs = min(divergence(expected, logits) for logits in peer_logits(peer, path, ids))
    return divergence(expected, ouzel_logits(path, ids)), theirs


def show_safetensors(ids: list[int], expected: Floats) -> None:
    ours = divergence(expected, ouzel_logits(granite.HUB_ID, ids))
    result = targets.verdict(ours < TARGET_DIVERGENCE)
    print(f"safetensors  ouzel {ours:.6f}  target {TARGET_DIVERGENCE} {result}")
    ours = divergence(expected, ouzel_logits(granite.HUB_ID, ids, kv_type="float32"))
    print(f"  float32 KV ouzel {ours:.1e}", flush=True)


def show_quantized(peer: Path, quant: str, ids: list[int], expected: Floats) -> None:
    ours, theirs = compare(peer, quant, ids, expected)
    result = targets.verdict(ours <= TARGET_RATIO * theirs)
    print(
        f"{quant:12} ouzel {ours:.6f}  llama.cpp {theirs:.6f}  ratio {ours / theirs:.2f}  "
        f"target {TARGET_RATIO} {result}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", usage=__doc__)
    parser.add_argument("peer", type=Path)
    parser.add_argument("files", nargs="*", default=FILES)
    args = parser.parse_args()
    if unknown := [name for name in args.files if name not in FILES]:
        parser.error(f"there is no file {unknown[0]}; use one of: {' '.join(FILES)}")
    ids, expected = transformers_logits()
    for name in args.files:
        if name == "safetensors":
            show_safetensors(ids, expected)
        else:
            show_quantized(args.peer, name, ids, expected)


if __name__ == "__main__":
    main()
    targets.finish()
