"""What `ouzel list --available` shows: the short names, and what each asks of this machine."""

import textwrap
from typing import Any

from ouzel.hub.catalog import RELEASES, Release
from ouzel.sizes import format_size

AvailableModel = dict[str, Any]  # an object of `ouzel list --available --json`

_HEADINGS = ("NAME", "SIZE", "TRUNK", "SMALLEST BUDGET", "TRUNK FITS")
_NOTE_COLUMNS = 80


def gather(budget_bytes: int) -> list[AvailableModel]:
    return [_describe(name, release, budget_bytes) for name, release in RELEASES.items()]


def format_table(rows: list[AvailableModel]) -> str:
    cells: list[tuple[str, ...]] = [_HEADINGS]
    for row in rows:
        sizes = (row[key] for key in ("size_bytes", "trunk_bytes", "smallest_budget_bytes"))
        cells.append((row["name"], *map(_rounded, sizes), "yes" if row["trunk_fits"] else "no"))
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, others, widths)]) for name, *others in cells
    )


def format_notes(budget_bytes: int) -> str:
    notes = (
        "Every model runs from its smallest budget up. It is far faster if its trunk, the weights "
        f"that every token uses, fits in the default budget too: now {format_size(budget_bytes)}.",
        "Sizes are those of the published files. Trunks and budgets are estimated from each "
        "model's config; `ouzel plan NAME` reads the real headers, and tells the speed.",
    )
    return "\n".join(["", *(textwrap.fill(note, _NOTE_COLUMNS) for note in notes)])


def _describe(name: str, release: Release, budget_bytes: int) -> AvailableModel:
    trunk_bytes, smallest_bytes = (
        round(release.trunk_gigabytes * 1e9),
        release.budget_mebibytes << 20,
    )
    return {
        "name": name,
        "id": release.id,
        "size_bytes": round(release.gigabytes * 1e9),
        "trunk_bytes": trunk_bytes,
        "smallest_budget_bytes": smallest_bytes,
        "trunk_fits": smallest_bytes + trunk_bytes <= budget_bytes,
    }


def _rounded(nbytes: int) -> str:
    """As `format_size`, but without digits that an estimate lacks."""
    number, unit = format_size(nbytes).split()
    return f"{float(number):.{1 if float(number) < 10 else 0}f} {unit}"
