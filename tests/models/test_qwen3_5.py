"""What only Qwen3.5's configs can say."""

import json

import pytest

import ouzel
from tests.families import folders, qwen3_5


@pytest.mark.parametrize(
    ("rope", "message"),
    [({"rope_type": "default"}, "rope_theta is missing"), ({"rope_type": "yarn"}, "'yarn'")],
)
def test_rope_is_never_guessed(tmp_path, rope, message):
    config = folders.write_text_only(tmp_path, qwen3_5.DENSE) / "config.json"
    config.write_text(json.dumps(folders.read_config(tmp_path) | {"rope_parameters": rope}))
    with pytest.raises(ouzel.ModelError, match=message):
        ouzel.load(tmp_path)
