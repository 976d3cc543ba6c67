"""The options that the commands share. The API checks their values."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

import ouzel
from ouzel.signals import exit_on_termination

if TYPE_CHECKING:
    from ouzel.api import Model

_Command = TypeVar("_Command", bound=Callable[..., None])

MODEL_HELP = (
    "MODEL is a .gguf file, a checkpoint folder, a Hugging Face id (ORG/NAME[:QUANT]), "
    "or a name that `ouzel list` shows, such as gemma4-26b."
)

_LOADING = (
    "memory", "context", "threads", "device", "kv_type", "mirror",
    "prompt_cache", "prompt_cache_size", "trace", "gpu_memory", "speculate",
)  # fmt: skip


def _option(flag: str, metavar: str, kind: type, text: str, **more: Any) -> Any:
    return click.option(flag, metavar=metavar, type=kind, help=text, **more)


def _choice(flag: str, choices: list[str], text: str) -> Any:
    return click.option(flag, type=click.Choice(choices), default=choices[0], help=text)


_AT_ANY_BUDGET = [
    _option("--threads", "N", int, "Threads for arithmetic. Default: the performance cores."),
    _choice("--device", ["auto", "cpu", "cuda"], "Where to compute. auto takes a GPU if it can."),
    _option("--gpu-memory", "SIZE", str, "Most GPU memory to use. Default: a safe share."),
    _choice("--kv-type", ["float16", "float32"], "How attention keeps its keys and values."),
    _option(
        "--mirror",
        "PATH",
        str,
        "A copy of the model on another drive, to share reads. May be repeated.",
        multiple=True,
    ),
]

_AT_A_BUDGET = [
    _option("--memory", "SIZE", str, "Most memory to use, such as 2GiB. Default: a safe share."),
    _option("--context", "N", int, "Most tokens in prompt and answer. Default: all that fit."),
    *_AT_ANY_BUDGET,
    _choice("--speculate", ["auto", "off", "ngrams", "head"], "Where guesses of tokens come from."),
    _option("--prompt-cache", "DIR", str, "Keep the work done on prompts in DIR. Default: off."),
    _option("--prompt-cache-size", "SIZE", str, "Most disk space for that. Default: 10GiB."),
    _option("--trace", "FILE", str, "Record every token's routes in FILE, for `bench --trace`."),
]

_SHARED = [
    click.argument("model"),
    *_AT_A_BUDGET,
    _option("--system", "TEXT", str, "The system message."),
    click.option(
        "--think/--no-think", default=None, help="Reason before answering. Default: the model's."
    ),
    _option(
        "--max-tokens", "N", int, "Longest answer. -1 is no limit. Default: the model's, or -1."
    ),
    _option("--temperature", "T", float, "0 takes the likeliest. Default: the model's, or 0.7."),
    _option("--top-k", "K", int, "Draw from the K likeliest tokens. 0 or -1 is off."),
    _option("--top-p", "P", float, "Draw from the likeliest that add up to P. 1 is off."),
    _option("--min-p", "P", float, "Drop tokens under P times the likeliest. 0 is off."),
    _option("--repetition-penalty", "R", float, "Divide the logits of seen tokens. 1 is off."),
    _option("--presence-penalty", "P", float, "Lower the logits of answered tokens. 0 is off."),
    _option("--seed", "S", int, "The same seed gives the same answer. Default: -1, a random one."),
    _option("--stop", "TEXT", str, "End the answer before TEXT. May be repeated.", multiple=True),
    click.option("--ignore-eos", is_flag=True, help="Go on past the model's stop tokens."),
]


def shared_options(command: _Command) -> _Command:
    return _add(_SHARED, command)


def schema_option(command: _Command) -> _Command:
    text = "Answer in JSON that follows the schema in FILE."
    return _add([_option("--schema", "FILE", str, text)], command)


def loading_options(command: _Command) -> _Command:
    """All that loading takes."""
    return _add(_AT_A_BUDGET, command)


def machine_options(command: _Command) -> _Command:
    """All but the budget and the context."""
    return _add(_AT_ANY_BUDGET, command)


def _add(options: list[Any], command: _Command) -> _Command:
    for option in reversed(options):
        command = option(command)
    return command


def open_with(model: str, options: dict[str, Any]) -> tuple["Model", dict[str, Any]]:
    """Load the model, and return it with the options that are left for generating."""
    from ouzel.cli.fetching import fetch

    loading, generating = split_options(options)
    if loading["trace"]:
        exit_on_termination()  # which closes the model
    return ouzel.load(fetch(model), **loading), generating


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for loading and those for generating. A typo should not wait for a download."""
    from ouzel.engine import Options
    from ouzel.engine.settings import make_settings

    loading = {name: options[name] for name in _LOADING}
    generating = {name: value for name, value in options.items() if name not in _LOADING}
    Options().updated({n: value for n, value in generating.items() if n not in ("think", "schema")})
    make_settings(**loading)
    return loading, generating


def refuse_beside_raw(raw: bool, system: str | None, think: bool | None) -> None:
    if raw and (system is not None or think is not None):
        flag = "--system" if system is not None else "--think" if think else "--no-think"
        raise click.UsageError(f"{flag} needs the chat template, which --raw turns off")


def opening_messages(system: str | None) -> list[dict[str, str]]:
    return [] if system is None else [{"role": "system", "content": system}]
