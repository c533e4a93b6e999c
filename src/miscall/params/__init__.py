"""params.yaml as typed objects. Each section has its own module, so a stage depends only on its own."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict
from ruamel.yaml import YAML, YAMLError

from miscall.errors import MiscallError
from miscall.files import read_text

DEFAULTS = Path(__file__).parent.parent / "project" / "params.yaml"


class Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Section(Checked):
    """One top-level key of params.yaml. Fields have no defaults: the file is their one home."""

    key: ClassVar[str]


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = YAML(typ="safe").load(read_text(path))
    except (YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise MiscallError(f"{path}{line}: not valid YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(values, dict | None):
        raise MiscallError(f"{path}: expected a map of sections")
    return values or {}


def read_params(path: Path) -> dict[str, Any]:
    """The packaged defaults, with each key that the file at `path` sets in a section put over them."""
    params = _read_yaml(DEFAULTS)
    for key, value in (_read_yaml(path) if path.exists() else {}).items():
        if key not in params:
            raise MiscallError(f"{path}: {key}: unknown key")
        if value is None:  # a heading whose keys are all commented out
            continue
        mergeable = isinstance(value, dict) and isinstance(params[key], dict)
        params[key] = params[key] | value if mergeable else value
    return params
