"""One right answer to an item, and whether it has one at all: some gold contradicts its own tools."""

from collections.abc import Sequence
from typing import Any

from miscall.calls.grading import grade
from miscall.calls.parser import parse
from miscall.calls.render import DIALECTS, render
from miscall.calls.schema import (
    Schema,
    allowed_types,
    parameters_by_tool,
    part,
    required,
    type_name,
    violations,
)
from miscall.calls.values import OPTIONAL, accepted_values
from miscall.items import Item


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


def gold_fault(item: Item, dialects: Sequence[str] = DIALECTS) -> str | None:
    """Why a model that keeps to the tools, in one of these dialects, could not be right; or else None."""
    if not item.gold or item.label is not None:
        return None
    calls = example_calls(item)
    for fault in violations(parse(render(calls, "tool_call"), item.tools).calls, item.tools):
        name = calls[fault.call]["name"]
        if fault.kind == "unknown_tool":
            return f"the gold calls {name!r}, which is not offered"
        properties = part(parameters_by_tool(item.tools)[name], "properties")
        if fault.kind == "unknown_argument" and fault.argument not in properties:
            return f"the gold gives {name!r} the argument {fault.argument!r}, which it does not take"
        if fault.kind == "missing_required" and fault.argument not in calls[fault.call]["arguments"]:
            return f"the gold of {name!r} has no value for the required {fault.argument!r}"
    for dialect in dialects:
        if (label := grade(render(calls, dialect), item)).wrong:
            return f"the gold, written as {dialect}, grades {label.mode}: {label.reason}"
    return None
