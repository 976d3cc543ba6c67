"""Interface."""

import click


@click.command("completion")
def completion() -> None:
    raise NotImplementedError
