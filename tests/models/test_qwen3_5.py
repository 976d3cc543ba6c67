"""What only Qwen3.5's configs can say."""

import pytest

import ouzel
from tests.families import folders, qwen3_5


@pytest.mark.parametrize(
    ("rope", "message"),
    [
        ({"rope_type": "default"}, "rope_theta is missing"),
        ({"rope_type": "yarn", "rope_theta": 500}, "factor is missing"),
        ({"rope_type": "llama3", "rope_theta": 500}, "'llama3'"),
    ],
)
def test_rope_is_never_guessed(tmp_path, rope, message):
    config = folders.read_config(folders.write_text_only(tmp_path, qwen3_5.DENSE))
    changes = {"rope_parameters": rope, "partial_rotary_factor": 0.5}
    folders.write_config(tmp_path, config | changes)
    with pytest.raises(ouzel.ModelError, match=message):
        ouzel.load(tmp_path)
