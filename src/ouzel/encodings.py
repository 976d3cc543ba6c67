"""What a byte order mark says."""

import codecs

_ENCODINGS = {  # UTF-32's mark starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def marked_encoding(start: bytes) -> str | None:
    """The codec that takes the mark off too."""
    return next((codec for mark, codec in _ENCODINGS.items() if start.startswith(mark)), None)
