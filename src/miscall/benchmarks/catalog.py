"""What a benchmark's name means: a built-in set, `glaive:PATH`, or the path of the user's own items."""

from pathlib import Path

BFCL = ("bfcl", "bfcl_live", "bfcl_multiturn")
BUILT_IN = (*BFCL, "glaive")
LOCAL_GLAIVE = "glaive:"

# A study's own copies of the downloads, which DVC tracks, so that a clone can pull them.
SOURCES = Path("data/sources")
WHEEL_COPY, GLAIVE_COPY = SOURCES / "bfcl.whl", SOURCES / "glaive.json"

# DVC hashes this folder as an input of every run, since dvc.yaml cannot tell a path from a name.
OWN_FILES = Path("data/own")


def local_file(benchmark: str) -> Path | None:
    return None if benchmark in BUILT_IN else Path(benchmark.removeprefix(LOCAL_GLAIVE))
