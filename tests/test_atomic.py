import sys

import pytest

from ouzel.atomic import replacing


def test_the_new_file_appears_only_when_it_is_whole(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with replacing(path) as temporary:
        temporary.write_text("new")
        assert path.read_text() == "old"
    assert (path.read_text(), list(tmp_path.iterdir())) == ("new", [path])
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", [None, "chosen"])
def test_an_interrupt_leaves_only_the_old_file(tmp_path, name):
    def write():
        with replacing(path, name and tmp_path / name) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
