"""The fields that a conversation has in every protocol: thinking, and the template's arguments."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ouzel.chat.messages import checked_messages
from ouzel.llm.request import Request
from ouzel.llm.thinking import thinks_at
from ouzel.protocols.encoding import Json
from ouzel.protocols.shapes import Body, BodyPart, Many

Turn = tuple[str, Any]  # its path in the body, for errors, and a message of Chat Completions


class _Thinking(BodyPart):
    type: str | None = None
    enabled: bool | None = None
    effort: str | None = None


def _expanded(value: Any) -> Any:
    """Some clients send only a switch, or only a level."""
    if isinstance(value, bool | str):
        return {"enabled" if isinstance(value, bool) else "effort": value}
    return value


_AnyThinking = Annotated[_Thinking, BeforeValidator(_expanded)]


class ConversationBody(Body):
    """Clients mix up the protocols' fields for thinking, so each protocol takes them all."""

    enable_thinking: bool | None = None
    thinking: _AnyThinking = _Thinking()
    think: _AnyThinking = _Thinking()
    reasoning: _AnyThinking = _Thinking()
    reasoning_effort: str | None = None
    chat_template_kwargs: Json = Field(default={})
    documents: Many[Json] = Field(default=[])
    add_generation_prompt: bool | None = None
    continue_final_message: bool | str | None = None

    def _conversation(
        self, model: str, turns: Iterable[Turn], effort: str | None = None, **fields: Any
    ) -> Request:
        """Make the `Request`, with these `fields`. `effort` never turns thinking on or off."""
        placed = list(turns)
        places, given = [at for at, _ in placed], [turn for _, turn in placed]
        objects = (self.thinking, self.think, self.reasoning)
        level = next(filter(None, [self.reasoning_effort, *(one.effort for one in objects)]), None)
        switches = (
            self.enable_thinking,
            *(one.enabled for one in objects),
            *(thinks_at(one.type) for one in objects),
            thinks_at(level),
        )
        documents = {"documents": self.documents} if self.documents else {}
        return Request(
            model=model,
            messages=checked_messages(given, places, keeps_images=True),
            think=next((switch for switch in switches if switch is not None), None),
            effort=level or effort,
            chat_template_kwargs=documents | self.chat_template_kwargs,
            add_generation_prompt=self.add_generation_prompt,
            continue_final_message=self.continue_final_message,
            cache_scope=self.cache_salt,
            **fields,
        )


def tool_call(call_id: str, name: str, arguments: str | Json) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
