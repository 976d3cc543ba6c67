"""What a model's files and its publisher ask of generation is followed, or told by name."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tokenizers

import ouzel
from ouzel.chat.loading import load_tokenizer
from ouzel.engine.sampler import Sampler
from ouzel.formats import open_checkpoint
from tests import tiny
from tests.families import FAMILIES, folders, llama_cpp

PROMPT = 3 * tiny.random_tokens(9)
QUESTION = [{"role": "user", "content": "Why?"}]


def test_a_seed_of_minus_one_is_random(model):
    options = {"max_tokens": 20, "ignore_eos": True, "temperature": 9, "seed": -1}
    assert model.generate("abc", **options).tokens != model.generate("abc", **options).tokens


def test_a_top_k_of_minus_one_turns_the_models_off(tmp_path):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], keys={"general.sampling.top_k": 1})
    options = {"max_tokens": 20, "ignore_eos": True, "temperature": 9, "seed": 1}
    with ouzel.load(path) as model:
        off, zero, own = (model.generate("abc", top_k=k, **options).tokens for k in (-1, 0, None))
    assert off == zero != own


def test_max_tokens_of_minus_one_is_no_limit(mixed_gguf):
    with ouzel.load(mixed_gguf, context=64) as model:
        assert len(model.generate([1, 2, 3], max_tokens=-1, ignore_eos=True).tokens) == 61


@pytest.mark.parametrize(
    "options", [{"max_tokens": -2}, {"top_k": -2}, {"top_k": -1.0}, {"rules": 1}]
)
def test_only_the_integer_minus_one_has_a_meaning(model, options):
    with pytest.raises(ouzel.RequestError, match=next(iter(options))):
        model.generate("abc", **options)


def test_no_stop_token_comes_before_min_tokens(model):
    answer = model.generate("abc", min_tokens=7, logit_bias={tiny.END: 100})
    assert (len(answer.tokens), answer.finish_reason) == (7, "stop")


def test_min_tokens_yields_to_a_schema_that_is_complete(model):
    assert model.generate("abc", min_tokens=50, schema={"const": 1}).text.strip() == "1"


@pytest.fixture(scope="module")
def theirs():
    return tiny.transformers_model(tie_word_embeddings=False)


@pytest.fixture(scope="module")
def original(tmp_path_factory, theirs):
    return tiny.write_folder(tmp_path_factory.mktemp("generation"), theirs)


@pytest.fixture
def load(original, tmp_path):
    """Opens the model with this generation_config.json."""
    folder = shutil.copytree(original, tmp_path / "tiny")

    def load_with(settings, **options):
        (folder / "generation_config.json").write_text(json.dumps(settings))
        return ouzel.load(folder, kv_type="float32", **options)

    return load_with


def their_answer(theirs, **settings):
    import torch

    settings = {"max_new_tokens": 30, "do_sample": False, "eos_token_id": tiny.END} | settings
    ids = theirs.generate(torch.tensor([PROMPT]), **settings)[0, len(PROMPT) :].tolist()
    return ids[:-1] if ids[-1] in np.ravel(settings["eos_token_id"]) else ids


@pytest.fixture(scope="module")
def usual(theirs):
    return their_answer(theirs)


# Each makes settings that change the model's usual answer, given that answer.
SETTINGS = {
    "bad_words_ids": lambda usual: {"bad_words_ids": [[usual[9]], usual[1:4], [tiny.END]]},
    "bad_words_from_the_prompt": lambda usual: {"bad_words_ids": [[*PROMPT[-2:], usual[0]]]},
    "suppress_tokens": lambda usual: {"suppress_tokens": usual[2:5]},
    "begin_suppress_tokens": lambda usual: {"begin_suppress_tokens": usual[:9]},
    "sequence_bias": lambda usual: {
        "sequence_bias": [[[usual[0]], -0.4], [[7], 0.9], [[usual[2], 11], 3.0], [[7, 7], -2.0]],
        "repetition_penalty": 1.3,
    },
    "no_repeat_1": lambda usual: {"no_repeat_ngram_size": 1},
    "no_repeat_3": lambda usual: {"no_repeat_ngram_size": 3, "sequence_bias": [[[7], 2.0]]},
    "encoder_no_repeat": lambda usual: {
        "encoder_no_repeat_ngram_size": 2,
        "sequence_bias": [[[PROMPT[0]], 9.0]],
    },
    "encoder_repetition_penalty": lambda usual: {"encoder_repetition_penalty": 2.5},
    "min_new_tokens": lambda usual: {"min_new_tokens": 8, "sequence_bias": [[[tiny.END], 9.0]]},
    "min_length": lambda usual: {"min_length": 33, "sequence_bias": [[[tiny.END], 9.0]]},
    "max_new_tokens": lambda usual: {"max_new_tokens": 5},
    "exponential_decay": lambda usual: {"exponential_decay_length_penalty": [4, 1.2]},
}


@pytest.mark.parametrize("name", SETTINGS)
def test_the_generation_config_gives_transformers_answer(theirs, usual, load, caplog, name):
    settings = {"do_sample": False, "max_new_tokens": 30} | SETTINGS[name](usual)
    expected = their_answer(theirs, **settings)
    assert expected != usual
    for speculate in ("off", "ngrams"):
        with load(settings, speculate=speculate) as model:
            assert model.generate(PROMPT).tokens == expected
    assert "generation" not in caplog.text


@pytest.mark.parametrize(
    "settings",
    [
        {"typical_p": 0.4},
        {"top_h": 0.3},
        {"epsilon_cutoff": 0.02},
        {"eta_cutoff": 0.02},
        {"typical_p": 0.7, "top_k": 30, "top_p": 0.9, "min_p": 0.2},
        {"top_h": 0.9, "top_p": 0.9, "typical_p": 0.9, "epsilon_cutoff": 0.03, "eta_cutoff": 0.1},
    ],
    ids="-".join,
)
def test_filters_leave_the_tokens_that_transformers_leaves(theirs, load, monkeypatch, settings):
    import torch

    settings = {"do_sample": True, "temperature": 0.4, "top_k": 0} | settings
    output = theirs.generate(
        torch.tensor([PROMPT]),
        max_new_tokens=1,
        output_scores=True,
        return_dict_in_generate=True,
        **settings,
    )
    expected, counts, draw = output.scores[0][0].softmax(-1).numpy(), [], Sampler.draw

    def drawing_often(sampler, logits, position):
        drawn = [draw(sampler, logits.copy(), other) for other in range(2000)]
        counts.extend(np.bincount(drawn, minlength=len(logits)))
        return drawn[0]

    monkeypatch.setattr(Sampler, "draw", drawing_often)
    with load(settings) as model:
        model.generate(PROMPT, max_tokens=1, seed=1)
    assert np.array_equal(np.flatnonzero(counts), np.flatnonzero(expected))
    assert (np.abs(counts - 2000 * expected) < 5 * np.sqrt(2000 * expected) + 3).all()


@pytest.mark.parametrize("settings", [{"bad_words_ids": [[7]]}, {"suppress_tokens": [7, 9999]}])
def test_no_logit_bias_lifts_a_ban(load, settings):
    with load(settings) as model:
        assert 7 not in model.generate(PROMPT, max_tokens=9, logit_bias={7: 100}).tokens


def test_a_ban_holds_under_a_schema_or_the_request_fails(load):
    with load({"suppress_tokens": [tiny.ALPHABET.index("1")]}) as model:
        for seed in range(8):
            assert json.loads(model.generate("a", schema={"enum": [1, 2]}, seed=seed).text) == 2
        with pytest.raises(ouzel.RequestError, match="ban every token"):
            model.generate("a", schema={"const": 1})


def test_the_models_stop_strings_join_the_requests(load):
    bias = {tiny.ALPHABET.index(letter): 100 for letter in "ab"}
    with load({"stop_strings": ["bb"], "temperature": 9}) as model:
        options = {"max_tokens": 200, "logit_bias": bias, "seed": 1}
        whole = model.generate(PROMPT, ignore_eos=True, **options).text
        assert "bb" in whole
        assert model.generate(PROMPT, stop="zzz", **options).text == whole.partition("bb")[0]


def test_a_request_overrides_the_files_defaults(load):
    with load({"max_new_tokens": 5, "do_sample": False}, context=64) as model:
        answers = [
            model.generate(PROMPT, max_tokens=-1, ignore_eos=True, temperature=temperature).tokens
            for temperature in (None, None, 5)
        ]
    assert len(answers[0]) == 64 - len(PROMPT)
    assert answers[0] == answers[1] != answers[2]


def test_config_json_speaks_where_there_is_no_generation_config(theirs, usual, original, tmp_path):
    folder = shutil.copytree(original, tmp_path / "tiny")
    (folder / "generation_config.json").unlink()
    legacy = {"bad_words_ids": [usual[:1]], "do_sample": False, "max_length": 20, "top_k": 50}
    folders.write_config(folder, folders.read_config(folder) | legacy)
    with ouzel.load(folder, kv_type="float32") as model:
        greedy = model.generate(PROMPT, temperature=0, max_tokens=30).tokens
        assert greedy == their_answer(theirs, bad_words_ids=[usual[:1]])
        assert model.generate(PROMPT, seed=1, max_tokens=30).tokens != greedy


@pytest.mark.parametrize(
    "settings",
    [
        {
            "num_beams": 4,
            "guidance_scale": 1.5,
            "max_length": 100,
            "forced_eos_token_id": 3,
            "x": 1,
        },
        {
            "bad_words_ids": [3],
            "suppress_tokens": "a",
            "top_p": "bad",
            "sequence_bias": {"(1,)": 2},
        },
        {"stop_strings": [1], "typical_p": 7, "exponential_decay_length_penalty": [1]},
    ],
)
def test_one_notice_names_all_that_is_not_followed(load, caplog, settings):
    load(settings | {"temperature": 0.5, "use_cache": False}).close()
    (notice,) = [r.getMessage() for r in caplog.records if r.levelname == "WARNING"]
    assert notice.endswith(": " + ", ".join(map(repr, settings)))


def test_every_field_of_transformers_is_known_and_its_defaults_get_no_notice(load, caplog):
    import transformers

    from ouzel.formats.generation_keys import INERT_KEYS, NEUTRAL_VALUES

    config = transformers.GenerationConfig()
    assert config.to_dict().keys() <= {*INERT_KEYS, *NEUTRAL_VALUES}
    load(config.to_dict() | config._get_default_generation_params()).close()
    load({"max_length": 2048}).close()  # the model's own context
    assert [record for record in caplog.records if record.levelname == "WARNING"] == []


def test_a_gguf_files_bans_are_followed_and_other_samplers_are_named(tmp_path, caplog):
    keys = {
        "tokenizer.ggml.suppress_tokens": [7, 8],
        "general.sampling.mirostat": 2,
        "general.sampling.mirostat_tau": 5.0,
        "general.sampling.xtc_probability": 0.5,
        "general.sampling.sequence": "top_k;temperature",
    }
    with ouzel.load(tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], keys=keys)) as model:
        tokens = model.generate("a", max_tokens=5, logit_bias={7: 100, 8: 100, 9: 50}).tokens
    assert tokens == 5 * [9]
    assert ": 'mirostat', 'xtc_probability', 'sequence'\n" in caplog.text


@pytest.mark.parametrize(("last_n", "period"), [(0, 1), (1, 2), (2, 3), (-1, None)])
def test_a_gguf_files_penalty_counts_only_its_last_tokens(tmp_path, monkeypatch, last_n, period):
    keys = {"general.sampling.penalty_repeat": 9.0, "general.sampling.penalty_last_n": last_n}
    falling, draw = np.linspace(9, 8, tiny.VOCABULARY, dtype=np.float32), Sampler.draw
    monkeypatch.setattr(Sampler, "draw", lambda self, _, at: draw(self, falling.copy(), at))
    with ouzel.load(tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], keys=keys)) as model:
        tokens = model.generate([99], max_tokens=12, temperature=0).tokens
    assert tokens == [index % (period or 12) for index in range(12)]


QWEN_SPECIAL_TOKENS = ["<|im_end|>", "<|endoftext|>", "<think>", "</think>"]
TURNS = "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}{% if add_generation_prompt %}"
TEMPLATES = {
    "never": "{# a past <think> is dropped #}" + TURNS + "a{% endif %}",
    "always": TURNS + "<think>\n{% endif %}",
    "unless off": TURNS
    + "a{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}",
}


def write_qwen(folder, family, template, generation_config=None):
    folders.write_published(folder, FAMILIES[family])
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({text: index for index, text in enumerate(tiny.ALPHABET)}, [])
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(QWEN_SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATES[template]})
    )
    (folder / "generation_config.json").write_text(json.dumps(generation_config or {}))
    return folder


def assert_samples_with(path, sampling, **request):
    names = ("temperature", "top_p", "top_k", "presence_penalty")
    request |= {"max_tokens": 100, "ignore_eos": True, "seed": 1}
    with ouzel.load(path) as model:
        expected = model.chat(QUESTION, **request | dict(zip(names, sampling, strict=True)))
        assert model.chat(QUESTION, **request).tokens == expected.tokens


@pytest.mark.parametrize("family", FAMILIES)
def test_files_without_sampling_get_the_publishers(tmp_path, family):
    folder = folders.write_published(tmp_path, FAMILIES[family])
    assert_samples_with(folder, FAMILIES[family].sampling)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen3_moe", "gpt_oss"])
def test_a_gguf_file_without_sampling_gets_the_publishers(tmp_path, peer, family):
    folder = folders.write_published(
        tmp_path / "tiny", FAMILIES[family], **FAMILIES[family].for_llama_cpp
    )
    assert_samples_with(llama_cpp.convert(peer, folder, []), FAMILIES[family].sampling)


@pytest.mark.parametrize(
    ("specials", "temperature"),
    [
        (["<|im_end|>", "<|im_middle|>", "<|tool_calls_section_begin|>"], 0.6),
        (["<|im_end|>", "<|im_middle|>", "<|tool_calls_section_begin|>", "<think>", "</think>"], 1),
        (["<|endoftext|>", "<|user|>", "<|observation|>", "[gMASK]", "<think>", "</think>"], 1),
    ],
    ids=["Kimi K2 Instruct", "Kimi K2 Thinking", "GLM 4.7 Flash"],
)
def test_families_that_share_a_gguf_architecture_are_told_apart(mixed_gguf, specials, temperature):
    from ouzel.llm.defaults import SamplingDefaults

    checkpoint = open_checkpoint(mixed_gguf)
    changes = {
        "general.architecture": "deepseek2",
        "tokenizer.ggml.tokens": [*tiny.ALPHABET, "~~", *specials],
        "tokenizer.ggml.token_type": [1] * 257 + [3] * len(specials),
    }
    checkpoint = replace(checkpoint, metadata={**checkpoint.metadata, **changes})
    options = SamplingDefaults(checkpoint, load_tokenizer(checkpoint), "").fill({}, None)
    assert (options.temperature, options.top_p) == (
        temperature,
        0.95 if "[gMASK]" in specials else 1,
    )


FOR_THINKING = {"temperature": 0.5, "top_p": 0.9, "top_k": 30}


@pytest.mark.parametrize(
    ("family", "template", "in_files", "request_", "sampling"),
    [
        ("qwen3_5-moe", "unless off", FOR_THINKING, {"think": False}, (0.7, 0.8, 20, 1.5)),
        ("qwen3_5-moe", "unless off", FOR_THINKING, {"think": True}, (0.5, 0.9, 30, 1.5)),
        ("qwen3_5-moe", "unless off", {}, {"think": False, "top_k": 3}, (0.7, 0.8, 3, 1.5)),
        ("qwen3_5-moe", "unless off", {}, {"temperature": 0}, (0, 1, 0, 0)),
        ("qwen3_moe", "unless off", {}, {}, (0.6, 0.95, 20, 0)),
        ("qwen3_moe", "unless off", FOR_THINKING, {"think": False}, (0.7, 0.8, 20, 0)),
        ("qwen3_moe", "never", {}, {}, (0.7, 0.8, 20, 0)),
        ("qwen3_next", "never", FOR_THINKING, {}, (0.5, 0.9, 30, 0)),
        ("qwen3_next", "always", {}, {}, (0.6, 0.95, 20, 0)),
    ],
)
def test_qwen_samples_by_its_mode(tmp_path, family, template, in_files, request_, sampling):
    assert_samples_with(write_qwen(tmp_path, family, template, in_files), sampling, **request_)
