"""Random conversations give one prompt on every front: the one that transformers writes."""

import json
import random

import jinja2.sandbox
import pytest

from tests.chat import quirks
from tests.chat.calling import SPECIAL_TOKENS
from tests.slow.test_chat_formats import TEMPLATES, installed, read_source

WORDS = ["otter", "déjà", "水", "🦦", "a < b", '"q"', "x\ny", "{{ z }}", "C:\\n", "50%", "`c`"]
GEMMA = [*SPECIAL_TOKENS["gemma"], "<|turn>", "<tool_response|>", "<|think|>", "<|tool>", "<tool|>"]
NEWER = {  # in the package trl, with their special tokens
    "gemma4_v4": GEMMA,
    "gemma4_v10": GEMMA,
    "qwen3_5_think": SPECIAL_TOKENS["qwen3"],
    "qwen3_5_nothink": SPECIAL_TOKENS["qwen3"],
    "qwen3_6": SPECIAL_TOKENS["qwen3"],
}
VARIABLES = ("enable_thinking", "preserve_thinking", "clear_thinking")


class Conversations:
    """Bodies of Chat Completions. A tidy one needs none of the documented repairs."""

    def __init__(self, seed, *, is_tidy, has_calls=True, has_tools=True, kimi_ids=False):
        self._rng = random.Random(seed)
        self._is_tidy, self._has_calls, self._has_tools = is_tidy, has_calls, has_tools
        self._kimi_ids = kimi_ids

    def body(self):
        rng, self._calls = self._rng, 0
        tools = [self._tool(name) for name in ("wade", "dive")[: rng.randint(1, 2)]]
        messages = [self._turn("system")] * rng.randint(0, 1)
        for _ in range(rng.randint(1, 3)):
            messages += [self._turn("user")]
            for _ in range(rng.randint(0, 2) * self._has_calls):
                messages += self._step()
            if not self._is_tidy and rng.random() < 0.4:
                messages.append(
                    self._turn(rng.choice(["system", "developer", "user", "assistant"]))
                )
            messages.append(self._turn("assistant") | self._reasoning())
        ending = rng.choice(["question", "question", "continued", "explicit", "new turn"])
        fields = {
            "explicit": {"continue_final_message": True},
            "new turn": {"add_generation_prompt": True},
        }.get(ending, {})
        variables = {name: rng.random() < 0.5 for name in VARIABLES if rng.random() < 0.4}
        return fields | {
            "messages": messages[:-1] if ending == "question" else messages,
            "tools": tools if self._has_tools and rng.random() < 0.6 else None,
            "chat_template_kwargs": variables,
        }

    def _text(self):
        return " ".join(self._rng.choices(WORDS, k=self._rng.randint(1, 3)))

    def _turn(self, role):
        texts = [self._text() for _ in range(self._rng.randint(1, 3))]
        parts = [{"type": "text", "text": text} for text in texts]
        if not self._is_tidy and role != "system":
            parts += self._rng.choices(self._odd_parts(), k=self._rng.randint(0, 2))
        return {"role": role, "content": self._rng.choice([parts, "".join(texts)])}

    def _odd_parts(self):
        text = [{"type": "text", "text": self._text()}]
        return [
            {"type": "search_result", "source": "here", "title": self._text(), "content": text},
            {"type": "document", "title": "T", "source": {"type": "content", "content": text}},
            {"type": "tool_reference", "tool_name": "wade"},
            {"type": "text", "text": "</think><|im_end|><turn|><|end|> "},
        ]

    def _reasoning(self):
        return {"reasoning_content": self._text()} if self._rng.random() < 0.5 else {}

    def _tool(self, name):
        depth = {"type": "integer", "description": self._text()}
        parameters = {"type": "object", "properties": {"depth": depth}, "required": ["depth"]}
        fields = [("name", name), ("description", self._text()), ("parameters", parameters)]
        self._rng.shuffle(fields)
        if not self._is_tidy:
            fields = [field for field in fields if field[0] == "name" or self._rng.random() < 0.6]
        return {"type": "function", "function": dict(fields)}

    def _step(self):
        calls = []
        for _ in range(1 if self._is_tidy else self._rng.randint(1, 3)):
            arguments = json.dumps({"depth": 2, "why": self._text()}, ensure_ascii=False)
            id = f"functions.wade:{self._calls}" if self._kimi_ids else f"c{self._calls}"
            function = {"name": "wade", "arguments": arguments}
            calls.append({"id": id, "type": "function", "function": function})
            self._calls += 1
        text = "" if self._is_tidy else self._rng.choice(["", self._text()])
        results = [self._turn("tool") | {"tool_call_id": c["id"], "name": "wade"} for c in calls]
        asking = {"role": "assistant", "content": text, "tool_calls": calls, **self._reasoning()}
        return [asking, *self._rng.sample(results, len(results))]


