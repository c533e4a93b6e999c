import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

from miscall.protocol.bootstrap import (
    draw_counts,
    effective_units,
    holm,
    interval,
    p_value,
    resample,
    weighted_auc,
)
from tests.inference import simulation


def sample(seed, wrong_share=0.3, items=90, tools=20):
    rng = np.random.default_rng(seed)
    wrong = rng.random(items) < wrong_share
    scores = np.round(rng.normal(size=items) + wrong, 1)  # rounded, for ties
    return scores, wrong, np.arange(items) % tools, rng


@pytest.mark.parametrize("wrong_share", [0.2, 0.8])
@pytest.mark.parametrize("unscored", [0, 0.2])
def test_weights_equal_a_sample_that_is_really_built(wrong_share, unscored):
    scores, wrong, tools, rng = sample(0, wrong_share)
    scores[rng.random(len(scores)) < unscored] = np.nan
    counts = draw_counts(wrong, tools, 25, rng)
    built = [
        np.repeat(np.arange(len(tools)), column[tools].astype(int) * ~np.isnan(scores)) for column in counts.T
    ]
    expected = [roc_auc_score(wrong[rows], scores[rows]) for rows in built]
    assert weighted_auc(scores, wrong, tools, counts) == pytest.approx(expected, abs=1e-12)


def test_every_draw_keeps_the_size_of_each_stratum():
    tools, wrong = np.array([0, 0, 1, 1, 2, 3, 4, 5, 6]), np.array([1, 0, 1, 0, 1, 1, 0, 0, 0], bool)
    counts = draw_counts(wrong, tools, 4000, np.random.default_rng(0))
    for members in ([0, 1], [2, 3], [4, 5, 6]):
        assert (counts[members].sum(axis=0) == len(members)).all()
    assert counts.mean(axis=1) == pytest.approx(1, abs=0.05)
    assert (counts.max(axis=1) > 1).all()


def test_the_estimate_is_the_mean_of_each_seeds_auc_and_draws_are_paired():
    scores, wrong, tools, rng = sample(1)
    seeds = np.array([scores, scores + rng.normal(size=len(scores))])
    aucs, draws = resample(np.array([seeds, np.exp(seeds)]), wrong, tools, 200, seed=0)
    assert aucs == pytest.approx(np.mean([roc_auc_score(wrong, row) for row in seeds]))
    assert draws.shape == (2, 400) and draws[0].std() > 0.02
    assert p_value(draws[0] - draws[1]) == 1


def test_effective_units_are_kishs_in_the_weaker_class():
    wrong = np.array([1, 1, 1, 1, 0, 0, 0, 0], bool)
    assert effective_units(wrong, np.arange(8)) == 4
    assert effective_units(wrong, np.array([0, 0, 0, 1, 2, 3, 4, 5])) == 16 / 10


def test_one_tool_with_all_the_wrong_calls_gets_an_auc_but_no_interval():
    scores, _, tools, _ = sample(2)
    aucs, draws = resample(scores[None, None], tools == 3, tools, 100, seed=0)
    assert aucs[0] == pytest.approx(roc_auc_score(tools == 3, scores))
    assert interval(draws[0], 0.95, 0) == (None, None) and p_value(draws[0]) is None


@pytest.mark.parametrize("items", [0, 5])
def test_one_class_or_no_item_gives_nothing(items):
    aucs, draws = resample(np.ones((1, 2, items)), np.zeros(items, bool), np.arange(items), 100, seed=0)
    assert np.isnan(aucs).all() and np.isnan(draws).all()


def test_p_counts_draws_at_or_beyond_zero_on_the_smaller_side():
    draws = np.array([-1.0, 0.0, *[1.0] * 97])
    assert p_value(draws) == p_value(-draws) == 2 * 3 / 100
    assert p_value(np.ones(999)) == 2 / 1000


def test_intervals_stay_in_range():
    assert interval(np.linspace(-2, 2, 101), 0.95, least=0) == (0, 1)
    assert interval(np.linspace(0, 1, 201), 0.9, least=0) == pytest.approx((0.05, 0.95))


@pytest.mark.parametrize("size", [1, 2, 9, 40])
def test_holm_equals_statsmodels(size):
    p_values = np.round(np.random.default_rng(size).random(size) ** 4, 2)
    assert holm(p_values.tolist()) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize("design", simulation.TOOL_SIZES)
def test_intervals_cover_and_holm_holds_the_family_error(design):
    rates = simulation.rates(design, simulation.ours, studies=300, draws=500)
    assert 0.93 <= rates.auc_covered <= 0.97
    assert 0.93 <= rates.difference_covered <= 0.97
    assert rates.family_error <= 0.05


def test_the_simulation_catches_resampling_without_the_correction():
    rates = simulation.rates("80 uneven tools", simulation.plain_tools, studies=300, draws=500)
    assert rates.auc_covered < 0.93
