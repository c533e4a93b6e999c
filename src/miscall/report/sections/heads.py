"""Where in the attention the signal sits."""

from functools import partial

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from miscall.protocol.results import HeadMap
from miscall.report.document import Block, Figure, Section
from miscall.report.forest import CHANCE
from miscall.report.runs import Grid, Run

ORDER = 50
LEAST_REACH = 0.2  # of the colour scale about chance, so that noise stays pale
MOST_LAYER_LABELS = 10


def section(grid: Grid) -> Section | None:
    introduction = (
        "Each cell is the AUC of one statistic of one head, with nothing fitted. Red means that high values "
        "mark wrong calls, and blue that low values do. The maps describe the run and choose nothing: among "
        "hundreds of cells some are far from 0.5 by chance, and a statistic that tracks the output's length "
        "shows here too."
    )
    parts = grid.per_run(_blocks)
    return Section("Layers and heads", [introduction, *parts]) if parts else None


def _blocks(run: Run) -> list[Block]:
    head_map = run.results.head_map
    if head_map is None or not head_map.layers or not head_map.auc:
        return []
    caption = f"{run.label}: each head's own AUC on {run.results.trained_on}, by statistic."
    return [Figure(f"heads-{run.tag}", caption, partial(_draw, head_map), 2.7)]


def _draw(head_map: HeadMap, canvas: Canvas) -> None:
    maps = {name: np.array(cells, float) for name, cells in head_map.auc.items()}  # [layer, head]
    reach = max(LEAST_REACH, np.nan_to_num(np.abs(np.array(list(maps.values())) - CHANCE)).max())
    panels = canvas.subplots(1, len(maps), sharey=True, squeeze=False)[0]
    for axes, (name, cells) in zip(panels, maps.items(), strict=True):
        scale = Normalize(CHANCE - reach, CHANCE + reach)
        image = axes.imshow(cells, "RdBu_r", scale, origin="lower", aspect="auto", interpolation="none")
        axes.set(title=name.replace("_", " "), xlabel="head")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.spines[:].set_visible(True)
    labelled = range(0, len(head_map.layers), -(-len(head_map.layers) // MOST_LAYER_LABELS))
    panels[0].set_yticks(labelled, [str(head_map.layers[row]) for row in labelled])
    panels[0].set_ylabel("layer")
    canvas.colorbar(image, ax=panels, label="AUC", aspect=25, pad=0.015)
