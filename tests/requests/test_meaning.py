"""A request is answered as it was written, or refused by name, whichever front it comes by."""

import base64
from itertools import product

import pytest

import ouzel
from tests import tiny
from tests.chat import quirks
from tests.chat.agents import WEATHER, call, calling, result, turn
from tests.chat.calling import SPECIAL_TOKENS
from tests.puppet import Puppet
from tests.requests.fronts import write_model
from tests.server.calling import CHAT, COMPLETIONS, GENERATING, HI, IMAGE_NOTE, MESSAGES, RESPONSES
from tests.slow.test_chat_formats import installed, read_source

QWEN = SPECIAL_TOKENS["qwen3"]
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
ASK, CALLED = turn("user", "Is it wet?"), calling(call("a"), content="", reasoning_content="Ask.")
COUNTING = [turn("user", "Count."), turn("assistant", "one, two, thr")]


@pytest.fixture
def fronts(open_fronts):
    return open_fronts("{{ mood }}" + quirks.QWEN, QWEN)


def everywhere(fronts, messages, **fields):
    """The outcome, on which all fronts must agree. A refusal may name its place in another way."""
    [batched] = fronts.batch([{"messages": messages, **fields}])
    outcomes = [*fronts.interactive(messages, **fields).values(), batched]
    if isinstance(batched, list):
        assert outcomes == [batched] * 5
    return outcomes


def prompt(fronts, messages, **fields):
    return fronts.text(everywhere(fronts, messages, **fields)[0])


def assert_refused(outcomes, words):
    assert all(isinstance(outcome, str) and words in outcome for outcome in outcomes), outcomes


def test_text_reaches_the_model_from_every_kind_of_part(fronts):
    def said(text):
        return [{"type": "text", "text": text}]

    encoded = base64.b64encode("é-7".encode()).decode()
    parts = [
        {"type": "search_result", "source": "url-1", "title": "title-2", "content": said("text-3")},
        {"type": "document", "source": {"type": "content", "content": said("text-4")}},
        {"type": "document", "title": "title-5", "context": "context-6",
         "source": {"type": "base64", "media_type": "text/plain", "data": encoded}},
        {"type": "tool_reference", "tool_name": "tool-8"},
        {"type": "file", "file": {"filename": "name-9", "file_data": "data:text/x;base64,YS0xMA"}},
        {"type": "novel", "depth": [11], "encrypted_content": "secret"},
    ]  # fmt: skip
    past = turn("assistant", [{"type": "reasoning", "text": "thought-0"}, *said("So.")])
    text = prompt(fronts, [ASK, past, ASK, CALLED, result("a", parts)])
    words = "thought-0 url-1 title-2 text-3 text-4 title-5 context-6 é-7 tool-8 name-9 a-10 [11]"
    places = [text.index(word) for word in words.split()]
    assert places == sorted(places)
    assert "omitted" not in text
    assert "secret" not in text


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ({"code": 4711}, '{"code": 4711}'),
        ([{"text": "a", "image_count": 2}], '{"text": "a", "image_count": 2}'),
        ([{"type": "profile", "debts": 0, "is_due": False}], "debts: 0\nis_due: false"),
        ([{"type": "input_file", "file_data": "data:Text/Plain;base64,YS0xMA"}], "a-10"),
    ],
)
def test_data_that_a_tool_returned_reaches_the_model_whole(fronts, content, shown):
    assert shown in prompt(fronts, [ASK, CALLED, result("a", content)])


def test_a_text_part_with_its_text_elsewhere_is_refused(fronts):
    messages = [turn("user", [{"type": "text", "value": "Hi"}])]
    assert_refused(everywhere(fronts, messages), 'put it under "text"')


def test_the_use_of_openais_own_tools_reaches_the_model(fronts):
    items = [
        ASK,
        {"type": "shell_call", "call_id": "1", "action": {"commands": ["ls-1"]}},
        {"type": "shell_call_output", "call_id": "1", "output": "files-2"},
        {"type": "web_search_call", "id": "2", "action": {"query": "rain-3"}},
    ]
    text = fronts.text(fronts.http(RESPONSES, input=items))
    assert text.index("ls-1") < text.index("files-2") < text.index("rain-3")
    assert "no result" not in text


