"""Whether the controls, transfers and the like were fitted from the same things as their runs' scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from miscall.protocol.paired import Drift
from miscall.protocol.results import Basis, Controls, Fitted, MultiTurn, Results, Transfer
from miscall.report.runs import Grid


class Planned(NamedTuple):
    kind: str  # a field of the grid
    name: str
    path: Path
    model: type[Fitted]
    tags: list[str]
    command: str  # that makes it


def _planned(grid: Grid) -> Iterator[Planned]:
    study, plan = grid.study, grid.plan
    for kind, model in (("controls", Controls), ("multiturn", MultiTurn)):
        for tag in getattr(plan, kind):
            yield Planned(kind, tag, study.run_file(tag, f"{kind}.json"), model, [tag], f"{kind} --tag {tag}")
    for name, pair in plan.transfers.items():
        path = Transfer.folder(study.root, name) / "results.json"
        command = f"transfer --train-tag {pair.train} --test-tag {pair.test} --name {name}"
        yield Planned("transfers", name, path, Results, [pair.train, pair.test], command)
    for name, twins in plan.drifts.items():
        tags, command = [twins.run, twins.rerun], f"drift {twins.run} {twins.rerun} --name {name}"
        yield Planned("drifts", name, Drift.path(study.root, name), Drift, tags, command)


def _is_current(grid: Grid, result: Planned) -> bool:
    basis = result.model.load(result.path).basis
    if basis is None or list(basis.runs) != list(dict.fromkeys(result.tags)):  # the order is the direction
        return False
    return all(
        grid.runs[tag].results.basis == Basis(runs={tag: digest}, settings=basis.settings)
        for tag, digest in basis.runs.items()
    )


def stale_results(grid: Grid) -> dict[tuple[str, str], str]:
    """(kind, name) -> what is wrong with it, and the remedy."""
    stale = {}
    for result in _planned(grid):
        if not result.path.exists():
            fault = "does not exist"
        elif not _is_current(grid, result):
            fault = (
                f"is of other labels, features or parameters than the scores of {' and '.join(result.tags)}"
            )
        else:
            continue
        stale[result.kind, result.name] = f"{result.path} {fault}; run `miscall {result.command}`"
    return stale
