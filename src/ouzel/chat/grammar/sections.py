"""The grammar of a section of calls, from its layout."""

from string import Formatter

from ouzel.chat.calls.cursor import CLOSE, OPEN
from ouzel.chat.calls.sections import CALL, NAME, SECTION_END, Layout
from ouzel.chat.grammar.rules import Function, Rules


def write_calls(
    layout: Layout, rules: Rules, functions: list[Function], is_parallel: bool
) -> dict[str, str]:
    call = rules.one_of(_call(layout, rules, function) for function in functions)
    others = f"({rules.written(layout.gap)} {call})*" if is_parallel else ""
    return {OPEN: f"{call} {others} {rules.written(SECTION_END)}"}


def _call(layout: Layout, rules: Rules, function: Function) -> str:
    fields = {
        "name": rules.written(function.name_within(NAME)),
        "number": "/[0-9]{1,6}/",
        "arguments": rules.json(function.schema),
    }
    parts = Formatter().parse(CALL + layout.call + CLOSE)
    return " ".join(f"{rules.written(text)} {fields[f] if f else ''}" for text, f, _, _ in parts)
