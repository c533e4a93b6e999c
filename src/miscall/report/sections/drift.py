"""How far a second extraction of the same items is from the first."""

from miscall.errors import MiscallError
from miscall.protocol.paired import Drift, headline_auc
from miscall.report.cells import number, percent
from miscall.report.document import Numbers, Part, Section
from miscall.report.drift import drift_tables
from miscall.report.runs import MOST_OPEN_RUNS, Grid

ORDER = 100


def section(grid: Grid) -> Section | None:
    parts = []
    numbers: Numbers = {}
    for name, pair in grid.plan.drifts.items():
        path = Drift.path(grid.study.root, name)
        drift = Drift.load(path)
        before, after = grid.runs[pair.run].results, grid.runs[pair.rerun].results
        now = [(headline_auc(before, key), headline_auc(after, key)) for key in drift.auc]
        if now != [(auc.run, auc.rerun) for auc in drift.auc.values()]:
            raise MiscallError(f"{path} is older than its runs; run `miscall drift {pair.run} {pair.rerun}`")
        title = f"{drift.run} against {drift.rerun}"
        parts.append(Part(title, drift_tables(name, drift), closed=len(grid.plan.drifts) > MOST_OPEN_RUNS))
        changes = [abs(auc.change) for auc in drift.auc.values() if auc.change is not None]
        numbers |= {
            ("drift", name, "equal_texts"): percent(drift.equal_texts),
            ("drift", name, "equal_labels"): percent(drift.equal_labels),
            ("drift", name, "largest_auc_change"): number(max(changes, default=None)),
        }
    return Section("Drift", parts, numbers) if parts else None
