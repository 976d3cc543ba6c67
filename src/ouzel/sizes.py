"""Sizes as people write and read them."""

import re
from fractions import Fraction

from ouzel.errors import RequestError

_MAX_BYTES = 1 << 50
_PREFIXES = "KMGT"
_SIZE = re.compile(
    r"(?P<number>\d{1,20}(\.\d{0,20})?|\.\d{1,20})\s*((?P<prefix>[KMGT])(?P<unit>I?B?)|B?)",
    re.ASCII | re.IGNORECASE,
)


def parse_size(size: str | float) -> int:
    """Count the bytes in a size. `2GB` is decimal; `2GiB` and `2G` are binary."""
    match = _SIZE.fullmatch(size.strip()) if isinstance(size, str) else None
    if match:
        base = 1000 if match["unit"] in ("B", "b") else 1024
        power = _PREFIXES.index(match["prefix"].upper()) + 1 if match["prefix"] else 0
        nbytes = int(Fraction(match["number"]) * base**power)
    elif isinstance(size, int | float) and not isinstance(size, bool) and size % 1 == 0:
        nbytes = int(size)
    else:
        raise RequestError(f"{size!r:.40} is not a size; write it like 2GiB, 1.5GB or 512M")

    if not 0 < nbytes <= _MAX_BYTES:
        fault = "under one byte" if nbytes < 1 else f"over {format_size(_MAX_BYTES)}"
        raise RequestError(f"a size cannot be {fault}; write it like 2GiB, 1.5GB or 512M")
    return nbytes


def format_size(nbytes: float) -> str:
    """Write a size for people, rounded to the nearest: "740 MiB", "1.5 GiB"."""
    value, power = nbytes, 0
    while round(abs(value)) >= 1024 and power < len(_PREFIXES):
        value, power = value / 1024, power + 1
    if power == 0:
        return f"{value:.0f} B"
    decimals = 2 if abs(value) < 10 else 1 if abs(value) < 100 else 0
    return f"{round(value, decimals):g} {_PREFIXES[power - 1]}iB"


def in_mib(nbytes: int) -> str:
    """A budget that is a whole number of MiB, as an option's value: "740MiB"."""
    return f"{nbytes >> 20}MiB"
