"""Which detectors run, and how the items are split."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PositiveInt, field_validator

from miscall.calls.labels import Population
from miscall.params import Section


def _distinct(values: list[int]) -> list[int]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


class EvaluateParams(Section):
    key = "evaluate"

    detectors: list[str] | Literal["all"]
    folds: int = Field(ge=2)
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1), AfterValidator(_distinct)
    ]
    validation_share: float = Field(gt=0, lt=1)
    train_on: Population
    false_alarms: float = Field(gt=0, lt=1)
    min_mode_items: PositiveInt

    @field_validator("detectors", mode="before")
    @classmethod
    def _all_or_names(cls, value: Any) -> Any:
        names = isinstance(value, list) and value and all(isinstance(name, str) for name in value)
        if not names and value != "all":
            raise ValueError("expected `all`, or a list of names such as [surface, per_head]")
        return value
