"""`ouzel pull`, `list` and `rm`: the models on this machine."""

import json
import logging
import sys

import click

from ouzel.cli.asking import ask
from ouzel.errors import OuzelError, RequestError
from ouzel.sizes import format_size


@click.command(short_help="Download a model.")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
def pull(models: tuple[str, ...]) -> None:
    """Download each MODEL into the Hugging Face cache, or bring it up to date, and print its path.
    A download that was stopped goes on from where it was. Gemma 4 and Flash-Next get their draft
    heads too.

    MODEL is a Hugging Face id (ORG/NAME[:QUANT]), or a short name like gemma4-26b.
    `ouzel list --available` shows the short names.
    """
    from ouzel import hub
    from ouzel.cli.console import showing_download
    from ouzel.cli.fetching import check_model

    for model in models:
        click.echo(hub.pull(model, check_model, showing_download))
        try:
            hub.fetch_head(model, showing_download)
        except OuzelError as error:
            logging.getLogger("ouzel").warning(
                "%s will run without its draft head: %s", model, error
            )


@click.command("list", short_help="List the models on this machine.")
@click.option("--available", is_flag=True, help="List the short names, and what each needs.")
@click.option("--json", "as_json", is_flag=True, help="Print an array, with an object a model.")
def list_models(available: bool, as_json: bool) -> None:
    """List the models in the Hugging Face cache, and those of LM Studio, Ollama and llama.cpp.

    Every command takes the names in the first column, and opens the files where they lie.
    """
    if available:
        _list_available(as_json)
        return

    from ouzel.cli import listing

    rows = listing.gather()
    if as_json:
        click.echo(json.dumps(rows))
        return
    if rows:
        click.echo(listing.format_table(rows))
    click.echo(listing.format_hints(rows), err=True)


def _list_available(as_json: bool) -> None:
    from ouzel.cli import available
    from ouzel.llm.loading import default_budget
    from ouzel.memory.limits import available_bytes

    rows = available.gather(budget_bytes := default_budget(available_bytes()))
    click.echo(json.dumps(rows) if as_json else available.format_table(rows))
    if not as_json:
        click.echo(available.format_notes(budget_bytes), err=True)


@click.command(short_help="Remove a downloaded model.")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def rm(models: tuple[str, ...], yes: bool) -> None:
    """Remove each MODEL from the Hugging Face cache, after asking. Nothing else is ever removed.

    ORG/NAME:QUANT is one quantization, and ORG/NAME is all that the cache has of the repository.
    """
    from ouzel.hub.removal import plan_removal

    # Every name is checked before anything is removed, and a model named twice counts once.
    for model in {plan_removal(model).description: model for model in models}.values():
        removal = plan_removal(model)
        what = f"{removal.description}, {format_size(removal.size_bytes)}"
        answer = yes or ask(f"Remove {what}?", sys.stdin, default=False)
        if answer is None:
            raise RequestError(
                f"{model} was not removed, as no answer came; add --yes to remove it"
            )
        if answer:
            removal.carry_out()
        click.echo(f"removed {what}" if answer else f"kept {removal.description}", err=True)
