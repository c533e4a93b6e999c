"""Downloads of the built-in benchmarks, kept in the user's cache so that each happens once."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from miscall.errors import MiscallError
from miscall.files import file_sha256, written_whole
from miscall.params.sources import HubFile, Wheel


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "miscall"


def is_wheel(path: Path, wheel: Wheel) -> bool:
    return path.is_file() and file_sha256(path) == wheel.sha256


def bfcl_wheel(wheel: Wheel) -> Path:
    """The wheel, checked against its hash. pip fetches it, so the user's index and proxy settings apply."""
    cached = cache_folder() / f"{wheel.sha256}.whl"
    if not is_wheel(cached, wheel):
        with TemporaryDirectory() as folder, written_whole(cached) as scratch:
            scratch.write_bytes(_download(wheel, Path(folder), cached).read_bytes())
    return cached


def _download(wheel: Wheel, folder: Path, cached: Path) -> Path:
    options = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "download", *options, "--no-input", "--dest", str(folder)]
    done = subprocess.run([*pip, wheel.requirement], capture_output=True, text=True, check=False)
    found = next(folder.glob("*.whl"), None)
    if done.returncode or found is None:
        raise MiscallError(
            f"cannot download {wheel.requirement} ({done.stderr.strip().rpartition(chr(10))[2]}); "
            f"check the network and pip's settings, or save the wheel as {cached}"
        )
    if not is_wheel(found, wheel):
        raise MiscallError(
            f"the download of {wheel.requirement} has sha256 {file_sha256(found)}, "
            f"but sources.bfcl.sha256 is {wheel.sha256}; it was not kept"
        )
    return found


def glaive_file(source: HubFile) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import, and BFCL does not need it

    try:
        return Path(
            hf_hub_download(source.dataset, source.file, repo_type="dataset", revision=source.revision)
        )
    except (OSError, ValueError) as error:
        raise MiscallError(
            f"cannot download {source.file} of {source.dataset} ({str(error).partition(chr(10))[0]}); "
            "to read a local copy, name the benchmark glaive:PATH"
        ) from None
