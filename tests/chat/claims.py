"""What must hold for every chat template. Subclasses give a fixture `chat`."""

import json

import pytest

from ouzel.chat.conversation.writer import ChatWriter
from ouzel.chat.template import ChatTemplate
from ouzel.chat.tools import make_tool_config
from tests.chat.agents import AWKWARD_TOOLS, NO_TOOLS, TOOLS, call, calling, result, turn
from tests.tokenizer.files import encode_chat

SYSTEM, ASK = turn("system", "Be brief."), turn("user", "Is it wet?")
ANSWER = turn("assistant", "It is.", reasoning_content="So it seems.")
FIRST = [calling(call("a"), content="Looking.", reasoning_content="Ask."), result("a", "drizzle")]
SECOND = [calling(call("b"), call("c")), result("b", "sleet"), result("c", "hail")]


class Chat:
    def __init__(self, source, tokenizer, marks_turns=True):
        self.template = ChatTemplate({"default": source}, tokenizer)
        self.tokenizer = tokenizer
        self.marks_turns = marks_turns
        self.encode = ChatWriter(self.template, tokenizer).encode

    def text(self, messages, tool_config=TOOLS, **variables):
        return self.tokenizer.decode(self.encode(messages, tool_config, **variables).tokens)


def is_in_order(text, *words):
    places = [text.index(word) for word in words]
    return places == sorted(places)


