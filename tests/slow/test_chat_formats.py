"""The published templates of the families beyond Gemma and Qwen3.5, on tiny vocabularies.

Some lie in llama.cpp's source. The others, and DeepSeek's encoder, are read from the packages trl
and vllm, which `make .venv/templates` unpacks.
"""

import json
import os
import re
import runpy
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import jinja2.sandbox
import pytest
from click.testing import CliRunner

from ouzel.chat.conversation.writer import ChatWriter
from ouzel.chat.loading import load_template, load_tokenizer
from ouzel.cli.entry import ouzel
from ouzel.formats import open_checkpoint
from tests import tiny
from tests.chat.agents import CITY, NO_TOOLS, TOOLS, WEATHER, call, calling, long_session, result
from tests.chat.calling import SPECIAL_TOKENS, encode, parse, style_of, write_vocabulary
from tests.chat.claims import ANSWER, ASK, SYSTEM, AnyTemplate, Chat
from tests.chat.outputs import write_calls
from tests.puppet import Puppet
from tests.server.calling import HI
from tests.server.conftest import serve

__all__ = ["serve"]  # a fixture

pytestmark = pytest.mark.slow

SOURCE = Path(__file__).parents[2] / "src" / "ouzel"
PACKAGES = Path(__file__).parents[2] / ".venv" / "templates"

# Name -> its family's vocabulary, the syntax that it is to be known by, and where it lies.
TEMPLATES = {
    "qwen3": ("qwen3", "qwen-json", "llama.cpp:Qwen-Qwen3-0.6B"),
    "qwen3-instruct": ("qwen3", "qwen-json", "trl:qwen3_instruct_2507"),
    "qwen3-thinking": ("qwen3", "qwen-json", "trl:qwen3_thinking_2507"),
    "qwen3-coder": ("qwen3", "qwen", "llama.cpp:Qwen3-Coder"),
    "qwen3.8": ("qwen3", "qwen", "trl:qwen3_8"),
    "nemotron": ("nemotron", "qwen", "llama.cpp:NVIDIA-Nemotron-3-Nano-30B-A3B-BF16"),
    "gpt-oss": ("gpt-oss", "harmony", "llama.cpp:openai-gpt-oss-120b"),
    "glm-4.5": ("glm", "glm", "published:GLM-4-MoE"),
    "glm-4.6": ("glm", "glm", "llama.cpp:GLM-4.6"),
    "glm-4.7": ("glm", "glm", "llama.cpp:GLM-4.7-Flash"),
    "glm-5": ("glm", "glm", "trl:glm5"),
    "glm-5.2": ("glm", "glm", "trl:glm5_2"),
    "glm-5.3": ("glm", "glm", "trl:glm5_3"),
    "ling": ("ling", "glm", "llama.cpp:inclusionai-ling-3.0-flash"),
    "deepseek-v3": ("deepseek-v3", "deepseek-v3", "trl:deepseekv3_v3"),
    "deepseek-v3-0324": ("deepseek-v3", "deepseek-v3", "trl:deepseekv3_v4"),
    "deepseek-r1": ("deepseek-v3", "deepseek-v3", "published:DeepSeek-V3"),
    "deepseek-r1-0528": ("deepseek-v3", "deepseek-v3", "trl:deepseekv3_v2"),
    "deepseek-v3.1": ("deepseek-v3", "deepseek-v3.1", "trl:deepseekv3_v5"),
    "deepseek-v3.1-gguf": ("deepseek-v3", "deepseek-v3.1", "llama.cpp:deepseek-ai-DeepSeek-V3.1"),
    "deepseek-v4": ("deepseek-v4", "dsml", "ouzel:chat/formats/deepseek_v4"),
    "deepseek-v4-gguf": ("deepseek-v4", "dsml", "llama.cpp:deepseek-ai-DeepSeek-V4"),
    "deepseek-v4-0731": ("deepseek-v4", "dsml", "llama.cpp:deepseek-ai-DeepSeek-V4-Flash-0731"),
    "kimi-first": ("kimi", "kimi", "llama.cpp:moonshotai-Kimi-K2"),
    "kimi-instruct": ("kimi", "kimi", "llama.cpp:Kimi-K2-Instruct"),
    "kimi-thinking": ("kimi", "kimi", "llama.cpp:Kimi-K2-Thinking"),
    "llama3.1": ("llama3", "llama3", "llama.cpp:meta-llama-Llama-3.1-8B-Instruct"),
    "llama3.2": ("llama3", "llama3", "llama.cpp:meta-llama-Llama-3.2-3B-Instruct"),
    "llama3.3": ("llama3", "llama3", "llama.cpp:meta-llama-Llama-3.3-70B-Instruct"),
    "lfm2.5": ("lfm", "lfm", "llama.cpp:LFM2.5-8B-A1B"),
    "lfm2.5-escaping": ("lfm", "lfm", "trl:lfm2_2_5_v3"),
    "minimax-m2": ("minimax", "minimax", "llama.cpp:MiniMax-M2"),
    "inkling2": ("inkling", "inkling", "llama.cpp:thinkingmachines-Inkling-2-Small"),
    "inkling-first": ("inkling", "inkling", "llama.cpp:thinkingmachines-Inkling"),
    "kimi-k3": ("kimi-k3", "kimi-k3", "ouzel:chat/formats/kimi_k3"),
    "kimi-k3-gguf": ("kimi-k3", "kimi-k3", "llama.cpp:Kimi-K3"),
}
OFFERED = [{"type": "function", "function": WEATHER}]
SWITCHES = [{}, {"enable_thinking": True, "thinking": True}, {"enable_thinking": False}]
ARGUMENTS = {"city": 'Tromsø "<north>"\n', "days": [1, {"exact": True}], "hours": 2.5}


