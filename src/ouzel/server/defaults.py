"""The generating options of `ouzel serve`, for requests that do not set their own."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ouzel.llm.model import Model
from ouzel.llm.request import THINKING_VARIABLES, Request
from ouzel.llm.thinking import require_stoppable, spell_off
from ouzel.protocols import Body


@dataclass(frozen=True, kw_only=True)
class Defaults:
    options: Mapping[str, Any] = field(default_factory=dict)  # of `SamplingParams`, as given
    system: str | None = None
    think: bool | None = None
    effort: str | None = None
    never_thinks: bool = False  # whatever a request asks

    def check(self, model: Model) -> None:
        """Refuse a model that cannot follow these options, as the other commands do."""
        if self.never_thinks or self.think is False:
            option = "--never-think" if self.never_thinks else spell_off(self.effort)
            require_stoppable(model.template, model.chat_tokenizer.format, option, "leave that out")

    def request(self, body: Body, model: str) -> Request:
        request = body.with_defaults(self.options).request(model)
        if (messages := request.messages) is None:
            return request
        has_system = any(message["role"] in ("system", "developer") for message in messages)
        if self.system is not None and not has_system:
            system = {"role": "system", "content": self.system}
            request = replace(request, messages=[system, *messages])
        if self.never_thinks:
            given = request.chat_template_kwargs or {}
            kept = {name: given[name] for name in given if name not in THINKING_VARIABLES}
            return replace(request, think=False, effort=None, chat_template_kwargs=kept)
        think = self.think if request.think is None else request.think
        effort = request.effort or (self.effort if think == self.think else None)
        return replace(request, think=think, effort=effort)
