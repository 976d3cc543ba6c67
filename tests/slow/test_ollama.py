"""Models that Ollama itself has converted, from its store to their answers.

The logits of its float files are checked with every other layout's, in test_families.py.
"""

import json

import pytest

import ouzel
from ouzel.chat.loading import load_tokenizer
from ouzel.cli import listing
from ouzel.formats import open_checkpoint
from ouzel.llm.request import Request
from tests import tiny
from tests.chat.calling import write_vocabulary
from tests.driving import assert_close, assert_same_bits
from tests.families import FAMILIES, TOKENS, folders
from tests.families.checks import FLOAT32_ERROR, assert_within_rounding, drive
from tests.families.ollama import ollama
from tests.families.quantized import MXFP4, write_quantized
from tests.puppet import Puppet
from tests.slow.test_vocabularies import expected_encodings, gemma, models
from tests.tokenizer import vocabularies

__all__ = ["gemma", "models", "ollama"]  # fixtures

pytestmark = pytest.mark.slow

ASK = [{"role": "user", "content": "Wet?"}]
# Ollama's converter fixes the ids of gpt-oss's stop tokens, and its files have no keys for betas.
GPT_OSS = {
    "vocab_size": 200_013,
    "rope_scaling": {
        "rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 256,
        "truncate": False,
    },
}  # fmt: skip
# For Qwen its quantizer takes every row to be whole blocks of 256, as the real ones are.
WHOLE_BLOCKS = {"moe_intermediate_size": 256, "linear_num_value_heads": 8, "num_attention_heads": 8}


@pytest.fixture
def store(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(ollama.store))


@pytest.fixture(scope="module")
def gpt_oss(ollama, tmp_path_factory):
    family, root = FAMILIES["gpt_oss"], tmp_path_factory.mktemp("gpt-oss")
    changes = family.for_llama_cpp | family.for_quantizing | MXFP4 | GPT_OSS
    write_quantized(root / "stored", root / "decoded", family, **changes)
    write_vocabulary("gpt-oss", root)
    description = json.loads((root / "tokenizer.json").read_text())
    description["model"]["merges"] = [['"', "}"]]  # or the converter leaves the key out
    (root / "stored/tokenizer.json").write_text(json.dumps(description))
    (root / "tokenizer_config.json").replace(root / "stored/tokenizer_config.json")
    return ollama.create("gpt-oss", root / "stored"), root / "decoded"


def with_tokenizer(folder, name, theirs):
    size = len(theirs) + 5  # which Ollama fills with tokens of its own
    folders.write_published(folder, FAMILIES[name], vocab_size=size)
    theirs.save_pretrained(folder)
    return folder


def chat(name, monkeypatch, says):
    """The prompt for `ASK`, the answer if the model says this, and the sampling."""
    [row] = [row for row in listing.gather() if row["name"] == f"{name}:latest"]
    assert row["status"] == "ready"
    with ouzel.load(name) as model:
        request = model.prepare(Request.from_keywords(ASK, {}))
        Puppet(monkeypatch).plan_answer(model.chat_tokenizer, says)
        answer = model.chat(ASK, max_tokens=200)
        assert answer.finish_reason == "stop"
        return model.chat_tokenizer.decode(request.tokens), answer, request.params


def test_gpt_oss_matches_transformers(gpt_oss):
    blob, decoded = gpt_oss
    expected = tiny.transformers_logits(folders.load_in_transformers(decoded), TOKENS)
    assert_close(drive(blob, threads=None).logits(TOKENS), expected, FLOAT32_ERROR)
    assert_within_rounding(logits := drive(blob).logits(TOKENS), expected)
    assert_same_bits(drive(blob, slots=2).logits(TOKENS, chunk=31), logits)


def test_gpt_oss_chats_by_its_name(gpt_oss, store, monkeypatch, caplog):
    says = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>No"
    prompt, answer, params = chat("ollama:gpt-oss", monkeypatch, says)
    assert prompt.startswith("<|start|>system<|message|>")
    assert prompt.endswith("<|end|><|start|>user<|message|>Wet?<|end|><|start|>assistant")
    assert (answer.reasoning, answer.text, params.temperature) == ("Hm.", "No", 1)
    assert [line for line in caplog.messages if "keys" in line] == []


def test_gemma_chats_by_its_name(ollama, store, monkeypatch, tmp_path):
    ollama.create("gemma4", with_tokenizer(tmp_path / "m", "gemma4-moe", vocabularies.gemma()))
    prompt, answer, params = chat("ollama:gemma4", monkeypatch, "No 🦦")
    assert prompt == "<bos><|turn>user\nWet?<turn|>\n<|turn>model\n<|channel>thought\n<channel|>"
    assert (answer.text, params.top_k) == ("No 🦦", 64)


def test_qwen_chats_by_its_name(ollama, store, models, monkeypatch, tmp_path):
    folder = with_tokenizer(tmp_path / "m", "qwen3_5-moe", vocabularies.qwen())
    settings = json.loads((path := folder / "tokenizer_config.json").read_text())
    template = (models / "templates/Qwen3.5-4B.jinja").read_text()
    path.write_text(json.dumps(settings | {"chat_template": template}))
    ollama.create("qwen3.5", folder)
    prompt, answer, params = chat("ollama:qwen3.5", monkeypatch, "Hm.\n</think>\n\nNo")
    assert prompt == "<|im_start|>user\nWet?<|im_end|>\n<|im_start|>assistant\n<think>\n"
    assert (answer.reasoning, answer.text, params.presence_penalty) == ("Hm.", "No", 1.5)


def test_gemmas_real_vocabulary_gives_the_expected_encodings(ollama, gemma, tmp_path):
    folder = folders.write_published(tmp_path / "m", FAMILIES["gemma4-dense"])
    gemma.theirs.save_pretrained(folder)
    tokenizer = load_tokenizer(open_checkpoint(ollama.create("vocabulary", folder)))
    for text, ids in expected_encodings(gemma.paths["gguf"]):
        assert tokenizer.encode(text) == [2, *ids]
        assert tokenizer.decode(ids) == text
    assert tokenizer.stop_ids == {1, 50, 106}


def test_the_tokens_that_pad_a_vocabulary_are_not_used(ollama, tmp_path):
    theirs = vocabularies.qwen()
    blob = ollama.create("padded", with_tokenizer(tmp_path / "m", "qwen3_5-dense", theirs))
    tokenizer, text = load_tokenizer(open_checkpoint(blob)), "the [PAD0] otter<think>"
    assert tokenizer.encode(text) == theirs.encode(text)
    assert tokenizer.decode([len(theirs)]) == ""


@pytest.mark.parametrize(
    ("name", "changes"),
    [("gemma4-moe", {}), ("qwen3_5-moe", WHOLE_BLOCKS)],
    ids=["gemma4", "qwen3_5"],
)
def test_the_usual_quantization_runs_as_its_values_do(ollama, name, changes, tmp_path):
    family = FAMILIES[name]
    folder = folders.write_published(tmp_path / "m", family, **family.for_quantizing | changes)
    blob = ollama.create(f"{name}-q4", folder, "--quantize", "q4_K_M")
    assert "Q4_K" in {tensor.type.name for tensor in open_checkpoint(blob).tensors.values()}
    assert_within_rounding(drive(blob).logits(TOKENS), drive(blob, threads=None).logits(TOKENS))
