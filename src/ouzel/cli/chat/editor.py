"""What is typed: line editing, completion, and telling a slash command from a message."""

import io
import re
from collections.abc import Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session, get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.data_structures import Size
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.history import History
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style

from ouzel.cli.chat import settings

COMMANDS = {
    "/image": "add an image to the next message; without FILE, take them off",
    "/retry": "answer the last message again",
    "/set": "show or change an option; the value default resets it",
    "/system": "show or change the system message; default removes it",
    "/save": "write the conversation to a file",
    "/load": "go on with a saved conversation",
    "/clear": "start again, with the same system message",
    "/stats": "show the context, speed, reads and memory",
    "/help": "list the commands and keys",
    "/exit": "leave",
}
ARGUMENTS = {
    "/image": "[FILE]",
    "/set": "[NAME [VALUE]]",
    "/system": "[TEXT]",
    "/save": "[FILE]",
    "/load": "FILE",
}
KEYS = {
    "Enter": "send",
    "Alt-Enter": "start a new line; so does \\ before Enter",
    "Up, Down, Ctrl-R": "recall or search earlier messages",
    "Tab": "complete a command, an option or a file's name",
    "Ctrl-C": "stop the answer, or drop what is typed",
    "Ctrl-D": "leave",
}

_ALIASES = {"/quit": "/exit", "/bye": "/exit", "/?": "/help"}
_COMMAND = re.compile(r"(/[A-Za-z?]+)(?:[ \t](.*))?")
_SYSTEM_COMMAND = re.compile(r"(/system)\s(.*)", re.DOTALL)  # the only one of several lines
_STYLE = {
    "prompt": "bold ansicyan",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default fg:default reverse",
    "completion-menu.meta.completion": "bg:default fg:ansibrightblack",
    "completion-menu.meta.completion.current": "bg:default fg:default",
}


def split_command(text: str) -> tuple[str, str] | None:
    """A command's name and argument, or None for a message, such as `/usr/bin is what?`."""
    if not (match := _COMMAND.fullmatch(text) or _SYSTEM_COMMAND.fullmatch(text)):
        return None
    return _ALIASES.get(match[1], match[1]), (match[2] or "").strip()


def unescaped(message: str) -> str:
    """Drop the slash that marks a message as no command: `//tmp is full` means `/tmp is full`."""
    return message[1:] if message.startswith("/") and split_command(message[1:]) else message


def escaped(message: str) -> str:
    return f"/{message}" if split_command(message) else message


def line_editor(history: History | None = None) -> PromptSession[str]:
    return PromptSession(
        "> ",
        multiline=True,
        prompt_continuation="  ",
        history=history,
        key_bindings=_bindings(),
        completer=_CommandCompleter(),
        complete_while_typing=Condition(lambda: get_app().current_buffer.text[:1] == "/"),
        reserve_space_for_menu=len(COMMANDS) + 1,
        style=Style.from_dict(_STYLE),
        enable_suspend=True,
    )


def read_plainly() -> str:
    """Read a message on a terminal that cannot move its cursor."""
    text = input("> ")
    while text.endswith("\\"):
        text = text[:-1] + "\n" + input("  ")
    return text


def warm_up() -> None:
    """Read one message from a fake terminal, so that all the editor's code is imported."""
    output = Vt100_Output(io.StringIO(), lambda: Size(24, 80), term="xterm", enable_cpr=False)
    with create_pipe_input() as keys, create_app_session(keys, output):
        keys.send_text("/\té\r")
        line_editor().prompt()


def _bindings() -> KeyBindings:
    bindings = KeyBindings()

    @bindings.add("enter", filter=~is_searching)
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif buffer.text.strip():
            buffer.validate_and_handle()

    @bindings.add("escape", "enter", filter=~is_searching)
    def break_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return bindings


class _CommandCompleter(Completer):
    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        name, space, argument = document.text_before_cursor.partition(" ")
        if name.startswith("/") and not space:
            for known, summary in COMMANDS.items():
                if known.startswith(name):
                    yield Completion(known, -len(name), display_meta=summary)
        elif name == "/set":
            option, space, value = argument.partition(" ")
            start = value if space else option
            for word in settings.values_of(option) if space else settings.NAMES:
                if word.startswith(start):
                    yield Completion(word, -len(start))
        elif "FILE" in ARGUMENTS.get(name, "") and event.completion_requested:
            yield from PathCompleter(expanduser=True).get_completions(Document(argument), event)
