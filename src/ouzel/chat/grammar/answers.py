"""The grammar of a whole answer: free reasoning, and then JSON or calls."""

from collections.abc import Sequence

from ouzel.chat.calls.cursor import BEGIN, OPEN
from ouzel.chat.calls.shapes import Schema, types_of
from ouzel.chat.calls.syntax import Bodies
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.grammar.builder import PADDING, TEXT, GrammarBuilder, ToolSchema, either, token
from ouzel.chat.grammar.compiler import Grammar, literal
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
    may_reason: bool = True,
) -> Grammar | None:
    """The grammar, or None if nothing is enforced. Raises RequestError for what cannot be."""
    if not tools.is_guided:
        return None
    syntax = tokenizer.format.calls
    rules, json = GrammarBuilder(syntax.special_tokens, syntax.special_ids(tokenizer)), ""
    if schema is not None and not tools.is_required:
        with enforcing("the schema"):
            json = f"{PADDING} {rules.json(rules.schemas.add(schema))}"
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
            write = syntax.write_grammar
            bodies = write(rules, functions, tools.is_parallel) if write and functions else {}
            if OPEN not in rules.special_tokens:  # the vocabulary cannot write such an opener
                bodies = {opener: body for opener, body in bodies.items() if OPEN not in opener}
            calls = _calls(rules, bodies, tools, state) if bodies else ""
            answer = rules.rule(either(filter(None, [json, calls])))
            start = _with_reasoning(rules, state, bodies, answer) if may_reason else answer
        grammar = rules.grammar(start)
        grammar.check()
    return grammar


def banned_ids(tokenizer: ChatTokenizer, tools: ToolConfig) -> list[int]:
    """The tokens that open a call, if the model is shown tools and may call none."""
    if tools.allowed or not tools.offered:
        return []
    ids = tokenizer.format.calls.special_ids(tokenizer)
    return [id for mark, id in ids.items() if mark in "".join(tokenizer.format.calls.openers)]


def _with_reasoning(
    rules: GrammarBuilder, state: ReasoningParser, bodies: Bodies, answer: str
) -> str:
    """Allow free reasoning before `answer`. A call that OPEN starts in it is enforced too."""
    if state.opener is None or state.closer is None or state.is_past_reasoning:
        return answer
    closer = token(state.closer)
    rest = f"{TEXT} {closer} {answer}"
    if marked := [f"{rules.ended(TEXT, o)} {body}" for o, body in bodies.items() if OPEN in o]:
        call = rules.one_of(marked)
        rest = either([f"{call}* {rest}", f"{call}+ ({PADDING} {closer})?"])
    if state.is_reasoning:
        return rest
    choices = [answer, f"{PADDING} {token(state.opener)} {rest}"]
    if state.label:  # the parser takes it for an opener
        thought = rules.lexeme(f"{literal(state.label)} {TEXT}")
        choices.append(f"{thought} {closer} {answer}")
    return either(choices)


def _calls(rules: GrammarBuilder, bodies: Bodies, tools: ToolConfig, state: ReasoningParser) -> str:
    anywhere = {opener: body for opener, body in bodies.items() if BEGIN not in opener}
    if tools.is_required or tools.has_schema:
        opened = rules.one_of(f"{rules.written(o)} {body}" for o, body in anywhere.items())
        call = rules.rule(f"{PADDING} {opened}")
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
        return ToolSchema(tool.name, {"type": "object"}, tools.shape(tool.name))
    with enforcing(f"the schema of the tool {quote(tool.name)}"):
        schema = schemas.add(tool.parameters or _NO_ARGUMENTS)
        if isinstance(schema, dict) and schema.keys() == {"$ref"}:
            schema = schemas.definitions[schema["$ref"]]
        if not isinstance(schema, dict) or "object" not in types_of(schema):
            raise SchemaError("the arguments must be an object")
        return ToolSchema(tool.name, schema | {"type": "object"}, tools.shape(tool.name))
