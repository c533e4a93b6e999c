"""A grid's result files, as sections see them. It walks the grid, so a removed run never shows."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import RootModel

from miscall.errors import MiscallError
from miscall.files import file_sha256, read_json, validated
from miscall.params.grid import GridParams
from miscall.params.report import ReportParams
from miscall.params.run import RunSpec
from miscall.protocol.paired import HEADLINE, Paired
from miscall.protocol.results import Results
from miscall.protocol.scores import Scores
from miscall.report.cells import DAGGER, DEVELOPMENT, OFF, with_interval
from miscall.report.document import Block, Part
from miscall.store import TIERS, open_features
from miscall.study import Study

MOST_OPEN_RUNS = 2


def stored_spec(study: Study, tag: str) -> RunSpec:
    path = study.run_file(tag, "spec.json")
    if not path.exists():
        raise MiscallError(f"there is no run named {tag} here; make it with `miscall run` or `dvc repro`")
    return validated(RunSpec, read_json(path), str(path))


def plan_of_runs(study: Study, name: str, tags: list[str]) -> GridParams:
    """A grid of runs that were made outside any grid."""
    runs = {tag: stored_spec(study, tag) for tag in tags}
    return GridParams(name=name, runs=runs, transfers={}, controls=[], multiturn=[], drifts={}, guards={})


def folder_of_runs(study: Study, name: str) -> Path:
    """reports/NAME/, unless a grid or a preset has that name. No grid's name holds a dot."""
    presets = validated(
        RootModel[dict[str, GridParams]], study.raw_params("presets"), f"{study.params_file}, presets"
    )
    grids = [study.params(GridParams), *presets.root.values()]
    taken = name.lower() in {grid.name.lower() for grid in grids}  # some file systems ignore case
    return study.reports(name).with_suffix(".run" * taken)


class Run:
    def __init__(self, study: Study, tag: str, params: ReportParams) -> None:
        self.study, self.tag, self.params, self.spec = study, tag, params, stored_spec(study, tag)
        paired_file, scores_file = study.run_file(tag, "paired.json"), study.run_file(tag, "scores.npz")
        if not paired_file.exists() or not scores_file.exists():
            raise MiscallError(f"the run {tag} has no intervals yet; run `miscall infer --tag {tag}` first")
        self.paired, self.results = (
            Paired.load(paired_file),
            Results.load(study.run_file(tag, "results.json")),
        )
        if self.paired.scores_sha256 != file_sha256(scores_file):
            raise MiscallError(f"{paired_file} is older than the scores; run `miscall infer --tag {tag}`")
        self.headline = self.paired.populations[HEADLINE]
        self.label = tag + DAGGER * self.headline.underpowered
        estimates = (
            estimate for found in self.paired.populations.values() for estimate in found.auc.values()
        )
        self.has_auc = any(estimate.value is not None for estimate in estimates)
        by_tier = sorted(self.results.detectors.items(), key=lambda pair: TIERS.index(pair[1].tier))
        self.detectors = dict(by_tier)

    @cached_property
    def scores(self) -> Scores:
        return Scores.load(self.study.run_file(self.tag, "scores.npz"))

    @cached_property
    def about(self) -> dict[str, Any]:
        with open_features(self.study.features(self.tag)) as features:
            return dict(features.about)

    def listed(self, detectors: list[str]) -> str:
        return "every detector" if len(detectors) == len(self.detectors) > 1 else ", ".join(detectors)

    def mark(self, *detectors: str) -> str:
        """The sign of a development figure, if one of these detectors was designed on this benchmark."""
        developed = (self.params.developed_on.get(name, []) for name in detectors if name in self.detectors)
        return DEVELOPMENT * any(self.spec.benchmark in benchmarks for benchmarks in developed)

    def auc(self, detector: str, population: str = HEADLINE) -> str:
        estimate = self.paired.populations[population].auc.get(detector)
        return OFF if estimate is None else with_interval(estimate)

    def value(self, detector: str) -> float | None:
        return self.headline.auc[detector].value if detector in self.headline.auc else None


class Grid:
    def __init__(self, study: Study, plan: GridParams) -> None:
        self.study, self.plan, self.params = study, plan, study.params(ReportParams)
        self.runs = {tag: Run(study, tag, self.params) for tag in plan.runs}
        first, *others = self.runs.values()
        self.settings = first.paired.settings
        for run in others:
            if run.paired.settings != self.settings:
                raise MiscallError(
                    f"{first.tag} and {run.tag} have intervals from different `infer` parameters; "
                    "run `miscall infer` on both"
                )
        self.detectors = {name: d.tier for run in self.runs.values() for name, d in run.detectors.items()}
        self.detectors = dict(sorted(self.detectors.items(), key=lambda pair: TIERS.index(pair[1])))
        beside = [name for name in self.params.beside_frontier if name in self.detectors]
        self.featured = list(dict.fromkeys([*self.settings.frontier, *beside]))
        self.interval = f"{self.settings.level * 100:g}% interval"
        # What means and counts over runs are made of. A re-extraction would count its run twice.
        reruns = {drift.rerun for drift in plan.drifts.values()}
        self.pooled = [r for r in self.runs.values() if not r.headline.underpowered and r.tag not in reruns]

    def per_run(
        self, blocks_of: Callable[[Run], Sequence[Block]], tags: Iterable[str] | None = None
    ) -> list[Block]:
        runs = [self.runs[tag] for tag in (self.runs if tags is None else tags)]
        parts = (Part(run.label, blocks_of(run), closed=len(runs) > MOST_OPEN_RUNS) for run in runs)
        if len(self.runs) == 1:
            return [block for part in parts for block in part.blocks]
        return [part for part in parts if part.blocks]

    def footnotes(self, *shown: Any) -> list[str]:
        """What the marks mean, for those that appear anywhere in `shown`."""
        meanings = {
            DAGGER: f"Fewer than {self.settings.power_floor} items in the smaller class: too few to rank "
            "detectors, and left out of every mean and count.",
            DEVELOPMENT: "A development figure: the detector was designed on this benchmark.",
        }
        return [f"{mark} {meaning}" for mark, meaning in meanings.items() if mark in str(shown)]
