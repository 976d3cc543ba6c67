"""The grammar of a whole answer: free reasoning, and then JSON or calls."""

from collections.abc import Callable, Sequence
from functools import partial

from ouzel.chat.calls.cursor import BEGIN, OPEN
from ouzel.chat.calls.parser import SYNTAXES
from ouzel.chat.calls.sections import DEEPSEEK_V3, DEEPSEEK_V3_1, KIMI
from ouzel.chat.calls.shapes import Schema, types_of
from ouzel.chat.calls.syntax import Offer
from ouzel.chat.grammar import gemma, harmony, json_list, sections, tags
from ouzel.chat.grammar.compiler import Grammar
from ouzel.chat.grammar.effort import SchemaError
from ouzel.chat.grammar.rules import SPACE, TEXT, Function, Rules, either, literal, token
from ouzel.chat.grammar.schemas import Schemas, enforcing
from ouzel.chat.reasoning import ReasoningParser, open_message
from ouzel.chat.tools import Tool, Toolbox
from ouzel.errors import quote
from ouzel.tokenizer import Tokenizer
from ouzel.tokenizer.dialects import SyntaxName

# Each gives what follows each opener, for the functions and whether there may be several calls.
_WRITERS: dict[SyntaxName, Callable[[Rules, list[Function], bool], dict[str, str]]] = {
    "deepseek-v3": partial(sections.write_calls, DEEPSEEK_V3),
    "deepseek-v3.1": partial(sections.write_calls, DEEPSEEK_V3_1),
    "dsml": tags.write_dsml_calls,
    "gemma": gemma.write_calls,
    "glm": tags.write_glm_calls,
    "json": json_list.write_calls,
    "kimi": partial(sections.write_calls, KIMI),
    "qwen": tags.write_qwen_calls,
    "qwen-json": json_list.write_objects,
}
_LINE_BREAKS = r"/\n*/"
_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}


def write_grammar(
    tokenizer: Tokenizer, chat_prompt: Sequence[int] | None, toolbox: Toolbox, schema: Schema | None
) -> Grammar | None:
    """None if there is nothing to enforce. Raises RequestError for what cannot be."""
    offer = Offer(toolbox, has_schema=schema is not None)
    if not offer.is_guided:
        return None
    rules, json = Rules(tokenizer), ""
    if schema is not None and not toolbox.is_required:
        with enforcing("the schema"):
            clean = rules.schemas.add(schema)
            rules.schemas.check(clean)
            json = f"{SPACE} {rules.json(clean)}"
    with enforcing("the set of tools" if toolbox.allowed else "the schema"):
        # Of tools that share a name, the parser knows the first.
        tools = {tool.name: tool for tool in reversed(toolbox.allowed)}
        functions = [_function(rules.schemas, tool, offer) for tool in tools.values()]
        if tokenizer.dialect.calls == "harmony" and chat_prompt is not None:
            message = open_message(tokenizer, chat_prompt)
            start = harmony.write_answer(rules, functions, json, toolbox.is_required, message)
        else:
            state = ReasoningParser(tokenizer, chat_prompt)
            bodies = _bodies(rules, tokenizer, functions, toolbox) if functions else {}
            calls = _calls(rules, bodies, offer, state) if bodies else ""
            answer = rules.rule(either(filter(None, [json, calls])))
            start = _with_reasoning(rules, tokenizer, state, bodies, answer)
        grammar = rules.grammar(start)
        if problem := grammar.find_problem():
            raise SchemaError(problem)
    return grammar


def banned_ids(tokenizer: Tokenizer, toolbox: Toolbox) -> list[int]:
    """The tokens that open a call, if the model is shown tools and may call none."""
    if toolbox.allowed or not toolbox.tools:
        return []
    syntax = SYNTAXES[tokenizer.dialect.calls]
    return [
        id for mark, id in syntax.marker_ids(tokenizer).items() if mark in "".join(syntax.openers)
    ]


def _bodies(
    rules: Rules, tokenizer: Tokenizer, functions: list[Function], toolbox: Toolbox
) -> dict[str, str]:
    """What follows each opener that the vocabulary can write."""
    bodies = _WRITERS[tokenizer.dialect.calls](rules, functions, toolbox.is_parallel)
    return {o: body for o, body in bodies.items() if OPEN in rules.markers or OPEN not in o}


def _with_reasoning(
    rules: Rules, tokenizer: Tokenizer, state: ReasoningParser, bodies: dict[str, str], answer: str
) -> str:
    """Reasoning is free, but for calls that a marker opens. The answer may end with one of them."""
    if (
        state.closer is None
        or state.is_past_reasoning
        or not (style := tokenizer.dialect.reasoning)
    ):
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


def _calls(rules: Rules, bodies: dict[str, str], offer: Offer, state: ReasoningParser) -> str:
    toolbox = offer.toolbox
    anywhere = {opener: body for opener, body in bodies.items() if BEGIN not in opener}
    if toolbox.is_required or offer.has_schema:
        opened = rules.one_of(f"{rules.written(o)} {body}" for o, body in anywhere.items())
        call = rules.rule(f"{SPACE} {opened}")
        return f"{call}+" if toolbox.is_parallel else call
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
    return f"({opening} {call}*)? {TEXT}" if toolbox.is_parallel else f"{opening} | {TEXT}"


def _function(schemas: Schemas, tool: Tool, offer: Offer) -> Function:
    if not offer.enforces(tool.name):
        return Function(tool.name, {"type": "object"}, {})
    with enforcing(f"the schema of the tool {quote(tool.name)}"):
        schema = schemas.add(tool.parameters or _NO_ARGUMENTS)
        schemas.check(schema)
        if isinstance(schema, dict) and schema.keys() == {"$ref"}:
            schema = schemas.target(schema["$ref"])
        if not isinstance(schema, dict) or "object" not in types_of(schema):
            raise SchemaError("the arguments must be an object")
        return Function(tool.name, schema | {"type": "object"}, tool.parameters)
