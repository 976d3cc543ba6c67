"""A tiny random model with Qwen's special tokens. Sampled hot, it soon ends its reasoning."""

from tests import tiny

CLOSER = 259
QUESTION = [{"role": "user", "content": "Why?"}]
OPTIONS = {"max_tokens": 200, "temperature": 100, "ignore_eos": True}

_TEMPLATE = (
    "{% for m in messages %}{{ m.content.split('</think>')[-1] }}<|im_end|>{% endfor %}"
    "<think>{% if enable_thinking is false %}</think>{% endif %}"
)


def write_model(folder):
    specials = ["<|im_end|>", "<|endoftext|>", "<think>", "</think>"]
    keys = {
        "tokenizer.ggml.pre": "qwen35",
        "tokenizer.ggml.tokens": [*tiny.ALPHABET[:-1], "~~", *specials],
        "tokenizer.ggml.token_type": [1] * 256 + [3, 3, 4, 4],
        "tokenizer.chat_template": _TEMPLATE,
    }
    return tiny.write_gguf(folder / "thinking.gguf", ["Q8_0"], layers=1, keys=keys)


def find_answer(model):
    """A seed with which the model reasons and answers at some length, and that answer."""
    for seed in range(200):
        answer = model.chat(QUESTION, seed=seed, **OPTIONS)
        specials = [at for at, token in enumerate(answer.tokens) if token >= CLOSER - 1]
        if len(specials) == 1 and CLOSER in answer.tokens[40:160]:
            return seed, answer
    raise AssertionError("no seed gives both reasoning and an answer")
