"""Writes tools and calls in a family's own syntax, for templates that leave them out."""

from ouzel.chat.calls.parser import SYNTAXES
from ouzel.chat.calls.syntax import Function, as_json
from ouzel.tokenizer.tokenizer import Tokenizer

_EXAMPLE = {"name": "tool_name", "arguments": {"parameter_name": "value"}}


class Notation:
    """The markers that it writes are real, so the strings that it is given must be escaped."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._syntax = SYNTAXES[tokenizer.dialect.calls]

    def calls(self, calls: list[Function]) -> str:
        return self._syntax.write(calls).translate(str.maketrans(dict(self._syntax.markers)))

    def after(self, text: str, calls: list[Function]) -> str:
        """A turn's text, and then its calls."""
        return (text + self._syntax.lead if text else "") + self.calls(calls)

    def tools(self, tools: list[Function]) -> str:
        return "\n".join(["These are your tools:", *map(as_json, tools)])

    def instruction(self) -> str:
        return (
            "You have access to tools. Whenever one can help with the user's query, respond with "
            "a call and nothing else. A call must have exactly this form:\n"
            f"{self.calls([_EXAMPLE])}\nAfter a tool has given its result, answer from that."
        )
