"""The command: it starts the server, runs the client, and stops the server."""

import logging
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ouzel.cli.launch.clients import CLIENTS, Endpoint
from ouzel.cli.launch.server import serving
from ouzel.cli.options import MODEL_HELP, split_options
from ouzel.cli.serve import refuse_contradictions, serve
from ouzel.errors import OuzelError
from ouzel.signals import exit_on_termination, on_termination

_SERVER_OPTIONS = [
    option
    for option in serve.params
    if isinstance(option, click.Option) and option.name not in ("host", "port", "origins")
]

_log = logging.getLogger("ouzel")


class _Launch(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            message = f"{error.message.rstrip('.')}; the agent's own options go after `--`."
            raise click.NoSuchOption(error.option_name, message, error.possibilities, ctx) from None


@click.command(
    cls=_Launch, short_help="Run Claude Code, Codex or OpenCode on a model.", epilog=MODEL_HELP
)
@click.argument("program", type=click.Choice(list(CLIENTS)))
@click.argument("model")
@click.argument("arguments", metavar="[-- ARGUMENTS...]", nargs=-1, type=click.UNPROCESSED)
def launch(program: str, model: str, arguments: tuple[str, ...], **options: Any) -> int:
    """Serve MODEL for one run of a coding agent, which gets the ARGUMENTS.

    The agent's config files are not changed. The options are those of `ouzel serve`.
    """
    from ouzel.cli.fetching import fetch

    client = CLIENTS[program]
    if not (executable := shutil.which(program)):
        raise OuzelError(
            f"{client.title} is not installed, or `{program}` is not on PATH; "
            f"install it with `npm install -g {client.package}`"
        )
    refuse_contradictions(options)
    split_options(options)  # so that a typo waits for no download
    exit_on_termination()
    fetch(model)  # here, since a download needs the terminal
    flags = [*_given_flags(options), "--", model]  # its path in a cache may be only a hash
    with (
        tempfile.TemporaryDirectory(prefix="ouzel-") as folder,
        serving(flags, log := Path(folder, "server.log")) as (url, context, reads_images),
    ):
        _log.info("the server logs its progress to %s", log)
        endpoint = Endpoint(url, (*options["api_keys"], "unused")[0], context, reads_images)
        if context - endpoint.answer_tokens < client.prompt_tokens:
            _log.warning(
                "%s begins with about %d tokens, and the context holds %d; "
                "it needs more --context or --memory, or a model with a longer context",
                client.title,
                client.prompt_tokens,
                context,
            )
        setup = client.set_up(endpoint, Path(folder))
        return _run([executable, *setup.arguments, *arguments], setup.environment)


launch.params += _SERVER_OPTIONS


def _given_flags(options: dict[str, Any]) -> Iterator[str]:
    """The server's options that are on the command line, written out again."""
    source_of = click.get_current_context().get_parameter_source
    for option in _SERVER_OPTIONS:
        if source_of(name := str(option.name)) != click.core.ParameterSource.COMMANDLINE:
            continue
        if option.is_flag:
            yield (option.opts if options[name] else option.secondary_opts)[0]
        else:
            values = options[name] if option.multiple else [options[name]]
            yield from (f"{option.opts[0]}={value}" for value in values)


def _run(command: list[str], environment: dict[str, str]) -> int:
    """Run the client on this terminal. Returns its exit status, as a shell would report it."""
    for name in ("NO_PROXY", "no_proxy"):  # a proxy must not be sent the conversation
        hosts = os.environ.get(name) or os.environ.get(name.swapcase())
        environment[name] = hosts if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
    # The terminal sends Ctrl-C to the client too, which decides what it means.
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        with subprocess.Popen(command, env=os.environ | environment) as process:
            on_termination(process.send_signal)
    finally:
        signal.signal(signal.SIGINT, interrupt)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode
