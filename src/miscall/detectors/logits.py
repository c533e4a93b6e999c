"""Confidence: what the output distribution says, which any API with log-probabilities can give."""

from collections.abc import Callable

import numpy as np

from miscall.detectors.detector import Detector
from miscall.detectors.learners.linear import probe, sign
from miscall.detectors.view import View

SMALLEST = 1e-6  # about where float32 stops telling a log-probability from zero


def value_logprob(item: View) -> float:
    return item["logprob"][np.union1d(item.roles.name, item.roles.values)].mean()


def perplexity(item: View) -> float:
    return np.exp(min(-item["logprob"].mean(), 80))  # float32 ends at exp(88)


# name -> the array read, the summary, and what it is
SUMMARIES: dict[str, tuple[str, Callable[[View], float], str]] = {
    "mean_logprob": ("logprob", lambda item: item["logprob"].mean(), "mean log-probability"),
    "min_logprob": ("logprob", lambda item: item["logprob"].min(), "least log-probability"),
    "sum_logprob": ("logprob", lambda item: item["logprob"].sum(), "log-probability of the whole output"),
    "perplexity": ("logprob", perplexity, "perplexity of the output"),
    "lowest5_logprob": (
        "logprob",
        lambda item: np.sort(item["logprob"])[:5].mean(),
        "mean of the five least log-probabilities",
    ),
    "unsure_share": (
        "logprob",
        lambda item: (item["logprob"] < np.log(0.5)).mean(),
        "share of tokens with probability under 0.5",
    ),
    "mean_entropy": ("entropy", lambda item: item["entropy"].mean(), "mean entropy of a step"),
    "max_entropy": ("entropy", lambda item: item["entropy"].max(), "greatest entropy of a step"),
    "last_entropy": ("entropy", lambda item: item["entropy"][-1], "entropy of the last step"),
    "value_logprob": ("logprob", value_logprob, "mean log-probability of the name and value tokens"),
}


def log_confidence(item: View) -> np.ndarray:
    """Most calls are all but certain, and differ by orders of magnitude in the doubt that is left."""
    return np.log(np.abs([summary(item) for _, summary, _ in SUMMARIES.values()]) + SMALLEST)


DETECTORS = (
    *(
        Detector(name, "logits", [array], summary, sign, about)
        for name, (array, summary, about) in SUMMARIES.items()
    ),
    Detector(
        "confidence_probe",
        "logits",
        ["logprob", "entropy"],
        log_confidence,
        probe,
        "a probe on the ten confidence summaries, on a log scale",
    ),
)