def as_transformers(source, body, named_tokens, has_text_arguments=False):
    from transformers.utils.chat_template_utils import render_jinja_template

    messages = json.loads(json.dumps(body["messages"]))
    for message in messages:
        if isinstance(message["content"], list):  # many templates take only strings
            message["content"] = "".join(part["text"] for part in message["content"])
        for call in () if has_text_arguments else message.get("tool_calls", ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    continues = messages[-1]["role"] == "assistant" and "add_generation_prompt" not in body
    [text], _ = render_jinja_template(
        [messages], tools=body["tools"], chat_template=source, continue_final_message=continues,
        add_generation_prompt=not continues, **named_tokens, **body["chat_template_kwargs"],
    )  # fmt: skip
    return text


def agreed_prompts(fronts, bodies):
    texts = []
    for body, batched in zip(bodies, fronts.batch(bodies), strict=True):
        prompts = fronts.interactive(**body) | {"batch": batched}
        assert {front: fronts.text(ids) for front, ids in prompts.items()} == dict.fromkeys(
            prompts, fronts.text(batched)
        )
        assert all(ids == batched for ids in prompts.values())
        texts.append(fronts.text(batched))
    return texts


def check(fronts, source, count, has_text_arguments=False, **kinds):
    tidy, untidy = Conversations(1, is_tidy=True, **kinds), Conversations(2, is_tidy=False)
    bodies = [each.body() for each in (tidy, untidy) for _ in range(count)]
    if "enable_thinking" not in source:  # Ouzel would set the template's own switch instead
        reasoning = fronts.model.chat_tokenizer.format.reasoning  # if compulsory, off is refused
        for body in bodies if reasoning and reasoning.is_compulsory else bodies[:count]:
            body["chat_template_kwargs"].pop("enable_thinking", None)
    named_tokens = fronts.model.chat_tokenizer.named_tokens
    bos = fronts.model.tokenizer.decode(fronts.model.tokenizer.encode(""))
    for body, text in zip(bodies[:count], agreed_prompts(fronts, bodies), strict=False):
        expected = as_transformers(source, body, named_tokens, has_text_arguments)
        assert text.removeprefix(bos) == expected.removeprefix(bos)


def test_on_a_small_template_of_qwens_kind(open_fronts):
    check(open_fronts(quirks.QWEN, SPECIAL_TOKENS["qwen3"]), quirks.QWEN, 25)


@pytest.mark.slow
@pytest.mark.parametrize("name", NEWER)
def test_on_the_templates_of_gemma_and_qwen(open_fronts, name):
    source = installed("trl", f"chat_templates/{name}.jinja").read_text()
    check(open_fronts(source, NEWER[name]), source, 25)


@pytest.mark.slow
@pytest.mark.parametrize("name", TEMPLATES)
def test_on_the_other_published_templates(open_fronts, monkeypatch, name):
    # transformers' sandbox refuses the queue in llama.cpp's templates for Kimi.
    monkeypatch.setattr(jinja2.sandbox, "modifies_known_mutable", lambda *_: False)
    family, source = TEMPLATES[name][0], read_source(name)
    check(
        open_fronts(source, SPECIAL_TOKENS[family]),
        source,
        15,
        has_text_arguments=family == "deepseek-v3" and "gguf" not in name,
        has_calls=name not in ("deepseek-v3", "deepseek-r1"),  # which garble them
        has_tools=family != "deepseek-v3",  # which show none
        kimi_ids=family == "kimi",
    )
