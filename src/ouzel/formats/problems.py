"""What can be wrong with a file in any format, and how to say it in one line."""

from ouzel.errors import ModelError
from ouzel.formats.source import Source


def damaged(source: Source, cause: str) -> ModelError:
    return ModelError(f"{source.name} is damaged: {cause}; download it again")


def truncated(source: Source, needed_bytes: int, *, in_header: bool = False) -> ModelError:
    """The error for a short file. A cut header gives only a lower bound on what is missing."""
    missing = needed_bytes - source.size
    amount = "1 byte is" if missing == 1 else f"{missing:,} bytes are"
    cause = f" inside its header: at least {amount}" if in_header else f": {amount}"
    return ModelError(f"{source.name} is truncated{cause} missing; download it again")


def refuse_placeholder(source: Source, start: bytes) -> None:
    """Refuse what a failed download leaves in place of a file, given the file's first bytes."""
    if not start:
        raise ModelError(f"{source.name} is empty; download it again")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(
            f"{source.name} is a Git LFS pointer, not the file itself; "
            "run `git lfs pull` in its folder"
        )
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html", b"<?xml")):
        raise ModelError(
            f"{source.name} is a web page, not a model file; download it again from a direct link"
        )
    if start.startswith(b"\x00\x05\x16\x07\x00\x02\x00\x00"):
        raise ModelError(
            f"{source.name} holds only macOS file attributes; use the file without '._' in its name"
        )


def first_bytes(source: Source) -> bytes:
    """Enough of a file's start to tell what it is."""
    return source.read(0, min(source.size, 64))
