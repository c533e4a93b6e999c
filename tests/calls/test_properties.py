"""What holds of any calls in any dialect, and of any text at all."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2.sandbox import ImmutableSandboxedEnvironment

from miscall.calls.grading import grade
from miscall.calls.labels import MODES
from miscall.calls.literals import Reader, whole_literal
from miscall.calls.parser import parse
from miscall.calls.render import DIALECTS, render
from miscall.calls.schema import type_name, violations
from tests.calls.kit import TOOLS, call, item, tool

PIECES = [
    *"{}[]()<>\"'`,:;=\\\n -.#0ex\ud800",
    *("<tool_call>", "</tool_call>", "<think>", "</think>", "[TOOL_CALLS]", "[ARGS]", "<functioncall>", "'{"),
    *("<function=sow>", "</function>", "<parameter=rows>", "</parameter>", '<param name="seed">', "</param>"),
    *("<![CDATA[", "]]>", '{"name": "sow"', ', "arguments": ', "sow(", "print("),
    *("seed=", "true", "\\u", "```tool_code"),
]  # fmt: skip
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)

noise = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=12).map("".join)
texts = noise.filter(lambda text: "\ud800" not in text)
scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(10**20), 10**20)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts
)
values = st.recursive(
    scalars, lambda v: st.lists(v, max_size=3) | st.dictionaries(texts, v, max_size=3), max_leaves=4
)
arguments = st.dictionaries(
    st.sampled_from(["a", "name", "arguments", "from", "año", "_x-1"]), values, max_size=3
)


def has_no_spelling(calls, dialect):
    """The tag dialects escape nothing, so some values cannot be written in them."""
    written = [value for each in calls for value in each["arguments"].values()]
    if dialect == "qwen_xml":
        return any(
            mark in str(value)
            for value in written
            for mark in ("<param", "</function>", "</param", "<![CDATA[", "\r")
        )
    return dialect == "minicpm_xml" and any("</param" in str(v) for v in written if not isinstance(v, str))


@pytest.mark.parametrize("dialect", DIALECTS)
@seeded
@given(
    st.lists(arguments, min_size=1, max_size=3),
    st.sampled_from(["", "Sure.\n", "<think>[f(a=1)]</think>", "```\n"]),
)
def test_rendered_calls_come_back_with_their_ranges(dialect, each, before):
    calls = [call(f"pkg.tool_{place}", **given) for place, given in enumerate(each)]
    calls = [one for one in calls if not has_no_spelling([one], dialect)] or [call("pkg.tool_0")]
    tools = [tool(one["name"]) for one in calls]
    for offered, one in zip(tools, calls, strict=True):
        offered["parameters"]["properties"] = {k: {"type": type_name(v)} for k, v in one["arguments"].items()}
    text = before + render(calls, dialect) + "\n```" * before.startswith("`")
    parsed = parse(text, tools)
    assert json.dumps(parsed.plain()) == json.dumps(calls)  # as text, so that True is not 1
    assert grade(text, item(*calls, tools=tools)).mode == "valid"
    assert violations(parsed.calls, tools) == []
    at = len(before)
    for found in parsed.calls:
        assert text[slice(*found.name_range)] == found.name
        bounds = [at, found.range[0], *found.name_range]
        for key, value in found.arguments.items():
            start, end = found.value_ranges[key]
            assert text[slice(*found.key_ranges[key])] == key
            if not isinstance(value, str):
                assert whole_literal(text[start:end]).value == value
            elif "xml" in dialect:
                assert text[start:end].replace("]]><![CDATA[", "") == value
            else:
                assert whole_literal(text[start - 1 : end + 1]).value == value
            bounds += [*found.key_ranges[key], start, end]
        at = found.range[1]
        assert [*bounds, at] == sorted([*bounds, at])


@seeded
@given(values, st.booleans())
def test_literals_read_as_the_standard_library_wrote_them(value, only_ascii):
    for text in (json.dumps(value, ensure_ascii=only_ascii, indent=1), repr(value), ascii(value)):
        assert repr(whole_literal(text).value) == repr(value)


@settings(seeded, max_examples=400)
@given(st.sampled_from(DIALECTS), st.integers(0, 150), st.integers(0, 10), noise)
def test_damaged_calls_get_a_label_that_can_be_stored(dialect, at, cut, inserted):
    gold = [call("sow", seed="leek", rows=[1, {"a": None}]), call("water", litres=3)]
    whole = render(gold, dialect)
    for text in (whole[:at] + inserted + whole[at + cut :], inserted, whole[:at]):
        label = grade(text, item(*gold))
        assert label.mode in MODES
        assert label.reason.isprintable()
        json.dumps(label.model_dump(), allow_nan=False)
        for found in parse(text, TOOLS).calls:
            assert all(0 <= a <= b <= len(text) for a, b in [found.range, *found.value_ranges.values()])


@pytest.mark.parametrize(
    "unit", ['{"a": ', '{"a": [1, ', "<tool_call>['", "[sow(a=[", '{"a": "', "\nsow(a=1), ", '{"a": 1}, ']
)
def test_text_is_not_read_over_and_over(unit, monkeypatch):
    """Counts characters, not seconds: how far each attempt to read a value got."""
    value, read = Reader.value, []

    def counted(self, at, depth=0):
        try:
            node = value(self, at, depth)
        except Exception as error:
            read.append((error.at - at) * (depth == 0))
            raise
        read.append((node.end - at) * (depth == 0))
        return node

    monkeypatch.setattr(Reader, "value", counted)
    text = unit * 2000 + "sow(!"
    parse(text, TOOLS)
    assert read
    assert sum(read) <= 6 * len(text)


@pytest.mark.parametrize(
    ("template", "dialect"),
    [
        ("llama3_2", "llama_json"),
        ("qwen3", "tool_call"),
        ("qwen3_5_nothink", "qwen_xml"),
        ("minicpm5", "minicpm_xml"),
        ("mistral_medium_3_5", "mistral_args"),
    ],
)
def test_render_writes_what_the_familys_own_template_writes(template, dialect):
    source = Path(find_spec("trl").origin).parent / "chat_templates" / f"{template}.jinja"
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
    made = call("sow", seed="a < é\nb", depth=-1.5, rows=[True, "x"], plan={"k": None})
    messages = [
        {"role": "user", "content": "Sow."},
        {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": made}]},
    ]
    chat = jinja.from_string(source.read_text(encoding="utf-8")).render(
        messages=messages, bos_token="", eos_token=""
    )
    assert render([made], dialect) in chat
    assert parse(chat.partition("Sow.")[2], TOOLS).plain() == [made]
