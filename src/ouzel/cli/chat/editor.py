"""Where a message is typed: line editing, history, several lines, and completion."""

import io
from collections.abc import Iterable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session, get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.data_structures import Size
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style

from ouzel.cli.chat.commands import COMMANDS

KEYS = {
    "Enter": "send",
    "Alt-Enter": "start a new line; so does \\ before Enter",
    "Up, Down, Ctrl-R": "recall or search earlier messages",
    "Tab": "complete a command or a file's name",
    "Ctrl-C": "stop the answer, or drop what is typed",
    "Ctrl-D": "leave",
}

_STYLE = {
    "prompt": "bold ansicyan",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default fg:default reverse",
    "completion-menu.meta.completion": "bg:default fg:ansibrightblack",
    "completion-menu.meta.completion.current": "bg:default fg:default",
}


class Editor:
    def __init__(self) -> None:
        self._session: PromptSession[str] = PromptSession(
            "> ",
            multiline=True,
            prompt_continuation="  ",
            key_bindings=_bindings(),
            completer=_CommandCompleter(),
            complete_while_typing=Condition(lambda: get_app().current_buffer.text[:1] == "/"),
            reserve_space_for_menu=len(COMMANDS) + 1,
            style=Style.from_dict(_STYLE),
            enable_suspend=True,
        )

    def read(self) -> str:
        return self._session.prompt()

    def remember(self, messages: Iterable[str]) -> None:
        for message in messages:
            self._session.history.append_string(message)


class PlainEditor:
    """An editor for a terminal that cannot move its cursor."""

    def read(self) -> str:
        text = input("> ")
        while text.endswith("\\"):
            text = text[:-1] + "\n" + input("  ")
        return text

    def remember(self, messages: Iterable[str]) -> None:
        """This editor keeps no history."""


def warm_up_editor() -> None:
    """Take one message from a terminal of our own, so that all the code for that is loaded."""
    output = Vt100_Output(io.StringIO(), lambda: Size(24, 80), term="xterm", enable_cpr=False)
    with create_pipe_input() as keys, create_app_session(keys, output):
        keys.send_text("/\té\r")
        Editor().read()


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
            for known, command in COMMANDS.items():
                if known.startswith(name):
                    yield Completion(known, -len(name), display_meta=command.summary)
        elif name in COMMANDS and COMMANDS[name].argument and event.completion_requested:
            yield from PathCompleter(expanduser=True).get_completions(Document(argument), event)
