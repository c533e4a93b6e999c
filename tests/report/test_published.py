"""Each committed report comes with the DVC lock that made it."""

import hashlib
import json

import pytest
from ruamel.yaml import YAML

from miscall.files import read_json
from miscall.hashes import files_under
from miscall.params.file import read_params
from miscall.params.grid import GridParams
from miscall.pipeline.outputs import MANIFEST
from tests.pipeline.toy import REPO

PUBLISHED = ["full", "bfcl", "baselines"]


def md5(data):
    return hashlib.md5(data).hexdigest()


def files_in(folder):
    """Without the hidden ones, which .dvcignore hides."""
    return sorted(path.relative_to(folder).as_posix() for path in files_under(folder))


def dvc_hash(folder):
    """DVC hashes a folder through the list of its files' hashes."""
    listing = [{"md5": md5((folder / name).read_bytes()), "relpath": name} for name in files_in(folder)]
    return md5(json.dumps(listing).encode()) + ".dir"


def stages_of(lock):
    return YAML(typ="safe").load(REPO / lock)["stages"]


@pytest.mark.parametrize("preset", PUBLISHED)
def test_a_report_is_the_output_that_its_lock_records(preset):
    outputs = stages_of(f"reports/{preset}.lock")["report"]["outs"]
    recorded = {output["path"]: output["md5"] for output in outputs}
    assert recorded[f"reports/{preset}"] == dvc_hash(REPO / "reports" / preset)


@pytest.mark.parametrize("preset", PUBLISHED)
def test_a_published_folder_holds_no_file_of_an_earlier_report(preset):
    folder = REPO / "reports" / preset
    assert files_in(folder) == sorted(read_json(folder / MANIFEST))


@pytest.mark.parametrize("preset", [*PUBLISHED, "builtin"])
def test_a_presets_lock_has_each_of_its_runs(preset):
    runs = read_params(REPO / "params.yaml").presets[preset].runs
    assert {f"extract@{tag}" for tag in runs} <= stages_of(f"reports/{preset}.lock").keys()


@pytest.mark.parametrize("preset", PUBLISHED)
def test_a_report_was_made_from_its_preset_as_it_stands(preset):
    recorded = stages_of(f"reports/{preset}.lock")["report"]["params"]["params.yaml"]["grid"]
    assert GridParams(**recorded) == read_params(REPO / "params.yaml").presets[preset]
