"""Runs an untrusted template in transformers' dialect of Jinja, within limits.

Jinja's sandbox hides Python's internals, but bounds nothing. So the template is rewritten to pass
each value, loop turn and piece of output through a `Meter`, and calls are priced beforehand.
"""

import inspect
import io
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from functools import reduce
from types import BuiltinMethodType, CodeType, FunctionType, GeneratorType, MethodType
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from ouzel.chat.costs import CHEAP, COSTS
from ouzel.chat.meter import Meter
from ouzel.chat.queues import RewriteQueues

# Compiling cannot be metered, so the template is bounded, and so is the Python made from it.
_MAX_SOURCE_CHARACTERS = 64 << 10
_MAX_PYTHON_CHARACTERS = 320 << 10
_METER: ContextVar[Meter] = ContextVar("meter")
_NOW: ContextVar[datetime | None] = ContextVar("now", default=None)


class RefusalError(Exception):
    """The template called `raise_exception`."""


@contextmanager
def clock_at(now: datetime | None) -> Iterator[None]:
    """In this block, templates take `now` for the time. None is the real clock."""
    before = _NOW.set(now)
    try:
        yield
    finally:
        _NOW.reset(before)


def compile_template(source: str) -> jinja2.Template:
    if len(source) > _MAX_SOURCE_CHARACTERS:
        raise SecurityError(f"it is longer than {_MAX_SOURCE_CHARACTERS} characters")
    environment = _Environment()
    tree = _AddMetering().visit(RewriteQueues().visit(environment.parse(source)))
    return environment.from_string(tree.set_environment(environment))


def render(template: jinja2.Template, variables: Mapping[str, Any]) -> str:
    meter = Meter(variables)
    before = _METER.set(meter)
    try:
        text = template.render(variables)
    finally:
        _METER.reset(before)
    if len(text) > meter.max_output_characters:
        raise SecurityError("it writes too much")
    return text


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "%"))

    def __init__(self) -> None:
        extensions = [loopcontrols, _GenerationTag]
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=extensions, optimized=False
        )
        del self.globals["lipsum"]
        self.globals.update(
            namespace=_Namespace, raise_exception=_raise_exception, strftime_now=_strftime_now
        )
        filters = {**self.filters, "tojson": _tojson}
        self.filters = {n: _priced(n, f) for n, f in filters.items() if n in CHEAP or n in COSTS}
        # Jinja runs a filter while compiling if it can, which it cannot if that needs the context.
        self.filters["_count"] = jinja2.pass_context(lambda _, value: _METER.get().count(value))
        self.filters["_write"] = jinja2.pass_context(lambda _, value: _METER.get().write(value))
        # Jinja's own would apply `%` to a string, unpriced.
        self.tests.update(
            odd=lambda number: divmod(number, 2)[1] == 1,
            even=lambda number: divmod(number, 2)[1] == 0,
            divisibleby=lambda number, num: divmod(number, num)[1] == 0,
        )

    def _compile(self, source: str, filename: str) -> CodeType:
        if len(source) > _MAX_PYTHON_CHARACTERS:
            raise SecurityError("it is too complex")
        return super()._compile(source, filename)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        _check_cost(operator, left, right)
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **named: Any) -> Any:
        meter = _METER.get()
        options = {key: named[key] for key in named.keys() - {"_loop_vars", "_block_vars"}}
        meter.check_room(meter.size((args, options)))  # a macro may keep them all, and print them
        # The sandbox hands out `str.format` in a wrapper.
        method = inspect.unwrap(function) if isinstance(function, FunctionType) else function
        if isinstance(method, BuiltinMethodType | MethodType):
            owner = method.__self__
            if method.__name__ == "join" and args:
                args = (_sized(args[0]), *args[1:])
                _check_cost("join", args[0], owner)
            else:
                _check_cost(method.__name__, owner, *args, **options)
        return meter.count(super().call(context, function, *args, **named))

    def call_test(self, *args: Any, **named: Any) -> Any:
        _METER.get().check_time()  # `select` may test a whole list without giving a value
        return super().call_test(*args, **named)

    def getitem(self, obj: Any, argument: Any) -> Any:
        _METER.get().check_time()  # filters follow paths of any length for each item
        return super().getitem(obj, argument)


def _check_cost(name: str, /, *args: Any, **named: Any) -> None:
    if name in COSTS:
        meter = _METER.get()
        meter.check_room(COSTS[name](meter, *args, **named))
    elif name not in CHEAP:
        raise SecurityError(f"it calls {name}, which is not allowed")


def _priced(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a filter, so that it is priced and counted even when `map` is what calls it."""

    @jinja2.pass_context
    def priced(context: Context, value: Any, /, *args: Any, **named: Any) -> Any:
        value = _sized(value) if name in COSTS else value
        _check_cost(name, value, *args, **named)
        result = context.call(function, value, *args, **named)
        meter = _METER.get()
        lazy = isinstance(result, GeneratorType)
        return meter.count_each(result) if lazy else meter.count(result)

    return priced


def _sized(value: Any) -> Any:
    """Draw a lazy sequence into a list, so that it can be priced."""
    if not isinstance(value, Iterator):
        return value
    meter = _METER.get()
    return meter.count(list(meter.count_each(value)))


class _AddMetering(NodeTransformer):
    def visit(self, node: nodes.Node, *args: Any, **named: Any) -> Any:
        if isinstance(node, nodes.CallBlock):
            self.generic_visit(node)
            node.call = node.call.node  # type: ignore[assignment]  # it must stay a bare call
            return node
        self.generic_visit(node)
        match node:
            case nodes.Output():
                node.nodes = [_through("_write", child) for child in node.nodes]
            case nodes.For():
                node.body.insert(0, nodes.ExprStmt(_through("_count", nodes.Const(0))))
                node.test = node.test and _through("_count", node.test)
            case nodes.Concat():  # in pairs, so that it is counted as it grows
                return reduce(
                    lambda *pair: _through("_count", nodes.Concat(list(pair))), node.nodes
                )
            case nodes.Tuple(ctx="store"):
                pass
            case nodes.Call() | nodes.Filter() | nodes.Test():
                node.dyn_args = node.dyn_args and _through("list", node.dyn_args)
                return _through("_count", node)
            case nodes.BinExpr() | nodes.Compare() | nodes.Getitem():
                return _through("_count", node)
            case nodes.List() | nodes.Tuple() | nodes.Dict():
                return _through("_count", node)
        return node


def _through(filter_name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, filter_name, [], [], None, None, lineno=node.lineno)


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's words for training. Here it only holds them."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class _Namespace(Namespace):
    def __repr__(self) -> str:
        return "<Namespace>"  # its contents change after it is counted, so they are never printed


def _raise_exception(message: object) -> NoReturn:
    raise RefusalError(message)


def _strftime_now(format: str) -> str:
    _METER.get().check_room(1024 * len(format))  # a field can be given a width
    if sys.platform == "win32":  # it has another flag for a number without padding
        format = "%%".join(part.replace("%-", "%#") for part in format.split("%%"))
    return (_NOW.get() or datetime.now()).strftime(format)


def _tojson(
    value: object,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own, this keeps keys in order and escapes nothing for HTML."""
    meter, text = _METER.get(), io.StringIO()
    meter.check_room(1024 * (len(indent) if isinstance(indent, str) else indent or 0))
    encoder = json.JSONEncoder(
        ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
    for piece in encoder.iterencode(value):
        meter.check_room(text.tell() + text.write(piece))
    return text.getvalue()
