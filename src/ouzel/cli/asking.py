"""Questions of yes or no, on standard error."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

import click

_TERMINAL = "CONIN$" if sys.platform == "win32" else "/dev/tty"
_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


def ask(question: str, answers: TextIO, *, default: bool) -> bool | None:
    """None if the input ends first."""
    while True:
        click.echo(f"{question} [{'Y/n' if default else 'y/N'}] ", nl=False, err=True)
        line = answers.readline()
        if not line or not answers.isatty():  # no Enter was echoed
            click.echo(err=True)
        if not line:
            return None
        if not (word := line.strip().lower()):
            return default
        if word in _ANSWERS or not answers.isatty():
            return _ANSWERS.get(word)


@contextmanager
def keyboard() -> Iterator[TextIO | None]:
    """Where someone who sees the question can answer it. A pipe holds the prompt, so it is left."""
    with ExitStack() as stack:
        keys: TextIO | None = None
        if sys.stderr.isatty():
            if sys.stdin.isatty():
                keys = sys.stdin
            else:
                with suppress(OSError):
                    keys = stack.enter_context(Path(_TERMINAL).open(errors="replace"))
        yield keys if keys and not _is_in_background(keys) else None


def _is_in_background(terminal: TextIO) -> bool:
    """Reading would then stop the process."""
    if sys.platform != "win32":
        with suppress(OSError):
            return os.tcgetpgrp(terminal.fileno()) != os.getpgrp()
    return False
