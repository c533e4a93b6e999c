"""A probe whose held-out scores cost nothing: ridge regression, with each tool left out in closed form."""

import numpy as np

from miscall.detectors.learners.linear import Linear, standardised
from miscall.detectors.learners.logistic import gram_matrix


def ridge(x: np.ndarray, y: np.ndarray, groups: np.ndarray, shrinkage: float) -> tuple[Linear, np.ndarray]:
    """The probe, and each item's score from a probe fitted without its group. Needs two groups.

    x: [items, columns]. The penalty is `shrinkage` times the number of columns.
    """
    z, mean, gain = standardised(x)
    penalty, target = shrinkage * z.shape[1], y - y.mean()
    # A constant in the kernel is a free intercept. Without it, centring would give a left-out label away.
    inverse = np.linalg.inv(gram_matrix(z) / penalty + np.eye(len(z)) + 1e3)
    alpha = inverse @ target
    held_out = np.empty(len(y))
    order = np.argsort(groups, kind="stable")
    for rows in np.split(order, np.unique(groups[order], return_index=True)[1][1:]):
        held_out[rows] = target[rows] - np.linalg.solve(inverse[np.ix_(rows, rows)], alpha[rows])
    weight = (alpha / penalty).astype(z.dtype) @ z * gain
    return Linear(mean, weight, np.array([1e3 * alpha.sum()])), held_out
