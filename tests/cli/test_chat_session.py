"""The terminal chat's keys and commands, typed into a pipe."""

import json
import sys
from types import SimpleNamespace

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from ouzel import BudgetError, ReadError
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


@pytest.fixture
def calls(model, monkeypatch):
    """The messages and options of each request. One raises the error in its place in `errors`."""
    stream, seen = model.stream, SimpleNamespace(messages=[], options=[], errors={})

    def spy(messages, progress, **options):
        error = seen.errors.get(len(seen.messages))
        seen.messages.append([message["content"] for message in messages])
        seen.options.append(options)
        for piece in stream(messages, **options):
            yield piece
            if error:
                raise error

    monkeypatch.setattr(model, "stream", spy)
    return seen


def test_set_changes_the_options_of_later_turns(talk, calls):
    changes = ("max-tokens 2", "top_p 0.5", "seed default", "ignore-eos off", "stop a 'b c'")
    notes, _ = talk("one", *(f"/set {change}" for change in changes), "/clear", "two", "/set")
    assert calls.options == [
        {"max_tokens": 4, "ignore_eos": True, "seed": 1},
        {"max_tokens": 2, "ignore_eos": False, "top_p": 0.5, "stop": ("a", "b c")},
    ]
    assert "seed: default\nstop: a 'b c'\nignore-eos: off\n" in notes


def test_of_two_settings_for_thinking_that_contradict_the_newer_stays(talk, calls):
    notes, _ = talk("/set reasoning-effort high", "/set think off", "one")
    assert (calls.options[0]["think"], "reasoning_effort" in calls.options[0]) == (False, False)
    assert "think: off\nreasoning-effort: default" in notes


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("top-p 2", "top-p must be a number from 0 to 1"),
        ("temperature nan", "temperature must be a number"),
        ("seed x", "seed: 'x' is not a valid integer"),
        ("stop 'a", "stop: No closing quotation"),
        ("reasoning-effort hard", "reasoning-effort: 'hard' is not one of"),
        ("memory 1GiB", "start the chat with --memory"),
        ("system Be brief.", "use /system TEXT"),
        ("warmth 1", "there is no option 'warmth'; use think,"),
    ],
)
def test_a_bad_setting_changes_nothing(talk, calls, argument, cause):
    notes, _ = talk("one", f"/set {argument}", "two")
    assert cause in notes
    assert calls.options[0] == calls.options[1]


def test_system_replaces_the_system_message_and_keeps_the_turns(talk, calls):
    lines = ("one", "/system", "/system Be\\", "brief.", "two", "/system default", "three")
    notes, messages = talk(*lines)
    assert [sent[0] for sent in calls.messages] == ["Hi.", "Be\nbrief.", "one"]
    assert (questions(messages), len(messages)) == (["one", "two", "three"], 6)
    assert "system: Hi." in notes


def test_retry_replaces_the_last_answer(talk, tmp_path):
    _, expected = talk("one", "/set max-tokens 9", "two")
    (tmp_path / "last.json").unlink()
    notes, messages = talk("/retry", "one", "two", "/set max-tokens 9", "/retry", "/retry")
    assert messages == expected
    assert notes.count("no message to answer again") == notes.count("the same answer") == 1


@pytest.mark.parametrize("error", [KeyboardInterrupt(), ReadError("the disk failed")])
def test_a_retry_that_ends_midway_loses_nothing(talk, calls, tmp_path, error):
    calls.errors[1] = error
    notes, messages = talk("one", "/save before.json", "/set seed 2", "/retry")
    assert messages == json.loads((tmp_path / "before.json").read_text())["messages"]
    assert "the conversation is as it was" in notes


def test_retry_sends_a_message_that_was_left_out(talk, calls):
    calls.errors[1] = KeyboardInterrupt()
    _, messages = talk("one", "two", "/retry", "/retry")
    assert questions(messages) == ["one", "two"]
    assert calls.messages[1] == calls.messages[2] == calls.messages[3]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("/re", ["/retry"]),
        ("/set top", ["top-k", "top-p"]),
        ("/set think o", ["on", "off"]),
        ("/set reasoning-effort m", ["minimal", "medium", "max"]),
        ("/set seed ", ["default"]),
        ("/system ", []),
    ],
)
def test_commands_options_and_values_are_completed(typed, offered):
    with create_pipe_input() as pipe, create_app_session(pipe, DummyOutput()):
        completer = line_editor().completer
    found = completer.get_completions(Document(typed), CompleteEvent(completion_requested=True))
    assert [completion.text for completion in found] == offered
