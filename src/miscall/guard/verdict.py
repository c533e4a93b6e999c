"""What a guard says of one output."""

from dataclasses import asdict, dataclass
from typing import Any

from miscall.calls.output import Parsed, Tools


@dataclass(frozen=True)
class Verdict:
    """The risks share out `p_wrong`: the chance that none of them comes true is 1 - p_wrong.

    Each list of risks has one entry per call. All risks are None if the output was not scored.
    """

    p_wrong: float | None  # None if the output holds no call
    flagged: bool
    reason: str
    calls: list[dict[str, Any]]  # the readable ones, as name and arguments
    text: str
    truncated: bool  # the token budget ran out
    argument_risks: list[dict[str, float]] | None = None  # that an argument is wrong or unwanted
    omission_risks: list[dict[str, float]] | None = None  # that a parameter left out was needed
    name_risks: list[float] | None = None  # that the tool should not be called
    stop_risk: float | None = None  # that a further call is missing

    @property
    def riskiest_argument(self) -> tuple[int, str] | None:
        """The place of its call, and its name."""
        risks = {
            (call, name): risk
            for call, arguments in enumerate(self.argument_risks or [])
            for name, risk in arguments.items()
        }
        return max(risks, key=risks.__getitem__, default=None)

    def plain(self) -> dict[str, Any]:
        return asdict(self)


def outright(parsed: Parsed, tools: Tools, text: str, truncated: bool) -> Verdict | None:
    """The verdict on an output that needs no score."""
    calls, offered = [call.plain() for call in parsed.calls], {tool["name"] for tool in tools}
    if not parsed.attempted:
        reason = "the output " + "was cut off and " * truncated + "holds no call, so it has no probability"
        return Verdict(None, False, reason, [], text, truncated)
    if parsed.unreadable:
        return Verdict(1.0, True, f"a call cannot be read: {parsed.problem}", calls, text, truncated)
    for call in parsed.calls:
        if call.name not in offered:
            return Verdict(1.0, True, f"no tool named {call.name!r} was offered", calls, text, truncated)
    return None