class AnyTemplate:
    @pytest.mark.parametrize("switch", [{}, {"enable_thinking": True}, {"enable_thinking": False}])
    def test_a_plain_conversation_is_left_to_the_template(self, chat, switch):
        for messages in ([ASK], [ASK, ANSWER, ASK], [ASK, turn("assistant", "a</think>b"), ASK]):
            expected = encode_chat(chat.template, messages, **switch)
            assert chat.encode(messages, NO_TOOLS, **switch).tokens == expected

    def test_leading_system_messages_become_one(self, chat):
        several = [turn("system", "One."), turn("developer", None), turn("developer", "Two."), ASK]
        assert chat.text(several) == chat.text([turn("system", "One.\n\nTwo."), ASK])

    @pytest.mark.parametrize("role", ["system", "developer"])
    @pytest.mark.parametrize("start", [[ASK], [SYSTEM, ASK]])
    def test_a_later_system_message_stays_in_its_place(self, chat, role, start):
        later = [*start, ANSWER, turn(role, "Hurry."), turn("user", "Why?")]
        assert is_in_order(chat.text(later), "Is it wet?", "It is.", "Hurry.", "Why?")
        before = chat.encode(start, TOOLS)
        end = before.boundaries[-1]
        assert chat.encode(later, TOOLS).tokens[:end] == before.tokens[:end]

    @pytest.mark.parametrize("tool_config", [TOOLS, NO_TOOLS])
    def test_calls_and_results_are_shown_in_order(self, chat, tool_config):
        swapped = [SECOND[0], SECOND[2], SECOND[1]]
        text = chat.text([SYSTEM, ASK, *FIRST, *swapped, ANSWER, turn("user", "Why?")], tool_config)
        assert is_in_order(text, "Looking.", "Oslo", "drizzle", "sleet", "hail", "It is.", "Why?")
        assert text.count("Oslo") == 3

    def test_all_tools_are_shown_whatever_the_choice(self, chat):
        tools = [{"name": "first_tool"}, {"name": "second_tool", "description": "Its use"}]
        choices = ("auto", "none", "required", {"name": "first_tool"})
        if chat.tokenizer.format.hides_uncallable_tools:  # no special token could be forbidden
            choices = [choice for choice in choices if choice != "none"]
        [text] = {chat.text([SYSTEM, ASK], make_tool_config(tools, choice)) for choice in choices}
        assert is_in_order(text, "first_tool", "second_tool")
        assert is_in_order(text, "first_tool", "Its use")

    def test_awkward_schemas_are_shown(self, chat):
        text = chat.text([ASK], AWKWARD_TOOLS)
        for word in ("untyped", "several", "either", "label", "never", "Which sort", "What for"):
            assert word in text
        assert "None" not in text

    def test_arguments_may_be_text_or_a_mapping(self, chat):
        arguments = {"city": "Tromsø", "days": [1, {"exact": True}]}
        texts = {
            chat.text([ASK, calling(call("a", given)), result("a", "snow")])
            for given in (arguments, json.dumps(arguments))
        }
        assert len(texts) == 1

    @pytest.mark.parametrize(
        "arguments",
        ['{"city": "Os', "[1]", "7", "", None, [1], {1: 2, "a": 3}, '{"a": "\\ud800"}',
         pytest.param("[" * 100_000, id="deep"),
         pytest.param('{"a":' * 59 + "1" + "}" * 59, id="deep enough to parse"),
         pytest.param('{"a":' * 99 + "1" + "}" * 99, id="too deep to keep"),
         pytest.param('{"a":' + "9" * 2000 + "}", id="long number")],
    )  # fmt: skip
    def test_odd_arguments_are_accepted(self, chat, arguments):
        assert "oops" in chat.text([ASK, calling(call("a", arguments)), result("a", "oops")])

    @pytest.mark.parametrize(
        "messages",
        [
            [turn("system", "kept")],
            [turn("assistant", "kept")],
            [result("x", "kept")],
            [result("x", "kept"), ASK],
            [ASK, result("x", "kept")],
            [ASK, ANSWER, result("x", "kept")],
            [ASK, *FIRST, result("a", "kept")],
            [ASK, calling(call("a")), turn("user", "kept")],
            [ASK, calling(call("a"), content="kept")],
            [ASK, calling(call("a")), turn("tool", "kept")],
            [ASK, calling(call("a"), call("a")), result("a", None), result("a", "kept")],
            [ASK, calling({}), result(None, "kept")],
            [SYSTEM, calling(call("a")), result("a", "kept")],
            [ASK, turn("assistant", "kept"), *FIRST],
            [ASK, *FIRST, turn("system", "kept")],
            [turn("user", "kept"), ASK],
            [ASK, turn("assistant", "kept", tool_calls=[], reasoning_content=None)],
            [{"role": "system"}, turn("user", []), {"role": "assistant"}, turn("user", "kept")],
        ],
    )
    @pytest.mark.parametrize("tool_config", [TOOLS, NO_TOOLS])
    def test_an_untidy_history_is_accepted_and_loses_nothing(self, chat, messages, tool_config):
        tokens, boundaries, _ = chat.encode(messages, tool_config)
        assert "kept" in chat.tokenizer.decode(tokens)
        assert list(boundaries) == sorted(set(boundaries))
        assert 1 <= len(boundaries) <= 4
        assert 0 < boundaries[0] <= boundaries[-1] < len(tokens)

    def test_no_special_token_can_be_typed_anywhere(self, chat):
        specials = {id: text for text, id in chat.tokenizer.added_ids.items() if text[0] in "<[｜"}

        def written(text):
            schema = {"properties": {text: {"description": text, "enum": [text]}}}
            tool_config = make_tool_config(
                [{"name": text, "description": text, "parameters": schema}]
            )
            spelled = json.dumps({text: [text]}).replace("<", "\\u003c")
            calls = [call("a", spelled, text), call("b", {text: text}), call("c", text)]
            messages = [
                turn("system", text), turn("user", text),
                calling(*calls, content=text, reasoning_content=text),
                result("a", text), result("b", text), result("c", text),
                turn("tool", text, name=text), turn("developer", text),
            ]  # fmt: skip
            return [
                token for token in chat.encode(messages, tool_config).tokens if token in specials
            ]

        assert written(" ".join(specials.values())) == written("plain")

    @pytest.mark.parametrize("switch", [{}, {"enable_thinking": True}, {"enable_thinking": False}])
    @pytest.mark.parametrize("start", [[], [SYSTEM]])
    def test_a_later_prompt_shares_the_tokens_up_to_a_boundary(self, chat, switch, start):
        def check(messages, later, last_shared, first_unshared=None):
            """Some boundary that both reach lies after one text, and before the other."""
            tokens, boundaries, _ = chat.encode([*start, *messages], TOOLS, **switch)
            others = chat.encode([*start, *later], TOOLS, **switch).tokens
            reached = max(at for at in boundaries if tokens[:at] == others[:at])
            text = chat.tokenizer.decode(tokens[:reached])
            assert last_shared in text
            assert first_unshared is None or first_unshared not in text

        why, how = turn("user", "Why?"), turn("user", "How?")
        check([ASK], [ASK, ANSWER, why], "Is it wet?")
        check([ASK], [ASK, *FIRST], "Is it wet?")
        check([ASK, *FIRST], [ASK, *FIRST, *SECOND], "drizzle")
        check([ASK, *SECOND], [ASK, *SECOND, ANSWER], "hail")  # an answer may drop reasoning
        if chat.marks_turns:
            check([ASK, *FIRST, *SECOND], [ASK, *FIRST, *SECOND, ANSWER, why], "Is it wet?")
            check([ASK, ANSWER, why], [ASK, ANSWER, how], "It is.", "Why?")
            check([ASK, *FIRST], [ASK, FIRST[0], result("a", "sun")], "Oslo", "drizzle")
        if chat.marks_turns and chat.text([SYSTEM, ASK]).count("system"):
            has_tools_in_question = "tools_in_user_message" in chat.template.source
            shared = "system" if has_tools_in_question else "The weather now"
            check([ASK, ANSWER, why, *FIRST], [how], shared, "Is it wet?")
