"""What `dvc repro` runs: named runs, and the transfers and guards made from them."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from miscall.params import Checked, Section
from miscall.params.run import RunSpec
from miscall.study import checked_name

Name = Annotated[str, AfterValidator(checked_name)]


class TransferSpec(Checked):
    train: Name
    test: Name


class DriftSpec(Checked):
    run: Name
    rerun: Name


class GuardSpec(Checked):
    run: Name
    tier: Literal["floor", "logits", "attention", "residual"] | None = None
    false_alarms: float | None = Field(default=None, gt=0, lt=1)


class GridParams(Section):
    key = "grid"

    name: Name
    runs: dict[Name, RunSpec] = Field(min_length=1)
    transfers: dict[Name, TransferSpec]
    controls: list[Name]
    multiturn: list[Name]
    drifts: dict[Name, DriftSpec]
    guards: dict[Name, GuardSpec]

    @model_validator(mode="after")
    def _names_its_own_runs(self) -> Self:
        named = {
            "transfers": [tag for pair in self.transfers.values() for tag in (pair.train, pair.test)],
            "controls": self.controls,
            "multiturn": self.multiturn,
            "drifts": [tag for pair in self.drifts.values() for tag in (pair.run, pair.rerun)],
            "guards": [guard.run for guard in self.guards.values()],
        }
        for key, tags in named.items():
            for tag in tags:
                if tag not in self.runs:
                    raise ValueError(f"{key} names {tag}, which is not one of the grid's runs")
        return self
