"""Interface."""

import click


@click.command("pull")
def pull() -> None:
    raise NotImplementedError


@click.command("list")
def list_models() -> None:
    raise NotImplementedError


@click.command("rm")
def rm() -> None:
    raise NotImplementedError
