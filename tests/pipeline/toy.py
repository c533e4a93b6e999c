"""A study small enough to go through the real dvc many times. Rows are replayed, so both classes occur."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from tests.pipeline.imports import REPO

QUICK = {
    "evaluate": {"detectors": ["surface", "mean_logprob", "per_head"], "seeds": [42], "folds": 3},
    "infer": {"draws": 100, "power_floor": 5},
}
PROJECT = (
    "src",
    "data/own",
    "dvc.yaml",
    "params.yaml",
    ".dvc/config",
    ".dvc/plots",
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitignore",
    ".gitattributes",
)


def toy_rows(count):
    def row(index):
        name, asked = f"tool_{index % 10}", 10 + index
        written = {"name": name, "arguments": {"n": asked + (index % 3 == 0)}}
        return {
            "messages": [{"role": "user", "content": f"Count to {asked}."}],
            "tools": [{"name": name, "parameters": {"properties": {"n": {"type": "integer"}}}}],
            "gold": [{"name": name, "arguments": {"n": asked}}],
            "text": f"<tool_call>{json.dumps(written)}</tool_call>",
        }

    return [row(index) for index in range(count)]


def write_toy_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_params(folder, sections):
    """Puts keys over those of the folder's params.yaml, if it has one."""
    path, yaml = folder / "params.yaml", YAML()
    params = yaml.load(path) if path.exists() else {}
    for key, values in sections.items():
        params.setdefault(key, {}).update(values)
    yaml.dump(params, path)


def grid_of(name, **runs):
    return {
        "name": name,
        "runs": runs,
        "transfers": {},
        "controls": [],
        "multiturn": [],
        "drifts": {},
        "guards": {},
    }


def stages_run(output):
    return re.findall(r"^Running stage '(\w+)", output, re.MULTILINE)


class Clone:
    def __init__(self, root, **environment):
        self.root = root
        who = {
            f"GIT_{role}_{key}": "test@example.org"
            for role in ("AUTHOR", "COMMITTER")
            for key in ("NAME", "EMAIL")
        }
        self.environment = os.environ | who | environment
        self.environment |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "DVC_SITE_CACHE_DIR": str(root.parent / "dvc_state"),
            "HF_HUB_OFFLINE": "1",
        }

    @classmethod
    def of_this_repository(cls, root):
        for name in PROJECT:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            copy = (
                shutil.copy
                if (REPO / name).is_file()
                else lambda *paths: shutil.copytree(*paths, symlinks=True)
            )
            copy(REPO / name, root / name)
        (clone := cls(root)).run("git", "init", "--quiet")
        return clone

    def run(self, *command, succeeds=True):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.root,
            env=self.environment,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=300,
        )
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout

    def commit(self):
        self.run("git", "add", ".")
        self.run("git", "commit", "--quiet", "--no-gpg-sign", "--message", "Results")

    def append(self, name, text):
        with (self.root / name).open("a") as file:
            file.write(text)
