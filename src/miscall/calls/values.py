"""Whether the arguments of one call are those of one gold call, by the rules of BFCL's checker."""

import re
from typing import Any, NamedTuple

from miscall.calls.schema import Schema, allowed_types, part, required
from miscall.items import GoldCall

OPTIONAL = ""  # among BFCL's accepted values: the argument may be left out

_IGNORED = str.maketrans("'", '"', " ,./_*^")
_DECIMAL = re.compile(r"(?<![\d.])\d++\.\d++(?!\.\d)|(?<![\w.])\.\d++")
_MINUS = re.compile(r"(?<![\w)\]\-])-(\.?\d)")


class Faults(NamedTuple):
    missing: list[str]
    extra: list[str]
    wrong: list[str]


def same_text(written: str, right: str) -> bool:
    """Case, spaces and some punctuation do not count, unless they are a number's sign or decimal point."""
    if written == right:
        return True
    ours, theirs = written.lower().translate(_IGNORED), right.lower().translate(_IGNORED)
    if ours.replace("-", "") != theirs.replace("-", ""):
        return False
    same_signs = ours == theirs or _MINUS.findall(written) == _MINUS.findall(right)
    return same_signs and _DECIMAL.findall(written) == _DECIMAL.findall(right)


def accepted_values(answer: Any, lists: bool) -> list[Any]:
    return answer if lists and isinstance(answer, list) else [answer]


def _same(value: Any, right: Any, schema: Schema, lists: bool) -> bool:
    if isinstance(value, str):
        return isinstance(right, str) and same_text(value, right)
    if isinstance(value, list):
        items = part(schema, "items")
        return (
            isinstance(right, list)
            and len(value) == len(right)
            and all(_same(ours, theirs, items, lists) for ours, theirs in zip(value, right, strict=True))
        )
    if isinstance(value, dict):
        return isinstance(right, dict) and not any(_compare(value, right, schema, lists))
    if type(value) is type(right):
        return bool(value == right)
    if value != right or isinstance(value, bool) or isinstance(right, bool):
        return False
    types = allowed_types(schema)  # 5 will do for 5.0; 5.0 will not do for an integer
    return isinstance(value, int) or not types or "number" in types


def _is_default(value: Any, schema: Schema) -> bool:
    return "default" in schema and _same(value, schema["default"], schema, lists=False)


def _accepts(value: Any, answer: Any, schema: Schema, lists: bool) -> bool:
    for right in accepted_values(answer, lists):
        if lists and right == OPTIONAL:
            # An empty value is as good as none, if it has the argument's type.
            if _same(value, "", schema, lists) or value == []:
                types = allowed_types(schema)
                if not types or ("array" if value == [] else "string") in types:
                    return True
        elif _same(value, right, schema, lists):
            return True
    return False


def _compare(values: dict[str, Any], answers: dict[str, Any], schema: Schema, lists: bool) -> Faults:
    properties, faults = part(schema, "properties"), Faults([], [], [])
    for key, value in values.items():
        if key in answers:
            if not _accepts(value, answers[key], part(properties, key), lists):
                faults.wrong.append(key)
        elif lists or not _is_default(value, part(properties, key)):
            faults.extra.append(key)
    for key, answer in answers.items():
        if key in values:
            continue
        optional = (
            OPTIONAL in accepted_values(answer, lists)
            if lists
            else _is_default(answer, part(properties, key))
        )
        if not optional:
            faults.missing.append(key)
    return faults


def argument_faults(arguments: dict[str, Any], gold: GoldCall, parameters: Schema) -> Faults:
    faults = _compare(arguments, gold.arguments, parameters, gold.accepted_lists)
    if gold.unjudged:
        faults = Faults(*([key for key in keys if key not in gold.unjudged] for keys in faults))
    # BFCL holds a call to its schema even where the answer does not. Any other gold has the last word.
    for key in required(parameters):
        if (
            key not in arguments
            and key not in faults.missing
            and (gold.accepted_lists or key in gold.unjudged)
        ):
            faults.missing.append(key)
    if gold.accepted_lists:
        known = part(parameters, "properties")
        unknown = [key for key in arguments if key not in known and key in gold.arguments]
        if unknown:
            return Faults(faults.missing, faults.extra + unknown, [k for k in faults.wrong if k in known])
    return faults
