"""Writes calls in each dialect, as the chat template of the family that speaks it does."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from miscall.calls.xml_calls import CDATA_SEAM

PlainCall = Mapping[str, Any]  # name, arguments


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _object(call: PlainCall, arguments_key: str = "arguments") -> str:
    return _json({"name": call["name"], arguments_key: call["arguments"]})


def _python(call: PlainCall) -> str:
    return f"{call['name']}({', '.join(f'{key}={value!r}' for key, value in call['arguments'].items())})"


def _qwen_xml(call: PlainCall) -> str:
    parameters = "".join(
        f"<parameter={key}>\n{_json(value) if isinstance(value, dict | list) else value}\n</parameter>\n"
        for key, value in call["arguments"].items()
    )
    return f"<tool_call>\n<function={call['name']}>\n{parameters}</function>\n</tool_call>"


def _minicpm_value(value: Any) -> str:
    if isinstance(value, str) and any(character in value for character in "<&\n"):
        return f"<![CDATA[{value.replace(']]>', f']]{CDATA_SEAM}>')}]]>"
    return str(value)


def _minicpm_xml(call: PlainCall) -> str:
    arguments = call["arguments"].items()
    parameters = "".join(f'<param name="{key}">{_minicpm_value(value)}</param>' for key, value in arguments)
    return f'<function name="{call["name"]}">{parameters}</function>'


def _glaive(call: PlainCall) -> str:
    return f"""<functioncall> {{"name": {_json(call["name"])}, "arguments": '{_json(call["arguments"])}'}}"""


# What comes before the calls, how one is written, what joins two, and what comes after.
_FORMS: dict[str, tuple[str, Callable[[PlainCall], str], str, str]] = {
    "tool_call": ("", lambda call: f"<tool_call>\n{_object(call)}\n</tool_call>", "\n", ""),
    "tool_call_list": ("<tool_call>[", _object, ", ", "]</tool_call>"),
    "llama_json": ("", lambda call: _object(call, "parameters"), "; ", ""),
    "python": ("[", _python, ", ", "]"),
    "qwen_xml": ("", _qwen_xml, "\n", ""),
    "minicpm_xml": ("", _minicpm_xml, "", ""),
    "mistral_list": ("[TOOL_CALLS] [", _object, ", ", "]"),
    "mistral_args": ("", lambda call: f"[TOOL_CALLS]{call['name']}[ARGS]{_json(call['arguments'])}", "", ""),
    "glaive": ("", _glaive, "\n", ""),
}
DIALECTS = tuple(_FORMS)


def render(calls: Sequence[PlainCall], dialect: str) -> str:
    before, write, between, after = _FORMS[dialect]
    return before + between.join(map(write, calls)) + after
