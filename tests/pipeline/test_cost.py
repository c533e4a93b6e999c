"""The optional stage `cost`. A clock that counts the model's tokens stands in for the real one."""

from pathlib import Path

from miscall.backends import stopwatch
from miscall.backends.engine.runner import ModelRunner
from miscall.backends.features.rebuild import AttentionRebuild
from miscall.backends.self_check import OPENING, QUESTION
from miscall.protocol.results import Costs, Results
from miscall.report.sections.cost import best_for_their_cost
from miscall.samples import Samples
from tests.pipeline.test_endpoint import options, server  # noqa: F401
from tests.pipeline.test_samples import FILE, small  # noqa: F401
from tests.pipeline.toy import succeeds, write_params

DETECTORS = ["surface", "per_head", "p_true", "self_consistency"]


def test_each_detector_is_charged_its_own_work_and_the_report_shows_it(small, monkeypatch):  # noqa: F811
    now = [0]

    def charge(owner, name, seconds):
        work = getattr(owner, name)

        def charged(self, first, *more, **options):
            now[0] += seconds(first)
            return work(self, first, *more, **options)

        monkeypatch.setattr(owner, name, charged)

    write_params(small, {"evaluate": {"detectors": DETECTORS}})
    succeeds("sample", "--tag", "mine", "--count", 3)
    succeeds("infer", "--tag", "mine")
    needs = {n: d.needs for n, d in Results.load(Path("data/runs/mine/results.json")).detectors.items()}
    tokens = sum(sample.tokens for item in Samples.load(FILE).items for sample in item.samples) / 12
    assert [needs[name].passes for name in DETECTORS] == [0, 0, 1, 3]
    assert needs["self_consistency"].tokens == round(tokens, 6)
    assert needs["per_head"].kilobytes == 4 * 4 * 5 * 4 / 1000  # layers, heads, metrics, bytes

    monkeypatch.setattr(stopwatch, "clock", lambda: now[0])
    charge(ModelRunner, "forward", lambda segments: sum(len(one.tokens) for one in segments) / 1000)
    charge(AttentionRebuild, "features", lambda prompts: len(prompts) * 0.5)
    succeeds("cost", "--tag", "mine", "--items", 1)
    costs = Costs.load(Path("data/runs/mine/cost.json"))
    assert [round(costs.detectors[name].features) for name in DETECTORS] == [0, 500, 0, 0]
    surface, per_head, p_true, samples = (round(costs.detectors[name].passes) for name in DETECTORS)
    assert surface == per_head == 0
    # Neither pays for the prompt again.
    assert 0 < samples < costs.generation / 2 and 0 < p_true < len(QUESTION + OPENING)

    succeeds("report", "--tag", "mine")
    assert "total, ms" in Path("reports/mine/RESULTS.md").read_text()
    assert Path("reports/mine/figures/cost-mine.png").exists()
    write_params(small, {"probes": {"c": [1]}})
    assert "stale: cost@mine" in succeeds("report", "--tag", "mine").output
    report = Path("reports/mine/RESULTS.md").read_text()
    assert "total, ms" not in report and "KB read" in report


def test_more_kinds_of_attention_features_need_no_more_passes(small, monkeypatch):  # noqa: F811
    forward, tokens = ModelRunner.forward, []

    def counted(self, segments, *more):
        tokens[-1] += sum(len(one.tokens) for one in segments)
        return forward(self, segments, *more)

    monkeypatch.setattr(ModelRunner, "forward", counted)
    for detectors in ["per_head"], ["per_head", "lapeigvals", "layer_spectra", "lookback_lens"]:
        tokens.append(0)
        write_params(small, {"evaluate": {"detectors": detectors}})
        succeeds("cost", "--tag", "mine", "--items", 3, "--replace")
        timed = Costs.load(Path("data/runs/mine/cost.json")).detectors
        assert [name for name in detectors if timed[name].features > 0] == detectors
    assert tokens[0] == tokens[1] > 0


def test_a_served_run_is_timed_on_its_server(server):  # noqa: F811
    succeeds("extract", *options(server.url))
    server.seen.clear()
    succeeds("cost", "--tag", "served", "--items", 3)
    assert len(server.seen) == 3
    assert list(Costs.load(Path("data/runs/served/cost.json")).detectors) == ["surface", "mean_logprob"]


def test_the_steps_go_through_those_that_beat_every_cheaper_one():
    points = {"dear": (9, 0.8), "best": (5, 0.9), "tied": (1, 0.5), "cheap": (1, 0.6), "poor": (2, 0.6)}
    assert best_for_their_cost(points) == ["cheap", "best"]
