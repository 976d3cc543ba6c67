import pytest

from ouzel.chat.loading import load_tokenizer
from ouzel.chat.reasoning import ReasoningParser
from tests.tokenizer import vocabularies

GEMMA_OFF = "model\n<|channel>thought\n<channel|>"
QWEN_ON, QWEN_OFF = "assistant\n<think>\n", "assistant\n<think>\n\n</think>\n\n"


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    return {
        build.__name__: load_tokenizer(vocabularies.as_gguf(build(), tmp_path_factory.mktemp("v")))
        for build in (vocabularies.gemma, vocabularies.qwen)
    }


def parse(tokenizer, prompt, ids):
    parser = ReasoningParser(tokenizer, prompt and tokenizer.encode(prompt))
    parts = [*map(parser.push, ids), parser.flush()]
    return "".join(part.reasoning for part in parts), "".join(part.answer for part in parts)


@pytest.mark.parametrize(
    ("family", "prompt", "output", "expected"),
    [
        ("gemma", "model\n", "<|channel>thought\na\n\n🦦\n<channel|>b\n", ("a\n\n🦦", "b\n")),
        ("gemma", "model\n", "<|channel>thought\nthought\nof", ("thought\nof", "")),
        ("gemma", "model\n", "<|channel>though<channel|>b", ("", "b")),
        ("gemma", "model\n", "<|channel>the end<channel|>b", ("the end", "b")),
        ("gemma", "model\n", "\n b", ("", "\n b")),
        ("gemma", "<|channel>thought\n", "a<channel|>b", ("a", "b")),
        ("gemma", GEMMA_OFF, "b<channel|>\nc", ("", "b\nc")),
        ("gemma", "x", "<|channel>a<channel|>b<|channel>thought\nc<channel|>d", ("a\n\nc", "bd")),
        ("gemma", None, "<|channel>thought\na<channel|>b", ("", "<|channel>thought\na<channel|>b")),
        ("qwen", QWEN_ON, "a 🦦\n</think>\n\n  b", ("a 🦦", "  b")),
        ("qwen", QWEN_ON, "a", ("a", "")),
        ("qwen", QWEN_ON, "a</think>use <think> and </think>", ("a", "use <think> and </think>")),
        ("qwen", QWEN_OFF, "b", ("", "b")),
        ("qwen", "assistant\n", "<think>\na\n</think>\n\nb", ("a", "b")),
        ("qwen", "<think>a<|im_end|>", "b", ("", "b")),
        ("qwen", None, "a</think>b", ("", "a</think>b")),
    ],
)  # fmt: skip
def test_reasoning_is_set_apart_from_the_answer(tokenizers, family, prompt, output, expected):
    tokenizer = tokenizers[family]
    ids = tokenizer.encode(output)[len(tokenizer.encode("")) :]
    assert parse(tokenizer, prompt, ids) == expected


def test_a_special_token_spelled_in_ordinary_tokens_is_text(tokenizers):
    qwen = tokenizers["qwen"]
    ids = qwen.encode("a</th") + qwen.encode("ink>b")
    assert parse(qwen, QWEN_ON, ids) == ("a</think>b", "")


def test_a_character_cut_by_a_special_token_does_not_spill_into_the_answer(tokenizers):
    qwen = tokenizers["qwen"]
    ids = qwen.encode("🦦")[:2] + qwen.encode("</think>b")
    assert parse(qwen, QWEN_ON, ids) == ("\ufffd", "b")