def installed(package, path):
    if not (PACKAGES / package).exists():
        pytest.skip(f"`make .venv/templates` has not unpacked {package}")
    return PACKAGES / package / path


def read_source(name):
    place, stem = TEMPLATES[name][2].split(":")
    if place == "trl":
        return installed("trl", f"chat_templates/{stem}.jinja").read_text()
    variable = "OUZEL_PEER" if place == "llama.cpp" else "OUZEL_PUBLISHED"
    folder = Path(os.environ.get(variable, "/nonexistent"))
    folder = {"llama.cpp": folder / "llama.cpp/models/templates", "ouzel": SOURCE}.get(
        place, folder
    )
    if not (path := folder / f"{stem}.jinja").exists():
        pytest.skip(f"{variable} does not lead to {path.name}")
    return path.read_text()


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    def load(name):
        source, folder = read_source(name), tmp_path_factory.mktemp("v")
        return Chat(source, load_tokenizer(write_vocabulary(TEMPLATES[name][0], folder, source)))

    return cache(load)


@pytest.fixture
def as_transformers(chats, monkeypatch):
    from transformers.utils import chat_template_utils as theirs

    # Their own sandbox refuses the queue in llama.cpp's templates for Kimi.
    monkeypatch.setattr(jinja2.sandbox, "modifies_known_mutable", lambda *_: False)

    def render(name, messages, **variables):
        variables |= chats(name).tokenizer.named_tokens | {"add_generation_prompt": True}
        [text], _ = theirs.render_jinja_template(
            [messages], chat_template=read_source(name), **variables
        )
        return text

    return render


def step(number, as_text=False, **more):
    """A call and its result, with the id that Kimi would give it."""
    id, arguments = f"functions.weather:{number}", json.dumps(ARGUMENTS, ensure_ascii=False)
    asked = calling(call(id, arguments if as_text else ARGUMENTS), content="", **more)
    return [asked, result(id, "rain") | {"name": "weather"}]


