"""Merged rows, shortcuts for large samples, and the stated limits."""

import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import (
    TIMES,
    X,
    adapt,
    assert_same_fit,
    estimators_with,
    fit,
    quick_classes,
)

import sksurv_ic as ic
from sksurv_ic._data.sample import Sample
from sksurv_ic.datasets import make_interval_censored


@estimators_with("wald_test", among=quick_classes)
def test_merging_identical_rows_changes_nothing(estimator):
    estimator, y = adapt(estimator)
    rows = np.tile(np.arange(len(y)), 40)
    cluster = rows % 30
    assert len(Sample.from_target(X[rows], y[rows]).compacted().row) == len(y)
    repeated = fit(
        estimator,
        X[rows],
        ic.IntervalSurv.from_arrays(y["left"][rows], y["right"][rows], cluster=cluster),
    )
    weighted = fit(
        estimator, X, ic.IntervalSurv.from_arrays(y["left"], y["right"], cluster=cluster[:150]), 40
    )
    assert_same_fit(weighted, repeated, X, TIMES, 1e-5)
    assert_allclose(repeated.standard_errors_, weighted.standard_errors_, rtol=1e-3)


def test_distinct_rows_are_not_merged():
    sample = Sample.from_target(*make_interval_censored(6000, baseline="weibull", random_state=0))
    assert sample.compacted() is sample


def test_a_basis_that_is_too_large_to_keep_gives_the_same_fit(monkeypatch):
    kept = fit(ic.BernsteinSurvival())
    monkeypatch.setattr("sksurv_ic._baselines.smooth.problem._MAX_BASIS_ENTRIES_KEPT", 0)
    assert_same_fit(kept, fit(ic.BernsteinSurvival()), X, TIMES, 1e-12)


@pytest.mark.parametrize(
    ("estimator", "n_features", "message"),
    [
        (ic.BernsteinSurvival(degree=range(10**12)), 2, "from 0 to 512"),
        (ic.AdditiveHazardsSurvival(n_pieces=257), 2, "from 1 to 256"),
        (ic.MixtureCureSurvival(knots=np.arange(1, 300)), 2, "fewer than 256"),
        (ic.GroupedTimeSurvival(grid=np.arange(1, 202)), 2, "1 to 200"),
        (ic.SemiparametricSurvival(), 2001, "the most is 2,000"),
        (ic.SampledCohortSurvival(), 2001, "the most is 2,000"),
        (ic.BernsteinSurvival(alpha=1), 10**9, "the most is 100,000"),
        (ic.BoostedSurvival(), 10**9, "the most is 100,000"),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.CollinearityWarning")
def test_input_past_a_limit_is_refused_at_once(estimator, n_features, message):
    target, start = ic.IntervalSurv.from_arrays([1, 2, 3], [1, 2, 3]), time.process_time()
    with pytest.raises(ValueError, match=message):
        estimator.fit(sparse.csr_array((3, n_features)), target)
    assert time.process_time() - start < 1


def test_curves_at_all_times_for_many_rows_are_refused_at_once():
    X, y = make_interval_censored(30_000, random_state=0)
    model = ic.ParametricSurvival().fit(X, y)
    with pytest.raises(ValueError, match="Pass times="):
        model.predict_survival_function(X, return_array=True)
    # So many rows start from a fit to some of them, which must not show in the result.
    halves = [np.arange(len(y)) % 2 == k for k in (0, 1)]
    other = ic.ParametricSurvival().fit(
        np.vstack([X[h] for h in halves]), np.hstack([y[h] for h in halves])
    )
    assert_allclose(other.coef_, model.coef_, atol=1e-7)
    assert_allclose(other.standard_errors_, model.standard_errors_, rtol=1e-3)


@pytest.mark.parametrize(
    "estimator", [ic.SemiparametricSurvival("po"), ic.SampledCohortSurvival()], ids=repr
)
def test_pooled_steps_give_the_exact_curves_and_means(estimator, monkeypatch):
    X, y = make_interval_censored(2500, coef=[1, -0.5], exact=1, random_state=0)
    pooled, times = fit(estimator, X, y), [3, 8, 15]
    found = (
        pooled.predict_survival_function(X[:30], times=times),
        pooled.predict_restricted_mean(X[:30], 20),
    )
    monkeypatch.setattr("sksurv_ic._curves.restricted_mean._MOST_NODES", np.inf)
    monkeypatch.setattr("sksurv_ic._models.cohort.fit._MEASURED_RUNS", (np.inf, 0, 0, 0))
    exact = fit(estimator, X, y)
    assert_allclose(found[0], exact.predict_survival_function(X[:30], times=times), atol=2e-4)
    assert_allclose(found[1], exact.predict_restricted_mean(X[:30], 20), atol=20 * 2e-4)
    assert not np.array_equal(found[1], exact.predict_restricted_mean(X[:30], 20))


@pytest.mark.parametrize(
    "estimator", [ic.BernsteinSurvival(degree=20), ic.AdditiveHazardsSurvival(16)], ids=repr
)
def test_an_interval_at_one_time_needs_few_of_the_baselines_directions(estimator):
    model, many = fit(estimator), np.linspace(1, 3, 30)
    alone, among_many = (np.array(model.predict_hazard_interval(X[:5], t)) for t in ([1], many))
    assert_allclose(alone[..., 0], among_many[..., 0], rtol=1e-3, atol=1e-4)
