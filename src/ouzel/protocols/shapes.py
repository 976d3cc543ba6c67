"""How a body is checked, and the fields that every protocol has."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FailFast,
    Field,
    ValidationError,
    create_model,
    model_validator,
)

from ouzel.engine.sampling_params import SamplingParams
from ouzel.errors import quote
from ouzel.llm.request import Request
from ouzel.options import options_of
from ouzel.protocols.encoding import Json, field_name
from ouzel.protocols.failures import bad_field
from ouzel.protocols.foreign import refuse_foreign
from ouzel.protocols.reply import Reply

_Item = TypeVar("_Item")
Many = Annotated[list[_Item], FailFast()]  # an error for each of a million items would fill memory
TopCount = Annotated[int, Field(ge=0, le=20)]

_UNSET: tuple[object, ...] = (None, "", [], {})
_TOKEN_DIGITS = 18
_LIMIT_NAMES = (
    "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "num_predict",
    "max_tokens",
)  # fmt: skip


def or_string(expand: Callable[[str], object]) -> BeforeValidator:
    """Let a string stand for a longer form. A union would blur which field is at fault."""
    return BeforeValidator(lambda value: expand(value) if isinstance(value, str) else value)


class BodyPart(BaseModel):
    """An object in a body. Unknown fields are ignored; null and empty ones count as unset."""

    model_config = ConfigDict(strict=True)

    # If given, an object of any other `type` keeps only that: its fields may mean other things.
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


class Verbatim(BodyPart):
    """An object whose JSON is kept in `given`, since the prompt shows all its keys in order."""

    given: Any = None

    @model_validator(mode="wrap")
    @classmethod
    def _keep(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        parsed = validate(given)
        parsed.given = given
        return parsed


class Format(BodyPart):
    """The format of the answer: free text, any JSON object, or JSON that follows a schema."""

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


def _at_least(fewest: int) -> AfterValidator:
    def require_limit(tokens: int) -> int:
        if tokens < fewest and tokens != -1:
            raise ValueError(f"must be at least {fewest}, or -1 for no limit")
        return tokens

    return AfterValidator(require_limit)


# A limit on the answer, under each protocol's and each engine's name. The first that is given wins.
_LIMIT_FIELD = Field(validation_alias=AliasChoices(*_LIMIT_NAMES))
MaxTokens = Annotated[Annotated[int, _at_least(1)] | None, _LIMIT_FIELD]
MaxTokensOrZero = Annotated[Annotated[int, _at_least(0)] | None, _LIMIT_FIELD]
_Stops = Annotated[Many[str], or_string(lambda stop: [stop])]


# Every sampling option that has a flag is a field too, unless `Body` declares it in its own way.
_SHARED = {name: one.kind for name, one in options_of(SamplingParams).items() if one.help}
_FIELDS: dict[str, Any] = {name: (kind | None, None) for name, kind in _SHARED.items()}
_SamplingFields: Any = create_model("_SamplingFields", __base__=BodyPart, **_FIELDS)


class Body(_SamplingFields, BodyPart):  # type: ignore[misc]
    """The JSON of an HTTP request. Each protocol adds its own fields in a subclass."""

    # Fields that would change the meaning of a request and cannot be honoured -> what to do.
    refused: ClassVar[Mapping[str, str]] = {}

    model: str = ""
    stream: bool = False
    max_tokens: MaxTokens = None
    repeat_penalty: float | None = None  # llama.cpp's name for `repetition_penalty`
    logit_bias: Json = Field(default={})
    stop: _Stops = Field(default=[])
    stop_sequences: _Stops = Field(default=[])  # Anthropic's name for it
    cache_salt: str = ""

    @classmethod
    def read(cls, document: Any, *, is_served: bool = False) -> Self:
        """Unless it `is_served` over HTTP, a body must ask for one ordinary answer."""
        try:
            body = cls.model_validate(document)
        except ValidationError as errors:
            error = errors.errors(include_url=False)[0]
            problem = _problem(error["type"], error["msg"], error["input"])
            if error["loc"][-1:] == ("content",):
                problem = problem.replace("a valid list", "a string or a list of parts")
            raise bad_field(field_name(error["loc"]), problem) from None
        for name, remedy in cls.refused.items():
            if document.get(name):
                raise bad_field(name, f"is not supported; {remedy}")
        refuse_foreign(document, cls.model_fields)
        for what, is_asked in () if is_served else body._served_only().items():
            if is_asked:
                raise bad_field(what, "is not supported here; send it to `ouzel serve`")
        return body

    @classmethod
    def unused_keys(cls, document: Json) -> list[str]:
        """The top-level keys of a body that have a value, and that nothing reads."""
        known = {*cls.model_fields, *_LIMIT_NAMES}
        return [key for key, value in document.items() if key not in known and value not in _UNSET]

    def with_defaults(self, options: Mapping[str, Any]) -> Self:
        """A copy with these sampling options, wherever it sets none of its own."""
        own = self.model_fields_set | ({"stop"} if self.stop_sequences else set())
        return self.model_copy(update={name: options[name] for name in options.keys() - own})

    @abstractmethod
    def request(self, model: str) -> Request: ...

    def requests(self, request: Request) -> list[Request]:
        """One for each answer that the body asks for, given the first."""
        return [request]

    @abstractmethod
    def reply(self, request: Request) -> Reply: ...

    def _served_only(self) -> dict[str, bool]:
        """What only the server can do, and whether the body asks for it."""
        return {}

    def _options(self, **own: Any) -> Json:
        """The sampling options that are set. `own` are those that a protocol names in its way."""
        shared = {name: getattr(self, name) for name in _SHARED} | {
            "logit_bias": {_token(key): bias for key, bias in self.logit_bias.items()} or None,
            "stop": [*self.stop, *self.stop_sequences] or None,
        }
        pairs = [*shared.items(), ("repetition_penalty", self.repeat_penalty), *own.items()]
        return {name: value for name, value in pairs if value is not None}


def _token(key: str) -> int | str:
    """A key that is no token id is left for `check_options` to refuse."""
    return int(key) if key.isdecimal() and len(key) <= _TOKEN_DIGITS else key


def _problem(kind: str, message: str, value: object) -> str:
    if kind == "missing":
        return "is missing or empty; give it a value"
    # Pydantic's own words would name our classes.
    rule = "must be an object" if kind in ("model_type", "dict_type") else message
    rule = rule.removeprefix("Value error, ")
    shown = "an object" if isinstance(value, dict) else quote(value)
    shown = "a list" if isinstance(value, list) else shown
    return f"{rule.replace('Input should', 'must')}, not {shown}"