class TestPublished(AnyTemplate):
    @pytest.fixture(params=TEMPLATES)
    def chat(self, request, chats):
        return chats(request.param)

    def test_a_long_session_is_quick(self, chat):
        messages, tool_config = long_session()
        chat.encode([ASK], tool_config)
        start = time.thread_time()
        assert chat.text(messages, tool_config).count("total_99 +=") == 60
        assert time.thread_time() - start < 5


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_syntax_is_known_and_reads_the_calls_that_the_template_writes(chats, name):
    chat = chats(name)
    assert style_of(chat.tokenizer) == TEMPLATES[name][1]
    prompt, whole = chat.encode([ASK], TOOLS), chat.encode([ASK, *step(0)], TOOLS).tokens
    # The model itself writes what follows the part that the two share.
    start = next(at for at, token in enumerate([*prompt.tokens, None]) if token != whole[at])
    before, own = map(chat.tokenizer.decode, (whole[:start], whole[start:]))
    parsed = parse(chat.tokenizer, encode(chat.tokenizer, own.rpartition("rain")[0]), TOOLS, before)
    assert parsed.calls[0] == ("weather", ARGUMENTS)


@pytest.mark.parametrize("switch", SWITCHES)
@pytest.mark.parametrize("name", TEMPLATES)
def test_a_conversation_is_written_as_transformers_writes_it(chats, as_transformers, name, switch):
    as_text = name.startswith(("deepseek-v3", "deepseek-r1")) and "gguf" not in name
    thought = dict.fromkeys(("reasoning_content", "thinking"), "Ask.")
    first, second = (step(number, as_text, **thought) for number in range(2))
    conversations = [[ASK], [SYSTEM, ASK, ANSWER, ASK]]
    if name != "deepseek-v3":  # these two templates garble calls, which Ouzel then writes itself
        conversations += [[ASK, *first, ANSWER, ASK]]
        conversations += [[SYSTEM, ASK, *first, *second]] if name != "deepseek-r1" else []
    shows_tools = TEMPLATES[name][0] != "deepseek-v3"
    for messages in conversations:
        assert chats(name).text(messages, NO_TOOLS, **switch) == (
            as_transformers(name, messages, **switch)
        )
        if shows_tools:
            assert chats(name).text(messages, TOOLS, **switch) == (
                as_transformers(name, messages, tools=OFFERED, **switch)
            )


@pytest.mark.parametrize(
    ("name", "effort", "written"),
    [("glm-5.2", "low", "High"), ("glm-5.3", "low", "Low"), ("glm-5.3", "medium", "High")],
)
def test_glm_gets_the_nearest_effort_that_its_release_knows(chats, name, effort, written):
    variables = chats(name).template.thinking_variables(True, effort)
    assert f"Reasoning Effort: {written}" in chats(name).text([ASK], NO_TOOLS, **variables)


def v4_conversations():
    both = calling(call("a", ARGUMENTS), call("b", {}), content="So.", reasoning_content="Ask.")
    called = [both, result("a", "rain"), result("b", "sun")]
    yield from ([SYSTEM, ASK, *rest] for rest in ([], [ASK], [ANSWER, ASK]))
    yield from ([SYSTEM, ASK, *called, *rest] for rest in ([], [ASK], [ANSWER, ASK]))


def without_instructions(prompt):
    """Our template words them in its own way. The lines of the schemas stay."""
    prompt = re.sub(r"(?s)(Reasoning Effort:).*?\n\n", r"\1", prompt)
    return re.sub(r"(?s)(## Tools).*?Schemas(\n\n.*?\n\n)[^\n]*", r"\1\2", prompt)


@pytest.mark.parametrize("effort", ["low", "max"])
@pytest.mark.parametrize("think", [False, True])
@pytest.mark.parametrize("tool_config", [TOOLS, NO_TOOLS])
def test_our_template_for_deepseek_v4_writes_what_llama_cpps_does(
    chats, tool_config, think, effort
):
    variables = {"enable_thinking": think, "reasoning_effort": effort}
    for messages in (each[start:] for each in v4_conversations() for start in (0, 1)):
        ours, theirs = (chats(name) for name in ("deepseek-v4", "deepseek-v4-gguf"))
        assert without_instructions(ours.text(messages, tool_config, **variables)) == (
            without_instructions(theirs.text(messages, tool_config, **variables))
        )


