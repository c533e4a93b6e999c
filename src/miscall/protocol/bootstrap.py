"""The paired, class-stratified bootstrap of the AUC, with whole tools as its unit. Knows only arrays.

A draw never builds a sample. It counts how often each unit was picked, and those counts weight scores
that were sorted once.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

FEWEST_EFFECTIVE_UNITS = 2  # below it, one unit holds most of a class, and no spread can be estimated


class Resampled(NamedTuple):
    auc: np.ndarray  # [detectors], averaged over seeds
    draws: np.ndarray  # [detectors, seeds * draws]; a column is one draw of units for every detector


def effective_units(wrong: np.ndarray, units: np.ndarray) -> float:
    """Kish's count, in the class where it is least: how many equal units would tell as much as these."""
    counts = [np.unique(units[side], return_counts=True)[1] for side in (wrong, ~wrong)]
    return min(float(sizes.sum() ** 2 / (sizes @ sizes)) if len(sizes) else 0.0 for sizes in counts)


def draw_counts(wrong: np.ndarray, unit: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """[units, draws]: how often each unit is picked. Strata: only wrong items, only valid ones, both."""
    stratum = (np.bincount(unit, wrong) > 0) + 2 * (np.bincount(unit, ~wrong) > 0)
    counts = np.zeros((len(stratum), draws), np.float32)
    for kind in np.unique(stratum):
        members = np.flatnonzero(stratum == kind)
        cells = rng.integers(len(members), size=(len(members), draws)) * draws + np.arange(draws)
        counts[members] = np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape)
    return counts


def weighted_auc(scores: np.ndarray, wrong: np.ndarray, unit: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The AUC under each column of `counts`. Ties count half; items with no score (NaN) are left out.

    scores, wrong, unit: [items]; counts: [units, draws] -> [draws], NaN where a class has no weight
    """
    scored = ~np.isnan(scores)
    scores, wrong, unit = scores[scored], wrong[scored], unit[scored]
    if 2 * wrong.sum() > len(wrong):  # the dense work is per item of the first class, so take the smaller
        scores, wrong = -scores, ~wrong
    order = np.argsort(scores[wrong])
    steps, step_counts = scores[wrong][order], counts[unit[wrong][order]]

    # Half of a valid item's weight joins the running sum at its first tied step, and half after its last.
    joins = np.concatenate([np.searchsorted(steps, scores[~wrong], side) for side in ("left", "right")])
    halves = (np.full(len(joins), 0.5, np.float32), (joins, np.tile(unit[~wrong], 2)))
    below = sparse.csr_array(halves, shape=(len(steps) + 1, len(counts))) @ counts  # [steps + 1, draws]
    for step in range(len(steps)):  # several times faster than cumsum down the rows
        below[step + 1] += below[step]

    # Every sum is of whole or half counts and so exact: equal detectors differ by exactly zero.
    wins = np.einsum("sd,sd->d", step_counts, below[:-1], dtype=np.float64)
    with np.errstate(invalid="ignore"):
        return wins / (step_counts.sum(axis=0).astype(np.float64) * below[-1])


def resample(scores: np.ndarray, wrong: np.ndarray, units: np.ndarray, draws: int, seed: int) -> Resampled:
    """scores: [detectors, seeds, items]; wrong, units: [items].

    With n effective units, plain draws are too close to the estimate, as the normal is beside Student's t
    with n - 1 degrees of freedom. So each draw's distance from its estimate is stretched by
    sqrt(n / chi-squared(n - 1)), the ratio of the two. The stretch is shared by all detectors, which keeps
    the draws paired, and it fades as n grows. A stretched draw can lie outside [0, 1].
    """
    detectors, seeds, _ = scores.shape
    estimates, drawn = np.full((detectors, seeds, 1), np.nan), np.full((detectors, seeds, draws), np.nan)
    n = effective_units(wrong, units)
    unit = np.unique(units, return_inverse=True)[1]
    rng = np.random.default_rng(seed)
    for split in range(seeds if n else 0):
        counts = draw_counts(wrong, unit, draws + 1, rng)
        counts[:, 0] = 1  # the sample itself
        aucs = np.array([weighted_auc(row, wrong, unit, counts) for row in scores[:, split]])
        estimates[:, split] = estimate = aucs.reshape(detectors, draws + 1)[:, :1]
        if n >= FEWEST_EFFECTIVE_UNITS and detectors:
            drawn[:, split] = estimate + (aucs[:, 1:] - estimate) * np.sqrt(n / rng.chisquare(n - 1, draws))
    with np.errstate(invalid="ignore"):
        auc = np.nansum(estimates, axis=(1, 2)) / np.isfinite(estimates).sum(axis=(1, 2))
    return Resampled(auc, drawn.reshape(detectors, seeds * draws))


def interval(draws: np.ndarray, level: float, least: float) -> tuple[float, float] | tuple[None, None]:
    """The percentile interval, cut to [least, 1]: an AUC is at least 0, and a difference at least -1."""
    draws = draws[~np.isnan(draws)]
    if not len(draws):
        return None, None
    lo, hi = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2]).clip(least, 1)
    return float(lo), float(hi)


def p_value(differences: np.ndarray) -> float | None:
    """Two-sided, from the draws that are at or beyond zero."""
    differences = differences[~np.isnan(differences)]
    if not len(differences):
        return None
    beyond = min((differences <= 0).sum(), (differences >= 0).sum())
    return min(1.0, float(2 * (beyond + 1) / (len(differences) + 1)))


def holm(p_values: list[float]) -> list[float]:
    """Step-down adjusted p: rejecting those under a level keeps the family's error under that level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()
