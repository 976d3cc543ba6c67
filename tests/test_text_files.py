import pytest

from ouzel.errors import RequestError
from ouzel.text_files import decode_text, encoding_of, read_text_file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["", "a", "一 café 🦦"])
def test_a_byte_order_mark_decides_and_is_dropped(encoding, text):
    assert decode_text(f"\ufeff{text}".encode(encoding)) == text


@pytest.mark.parametrize("data", [b"", b"a\0", b"\0a\0b", b"a\0\0\0", b"caf\xe9"])
def test_nothing_is_guessed_without_a_mark(data):
    assert (encoding_of(data), encoding_of(data, unmarked="cp1252")) == ("utf-8", "cp1252")


def test_a_file_is_read_up_to_its_limit_and_errors_name_the_option(tmp_path):
    path = tmp_path / "file"
    with pytest.raises(RequestError, match=r"No such file.*; check --option$"):
        read_text_file(path, option="--option")
    path.write_bytes(b"a" * (1 << 20))
    assert len(read_text_file(path, max_bytes=1 << 20)) == 1 << 20
    path.write_bytes(b"a" * (1 << 20) + b"a")
    with pytest.raises(RequestError, match=r"is over 1 MiB; give a shorter file$"):
        read_text_file(path, max_bytes=1 << 20)
