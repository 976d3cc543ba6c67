"""`ouzel chat`: a conversation in the terminal."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from ouzel.cli.options import open_with, opening_messages, shared_options
from ouzel.errors import ContextError, ReadError, RequestError

if TYPE_CHECKING:
    from ouzel.api import Model

Message = dict[str, str]

_LEAVE_KEYS = "Ctrl-Z then Enter" if sys.platform == "win32" else "Ctrl-D"


@click.command(short_help="Chat in the terminal.")
@shared_options
def chat(model: str, system: str | None, **options: Any) -> None:
    """Chat with MODEL, a line at a time. Ctrl-C stops an answer, and Ctrl-D leaves (on
    Windows, Ctrl-Z then Enter).

    MODEL is a .gguf file, a checkpoint folder, or a Hugging Face id (ORG/NAME[:QUANT]).
    """
    from ouzel.cli import display

    is_terminal = sys.stdin.isatty()
    if sys.platform != "win32" and is_terminal:  # a Windows console edits lines itself
        with suppress(ImportError):
            import readline  # importing it gives `input` line editing

            readline.parse_and_bind("set enable-bracketed-paste on")  # a paste is one turn
    loaded, generating = open_with(model, options)
    turns: list[Message] = []
    with loaded:
        if is_terminal:
            display.note(f"Ctrl-C stops an answer, and {_LEAVE_KEYS} leaves.")
        while True:
            try:
                if line := _read_line(is_terminal):
                    asked = [*turns, {"role": "user", "content": line}]
                    turns = _answer(loaded, opening_messages(system), asked, generating)
            except EOFError:
                return
            except (KeyboardInterrupt, ReadError, RequestError) as error:
                if not is_terminal:  # nobody is there to try again
                    raise
                cause = f"error: {error}" if isinstance(error, Exception) else "\nstopped"
                display.note(f"{cause} (that turn is left out; {_LEAVE_KEYS} leaves)")


def _answer(
    model: "Model", opening: list[Message], turns: list[Message], options: dict[str, Any]
) -> list[Message]:
    """Show the answer to the last turn, and return the turns to remember."""
    from ouzel.cli import display

    kept = turns
    while True:
        try:
            answer = display.show_answer(model, opening + kept, options)
            break
        except ContextError:
            if len(kept) == 1:
                raise
            # Half of the exchanges at once, since the rest has to be processed again.
            kept = kept[(len(kept) + 1) // 4 * 2 :]
    if forgotten := (len(turns) - len(kept)) // 2:
        display.note(f"the context was full, so the oldest {forgotten} exchange(s) were forgotten")
    display.show_ending(answer, model)
    # The reasoning is dropped. Saying so keeps a template from looking for it in the answer.
    return [*kept, {"role": "assistant", "content": answer.text, "reasoning_content": ""}]


def _read_line(is_terminal: bool) -> str:
    prompt = "> " if is_terminal else ""
    if sys.stdout.isatty():
        line = input(prompt)
    else:  # `input` would write the prompt among the answers
        click.echo(prompt, nl=False, err=True)
        line = input()
    return line.removeprefix("\ufeff").rstrip()
