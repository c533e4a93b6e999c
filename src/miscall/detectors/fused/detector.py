"""Decisions' risks joined by noisy-or, then stacked with probes of the whole output."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from miscall.detectors.attention import value_attention
from miscall.detectors.detector import RIVALS, TIER_OF, Detector
from miscall.detectors.fused.decisions import CUES, KINDS, Decision, decisions
from miscall.detectors.fused.noisy_or import KNOWN, Line, fit_noisy_or, hazard, logit_of
from miscall.detectors.fused.ridge import ridge
from miscall.detectors.learners.linear import Linear
from miscall.detectors.logits import log_confidence
from miscall.detectors.residual import token_role
from miscall.detectors.view import View
from miscall.params.probes import FusedParams
from miscall.protocol.crossfit import Examples, Training, why_unfittable
from miscall.protocol.folds import deal
from miscall.store import TIERS, Tier

CONFIDENCE = ["logprob", "entropy", "margin", RIVALS]
# name -> the array that it needs, and its columns
PROBES: dict[str, tuple[str, Callable[[View], np.ndarray]]] = {
    "confidence": ("logprob", log_confidence),
    "per_head": ("head_spectra", itemgetter("head_spectra")),
    "value_attention": ("row_stats", value_attention),
    "lapeigvals": ("lapeigvals", lambda item: item["lapeigvals"][..., :10]),
    "token_role": ("residual", token_role),
}


class Evidence(NamedTuple):
    decisions: list[Decision]
    cues: np.ndarray  # [decisions, CUES]
    columns: dict[str, np.ndarray]  # of each probe whose array was given


def evidence(item: View) -> Evidence:
    made, cues = zip(*decisions(item), strict=True)
    table = [
        [(found | {one.kind: 1}).get(cue, 0) for cue in CUES] for one, found in zip(made, cues, strict=True)
    ]
    columns = {
        name: np.ravel(features(item)).astype(np.float32)
        for name, (array, features) in PROBES.items()
        if array in item.arrays
    }
    return Evidence(list(made), np.array(table, float), columns)


def any_wrong(line: Line, x: np.ndarray) -> np.ndarray:
    """[items]: the log-odds that at least one decision is wrong."""
    starts = np.cumsum([0, *(len(one.cues) for one in x[:-1])])
    return logit_of(np.add.reduceat(hazard(line.logits(np.concatenate([one.cues for one in x]))), starts))


@dataclass(frozen=True)
class Fused:
    decisions: Line
    probes: Mapping[str, Linear]  # each already times its weight in the stack; those of no weight are gone
    stack: Line  # of the decisions' log-odds
    reads: list[str]

    @property
    def chosen(self) -> Mapping[str, Any]:
        return {"probes": " + ".join(self.probes) or "none"}

    def score(self, x: np.ndarray) -> np.ndarray:
        scores = self.stack.logits(any_wrong(self.decisions, x)[:, None])
        for name, probe in self.probes.items():
            scores += probe.score(np.stack([one.columns[name] for one in x]))
        return scores

    def shares(self, one: Evidence) -> np.ndarray:
        """[decisions]: each one's part of the output's hazard."""
        hazards = hazard(self.decisions.logits(one.cues))
        return hazards / hazards.sum()

    def arrays(self) -> dict[str, np.ndarray]:
        """Cues go by name, so a guard still opens when a later release knows more of them."""
        numbers = {f"cue.{cue}": weight for cue, weight in zip(CUES, self.decisions.weight, strict=True)}
        numbers |= {
            "bias": self.decisions.bias,
            "stack.weight": self.stack.weight[0],
            "stack.bias": self.stack.bias,
        }
        arrays = {name: np.array([value]) for name, value in numbers.items()}
        for name, probe in self.probes.items():
            arrays |= {f"probe.{name}.{key}": values for key, values in probe.arrays().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], reads: list[str]) -> "Fused":
        """Raises KeyError for a cue or a probe that this release does not have."""
        weights, probes = dict.fromkeys(CUES, 0.0), {}
        for key, values in arrays.items():
            kind, name, *_ = *key.split("."), ""
            if kind == "cue":
                weights[name] += values[0]
            elif kind == "probe" and PROBES[name] and name not in probes:
                probes[name] = Linear(
                    *(arrays[f"probe.{name}.{part}"] for part in ("mean", "weight", "bias"))
                )
        decisions = Line(np.array(list(weights.values())), arrays["bias"][0])
        in_order = {name: probes[name] for name in PROBES if name in probes}
        return cls(decisions, in_order, Line(arrays["stack.weight"], arrays["stack.bias"][0]), reads)


def _faults(one: Evidence, wrong: bool, label: Any) -> list[bool | None] | None:
    """Whether each decision was wrong (None if it was not judged), or None if the label does not say."""
    if not wrong:
        return [False] * len(one.decisions)
    if label is None or label.verdicts is None:
        return None

    def fault(decision: Decision) -> bool | None:
        if decision.kind == "stop":
            return label.missing_calls > 0
        verdict = label.verdicts[decision.call]
        if verdict.wrong_name or verdict.extra_call:
            return True if decision.kind == "name" else None
        return decision.kind != "name" and decision.argument in (
            verdict.wrong_values + verdict.extra_args + verdict.missing_args
        )

    faults = list(map(fault, one.decisions))
    return faults if any(faults) else None


def _fit_decisions(examples: Examples, settings: FusedParams, seed: int) -> tuple[Line, np.ndarray]:
    """The line for all items, and each item's log-odds from a line that never saw its tool."""
    rows = []
    for item, (one, wrong, label) in enumerate(zip(examples.x, examples.y, examples.details, strict=True)):
        faults = _faults(one, wrong, label)
        bag = item if faults is None else KNOWN
        rows += [(item, bag, fault is not None, bool(fault)) for fault in faults or [True] * len(one.cues)]
    items, bags, judged, faulty = np.array(rows).T
    cues, prior = np.concatenate([one.cues for one in examples.x]), np.array(list(CUES.values()))

    def fit(trained: np.ndarray) -> Line:
        kept = trained[items] & (judged > 0)
        return fit_noisy_or(
            cues[kept], faulty[kept], prior, settings.cue_penalty, bags=bags[kept], signed=len(KINDS)
        )

    line, fold_of = fit(np.ones(len(examples.y), bool)), deal(examples.groups, settings.inner_folds, seed)
    held_out = np.empty(len(examples.y))
    for test in (fold_of == fold for fold in np.unique(fold_of)):
        held_out[test] = any_wrong(
            line if why_unfittable(examples.y[~test]) else fit(~test), examples.x[test]
        )
    return line, held_out


