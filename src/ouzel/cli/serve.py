"""`ouzel serve`: the web page and the HTTP APIs."""

import logging
import re
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ouzel.cli.options import MODEL_HELP, flags_of, thinking_options
from ouzel.engine.sampling_params import SamplingParams
from ouzel.errors import ModelError
from ouzel.llm.config import EngineConfig
from ouzel.llm.thinking import should_think
from ouzel.options import check_options, flag, options_of, set_caller

if TYPE_CHECKING:
    from ouzel.server.defaults import Defaults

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
@click.argument("models", metavar="[MODEL]...", nargs=-1)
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
@click.option("--quiet", is_flag=True, help="Log no requests, unless the server fails one.")
@click.option(
    "--verbose", is_flag=True, help="Also log each request's start and settings, and polling."
)
@flags_of(EngineConfig)
@click.option("--system", metavar="TEXT", help="The system message of a chat that has none.")
@thinking_options
@click.option("--never-think", is_flag=True, help="Turn thinking off, whatever a request asks.")
@flags_of(SamplingParams)
def serve(models: tuple[str, ...], **options: Any) -> None:
    """Serve each MODEL to a browser, chat clients and agents, one at a time, in one budget.

    Without a MODEL, serve all that `ouzel list` shows as ready. The options for generating are
    defaults, which a request may override.
    """
    from ouzel.cli.fetching import fetch
    from ouzel.server import serving

    refuse_contradictions(options)
    set_caller("server")
    quiet, verbose = options.pop("quiet"), options.pop("verbose")
    options["defaults"] = _take_defaults(options)
    options["verbosity"] = "quiet" if quiet else "verbose" if verbose else "normal"
    options["are_found"] = not models
    own = {field.name: options.pop(field.name) for field in fields(serving.Serving)}
    config = EngineConfig.from_options(options)
    found = {} if models else _found_models()
    find = partial(fetch, speculate=config.speculate) if models else found.__getitem__
    serving.serve(models or list(found), config, serving.Serving(**own), find)


def refuse_contradictions(options: dict[str, Any]) -> None:
    if options["quiet"] and options["verbose"]:
        raise click.UsageError("--quiet contradicts --verbose")
    effort = options["reasoning_effort"]
    if should_think(options["think"], effort) and options["never_think"]:
        given = "--reasoning-effort" if effort else "--think"
        raise click.UsageError(f"{given} contradicts --never-think")


def _take_defaults(options: dict[str, Any]) -> "Defaults":
    """Remove the options for generating, and check them."""
    from ouzel.server.defaults import Defaults

    sampling = {name: options.pop(name, None) for name in options_of(SamplingParams)}
    sampling = {name: value for name, value in sampling.items() if value not in (None, ())}
    check_options(SamplingParams, sampling, flag)
    effort, never_thinks = options.pop("reasoning_effort"), options.pop("never_think")
    think, system = should_think(options.pop("think"), effort), options.pop("system")
    return Defaults(
        options=sampling, system=system, think=think, effort=effort, never_thinks=never_thinks
    )


def _found_models() -> dict[str, Path]:
    """The models that `ouzel list` shows as ready, by name."""
    from ouzel.cli import listing
    from ouzel.hub.programs import find_in_program, program_of

    paths = {}
    for row in listing.gather():
        name = row["name"]
        if row["status"] == "draft head":
            continue
        if row["status"] != "ready":
            why = row["problem"] or "its download is incomplete"
            logging.getLogger("ouzel").warning("leaving out %s: %s", name, why)
        else:  # finding another program's model also warns of its settings that go unused
            paths[name] = find_in_program(name) if program_of(name) else Path(row["path"])
    if not paths:
        raise ModelError("this machine has no model to serve; name one, or see `ouzel pull --help`")
    return paths
