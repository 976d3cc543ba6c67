"""The real model and the text that the benchmarks share."""

from pathlib import Path

HUB_ID = "ibm-granite/granite-3.1-1b-a400m-instruct"
QUANTS = ("Q4_K_M", "Q4_0")
SAMPLE = (Path(__file__).parent / "sample.txt").read_text()  # prose, and then code


def gguf_path(peer: Path, quant: str) -> Path:
    """`peer` is the folder that benchmarks/peer has filled."""
    return peer / f"granite-{quant}.gguf"
