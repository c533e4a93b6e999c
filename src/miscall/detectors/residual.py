"""Detectors that read the residual stream."""

import numpy as np
from scipy.special import entr

from miscall.detectors.detector import Detector
from miscall.detectors.learners.descent import max_over_tokens, mlp
from miscall.detectors.learners.linear import probe
from miscall.detectors.view import View

SMALLEST = 1e-6  # for the logarithm of the eigenvalues that a short span does not have


def _probe_depths(item: View) -> list[int]:
    return [item.axes["depth"].index(depth) for depth in item.axes["probe_depths"]]


def token_role(item: View) -> np.ndarray:
    """[3, depths, width]"""
    states, roles = item["residual"], item.roles
    pooled = np.stack([states[roles.name[0]], states[roles.values].mean(axis=0), states[roles.end]])
    return pooled[:, _probe_depths(item)]


def token_states(item: View) -> np.ndarray:
    """[tokens, width]; a copy, so that the other depths can be freed."""
    return item["residual"][:, item.axes["depth"].index(item.axes["token_level_depth"])].astype(np.float32)


def gram_spectrum(item: View) -> np.ndarray:
    """[depths, shares + 3]"""
    top = item.settings.gram_spectrum
    states = item["residual"].swapaxes(0, 1)[_probe_depths(item)].astype(np.float64)
    states -= states.mean(axis=1, keepdims=True)
    eigenvalues = np.linalg.eigvalsh(states @ states.swapaxes(1, 2))[:, ::-1].clip(0)
    eigenvalues = np.pad(eigenvalues, [(0, 0), (0, max(top.shares, top.logs))])
    shares = eigenvalues / eigenvalues.sum(axis=1, keepdims=True).clip(SMALLEST)
    entropy = entr(shares).sum(axis=1)
    mean_log = np.log(eigenvalues[:, : top.logs] + SMALLEST).mean(axis=1)
    return np.column_stack([shares[:, : top.shares], np.exp(entropy), mean_log, entropy])


def residual_dynamics(item: View) -> list[np.ndarray]:
    update, cosine = np.moveaxis(item["residual_steps"], -1, 0)  # each [tokens, blocks]
    return [update.mean(axis=0), update.max(axis=0), cosine.mean(axis=0), cosine.min(axis=0)]


DETECTORS = (
    Detector(
        "token_role",
        "residual",
        ["residual"],
        token_role,
        probe,
        "states at the name, the values and the call's end (Healy et al. 2026)",
    ),
    Detector("token_role_mlp", "residual", ["residual"], token_role, mlp, "token_role with a hidden layer"),
    Detector(
        "token_level",
        "residual",
        ["residual"],
        token_states,
        max_over_tokens,
        "the highest score of a probe on every token (Obeso et al. 2025)",
        ragged=True,
    ),
    Detector(
        "gram_spectrum",
        "residual",
        ["residual"],
        gram_spectrum,
        probe,
        "the spectrum of the span's states, a single-pass variant of EigenScore",
    ),
    Detector(
        "residual_dynamics",
        "residual",
        ["residual_steps"],
        residual_dynamics,
        probe,
        "how far each block moves the state, a single-pass variant of ICR",
    ),
)
