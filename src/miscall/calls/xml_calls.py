"""Calls as tags: <function=f><parameter=a> (Qwen3.5), <function name="f"><param name="a"> (MiniCPM5).

These are not XML proper: values are not escaped, and carry no type but the one that the schema gives them.
"""

import re
from typing import Any

from miscall.calls.json_calls import call_of
from miscall.calls.literals import Reader, Unreadable, expected, skip_space, whole_literal
from miscall.calls.output import Call, Range
from miscall.calls.schema import Schema, allowed_types, part, type_name

FUNCTION = r"<function(?:=|\s++name\s*+=)"
_PARAMETER = r"<param(?:eter)?(?:=|\s++name\s*+=)"
_NAME = r""" *+["']?([^<>"'\n]++)["']? *+>"""

_OPEN_FUNCTION = re.compile(FUNCTION + _NAME)
_OPEN_PARAMETER = re.compile(r"\s*+" + _PARAMETER + _NAME)
_CLOSE_FUNCTION = re.compile(r"\s*+(?:</function>|(?=</tool_call>))")
# A closing tag ends a value only if the call goes on after it. A line that opens the next part ends it too.
_END_OF_VALUE = re.compile(
    rf"</param(?:eter)?>(?=\s*+(?:{_PARAMETER}|</function>|</tool_call>|\Z))|\n(?={_PARAMETER}|</function>)"
)
_OPEN_CDATA = re.compile(r"\s*+<!\[CDATA\[")
_CLOSE_CDATA = re.compile(r"\]\]>\s*+</param(?:eter)?>")
CDATA_SEAM = "]]><![CDATA["  # how a value that holds "]]>" is split in two


def _typed(written: str, schema: Schema) -> Any:
    """Text that is no value of the schema's type stays text: a wrong value, in a call that can be read."""
    types = allowed_types(schema)
    if types == {"string"}:
        return written
    try:
        value = whole_literal(written).value
    except Unreadable:
        return written
    if isinstance(value, str) or ("string" in types and type_name(value) not in types):
        return written
    return value


def _read_value(text: str, at: int) -> tuple[str, Range, int]:
    if cdata := _OPEN_CDATA.match(text, at):
        if not (close := _CLOSE_CDATA.search(text, cdata.end())):
            raise Unreadable("a CDATA section is never closed", len(text))
        start, end = cdata.end(), close.start()
        return text[start:end].replace(CDATA_SEAM, ""), (start, end), close.end()
    if not (close := _END_OF_VALUE.search(text, at)):
        raise Unreadable("a parameter is never closed", len(text))
    start, end = at, close.start()
    newline = "\r\n" if text.startswith("\r\n", start, end) else "\n"  # one on each side belongs to the tags
    start += len(newline) * text.startswith(newline, start, end)
    end -= len(newline) * text.endswith(newline, start, end)
    return text[start:end], (start, end), close.end()


def read_xml_call(text: str, start: int, schemas: dict[str, Schema]) -> tuple[list[Call], int]:
    if not (function := _OPEN_FUNCTION.match(text, start)):
        raise expected("a function's name", text, start)
    name, at = function[1].rstrip(), function.end()
    name_range = function.start(1), function.start(1) + len(name)
    if text.startswith("{", skip_space(text, at)):  # Llama 3.1 puts a JSON object between the tags
        node = Reader(text).value(at)
        end = close.end() if (close := _CLOSE_FUNCTION.match(text, node.end)) else node.end
        return [call_of(text, name, name_range, node, (start, end))], end
    properties = part(schemas.get(name, {}), "properties")
    arguments, keys, values = {}, {}, {}
    while parameter := _OPEN_PARAMETER.match(text, at):
        key = parameter[1].rstrip()
        written, values[key], at = _read_value(text, parameter.end())
        arguments[key] = _typed(written, part(properties, key))
        keys[key] = parameter.start(1), parameter.start(1) + len(key)
    if not (close := _CLOSE_FUNCTION.match(text, at)):
        raise expected("a parameter or </function>", text, skip_space(text, at))
    return [Call(name, arguments, (start, close.end()), name_range, keys, values)], close.end()
