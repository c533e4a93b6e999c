"""What a guard is fitted for, unless `miscall fit` or the grid says otherwise."""

from typing import Literal

from pydantic import Field

from miscall.params import Section


class GuardParams(Section):
    key = "guard"

    tier: Literal["floor", "logits", "attention", "residual"]
    false_alarms: float = Field(gt=0, lt=1)
