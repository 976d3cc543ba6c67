"""Decodes a file from the base64 in a JSON string, while that string arrives."""

import binascii
import io
import json
import string

from ouzel.protocols.failures import HttpError

_STANDARD = bytes.maketrans(b"-_", b"+/")
_IGNORED = bytes(set(range(256)) - set(f"{string.ascii_letters}{string.digits}+/-_".encode()))


class Base64File:
    def __init__(self, header: str) -> None:
        """The string starts with the `header` of its data URL, which may be empty."""
        self._header = header
        self._file = io.BytesIO()
        self._rest = b""  # under four letters

    @property
    def size_bytes(self) -> int:
        return self._file.tell()

    def add(self, characters: bytes | bytearray) -> None:
        """Take more of the string, as JSON spells it. It must not end within an escape."""
        try:
            text = json.loads(f'"{characters.decode(errors="replace")}"', strict=False)
        except ValueError:
            raise HttpError(400, "the body is not valid JSON: a file has a bad escape") from None
        text, self._header = text.removeprefix(self._header), ""
        letters = self._rest + text.encode(errors="ignore").translate(_STANDARD, _IGNORED)
        whole = len(letters) - len(letters) % 4
        self._file.write(binascii.a2b_base64(letters[:whole]))
        self._rest = letters[whole:]

    def finish(self) -> bytes:
        if len(self._rest) > 1:  # a lone letter holds no byte
            self._file.write(binascii.a2b_base64(self._rest + b"=="))
        return self._file.getvalue()  # which makes no copy
