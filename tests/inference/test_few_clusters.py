"""The sandwich with few clusters, against what the linear model gives by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import (
    adapt,
    estimators_with,
    fit,
    quick_classes,
    recorded,
    simulate_for,
)

from sksurv_ic import AdditiveHazardsSurvival, BernsteinSurvival, IntervalSurv, ParametricSurvival
from sksurv_ic._data.sample import Sample
from sksurv_ic._inference.leverage import Leverage
from sksurv_ic.compare import logrank_test
from sksurv_ic.datasets import make_interval_censored
from sksurv_ic.exceptions import IdentifiabilityWarning

robust = estimators_with("wald_test", without=["split_plot_table"], among=quick_classes)
CLUSTER = np.arange(300) // 30
Y = recorded(make_interval_censored(300, baseline="weibull", random_state=0)[1], cluster=CLUSTER)


def treated(n):
    return pd.DataFrame({"treated": 1.0 * (n > CLUSTER)})


def design(estimator, n_treated):
    X, y = simulate_for(estimator, 300, coef=[0.3], random_state=0)
    estimator, y = adapt(estimator, y)
    return estimator, treated(n_treated).assign(x=X[:, 0]), recorded(y, cluster=CLUSTER)


@pytest.mark.parametrize(("n", "shortfall", "df"), [(5, 0.8, 8), (2, 0.575, 2.0114)])
def test_the_factor_and_the_degrees_of_freedom_by_hand(n, shortfall, df):
    """An arm of m clusters has variance 1 / m, of which the sandwich sees (m - 1) / m²."""
    rng, X = np.random.default_rng(0), treated(n)
    time = rng.exponential(size=300)
    y = IntervalSurv.from_arrays(time, time, cluster=CLUSTER)
    model = ParametricSurvival("ph", "exponential").fit(X, y)
    share = pd.Series(time).groupby(CLUSTER).mean()
    arms = share[:n], share[n:]
    plain = sum((((arm / arm.mean() - 1) / len(arm)) ** 2).sum() for arm in arms)
    row = model.summary().iloc[0]
    assert (row["se"], row["df"]) == pytest.approx((np.sqrt(plain / shortfall), df), rel=1e-4)
    assert row["upper"] - row["coef"] == pytest.approx(stats.t.ppf(0.975, row["df"]) * row["se"])
    assert model.wald_test().p_value == pytest.approx(row["p_value"])
    assert model.wald_test().unit_df == pytest.approx(row["df"])


def test_clusters_within_strata_lose_a_degree_of_freedom_to_each():
    X = pd.DataFrame({"treated": CLUSTER % 2, "pair": CLUSTER // 2})
    assert ParametricSurvival(strata="pair").fit(X, Y).summary()["df"].item() == pytest.approx(4)


def test_thousands_of_clusters_are_thinned_but_a_rare_level_is_not():
    X, y = make_interval_censored(12_000, random_state=0)
    cluster = np.arange(12_000) // 2
    X = np.column_stack([cluster % 2, cluster < 3])
    df = ParametricSurvival().fit(X, recorded(y, cluster=cluster)).summary()["df"]
    assert_allclose(df, [6000, 2], 0.01)


@robust
def test_an_effect_that_one_cluster_decides_has_no_standard_error(estimator):
    estimator, X, y = design(estimator, 1)
    with pytest.warns(IdentifiabilityWarning, match="One cluster alone .* 'treated'"):
        model = fit(estimator, X, y)
    assert np.isnan(model.standard_errors_).ravel().tolist()[:2] == [True, False]
    lower, upper = model.predict_survival_interval(X.iloc[[0, -1]], [0, 1.5])
    assert_allclose([lower[0], upper[0]], [[1, 0], [1, 1]], atol=1e-9)
    assert upper[1, 1] - lower[1, 1] < 0.5
    assert 0 < model.wald_test("x").p_value < 1
    with pytest.raises(ValueError, match="no standard error for 'treated'"):
        model.wald_test()


@robust
def test_curves_and_tests_take_the_degrees_of_freedom(estimator):
    estimator, X, y = design(estimator, 2)
    model, rows = fit(estimator, X, y), pd.DataFrame({"treated": [1, 0], "x": X["x"].mean()})
    half, most = (
        np.subtract(*model.predict_survival_interval(rows, [1.5], level=v)) for v in (0.5, 0.9)
    )
    growth = (most / half).ravel()
    assert growth[0] > growth[1]  # two clusters have heavier tails than eight
    test = model.wald_test(contrast=np.eye(model.coef_.size))
    assert test.p_value > stats.chi2.sf(test.statistic, 2)


def test_the_log_rank_test_agrees_with_walds():
    X = treated(5)
    expected = ParametricSurvival("ph").fit(X, Y).wald_test().p_value
    assert logrank_test(Y, X["treated"]).p_value == pytest.approx(expected, rel=0.25)
    with pytest.raises(ValueError, match="One cluster"):
        logrank_test(Y, CLUSTER == 0)


def test_too_many_hypotheses_for_the_clusters_are_refused():
    X = np.random.default_rng(0).normal(size=(300, 12))
    with pytest.raises(ValueError, match="too few to test"):
        ParametricSurvival().fit(X, Y).wald_test()


@pytest.mark.parametrize("estimator", [BernsteinSurvival(), AdditiveHazardsSurvival()], ids=repr)
def test_copies_within_a_cluster_choose_no_larger_baseline(estimator):
    X, y = make_interval_censored(200, random_state=0)
    rows = np.repeat(np.arange(200), 8)

    def size(X, y):
        path = fit(estimator, X, y).selection_path_
        return path.iloc[path["selected"].argmax(), 0]

    assert (
        size(X[rows], recorded(y[rows], cluster=rows)) <= 1.5 * size(X, y) < size(X[rows], y[rows])
    )


def test_among_thousands_of_clusters_a_few_stand_for_all_in_a_curves_correction():
    X, y = make_interval_censored(10_000, random_state=0)
    rng = np.random.default_rng(0)
    X = np.column_stack([np.exp(X), rng.random(len(y)) < 0.02])
    y = recorded(y, cluster=rng.integers(4000, size=len(y)), weight=rng.uniform(1, 3, len(y)))
    leverage = Leverage.of(Sample.from_target(X, y))
    quick = leverage.of_curves(X[:300], None)
    vars(leverage)["_thinned_for_curves"] = leverage
    slow = leverage.of_curves(X[:300], None)
    assert_allclose(quick.critical_value_ratio(0.95, 1), slow.critical_value_ratio(0.95, 1), 2e-3)
    assert 0 < np.isclose(quick.df, slow.df).mean() < 0.5
