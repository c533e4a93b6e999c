"""A study folder: its parameters, and where each file of a run lives. Knows nothing of DVC."""

import re
from pathlib import Path
from typing import Any, TypeVar

from miscall.errors import MiscallError
from miscall.files import validated
from miscall.params import Section, read_params

S = TypeVar("S", bound=Section)


def checked_name(name: str) -> str:
    """Tags name files and DVC stages, and DVC reads a dot in a key as nesting."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", name):
        raise MiscallError(f"{name!r} cannot name a run or a grid: use letters, digits, '_' and '-'")
    return name


class Study:
    def __init__(self, root: Path = Path()) -> None:
        self.root = root
        self.params_file = root / "params.yaml"
        self._params = read_params(self.params_file)
        self.sections_read: set[str] = set()

    def raw_params(self, key: str) -> Any:
        self.sections_read.add(key)
        return self._params[key]

    def params(self, section: type[S]) -> S:
        return validated(section, self.raw_params(section.key), f"{self.params_file}, {section.key}")

    def check_params_unchanged(self) -> None:
        """DVC hashes parameters after a stage ends, so it would file old results under new settings."""
        now = read_params(self.params_file)
        for key in sorted(self.sections_read):
            if now[key] != self._params[key]:
                raise MiscallError(f"{self.params_file}: {key} was edited during the run; run it again")

    def items(self, tag: str) -> Path:
        return self.root / "data" / "items" / f"{checked_name(tag)}.jsonl"

    def generations(self, tag: str) -> Path:
        return self.root / "data" / "generations" / f"{checked_name(tag)}.jsonl"

    def labels(self, tag: str) -> Path:
        return self.root / "data" / "labels" / f"{checked_name(tag)}.jsonl"

    def features(self, tag: str) -> Path:
        return self.root / "features" / f"{checked_name(tag)}.h5"

    def run_file(self, tag: str, name: str) -> Path:
        """The run's other files, such as spec.json, run_meta.json and scores.npz."""
        return self.root / "data" / "runs" / checked_name(tag) / name

    def metrics(self, tag: str) -> Path:
        return self.root / "metrics" / checked_name(tag)

    def reports(self, grid: str) -> Path:
        return self.root / "reports" / checked_name(grid)
