"""`/set`: shows and changes the options with which a chat generates."""

import shlex
from typing import Any

import click

from ouzel.engine.sampling_params import SamplingParams
from ouzel.errors import RequestError, quote
from ouzel.llm.config import EngineConfig
from ouzel.llm.thinking import EFFORTS, should_think
from ouzel.options import check_options, flag, options_of

DEFAULT = "default"  # the word that takes a setting back

_SAMPLING = {name: option for name, option in options_of(SamplingParams).items() if option.help}
_TYPES = {
    "think": click.BOOL,
    "reasoning_effort": click.Choice(EFFORTS),
    **{name: click.types.convert_type(option.kind) for name, option in _SAMPLING.items()},
}
NAMES = {name.replace("_", "-"): name for name in _TYPES}  # as they are typed, and as keywords


def values_of(typed_name: str) -> tuple[str, ...]:
    """The words that completion offers as an option's value."""
    if (name := NAMES.get(_normal(typed_name))) is None:
        return ()
    switch = ("on", "off") if _TYPES[name] is click.BOOL else ()
    return (*(EFFORTS if name == "reasoning_effort" else switch), DEFAULT)


def run_set(argument: str, options: dict[str, Any]) -> str:
    """Follow `/set [NAME [VALUE]]`, and return the lines to show. An error changes nothing."""
    if not argument:
        return "\n".join(_describe(name, options) for name in _TYPES)
    typed_name, *rest = argument.split(maxsplit=1)
    name = _keyword(typed_name)
    changed = [name]
    if rest == [DEFAULT]:
        options.pop(name, None)
    elif rest:
        options[name] = _value(name, rest[0])
        try:
            should_think(options.get("think"), options.get("reasoning_effort"))
        except RequestError:  # of two that contradict each other, the newer stays
            changed.append("reasoning_effort" if name == "think" else "think")
            del options[changed[-1]]
    return "\n".join(_describe(name, options) for name in changed)


def _normal(typed_name: str) -> str:
    return typed_name.removeprefix("--").replace("_", "-")


def _keyword(typed_name: str) -> str:
    if (normal := _normal(typed_name)) in NAMES:
        return NAMES[normal]
    if normal == "system":  # an option of the command, and of /set in Ollama
        raise RequestError("the system message has a command of its own; use /system TEXT")
    if normal.replace("-", "_") in options_of(EngineConfig):
        raise RequestError(f"{normal} is fixed at loading; start the chat with {flag(normal)}")
    raise RequestError(f"there is no option {quote(typed_name)}; use {', '.join(NAMES)}")


def _value(name: str, text: str) -> Any:
    shown = name.replace("_", "-")
    try:
        is_list = name in _SAMPLING and _SAMPLING[name].repeats
        value = tuple(shlex.split(text)) if is_list else _TYPES[name].convert(text, None, None)
    except (click.BadParameter, ValueError) as error:  # the second is for an open quote
        raise RequestError(f"{shown}: {error}") from None
    if name in _SAMPLING:
        check_options(SamplingParams, {name: value}, lambda _: shown)
    return value


def _describe(name: str, options: dict[str, Any]) -> str:
    match options.get(name, DEFAULT):
        case bool(is_on):
            value = "on" if is_on else "off"
        case tuple(texts):
            value = shlex.join(texts)
        case other:
            value = str(other)
    return f"{name.replace('_', '-')}: {value}"
