"""Settings of the report. None changes a number."""

from pydantic import PositiveInt

from miscall.params import Section


class ReportParams(Section):
    key = "report"

    beside_frontier: list[str]
    developed_on: dict[str, list[str]]
    longest_message: PositiveInt
