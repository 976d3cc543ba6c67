"""How an option is declared, checked, and named in a message.

An option is a field of `EngineConfig` or `SamplingParams`, made by a function here. Python's
keywords, the commands' flags and the fields of an HTTP request are all built from those fields.
"""

import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal

from ouzel.errors import RequestError, quote
from ouzel.sizes import parse_size

Caller = Literal["python", "command", "server"]

_LARGEST_INTEGER = 2**63 - 1

_caller: Caller = "python"


@dataclass(frozen=True)
class Option:
    kind: type  # the type of a value on the command line or in JSON
    check: Callable[[str, Any], Any]  # from the option's name and a value, to the value to use
    help: str | None  # without it, the option has no flag
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    repeats: bool = False  # the flag may be given several times


def option(default: Any, *arguments: Any, **named: Any) -> Any:
    """A dataclass field that is an option. The other arguments are those of `Option`."""
    return field(default=default, metadata={"option": Option(*arguments, **named)})


def integer(
    default: int | None,
    low: int,
    high: int = _LARGEST_INTEGER,
    *,
    help: str | None,
    metavar: str = "N",
    minus_one_resets: bool = False,
) -> Any:
    """An integer option. With `minus_one_resets`, -1 stands for the default, as in llama.cpp."""

    def check(name: str, value: Any) -> int | None:
        if minus_one_resets and isinstance(value, Integral) and int(value) == -1:
            return default
        return require_integer(name, value, low, high)

    return option(default, int, check, help, metavar)


def number(default: float, low: float, high: float, *, help: str, metavar: str = "P") -> Any:
    return option(default, float, partial(require_number, low=low, high=high), help, metavar)


def switch(*, help: str) -> Any:
    def check(name: str, value: Any) -> bool:
        if value not in (True, False):
            raise RequestError(f"{name} must be True or False, not {quote(value)}")
        return bool(value)

    return option(False, bool, check, help)


def choice(*choices: str, help: str) -> Any:
    """An option that is one of some words. The first is the default."""

    def check(name: str, value: Any) -> Any:
        if value not in choices:
            listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
            raise RequestError(f"{name} must be {listed}, not {quote(value)}")
        return value

    return option(choices[0], str, check, help, choices=choices)


def size(*, help: str) -> Any:
    def check(name: str, value: Any) -> int:
        try:
            return parse_size(value)
        except RequestError as error:
            raise RequestError(f"{name}: {error}") from None

    return option(None, str, check, help, "SIZE")


def string(check: Callable[[str, Any], Any], metavar: str, *, help: str) -> Any:
    return option(None, str, check, help, metavar)


def options_of(declaring: Any) -> dict[str, Option]:
    """The options that a dataclass declares, by name."""
    return {one.name: one.metadata["option"] for one in fields(declaring) if one.metadata}


def check_options(
    declaring: type, given: Mapping[str, Any], name_of: Callable[[str], str] = str
) -> dict[str, Any]:
    """The values to use for the `given` options of a dataclass. None counts as not given."""
    known = options_of(declaring)
    require_known(given, known)
    return {
        name: known[name].check(name_of(name), value)
        for name, value in given.items()
        if value is not None
    }


def require_known(given: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise RequestError(f"there is no option {quote(unknown[0])}; use {', '.join(known)}")


def require_integer(name: str, value: Any, low: int, high: int = _LARGEST_INTEGER) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limits = f"{low} up" if high == _LARGEST_INTEGER else f"{low} to {high}"
        raise RequestError(f"{name} must be an integer from {limits}, not {quote(value)}")
    return int(value)


def require_number(name: str, value: Any, low: float, high: float) -> float:
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not low <= number <= high:
        raise RequestError(f"{name} must be a number from {low} to {high}, not {quote(value)}")
    return float(number)


def require_path(name: str, value: Any) -> str:
    if not (value and isinstance(value, str | os.PathLike)):
        raise RequestError(f"{name} must be a path, not {quote(value)}")
    return os.fsdecode(value)


def set_caller(caller: Caller) -> None:
    """Say who reads this process's errors, so that `spell` names options as they write them."""
    global _caller
    _caller = caller


def get_caller() -> Caller:
    return _caller


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def spell(name: str, value: str | int | None = None) -> str:
    """An option as the caller would write it: `--memory 2GiB`, or in Python `memory="2GiB"`."""
    if _caller != "python":
        return flag(name) if value is None else f"{flag(name)} {value}"
    return f"`{name}`" if value is None else f"{name}={value!r}".replace("'", '"')


def also(name: str, value: str | int) -> str:
    """`spell`, for an option that follows another."""
    return (", " if _caller == "python" else " ") + spell(name, value)
