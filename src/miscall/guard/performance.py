"""How verdicts compare with labels: alarms, calibration, and where the blame falls."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv

from miscall.calls.labels import Label
from miscall.guard.card import Bin, Performance, Share
from miscall.guard.verdict import Verdict
from miscall.protocol.auc import auc

BINS = 10
COVERAGES = 100


def share(hits: np.ndarray, tools: np.ndarray) -> Share:
    """Clopper and Pearson's interval, with the counts divided by the design effect of the tools."""
    count, items = int(hits.sum()), len(hits)
    if not items:
        return Share(count=0, of=0, lo=None, hi=None)
    residuals = hits - count / items
    by_tool = np.bincount(np.unique(tools, return_inverse=True)[1], residuals)
    effect = max(1, by_tool @ by_tool / (residuals @ residuals)) if 0 < count < items else 1
    yes, no = count / effect, (items - count) / effect
    lo, hi = betaincinv(yes, no + 1, 0.025) if yes else 0, betaincinv(yes + 1, no, 0.975) if no else 1
    return Share(count=count, of=items, lo=lo, hi=hi)


def reliability(chances: np.ndarray, wrong: np.ndarray, tools: np.ndarray) -> list[Bin]:
    """Bins of equal width; empty ones are left out."""
    place = np.minimum(chances * BINS, BINS - 1).astype(int)
    members = (place == index for index in np.unique(place))
    return [Bin(p_wrong=round(chances[m].mean(), 6), wrong=share(wrong[m], tools[m])) for m in members]


def calibration_error(bins: Sequence[Bin]) -> float | None:
    items = sum(one.wrong.of for one in bins)
    return sum(abs(one.p_wrong * one.wrong.of - one.wrong.count) for one in bins) / items if items else None


def risk_coverage(chances: np.ndarray, wrong: np.ndarray) -> list[tuple[float, float]]:
    """Calls are let through from the safest on. Equal chances go through together."""
    cuts = np.unique(np.quantile(chances, np.arange(1, COVERAGES + 1) / COVERAGES, method="lower"))
    passes = (chances <= cut for cut in cuts)
    return [(round(passed.mean(), 6), round(wrong[passed].mean(), 6)) for passed in passes]


def _blame(verdict: Verdict, label: Label) -> tuple[bool, float] | None:
    """Whether the riskiest argument is a wrong one, and how often a blind pick would be.

    None unless the output has both wrong and right arguments, since otherwise every pick does the same.
    """
    wrong = {
        (place, name)
        for place, call in enumerate(label.verdicts or [])
        for name in (*call.wrong_values, *call.extra_args)
    }
    arguments = sum(map(len, verdict.argument_risks or []))
    return (
        (verdict.riskiest_argument in wrong, len(wrong) / arguments) if 0 < len(wrong) < arguments else None
    )


def performance(verdicts: Sequence[Verdict], labels: Sequence[Label], tools: np.ndarray) -> Performance:
    wrong = np.array([label.wrong for label in labels])
    chances = np.array([verdict.p_wrong for verdict in verdicts], float)
    flagged = np.array([verdict.flagged for verdict in verdicts])
    scored = np.array([verdict.argument_risks is not None for verdict in verdicts])
    bins = reliability(chances[scored], wrong[scored], tools[scored])
    blames = {
        row: found for row, pair in enumerate(zip(verdicts, labels, strict=True)) if (found := _blame(*pair))
    }
    hits, by_chance = np.reshape(list(blames.values()), (-1, 2)).T
    return Performance(
        outright=int((~scored).sum()),
        false_alarms=share(flagged[~wrong], tools[~wrong]),
        recall=share(flagged[wrong], tools[wrong]),
        auc=auc(wrong[scored], chances[scored]),
        calibration_error=calibration_error(bins),
        reliability=bins,
        risk_coverage=risk_coverage(chances[scored], wrong[scored]),
        riskiest_is_wrong=share(hits, tools[list(blames)]),
        riskiest_by_chance=by_chance.mean() if blames else None,
    )
