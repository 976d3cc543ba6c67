"""The grammar of gpt-oss's messages: free reasoning, and then the answer or one call."""

from ouzel.chat.calls.cursor import CLOSE
from ouzel.chat.calls.harmony import CHANNEL, CONSTRAIN, MESSAGE, NAME, NAMESPACE, START
from ouzel.chat.grammar.rules import SPACE, TEXT, Function, Rules, either, literal
from ouzel.chat.reasoning import OpenMessage


def write_answer(
    rules: Rules, functions: list[Function], json: str, is_required: bool, open: OpenMessage | None
) -> str:
    """`json` is the expression that the text must follow, if any. The prompt ends in `open`."""
    tail = rules.written(f"{CLOSE}{START}assistant")

    def aside(channel: str) -> str:
        return f"({rules.written(f'{CHANNEL}{channel}{MESSAGE}')} {TEXT} {tail})?"

    kind = either([f'" "? {rules.written(f"{CONSTRAIN}json")}', '" json"'])
    body = rules.rule(f"{kind}? {rules.written(MESSAGE)}")
    endings = [
        f"{_header(rules, function)} {body} {SPACE} {rules.json(function.schema)}"
        for function in functions
    ]
    if not is_required:
        endings.append(f"{rules.written(f'{CHANNEL}final')} {body} {json or TEXT}")
    preamble = "" if json or is_required else aside("commentary")
    rest = f"{preamble} {rules.one_of(endings)}"
    if open is None:
        return f"{aside('analysis')} {rest}"
    if open.is_reasoning:
        return f"{TEXT} {tail} {rest}"
    return f"{tail} {rest}" if is_required else json or either([TEXT, f"{TEXT} {tail} {rest}"])


def _header(rules: Rules, function: Function) -> str:
    """The model names the recipient after the channel, and its template before."""
    recipient = literal(f" to={NAMESPACE}{function.name_within(NAME)}")
    channel = rules.rule(f'{rules.written(CHANNEL)} ("commentary" | "analysis")')
    return either([f"{channel} {recipient}", f"{recipient} {channel}"])
