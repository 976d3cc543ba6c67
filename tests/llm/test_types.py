"""Pydantic models as schemas, and functions as tools."""

import enum
import functools
import json
import pickle
from dataclasses import dataclass
from typing import Annotated, Literal, NewType

import jsonschema
import pytest
from pydantic import BaseModel, Field, field_validator
from typing_extensions import TypeAliasType

import ouzel
from ouzel.llm.reflection import tool_of_function
from tests.puppet import Puppet

ASK = [{"role": "user", "content": "Rain in Oslo?"}]


class Sky(enum.Enum):
    WET = "wet"
    DRY = "dry"


class Day(BaseModel):
    sky: Sky
    degrees: int = Field(ge=-9, le=9, alias="°C")


class Forecast(BaseModel):
    city: str = Field(max_length=4)
    days: list[Day] = Field(min_length=1, max_length=2)
    note: Literal["a", "b"] | None = None


class Even(BaseModel):
    count: int

    @field_validator("count")
    @classmethod
    def is_even(cls, count):
        assert count % 2 == 0, "must be even"
        return count


@dataclass
class Flag:
    is_on: bool


class Opaque:
    pass


@pytest.fixture
def says(model, monkeypatch):
    puppet = Puppet(monkeypatch)
    return lambda *texts: puppet.plan(model.tokenizer, *texts)


@pytest.mark.parametrize("seed", range(4))
def test_whatever_a_random_model_writes_parses(model, seed):
    answer = model.chat(ASK, schema=Forecast, seed=seed, temperature=5, max_tokens=400)
    jsonschema.validate(json.loads(answer.text), Forecast.model_json_schema())
    assert answer.parsed == Forecast.model_validate_json(answer.text)
    assert set(json.loads(answer.text)) <= set(Forecast.model_fields)
    assert pickle.loads(pickle.dumps(answer)).parsed == answer.parsed


@pytest.mark.parametrize("alias", [NewType, TypeAliasType])
def test_an_alias_of_a_type_is_a_schema(model, alias):
    assert isinstance(model.chat(ASK, schema=alias("Weather", Sky), seed=1).parsed, Sky)


def test_a_function_outside_a_list_is_shown_its_place(model):
    with pytest.raises(ouzel.RequestError, match=r"write tools=\[google\]"):
        model.chat(ASK, tools=google)


def test_each_answer_of_a_batch_is_parsed_by_its_own_schema(model):
    schemas = [list[Literal["a"]], Flag, {"enum": [7]}, Opaque]
    requests = [ASK, *({"messages": ASK, "schema": schema} for schema in schemas)]
    day, words, flag, number, error = model.batch(requests, schema=Day, seed=1, temperature=5)
    assert (type(day.parsed), type(flag.parsed), number.parsed) == (Day, Flag, 7)
    assert words.parsed == json.loads(words.text)
    assert "the schema 'Opaque' has no JSON schema" in str(error)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ('{"count": 3}', {"schema": Even}, "count: .*must be even"),
        ("12", {"schema": int, "max_tokens": 2}, "raise `max_tokens`"),
        ("12", {"max_tokens": 2}, "with a schema"),
    ],
)
def test_an_answer_without_an_object_keeps_its_text(model, says, text, options, cause):
    says(text)
    answer = model.generate("Count:", **options)
    assert answer.text == text
    with pytest.raises(ouzel.ParseError, match=cause):
        _ = answer.parsed


def google(city: str, days: "Annotated[int, Field(ge=1, le=3)]" = 1) -> Opaque:
    """Get the weather.

    It may be late.

    Args:
        city: Its name.
        days: How far ahead.
    """


def numpy(city: str, days: Annotated[int, Field(ge=1, le=3)] = 1):
    """Get the weather.

    It may be late.

    Parameters
    ----------
    city : str
        Its name.
    days : int
        How far ahead.
    """


class Service:
    async def sphinx(self, city: str, *, days: Annotated[int, Field(ge=1, le=3)] = 1):
        """Get the weather.

        It may be late.

        :param city: Its name.
        :param days: How far ahead.
        """


@pytest.mark.parametrize("function", [google, numpy, Service().sphinx, functools.cache(google)])
def test_a_signature_and_a_docstring_become_a_tool(function):
    days = {"type": "integer", "minimum": 1, "maximum": 3, "default": 1}
    assert tool_of_function(function) == {
        "name": function.__name__,
        "description": "Get the weather.\n\nIt may be late.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "Its name."},
                "days": days | {"description": "How far ahead."},
            },
            "required": ["city"],
            "additionalProperties": False,
        },
    }


@pytest.mark.parametrize("seed", range(3))
def test_a_random_model_calls_a_function_with_arguments_that_it_takes(model, seed):
    def paint(sky: Sky, coats: Literal[1, 2] = 1):
        return Sky(sky), coats

    tools = [paint, {"name": "clock"}]
    answer = model.chat(ASK, tools=tools, tool_choice=paint, seed=seed, temperature=5)
    [call] = answer.tool_calls
    assert call.name == "paint"
    assert paint(**call.arguments)[1] in (1, 2)


def positional(city, /): ...
def starred(*cities): ...
def opaque(thing: Opaque): ...
def undefined(thing: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        (positional, "'city' only by position"),
        (starred, "'cities' only by position"),
        (opaque, "'opaque' has no JSON schema .*Opaque"),
        (undefined, "'undefined' has no JSON schema .*Missing"),
        (lambda: None, "define it with def"),
        (len, "built in"),
        (Day, "one is a class"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_in_one_line(model, tool, cause):
    with pytest.raises(ouzel.RequestError, match=cause) as caught:
        model.chat(ASK, tools=[tool])
    assert "\n" not in str(caught.value)
