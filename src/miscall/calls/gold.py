"""One right answer to an item, and whether it has one at all: some gold contradicts its own tools.

Which items a run holds depends on this, so it stays clear of the parser: a parser fix never reruns a model.
"""

from typing import Any

from miscall.calls.schema import Schema, allowed_types, parameters_by_tool, part, required, type_name
from miscall.calls.values import OPTIONAL, accepted_values, argument_faults
from miscall.items import GoldCall, Item


def _example(answer: Any, schema: Schema) -> Any:
    """An answer in BFCL's form as a value. Accepted values that have the schema's type come first."""
    if isinstance(answer, list):
        return [_example(element, part(schema, "items")) for element in answer]
    if not isinstance(answer, dict):
        return answer
    values, needed = {}, required(schema)
    for key, accepted in answer.items():
        inner, options = part(part(schema, "properties"), key), accepted_values(accepted, lists=True)
        if OPTIONAL in options and key not in needed:
            continue
        types = allowed_types(inner)
        ranked = sorted(options, key=lambda value: (value == OPTIONAL, type_name(value) not in types))
        if ranked:
            values[key] = _example(ranked[0], inner)
    return values


def example_calls(item: Item) -> list[dict[str, Any]]:
    """The gold as plain {name, arguments}, with no argument that BFCL marks as optional."""
    schemas = parameters_by_tool(item.tools)
    return [
        {
            "name": call.name,
            "arguments": _example(call.arguments, schemas.get(call.name, {}))
            if call.accepted_lists
            else call.arguments,
        }
        for call in item.gold or []
    ]


def _call_fault(gold: GoldCall, arguments: dict[str, Any], schema: Schema) -> str | None:
    properties = part(schema, "properties")
    if any(key not in arguments for key in required(schema)):
        return "its gold lacks a required argument"
    if (
        "properties" in schema
        and not schema.get("additionalProperties")
        and arguments.keys() - properties.keys()
    ):
        return "its gold has an argument that the tool does not take"
    for key, value in arguments.items():
        # Dialects that write values bare leave it to the schema to tell "5" from 5, so only its type can be
        # written. BFCL's variables, such as data['sales'] for an array, read as text in any dialect.
        types = allowed_types(part(properties, key))
        confusable = not gold.accepted_lists if isinstance(value, str) else "string" in types
        if types and type_name(value) not in types and confusable and key not in gold.unjudged:
            return "its gold has a value of another type than the tool takes"
    if any(argument_faults(arguments, gold, schema)):
        return "its gold accepts no value for an argument"
    return None


def gold_fault(item: Item) -> str | None:
    """Why a model that keeps to the tools could not be right on this item, as a fixed phrase."""
    if item.label is not None:
        return None
    schemas = parameters_by_tool(item.tools)
    for gold, call in zip(item.gold or [], example_calls(item), strict=True):
        if gold.name not in schemas:
            return "its gold calls a tool that is not offered"
        if fault := _call_fault(gold, call["arguments"], schemas[gold.name]):
            return fault
    return None
