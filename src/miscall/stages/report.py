"""The results of a grid -> reports/GRID/: Markdown, LaTeX, figures and one HTML page."""

import json

from miscall.errors import MiscallError
from miscall.files import written_whole
from miscall.guard.card import Card, card_file
from miscall.params.grid import DriftSpec, GridParams, GuardSpec, TransferSpec
from miscall.protocol.paired import Drift
from miscall.report import latex, markdown, page
from miscall.report.browser import browser_data
from miscall.report.document import Figure, leaves
from miscall.report.drawing import png_and_pdf
from miscall.report.readme import headline_file
from miscall.report.runs import Grid, plan_of_runs
from miscall.report.sections import all_sections, frontier
from miscall.study import Study

_GENERATED = ("figures/*.png", "figures/*.pdf", "latex/tables/*.tex")


def run(study: Study, name: str) -> None:
    plan = study.params(GridParams)
    if name != plan.name:
        raise MiscallError(f"{study.params_file}: the grid is named {plan.name}, not {name}")
    write(Grid(study, plan))


def _guards_of(study: Study, tags: list[str]) -> dict[str, GuardSpec]:
    folders = sorted(path for path in study.root.glob("guards/*") if card_file(path).exists())
    fitted_on = {folder.name: [run.tag for run in Card.load(card_file(folder)).runs] for folder in folders}
    return {name: GuardSpec(run=runs[0]) for name, runs in fitted_on.items() if set(runs) <= set(tags)}


def of_runs(study: Study, tags: list[str], name: str | None = None) -> None:
    """Reports on runs outside any grid, with whatever the other commands have made of them."""
    plan = plan_of_runs(study, name or tags[0], tags)
    pairs = [(a, b) for a in tags for b in tags if a != b]
    transfers = {f"{a}_to_{b}": TransferSpec(train=a, test=b) for a, b in pairs}
    drifts = {f"{a}_vs_{b}": DriftSpec(run=a, rerun=b) for a, b in pairs}
    found = {
        "controls": [tag for tag in plan.runs if study.run_file(tag, "controls.json").exists()],
        "multiturn": [tag for tag in plan.runs if study.run_file(tag, "multiturn.json").exists()],
        "transfers": {
            key: pair for key, pair in transfers.items() if (study.root / "data" / "transfers" / key).exists()
        },
        "drifts": {key: pair for key, pair in drifts.items() if Drift.path(study.root, key).exists()},
        "guards": _guards_of(study, tags),
    }
    write(Grid(study, plan.model_copy(update=found)))


def write(grid: Grid) -> None:
    """Everything is made before anything is written, so a fault leaves the last report as it was."""
    title, items, sections = f"miscall results: {grid.plan.name}", browser_data(grid), all_sections(grid)
    blocks = (block for section in sections for block in leaves(section.blocks))
    figures = {block.name: png_and_pdf(block) for block in blocks if isinstance(block, Figure)}
    headline = headline_file(frontier.auc_table(grid), frontier.figure(grid))
    texts = {
        "RESULTS.md": markdown.document(title, sections),
        "index.html": page.document(
            title, sections, {name: png for name, (png, _) in figures.items()}, items
        ),
        "headline.json": json.dumps(headline, indent=2, ensure_ascii=False) + "\n",
        **{f"latex/{name}": text for name, text in latex.files(title, sections).items()},
    }
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    for name, (png, pdf) in figures.items():
        files |= {f"figures/{name}.png": png, f"figures/{name}.pdf": pdf}
    grid.study.check_params_unchanged()

    folder = grid.study.reports(grid.plan.name)
    for name, content in files.items():
        with written_whole(folder / name) as scratch:
            scratch.write_bytes(content)
    for path in (path for pattern in _GENERATED for path in folder.glob(pattern)):
        if path.relative_to(folder).as_posix() not in files:
            path.unlink()
