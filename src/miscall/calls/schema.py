"""What a tool's JSON Schema says of its arguments, and where calls break it. Knows no gold.

Users' schemas come in any shape, so a part that is not as JSON Schema has it says nothing.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from miscall.calls.output import Call, Tools

Schema = dict[str, Any]

VIOLATIONS = ("unknown_tool", "missing_required", "unknown_argument", "wrong_type", "outside_enum")

_TYPE_NAMES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
_TYPES = tuple(_TYPE_NAMES.values())


class Violation(NamedTuple):
    call: int  # its place among the calls
    kind: str
    argument: str | None


def part(schema: Mapping[str, Any], key: str) -> Schema:
    found = schema.get(key)
    return found if isinstance(found, dict) else {}


def listed(schema: Schema, key: str) -> list[Any]:
    found = schema.get(key)
    return found if isinstance(found, list) else []


def parameters_by_tool(tools: Tools) -> dict[str, Schema]:
    """Of two tools with one name, the first counts."""
    return {tool["name"]: part(tool, "parameters") for tool in reversed(tools)}


def required(schema: Schema) -> list[str]:
    return [key for key in listed(schema, "required") if isinstance(key, str)]


def type_name(value: Any) -> str:
    return _TYPE_NAMES[type(value)]


def allowed_types(schema: Schema) -> set[str]:
    """Empty when any type will do."""
    declared = schema.get("type")
    if declared in _TYPES:
        names = {declared}
    elif isinstance(declared, list):
        names = {name for name in declared if name in _TYPES}
    elif options := listed(schema, "anyOf") or listed(schema, "oneOf"):
        each = [allowed_types(option) if isinstance(option, dict) else set() for option in options]
        names = set().union(*each) if all(each) else set()
    else:
        names = {type_name(value) for value in listed(schema, "enum")}
    if "number" in names:
        names.add("integer")
    if names and (schema.get("nullable") is True or schema.get("default", ...) is None):
        names.add("null")
    return names


def _value_violations(value: Any, schema: Schema) -> Iterator[str]:
    if "default" in schema and type(value) is type(schema["default"]) and value == schema["default"]:
        return
    types, choices = allowed_types(schema), listed(schema, "enum")
    if types and type_name(value) not in types:
        yield "wrong_type"
    elif isinstance(value, list):
        for element in value:
            yield from _value_violations(element, part(schema, "items"))
    elif isinstance(value, dict):
        yield from (kind for kind, _ in _object_violations(value, schema, closed=False))
    elif choices and value not in choices:
        yield "outside_enum"


def _object_violations(values: dict[str, Any], schema: Schema, closed: bool) -> Iterator[tuple[str, str]]:
    """An inner object that lists no properties is a free map; a tool that lists none takes no arguments."""
    properties = part(schema, "properties")
    takes_others = schema.get("additionalProperties", not (closed or properties)) is not False
    yield from (("missing_required", key) for key in required(schema) if key not in values)
    for key, value in values.items():
        if key in properties:
            yield from ((kind, key) for kind in _value_violations(value, part(properties, key)))
        elif not takes_others:
            yield "unknown_argument", key


def violations(calls: Sequence[Call], tools: Tools) -> list[Violation]:
    """Each way in which the calls break their schemas. A fault inside a value counts for its argument."""
    schemas, found = parameters_by_tool(tools), []
    for place, call in enumerate(calls):
        if call.name not in schemas:
            found.append(Violation(place, "unknown_tool", None))
            continue
        kinds = dict.fromkeys(_object_violations(call.arguments, schemas[call.name], closed=True))
        found += [Violation(place, kind, key) for kind, key in kinds]
    return found


def _describes(value: Any, schema: Schema) -> bool:
    """Whether `value` is a description of the argument, where the argument itself was due."""
    if not isinstance(value, dict) or "type" not in schema or "type" in part(schema, "properties"):
        return False
    if "description" in schema and value.get("description") == schema["description"]:
        return True
    is_schema = value.get("type") in (*_TYPES, "dict", "float", "tuple")
    return is_schema and ("object" not in allowed_types(schema) or "properties" in value)


def echoes_schema(arguments: dict[str, Any], parameters: Schema) -> bool:
    """Whether the arguments repeat the tool's schema, whole or for one argument, instead of filling it."""
    properties = part(parameters, "properties")
    if "properties" not in properties and isinstance(arguments.get("properties"), dict):
        return True
    if "type" not in properties and arguments.get("type") in ("object", "dict"):
        return True
    return any(_describes(value, part(properties, key)) for key, value in arguments.items())
