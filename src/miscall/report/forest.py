"""Estimates with their intervals, a row each."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from miscall.protocol.paired import Estimate
from miscall.report.cells import MISSING
from miscall.report.drawing import GREY, TIER_COLOURS

CHANCE = 0.5
ROW_INCHES = 0.155


class Row(NamedTuple):
    label: str
    estimate: Estimate | None
    colour: str
    hollow: bool = False  # under the power floor
    mark: str = ""  # set beside the point


def draw_rows(axes: Axes, rows: Sequence[Row]) -> None:
    for place, (_, estimate, colour, hollow, mark) in enumerate(rows):
        if estimate is None or estimate.value is None:
            axes.text(
                0.02, place, MISSING, transform=axes.get_yaxis_transform(), va="center", color=GREY, size=7
            )
            continue
        if estimate.lo is not None and estimate.hi is not None:
            axes.plot([estimate.lo, estimate.hi], [place, place], color=colour)
        axes.plot(estimate.value, place, "o", color=colour, mfc="white" if hollow else colour, clip_on=False)
        if mark:
            axes.annotate(mark, (estimate.value, place), (2, 1.5), textcoords="offset points", size=7)
    axes.axvline(CHANCE, color="black", linewidth=0.6, linestyle=":", zorder=1)
    axes.set_yticks(range(len(rows)), [row.label for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def draw_floor(axes: Axes, floor: Estimate) -> None:
    if floor.value is not None:
        axes.axvline(floor.value, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
    if floor.lo is not None and floor.hi is not None:
        axes.axvspan(floor.lo, floor.hi, color=GREY, alpha=0.1, linewidth=0, zorder=0)


def tier_keys(tiers: Iterable[str]) -> list[Line2D]:
    return [Line2D([], [], color=TIER_COLOURS[tier], marker="o", label=tier) for tier in dict.fromkeys(tiers)]


def auc_limits(rows: Sequence[Row]) -> tuple[float, float]:
    estimates = [row.estimate for row in rows if row.estimate]
    ends = [end for estimate in estimates for end in (estimate.lo, estimate.value) if end is not None]
    return max(0, min([CHANCE, *ends]) - 0.03), 1
