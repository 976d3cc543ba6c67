"""MiniMax's and DeepSeek V4's calls: `invoke` elements as in XML, which hold `parameter`s."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ouzel.chat.calls.arguments import read_arguments, typed
from ouzel.chat.calls.cursor import Cursor, NoCallError, Reading
from ouzel.chat.calls.syntax import FRAME, Calls
from ouzel.chat.tools import ToolCall, ToolConfig


@dataclass(frozen=True, kw_only=True)
class Invocations:
    """Reads a series of calls. Each function starts at its tag, and a format gives both."""

    start: str  # how a call's opening tag begins
    parameter: str  # how a parameter's does
    end: str
    early_ends: tuple[str, ...]  # what may follow a call that lacks its end
    read_name: Callable[[Cursor], Reading[str]]
    # Also gets the tool's name, and returns a key and its value.
    read_parameter: Callable[[Cursor, ToolConfig, str], Reading[tuple[str, Any]]]

    def read(self, cursor: Cursor, tools: ToolConfig) -> Calls:
        yield from cursor.skip_space()
        while True:
            yield (yield from self._read_call(cursor, tools))
            yield from cursor.skip_space()
            yield FRAME
            if not (yield from cursor.sees(self.start)):
                return

    def _read_call(self, cursor: Cursor, tools: ToolConfig) -> Reading[ToolCall]:
        name = yield from self.read_name(cursor)
        arguments = typed((yield from read_arguments(cursor)) or {}, tools.shape(name))
        while (yield from cursor.sees(self.parameter)):
            key, value = yield from self.read_parameter(cursor, tools, name)
            arguments[key] = value
            yield from cursor.skip_space()
        if not ((yield from cursor.take(self.end)) or (yield from cursor.sees(*self.early_ends))):
            raise NoCallError
        return ToolCall(name=name, arguments=arguments)
