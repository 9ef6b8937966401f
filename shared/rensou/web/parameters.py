"""Query parameters as a msgspec struct, for routes that take the same fields in a JSON body."""

from functools import cache
from typing import Any

import msgspec
from fastapi import Request

from rensou.errors import InvalidError
from rensou.events.parsing import format_validation_error


def read_query_parameters[T: msgspec.Struct](request: Request, struct_type: type[T]) -> T:
    """Convert the parameters that `struct_type` names. A list field takes repeated parameters."""
    is_list_by_name, values = _list_fields(struct_type), dict[str, Any]()
    for name, value in request.query_params.multi_items():
        if is_list_by_name.get(name):
            values.setdefault(name, []).append(value)
        elif name in is_list_by_name:
            values[name] = value
    try:
        return msgspec.convert(values, struct_type, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidError(format_validation_error(error, "query")) from None


def describe_query_parameters(struct_type: type[msgspec.Struct]) -> dict[str, Any]:
    """Return the decorator's keyword argument for a route that calls `read_query_parameters`."""
    schema = msgspec.json.schema_components([struct_type])[1][struct_type.__name__]
    parameters = []
    for name, field in schema["properties"].items():
        # A query string has no null, and cannot tell a string from a number.
        options = [option for option in field.get("anyOf", [field]) if option.get("type") != "null"]
        field = {"type": "string"} if len(options) > 1 else options[0]
        is_required = name in schema["required"]
        parameters.append({"name": name, "in": "query", "required": is_required, "schema": field})
    return {"openapi_extra": {"parameters": parameters}}


@cache
def _list_fields(struct_type: type[msgspec.Struct]) -> dict[str, bool]:
    parameters = describe_query_parameters(struct_type)["openapi_extra"]["parameters"]
    return {p["name"]: p["schema"].get("type") == "array" for p in parameters}
