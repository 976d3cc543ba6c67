"""Finds the tool calls in what a model writes, as it streams."""

from ouzel.text.calls.parser import SYNTAXES, make_parser

__all__ = ["SYNTAXES", "make_parser"]