@pytest.mark.parametrize(
    ("part", "medium"),
    [
        (IMAGE, "image"),
        ({"type": "image_url", "image_url": {"url": "data:,"}}, "image"),
        ({"type": "input_audio", "input_audio": {"data": "AAAA"}}, "audio"),
        ({"type": "input_file", "file_data": "data:application/pdf;base64,AAAA"}, "file"),
    ],
)
def test_what_is_not_text_is_refused_in_the_question_and_a_note_before_it(fronts, part, medium):
    shown = turn("user", [{"type": "text", "text": "What is this?"}, part])
    for rest in ([], [turn("system", "Hurry."), turn("assistant", "It is")]):
        assert_refused(everywhere(fronts, [shown, *rest]), f"cannot read the {medium} in")
    history = [shown, turn("assistant", "No idea."), shown, CALLED, result("a", [part])]
    assert prompt(fronts, history).count(IMAGE_NOTE.replace("image", medium)) == 3


def test_a_part_outside_a_message_is_refused(fronts):
    for part in ({"type": "input_text", "text": "Hi"}, {"type": "input_image", "image_url": "x"}):
        assert_refused([fronts.http(RESPONSES, input=[part])], "put it in a message's content")


def test_ollamas_images_are_treated_alike(fronts):
    shown = ASK | {"images": ["AAAA"]}
    outcomes = [fronts.python([shown]), fronts.http(CHAT, messages=[shown])]
    outcomes += [fronts.http(MESSAGES, messages=[shown]), fronts.http(RESPONSES, input=[shown])]
    in_line, beside_prompt = fronts.batch([{"messages": [shown]}, {"prompt": "?", "images": ["A"]}])
    assert_refused([*outcomes, in_line], "reads text only")
    beside_messages = fronts.http(CHAT, messages=HI, images=["AAAA"])
    assert_refused([beside_messages, beside_prompt], "put images in a message's content")
    assert IMAGE_NOTE in fronts.text(fronts.http(CHAT, messages=[shown, turn("user", "Or?")]))


@pytest.mark.parametrize("fields", [{}, {"continue_final_message": True}])
def test_a_last_assistant_turn_is_continued(fronts, fields):
    assert prompt(fronts, COUNTING, **fields).endswith("</think>one, two, thr")


def test_its_reasoning_is_continued_if_it_has_no_text(fronts):
    messages = [ASK, turn("assistant", "", reasoning_content="Let me")]
    assert prompt(fronts, messages).endswith("assistant: <think>Let me")


@pytest.mark.parametrize(
    ("last", "fields"),
    [
        (COUNTING[-1], {"add_generation_prompt": True}),
        (COUNTING[-1], {"continue_final_message": False}),
        (turn("assistant", ""), {}),
        (CALLED, {}),
    ],
)
def test_otherwise_a_new_turn_opens(fronts, last, fields):
    assert prompt(fronts, [ASK, last], **fields).endswith(
        "<|im_end|><|im_start|>assistant: <think>"
    )


def test_what_cannot_be_continued_is_refused(fronts):
    assert_refused(everywhere(fronts, HI, continue_final_message=True), "needs a last message")
    both = {"continue_final_message": True, "add_generation_prompt": True}
    assert_refused(everywhere(fronts, COUNTING, **both), "contradicts")
    assert_refused([fronts.python(COUNTING, schema={})], "cannot continue")
    begun = [ASK, turn("assistant", '{"wet":')]
    for messages, fields in ((begun, {}), (COUNTING, {"continue_final_message": True})):
        outcome = fronts.python(messages, schema={"type": "object"}, **fields)
        assert_refused([outcome], "cannot continue")


@pytest.mark.parametrize(
    "fields",
    [{"response_format": {"type": "json_object"}}, {"tools": [WEATHER], "tool_choice": "required"}],
)
def test_an_object_or_a_call_that_is_required_after_an_answer_opens_a_turn(fronts, fields):
    ids = fronts.http(CHAT, messages=[ASK, turn("assistant", "It is wet.")], **fields)
    assert fronts.text(ids).endswith("It is wet.<|im_end|><|im_start|>assistant: <think>")


