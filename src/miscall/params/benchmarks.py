"""Which items make up each benchmark, and which models are known."""

from pydantic import NonNegativeInt, PositiveInt

from miscall.params import Checked, Section


class BenchmarkParams(Section):
    key = "benchmarks"

    sample_seed: NonNegativeInt
    bfcl: dict[str, PositiveInt]
    bfcl_live: dict[str, PositiveInt]
    bfcl_multiturn: dict[str, PositiveInt]


class KnownModel(Checked):
    id: str
    revision: str | None = None
