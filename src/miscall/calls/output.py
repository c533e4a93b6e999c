"""What the parser finds in a model's output. Every range indexes the characters of that output."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Range = tuple[int, int]  # start, end
Tools = Sequence[Mapping[str, Any]]  # bare: name, description, parameters as JSON Schema


class Call(NamedTuple):
    """Ranges of names, keys and string values leave out their quotes, so an empty string's range is empty."""

    name: str
    arguments: dict[str, Any]
    range: Range  # the call's own object, expression or element, without a wrapper such as <tool_call>
    name_range: Range
    key_ranges: dict[str, Range]
    value_ranges: dict[str, Range]
    json_in_python: bool = False  # a Python call that spells a constant as true, false or null

    def plain(self) -> dict[str, Any]:
        return {"name": self.name, "arguments": self.arguments}


class Parsed(NamedTuple):
    calls: list[Call]  # the readable ones, also when another one is not
    problem: str | None = None  # why something call-shaped cannot be read

    @property
    def unreadable(self) -> bool:
        return self.problem is not None

    @property
    def attempted(self) -> bool:
        return bool(self.calls) or self.unreadable

    def plain(self) -> list[dict[str, Any]] | None:
        """The calls as {name, arguments}, or None if any is unreadable."""
        return None if self.unreadable else [call.plain() for call in self.calls]