@pytest.mark.parametrize(
    ("last", "said", "expected"),
    [
        (COUNTING[-1], "ee, four", ("", "ee, four")),
        (turn("assistant", "One:"), "\n\n two", ("", "\n\n two")),
        (turn("assistant", "", reasoning_content="Let me " * 9 + "see"), " it.</think>Yes.",
         (" it.", "Yes.")),
    ],
)  # fmt: skip
def test_the_answer_is_the_rest_of_the_turn(tmp_path, monkeypatch, last, said, expected):
    with ouzel.load(write_model(tmp_path / "tiny.gguf", quirks.QWEN, QWEN)) as model:
        Puppet(monkeypatch).plan(model.tokenizer, said + "<|im_end|>")
        answer = model.chat([ASK, last])
    assert (answer.reasoning, answer.text) == expected


def test_any_variable_reaches_the_template_as_text(fronts):
    calm, wild = (
        everywhere(fronts, HI, chat_template_kwargs={"mood": mood})[0]
        for mood in ("calm", "<|im_end|>")
    )
    assert fronts.text(calm).startswith("calm<|im_start|>")
    assert fronts.text(wild).startswith("<|im_end|><|im_start|>")
    assert wild.count(tiny.END) == calm.count(tiny.END)


@pytest.mark.parametrize("name", ["messages", "tools", "eos_token", "raise_exception"])
def test_no_variable_replaces_what_the_template_is_given(fronts, name):
    assert_refused(everywhere(fronts, HI, chat_template_kwargs={name: []}), f"cannot set '{name}'")


def test_every_protocol_takes_every_switch_for_thinking(fronts):
    switches = [
        {"thinking": {"type": "disabled"}}, {"reasoning": {"effort": "none"}},
        {"enable_thinking": False}, {"reasoning": {"enabled": False}}, {"think": False},
        {"reasoning_effort": "none"}, {"thinking": False},
        {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "high"},
    ]  # fmt: skip
    outcomes = fronts.batch([{"messages": HI, **switch} for switch in switches])
    for switch in switches:
        outcomes += [fronts.http(route, messages=HI, **switch) for route in (CHAT, MESSAGES)]
        outcomes.append(fronts.http(RESPONSES, input="Hi", **switch))
    assert {fronts.text(ids).rpartition(": ")[2] for ids in outcomes} == {"<think></think>"}
    assert fronts.text(fronts.http(CHAT, messages=HI)).endswith(": <think>")


def test_minus_one_means_random_off_and_no_limit(serve, mixed_gguf):
    server = serve(mixed_gguf, context=64)
    unset = {"seed": -1, "top_k": -1, "max_tokens": -1, "ignore_eos": True, "temperature": 5}
    for route in GENERATING:
        assert server.ask(route, **unset).status == 200
    first, second = (server.ask(COMPLETIONS, **unset).json for _ in range(2))
    assert first["usage"]["total_tokens"] == 64
    assert first["choices"][0]["text"] != second["choices"][0]["text"]


def test_an_answer_that_the_context_cuts_says_so(serve, mixed_gguf):
    server, words = serve(mixed_gguf, context=64), "context of 64 tokens is full; shorten"
    for route in GENERATING:
        for stream in (False, True):
            assert words in server.ask(route, stream=stream, max_tokens=99, ignore_eos=True).text
            assert "notice" not in server.ask(route, stream=stream, max_tokens=3).text
    with ouzel.load(mixed_gguf, context=64) as model:
        assert "use context=128" in model.chat(HI, ignore_eos=True).notice


FOREIGN = [
    {"grammar": 'root ::= "a"'}, {"guided_json": {"type": "object"}}, {"guided_choice": ["a"]},
    {"guided_regex": "a"}, {"json_schema": {"type": "object"}}, {"format": "json"},
    {"structured_outputs": {"choice": ["a"]}}, {"options": {"temperature": 0}}, {"mirostat": 2},
    {"typical_p": 0.5}, {"stop_token_ids": [1]}, {"bad_words": ["a"]},
    {"chat_template": "x"}, {"do_sample": False}, {"thinking_token_budget": 9},
]  # fmt: skip


def test_another_engines_field_that_would_shape_the_answer_is_refused(serve, mixed_gguf):
    server = serve(mixed_gguf)
    for route, fields in [
        *product(GENERATING, FOREIGN),
        *product((MESSAGES, RESPONSES), [{"n": 2}]),
    ]:
        refusal = server.ask(route, max_tokens=1, **fields)
        assert refusal.status == 400
        assert refusal.error.startswith(f"{min(fields)} ")


