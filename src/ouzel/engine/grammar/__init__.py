"""Enforces JSON and tool calls, by forbidding the tokens that would break them."""

from ouzel.engine.grammar.answers import banned_ids, write_grammar
from ouzel.engine.grammar.compiler import Grammar
from ouzel.engine.grammar.constraint import Constraint, Trie
from ouzel.engine.grammar.names import hold_name
from ouzel.engine.grammar.schemas import check_schema

__all__ = [
    "Constraint",
    "Grammar",
    "Trie",
    "banned_ids",
    "check_schema",
    "hold_name",
    "write_grammar",
]
