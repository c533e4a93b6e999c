"""A run's benchmark -> its items, its settings and the list of what was left out."""

from miscall.benchmarks.bfcl import Bfcl
from miscall.benchmarks.sample import sample
from miscall.benchmarks.sources import bfcl_wheel
from miscall.files import write_json, write_rows
from miscall.params.benchmarks import BenchmarkParams
from miscall.params.sources import SourceParams


def write(study, tag, spec):
    p = study.params(BenchmarkParams)
    items = Bfcl(bfcl_wheel(study.params(SourceParams).bfcl)).mix(getattr(p, spec.benchmark))
    rev = {m["id"]: m.get("revision") for m in study.raw_params("models")}
    spec = spec.model_copy(update={"revision": spec.revision or rev.get(spec.model)})
    write_rows(
        study.items(tag), (i.model_dump(exclude_defaults=True) for i in sample(items, spec.n, p.sample_seed))
    )
    write_json(study.run_file(tag, "items_left_out.json"), {})
    write_json(study.run_file(tag, "spec.json"), spec.model_dump())
