"""Gemma 4's assistant as a draft head: its logits against transformers', and how it is found."""

import copy
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import ouzel
from ouzel.cli.fetching import fetch
from ouzel.cli.store import pull
from ouzel.engine.sampler import Sampler
from ouzel.engine.speculation.estimates import DraftCostModel
from ouzel.formats import open_checkpoint
from ouzel.hub import SHORT_NAMES, cached_heads
from ouzel.hub.ids import HubId
from ouzel.models import record_model
from tests import tiny
from tests.driving import Driver, assert_close, assert_same_bits
from tests.engine.speculation.test_mtp import DRAFTED, KNOWN, SAMPLED, draft_logits
from tests.families import folders, gemma4, llama_cpp
from tests.families.checks import FLOAT32_ERROR, drive
from tests.families.family import Family

pytestmark = pytest.mark.usefixtures("hub")

TOKENS = tiny.random_tokens(103)
# Of known tokens: within the window of 40, at a page's end, and with the window at a page's start.
COUNTS = [5, 64, 103]
NARROW = {
    "hidden_size": 28, "intermediate_size": 45, "num_attention_heads": 12,
    "num_hidden_layers": 3, "num_kv_shared_layers": 3,
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
    "vocab_size_per_layer_input": 0, "final_logit_softcapping": None, "rms_norm_eps": 2e-3,
}  # fmt: skip


def assistant_shapes(config):
    import transformers

    parsed = transformers.Gemma4AssistantConfig.from_dict(copy.deepcopy(config))
    tensors = transformers.Gemma4AssistantForCausalLM(parsed).state_dict()
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}


def write_assistant(folder, model_width=60, **changes):
    outer = {
        "architectures": ["Gemma4AssistantForCausalLM"], "model_type": "gemma4_assistant",
        "backbone_hidden_size": model_width, "tie_word_embeddings": True,
    }  # fmt: skip
    family = Family(
        gemma4.DENSE.text_config | NARROW, {}, gemma4.DENSE.sampling, outer_config=outer,
        shapes=assistant_shapes, draws=gemma4.DENSE.draws,
    )  # fmt: skip
    return folders.write_published(folder, family, "float32", **changes)


def write_both(parent, family):
    model = folders.write_published(parent / "tiny", family, "float32")
    return model, write_assistant(parent / "tiny-assistant")


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_both(tmp_path_factory.mktemp("gemma"), gemma4.MOE)


def program_of(model, assistant):
    return record_model(open_checkpoint(model), assistant=open_checkpoint(assistant)).program


def our_logits(model, assistant, count, **options):
    program = program_of(model, assistant)
    return draft_logits(program, known=TOKENS[:count], shares_kv=True, **options)


def logits_by_transformers(model, assistant, count):
    """Its sliding layers get what its KV cache keeps: the window, less the token's own place."""
    import torch
    import transformers

    text = folders.load_in_transformers(model).model.language_model
    head = transformers.Gemma4AssistantForCausalLM.from_pretrained(assistant, dtype="float32")
    with torch.no_grad():
        known = text(torch.tensor([TOKENS[:count]]), return_shared_kv_states=True)
        row, cache, logits = known.last_hidden_state[:, -1:], dict(known.shared_kv_states), []
        kept = text.config.sliding_window - 1
        cache["sliding_attention"] = [x[:, :, -kept:] for x in cache["sliding_attention"]]
        for token in DRAFTED:
            both = torch.cat([text.embed_tokens(torch.tensor([[token]])), row], -1)
            position = torch.tensor([[count]])
            result = head(inputs_embeds=both, position_ids=position, shared_kv_states=cache)
            row = result.last_hidden_state
            logits.append(result.logits[0, 0].numpy())
    return np.stack(logits)


@pytest.mark.parametrize("count", COUNTS)
def test_it_matches_transformers(paths, count):
    expected = logits_by_transformers(*paths, count)
    assert_close(our_logits(*paths, count, threads=None), expected, FLOAT32_ERROR)
    assert_close(actual := our_logits(*paths, count), expected, FLOAT32_ERROR)
    assert_same_bits(our_logits(*paths, count, chunk=1, slots=2, threads=3), actual)


