"""Interface."""

import click


@click.command("doctor")
def doctor() -> None:
    raise NotImplementedError
