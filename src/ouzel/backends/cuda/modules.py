"""The kernels' sources. A module is one source file, compiled with some macros defined."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ouzel.formats.decoding import codebook

KERNELS = Path(__file__).with_name("kernels")

_CODEBOOKS = {"IQ4_XS": "IQ4_NL", "IQ1_M": "IQ1_S", "FP4": "MXFP4"}  # of types that share one
_KEY_LANES = 8


class Module(NamedTuple):
    file: str
    defines: tuple[tuple[str, str], ...] = ()

    def codebook_header(self) -> str:
        """The text of `codebook.cuh`, which differs with the module's weight type."""
        name = dict(self.defines).get("TYPE", "")
        name = _CODEBOOKS.get(name, name)
        entries = codebook(name) if name.startswith(("IQ", "MX")) else np.zeros(16)
        words = ",".join(map(str, entries.astype(np.int8).reshape(-1).view("<u4")))
        return f"__device__ const unsigned kCodebook[] = {{{words}}};\n"


ROWS, NARROW = Module("rows.cu"), Module("narrow.cu")


def matmul(type_name: str) -> Module:
    return Module("matmul.cu", (("TYPE", type_name),))


def attention(value_bytes: int) -> Module:
    return Module("attention.cu", (("KV_BYTES", str(value_bytes)),))


def linear_attention(key_size: int) -> Module:
    return Module("linear_attention.cu", (("LANE_KEYS", str(-(-key_size // _KEY_LANES))),))
