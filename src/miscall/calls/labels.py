"""The modes, the populations, and data/labels/RUN.jsonl. Knows nothing of how an output is judged."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel

from miscall.errors import MiscallError
from miscall.files import check_version, read_objects, validated

VERSION = 1

Kind = Literal["semantic", "format"]
MODES: dict[str, Kind] = {
    "valid": "semantic",
    "valid_nocall": "semantic",
    "over_trigger": "semantic",
    "truncated_call": "format",
    "no_call": "format",
    "unparseable_call": "format",
    "schema_echo": "format",
    "wrong_name": "semantic",
    "missing_calls": "semantic",
    "extra_calls": "semantic",
    "missing_args": "semantic",
    "extra_args": "semantic",
    "wrong_arg_values": "semantic",
    "labelled_wrong": "semantic",  # the user's own verdict on a readable call, which names no cause
}
VALID_MODES = ("valid", "valid_nocall")

Population = Literal["all", "semantic", "call_expected"]
POPULATIONS: tuple[Population, ...] = get_args(Population)


class CallVerdict(BaseModel):
    """Which decisions of one predicted call were wrong, under the best matching of calls to gold.

    The arguments of a call with a wrong name, or of an extra call, have nothing to be judged against.
    """

    wrong_name: bool = False
    extra_call: bool = False
    wrong_values: list[str] = []
    extra_args: list[str] = []
    missing_args: list[str] = []


class Label(BaseModel):
    id: str
    mode: str
    wrong: bool
    call_expected: bool
    reason: str
    calls: list[dict[str, Any]] | None  # name and arguments; None if unreadable
    # One per call, in order. None where the wrong decision is unknown: format failures and `labelled_wrong`.
    verdicts: list[CallVerdict] | None
    missing_calls: int = 0  # gold calls that the output stopped short of

    version: int = VERSION
    generations_sha256: str | None = None  # of the file that was labelled


def in_population(label: Label, population: Population) -> bool:
    if population == "all":
        return True
    return MODES[label.mode] == "semantic" and (population == "semantic" or label.call_expected)


def read_labels(path: Path, generations_sha256: str | None = None) -> list[Label]:
    """A run's labels. Given the hash that its features record, refuses the labels of any other run."""
    labels = []
    for where, row in read_objects(path):
        check_version(path, row.get("version"), VERSION)
        label = validated(Label, row, where)
        if label.mode not in MODES:
            raise MiscallError(f"{where}: mode: {label.mode!r} is none of {', '.join(MODES)}")
        if generations_sha256 not in (None, label.generations_sha256):
            raise MiscallError(
                f"{path} labels other outputs than the features describe: they come from different runs; "
                f"run `miscall label --tag {path.stem}`, or extract again"
            )
        labels.append(label)
    return labels


def summary(modes: Iterable[str]) -> str:
    """How many outputs there are, how many are wrong, and a line for each mode that occurs."""
    counts = Counter(modes)
    total = counts.total()
    lines = [f"{total:,} outputs, {total - sum(counts[mode] for mode in VALID_MODES):,} wrong"]
    lines += [
        f"  {mode:<17}{kind:<9}{counts[mode]:>8,}{counts[mode] / total:>8.1%}"
        for mode, kind in MODES.items()
        if counts[mode]
    ]
    return "\n".join(lines)
