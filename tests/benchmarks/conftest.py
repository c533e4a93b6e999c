import json

import pytest

from miscall.benchmarks.sources import bfcl_wheel
from miscall.params.sources import SourceParams
from miscall.study import Study


@pytest.fixture(scope="session")
def defaults(tmp_path_factory):
    """A study in an empty folder, so it has the packaged parameters."""
    return Study(tmp_path_factory.mktemp("defaults"))


@pytest.fixture(scope="session")
def wheel(defaults):
    return bfcl_wheel(defaults.params(SourceParams).bfcl)


@pytest.fixture
def saved(tmp_path):
    def save(*rows):
        path = tmp_path / "rows.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return save
