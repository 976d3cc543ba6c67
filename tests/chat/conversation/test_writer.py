import tracemalloc
from contextlib import contextmanager

import pytest

from ouzel.chat.conversation.writer import ChatWriter
from ouzel.chat.loading import load_tokenizer
from ouzel.chat.template import ChatTemplate
from ouzel.chat.tools import make_tool_config
from ouzel.errors import ModelError, RequestError
from tests.chat import quirks
from tests.chat.agents import NO_TOOLS, TOOLS, call, calling, long_session, result, turn
from tests.chat.calling import slow_but
from tests.chat.claims import ANSWER, ASK, FIRST, SECOND, SYSTEM, AnyTemplate, Chat
from tests.tokenizer import vocabularies
from tests.tokenizer.files import write_folder

JSON_CALL = '[{"arguments": {"city": "Oslo"}, "name": "weather"}]'


@pytest.fixture(scope="module")
def tokenizers(tiny, tmp_path_factory):
    def with_specials(*specials):
        files = tiny.files()
        added = files["tokenizer.json"]["added_tokens"]
        added += [
            added[0] | {"id": id, "content": text}
            for id, text in enumerate(("<|role|>", "<|text|>", "<|end|>", *specials), tiny.WORD + 1)
        ]
        return write_folder(tmp_path_factory.mktemp("plain"), files)

    calls = ["<|tool_call>", "<tool_call|>", "<tool_response|>"]
    gemma = vocabularies.gemma(specials=[*vocabularies.GEMMA_SPECIAL_TOKENS, *calls])
    checkpoints = {
        "plain": with_specials(),
        "granite": with_specials("<|tool_call|>"),
        "gemma": vocabularies.as_folder(gemma, tmp_path_factory.mktemp("gemma")),
        "qwen": vocabularies.as_folder(vocabularies.qwen(), tmp_path_factory.mktemp("qwen")),
    }
    return {name: load_tokenizer(checkpoint) for name, checkpoint in checkpoints.items()}


@pytest.fixture(scope="module")
def chats(tokenizers):
    return {
        "qwen": Chat(quirks.QWEN, tokenizers["qwen"]),
        "gemma": Chat(quirks.GEMMA, tokenizers["gemma"]),
        "granite": Chat(quirks.GRANITE, tokenizers["granite"]),
        "plain": Chat(quirks.PLAIN, tokenizers["plain"]),
        "strict": Chat(quirks.STRICT, tokenizers["plain"]),
        "unmarked": Chat(quirks.UNMARKED, tokenizers["plain"], marks_turns=False),
    }


class TestEveryKind(AnyTemplate):
    @pytest.fixture(params=["qwen", "gemma", "granite", "plain", "strict", "unmarked"])
    def chat(self, request, chats):
        return chats[request.param]


@pytest.mark.parametrize(("kind", "header"), [("qwen", "user: "), ("plain", "system<|text|>")])
def test_a_later_system_message_is_the_users_only_where_it_must_be(chats, kind, header):
    assert f"{header}Hurry." in chats[kind].text([ASK, ANSWER, turn("developer", "Hurry.")])


def test_a_template_that_would_move_a_system_message_to_the_top_cannot(tokenizers):
    hoisting = (
        "{{ messages | selectattr('role', 'eq', 'system') | map(attribute='content') | join }}"
    )
    chat = Chat(hoisting + quirks.UNMARKED, tokenizers["plain"])
    text = chat.text([SYSTEM, ASK, turn("system", "Hurry.")], NO_TOOLS)
    assert text == "Be brief.user: Is it wet?<|end|>user: Hurry.<|end|>assistant:"


def test_granite_is_shown_its_past_calls(chats):
    text = chats["granite"].text([SYSTEM, ASK, *FIRST], NO_TOOLS)
    assert f"<tool_call>{JSON_CALL}<|end|><|role|>tool<|text|>drizzle" in text


@pytest.mark.parametrize("messages", [[ASK], [SYSTEM, ASK]])
def test_granite_is_told_how_to_call_if_there_are_tools(chats, messages):
    assert chats["granite"].text(messages).count('<tool_call>[{"arguments"') == 1
    assert "tool_call" not in chats["granite"].text(messages, NO_TOOLS)


@pytest.mark.parametrize(
    ("family", "opener", "rest"),
    [
        ("plain", "<tool_call>", JSON_CALL),
        ("granite", "<tool_call>", JSON_CALL),
        ("gemma", "<|tool_call>", 'call:weather{city:<|"|>Oslo<|"|>}<tool_call|>'),
        ("qwen", "<tool_call>", "\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n"),
    ],
)
def test_a_template_without_tools_gets_them_in_the_familys_syntax(tokenizers, family, opener, rest):
    system, others = Chat(quirks.PLAIN, tokenizers[family]).text([ASK, *FIRST]).split("<|end|>", 1)
    assert system.startswith(("<|role|>system", "<bos><|role|>system"))
    assert "The weather now" in system
    assert opener in system
    assert opener + rest in others


def test_a_template_that_refuses_tools_is_not_given_them(tokenizers):
    refusal = "{{ raise_exception('No tools') if tools }}"
    assert "The weather now" in Chat(refusal + quirks.PLAIN, tokenizers["plain"]).text([ASK])