@pytest.mark.slow
def test_either_may_be_a_gguf_file(paths, peer, tmp_path, monkeypatch):
    model, assistant = (shutil.copytree(path, tmp_path / path.name) for path in paths)
    model_file, assistant_file = (llama_cpp.convert(peer, path, []) for path in (model, assistant))
    expected = logits_by_transformers(*paths, COUNTS[-1])
    for pair in ((model_file, assistant_file), (model_file, assistant), (model, assistant_file)):
        assert_close(our_logits(*pair, COUNTS[-1]), expected, FLOAT32_ERROR)

    shutil.rmtree(assistant)
    (tmp_path / "MTP").mkdir()
    assistant_file.rename(tmp_path / "MTP/mtp-tiny-F32.gguf")
    monkeypatch.setattr(DraftCostModel, "ratio", lambda *_: 1)
    with ouzel.load(model_file, speculate="head") as loaded:
        assert loaded.generate(KNOWN, **SAMPLED).stats.drafted_tokens


def test_the_models_own_logits_keep_their_bits(paths):
    expected = drive(paths[0]).logits(KNOWN)
    for tiles in (0, None):  # an embedding comes from the LM head where that is resident
        driver = Driver(program_of(*paths), float32_kv=True, tiles=tiles)
        assert_same_bits(driver.logits(KNOWN, chunk=9), expected)


def test_the_engine_drafts_from_it_and_no_answer_changes(paths, monkeypatch):
    with ouzel.load(paths[0], speculate="off", kv_type="float32") as model:
        expected = model.generate(KNOWN, **SAMPLED)
    text, seen = KNOWN + expected.tokens, {}

    def often_right(_, logits, position):  # a random head knows nothing of its model
        seen[position] = logits.copy()
        return text[position] if position % 4 else 0

    monkeypatch.setattr(Sampler, "guess", often_right)
    monkeypatch.setattr(DraftCostModel, "ratio", lambda *_: 1)
    monkeypatch.setattr(DraftCostModel, "record_mtp", lambda *_: None)
    with ouzel.load(paths[0], speculate="head", kv_type="float32") as model:
        answer = model.generate(KNOWN, **SAMPLED)
    assert answer.logprobs == expected.logprobs
    assert 20 < answer.stats.accepted_tokens < answer.stats.drafted_tokens

    # The guess for position 100 was rejected, so a draft began with the true token there.
    alone = draft_logits(program_of(*paths), known=text[:100], drafted=[text[100]], shares_kv=True)
    assert_same_bits(seen[101], alone[0])


def test_without_it_the_error_says_how_to_get_it(paths, tmp_path, hub):
    model = shutil.copytree(paths[0], tmp_path / "tiny")
    write_assistant(tmp_path / "wider-assistant", model_width=64)
    with pytest.raises(ouzel.ModelError, match="`ouzel pull google/gemma-4-26B-A4B-it-assistant`"):
        ouzel.load(model, speculate="head")
    assert not hub.requests

    hub.publish_folder(paths[1])
    assert CliRunner().invoke(pull, ["google/gemma-4-26B-A4B-it-assistant"]).exit_code == 0
    ouzel.load(model, speculate="head").close()


def test_a_short_name_fetches_it_only_for_the_head(paths, hub, monkeypatch):
    monkeypatch.setitem(SHORT_NAMES, "gemma4-31b", HubId("org/tiny"))
    hub.publish_folder(paths[0])
    fetch("gemma4-31b")
    assert not cached_heads("gemma4")

    hub.files.clear()
    hub.publish_folder(paths[1])
    ouzel.load("gemma4-31b", speculate="head").close()
    (path,) = cached_heads("gemma4")
    assert "gemma-4-31B-it-assistant" in str(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_key_value_heads": 6}, "key heads or the window"),
        ({"sliding_window": 90}, "key heads or the window"),
        ({"vocab_size": 2 * tiny.VOCABULARY}, r"embed_tokens.weight \(assistant\) has the shape"),
    ],
)
def test_another_models_is_refused(paths, tmp_path, changes, message):
    with pytest.raises(ouzel.ModelError, match=message):
        program_of(paths[0], write_assistant(tmp_path / "other", **changes))


@pytest.mark.parametrize("speculate", ["auto", "head"])
def test_it_is_no_model(paths, speculate):
    with pytest.raises(ouzel.ModelError, match="is only a draft head; give the Gemma 4"):
        ouzel.load(paths[1], speculate=speculate)
