"""What the command asks of every row, and how a row becomes a request of one of OpenAI's routes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from ouzel.batch.gaps import whole, without_gaps
from ouzel.batch.result_lines import Id
from ouzel.batch.rows import ID_NAMES, Row
from ouzel.batch.template import Template
from ouzel.errors import RequestError, quote
from ouzel.llm.request import Request
from ouzel.protocols import Body, ChatBody, CompletionsBody, ResponsesBody
from ouzel.protocols.documents import parse
from ouzel.protocols.encoding import Json
from ouzel.protocols.shapes import MaxTokens

_ROUTES: dict[str, type[Body]] = {
    "/v1/chat/completions": ChatBody,
    "/v1/completions": CompletionsBody,
    "/v1/responses": ResponsesBody,
}
_FORMS = 'write {"prompt": ...}, {"messages": ...} or an OpenAI Batch request, or give --template'


class _RawBody(CompletionsBody):
    max_tokens: MaxTokens = None  # as for `ouzel run`


class Translation(NamedTuple):
    body: Body
    request: Request
    unused_keys: list[str]


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that decides the results, besides the input and the model. A row's own settings win."""

    template: Template | None = None
    choices: tuple[str, ...] | None = None
    schema: Mapping[str, Any] | None = None
    system: str | None = None
    think: bool | None = None
    raw: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)  # those that were given
    now: datetime | None = None  # when the job began, which is the time that a template sees

    def flags(self) -> Json:
        """As JSON, without those that are unset."""
        own = {name: value for name, value in vars(self).items() if name not in ("options", "now")}
        own |= {"template": self.template and self.template.text, "raw": self.raw or None}
        return {name: value for name, value in own.items() if value is not None} | {**self.options}

    def translate(self, fields: Json, model: str) -> Translation:
        shape, document, unused = self._document(fields)
        given = without_gaps(document, shape)
        body = shape.read({**self.options, **given, "stream": False})
        request = replace(body.request(model), now=self.now)
        if request.schema is None:
            request = replace(request, schema=self.schema)
        if (messages := request.messages) is not None:
            has_system = any(message["role"] in ("system", "developer") for message in messages)
            if self.system is not None and not has_system:
                messages = [{"role": "system", "content": self.system}, *messages]
            think = self.think if request.think is None else request.think
            request = replace(request, messages=messages, think=think)
        return Translation(body, request, unused + shape.unused_keys(given))

    def _document(self, fields: Json) -> tuple[type[Body], Json, list[str]]:
        """The line's body, and the keys outside it that nothing reads."""
        given = {k: v for k, v in fields.items() if k not in ID_NAMES and v not in (None, "")}
        if self.template:
            unused = [name for name in given if name not in self.template.names]
            return *self._prompt_body({"prompt": self.template.fill(fields)}), unused
        forms = [name for name in ("prompt", "messages") if given.get(name, []) != []]
        if "body" in given and not forms:
            return *_batch_request(given), [k for k in given if k not in ("body", "method", "url")]
        if len(forms) != 1:
            problem = "both a prompt and messages" if forms else "no prompt"
            raise RequestError(f"it has {problem}; {_FORMS}")
        return (ChatBody, given, []) if forms == ["messages"] else (*self._prompt_body(given), [])

    def _prompt_body(self, fields: Json) -> tuple[type[Body], Json]:
        if self.raw:
            return _RawBody, fields
        if not isinstance(prompt := fields["prompt"], str) or not prompt.strip():
            raise RequestError(f"prompt must be some text, not {quote(prompt)}")
        return ChatBody, fields | {
            "prompt": None,
            "messages": [{"role": "user", "content": prompt}],
        }


def read_fields(row: Row) -> Json:
    """Those of a broken row of a table may still hold its id."""
    if isinstance(row.content, dict):
        return row.content
    if row.problem:
        return {}
    if not isinstance(fields := parse(row.content.encode(), "it", has_gaps=True), dict):
        raise RequestError(f"it is not a JSON object; {_FORMS}")
    return fields


def id_of(fields: Json) -> Id | None:
    ids = (whole(fields.get(name)) for name in ID_NAMES)
    return next((id for id in ids if isinstance(id, Id) and id != ""), None)


def _batch_request(fields: Json) -> tuple[type[Body], Json]:
    body, method = fields["body"], fields.get("method", "POST")
    if not isinstance(body, dict):
        raise RequestError(f"body must be an object, not {quote(body)}; {_FORMS}")
    if method != "POST":
        raise RequestError(f'method must be "POST", not {quote(method)}')
    url = fields.get("url", "/v1/completions" if "prompt" in body else "/v1/chat/completions")
    if not (shape := _ROUTES.get(f"/v1{str(url).removeprefix('/v1')}")):  # Azure has no /v1
        raise RequestError(f"there is no route {quote(url)}; use {', '.join(_ROUTES)}")
    return shape, body
