"""The wheel holds all that a study needs, away from this repository."""

import sys
import zipfile

from tests.pipeline.imports import REPO
from tests.pipeline.toy import Clone, grid_of, stages_run, write_params


def test_a_study_made_by_the_wheels_init_runs_under_dvc(tmp_path):
    outside = Clone(tmp_path, PYTHONPATH=str(tmp_path / "site"))
    Clone(REPO).run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ".")
    with zipfile.ZipFile(next(tmp_path.glob("miscall-*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert str(tmp_path) in outside.run(sys.executable, "-c", "import miscall; print(miscall.__file__)")

    outside.run(sys.executable, "-m", "miscall", "init", "study")
    study = Clone(tmp_path / "study")
    for name in ("params.yaml", "dvc.yaml", "src/stage.py", "src/miscall/report/templates"):
        study.run("git", "diff", "--no-index", "--exit-code", REPO / name, name)
    assert "is not empty" in outside.run(sys.executable, "-m", "miscall", "init", "study", succeeds=False)

    write_params(
        study.root, {"grid": grid_of("mine", mine={"model": "m", "benchmark": "data/own/example.jsonl"})}
    )
    assert stages_run(study.run("dvc", "repro", "prepare")) == ["fetch", "prepare"]
    assert len((study.root / "data/items/mine.jsonl").read_text().splitlines()) == 6
