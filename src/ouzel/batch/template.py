"""`--template`: text with {names} in it. Unlike `str.format`, it can only look a name up."""

import json
import re
from collections.abc import Mapping

from ouzel.errors import RequestError, quote

_MARK = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


class Template:
    def __init__(self, text: str) -> None:
        self.text = text
        self.names = list(dict.fromkeys(filter(None, _MARK.findall(text))))
        if not self.names:
            raise RequestError("--template names no column; write one like 'Summarize: {text}'")

    def fill(self, fields: Mapping[str, object]) -> str:
        """A value that is not a string is written as JSON."""
        if absent := [name for name in self.names if name not in fields]:
            remedy = "" if absent[0].isidentifier() else "; write its other braces twice"
            raise RequestError(f"there is no {quote(absent[0])}, which the template names{remedy}")
        values = {name: _as_text(fields[name]) for name in self.names}
        if not any(map(str.strip, values.values())):
            raise RequestError(f"{quote(self.names[0])} is empty; give it some text")
        return _MARK.sub(lambda mark: values[mark[1]] if mark[1] else mark[0][0], self.text)


def _as_text(value: object) -> str:
    if isinstance(value, str | None):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
