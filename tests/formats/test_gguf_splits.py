import numpy as np
import pytest

from ouzel.formats import open_checkpoint, read_floats
from tests.formats.files import ARRAYS, cut, refusal, write_gguf


@pytest.fixture
def parts(tmp_path):
    return write_gguf(tmp_path / "tiny.gguf", split_max_tensors=1)


def assert_whole(path):
    checkpoint = open_checkpoint(path)
    assert checkpoint.metadata["general.architecture"] == "tiny"
    for name, array in ARRAYS.items():
        assert np.array_equal(read_floats(checkpoint.tensors[name]), array)


def test_any_part_or_the_folder_opens_the_whole(parts, tmp_path):
    for path in (*parts, tmp_path):
        assert_whole(path)


def test_the_first_part_may_hold_only_metadata(tmp_path):
    assert_whole(write_gguf(tmp_path / "a.gguf", split_max_tensors=2, small_first_shard=True)[2])


def test_siblings_are_found_beside_a_link_to_a_blob(parts, tmp_path):
    for index, part in enumerate(parts):
        part.symlink_to(part.rename(tmp_path / f"blob{index}").name)
    (tmp_path / "alias").symlink_to(parts[1])
    assert_whole(parts[1])
    assert_whole(tmp_path / "alias")


def test_a_split_count_of_zero_means_one_file(tmp_path):
    [path] = write_gguf(tmp_path / "a.gguf", lambda writer: writer.add_uint16("split.count", 0))
    assert_whole(path)


def test_a_missing_or_dangling_part_is_named(parts):
    parts[1].unlink()
    assert f"{parts[1]} is missing" in refusal(parts[0])
    parts[1].symlink_to("gone")
    assert f"{parts[1]} is a link to a file that is missing" in refusal(parts[2])


def test_a_short_part_is_named(parts):
    cut(parts[2], 5000)
    assert f"{parts[2]} is truncated: 5,000 bytes" in refusal(parts[0])


def test_a_part_in_the_wrong_place_is_named(parts):
    parts[1].write_bytes(parts[2].read_bytes())
    assert f"{parts[1]} is not part 2 of 3" in refusal(parts[0])


def test_a_renamed_part_is_not_taken_for_the_whole(parts, tmp_path):
    assert "one of 3 parts" in refusal(parts[0].rename(tmp_path / "renamed.gguf"))


def test_whole_parts_that_lack_tensors_are_refused(parts):
    data = parts[1].read_bytes()
    parts[1].write_bytes(data[:8] + bytes(8) + data[16:])  # a tensor count of 0
    assert "hold 2 tensors, not 3" in refusal(parts[0])
