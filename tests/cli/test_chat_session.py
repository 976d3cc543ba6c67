"""The terminal chat's keys and commands, typed into a pipe."""

import json
import sys

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from ouzel import BudgetError
from ouzel.cli.chat import session
from ouzel.cli.chat.conversation import Transcript
from ouzel.cli.chat.editor import line_editor
from ouzel.cli.chat.saved import write_chat

SYSTEM = {"role": "system", "content": "Hi."}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("bd\x1b[Dc\x01a\r", "abcd"),
        ("a\x1b\rb\\\rc\n", "a\nb\nc"),
        ("\x1b[200~a\r/clear\r\nb\x1b[201~\r", "a\n/clear\nb"),
        ("\r\ra\r", "a"),
    ],
    ids=["editing", "new lines", "paste", "nothing"],
)
def test_keys_make_one_message(keys, message):
    with create_pipe_input() as pipe, create_app_session(pipe, DummyOutput()):
        pipe.send_text(keys)
        assert line_editor().prompt() == message


@pytest.fixture
def talk(model, tmp_path, monkeypatch, capsys):
    """Types the lines, and gives the notes and the messages that `/save` then writes."""
    monkeypatch.chdir(tmp_path)

    def run(*lines):
        typed = "".join(f"{line}\n" for line in (*lines, "/save last.json", "/exit", "unread"))
        (tmp_path / "typed").write_text(typed)
        with (tmp_path / "typed").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            options = {"max_tokens": 4, "ignore_eos": True, "seed": 1}
            session.converse(model, options, Transcript([SYSTEM]))
            assert file.read() == "unread\n"
        return capsys.readouterr().err, json.loads((tmp_path / "last.json").read_text())["messages"]

    return run


def user(text):
    return {"role": "user", "content": text}


def questions(messages):
    return [message["content"] for message in messages if message["role"] == "user"]


def test_a_message_may_start_with_a_slash(talk):
    notes, messages = talk(
        "/usr/bin is?", "//clear it", "// note", "/clear it", "/sav", "/x\\", "y"
    )
    assert questions(messages) == ["/usr/bin is?", "/clear it", "// note", "/x\ny"]
    assert "error: /clear takes nothing after it" in notes
    assert "error: /sav is not a command; try /save" in notes


def test_clear_keeps_the_system_message(talk):
    _, messages = talk("one", "/clear", "two")
    assert (messages[0], questions(messages)) == (SYSTEM, ["two"])


def test_a_loaded_chat_goes_on_as_if_it_had_never_stopped(talk, tmp_path):
    _, unbroken = talk("one", "/save one.json", "two")
    (tmp_path / "last.json").unlink()
    assert talk("other", "/load one.json", "two")[1] == unbroken


def test_a_failed_load_loses_nothing(talk):
    notes, messages = talk("one", "/load typed", "/load", "two")
    assert (notes.count("error: "), questions(messages)) == (2, ["one", "two"])


def test_forgotten_turns_are_counted_and_still_saved(talk, tmp_path, model):
    long = [{"role": "user", "content": "x" * model.context}, {"role": "assistant", "content": "y"}]
    write_chat(tmp_path / "long.json", [SYSTEM, *long])
    notes, messages = talk("/load long.json", "one", "/stats")
    assert (messages[:3], len(messages)) == ([SYSTEM, *long], 5)
    assert "conversation: 5 message(s), 2 of them forgotten" in notes
    used = model.chat([SYSTEM, messages[3]], max_tokens=1).stats.prompt_tokens + 4
    assert f"context: {used} of {model.context} tokens" in notes


def test_an_answer_that_the_context_cuts_says_so_with_the_remedy(talk, model):
    room = model.context - model.chat([SYSTEM, user("x")], max_tokens=1).stats.prompt_tokens
    notes, _ = talk("x" * (room - 1))
    assert f"the context of {model.context} tokens is full; shorten the prompt" in notes


def test_a_message_that_fails_is_said_to_be_left_out(talk, model):
    notes, messages = talk("x" * model.context, "two")
    assert ("(that turn is left out)" in notes, questions(messages)) == (True, ["two"])


@pytest.mark.parametrize("last", ["user", "assistant"])
def test_a_loaded_chat_is_sent_whole_and_ends_with_the_new_question(model, last):
    def respond(messages):
        sent.extend(message["content"] for message in messages)
        return model.chat(messages, max_tokens=1)

    sent = []
    Transcript([user("a"), {"role": last, "content": "b"}]).ask("c", respond)
    assert sent == ["a", "b", "c"]


def test_a_chat_that_the_budget_cannot_tokenize_forgets_turns_too(model):
    def respond(messages):
        if len(messages) > 4:
            raise BudgetError("tokenizing this text may take too much")
        return model.chat(messages, max_tokens=1)

    exchange = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    conversation = Transcript([SYSTEM, *exchange * 8])
    conversation.ask("c", respond)
    assert (len(conversation.messages), conversation.forgotten) == (19, 14)
