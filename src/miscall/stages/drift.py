"""What moved between a run and its re-extraction, item by item."""

from collections.abc import Iterable

import numpy as np

from miscall.calls.labels import read_labels
from miscall.errors import MiscallError
from miscall.files import file_sha256, read_rows
from miscall.params.grid import GridParams
from miscall.protocol.paired import HEADLINE, AucChange, Drift, FeatureChange, headline_auc
from miscall.protocol.results import Results
from miscall.request import Generation
from miscall.store import ARRAYS, Features, open_features
from miscall.study import Study


def run(study: Study, name: str) -> None:
    drifts = study.params(GridParams).drifts
    if name not in drifts:
        raise MiscallError(f"{study.params_file}: the grid has no drift named {name}")
    drift = compare(study, drifts[name].run, drifts[name].rerun)
    study.check_params_unchanged()
    drift.save(Drift.path(study.root, name))


def compare(study: Study, tag: str, again: str) -> Drift:
    with open_features(study.features(tag)) as before, open_features(study.features(again)) as after:
        old, old_modes = _outputs_and_modes(study, tag, before)
        new, new_modes = _outputs_and_modes(study, again, after)
        ids = [item for item in old if item in new]
        if not ids:
            raise MiscallError(
                f"{tag} and {again} have no item in common; drift compares a run with its rerun"
            )
        same = [i for i in ids if (old[i].prompt, old[i].token_ids) == (new[i].prompt, new[i].token_ids)]
        places = [{item: index for index, item in enumerate(side.ids)} for side in (before, after)]
        rows = [(places[0][item], places[1][item]) for item in same]
        names = [name for name in ARRAYS if name in before.arrays or name in after.arrays]
        features = {name: _feature_change(name, before, after, rows) for name in names}
    changed_texts = [item for item in ids if old[item].text != new[item].text]
    changed_labels = [item for item in ids if old_modes[item] != new_modes[item]]
    return Drift(
        run=tag,
        rerun=again,
        items=len(ids),
        only_in_run=len(old) - len(ids),
        only_in_rerun=len(new) - len(ids),
        equal_prompts=sum(old[item].prompt == new[item].prompt for item in ids) / len(ids),
        equal_texts=1 - len(changed_texts) / len(ids),
        equal_labels=1 - len(changed_labels) / len(ids),
        compared=len(same),
        changed_texts=changed_texts,
        changed_labels=changed_labels,
        features=features,
        population=HEADLINE,
        auc=_auc_changes(*(Results.load(study.run_file(run, "results.json")) for run in (tag, again))),
    )


def _outputs_and_modes(
    study: Study, tag: str, features: Features
) -> tuple[dict[str, Generation], dict[str, str]]:
    outputs = {row.id: row for row in read_rows(study.generations(tag), Generation)}
    digest = features.about["generations_sha256"]
    if file_sha256(study.generations(tag)) != digest:
        raise MiscallError(f"{study.generations(tag)} and {study.features(tag)} come from different runs")
    return outputs, {label.id: label.mode for label in read_labels(study.labels(tag), digest)}


def _feature_change(
    name: str, before: Features, after: Features, rows: list[tuple[int, int]]
) -> FeatureChange:
    if name not in before.arrays or name not in after.arrays:
        return FeatureChange(largest_difference=None, largest_value=None, incomparable=len(rows))
    differences, values, incomparable = [], [], 0
    for row, other_row in rows:  # an item at a time, since a run's residual states need not fit in memory
        old, new = before.of_item(name, row).astype(float), after.of_item(name, other_row).astype(float)
        present = ~np.isnan(old)
        if not np.array_equal(present, ~np.isnan(new)):
            incomparable += 1
        elif present.any():
            differences.append(np.abs(old - new)[present].max())
            values.append(np.abs(old[present]).max())
    return FeatureChange(
        largest_difference=_largest(differences), largest_value=_largest(values), incomparable=incomparable
    )


def _largest(values: Iterable[float]) -> float | None:
    return max(map(float, values), default=None)


def _auc_changes(old: Results, new: Results) -> dict[str, AucChange]:
    changes = {}
    for name in old.detectors | new.detectors:
        before, after = headline_auc(old, name), headline_auc(new, name)
        change = None if before is None or after is None else after - before
        changes[name] = AucChange(run=before, rerun=after, change=change)
    return changes
