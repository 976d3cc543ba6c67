"""`ouzel serve`: the web page and the HTTP APIs."""

import re
from dataclasses import fields
from typing import Any

import click

from ouzel.cli.options import MODEL_HELP, flags_of
from ouzel.llm.config import EngineConfig
from ouzel.options import set_caller

_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([smh]?)")


def _seconds(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (match := _DURATION.fullmatch(text)) or not float(match[1]):
        raise click.BadParameter("give a time above 0, such as 300, 90s, 10m or 1h")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def _keys(context: click.Context, option: click.Parameter, keys: list[str]) -> list[str]:
    if not all(re.fullmatch(r"[!-~]+", key) for key in keys):
        raise click.BadParameter("a key is one or more ASCII characters, without spaces")
    return keys


def _origins(context: click.Context, option: click.Parameter, urls: list[str]) -> list[str]:
    if not all(re.fullmatch(r"[a-zA-Z][\w+.-]*://[^/*\s]+/?", url) for url in urls):
        raise click.BadParameter("give a page's scheme and host, such as http://localhost:3000")
    return urls


@click.command(
    short_help="Serve a chat page, and the OpenAI and Anthropic APIs.", epilog=MODEL_HELP
)
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--host", default="127.0.0.1", metavar="HOST", help="Default: this machine alone.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="Default: 8000."
)
@click.option(
    "--api-key",
    "api_keys",
    metavar="KEY",
    envvar="OUZEL_API_KEY",
    multiple=True,
    callback=_keys,
    help="What clients must send. Any other --host needs one. May be repeated: each key has its "
    "own prompt cache. Default: OUZEL_API_KEY.",
)
@click.option(
    "--allow-origin",
    "origins",
    metavar="URL",
    multiple=True,
    callback=_origins,
    help="Let web pages from URL call the server. May be repeated.",
)
@click.option(
    "--queue",
    type=click.IntRange(1),
    default=64,
    metavar="N",
    help="Most requests at once, running or waiting. Default: 64.",
)
@click.option(
    "--idle-timeout",
    "idle_seconds",
    metavar="TIME",
    callback=_seconds,
    help="Give the model's memory back after TIME without requests: 300, 10m. Default: never.",
)
@flags_of(EngineConfig)
def serve(models: tuple[str, ...], **options: Any) -> None:
    """Serve each MODEL to a browser, chat clients and agents, one at a time, in one budget."""
    from ouzel.cli.fetching import fetch
    from ouzel.server import serving

    set_caller("server")
    own = {field.name: options.pop(field.name) for field in fields(serving.Serving)}
    serving.serve(models, EngineConfig.from_options(options), serving.Serving(**own), fetch)