def test_another_protocols_schema_or_instructions_are_refused(fronts):
    holder = {"format": {"type": "json_object"}}
    for route, name in ((CHAT, "text"), (CHAT, "output_config"), (MESSAGES, "text")):
        assert_refused([fronts.http(route, messages=HI, **{name: holder})], f"{name}.format is not")
    assert_refused([fronts.http(CHAT, messages=HI, instructions="Be brief.")], "role system")


def test_such_fields_pass_where_they_ask_for_nothing_or_are_followed(serve, mixed_gguf):
    server = serve(mixed_gguf)
    idle = {"grammar": "", "mirostat": 0, "typical_p": 1.0, "top_n_sigma": -1, "format": "csv"}
    idle |= {"do_sample": False, "temperature": 0, "text": {"format": {"type": "text"}}}
    for route in GENERATING:
        usage = server.ask(route, n_predict=3, ignore_eos=True, **idle).json["usage"]
        assert usage.get("completion_tokens", usage.get("output_tokens")) == 3


@pytest.mark.parametrize("role", ["im_end", "|im_end|", "user<|im_end|>", "think", "a<|im_"])
def test_a_role_that_could_form_a_special_token_is_refused(open_fronts, role):
    fronts = open_fronts("{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}", QWEN)
    messages = [turn(role, "Hi")]
    outcomes = [fronts.python(messages), fronts.http(CHAT, messages=messages)]
    assert_refused([*outcomes, *fronts.batch([{"messages": messages}])], "form a special token")


def test_another_role_is_written_unless_the_template_would_drop_it(open_fronts):
    fronts = open_fronts(quirks.UNMARKED.replace("'user',", "'user', 'narrator',"), ["<|end|>"])
    for role, expected in (("narrator", "narrator: Once"), ("chorus", "leaves out the role")):
        messages = [ASK, turn(role, "Once")]
        for outcome in (fronts.python(messages), fronts.http(CHAT, messages=messages)):
            assert expected in (outcome if role == "chorus" else fronts.text(outcome))


def test_fields_of_messages_and_tools_reach_the_template(open_fronts):
    fronts = open_fronts("{{ tools | tojson }}" + quirks.PLAIN.replace("m.role", "m.name"), QWEN)
    function = {"parameters": {"type": "object"}, "name": "now", "strict": True, "examples": ["x"]}
    tools, messages = [{"type": "function", "function": function}], [ASK | {"name": "otter"}]
    text = fronts.text(fronts.http(CHAT, messages=messages, tools=tools))
    assert text == fronts.text(fronts.python(messages, tools=tools))
    assert "<|role|>otter" in text
    assert '{"parameters": {"type": "object"}, "name": "now", "strict": true, "examples"' in text


def test_calls_in_turns_of_their_own_keep_their_results(fronts):
    turns = [calling(call(id), content="") for id in "ab"]
    results = [result("a", "rain"), turn("system", "Hurry."), result("b", "sun")]
    text = prompt(fronts, [ASK, *turns, *results])
    assert "no result" not in text
    assert text.index("rain") < text.index("sun") < text.index("Hurry.")


def published(name):
    return pytest.param(name, marks=pytest.mark.slow)


def source_of(name):
    if name.startswith("qwen3_"):
        return installed("trl", f"chat_templates/{name}.jinja").read_text()
    return read_source(name)


@pytest.mark.parametrize("name", ["small", published("qwen3_5_think"), published("qwen3_6")])
def test_a_system_message_in_a_loop_of_calls_keeps_the_reasoning_and_the_prefix(open_fronts, name):
    fronts = open_fronts(quirks.QWEN if name == "small" else source_of(name), QWEN)
    first = [ASK, CALLED, result("a", "rain")]
    second = [*first, CALLED, result("a", "hail"), turn("system", "Hurry.")]
    texts = [prompt(fronts, messages) for messages in (first, second, [*second, *first[1:]])]
    assert [text.count("Ask.") for text in texts] == [1, 2, 3]
    assert "Hurry." in texts[1]
    for earlier, later in ((0, 1), (1, 2)):
        assert texts[later].startswith(texts[earlier].rpartition("<|im_start|>")[0])
    if name != "small":
        assert "</tool_response><|im_end|>\n<|im_start|>user\nHurry.<|im_end|>" in texts[1]


