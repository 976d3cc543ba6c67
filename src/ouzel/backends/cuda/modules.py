"""The kernels' sources. A module is one source file, compiled with some macros defined."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ouzel.formats.decoding import codebook

KERNELS = Path(__file__).with_name("kernels")

# Of the types that share one:
_CODEBOOKS = {"IQ4_XS": "IQ4_NL", "IQ1_M": "IQ1_S"} | dict.fromkeys(
    ["FP4", "FP4_16", "NVFP4"], "MXFP4"
)
_KEY_LANES = 8
_SPILLED_BYTES = 640  # of attention over very wide heads, whose blocks run short of registers


class Module(NamedTuple):
    file: str
    defines: tuple[tuple[str, str], ...] = ()
    generated: str = ""  # the text of the header generated.cuh

    @property
    def spilled_bytes(self) -> int:
        """How far its threads' stacks may outgrow those that a context starts with."""
        defines = dict(self.defines)
        warps, value_bytes = int(defines.get("WARPS", 0)), int(defines.get("KV_BYTES", 0))
        return _SPILLED_BYTES if warps > (8 if value_bytes == 4 else 12) else 0


ROWS, NARROW, EXPERTS, DRAWING = map(Module, ("rows.cu", "narrow.cu", "experts.cu", "drawing.cu"))


@cache
def matmul(type_name: str, is_transposed: bool = False) -> Module:
    name = _CODEBOOKS.get(type_name, type_name)
    entries = codebook(name) if name.startswith(("IQ", "MX")) else np.zeros(16)
    words = ",".join(map(str, entries.astype(np.int8).reshape(-1).view("<u4")))
    defines = (("TYPE", type_name), ("TRANSPOSED", str(int(is_transposed))))
    return Module("matmul.cu", defines, f"__device__ const unsigned kCodebook[] = {{{words}}};\n")


def attention(
    value_bytes: int, warps: int, is_relative: bool = False, for_patches: bool = False
) -> Module:
    defines = {"KV_BYTES": value_bytes, "WARPS": warps}
    defines |= {"RELATIVE": is_relative, "PATCHES": for_patches}
    return Module("attention.cu", tuple((name, f"{value:d}") for name, value in defines.items()))


def indexer(value_bytes: int) -> Module:
    return Module("indexer.cu", (("KV_BYTES", str(value_bytes)),))


def linear_attention(key_size: int) -> Module:
    return Module("linear_attention.cu", (("LANE_KEYS", str(-(-key_size // _KEY_LANES))),))
