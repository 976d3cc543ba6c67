"""Writes the codebooks of the IQ types and MXFP4, which it takes from the gguf package.

    python write_codebooks.py FILE

FILE is a header for the kernels if it ends in .h, and else a Python module. CMake runs this.
"""

import sys
from pathlib import Path

import numpy as np
from gguf import quants
from numpy.typing import NDArray

NOTICE = "Written by native/kernels/write_codebooks.py, from the gguf package (MIT License)."
LEVELS = ("IQ4_NL", "MXFP4")  # a code stands for one weight
GRIDS = ("IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S")  # for four, or for eight


def codebook(name: str) -> NDArray[np.int8]:
    """As [codes, the weights of one]."""
    quant = getattr(quants, name)
    if name in LEVELS:
        return np.array(quant.kvalues, np.int8).reshape(-1, 1)
    quant.init_grid()
    return quant.grid.astype(np.int8).reshape(quant.grid_shape)


def module() -> str:
    books = "".join(
        f'    "{name}": "{codebook(name).tobytes().hex()}",\n' for name in LEVELS + GRIDS
    )
    return f'"""{NOTICE}"""\n\nSIGNED_BYTES_IN_HEX = {{\n{books}}}\n'


def header() -> str:
    books = "".join(f"struct {name} {{\n{members(name)}}};\n" for name in LEVELS + GRIDS)
    return (
        f"// {NOTICE}\n#pragma once\n\n#include <cstdint>\n\n"
        f"namespace ouzel::codebooks {{\n{books}}}\n"
    )


def members(name: str) -> str:
    """types/grids.h says how an entry is laid out."""
    book = codebook(name)
    if name in LEVELS:
        return array("int8_t", "kLevels", book[:, 0])
    levels = np.unique(book)
    shifts = [1, 9, 17, 25, 3, 11, 19, 27][: book.shape[1]]
    entries = (np.searchsorted(levels, book) << shifts).sum(axis=1)
    return (
        f"  static constexpr int kCodes = {len(book)}, kWeights = {book.shape[1]};\n"
        + array("int8_t", "kLevels", levels)
        + array("uint32_t", "kEntries", entries)
    )


def array(type: str, name: str, values: NDArray[np.integer]) -> str:
    listed = ", ".join(map(str, values))
    return f"  static constexpr {type} {name}[] = {{{listed}}};\n"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(header() if path.suffix == ".h" else module())
