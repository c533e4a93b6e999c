"""first version"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from miscall.calls.schema import parameters_by_tool, part
from miscall.detectors.fused.grounding import Source, as_text, conversation_text, found_share, numbers
from miscall.detectors.view import View, tokens_in

KINDS = ("name", "value", "omission", "stop")
CUES = dict.fromkeys(KINDS, 0.0) | {"doubt": 0.5, "new_number": 0.5}


class Decision(NamedTuple):
    kind: str
    call: int
    argument: str


def decisions(item: View) -> Iterator[tuple[Decision, dict[str, float]]]:
    said, schemas = Source(conversation_text(item.messages)), parameters_by_tool(item.tools)

    def doubt(span: tuple[int, int]) -> float:
        if "logprob" not in item.arrays:
            return 0
        return np.log(1e-6 - item["logprob"][tokens_in(item.char_range, [span])].sum()) / 2

    for place, call in enumerate(item.parsed.calls):
        yield Decision("name", place, ""), {"doubt": doubt(call.name_range)}
        for key, value in call.arguments.items():
            new = 1 - found_share(numbers(as_text(value)), said.implied)
            yield Decision("value", place, key), {"doubt": doubt(call.value_ranges[key]), "new_number": new}
        for key in part(schemas.get(call.name, {}), "properties"):
            if key not in call.arguments:
                yield Decision("omission", place, key), {}
    yield Decision("stop", -1, ""), {}
