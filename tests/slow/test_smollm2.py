"""A real model of Llama's architecture, against transformers."""

import subprocess
from types import SimpleNamespace

import pytest

import ouzel
from benchmarks.granite import SAMPLE
from ouzel.hub import locate
from tests import tiny
from tests.driving import assert_close
from tests.families.checks import FLOAT32_ERROR

pytestmark = pytest.mark.slow

NAME = "smollm2-135m"
QUESTION = [{"role": "user", "content": "What is the capital of Norway?"}]
TEXT = SAMPLE + "In   2024,\n\n 3.14 ½ ٣ it's Tromsø 🦦"


@pytest.fixture(scope="module")
def theirs():
    import torch
    import transformers

    # AutoTokenizer picks GPT-2's class, which drops tokenizer.json's splitting of digits.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(locate(NAME))
    model = transformers.AutoModelForCausalLM.from_pretrained(locate(NAME), dtype=torch.float32)
    prompt = tokenizer.apply_chat_template(
        QUESTION, add_generation_prompt=True, return_tensors="pt"
    )
    answer = model.generate(**prompt, max_new_tokens=60, do_sample=False)[0].tolist()
    ids = tokenizer.encode(TEXT)
    return SimpleNamespace(
        ids=ids,
        logits=tiny.transformers_logits(model, ids[:200]),
        answer=answer[prompt["input_ids"].shape[1] :],
        stop=tokenizer.eos_token_id,
    )


@pytest.fixture(params=["safetensors", "gguf"])
def path(request, tmp_path):
    if request.param == "safetensors":
        yield locate(NAME)
        return
    peer, converted = request.getfixturevalue("peer"), tmp_path / "model.gguf"
    converter = [peer / "venv/bin/python", peer / "llama.cpp/convert_hf_to_gguf.py"]
    options = ["--outtype=bf16", f"--outfile={converted}"]
    subprocess.run([*converter, locate(NAME), *options], check=True, capture_output=True)
    yield converted
    converted.unlink()


def test_ids_logits_and_a_greedy_answer_are_those_of_transformers(theirs, path, caplog):
    with ouzel.load(path, kv_type="float32") as model:
        assert model.tokenizer.encode(TEXT) == theirs.ids
        assert_close(model.logits(theirs.ids[:200]), theirs.logits, FLOAT32_ERROR)
        greedy = model.chat(QUESTION, temperature=0, max_tokens=60)
        assert ([*greedy.tokens, theirs.stop], greedy.finish_reason) == (theirs.answer, "stop")
        sampled = model.chat(QUESTION, seed=1, max_tokens=200)
        assert ("Oslo" in sampled.text, sampled.finish_reason) == (True, "stop")
    assert [record for record in caplog.records if record.levelname == "WARNING"] == []
