"""`ouzel chat`: a conversation in the terminal."""

import sys
from contextlib import suppress
from typing import Any

import click

from ouzel.cli.options import open_with, opening_messages, shared_options
from ouzel.errors import ReadError, RequestError


@click.command(short_help="Chat in the terminal.")
@shared_options
def chat(model: str, system: str | None, **options: Any) -> None:
    """Chat with MODEL, a line at a time. Ctrl-C stops an answer, and Ctrl-D leaves.

    MODEL is a .gguf file, a checkpoint folder, or a Hugging Face id (ORG/NAME[:QUANT]).
    """
    from ouzel.cli import display

    is_terminal = sys.stdin.isatty()
    if is_terminal:
        with suppress(ImportError):
            import readline  # noqa: F401  (importing it gives `input` line editing)
    loaded, generating = open_with(model, options)
    messages = opening_messages(system)
    with loaded:
        if is_terminal:
            display.note("Ctrl-C stops an answer, and Ctrl-D leaves.")
        while (line := _next_line(is_terminal)) is not None:
            asked = [*messages, {"role": "user", "content": line}]
            try:
                answer = display.show_answer(loaded, asked, generating)
            except (KeyboardInterrupt, ReadError, RequestError) as error:
                if not is_terminal:  # nobody is there to try again
                    raise
                cause = f"error: {error}" if isinstance(error, Exception) else "stopped"
                display.note(f"{cause} (that turn is left out of the conversation)")
                continue
            messages = [*asked, {"role": "assistant", "content": answer.text}]
            display.show_stats(answer.stats, loaded)


def _next_line(is_terminal: bool) -> str | None:
    """The next line that is not blank, or None at the end."""
    while True:
        if is_terminal and not sys.stdout.isatty():
            click.echo("> ", nl=False, err=True)
        try:
            line = input("> " if is_terminal and sys.stdout.isatty() else "")
        except EOFError:
            return None
        if line := line.removeprefix("\ufeff").strip():
            return line