def fit_fused(examples: Examples, settings: FusedParams, seed: int) -> Fused:
    line, odds = _fit_decisions(examples, settings, seed)
    probes, scores = {}, {}
    for name in examples.x[0].columns if len(np.unique(examples.groups)) > 1 else ():
        x = np.stack([one.columns[name] for one in examples.x])
        probe, held_out = ridge(x, examples.y, examples.groups, settings.probe_shrinkage)
        if (spread := held_out.std()) > 0:
            probes[name] = replace(probe, weight=probe.weight / np.float32(spread), bias=probe.bias / spread)
            scores[name] = held_out / spread
    stack = fit_noisy_or(
        np.column_stack([odds, *scores.values()]),
        examples.y,
        np.eye(1 + len(scores))[0],
        settings.stack_penalty,
    )
    weighted = {
        name: replace(probe, weight=probe.weight * np.float32(weight), bias=probe.bias * weight)
        for (name, probe), weight in zip(probes.items(), stack.weight[1:], strict=True)
        if weight > 0
    }
    reads = CONFIDENCE * ("confidence" in examples.x[0].columns) + [PROBES[name][0] for name in weighted]
    return Fused(line, weighted, Line(stack.weight[:1], stack.bias), list(dict.fromkeys(reads)))


def learn(training: Training) -> Fused:
    """Nothing is picked by validation, so its items are trained on too."""
    parts = (vars(part).values() for part in (training.train, training.validation))
    examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    return fit_fused(examples, training.settings.fused, training.seed)


FUSED = Detector(
    "fused",
    "residual",
    list(dict.fromkeys([*CONFIDENCE, *(array for array, _ in PROBES.values())])),
    evidence,
    learn,
    "confidence and grounding of each decision, stacked with probes of every tier",
    ragged=True,
)
DETECTORS = (FUSED,)


def reading(arrays: Sequence[str]) -> Detector:
    return replace(FUSED, reads=arrays)


def up_to(tier: Tier) -> Detector:
    return reading([name for name in FUSED.reads if TIERS.index(TIER_OF[name]) <= TIERS.index(tier)])
