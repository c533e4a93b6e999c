"""scores.npz: every detector's out-of-fold score for every item, with all that inference needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from miscall.errors import MiscallError
from miscall.files import check_version, written_whole

FORMAT, VERSION = "miscall-scores", 1


@dataclass(frozen=True)
class DetectorScores:
    tier: str
    values: np.ndarray  # [seeds, items] float32, high is wrong; NaN: features missing, or the fold not fitted
    na: str | None = None  # why the detector has no score at all


@dataclass(frozen=True)
class Scores:
    ids: np.ndarray  # [items] str, in the order of the feature file
    labels: np.ndarray  # [items] bool, true is wrong
    modes: np.ndarray  # [items] str
    tools: np.ndarray  # [items] str, the groups that folds never split
    populations: dict[str, np.ndarray]  # name -> [items] bool
    trained_on: str  # a population
    seeds: np.ndarray  # [seeds]
    folds: np.ndarray  # [seeds, items], the fold in which the item was a test item
    detectors: dict[str, DetectorScores]  # in the panel's order

    def save(self, path: Path) -> None:
        rows = self.detectors.values()
        arrays: dict[str, Any] = {
            "format": FORMAT,
            "version": np.int64(VERSION),
            "ids": np.array(self.ids, str),
            "labels": np.array(self.labels, bool),
            "modes": np.array(self.modes, str),
            "tools": np.array(self.tools, str),
            "population_names": np.array(list(self.populations), str),
            "populations": np.array(list(self.populations.values()), bool),
            "trained_on": self.trained_on,
            "seeds": np.array(self.seeds, np.int64),
            "folds": np.array(self.folds, np.int32),
            "detectors": np.array(list(self.detectors), str),
            "tiers": np.array([row.tier for row in rows], str),
            "na": np.array([row.na or "" for row in rows], str),
            "scores": np.array([row.values for row in rows], np.float32),
        }
        with written_whole(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Scores":
        if not path.exists():
            raise MiscallError(f"{path} does not exist; run `miscall evaluate` or `dvc pull` first")
        try:
            with path.open("rb") as file:
                stored = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except (OSError, ValueError, EOFError, BadZipFile) as error:
            raise MiscallError(f"{path} is cut short or is not an .npz file ({error})") from None
        if str(stored.get("format")) != FORMAT:
            raise MiscallError(f"{path} is an .npz file, but not miscall's scores")
        check_version(path, int(stored["version"]), VERSION)
        rows = zip(stored["detectors"], stored["tiers"], stored["scores"], stored["na"], strict=True)
        return cls(
            **{name: stored[name] for name in ("ids", "labels", "modes", "tools", "seeds", "folds")},
            populations=dict(zip(stored["population_names"].tolist(), stored["populations"], strict=True)),
            trained_on=str(stored["trained_on"]),
            detectors={
                str(name): DetectorScores(str(tier), values, str(na) or None)
                for name, tier, values, na in rows
            },
        )
