"""A chat on a terminal: the loop, and what each slash command does."""

import io
import os
from collections.abc import Callable
from contextlib import closing, nullcontext
from difflib import get_close_matches
from functools import partial
from typing import Any

from prompt_toolkit.history import InMemoryHistory
from rich.console import Console
from rich.text import Text

from ouzel.cli import display
from ouzel.cli.chat import editor, settings, streaming
from ouzel.cli.chat.album import Album
from ouzel.cli.chat.conversation import Message, Transcript
from ouzel.cli.chat.editor import ARGUMENTS, COMMANDS, KEYS, line_editor, read_plainly
from ouzel.cli.chat.saved import Saver, read_chat, typed_path
from ouzel.cli.chat.streaming import answer_writer, can_redraw, reasoning_writer
from ouzel.cli.console import harmless, note
from ouzel.errors import OuzelError, RequestError
from ouzel.images.source import Image
from ouzel.llm.model import Model
from ouzel.llm.results import Answer

_SAMPLE = "# é 水 🦦\n- *a* `b` [c](d)\n\n|e|\n|-|\n|f|\n```python\npass\n```"
_RECALLED_CHARACTERS = 4000  # of a message that `/load` shows


def warm_up() -> None:
    """Import all that typing and drawing need, so that the budget counts its memory."""
    if can_redraw(Console()):
        editor.warm_up()
        writer = streaming.LiveWriter(Console(file=io.StringIO()))
        writer.write(_SAMPLE)
        writer.end()


def converse(model: Model, options: dict[str, Any], conversation: Transcript) -> None:
    for name in ("COLUMNS", "LINES"):  # rich would believe them, and a draft must fit the screen
        os.environ.pop(name, None)
    with closing(Album()) as album:
        _take_turns(_Session(model, options, conversation, album))


def _take_turns(session: "_Session") -> None:
    notice = "/help lists the commands and keys. Ctrl-C stops an answer, and /exit leaves."
    while True:
        try:
            note(f"{notice}\n")  # in here, so that a second Ctrl-C does not end the chat
            while True:
                session.take_turn()
        except EOFError:
            return
        except KeyboardInterrupt:
            notice = "/exit leaves"
        except OuzelError as error:
            notice = f"error: {error}"


