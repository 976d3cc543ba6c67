"""What the command asks of every row, and how a row becomes a request of one of OpenAI's routes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import PositiveInt

from ouzel.batch.rows import Row
from ouzel.batch.tables import ID_NAMES
from ouzel.batch.template import Template
from ouzel.engine.request import Request
from ouzel.errors import RequestError
from ouzel.formats import quote
from ouzel.protocols import Body, ChatBody, CompletionsBody, ResponsesBody
from ouzel.protocols.documents import parse
from ouzel.protocols.encoding import Json

Id = str | int | float

_ROUTES: dict[str, type[Body]] = {
    "/v1/chat/completions": ChatBody,
    "/v1/completions": CompletionsBody,
    "/v1/responses": ResponsesBody,
}
_FORMS = 'write {"prompt": ...}, {"messages": ...} or an OpenAI Batch request, or give --template'


class _RawBody(CompletionsBody):
    max_tokens: PositiveInt | None = None  # as for `ouzel run`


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

    def flags(self) -> Json:
        """As JSON, without those that are unset."""
        own = {name: value for name, value in vars(self).items() if name != "options"}
        own |= {"template": self.template and self.template.text, "raw": self.raw or None}
        return {name: value for name, value in own.items() if value is not None} | {**self.options}

    def translate(self, fields: Json, model: str) -> tuple[Body, Request]:
        shape, document = self._document(fields)
        given = {name: value for name, value in document.items() if value is not None}
        body = shape.read({**self.options, **given, "stream": False})
        request = body.request(model)
        if request.schema is None:
            request = replace(request, schema=self.schema)
        if (messages := request.messages) is not None:
            has_system = any(message["role"] in ("system", "developer") for message in messages)
            if self.system is not None and not has_system:
                messages = [{"role": "system", "content": self.system}, *messages]
            think = self.think if request.think is None else request.think
            request = replace(request, messages=messages, think=think)
        return body, request

    def _document(self, fields: Json) -> tuple[type[Body], Json]:
        if self.template:
            fields = {"prompt": self.template.fill(fields)}
        fields = {name: value for name, value in fields.items() if value is not None}
        if "body" in fields and fields.keys().isdisjoint({"prompt", "messages"}):
            return _batch_request(fields)
        if ("prompt" in fields) == ("messages" in fields):
            problem = "both a prompt and messages" if "prompt" in fields else "no prompt"
            raise RequestError(f"it has {problem}; {_FORMS}")
        if "messages" in fields:
            return ChatBody, fields
        if self.raw:
            return _RawBody, fields
        if not isinstance(prompt := fields["prompt"], str) or not prompt.strip():
            raise RequestError(f"prompt must be some text, not {quote(prompt)}")
        return ChatBody, {**fields, "messages": [{"role": "user", "content": prompt}]}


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
    ids = (fields.get(name) for name in ID_NAMES)
    return next((id for id in ids if isinstance(id, Id) and id != ""), None)


def _batch_request(fields: Json) -> tuple[type[Body], Json]:
    body, method = fields["body"], fields.get("method", "POST")
    if not isinstance(body, dict):
        raise RequestError(f"body must be an object, not {quote(body)}; {_FORMS}")
    if method != "POST":
        raise RequestError(f'method must be "POST", not {quote(method)}')
    url = fields.get("url", "/v1/completions" if "prompt" in body else "/v1/chat/completions")
    if not isinstance(url, str) or url not in _ROUTES:
        raise RequestError(f"there is no route {quote(url)}; use {', '.join(_ROUTES)}")
    return _ROUTES[url], body
