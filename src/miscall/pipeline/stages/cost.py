"""Measures what each detector adds to the time of a call, on some of a run's items, and writes cost.json."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from statistics import fmean
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from miscall import layout
from miscall.detectors.detector import P_TRUE, RIVALS, SAMPLES, Detector, Outputs
from miscall.errors import MiscallError
from miscall.files import read_json
from miscall.params.endpoint import EndpointParams
from miscall.params.evaluate import EvaluateParams
from miscall.params.extract import ExtractParams
from miscall.params.extras import CostSpec, SampleSpec
from miscall.params.probes import ProbeParams
from miscall.pipeline.fitting import chosen_detectors, with_progress
from miscall.pipeline.labelled_run import LabelledRun, open_run
from miscall.protocol.crossfit import Training, Unavailable, is_missing, why_unfittable
from miscall.protocol.folds import Split
from miscall.protocol.results import Costs, Times
from miscall.samples import Samples
from miscall.store import ARRAYS, Features
from miscall.study import Study


@contextmanager
def _stopwatch(study: Study, run: LabelledRun, rows: Sequence[int]) -> Iterator[tuple[Any, str]]:
    """A LocalStopwatch or a ServerStopwatch for these items, and what it runs on."""
    requests, about = [run.items[row] for row in rows], run.features.about
    outputs = {output.id: output for output in run.outputs.generations}
    if endpoint := read_json(study.path(layout.MODEL, run.tag)).get("endpoint"):
        from miscall.backends.server.client import Client
        from miscall.backends.server.stopwatch import ServerStopwatch

        with closing(Client(endpoint, study.params(EndpointParams))) as client:
            stopwatch = ServerStopwatch(
                client, about["model"], study.params(ExtractParams), requests, outputs
            )
            yield stopwatch, "the run's server, a request at a time"
        return
    import torch

    from miscall.backends.model import device_name
    from miscall.backends.stopwatch import LocalStopwatch
    from miscall.pipeline.extraction.local import reload_backend

    backend, tokenizer = reload_backend(study, run.tag, about, run.features.arrays)
    device = backend.model.device
    threads = f", threads: {torch.get_num_threads()}" * (device.type == "cpu")
    machine = f"{device_name(device)} ({backend.about['dtype']}{threads}), in batches"
    yield LocalStopwatch(backend, tokenizer, requests, outputs), machine


def _scoring(
    run: LabelledRun, detector: Detector, splits: Sequence[Split], rows: Sequence[int], settings: ProbeParams
) -> float | None:
    """Seconds from one item's text and arrays, in memory, to its score. None if it cannot be fitted."""
    examples, stored = run.examples(detector), run.features
    present = ~is_missing(examples.x)
    usable = (split.keeping(present) for split in splits)
    split = next((split for split in usable if not why_unfittable(examples.y[split.train])), None)
    if split is None or not present[rows].any():
        return None
    model = detector.learner(
        Training(examples[split.train], examples[split.validation], settings, split.seed)
    )
    names = [name for name in stored.arrays if name in detector.reads or ARRAYS[name].tier == "floor"]
    needed = Features(stored.ids, {name: stored.arrays[name] for name in names}, stored.about)
    times = []
    for row in (row for row in rows if present[row]):
        features, request, output = needed.take([row]), run.items[row], run.outputs.generations[row]
        start = time.perf_counter()
        model.score(detector.matrix(Outputs(features, [request], [output], settings, run.outputs.samples)))
        times.append(time.perf_counter() - start)
    return fmean(times)


def _stored_arrays(detector: Detector) -> set[str]:
    return {"margin" if read == RIVALS else read for read in detector.reads} & ARRAYS.keys()


def run(study: Study, name: str, **settings: Any) -> None:
    spec, probes, scoring = CostSpec(**settings), study.params(ProbeParams), {}
    with open_run(study, name, with_samples=True) as labelled:
        rows = np.random.default_rng(0).permutation(len(labelled))[: spec.items].tolist()
        print(f"{name}: timing {len(rows)} items; leave the machine alone meanwhile", file=sys.stderr)
        splits, detectors = labelled.splits(study.params(EvaluateParams)), chosen_detectors(study)
        with threadpool_limits(1, "blas"):
            for detector in with_progress(detectors, f"cost of scoring {name}"):
                try:
                    scoring[detector.name] = _scoring(labelled, detector, splits, rows, probes)
                except Unavailable:
                    scoring[detector.name] = None  # results.json has the reason

        with _stopwatch(study, labelled, rows) as (stopwatch, machine):
            if not stopwatch.items:
                raise MiscallError(f"the prompts of {name} leave the model no room to generate")
            each, passes = 1000 / stopwatch.items, {}
            if labelled.outputs.samples is not None:
                made = Samples.load(study.path(layout.SAMPLES, name))
                seconds = stopwatch.extra_passes(SampleSpec(count=made.count, temperature=made.temperature))
                passes = dict(zip((SAMPLES, P_TRUE), seconds, strict=True))
            timed = [(one, own) for one in detectors if (own := scoring[one.name]) is not None]
            features = stopwatch.features([_stored_arrays(detector) for detector, _ in timed])
            times = {
                detector.name: Times(
                    features=each * of_features,
                    passes=each * sum(passes.get(read, 0) for read in detector.reads),
                    scoring=1000 * own,
                )
                for (detector, own), of_features in zip(timed, features, strict=True)
            }
            generation = each * stopwatch.generation()
    costs = Costs(machine=machine, items=stopwatch.items, generation=generation, detectors=times)
    costs.save(study.path(layout.COST, name))
