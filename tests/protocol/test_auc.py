import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from miscall.protocol import auc, summary

tied_rows = st.lists(st.tuples(st.booleans(), st.integers(-4, 4)), max_size=60)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(tied_rows, st.sampled_from([0.05, 0.1, 0.5]))
def test_measures_equal_scikit_learns_with_ties(rows, rate):
    labels, scores = map(np.array, zip(*rows, (True, 0.0), (False, 1.0), strict=True))
    alarms, recalls, _ = roc_curve(labels, scores, drop_intermediate=False)
    assert auc.auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)
    assert auc.average_precision(labels, scores) == pytest.approx(average_precision_score(labels, scores))
    assert auc.recall_at(labels, scores, rate) == pytest.approx(recalls[alarms <= rate].max())


def test_column_aucs_equal_one_auc_per_column():
    rng = np.random.default_rng(0)
    labels = rng.random(80) < 0.3
    columns = np.column_stack([rng.integers(3, size=(80, 5)), rng.normal(size=(80, 5)), np.ones(80)])
    assert auc.column_aucs(labels, columns) == pytest.approx([roc_auc_score(labels, c) for c in columns.T])


@pytest.mark.parametrize("measure", [auc.auc, auc.average_precision, lambda *a: auc.recall_at(*a, 0.05)])
def test_unscored_items_are_left_out_and_one_class_has_no_figure(measure):
    labels = np.array([True, True, False, False])
    assert measure(labels, np.array([1, np.nan, np.nan, 0])) == 1
    assert np.isnan(measure(labels, np.array([1, 0, np.nan, np.nan])))
    assert np.isnan(measure(labels[:0], np.array([])))


def test_a_shift_between_folds_moves_the_pooled_auc_and_not_the_fold_mean():
    labels, folds = np.array([1, 0, 0, 1, 1, 0], bool), np.array([0, 0, 0, 1, 1, 1])
    found = summary.measures(labels, (labels + 10.0 * (folds == 0))[None], folds[None], 0.05)
    assert found.fold_mean_auc == 1
    assert (found.auc, found.fold_offset_auc) == pytest.approx((5 / 9, 3 / 9), abs=1e-6)


def test_seeds_are_averaged_after_pooling_each():
    found = summary.seed_aucs(np.array([True, False]), np.array([[9.0, 0], [0, 1], [1, 0]]))
    assert found.by_seed == [1, 0, 1]
    assert found.auc == pytest.approx(2 / 3, abs=1e-6)


def test_a_mode_is_set_against_valid_calls_only_and_needs_enough_items():
    modes = np.array(["valid", "valid_nocall", "wrong_name", "wrong_name", "no_call"])
    labels, scores = np.array([0, 0, 1, 1, 1], bool), np.array([[1.0, 9, 2, 0, 5]])
    assert summary.mode_aucs(labels, modes, scores, 2) == {"wrong_name": 0.5}
