"""Questions of yes or no, on standard error."""

import os
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TextIO

import click

_TERMINAL = Path("CONIN$" if sys.platform == "win32" else "/dev/tty")
_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


def ask(question: str, answers: TextIO, *, default: bool) -> bool | None:
    """Return the answer, or None if the input ends first, or is a pipe with another word."""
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


def ask_if_watched(question: str) -> bool:
    """Ask at the terminal, never from a pipe, which holds the prompt. True if nobody is there."""
    if not sys.stderr.isatty():
        return True
    try:
        opened = nullcontext(sys.stdin) if sys.stdin.isatty() else _TERMINAL.open(errors="replace")
    except OSError:
        return True
    with opened as keys:
        return _is_in_background(keys) or bool(ask(question, keys, default=True))


def _is_in_background(terminal: TextIO) -> bool:
    """Whether this is a background job, which the shell would stop if it read the terminal."""
    if sys.platform != "win32":
        with suppress(OSError):
            return os.tcgetpgrp(terminal.fileno()) != os.getpgrp()
    return False
