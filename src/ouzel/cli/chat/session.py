"""A chat on a terminal: the loop, and what each slash command does."""

import io
import os
from contextlib import nullcontext
from difflib import get_close_matches
from functools import partial
from typing import Any

from rich.console import Console
from rich.text import Text

from ouzel.cli import display
from ouzel.cli.chat.commands import COMMANDS, escaped, split_command, unescaped
from ouzel.cli.chat.conversation import Conversation, Message
from ouzel.cli.chat.editor import KEYS, Editor, PlainEditor, warm_up_editor
from ouzel.cli.chat.files import Saver, typed_path
from ouzel.cli.chat.keyboard import holding_keys
from ouzel.cli.chat.markdown import markdown_rows
from ouzel.cli.chat.saved import read_chat
from ouzel.cli.chat.screen import Screen
from ouzel.cli.chat.streaming import answer_writer, can_redraw, reasoning_writer
from ouzel.errors import OuzelError, RequestError
from ouzel.llm.model import Model
from ouzel.llm.results import Answer

_SAMPLE = "# é 水 🦦\n- *a* `b` [c](d)\n\n|e|\n|-|\n|f|\n```python\npass\n```"
_RECALLED_CHARACTERS = 4000  # of a message that `/load` shows


def warm_up() -> None:
    """Load now whatever typing and drawing would load later."""
    if can_redraw(Console()):
        warm_up_editor()
        console = Console(file=io.StringIO())
        Screen(console).show(markdown_rows(console, _SAMPLE), [])


def converse(model: Model, options: dict[str, Any], conversation: Conversation) -> None:
    for name in ("COLUMNS", "LINES"):  # rich would believe them, and a draft must fit the screen
        os.environ.pop(name, None)
    session = _Session(model, options, conversation)
    notice = "/help lists the commands and keys. Ctrl-C stops an answer, and /exit leaves."
    while True:
        try:
            display.note(f"{notice}\n")  # in here, so that a second Ctrl-C does not end the chat
            while True:
                session.take_turn()
        except EOFError:
            return
        except KeyboardInterrupt:
            notice = "/exit leaves"
        except OuzelError as error:
            notice = f"error: {error}"


class _Session:
    def __init__(self, model: Model, options: dict[str, Any], conversation: Conversation) -> None:
        self._model = model
        self._options = options
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._can_redraw = can_redraw(self._console)
        self._editor = Editor() if self._can_redraw else PlainEditor()
        self._begin(conversation, Saver())

    def take_turn(self) -> None:
        if not (text := self._editor.read().rstrip()):
            return
        if command := split_command(text):
            self._obey(*command)
        else:
            self._ask(unescaped(text))
        print()

    def _begin(self, conversation: Conversation, saver: Saver) -> None:
        self._conversation, self._saver = conversation, saver
        self._last: Answer | None = None

    def _ask(self, text: str) -> None:
        writers = reasoning_writer(Console(stderr=True)), answer_writer(self._console)
        respond = partial(display.show_answer, self._model, options=self._options, writers=writers)
        try:
            with holding_keys() if self._can_redraw else nullcontext():
                print()
                self._last = answer = self._conversation.ask(text, respond)
        except KeyboardInterrupt:
            display.note("stopped; that turn is left out")
            return
        except OuzelError as error:
            display.note(f"error: {error} (that turn is left out)")
            return
        display.explain_cut(answer)
        if (stats := answer.stats).decode_tokens:
            speed = stats.decode_tokens / stats.decode_seconds
            display.note(f"{len(answer.tokens)} tokens at {speed:.1f}/s")

    def _obey(self, name: str, argument: str) -> None:
        if name not in COMMANDS:
            guess = get_close_matches(name.lower(), COMMANDS, 1, 0.7) or ["/help"]
            raise RequestError(f"{name} is not a command; try {guess[0]}, or /{name} to send it")
        if argument and not COMMANDS[name].argument:
            raise RequestError(f"{name} takes nothing after it; start with /{name} to send this")
        match name:
            case "/save":
                self._saver.save(argument, self._conversation.messages)
            case "/load":
                self._load(argument)
            case "/clear":
                self._begin(Conversation(self._conversation.opening), Saver())
                display.note("cleared: the next message starts a new conversation")
            case "/stats":
                self._show_stats()
            case "/help":
                self._show_help()
            case "/exit":
                raise EOFError

    def _load(self, name: str) -> None:
        if not name:
            raise RequestError("/load needs a file; write it like /load chat.json")
        path = typed_path(name)
        conversation = Conversation(read_chat(path))
        self._begin(conversation, Saver(path))
        self._editor.remember(map(escaped, conversation.questions))
        if conversation.turns:
            print()
        for message in conversation.turns[-2:]:
            self._recall(message)
        display.note(f"loaded {len(conversation.messages)} message(s) from {path}")

    def _recall(self, message: Message) -> None:
        text = display.harmless(message["content"][:_RECALLED_CHARACTERS])
        text += "..." if len(message["content"]) > _RECALLED_CHARACTERS else ""
        if message["role"] == "user":
            self._console.print(Text.assemble(("> ", "dim"), text.replace("\n", "\n  "), "\n"))
        else:
            writer = answer_writer(self._console)
            writer.write(text)
            writer.end()

    def _show_stats(self) -> None:
        count, forgotten = len(self._conversation.messages), self._conversation.forgotten
        unseen = f", {forgotten} of them forgotten by the model" if forgotten else ""
        display.note(f"conversation: {count} message(s){unseen}")
        if self._last is None:
            display.note(f"context: {self._model.context} tokens; the rest comes with an answer")
            return
        used = self._last.stats.prompt_tokens + len(self._last.tokens)
        display.note(f"context: {min(used, self._model.context)} of {self._model.context} tokens")
        display.show_cost(self._last.stats, self._model)

    def _show_help(self) -> None:
        commands = {f"{name} {argument}": summary for name, (argument, summary) in COMMANDS.items()}
        commands["//TEXT"] = "send /TEXT as a message"
        for table in (commands, KEYS) if self._can_redraw else (commands,):
            print()
            for name, summary in table.items():
                self._console.print(Text.assemble((f"  {name:<19}", "cyan"), summary))
