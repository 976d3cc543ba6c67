"""What the command asks of every row, and how a row becomes a request of one of OpenAI's routes."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ouzel.batch.gaps import whole, without_gaps
from ouzel.batch.image_columns import images_of
from ouzel.batch.result_lines import Id
from ouzel.batch.rows import ID_NAMES, Row
from ouzel.errors import RequestError, quote
from ouzel.llm.request import Request
from ouzel.llm.thinking import should_think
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
_MARK = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")  # a doubled brace, or {name}


class _RawBody(CompletionsBody):
    max_tokens: MaxTokens = None  # as for `ouzel run`


class Template:
    """`--template`: text with {names}. Unlike `str.format`, it can only look a name up."""

    def __init__(self, text: str, *, has_images: bool = False) -> None:
        """With `has_images`, the text may be the same for every row."""
        self._has_images = has_images
        self.text = text
        self.names = list(dict.fromkeys(filter(None, _MARK.findall(text))))
        if not self.names and not has_images:
            raise RequestError("--template names no column; write one like 'Summarize: {text}'")

    def fill(self, fields: Mapping[str, object]) -> str:
        """Put a row's fields into the text. A value that is not a string is written as JSON."""
        if absent := [name for name in self.names if name not in fields]:
            remedy = "" if absent[0].isidentifier() else "; write its other braces twice"
            raise RequestError(f"there is no {quote(absent[0])}, which the template names{remedy}")
        values = {name: _as_text(fields[name]) for name in self.names}
        if not self._has_images and not any(map(str.strip, values.values())):
            raise RequestError(f"{quote(self.names[0])} is empty; give it some text")
        return _MARK.sub(lambda mark: values[mark[1]] if mark[1] else mark[0][0], self.text)


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that decides the results, besides the input and the model. A row's own settings win."""

    template: Template | None = None
    id: str | None = None  # the column or key that has a row's id, if not one of ID_NAMES
    image: tuple[str, ...] = ()  # the columns or keys that have the paths of a row's images
    folder: Path = Path()  # the input's, from which relative paths start. It may move between runs
    choices: tuple[str, ...] | None = None
    schema: Mapping[str, Any] | None = None
    system: str | None = None
    think: bool | None = None
    reasoning_effort: str | None = None
    raw: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)  # the sampling options that were given
    now: datetime | None = None  # when the job began, which is the time that a template sees

    def flags(self) -> Json:
        """The settings that were given, as the job file records them."""
        others = ("options", "now", "folder")
        own = {name: value for name, value in vars(self).items() if name not in others}
        own["image"] = [*self.image] or None
        own |= {"template": self.template and self.template.text, "raw": self.raw or None}
        return {name: value for name, value in own.items() if value is not None} | {**self.options}

    def translate(self, fields: Json, model: str) -> tuple[Body, Request, list[str]]:
        """A row's body, its request with the job's settings added, and its unused keys."""
        shape, document, unused = self._document(fields)
        given = without_gaps(document, shape)
        body = shape.read({**self.options, **given, "stream": False})
        request = replace(body.request(model), now=self.now)
        if request.schema is None:
            request = replace(request, schema=self.schema)
        if self.image:
            request = self._with_images(request, fields)
        if (messages := request.messages) is not None:
            has_system = any(message["role"] in ("system", "developer") for message in messages)
            if self.system is not None and not has_system:
                messages = [{"role": "system", "content": self.system}, *messages]
            usual = should_think(self.think, self.reasoning_effort)
            think = usual if request.think is None else request.think
            effort = request.effort or (self.reasoning_effort if think == usual else None)
            request = replace(request, messages=messages, think=think, effort=effort)
        return body, request, unused + shape.unused_keys(given)

    def _with_images(self, request: Request, fields: Json) -> Request:
        """The row's images go before the text of its last question."""
        *earlier, question = request.messages or [{"role": ""}]
        if question["role"] != "user":
            raise RequestError("--image needs a prompt, or messages that end with the user's")
        own = question["content"]
        images = images_of(fields, self.image, self.folder)
        content = [*images, *(own if isinstance(own, list) else [own])]
        return replace(request, messages=[*earlier, {**question, "content": content}])

    def _document(self, fields: Json) -> tuple[type[Body], Json, list[str]]:
        """The type and JSON of a row's body, and the keys outside it that nothing reads."""
        ids = ID_NAMES if self.id is None else {self.id} - {"prompt"}
        taken = {*ids, *self.image}
        given = {k: v for k, v in fields.items() if k not in taken and v not in (None, "")}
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
        messages = [{"role": "user", "content": prompt}]
        return ChatBody, fields | {"prompt": None, "messages": messages}


def read_fields(row: Row) -> Json:
    """A row's JSON object or cells. A broken row of a table has some, with perhaps its id."""
    if isinstance(row.content, dict):
        return row.content
    if row.problem:
        return {}
    if not isinstance(fields := parse(row.content.encode(), "it", has_gaps=True), dict):
        raise RequestError(f"it is not a JSON object; {_FORMS}")
    return fields


def id_of(fields: Json, name: str | None = None) -> Id | None:
    ids = (whole(fields.get(key)) for key in (ID_NAMES if name is None else [name]))
    return next((id for id in ids if isinstance(id, Id) and id != ""), None)


def _as_text(value: object) -> str:
    if isinstance(value, str | None):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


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
