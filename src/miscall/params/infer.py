"""Settings of the bootstrap, and the comparisons that are fixed before any result is seen."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from miscall.params import Section

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")]  # it names a file


class InferParams(Section):
    key = "infer"

    draws: int = Field(ge=100, le=100_000)
    unit: Literal["tool", "item"]
    seed: NonNegativeInt
    level: float = Field(gt=0, lt=1)
    power_floor: PositiveInt
    frontier: list[Name]
    contrasts: dict[Name, list[tuple[Name, Name]]]

    @model_validator(mode="after")
    def _contrasts_are_distinct(self) -> Self:
        seen = set()
        for first, second in (pair for family in self.contrasts.values() for pair in family):
            if first == second or frozenset((first, second)) in seen:
                raise ValueError(f"contrasts: [{first}, {second}]: list each pair of two detectors only once")
            seen.add(frozenset((first, second)))
        return self
