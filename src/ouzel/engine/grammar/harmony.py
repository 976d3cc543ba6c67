"""The grammar of gpt-oss's messages: free reasoning, and then the answer or one call."""

from ouzel.engine.grammar.rules import SPACE, TEXT, Function, Rules, either, literal
from ouzel.text.calls.cursor import CLOSE
from ouzel.text.calls.harmony import CHANNEL, CONSTRAIN, MESSAGE, NAME, NAMESPACE, START


def write_answer(rules: Rules, functions: list[Function], json: str, is_required: bool) -> str:
    """`json` is the expression that the text must follow, if any."""

    def aside(channel: str) -> str:
        head, tail = f"{CHANNEL}{channel}{MESSAGE}", f"{CLOSE}{START}assistant"
        return f"({rules.written(head)} {TEXT} {rules.written(tail)})?"

    kind = either([f'" "? {rules.written(f"{CONSTRAIN}json")}', '" json"'])
    body = rules.rule(f"{kind}? {rules.written(MESSAGE)}")
    endings = [
        f"{_header(rules, function)} {body} {SPACE} {rules.json(function.schema)}"
        for function in functions
    ]
    if not is_required:
        endings.append(f"{rules.written(f'{CHANNEL}final')} {body} {json or TEXT}")
    preamble = "" if json or is_required else aside("commentary")
    return f"{aside('analysis')} {preamble} {rules.one_of(endings)}"


def _header(rules: Rules, function: Function) -> str:
    """The model names the recipient after the channel, and its template before."""
    recipient = literal(f" to={NAMESPACE}{function.name_within(NAME)}")
    channel = rules.rule(f'{rules.written(CHANNEL)} ("commentary" | "analysis")')
    return either([f"{channel} {recipient}", f"{recipient} {channel}"])
