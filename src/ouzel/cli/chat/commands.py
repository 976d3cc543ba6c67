"""The slash commands: which there are, and how they are told from a message."""

import re
from typing import NamedTuple


class Command(NamedTuple):
    argument: str
    summary: str


COMMANDS = {
    "/save": Command("[FILE]", "write the conversation to a file"),
    "/load": Command("FILE", "go on with a saved conversation"),
    "/clear": Command("", "start again, with the same system message"),
    "/stats": Command("", "show the context, speed, reads and memory"),
    "/help": Command("", "list the commands and keys"),
    "/exit": Command("", "leave"),
}

_ALIASES = {"/quit": "/exit", "/bye": "/exit", "/?": "/help"}
_COMMAND = re.compile(r"(/[A-Za-z?]+)(?:[ \t](.*))?")


def split_command(text: str) -> tuple[str, str] | None:
    """A command's name and argument, or None for a message, such as `/usr/bin is what?`."""
    if not (match := _COMMAND.fullmatch(text)):
        return None
    return _ALIASES.get(match[1], match[1]), (match[2] or "").strip()


def unescaped(message: str) -> str:
    """`//tmp is full` means `/tmp is full`."""
    return message[1:] if message.startswith("/") and split_command(message[1:]) else message


def escaped(message: str) -> str:
    return f"/{message}" if split_command(message) else message
