"""Where the built-in benchmarks come from."""

from pydantic import Field

from miscall.params import Checked, Section


class Wheel(Checked):
    requirement: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*==[A-Za-z0-9.]+$")
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")


class HubFile(Checked):
    dataset: str
    file: str
    revision: str


class SourceParams(Section):
    key = "sources"

    bfcl: Wheel
    glaive: HubFile
