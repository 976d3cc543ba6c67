"""The real model and the text that the benchmarks share."""

import subprocess
import sys
from pathlib import Path

HUB_ID = "ibm-granite/granite-3.1-1b-a400m-instruct"
QUANTS = ("Q4_K_M", "Q4_0")
# llama.cpp's names for files that are mostly of each other weight type. IQ2_M is mostly IQ2_S.
MORE_QUANTS = (
    "Q8_0", "Q6_K", "Q5_K_M", "Q5_1", "Q5_0", "Q4_1", "IQ4_NL", "IQ4_XS", "MXFP4_MOE", "Q3_K_M",
    "IQ3_S", "IQ3_XXS", "Q2_K", "IQ2_M", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S",
)  # fmt: skip
SAMPLE = (Path(__file__).parent / "sample.txt").read_text()  # prose, and then code


def gguf_path(peer: Path, quant: str) -> Path:
    """`peer` is the folder that benchmarks/peer has filled. It makes one of MORE_QUANTS now."""
    path = peer / f"granite-{quant}.gguf"
    if quant in MORE_QUANTS and not path.exists():
        subprocess.run(
            [Path(__file__).with_name("peer"), peer, quant], stdout=sys.stderr, check=True
        )
    return path