class _Session:
    def __init__(
        self, model: Model, options: dict[str, Any], conversation: Transcript, album: Album
    ) -> None:
        self._model, self._album = model, album
        self._options = dict(options)  # which `/set` changes
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._can_redraw = can_redraw(self._console)
        self._history = InMemoryHistory()
        self._read = line_editor(self._history).prompt if self._can_redraw else read_plainly
        self._attached: list[Image] = []  # for the next message
        self._begin(conversation, Saver())

    def take_turn(self) -> None:
        if not (text := self._read().rstrip()):
            return
        if command := editor.split_command(text):
            self._obey(*command)
        else:
            images, self._attached = self._attached, []
            self._ask(editor.unescaped(text), images)
        print()

    def _begin(self, conversation: Transcript, saver: Saver) -> None:
        self._conversation, self._saver = conversation, saver
        self._last: Answer | None = None
        self._attached.clear()
        self._unanswered: tuple[str, list[Image]] | None = None  # if the last turn was left out

    def _ask(self, text: str, images: list[Image]) -> None:
        self._unanswered = text, images
        if self._answer(
            partial(self._conversation.ask, text, images=images), "that turn is left out"
        ):
            self._unanswered = None

    def _retry(self) -> None:
        if self._unanswered is not None:
            self._ask(*self._unanswered)
            return
        before = self._conversation.messages
        is_answered = self._answer(self._conversation.retry, "the conversation is as it was")
        if is_answered and self._conversation.messages == before:
            note("the same answer; for another, /set seed default or raise the temperature")

    def _answer(self, take_turn: Callable[..., Answer], if_unanswered: str) -> bool:
        """Show a turn of the conversation, and say whether it got its answer."""
        writers = reasoning_writer(Console(stderr=True)), answer_writer(self._console)
        respond = partial(display.show_answer, self._model, options=self._options, writers=writers)
        try:
            with streaming.holding_keys() if self._can_redraw else nullcontext():
                print()
                self._last = answer = take_turn(respond)
        except KeyboardInterrupt:
            note(f"stopped; {if_unanswered}")
            return False
        except OuzelError as error:
            note(f"error: {error} ({if_unanswered})")
            return False
        display.explain_cut(answer)
        if (stats := answer.stats).decode_tokens:
            speed = stats.decode_tokens / stats.decode_seconds
            note(f"{len(answer.tokens)} tokens at {speed:.1f}/s")
        return True

    def _obey(self, name: str, argument: str) -> None:
        if name not in COMMANDS:
            guess = get_close_matches(name.lower(), COMMANDS, 1, 0.7) or ["/help"]
            raise RequestError(f"{name} is not a command; try {guess[0]}, or /{name} to send it")
        if argument and name not in ARGUMENTS:
            raise RequestError(f"{name} takes nothing after it; start with /{name} to send this")
        match name:
            case "/image":
                self._attach(argument)
            case "/retry":
                self._retry()
            case "/set":
                note(harmless(settings.run_set(argument, self._options)))
            case "/system":
                self._system(argument)
            case "/save":
                self._saver.save(argument, self._conversation.messages)
            case "/load":
                self._load(argument)
            case "/clear":
                self._begin(Transcript(self._conversation.opening), Saver())
                note("cleared: the next message starts a new conversation")
            case "/stats":
                self._show_stats()
            case "/help":
                self._show_help()
            case "/exit":
                raise EOFError

    def _attach(self, name: str) -> None:
        if not name:
            self._attached = []
            note("the next message has no images; add one like /image photo.jpg")
            return
        if not (vision := self._model.vision):
            raise RequestError("this model reads text only; send text")
        vision.encoder()  # which says now why it cannot run, before a question is typed
        path = typed_path(name)
        self._attached.append(self._album.add(Image(path, str(path))))
        note(f"the next message has {len(self._attached)} image(s)")

    def _system(self, text: str) -> None:
        if text:
            self._conversation.set_system(None if text == settings.DEFAULT else text)
        opening = self._conversation.opening
        note(f"system: {harmless(opening[0]['content'])}" if opening else "no system message")

    def _load(self, name: str) -> None:
        if not name:
            raise RequestError("/load needs a file; write it like /load chat.json")
        path = typed_path(name)
        conversation = Transcript(read_chat(path, self._album.add, self._model.engine.lend))
        self._begin(conversation, Saver(path))
        for message in conversation.turns:
            if message["role"] == "user":
                self._history.append_string(editor.escaped(message["content"]))
        if conversation.turns:
            print()
        for message in conversation.turns[-2:]:
            self._recall(message)
        note(f"loaded {len(conversation.messages)} message(s) from {path}")

    def _recall(self, message: Message) -> None:
        text = harmless(message["content"][:_RECALLED_CHARACTERS])
        text += "..." if len(message["content"]) > _RECALLED_CHARACTERS else ""
        if message["role"] == "user":
            text = "[image] " * len(message.get("images", ())) + text
            self._console.print(Text.assemble(("> ", "dim"), text.replace("\n", "\n  "), "\n"))
        else:
            writer = answer_writer(self._console)
            writer.write(text)
            writer.end()

    def _show_stats(self) -> None:
        count, forgotten = len(self._conversation.messages), self._conversation.forgotten
        unseen = f", {forgotten} of them forgotten by the model" if forgotten else ""
        note(f"conversation: {count} message(s){unseen}")
        if self._last is None:
            note(f"context: {self._model.context} tokens; the rest comes with an answer")
            return
        used = self._last.stats.prompt_tokens + len(self._last.tokens)
        note(f"context: {min(used, self._model.context)} of {self._model.context} tokens")
        display.show_cost(self._last.stats, self._model)

    def _show_help(self) -> None:
        commands = {f"{name} {ARGUMENTS.get(name, '')}": COMMANDS[name] for name in COMMANDS}
        commands["//TEXT"] = "send /TEXT as a message"
        for table in (commands, KEYS) if self._can_redraw else (commands,):
            print()
            for name, summary in table.items():
                self._console.print(Text.assemble((f"  {name:<21}", "cyan"), summary))
