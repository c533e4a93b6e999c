import shutil
import subprocess
import sys
from pathlib import Path

import click

from miscall.errors import MiscallError

PACKAGE = Path(__file__).parent.parent

# Each packaged file, and its place in a study. DVC and git would act on the real names inside the package.
PLACES = {
    "params.yaml": "params.yaml",
    "pipeline.yaml": "dvc.yaml",
    "stage.py.in": "src/stage.py",
    "example.jsonl": "data/own/example.jsonl",
    "dvc_config": ".dvc/config",
    "dvc_gitignore": ".dvc/.gitignore",
    "roc.json": ".dvc/plots/roc.json",
    "dvcignore": ".dvcignore",
    "gitignore": ".gitignore",
    "gitattributes": ".gitattributes",
}


def _write_study(folder: Path) -> None:
    subprocess.run(["git", "init", "--quiet", "--", folder], check=True, capture_output=True, text=True)
    shutil.copytree(PACKAGE, folder / "src" / "miscall", ignore=shutil.ignore_patterns("__pycache__"))
    for name, place in PLACES.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(PACKAGE / "project" / name, folder / place)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write a DVC project for a study of your own into a new or empty FOLDER.

    The study gets its own copy of miscall's code, so that DVC reruns what an edit to it makes stale.
    """
    if folder.exists() and any(path.name not in (".git", ".venv") for path in folder.iterdir()):
        raise MiscallError(f"{folder} is not empty; name a new or empty folder")
    try:
        _write_study(folder)
    except subprocess.CalledProcessError as error:
        raise MiscallError(f"git cannot make a repository in {folder}: {error.stderr.strip()}") from None
    except OSError as error:
        raise MiscallError(f"cannot write a study into {folder}: {error}") from None
    click.echo(
        f"Wrote a study into {folder}. List your runs under `grid` in its params.yaml. Then, in that folder\n"
        f"and with {Path(sys.executable).parent} first on PATH:\n\n"
        "    dvc repro\n    miscall report --show\n    git add . && git commit"
    )
