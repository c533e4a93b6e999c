"""Which detectors run, and how the items are split."""

from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field, PositiveInt

from miscall.calls.labels import Population
from miscall.params import Section

T = TypeVar("T")


def _distinct(values: list[T]) -> list[T]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


Distinct = Annotated[list[T], Field(min_length=1), AfterValidator(_distinct)]


class EvaluateParams(Section):
    key = "evaluate"

    detectors: Distinct[str] | Literal["all"]
    folds: int = Field(ge=2)
    seeds: Distinct[Annotated[int, Field(ge=0, lt=2**32)]]
    validation_share: float = Field(gt=0, lt=1)
    train_on: Population
    false_alarms: float = Field(gt=0, lt=1)
    min_mode_items: PositiveInt
