"""The detector table and the report's path, for the end of a run. Draws nothing, so it is quick."""

import textwrap
from pathlib import Path

from miscall.protocol.paired import HEADLINE
from miscall.report.cells import printable
from miscall.report.document import Table
from miscall.report.panel import detector_table
from miscall.report.runs import Grid, plan_of_runs
from miscall.study import Study

WIDTH = 110
MOST_WHOLE_TABLES = 2


def plain(table: Table) -> str:
    rows = [[printable(cell) for cell in row] for row in (table.header, *(row for _, row in table.lines()))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    sides = "<" * table.labels + ">" * (len(widths) - table.labels)
    lines = [
        "  ".join(f"{c:{side}{w}}" for c, side, w in zip(row, sides, widths, strict=True)) for row in rows
    ]
    caption, *notes = (textwrap.fill(printable(text), WIDTH) for text in (table.caption, *table.notes))
    return "\n".join([caption, "", *(line.rstrip() for line in lines), *[""] * bool(notes), *notes])


def _frontier(grid: Grid) -> Table:
    rows = [
        [run.label, name + run.mark(name), run.auc(name)]
        for run in grid.runs.values()
        for name in [*filter(None, [run.headline.strongest_floor]), *grid.featured]
    ]
    caption = f"The strongest floor and the frontier on {HEADLINE}. The report has every detector."
    header = ["run", "detector", f"AUC [{grid.interval}]"]
    return Table("frontier", caption, header, rows, labels=2, grouped=True, notes=grid.footnotes(rows))


def detector_tables(study: Study, tags: list[str]) -> str:
    grid = Grid(study, plan_of_runs(study, tags[0], tags))
    whole = len(tags) <= MOST_WHOLE_TABLES
    tables = [detector_table(grid, run) for run in grid.runs.values()] if whole else [_frontier(grid)]
    return "\n\n".join(map(plain, tables))


def summary(study: Study, folder: Path, tags: list[str]) -> str:
    tables = detector_tables(study, tags)
    if not (folder / "RESULTS.md").exists():
        return f"{tables}\n\nThere is no report in {folder} yet; `miscall report` writes it."
    return f"{tables}\n\nReport: {folder / 'RESULTS.md'}\nWith every item: {folder / 'index.html'}"
