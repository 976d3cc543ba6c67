"""Runs an untrusted chat template in transformers' variant of Jinja, within limits.

Jinja's sandbox hides Python's internals, but bounds neither memory nor time. A `Meter` does: the
template is rewritten to call it after each operation and in each turn of a loop.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from types import BuiltinMethodType, CodeType, MethodType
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

from ouzel.chat.meter import METER, SEARCHES, Meter, guard_search, guard_words

# Compiling is not metered, and takes 14 MiB for 51,000 characters, which become 200,000 of Python.
_MAX_SOURCE_CHARACTERS = 64 << 10
_MAX_PYTHON_CHARACTERS = 320 << 10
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
    tree = _AddChecks().visit(environment.parse(source))
    return environment.from_string(tree.set_environment(environment))


def render(template: jinja2.Template, variables: Mapping[str, Any]) -> str:
    # `template.render` would answer an error by compiling a traceback, with no memory left for it.
    return Meter(variables).run(template.root_render_func(template.new_context(dict(variables))))


class _Environment(ImmutableSandboxedEnvironment):
    def __init__(self) -> None:
        extensions = [loopcontrols, _GenerationTag]
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=extensions, optimized=False
        )
        del self.globals["lipsum"]
        self.globals.update(dict=_dict, raise_exception=_refuse, strftime_now=_strftime_now)
        self.filters.update(
            tojson=_tojson,
            trim=guard_search(self.filters["trim"]),
            urlize=guard_words(self.filters["urlize"]),
            wordwrap=guard_words(self.filters["wordwrap"]),
            # Asking for the context keeps Jinja from working out the value while it compiles.
            _check=jinja2.pass_context(lambda _, value: METER.get().check(value)),
            _change_list=_change_list,
        )

    def _compile(self, source: str, filename: str) -> CodeType:
        if len(source) > _MAX_PYTHON_CHARACTERS:
            raise SecurityError("it is too complex")
        return super()._compile(source, filename)

    def call(self, context: Context, function: Any, /, *args: Any, **named: Any) -> Any:
        meter = METER.get()
        options = [named[key] for key in named.keys() - {"_loop_vars", "_block_vars"}]
        meter.check([*args, *options])  # a macro gets them as one value, in `varargs` or `kwargs`
        return meter.check(super().call(context, function, *args, **named))

    def call_test(self, *args: Any, **named: Any) -> Any:
        return METER.get().check(super().call_test(*args, **named))  # `select` tests each item

    def getitem(self, obj: Any, argument: Any) -> Any:
        METER.get().check(None)  # `sort` and others follow a path of any length for each item
        return super().getitem(obj, argument)

    def wrap_str_format(self, value: Any) -> Any:
        """Jinja passes each attribute that a template reads through here, to replace methods."""
        if isinstance(value, BuiltinMethodType | MethodType) and value.__name__ in SEARCHES:
            owner = value.__self__
            search = guard_search(getattr(type(owner), value.__name__))
            return lambda *args, **named: search(owner, *args, **named)
        return super().wrap_str_format(value)


class _AddChecks(NodeTransformer):
    def visit(self, node: nodes.Node, *args: Any, **named: Any) -> Any:
        self.generic_visit(node)
        match node:
            case nodes.For():
                node.body.insert(0, nodes.ExprStmt(_filter("_check", nodes.Const(None))))
                node.test = node.test and _filter("_check", node.test)
            case nodes.Call(
                node=nodes.Getattr(node=nodes.Getattr() as items, attr="append" | "pop" as method),
                dyn_args=None,
            ):
                names = nodes.Const(items.attr), nodes.Const(method)
                return _filter("_change_list", items.node, *names, *node.args)
            case nodes.BinExpr() | nodes.Compare() | nodes.Filter() | nodes.Test():
                return _filter("_check", node)
            case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load"):
                return _filter("_check", node)
        return node


def _filter(name: str, value: nodes.Node, *args: nodes.Node) -> nodes.Filter:
    return nodes.Filter(value, name, list(args), [], None, None, lineno=value.lineno)


@jinja2.pass_context
def _change_list(context: Context, owner: Any, name: str, method: str, *args: Any) -> Any:
    """`append` or `pop` on a list in a namespace, which llama.cpp's templates for Kimi use.

    It changes a copy, since the list may be an input, or part of a value that has been checked.
    """
    items = context.environment.getattr(owner, name)
    if not (isinstance(owner, Namespace) and isinstance(items, list)):
        raise SecurityError(f"it calls {method} on something other than a list in a namespace")
    owner[name] = items = items.copy()
    result = getattr(items, method)(*args)
    METER.get().check(items)
    return result


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's words for training. Here it only holds them."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _dict(*args: Any, **named: Any) -> dict[Any, Any]:
    """Stands in for the class, through which a template could call `dict.update(message)`."""
    return dict(*args, **named)


vars(_dict)["fromkeys"] = dict.fromkeys


def _refuse(message: object) -> NoReturn:
    raise RefusalError(str(message))  # printed here, while the meter runs


def _strftime_now(format: str) -> str:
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
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