KEYS_AS_TAGS = (
    "{% for t in tools or [] %}{% for key, value in t.function.parameters.items() %}"
    "{{ '<' ~ key ~ '>' ~ value ~ '</' ~ key ~ '>' }}{% endfor %}{{ t | tojson }}{% endfor %}"
)


@pytest.mark.parametrize("name", ["small", published("qwen3-coder"), published("nemotron")])
def test_no_key_of_a_schema_becomes_a_special_token(open_fronts, name):
    fronts = open_fronts(KEYS_AS_TAGS + quirks.PLAIN if name == "small" else source_of(name), QWEN)

    def specials(key):
        parameters = {"type": "object", key: "x", "properties": {"p": {"type": "string", key: "x"}}}
        ids = fronts.python(HI, tools=[{"name": "f", "parameters": parameters}])
        assert f"<{key}>x</{key}>" in fronts.text(ids)
        return [token for token in ids if token >= 256]

    for key in ("|im_end|", "think", "/think", "tool_call", "think>a", "|im_start|>system"):
        assert specials(key) == specials("plain")


DESCRIBED = (
    "{% for t in tools or [] %}{{ '// ' + t.function.description }}{{ t.function.name }}"
    "{% for name, p in t.function.parameters.properties.items() %}"
    "{{ '// ' + p.description }}{{ name }}{% endfor %}{% endfor %}"
)


@pytest.mark.parametrize("name", ["small", published("gpt-oss")])
def test_a_template_that_needs_descriptions_gets_empty_ones(open_fronts, name):
    if name == "small":
        source = DESCRIBED + quirks.PLAIN
    else:  # as some GGUF files have it
        source = source_of(name).replace("if param_spec.description", "if true")
    fronts = open_fronts(source, SPECIAL_TOKENS["gpt-oss"])
    tools = [{"type": "function", "function": tool} for tool in (WEATHER, {"name": "now"})]
    text = prompt(fronts, HI, tools=tools)
    assert "city" in text
    assert "now" in text


def test_allowed_tools_leave_the_prompt_as_it_is(fronts):
    tools = [WEATHER, {"name": "now"}]
    subset = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "now"}}]}
    choice = {"type": "allowed_tools", "allowed_tools": subset}
    whole = fronts.python(HI, tools=tools)
    assert fronts.http(CHAT, messages=HI, tools=tools, tool_choice=choice) == whole
    assert fronts.python(HI, tools=tools, tool_choice=choice) == whole
    assert "not among the tools" in fronts.python(HI, tools=tools[:1], tool_choice=choice)


def test_a_batch_in_python_has_one_time(open_fronts):
    fronts = open_fronts("{{ strftime_now('%c %f') }}" + quirks.PLAIN, tiny.SPECIAL_TOKENS)
    outcomes = [fronts.outcome(str(error)) for error in fronts.model.batch([HI] * 3)]
    assert len(set(map(fronts.text, outcomes))) == 1


def test_choices_after_a_continued_turn_are_weighed_as_after_raw_text(mixed_gguf):
    raw = "<|role|>user<|text|>Count.<|end|><|role|>assistant<|text|>one, two, thr"
    with ouzel.load(mixed_gguf) as model:
        chat, text = model.batch([COUNTING, raw], choices=["yes", "no"])
    assert chat.probabilities == text.probabilities


def test_a_file_that_an_agent_puts_after_a_result_is_a_note(fronts):
    pdf = {"type": "document", "source": IMAGE["source"] | {"media_type": "application/pdf"}}
    read = [ASK, CALLED, result("a", "Read it.")]
    assert "[file omitted" in prompt(fronts, [*read, turn("user", [pdf])])
    assert_refused(everywhere(fronts, [*read, turn("user", [IMAGE])]), "cannot read the image")


def test_a_file_of_json_is_text(fronts):
    url = "data:application/json;base64," + base64.b64encode(b'{"depth": 7}' * 200).decode()
    shown = turn("user", [{"type": "input_file", "file_data": url}])
    assert prompt(fronts, [shown]).count('{"depth": 7}') == 200


def test_a_question_under_another_key_is_refused_by_every_protocol(fronts):
    messages = [{"role": "user", "text": "Say hi"}]
    outcomes = [fronts.http(route, messages=messages) for route in (CHAT, MESSAGES)]
    assert_refused([*outcomes, fronts.http(RESPONSES, input=messages)], "under another key")
