"""How a body is checked, and the fields that every protocol has."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FailFast,
    Field,
    PositiveInt,
    ValidationError,
    model_validator,
)

from ouzel.engine.request import Request
from ouzel.formats import quote
from ouzel.protocols.encoding import Json, field_name
from ouzel.protocols.failures import bad_field
from ouzel.protocols.reply import Reply

_Item = TypeVar("_Item")
Many = Annotated[list[_Item], FailFast()]  # an error for each of a million items would fill memory
TopCount = Annotated[int, Field(ge=0, le=20)]

_UNSET: tuple[object, ...] = (None, "", [], {})
_TOKEN_DIGITS = 18


def or_string(expand: Callable[[str], object]) -> BeforeValidator:
    """Let a string stand for a longer form. A union would blur which field is at fault."""
    return BeforeValidator(lambda value: expand(value) if isinstance(value, str) else value)


class Shape(BaseModel):
    """An object in a body. Unknown fields are ignored; null and empty ones count as unset."""

    model_config = ConfigDict(strict=True)

    # If given, the types that are read. Others may use the same names for other things.
    known_types: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _select_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        kind = given.get("type")
        if cls.known_types and kind and kind not in cls.known_types:
            return {"type": kind}
        return {name: value for name, value in given.items() if value not in _UNSET}


class Format(Shape):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Json = Field(alias="schema")

    @model_validator(mode="before")
    @classmethod
    def _select_fields(cls, given: Any) -> Any:
        """A schema that is missing or misplaced must not pass for none. An empty one allows all."""
        if isinstance(given, dict) and given.get("type") in ("text", "json_object"):
            return {**given, "schema": given.get("schema") or {"type": "object"}}
        return given

    @property
    def enforced(self) -> Json | None:
        return None if self.type == "text" else self.json_schema


PLAIN_TEXT = Format.model_validate({"type": "text"})


class _TemplateArguments(Shape):
    enable_thinking: bool | None = None
    thinking: bool | None = None  # DeepSeek's name for it
    reasoning_effort: str | None = None


class Body(Shape):
    # Fields that would change the meaning of a request and cannot be honoured -> what to do.
    refused: ClassVar[Mapping[str, str]] = {}

    model: str = ""
    stream: bool = False
    max_tokens: PositiveInt | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    ignore_eos: bool | None = None
    logit_bias: Json = Field(default={})
    stop: Annotated[Many[str], or_string(lambda stop: [stop])] = Field(default=[])
    chat_template_kwargs: _TemplateArguments = _TemplateArguments()

    @classmethod
    def read(cls, document: Any) -> Self:
        try:
            body = cls.model_validate(document)
        except ValidationError as errors:
            error = errors.errors(include_url=False)[0]
            problem = _problem(error["type"], error["msg"], error["input"])
            if error["loc"][-1:] in (("content",), ("output",)):
                problem = problem.replace("a valid list", "a string or a list of parts")
            raise bad_field(field_name(error["loc"]), problem) from None
        for name, remedy in cls.refused.items():
            if document.get(name):
                raise bad_field(name, f"is not supported; {remedy}")
        return body

    @classmethod
    def unused_keys(cls, document: Json) -> list[str]:
        """Those at the top of a body that have a value, and that nothing reads."""
        known = cls.model_fields
        return [key for key, value in document.items() if key not in known and value not in _UNSET]

    @abstractmethod
    def request(self, model: str) -> Request: ...

    @abstractmethod
    def reply(self, request: Request) -> Reply: ...

    def _options(self, **own: Any) -> Json:
        """`own` are the options that the protocol has its own names for."""
        shared = {
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            "top_k": self.top_k,
            "top_p": self.top_p,
            "min_p": self.min_p,
            "repetition_penalty": self.repetition_penalty,
            "presence_penalty": self.presence_penalty,
            "frequency_penalty": self.frequency_penalty,
            "seed": self.seed,
            "ignore_eos": self.ignore_eos,
            "logit_bias": {_token(key): bias for key, bias in self.logit_bias.items()} or None,
            "stop": self.stop or None,
        }
        pairs = [*shared.items(), *own.items()]
        return {name: value for name, value in pairs if value is not None}

    def _think(self, setting: str | None) -> bool | None:
        """From an effort, or a type of thinking."""
        arguments = self.chat_template_kwargs
        for switch in (arguments.enable_thinking, arguments.thinking):
            if switch is not None:
                return switch
        setting = self._effort(setting)
        return None if setting is None else setting not in ("none", "minimal", "disabled")

    def _effort(self, own: str | None) -> str | None:
        return self.chat_template_kwargs.reasoning_effort or own


def _token(key: str) -> int | str:
    """A key that is no token id is left for `Options` to refuse."""
    return int(key) if key.isdecimal() and len(key) <= _TOKEN_DIGITS else key


def _problem(kind: str, message: str, value: object) -> str:
    if kind == "missing":
        return "is missing or empty; give it a value"
    # Pydantic's own words would name our classes.
    rule = "must be an object" if kind in ("model_type", "dict_type") else message
    shown = "an object" if isinstance(value, dict) else quote(value)
    shown = "a list" if isinstance(value, list) else shown
    return f"{rule.replace('Input should', 'must')}, not {shown}"
