"""A chat with a pipe at either end: a line is a turn, and answers are plain text."""

import sys
from functools import partial
from typing import Any

import click

from ouzel.cli import display
from ouzel.cli.chat.conversation import Conversation
from ouzel.errors import ReadError, RequestError
from ouzel.llm.model import Model

_LEAVE_KEYS = "Ctrl-Z then Enter" if sys.platform == "win32" else "Ctrl-D"


def converse(model: Model, options: dict[str, Any], conversation: Conversation) -> None:
    is_typed = sys.stdin.isatty()
    respond = partial(display.show_answer, model, options=options)
    if is_typed:
        display.note(f"Ctrl-C stops an answer, and {_LEAVE_KEYS} leaves.")
    while True:
        try:
            if is_typed:  # `input` would write its prompt among the answers
                click.echo("> ", nl=False, err=True)
            if line := input().removeprefix("\ufeff").rstrip():
                display.show_ending(conversation.ask(line, respond), model)
        except EOFError:
            return
        except (KeyboardInterrupt, ReadError, RequestError) as error:
            if not is_typed:  # nobody is there to try again
                raise
            cause = f"error: {error}" if isinstance(error, Exception) else "\nstopped"
            display.note(f"{cause} (that turn is left out; {_LEAVE_KEYS} leaves)")
