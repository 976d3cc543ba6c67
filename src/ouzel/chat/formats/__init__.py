"""One file for each family's chat format. Every file here is found by its `FORMATS`."""

import pkgutil
from collections.abc import Container
from functools import cache
from importlib import import_module

from ouzel.chat.format import ChatFormat
from ouzel.errors import RequestError, quote, quote_some
from ouzel.options import spell


@cache
def all_formats() -> dict[str, ChatFormat]:
    """By name, in the order in which a model is matched against them."""
    modules = [import_module(f"{__name__}.{one.name}") for one in pkgutil.iter_modules(__path__)]
    formats = [format for module in modules for format in module.FORMATS]
    return {one.name: one for one in sorted(formats, key=lambda format: -format.priority)}


def named_format(name: str) -> ChatFormat:
    if name not in all_formats():
        known = ", ".join(sorted(all_formats()))
        raise RequestError(f"there is no chat format {quote(name)}; use one of {known}")
    return all_formats()[name]


def choose_format(vocabulary: Container[str], template: str, name: str | None) -> ChatFormat:
    """The format with this name, or without one, the first that the model matches."""
    if name is None:
        format = next(one for one in all_formats().values() if one.matches(vocabulary, template))
    else:
        format = named_format(name)
    if absent := [sign for sign in format.signs if sign not in vocabulary]:
        raise RequestError(
            f"the chat format {name} needs special tokens that this model lacks: "
            f"{quote_some(absent)}; name another, or leave {spell('chat_format')} out"
        )
    return format.within(vocabulary)
