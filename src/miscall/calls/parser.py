"""Finds the calls in a model's output, in whichever dialect. Knows the tools, and no gold.

The text is read once, left to right. Whatever a call holds, a closing tag or another call, is skipped
with it. After a marker such as <tool_call> a call is due; elsewhere, only what is call-shaped counts.
"""

import re
from functools import cached_property

from miscall.calls.json_calls import call_of, looks_like_json_call, read_json_calls
from miscall.calls.literals import Reader, Unreadable, skip_space
from miscall.calls.output import Call, Parsed, Tools
from miscall.calls.python_calls import KEYWORD, NAME, OPENING, has_literal_arguments, read_python_calls
from miscall.calls.schema import parameters_by_tool
from miscall.calls.xml_calls import FUNCTION, read_xml_call

Found = tuple[list[Call], int]  # calls, and where reading goes on

_MARKER = (
    r"<\|?(?:tool_calls?|tool_call_start|TOOLCALL|function_?call|python_tag)\|?>"
    r"|\[TOOL_CALLS\]|```tool_(?:code|calls?)\b"
)
_START = re.compile(
    rf"""(?:(?=[<\[{{`\n:])|(?<![^>\]]))(?:  # a quick test first: most characters start nothing
        (?P<thinking><think(?:ing)?>|\[THINK\])
      | (?P<thought></think(?:ing)?>|\[/THINK\])
      | (?P<marker>{_MARKER})
      | (?P<xml>{FUNCTION})
      | (?P<json>(?:\[\s*+)?\{{(?=\s*+["']))
      | (?<![\w\\])(?P<python_list>\[)\s*+(?={NAME}\()
      | (?:\A|[\n:]|(?<=think>)|(?<=THINK\]))[ \t`]*+(?P<python_line>(?={NAME}\())
    )""",
    re.VERBOSE,
)
_END_OF_THINKING = re.compile(r"</think(?:ing)?>|\[/THINK\]")
_AFTER_MARKER = re.compile(rf"(?:\s++|{_MARKER}|```(?:json|python|xml)?)*+")
_XML = re.compile(FUNCTION)
_PYTHON = re.compile(rf"(?:\[\s*+)?{NAME}\(")
_NAME_THEN_OBJECT = re.compile(r"([^\s\[\]{}<>`]++)(?:\[CALL_ID\]\w*+)?(?:\[ARGS\]|\s*+(?=\{))")
_END_OF_LINE = re.compile(r"[ \t`;,.]*+(?:[\r\n<#]|\Z)")
_DEFINED = re.compile(rf"\bdef ({NAME})")

# After a failure, reading goes on just past the place where it began, to find the calls that follow or lie
# inside. Once failures have covered the text this many times it goes on from their end, so time stays linear.
_REREADS = 4


class _Scan:
    def __init__(self, text: str, tools: Tools) -> None:
        self.text, self.schemas = text, parameters_by_tool(tools)
        self.calls: list[Call] = []
        self.problem: str | None = None
        self.answer_start = skip_space(text, 0)

    def run(self) -> Parsed:
        text, at, reread = self.text, 0, 0
        while start := _START.search(text, at):
            kind = start.lastgroup or ""
            try:
                calls, at = getattr(self, kind)(start)
                self.calls += calls
            except Unreadable as error:
                begin = start.start(kind)
                if self.problem is None and self.was_meant_as_call(kind, begin, error.at):
                    self.problem = error.problem
                reread += error.at - begin
                at = begin + 1 if reread <= _REREADS * len(text) else max(error.at, begin + 1)
        return Parsed(self.calls, self.problem)

    def was_meant_as_call(self, kind: str, begin: int, end: int) -> bool:
        if kind == "json":
            fragment = re.split(_MARKER, self.text[begin : end + 40], maxsplit=1)[0]
            return looks_like_json_call(fragment, self.schemas)
        if kind in ("marker", "xml"):
            return True
        inside = skip_space(self.text, begin + 1) if kind == "python_list" else begin
        opening = OPENING.match(self.text, inside)
        assert opening
        offered, keyword = opening[2] in self.schemas, bool(KEYWORD.match(self.text, opening.end()))
        if kind == "python_list":
            return offered or (keyword and begin == self.answer_start)
        return offered and (keyword or has_literal_arguments(self.text, opening.end()))

    def thinking(self, start: re.Match[str]) -> Found:
        close = _END_OF_THINKING.search(self.text, start.end())
        end = close.end() if close else len(self.text)
        if start.start() == self.answer_start:
            self.answer_start = skip_space(self.text, end)
        return [], end

    def thought(self, start: re.Match[str]) -> Found:
        """A block that the prompt opened: all that came before was thinking."""
        self.calls, self.problem = [], None
        self.answer_start = skip_space(self.text, start.end())
        return [], start.end()

    def marker(self, start: re.Match[str]) -> Found:
        text = self.text
        if text[start.start() - 1 : start.start()] == "`" == text[start.end() : start.end() + 1]:
            return [], start.end()  # prose about the `<tool_call>` tag
        at = _AFTER_MARKER.match(text, start.end()).end()  # type: ignore[union-attr]
        if _XML.match(text, at):
            return read_xml_call(text, at, self.schemas)
        if _PYTHON.match(text, at):
            return read_python_calls(text, at)
        reader = Reader(text, quoted_objects=start[0] == "<functioncall>")
        if name := _NAME_THEN_OBJECT.match(text, at):
            node = reader.value(name.end())
            return [call_of(text, name[1], name.span(1), node, (at, node.end))], node.end
        return read_json_calls(reader, at, self.schemas, marked=True)

    def xml(self, start: re.Match[str]) -> Found:
        return read_xml_call(self.text, start.start(), self.schemas)

    def json(self, start: re.Match[str]) -> Found:
        return read_json_calls(Reader(self.text), start.start(), self.schemas, marked=False)

    def python_list(self, start: re.Match[str]) -> Found:
        calls, end = read_python_calls(self.text, start.start())
        is_call = start.start() == self.answer_start or any(
            call.arguments or call.name in self.schemas for call in calls
        )
        return calls if is_call else [], end

    def python_line(self, start: re.Match[str]) -> Found:
        """Without brackets, a call has its line to itself, and names a tool or opens the answer."""
        opening = OPENING.match(self.text, start.end())
        assert opening
        name, opens_answer = opening[2], start.end() == self.answer_start
        if not (name in self.schemas or opens_answer) or name in self.defined:
            return [], opening.end()
        calls, end = read_python_calls(self.text, start.end())
        return calls if _END_OF_LINE.match(self.text, end) else [], end

    @cached_property
    def defined(self) -> set[str]:
        """An answer that writes its own function, and then uses it, calls no tool."""
        return set(_DEFINED.findall(self.text))


def parse(text: str, tools: Tools) -> Parsed:
    return _Scan(text, tools).run()
