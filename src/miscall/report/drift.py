"""A drift as tables, for the report and for the terminal."""

from miscall.protocol.paired import Drift
from miscall.report.cells import MISSING, counted, number, percent, signed
from miscall.report.document import Table

MOST_IDS = 10


def _magnitude(value: float | None) -> str:
    return MISSING if value is None else f"{value:.3g}"


def drift_tables(name: str, drift: Drift) -> list[Table]:
    title = f"{drift.run} against {drift.rerun}"
    shares = {"prompts": drift.equal_prompts, "texts": drift.equal_texts, "labels": drift.equal_labels}
    notes = [
        f"Not compared: {counted(count, 'item')} that only {tag} has."
        for tag, count in ((drift.run, drift.only_in_run), (drift.rerun, drift.only_in_rerun))
        if count
    ]
    if changed := drift.changed_labels:
        more = f" and {len(changed) - MOST_IDS:,} more" if len(changed) > MOST_IDS else ""
        notes.append(f"The label changed on {', '.join(changed[:MOST_IDS])}{more}.")
    features = [
        [
            array,
            _magnitude(change.largest_difference),
            _magnitude(change.largest_value),
            f"{change.incomparable:,}",
        ]
        for array, change in drift.features.items()
    ]
    return [
        Table(
            f"drift-{name}",
            f"{title}: {counted(drift.items, 'item')} in both.",
            ["compared", "equal"],
            [[what, percent(share)] for what, share in shares.items()],
            notes=notes,
        ),
        Table(
            f"feature-drift-{name}",
            f"{title}: features of the {counted(drift.compared, 'item')} with the same prompt and tokens.",
            ["array", "largest difference", "largest value", "items not comparable"],
            features,
        ),
        Table(
            f"auc-drift-{name}",
            f"{title}: AUC on {drift.population}, with each run cross-fitted on only the "
            f"{counted(drift.items, 'item')} in both.",
            ["detector", drift.run, drift.rerun, "change"],
            [[key, number(a.run), number(a.rerun), signed(a.change)] for key, a in drift.auc.items()],
        ),
    ]
