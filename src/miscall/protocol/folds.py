"""Who trains, who validates and who is tested. Splits follow from groups and a seed, never from labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    seed: int
    fold: int
    train: np.ndarray  # item indices, as are the next two
    validation: np.ndarray
    test: np.ndarray

    def keeping(self, trainable: np.ndarray) -> "Split":
        """The same test items, with training and validation cut to a mask over all items."""
        return self._replace(
            train=self.train[trainable[self.train]], validation=self.validation[trainable[self.validation]]
        )


def deal(groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each item's fold. Groups come in a random order, and each joins the fold that is smallest so far."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    fold_of, load = np.zeros(len(sizes), np.int32), np.zeros(folds, int)
    for group in np.random.default_rng(seed).permutation(len(sizes)):
        fold_of[group] = load.argmin()
        load[fold_of[group]] += sizes[group]
    return fold_of[group_of]


def unrelated_to(test: np.ndarray, groups: np.ndarray, conversations: np.ndarray | None) -> np.ndarray:
    """The mask of items that share no group and no conversation ("" is none) with a test item."""
    related = np.isin(groups, groups[test])
    if conversations is not None:
        related |= np.isin(conversations, conversations[test]) & (conversations != "")
    return ~related


def hold_out(
    trainable: np.ndarray, test: np.ndarray, groups: np.ndarray, share: float, seed: int, fold: int = 0
) -> Split:
    """Set aside `share` of the trainable items' groups for validation; never the only one."""
    names = np.unique(groups[trainable])
    count = min(max(round(share * len(names)), 1), max(len(names) - 1, 0))
    validating = np.isin(groups, np.random.default_rng([seed, fold, 1]).permutation(names)[:count])
    train, validation = np.flatnonzero(trainable & ~validating), np.flatnonzero(trainable & validating)
    return Split(seed, fold, train, validation, test)


def grouped_splits(
    groups: np.ndarray,
    trainable: np.ndarray,
    *,
    folds: int,
    seeds: Sequence[int],
    validation_share: float,
    conversations: np.ndarray | None = None,
) -> list[Split]:
    """Every item, trainable or not, is tested once per seed. With few groups there is one fold for each."""
    splits = []
    for seed in seeds:
        fold_of = deal(groups, min(folds, len(groups)), seed)
        for fold in np.unique(fold_of).tolist():
            test = np.flatnonzero(fold_of == fold)
            allowed = trainable & unrelated_to(test, groups, conversations)
            splits.append(hold_out(allowed, test, groups, validation_share, seed, fold))
    return splits


def seeds_of(splits: Sequence[Split]) -> list[int]:
    return list(dict.fromkeys(split.seed for split in splits))


def fold_table(splits: Sequence[Split], items: int) -> np.ndarray:
    """[seeds, items]: the fold that tests each item, or -1."""
    seeds = seeds_of(splits)
    table = np.full((len(seeds), items), -1, np.int32)
    for split in splits:
        table[seeds.index(split.seed), split.test] = split.fold
    return table
