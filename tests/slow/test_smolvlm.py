"""A real model that reads images, against transformers."""

import numpy as np
import pytest

import ouzel
from ouzel.hub import locate
from ouzel.llm.request import Request
from tests.images.pictures import asking, chart, disc, recorded_logits, words

pytestmark = pytest.mark.slow

NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"
BARS = {"Oslo": 0.3, "Lima": 0.9, "Rome": 0.5}
# The message, the tiles along the longer side, `image_tokens` for that, and a word of the answer.
CASES = {
    "words": (asking(words("DIPPER", (900, 210)), "What does it say?"), 4, None, "dipper"),
    "colours": (
        asking("Look: ", disc("red"), disc("green"), "What colour is the first circle?"),
        1, 64, "red",
    ),
    "chart": (asking(chart(BARS), "Which city has the tallest bar?"), 2, 320, "lima"),
}  # fmt: skip


@pytest.fixture(scope="module")
def theirs():
    import torch
    import transformers

    folder = locate(NAME)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)

    def answer(message, tiles):
        resizer = transformers.Idefics3ImageProcessorPil(
            size={"longest_edge": 512 * tiles}, max_image_size={"longest_edge": 512}
        )
        processor = transformers.Idefics3Processor(resizer, tokenizer, image_seq_len=64)
        text = tokenizer.apply_chat_template([message], add_generation_prompt=True, tokenize=False)
        images = [part["image"] for part in message["content"] if "image" in part]
        inputs = processor(text=text, images=images, return_tensors="pt")
        options = {"return_dict_in_generate": True, "output_logits": True}
        result = model.generate(**inputs, max_new_tokens=30, do_sample=False, **options)
        ids, prompt = result.sequences[0].tolist(), inputs["input_ids"][0].tolist()
        return prompt, ids[len(prompt) :], torch.cat(result.logits).double()

    return answer


@pytest.mark.parametrize("case", CASES)
def test_ids_logits_and_a_greedy_answer_are_those_of_transformers(theirs, case, caplog):
    import torch

    message, tiles, image_tokens, word = CASES[case]
    prompt, tokens, logits = theirs(message, tiles)
    with ouzel.load(NAME, image_tokens=image_tokens) as model, recorded_logits() as rows:
        assert [*map(int, model.prepare(Request(messages=[message])).tokens)] == prompt
        answer = model.chat([message], temperature=0, max_tokens=30)
    assert answer.tokens == [
        token for token in tokens if token not in model.chat_tokenizer.stop_ids
    ]
    assert word in answer.text.lower()
    expected, ours = logits.log_softmax(-1), torch.tensor(np.array(rows)).double().log_softmax(-1)
    divergence = (expected.exp() * (expected - ours)).sum(-1).mean().item()
    print(f"{case}: {answer.text!r}, mean KL {divergence:.1e}")
    assert divergence < 0.002
    assert [record for record in caplog.records if record.levelname == "WARNING"] == []
