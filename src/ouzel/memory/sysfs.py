"""Linux's files under /proc and /sys. One that is absent, as on other systems, reads as empty."""

from pathlib import Path

ROOT = Path("/")


def read_text(path: Path | str) -> str:
    """A relative path starts at `ROOT`."""
    try:
        return (ROOT / path).read_text(errors="replace").strip()
    except OSError:
        return ""


def read_counts(path: Path | str) -> dict[str, int]:
    """Read a file like memory.stat, whose lines each have a name and then a number."""
    rows = (line.split() for line in read_text(path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}
