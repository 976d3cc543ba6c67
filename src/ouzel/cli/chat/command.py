"""The command, which picks the kind of chat that its input and output allow."""

import sys
from typing import Any

import click

from ouzel.cli.options import MODEL_HELP, open_with, opening_messages, shared_options
from ouzel.signals import exit_on_termination


@click.command(short_help="Chat in the terminal.", epilog=MODEL_HELP)
@shared_options
def chat(model: str, system: str | None, **options: Any) -> None:
    """Chat with MODEL. In a terminal, /help lists the commands and keys. With a pipe, each line
    is a turn and answers are plain text.
    """
    from ouzel.cli.chat.conversation import Transcript, converse_plainly

    converse = converse_plainly
    if sys.stdin.isatty() and sys.stdout.isatty():
        from ouzel.cli.chat import session

        session.warm_up()  # before loading, which measures the process for the budget
        converse = session.converse
        exit_on_termination()  # so that the copies of its images are deleted

    loaded, generating = open_with(model, options)
    with loaded:
        converse(loaded, generating, Transcript(opening_messages(system)))
