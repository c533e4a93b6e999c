"""How much work the controls do."""

from typing import Annotated

from pydantic import Field, PositiveInt

from miscall.params import Section


class ControlParams(Section):
    key = "controls"

    seeds: PositiveInt
    label_shares: list[Annotated[float, Field(gt=0, le=1)]]
    label_detectors: list[str]
