"""The grammar of a whole answer: free reasoning, and then JSON or calls."""

from collections.abc import Sequence

from ouzel.chat.calls.cursor import BEGIN, OPEN
from ouzel.chat.calls.shapes import Schema, types_of
from ouzel.chat.calls.syntax import CallSyntax
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.grammar.builder import (
    SPACE,
    TEXT,
    GrammarBuilder,
    ToolSchema,
    either,
    literal,
    token,
)
from ouzel.chat.grammar.compiler import Grammar
from ouzel.chat.grammar.effort import SchemaError
from ouzel.chat.grammar.schemas import Schemas, enforcing
from ouzel.chat.reasoning import ReasoningParser
from ouzel.chat.tools import Tool, ToolConfig
from ouzel.errors import quote

_LINE_BREAKS = r"/\n*/"
_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}


def write_grammar(
    tokenizer: ChatTokenizer,
    chat_prompt: Sequence[int] | None,
    tools: ToolConfig,
    schema: Schema | None,
) -> Grammar | None:
    """None if there is nothing to enforce. Raises RequestError for what cannot be."""
    if not tools.is_guided:
        return None
    syntax = tokenizer.format.calls
    rules, json = GrammarBuilder(syntax.special_tokens, syntax.special_ids(tokenizer)), ""
    if schema is not None and not tools.is_required:
        with enforcing("the schema"):
            clean = rules.schemas.add(schema)
            rules.schemas.check(clean)
            json = f"{SPACE} {rules.json(clean)}"
    with enforcing("the set of tools" if tools.allowed else "the schema"):
        # Of tools that share a name, the parser knows the first.
        named = {tool.name: tool for tool in reversed(tools.allowed)}
        functions = [_function(rules.schemas, tool, tools) for tool in named.values()]
        if (channels := tokenizer.format.channels) and chat_prompt is not None:
            start = channels.write_grammar(
                tokenizer, chat_prompt, rules, functions, json, tools.is_required
            )
        else:
            state = ReasoningParser(tokenizer, chat_prompt)
            bodies = _bodies(rules, syntax, functions, tools) if functions else {}
            calls = _calls(rules, bodies, tools, state) if bodies else ""
            answer = rules.rule(either(filter(None, [json, calls])))
            start = _with_reasoning(rules, tokenizer, state, bodies, answer)
        grammar = rules.grammar(start)
        if problem := grammar.find_problem():
            raise SchemaError(problem)
    return grammar


def banned_ids(tokenizer: ChatTokenizer, tools: ToolConfig) -> list[int]:
    """The tokens that open a call, if the model is shown tools and may call none."""
    if tools.allowed or not tools.offered:
        return []
    syntax = tokenizer.format.calls
    return [
        id for mark, id in syntax.special_ids(tokenizer).items() if mark in "".join(syntax.openers)
    ]


def _bodies(
    rules: GrammarBuilder, syntax: CallSyntax, functions: list[ToolSchema], tools: ToolConfig
) -> dict[str, str]:
    """What follows each opener that the vocabulary can write."""
    assert syntax.write_grammar is not None
    bodies = syntax.write_grammar(rules, functions, tools.is_parallel)
    return {o: body for o, body in bodies.items() if OPEN in rules.special_tokens or OPEN not in o}


def _with_reasoning(
    rules: GrammarBuilder,
    tokenizer: ChatTokenizer,
    state: ReasoningParser,
    bodies: dict[str, str],
    answer: str,
) -> str:
    """Reasoning is free, but for calls that a marker opens. The answer may end with one of them."""
    if state.closer is None or state.is_past_reasoning or not (style := tokenizer.format.reasoning):
        return answer
    closer = token(state.closer)
    rest = f"{TEXT} {closer} {answer}"
    if marked := [f"{rules.ended(TEXT, o)} {body}" for o, body in bodies.items() if OPEN in o]:
        call = rules.one_of(marked)
        rest = either([f"{call}* {rest}", f"{call}+ ({SPACE} {closer})?"])
    if state.is_reasoning:
        return rest
    choices = [answer, f"{SPACE} {token(tokenizer.added_ids[style.opener])} {rest}"]
    if style.label:  # the parser takes it for an opener
        thought = rules.lexeme(f"{literal(style.label)} {TEXT}")
        choices.append(f"{thought} {closer} {answer}")
    return either(choices)


def _calls(
    rules: GrammarBuilder, bodies: dict[str, str], tools: ToolConfig, state: ReasoningParser
) -> str:
    anywhere = {opener: body for opener, body in bodies.items() if BEGIN not in opener}
    if tools.is_required or tools.has_schema:
        opened = rules.one_of(f"{rules.written(o)} {body}" for o, body in anywhere.items())
        call = rules.rule(f"{SPACE} {opened}")
        return f"{call}+" if tools.is_parallel else call
    # Wherever the parser would find an opener in free text, a call must follow.
    call = rules.one_of(
        f"{rules.ended(TEXT, opener) if OPEN in opener else rules.text_through(opener)} {body}"
        for opener, body in anywhere.items()
    )
    first = [
        f"{rules.text_through(opener.removeprefix(BEGIN), _LINE_BREAKS)} {body}"
        for opener, body in bodies.items()
        if BEGIN in opener and not state.has_answered
    ]
    opening = either([call, *first])
    return f"({opening} {call}*)? {TEXT}" if tools.is_parallel else f"{opening} | {TEXT}"


def _function(schemas: Schemas, tool: Tool, tools: ToolConfig) -> ToolSchema:
    if not tools.enforces(tool.name):
        return ToolSchema(tool.name, {"type": "object"}, {})
    with enforcing(f"the schema of the tool {quote(tool.name)}"):
        schema = schemas.add(tool.parameters or _NO_ARGUMENTS)
        schemas.check(schema)
        if isinstance(schema, dict) and schema.keys() == {"$ref"}:
            schema = schemas.target(schema["$ref"])
        if not isinstance(schema, dict) or "object" not in types_of(schema):
            raise SchemaError("the arguments must be an object")
        return ToolSchema(tool.name, schema | {"type": "object"}, tool.parameters)