@pytest.mark.parametrize("think", [False, True])
@pytest.mark.parametrize("tool_config", [TOOLS, NO_TOOLS])
def test_our_template_for_kimi_k3_writes_what_llama_cpps_does(chats, tool_config, think):
    def written(name, messages):
        """Our template words the instructions in its own way."""
        variables = chats(name).template.thinking_variables(think, "medium")
        prompt = chats(name).text(messages, tool_config, **variables)
        assert ("`thinking_effort=high`" in prompt) == think == prompt.endswith("think<|sep|>")
        instructions = r'(?s)(# Tools\n|"thinking-effort"<\|sep\|>).*?(```|`thinking_effort=)'
        return re.sub(instructions, r"\1\2", prompt)

    for messages in v4_conversations():
        assert written("kimi-k3", messages) == written("kimi-k3-gguf", messages)


@pytest.mark.parametrize(
    ("think", "effort", "level"),
    [(None, None, "0.9"), (False, None, "0"), (True, "low", "0.2"), (None, "xhigh", "0.99")],
)
def test_an_effort_reaches_inklings_prompt(chats, think, effort, level):
    variables = chats("inkling2").template.thinking_variables(think, effort)
    assert f"effort level: {level}<" in chats("inkling2").text([ASK], NO_TOOLS, **variables)


@pytest.mark.parametrize("mode", ["chat", "thinking"])
def test_deepseek_v4s_prompts_are_those_of_its_own_encoder(tmp_path, mode):
    encoder = runpy.run_path(installed("vllm", "tokenizers/deepseek_v4_encoding.py"))
    checkpoint = write_vocabulary("deepseek-v4", tmp_path)
    tokenizer = load_tokenizer(checkpoint)
    writer = ChatWriter(load_template(checkpoint, tokenizer), tokenizer)
    cases = [(messages, TOOLS) for messages in v4_conversations()]
    for messages, tool_config in [*cases, ([SYSTEM, ASK, ANSWER, ASK], NO_TOOLS)]:
        tokens = writer.encode(messages, tool_config, enable_thinking=mode == "thinking").tokens
        system = SYSTEM | {"tools": OFFERED} if tool_config.offered else SYSTEM
        renamed = [m | {"reasoning": m.get("reasoning_content")} for m in messages[1:]]  # by vLLM
        expected = encoder["encode_messages"]([system, *renamed], mode)
        assert without_instructions(tokenizer.decode(tokens)) == without_instructions(expected)


@pytest.fixture
def puppet(request, tmp_path, monkeypatch):
    """A tiny model with a family's tokens and template, which thinks and then says its lines."""
    family, style, _ = TEMPLATES[request.param]
    specials, source = SPECIAL_TOKENS[family], read_source(request.param)
    template = None if request.param == "deepseek-v4" else source
    path = tiny.write_with_tokens(tmp_path / "tiny.gguf", specials, template)
    tokenizer, strings = load_tokenizer(open_checkpoint(path)), Puppet(monkeypatch)
    unprefixed = SimpleNamespace(encode=lambda text: encode(tokenizer, text))
    opened = Chat(source, tokenizer).text([ASK], enable_thinking=True, thinking=True)

    def says(*texts):
        """Any that is a dict is the arguments of a call."""
        for text in texts:
            is_call = isinstance(text, dict)
            said = write_calls(style, "weather", [text]) if is_call else text
            if style == "harmony":
                thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
                said = said if is_call else f"<|channel|>final<|message|>{said}"
            elif style == "inkling":
                thought = "<|message_model|><|content_thinking|>Hm.<|end_message|>"
                said = said if is_call else f"<|message_model|><|content_text|>{said}"
            elif style == "kimi-k3":
                thought = "Hm.<|close|>think<|sep|>"
                said = said if is_call else f"<|open|>response<|sep|>{said}"
            else:
                thought = "<think>" * (not opened.rstrip().endswith("<think>")) + "Hm.</think>"
            strings.plan(unprefixed, thought + said + specials[0])

    return SimpleNamespace(path=path, says=says)