def test_the_template_for_tools_is_tried_out_on_its_own(tokenizers):
    sources = {"default": quirks.PLAIN, "tool_use": quirks.GRANITE}
    writer = ChatWriter(ChatTemplate(sources, tokenizers["granite"]), tokenizers["granite"])
    texts = [
        tokenizers["granite"].decode(writer.encode([ASK], t).tokens) for t in (NO_TOOLS, TOOLS)
    ]
    assert ["<|role|>tools" in text for text in texts] == [False, True]


@pytest.mark.parametrize("kind", ["strict", "unmarked"])
def test_results_are_the_users_text_where_their_role_is_unknown(chats, kind):
    assert "Result of the tool weather:\ndrizzle" in chats[kind].text([ASK, *FIRST])


def test_gemmas_turn_goes_on_after_results_until_someone_else_speaks(chats):
    one = '<|tool_call>call:weather{"city": "Oslo"}<tool_call|>'
    step = f"Looking.{one}<|tool_response>weather=drizzle<tool_response|>"
    start = "<bos><|turn>user\nIs it wet?<turn|>\n<|turn>model\n"

    def text(*messages):
        return chats["gemma"].text([ASK, *messages], NO_TOOLS, enable_thinking=True)

    assert text(*FIRST, *FIRST) == start + step * 2
    assert text(turn("assistant", "Looking."), calling(call("a")), FIRST[1]) == start + step
    assert text(*FIRST, ANSWER, ASK) == f"{start}{step}It is.<turn|>\n{start[5:]}"
    assert text(*FIRST, ASK) == f"{start}{step}<turn|>\n{start[5:]}"


def test_boundaries_stand_at_the_special_tokens_that_open_turns(chats):
    chat = chats["qwen"]
    tokens, boundaries, _ = chat.encode([SYSTEM, ASK, ANSWER, ASK, *FIRST, *SECOND], TOOLS)
    opener = chat.tokenizer.added_ids["<|im_start|>"]
    starts = [at for at, token in enumerate(tokens) if token == opener]
    assert boundaries == (starts[2], starts[5], starts[-2], starts[-1])


def test_a_prompt_that_ends_with_a_result_keeps_one_token_after_its_last_boundary(chats):
    tokens, boundaries, _ = chats["gemma"].encode([ASK, *FIRST], TOOLS, enable_thinking=True)
    assert boundaries[-1] == len(tokens) - 1


def test_without_a_system_prompt_the_first_boundary_ends_the_question(chats):
    assert len(chats["gemma"].encode([ASK], NO_TOOLS).boundaries) == 1


def test_without_special_tokens_the_one_boundary_is_before_what_the_next_prompt_lacks(tokenizers):
    source = "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}<think>\n\nSo"
    chat = Chat(source, tokenizers["qwen"])
    tokens, [boundary], _ = chat.encode([ASK, ANSWER, ASK], NO_TOOLS)
    assert chat.tokenizer.decode(tokens[boundary:]) == "<think>\n\nSo"


def test_an_unknown_role_goes_to_the_template(chats):
    assert "<|role|>narrator<|text|>" in chats["plain"].text([turn("narrator", "Once")])
    with pytest.raises(RequestError, match="Bad role"):
        chats["qwen"].text([ASK, turn("narrator", "Once")])


@pytest.mark.parametrize("calls", ["weather", ["weather"], call("a")])
def test_calls_that_are_no_list_of_calls_are_refused(chats, calls):
    with pytest.raises(RequestError, match=r"messages\[1\].tool_calls must be a list"):
        chats["plain"].text([ASK, turn("assistant", "", tool_calls=calls)])


def test_a_missing_template_fails_only_when_it_is_used(tokenizers):
    writer = ChatWriter(ChatTemplate({}, tokenizers["plain"]), tokenizers["plain"])
    with pytest.raises(ModelError, match="no chat template"):
        writer.encode([ASK], NO_TOOLS)


LARGE = " x" * 100_000 + "🦦"


@pytest.mark.parametrize("kind", slow_but("gemma", among=["qwen", "gemma", "granite"]))
@pytest.mark.parametrize(
    "given",
    [
        long_session(),
        ([ASK], make_tool_config([{"name": "a", "description": LARGE}])),
        ([ASK, calling(call("a", {"a": [LARGE]}))], TOOLS),
        ([ASK, calling(call("a", {"a": ["\0" * 100_000 + "🦦"]}))], TOOLS),
        ([ASK, calling(call("a"), content=LARGE), result("a", "")], TOOLS),
        ([turn("user", "🦦" + "<s><eos><think>" * 5000)], TOOLS),
    ],
    ids=["session", "tool", "argument", "controls", "text", "specials"],
)
def test_writing_keeps_to_the_room_that_it_asks_for(chats, monkeypatch, kind, given):
    class MeasuredError(Exception):
        pass

    @contextmanager
    def make_room(room_bytes):
        tracemalloc.start()
        try:
            yield
            _, peak_bytes = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert peak_bytes < room_bytes < 12 << 20
        raise MeasuredError

    chats[kind].encode([ASK], TOOLS)
    monkeypatch.setattr(chats[kind].encode.__self__, "_lend", make_room)
    with pytest.raises(MeasuredError):
        chats[kind].encode(*given)
