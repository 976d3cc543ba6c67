"""What only DeepSeek V4 has."""

from pathlib import Path

import pytest

import ouzel
from ouzel.formats import open_checkpoint
from tests import tiny
from tests.driving import assert_close
from tests.families import deepseek_v4, folders
from tests.families.checks import FLOAT32_ERROR, drive


@pytest.mark.slow
@pytest.mark.parametrize("threads", [None, 2])
def test_several_heavily_compressed_blocks_match_transformers(tmp_path, threads):
    folder, tokens = folders.write_published(tmp_path, deepseek_v4.FLASH), tiny.random_tokens(400)
    expected = tiny.transformers_logits(folders.load_in_transformers(folder), tokens)
    for chunk in (None, 1, 97):
        assert_close(drive(folder, threads=threads).logits(tokens, chunk), expected, FLOAT32_ERROR)


def test_a_damaged_table_of_routes_is_refused(tmp_path):
    folder = folders.write_published(tmp_path, deepseek_v4.FLASH)
    table = next(t for name, t in open_checkpoint(folder).tensors.items() if "tid2eid" in name)
    with Path(table.source.name).open("r+b") as file:
        file.seek(table.offset)
        file.write(b"\xff" * table.nbytes)
    with pytest.raises(ouzel.ModelError, match="tid2eid does not hold integers below 7"):
        ouzel.load(folder)
