import pytest

from ouzel.errors import ModelError
from ouzel.formats import read_json, read_text
from tests.formats.files import Memory

BAD_JSON = {
    "empty": b"",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "not UTF-8": '{"é": 1}'.encode("latin-1"),
    "line 2:1": b'{"a":\n',
    "not an object": b"[1]",
    "too long": b'{"a": ' + b"9" * 5000 + b"}",
    "64 levels": b'{"a": ' + b"[" * 64 + b"]" * 64 + b"}",
    "nested": b'{"a": ' * 100_000,
}


def test_a_byte_order_mark_is_dropped():
    source = Memory('{"é": [1]}'.encode("utf-8-sig"))
    assert (read_text(source), read_json(source)) == ('{"é": [1]}', {"é": [1]})


@pytest.mark.parametrize("cause", BAD_JSON)
def test_bad_json_is_refused_with_its_cause(cause):
    with pytest.raises(ModelError, match=f"^memory .*{cause}"):
        read_json(Memory(BAD_JSON[cause]))


def test_a_huge_file_is_refused_unread():
    source = Memory(b"")
    source.size, source.read = 1 << 40, None
    with pytest.raises(ModelError, match="the limit is"):
        read_text(source)