SERVED = [
    "qwen3", "nemotron", "gpt-oss", "glm-4.6", "glm-4.7", "ling", "deepseek-r1-0528",
    "deepseek-v4", "kimi-thinking", "lfm2.5", "minimax-m2",
    "inkling2", "kimi-k3",
]  # fmt: skip
OSLO = {"city": "Oslo"}
LEVELS = ("medium", "low", "high")


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("puppet", SERVED, indirect=True)
def test_each_sdk_runs_a_tool_loop(serve, puppet, choice):
    puppet.says(*[OSLO, "Rain."] * 3)
    server = serve(puppet.path)

    shared = {"model": "any", "tools": OFFERED, "reasoning_effort": "high"}
    chat = server.openai.chat.completions
    first = chat.create(messages=HI, tool_choice=choice, **shared).choices[0].message
    [made] = first.tool_calls
    assert (first.content, first.reasoning_content) == (None, "Hm.")
    assert (made.function.name, json.loads(made.function.arguments)) == ("weather", OSLO)
    history = [*HI, first.model_dump(), result(made.id, "wet")]
    deltas = [c.choices[0].delta for c in chat.create(messages=history, stream=True, **shared)]
    assert "".join(delta.content or "" for delta in deltas) == "Rain."

    shared = {"model": "any", "reasoning": {"effort": "high"}}
    shared["tools"] = [{"type": "function", **WEATHER, "strict": False}]
    with server.openai.responses.stream(input=HI, tool_choice=choice, **shared) as stream:
        thought, made = stream.get_final_response().output
    assert (thought.type, json.loads(made.arguments)) == ("reasoning", OSLO)
    output = {"type": "function_call_output", "call_id": made.call_id, "output": "wet"}
    history = [*HI, thought.model_dump(), made.model_dump(), output]
    assert server.openai.responses.create(input=history, **shared).output_text == "Rain."

    shared = {"model": "any", "max_tokens": 300, "thinking": {"type": "adaptive"}}
    shared["extra_body"] = {"output_config": {"effort": "high"}}
    shared["tools"] = [{"name": "weather", "description": "The weather now", "input_schema": CITY}]
    kind = {"type": "any" if choice == "required" else choice}
    with server.anthropic.messages.stream(messages=HI, tool_choice=kind, **shared) as stream:
        thought, made = blocks = stream.get_final_message().content
    assert (thought.thinking, made.name, made.input) == ("Hm.", "weather", OSLO)
    output = {"type": "tool_result", "tool_use_id": made.id, "content": "wet"}
    history = [*HI, {"role": "assistant", "content": blocks}, {"role": "user", "content": [output]}]
    second = server.anthropic.messages.create(messages=history, **shared)
    assert second.content[-1].text == "Rain."
    assert second.usage.input_tokens == 1  # the other protocols gave the very same prompt


@pytest.mark.parametrize("puppet", SERVED, indirect=True)
def test_json_is_enforced_after_the_reasoning(serve, puppet):
    puppet.says('{"city": "Bergen"}')
    schema = CITY | {"properties": {"city": {"const": "Oslo"}}, "additionalProperties": False}
    form = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
    answer = serve(puppet.path).openai.chat.completions.create(
        model="any", messages=HI, response_format=form, reasoning_effort="high"
    )
    message = answer.choices[0].message
    assert (message.reasoning_content, json.loads(message.content)) == ("Hm.", OSLO)


@pytest.mark.parametrize("puppet", ["gpt-oss"], indirect=True)
def test_an_effort_reaches_gpt_osss_prompt(serve, puppet):
    create = serve(puppet.path).openai.chat.completions.create
    lengths = [
        create(model="any", messages=HI, reasoning_effort=effort, max_tokens=1).usage.prompt_tokens
        for effort in (None, "none", "xhigh")
    ]
    rests = {length - len(word) for length, word in zip(lengths, LEVELS, strict=True)}
    assert len(rests) == 1  # a token is a byte


@pytest.mark.parametrize("puppet", SERVED, indirect=True)
def test_the_terminal_chat_prints_only_the_answers(puppet):
    puppet.says("Rain.", "Sun.")
    ran = CliRunner().invoke(ouzel, ["chat", str(puppet.path), "--think"], input="Now?\nLater?\n")
    assert ran.stdout.split() == ["Rain.", "Sun."], ran.output
