"""What only Gemma 4's configs can say."""

import pytest

import ouzel
from tests import tiny
from tests.families import TOKENS, folders, gemma4
from tests.families.checks import assert_matches


def test_layers_with_padded_numbers_get_their_own_head_sizes(tmp_path):
    layer_types = 2 * [*5 * ["sliding_attention"], "full_attention"]
    folder = folders.write_text_only(
        tmp_path, gemma4.DENSE, num_hidden_layers=12, layer_types=layer_types
    )
    assert list(folders.read_config(folder)["per_layer_config"]) == ["05", "11"]
    assert_matches(folder, tiny.transformers_logits(folders.load_in_transformers(folder), TOKENS))


@pytest.mark.parametrize("write", [folders.write_text_only, folders.write_published])
@pytest.mark.parametrize("key", ["hidden_size_per_layer_input", "num_kv_shared_layers"])
def test_per_layer_inputs_and_shared_state_are_refused(tmp_path, write, key):
    folder = write(tmp_path, gemma4.DENSE, **{key: 2})
    with pytest.raises(ouzel.ModelError, match=f"{key}.*E2B and E4B"):
        ouzel.load(folder)
