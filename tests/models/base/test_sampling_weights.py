"""Sampling weights: they have no scale, and make the variance a sandwich."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score
from sksurv.datasets import load_whas500
from support import (
    TIMES,
    X,
    adapt,
    estimators_with,
    fit,
    quick_classes,
    recorded,
    y,
)

from sksurv_ic import (
    AdditiveHazardsSurvival,
    BernsteinSurvival,
    GeneralizedExponentialMixture,
    GroupedTimeSurvival,
    IntervalSurv,
    MixtureCureSurvival,
    ParametricSurvival,
    SampledCohortSurvival,
    SemiparametricSurvival,
    Turnbull,
)
from sksurv_ic.compare import logrank_test
from sksurv_ic.datasets import load_wilms_tumour, make_cure, make_interval_censored
from sksurv_ic.exceptions import WeightWarning
from sksurv_ic.metrics import concordance_index

WEIGHT = np.random.default_rng(0).lognormal(0, 0.7, len(y))
COUNT = 1 + np.arange(len(y)) % 3


def takers():
    return [each for each in quick_classes() if not hasattr(each, "n_components")]


def results(model, X=X):
    found = [model.predict_survival_function(X[:3], times=TIMES), model.log_likelihood_]
    if getattr(model, "variance", None) and not getattr(model, "alpha", 0):
        # A step curve's interval takes several refits at each time.
        found += model.predict_survival_interval(X[:2], [1.0, 20.0])
        found += [model.summary()] if hasattr(model, "summary") else []
    return np.hstack([np.ravel(each) for each in found])


@estimators_with("fit", among=takers)
def test_the_scale_changes_nothing_and_a_fractional_sample_weight_is_the_same(estimator):
    estimator, own = adapt(estimator)
    expected = results(fit(estimator, X, recorded(own, weight=WEIGHT)))
    for target, weight in [(recorded(own, weight=1e7 * WEIGHT), None), (own, WEIGHT / 1e3)]:
        assert_allclose(results(fit(estimator, X, target, weight)), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("power", [-250, -20.5, 20.5, 250])
def test_no_scale_is_too_large_or_small(power):
    one, other = (recorded(y, weight=WEIGHT * factor) for factor in (1, 10.0**power))
    assert_allclose(*(results(ParametricSurvival().fit(X, own)) for own in (one, other)), 1e-7)
    assert concordance_index(other, X[:, 0]) == pytest.approx(concordance_index(one, X[:, 0]))
    assert logrank_test(other, X[:, 0] > 0).p_value == pytest.approx(
        logrank_test(one, X[:, 0] > 0).p_value
    )


@estimators_with("wald_test", among=takers)
def test_a_count_is_so_many_rows_of_that_weight(estimator):
    estimator, own = adapt(estimator)
    own, rows = recorded(own, weight=WEIGHT, resolution=0), np.repeat(np.arange(len(y)), COUNT)
    counted, repeated = (
        fit(estimator, X, recorded(own, count=COUNT)),
        fit(estimator, X[rows], own[rows]),
    )
    assert_allclose(counted.summary(), repeated.summary(), 1e-3, 1e-5)


def test_merging_a_large_sample_keeps_the_squared_weights():
    rows = np.arange(6000) % len(y)
    model = ParametricSurvival().fit(X[rows], recorded(y, weight=WEIGHT)[rows])
    once = ParametricSurvival().fit(X, recorded(y, weight=WEIGHT))
    assert_allclose(model.standard_errors_ * np.sqrt(40), once.standard_errors_, 1e-5)


def test_the_exponential_sandwich_by_hand():
    time, x = y["left"] + 1, X[:, :1]
    event = np.isfinite(y["right"])
    target = IntervalSurv.from_right_censored(time, event, weight=WEIGHT, resolution=0)
    model = ParametricSurvival("ph", "exponential").fit(x, target)
    expected = model.predict_hazard_function(x, times=[1])[:, 0] * time
    design = np.column_stack([x, np.ones(len(x))])
    bread = np.linalg.inv(design.T * (WEIGHT * expected) @ design)
    influence = bread @ design.T * (WEIGHT * (event - expected))
    assert model.standard_errors_[0] == pytest.approx(np.linalg.norm(influence[0]), rel=1e-6)


@pytest.mark.parametrize(
    "estimator",
    [
        SemiparametricSurvival(),
        SemiparametricSurvival(variance="profile"),
        SampledCohortSurvival(),
        BernsteinSurvival("ph", bias_reduction=False),
    ],
    ids=repr,
)
def test_standard_errors_are_those_of_coxph_with_robust_true(estimator):
    (X, y), rng = load_whas500(), np.random.default_rng(0)
    time, weight = y["lenfol"] + rng.uniform(0, 0.5, 500), 100 * rng.lognormal(0, 0.8, 500)
    target = IntervalSurv.from_right_censored(time, y["fstat"], weight=weight)
    model = fit(estimator, X[["age", "gender", "chf"]].astype(float), target)
    assert_allclose(model.standard_errors_.ravel(), [0.0076973, 0.171335, 0.181405], 0.03)


CURED_X, CURED = make_cure(150, origin_window=1.0, random_state=0)
LATE = make_interval_censored(150, baseline="weibull", entry=(0, 1), random_state=0)[1]
SITE = np.column_stack([X, np.arange(len(y)) % 2])
PAIRS = {
    "bootstrap": (ParametricSurvival(variance="bootstrap", n_bootstrap=9, random_state=0), X, y),
    "penalty": (BernsteinSurvival(alpha=0.01), X, y),
    "fixed_coef": (BernsteinSurvival(fixed_coef=[0.5, -0.5]), X, y),
    "cv": (AdditiveHazardsSurvival(selection="cv", random_state=0), X, y),
    "late entry": (BernsteinSurvival(), X, LATE),
    "cutoffs": (ParametricSurvival(), X, recorded(y, cutoff=np.where(y["right"] < 4, 9, np.inf))),
    "origins": (ParametricSurvival(), CURED_X, CURED),
    "imputation": (MixtureCureSurvival(method="imputation", random_state=0), CURED_X, CURED),
    "smooth strata": (BernsteinSurvival(strata=2), SITE, y),
    "step strata": (SemiparametricSurvival(strata=2), SITE, y),
    "Turnbull's strata": (Turnbull(strata=2), SITE, y),
}


@pytest.mark.parametrize(("name", "clustered"), list(zip(PAIRS, cycle([True, False]))))
def test_weights_go_with_each_option(name, clustered):
    estimator, X, y = PAIRS[name]
    fields = {"cluster": np.arange(len(y)) // 5} if clustered else {}
    one, other = (
        results(fit(estimator, X, recorded(y, weight=WEIGHT * factor, **fields)), X)
        for factor in (1, 1e4)
    )
    assert_allclose(one, other, 1e-5, 1e-6)
    assert np.isfinite(one).all() or name == "fixed_coef"


@pytest.mark.parametrize(
    "estimator", [ParametricSurvival(strata=2), SemiparametricSurvival(strata=2)]
)
def test_under_strata_rows_are_as_independent_as_clusters_of_one(estimator):
    alone, clustered = (
        fit(estimator, SITE, recorded(y, weight=WEIGHT, **fields)).standard_errors_
        for fields in ({}, {"cluster": np.arange(len(y))})
    )
    assert ((alone < clustered) & (clustered < 1.06 * alone)).all()  # by the leverage


def test_a_sampled_cohort_takes_them_by_either_method():
    X, y = load_wilms_tumour(case_cohort=True)
    for options in {}, {"method": "weighted", "design": "case_cohort"}:
        plain, equal = (SampledCohortSurvival(**options).fit(X, y, w) for w in (1, 0.3))
        assert_allclose(equal.coef_, plain.coef_, 1e-6)
        assert_allclose(equal.standard_errors_, plain.standard_errors_, 0.15)


def test_scores_are_weighted_means_and_reach_cross_validation():
    model, target = ParametricSurvival().fit(X, y), recorded(y, weight=WEIGHT)
    rows = [model.score(X[[i]], y[[i]]) for i in range(len(y))]
    assert model.score(X, target) == pytest.approx(np.average(rows, weights=WEIGHT))
    first = ParametricSurvival().fit(X[75:], target[75:]).score(X[:75], target[:75])
    assert cross_val_score(model, X, target, cv=2)[0] == pytest.approx(first)


def test_builders_carry_the_weight():
    visits = pd.DataFrame({"id": [1, 1, 2], "t": [1, 2, 1], "e": [0, 1, 0], "w": [3.5, 3.5, 9]})
    assert IntervalSurv.from_visits("id", "t", "e", visits, weight="w")["weight"].tolist() == [
        3.5,
        9,
    ]
    table = IntervalSurv.from_life_table([0, 1], [5, 3], weight=2.5)
    assert table[["count", "weight"]].tolist() == [(2, 2.5), (3, 2.5)]
    with pytest.raises(ValueError, match="weight changes within a unit in row 1"):
        IntervalSurv.from_life_table([0, 1], [5, 3], weight=[1, 2])
    with pytest.raises(ValueError, match="weight is negative, missing or infinite in row 1"):
        IntervalSurv.from_arrays([0, 1], [1, 2], weight=[1, -2])


def test_whole_numbers_that_look_like_a_surveys_are_named_and_a_tables_are_not():
    with pytest.warns(WeightWarning, match="150 rows count as .* weight= to IntervalSurv"):
        ParametricSurvival().fit(X, y, np.ceil(900 * WEIGHT))
    ages = np.repeat(np.arange(1, 76), 2)
    table = IntervalSurv.from_current_status(ages, np.arange(150) % 2)
    counts = np.where(np.arange(150) % 2, 10 * ages, 800 - 10 * ages)
    assert Turnbull().fit(None, table, counts).converged_


def test_what_has_no_design_correction_is_refused():
    target = recorded(y, weight=WEIGHT)
    units = recorded(target, cluster=np.arange(len(y)) // 5)
    for call, message in [
        (lambda: ParametricSurvival().likelihood_ratio_test(X, target), "sampling weights"),
        (lambda: logrank_test(target, X[:, 0] > 0, scores="sun"), "sampling weights"),
        (lambda: GroupedTimeSurvival(grid=[1, 2, 3]).fit(X, units), "sampling weights"),
        (lambda: GeneralizedExponentialMixture().fit(None, target), "'weight'"),
        (lambda: GeneralizedExponentialMixture().fit(None, y, WEIGHT), "as count="),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
