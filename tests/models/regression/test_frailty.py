"""A random factor on the hazards of each cluster."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from support import assert_valid_curves, cases_in_turn, fit, fit_once, recorded, shared_table

from sksurv_ic import (
    BernsteinSurvival,
    GroupedTimeSurvival,
    IntervalSurv,
    ParametricSurvival,
    SemiparametricSurvival,
)
from sksurv_ic.datasets import make_frailty, make_split_plot
from sksurv_ic.exceptions import IdentifiabilityWarning

X, y = make_frailty(60, random_state=0)
TIMES, WEIBULL = np.array([1.0, 2.5, 4.0]), ParametricSurvival("ph", frailty="gamma")
MODELS = [
    WEIBULL,
    BernsteinSurvival("ph", frailty="normal"),
    SemiparametricSurvival(frailty="gamma"),
]
each_model = pytest.mark.parametrize("estimator", MODELS, ids=lambda each: type(each).__name__)


def test_snails_match_lme4():
    data, reference = shared_table("snail_cadmium")
    y = IntervalSurv.from_dataframe("left", "right", data, cluster="vessel", count="count")
    model, lme4 = (
        SemiparametricSurvival(frailty="normal").fit(data[["cadmium"]], y),
        reference["cloglog_random_vessel"],
    )
    assert model.coef_ == pytest.approx(lme4["coef"]["cadmium"], 1e-4)
    assert model.standard_errors_ == pytest.approx(lme4["se"]["cadmium"], 1e-3)
    assert model.frailty_variance_ == pytest.approx(lme4["cluster_sd"] ** 2, 1e-4)


def test_on_a_grid_it_is_the_grouped_model():
    X, y = make_split_plot(12, coef=[0.5], unit_sd=0.6, random_state=0)
    model, grouped = (
        SemiparametricSurvival(frailty="normal").fit(X, y),
        GroupedTimeSurvival().fit(X, y),
    )
    assert model.log_likelihood_ == pytest.approx(grouped.log_likelihood_)
    assert_allclose(model.cluster_effects_, grouped.cluster_effects_, atol=1e-4)
    for method, own in [("predict_survival_function", ()), ("predict_cluster_survival", (3,))]:
        curves = (getattr(each, method)(X[-1:], *own, times=[2, 5]) for each in (model, grouped))
        assert_allclose(*curves, atol=1e-4)
    columns = ["se", "adjusted_se", "df"]
    assert_allclose(model.summary()[columns], grouped.summary()[columns], 0.02)


@pytest.mark.parametrize("entry", ["cluster", "subject"])
def test_exact_times_match_the_gammas_closed_form(entry):
    rng, cluster = np.random.default_rng(0), np.arange(240) // 3
    x, start = rng.standard_normal(240), rng.uniform(0, 0.5, 240)
    time = start + rng.exponential(size=240) / rng.gamma(2, 0.5, 80)[cluster] / np.exp(x / 2)
    event, time = time < 3, np.minimum(time, 3)

    def deviance(params):
        ratio, (shape, a) = np.exp(params[0] * x + params[1]), np.exp(params[2:])
        total, entered, n = (
            np.bincount(cluster, v) for v in (ratio * time**shape, ratio * start**shape, event)
        )
        since = entered * (entry == "cluster")
        value = special.gammaln(a + n) - special.gammaln(a) + a * np.log(a + since)
        value -= (a + n) * np.log(a + since + total - entered)
        return -value.sum() - event @ np.log(ratio * shape * time ** (shape - 1))

    best = optimize.minimize(deviance, np.zeros(4))
    y = IntervalSurv.from_right_censored(time, event, entry=start, cluster=cluster)
    model = fit(WEIBULL, x[:, None], y, frailty_entry=entry)
    assert model.log_likelihood_ == pytest.approx(-best.fun)
    assert_allclose([*model.coef_, model.frailty_variance_], [best.x[0], np.exp(-best.x[3])], 1e-4)
    for bound in model.frailty_summary().loc["variance"].iloc[1:]:
        held = optimize.minimize(lambda p, v=bound: deviance(np.append(p, -np.log(v))), best.x[:3])
        assert 2 * (held.fun - best.fun) == pytest.approx(3.84, abs=0.02)
    with pytest.raises(ValueError, match="frailty_entry="):
        fit(WEIBULL, x[:, None], y)


@each_model
@pytest.mark.parametrize("kind", ["normal", "gamma"])
def test_the_truth_is_recovered(estimator, kind):
    X, y = make_frailty(1000, frailty=kind, random_state=0)
    model = fit(estimator, X, y, frailty=kind)
    assert (np.abs(model.coef_ - [0.7, -0.5]) < 3 * model.standard_errors_).all()
    assert model.frailty_variance_ == pytest.approx(0.5, abs=0.12)
    # A new cluster's curve is that of the population.
    plain = (
        SemiparametricSurvival(variance=None)
        .fit(None, y)
        .predict_survival_function(None, times=TIMES)
    )
    assert_allclose(
        model.predict_survival_function(X, times=TIMES).mean(axis=0), plain[0], atol=0.04
    )
    assert_valid_curves(model, X[:3], [1, 3, 1e9])


@pytest.mark.parametrize("estimator", MODELS[::2], ids=["Weibull", "NPMLE"])
def test_the_tests_are_likelihood_ratios(estimator):
    model = fit(estimator, X, y)
    gain = model.log_likelihood_ - fit(estimator, X, y, frailty=None).log_likelihood_
    statistic, _, p_value = model.frailty_test()
    assert statistic == pytest.approx(2 * gain, 1e-3)
    assert p_value == pytest.approx(special.ndtr(-np.sqrt(statistic)))
    gain = model.log_likelihood_ - fit(estimator, X[["x"]], y).log_likelihood_
    assert model.likelihood_ratio_test(X, y, "arm").statistic == pytest.approx(2 * gain, 1e-4)
    assert model.wald_test("arm").p_value == pytest.approx(model.summary().loc["arm", "p_value"])


@each_model
def test_clusters_that_are_all_alike_give_the_plain_fit(estimator):
    rows = np.tile(np.arange(80), 3)
    alike = IntervalSurv.from_arrays(
        y["left"][rows], y["right"][rows], cluster=np.arange(240) // 80
    )
    model = fit(estimator, X.iloc[rows], alike)
    assert model.frailty_variance_ < 1e-6
    assert_allclose(
        model.coef_,
        fit(estimator, X.iloc[rows], alike[["left", "right"]], frailty=None).coef_,
        1e-3,
    )
    assert model.frailty_summary().loc["variance", "lower"] == 0
    assert model.frailty_test().p_value == pytest.approx(0.5, abs=0.01)


@cases_in_turn(MODELS, "scale", [0.013, 70.0])
def test_order_labels_and_units_change_nothing(estimator, scale):
    order, model = np.random.default_rng(0).permutation(len(y)), fit(estimator, X, y)
    labels = pd.Series(y["cluster"]).map("herd {}".format)
    other = IntervalSurv.from_arrays(y["left"] * scale, y["right"] * scale, cluster=labels)
    moved = fit(estimator, X.iloc[order] + scale, other[order])
    assert moved.frailty_variance_ == pytest.approx(model.frailty_variance_, 1e-4)
    assert moved.cluster_effects_["herd 7"] == pytest.approx(model.cluster_effects_[7], abs=1e-4)


@each_model
def test_it_goes_with_strata_changing_effects_and_paths(estimator):
    model, path = (
        fit(estimator, X, y, strata="arm", time_varying="x"),
        {"subject": 0, "start": [0, 2]},
    )
    assert model.frailty_variance_ == pytest.approx(
        fit_once(estimator, X, y).frailty_variance_, 0.25
    )
    rows = pd.DataFrame({"arm": 1, "x": [0.3, 0.3 + 1e-9]})
    along = model.predict_survival_interval(rows, TIMES[1:2], episodes=path)
    assert_allclose(along, model.predict_survival_interval(rows[:1], TIMES[1:2]), atol=1e-6)
    assert along[0] < model.predict_survival_function(rows[:1], times=TIMES[1:2]) < along[1]


def test_the_bootstrap_draws_clusters():
    model = fit(WEIBULL, X, y, variance="bootstrap", n_bootstrap=60, random_state=0)
    assert_allclose(model.standard_errors_, fit(WEIBULL, X, y).standard_errors_, 0.3)


@pytest.mark.parametrize(
    ("y", "params", "message"),
    [
        (y, {"model": "aft"}, "frailty needs model='ph'"),
        (y, {"alpha": 0.1}, "cannot be combined with alpha"),
        (y, {"frailty": "lognormal"}, "frailty must be one of"),
        (y[["left", "right"]], {}, "needs two or more clusters"),
        (recorded(y, weight=2.0), {}, "sampling weights"),
        (recorded(y, cutoff=50.0), {}, "cannot be combined with a cutoff"),
        (y, {"frailty": None}, "has no frailty"),
    ],
)
def test_refusals(y, params, message):
    with pytest.raises(ValueError, match=message):
        fit(WEIBULL, X.assign(side=X["x"] > 0), y, **params).frailty_test()


def test_clusters_of_one_get_a_warning():
    with pytest.warns(IdentifiabilityWarning, match="one subject"):
        fit(WEIBULL, X, IntervalSurv.from_arrays(y["left"], y["right"], cluster=np.arange(len(y))))


def test_a_variance_that_is_only_round_off_is_printed_as_zero():
    left = np.tile(np.arange(6.0), 10)
    y = IntervalSurv.from_arrays(left, left + 1, cluster=np.arange(60) // 6)
    model = ParametricSurvival("ph", frailty="gamma").fit(np.arange(60)[:, None] % 2, y)
    assert "frailty with variance 0\n" in str(model.summary())
