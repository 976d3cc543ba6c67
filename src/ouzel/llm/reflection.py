"""JSON schemas from Python's types and functions. Only a request that has one imports this."""

import inspect
from collections.abc import Callable
from typing import Any

import docstring_parser
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from ouzel.errors import RequestError, one_line, quote

_UNNAMED = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL)


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # a title repeats the field's name, and lengthens the prompt


def schema_of_type(kind: Any) -> dict[str, Any]:
    """For a pydantic model, or any other type that pydantic validates, such as a dataclass."""
    return _json_schema(kind, f"the schema {quote(getattr(kind, '__name__', kind))}")


def tool_of_function(function: Callable[..., Any]) -> dict[str, Any]:
    """The docstring describes the tool and its parameters, in Google, NumPy or Sphinx style."""
    name, owner = function.__name__, f"the tool {quote(function.__name__)}"
    if not name.isidentifier():
        raise RequestError(f"{owner} has no name to call it by; define it with def")
    plain = function if inspect.ismethod(function) else inspect.unwrap(function)
    if not inspect.isfunction(getattr(plain, "__func__", plain)):
        raise RequestError(f"{owner} is built in, and has no types; wrap it in a function")
    for parameter in inspect.signature(plain).parameters.values():
        if parameter.kind in _UNNAMED:
            cause = f"{owner} takes {quote(parameter.name)} only by position"
            raise RequestError(f"{cause}, and a model names its arguments; make it a keyword")
    schema = _json_schema(plain, owner)
    text = inspect.getdoc(function) or ""
    docstring, properties = docstring_parser.parse(text), schema.get("properties", {})
    described = [one for one in docstring.params if one.arg_name in properties and one.description]
    for one in described:
        properties[one.arg_name].setdefault("description", one.description)
    # Where no parameter was recognized, the parser may have taken prose for a section.
    description = (docstring.description or "").strip() if described else text
    return {"name": name, "description": description, "parameters": schema}


def validate(kind: Any, text: str) -> Any:
    """The instance that some JSON describes. A `ValueError` says in one line why there is none."""
    try:
        return TypeAdapter(kind).validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ValueError(f"{place}: {first['msg']}" if place else first["msg"]) from error


def _json_schema(source: Any, owner: str) -> dict[str, Any]:
    try:
        schema = TypeAdapter(source).json_schema(schema_generator=_WithoutFieldTitles)
    except (PydanticUserError, NameError) as error:
        cause = one_line(str(error).partition("\n")[0].partition(". ")[0])
        raise RequestError(f"{owner} has no JSON schema ({cause}); use other types") from error
    # A class drops keys that it does not know, so a model should spend no tokens on them.
    for part in (schema, *schema.get("$defs", {}).values()):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return schema
