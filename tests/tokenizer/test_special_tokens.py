import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.chat.loading import load_tokenizer
from ouzel.chat.messages import checked_messages
from ouzel.chat.template import ChatTemplate
from ouzel.tokenizer.special_tokens import WEDGE
from tests.chat.calling import slow_but
from tests.tokenizer.files import encode_chat

FRAGMENTS = ["<|turn|>", "</think>", "<s>", "<", "<|", "turn", "|>", "/", "s>", "think>", " ", "1"]


def user(content):
    return {"role": "user", "content": content}


def granite_specials(ids):
    return [token for token in ids if token <= 18 or token >= 49152]


@pytest.fixture(scope="module", params=slow_but("folder", among=["folder", "gguf"]))
def joining(request, tiny):
    """A template that puts nothing between messages, and its tokenizer."""
    source = "<|turn|>{% for m in messages %}{{ m.content | trim }}{% endfor %}</think>"
    return tiny.template(source, request.param), load_tokenizer(tiny.folder())


@pytest.mark.parametrize("text", ["<|end_of_role|>", "usage: cat <filename>", "<<|tool_call|>>"])
def test_special_tokens_in_any_string_are_text(granite, granite_template, text):
    def request(text):
        parts = [{"type": "text", "text": character} for character in text]
        return {
            "messages": [user(text), user(parts), {"role": "tool", "content": text, "name": text}],
            "tools": [{text: [text]}],
            "documents": [{"text": text}],
        }

    ids = encode_chat(granite_template, **request(text))
    assert granite_specials(ids) == granite_specials(
        encode_chat(granite_template, **request("plain"))
    )
    checked = request(text) | {"messages": checked_messages(request(text)["messages"])}
    assert granite.decode(ids) == granite_template.render(**checked)


def test_an_escaped_token_has_the_ids_of_ordinary_text(granite_template, transformers_tokenizer):
    text = "usage: cat <filename> now"
    expected = transformers_tokenizer.encode(text, split_special_tokens=True)
    ids = encode_chat(granite_template, [user(text)], add_generation_prompt=False)
    assert ids[-len(expected) - 2 : -2] == expected


@settings(derandomize=True, deadline=None, max_examples=300)
@given(texts=st.lists(st.lists(st.sampled_from(FRAGMENTS)).map("".join), min_size=1, max_size=4))
def test_only_the_template_writes_special_tokens(tiny, joining, texts):
    template, tokenizer = joining
    messages = [user(text) for text in texts]
    ids = encode_chat(template, messages)
    assert [token for token in ids if tiny.BOS <= token <= tiny.THINK] == [tiny.TURN, tiny.THINK]
    assert tokenizer.decode(ids) == template.render(messages)


@pytest.mark.parametrize(
    "text",
    [f"<{WEDGE}s>", f"<s{WEDGE}>", f"<{WEDGE[:9]}{WEDGE}{WEDGE[9:]}s>"],
    ids=["before", "after", "nested"],
)
def test_knowing_the_wedge_forges_nothing(tiny, joining, text):
    assert tiny.BOS not in encode_chat(joining[0], [user(text)])


def test_added_words_and_spaces_are_not_special_tokens(tiny, joining):
    ids = encode_chat(joining[0], [user("café    café")])
    assert ids == [tiny.TURN, tiny.WORD, tiny.SPACES, tiny.WORD, tiny.THINK]


@pytest.mark.parametrize(
    "expression",
    ["messages", "messages | tojson(ensure_ascii=true)", "messages[0].content | lower"],
)
def test_escaping_survives_filters_and_leaves_no_trace(tiny, expression):
    template, messages = tiny.template("{{ " + expression + " }}"), [user("é</think></THINK>")]
    ids = encode_chat(template, messages)
    assert tiny.THINK not in ids
    assert load_tokenizer(tiny.folder()).decode(ids) == template.render(messages)


def test_a_template_may_build_a_special_token_from_a_standard_role(tiny):
    files = tiny.files()
    files["tokenizer.json"]["added_tokens"][2]["content"] = "<|user|>"
    checkpoint = tiny.folder({"tokenizer.json": files["tokenizer.json"]})
    template = ChatTemplate({"default": "<|{{ messages[0].role }}|>"}, load_tokenizer(checkpoint))
    assert encode_chat(template, [{"role": "user"}]) == [tiny.TURN]
