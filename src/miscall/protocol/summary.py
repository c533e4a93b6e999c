"""From out-of-fold scores to the figures of the result files."""

from functools import partial

import numpy as np

from miscall.protocol import auc
from miscall.protocol.results import Auc, Counts, Measures


def counts(labels: np.ndarray, tools: np.ndarray) -> Counts:
    return Counts(items=len(labels), wrong=int(labels.sum()), tools=len(np.unique(tools)))


def seed_aucs(labels: np.ndarray, scores: np.ndarray) -> Auc:
    """scores: [seeds, items]; labels: [items], or one row for each seed."""
    by_seed = [auc.auc(*pair) for pair in zip(np.broadcast_to(labels, scores.shape), scores, strict=True)]
    defined = [value for value in by_seed if not np.isnan(value)]
    return Auc(
        auc=auc.mean_defined(by_seed),
        by_seed=list(by_seed),
        seed_sd=float(np.std(defined, ddof=1)) if len(defined) > 1 else None,
        scored=int((~np.isnan(scores)).all(axis=0).sum()),
    )


def measures(labels: np.ndarray, scores: np.ndarray, folds: np.ndarray, false_alarms: float) -> Measures:
    """scores, folds: [seeds, items]."""
    seeds = list(zip(scores, folds, strict=True))
    return Measures(
        **seed_aucs(labels, scores).model_dump(),
        fold_mean_auc=auc.mean_defined([auc.fold_mean_auc(labels, *seed) for seed in seeds]),
        fold_offset_auc=auc.mean_defined([auc.fold_offset_auc(labels, *seed) for seed in seeds]),
        average_precision=auc.over_seeds(auc.average_precision, labels, scores),
        recall=auc.over_seeds(partial(auc.recall_at, false_alarms=false_alarms), labels, scores),
    )


def mode_aucs(
    labels: np.ndarray, modes: np.ndarray, scores: np.ndarray, min_items: int
) -> dict[str, float | None]:
    """Each failure mode with at least `min_items` items, against the valid calls."""
    names, sizes = np.unique(modes[labels], return_counts=True)
    masks = {name: (modes == name) | (modes == "valid") for name in names[sizes >= min_items].tolist()}
    return {name: auc.over_seeds(auc.auc, labels[mask], scores[:, mask]) for name, mask in masks.items()}
