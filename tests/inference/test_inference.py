"""Standard errors, tests and intervals, for every estimator that has them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import (
    TIMES,
    X,
    adapt,
    all_estimators,
    estimators_having,
    estimators_with,
    every_class_and_case,
    fit,
    fit_once,
    known_fault,
    quick,
    quick_classes,
    quick_estimators,
    simulate_for,
)

from sksurv_ic import (
    AdditiveHazardsSurvival,
    GeneralizedExponentialMixture,
    IntervalSurv,
    MixtureCureSurvival,
    ParametricSurvival,
    SampledCohortSurvival,
    SemiparametricSurvival,
)

with_coefficients = estimators_with("wald_test", among=quick_classes)
one_predictor = estimators_with(
    "wald_test", without=["transition_features"], among=quick_estimators
)
with_intervals = estimators_with("predict_survival_interval", among=all_estimators)
FRAME = pd.DataFrame(X, columns=["a", "b"])


def summary(model, level=0.95):
    """The rows that belong to `coef_`."""
    table = model.summary(level=level)
    if "cause" in table.index.names:
        return table.loc[1]
    return table.loc["latency"] if "latency" in table.index else table


@one_predictor
def test_summary(estimator):
    model = fit_once(estimator, FRAME)
    table = summary(model, 0.9)
    assert list(table.index) == ["a", "b"]
    assert_allclose(
        table["upper"] - table["coef"], 1.644854 * model.standard_errors_.ravel(), rtol=1e-6
    )
    assert_allclose(np.diag(model.covariance_), table["se"] ** 2)
    assert_allclose(
        summary(model, 1 - table["p_value"]["a"])[["lower", "upper"]].abs().min(axis=1)["a"],
        0,
        atol=1e-6,
    )


@with_coefficients
def test_the_variance_methods_agree(estimator):
    X, y = simulate_for(estimator, 400, random_state=0)
    estimator, y = adapt(estimator, y)
    expected = fit_once(estimator, X, y).standard_errors_
    for variance in ("hessian", "profile"):
        assert_allclose(fit(estimator, X, y, variance=variance).standard_errors_, expected, 0.1)
    skipped = fit(estimator, X, y, variance=None)
    assert np.isnan(skipped.standard_errors_).all()
    with pytest.raises(ValueError, match="need a variance"):
        skipped.predict_survival_interval(X[:2], TIMES)


# One function resamples for every class, and test_workers.py runs each class's refits. These have a
# smooth curve, a step curve, two sets of coefficients, and several causes.
@pytest.mark.parametrize(
    "estimator",
    [
        ParametricSurvival(),
        SemiparametricSurvival(),
        quick(MixtureCureSurvival()),
        SampledCohortSurvival(),
    ],
    ids=repr,
)
def test_the_bootstrap_agrees_with_them(estimator):
    X, y = simulate_for(estimator, 400, random_state=0)
    estimator, y = adapt(estimator, y)
    expected = fit_once(estimator, X, y).standard_errors_
    resampled = fit(estimator, X, y, variance="bootstrap", n_bootstrap=40, random_state=0)
    assert_allclose(resampled.standard_errors_, expected, rtol=0.35)  # 3 sd at 40 resamples
    lower, upper = resampled.predict_survival_interval(X[:2], TIMES[:3])
    assert ((upper - lower > 0.01) & (upper - lower < 0.3)).all()


def assert_copies_add_no_information(estimator, variance, tolerance):
    """Check the errors from clusters of four copies. Ignoring the clusters would halve them."""
    X, y = simulate_for(estimator, 300, random_state=2)
    estimator, y = adapt(estimator, y)
    rows = np.repeat(np.arange(300), 4)
    copies = IntervalSurv.from_arrays(y["left"][rows], y["right"][rows], cluster=rows.astype(str))
    robust = fit(estimator, X[rows], copies, variance=variance, n_bootstrap=30, random_state=0)
    assert_allclose(robust.standard_errors_, fit_once(estimator, X, y).standard_errors_, tolerance)


# Where a cluster has an effect of its own, exact copies say that its variance is infinite.
@every_class_and_case(
    estimators_having("wald_test", without=["split_plot_table"], among=quick_estimators),
    "variance",
    ["auto", "profile"],
)
def test_copies_within_a_cluster_add_no_information(estimator, variance):
    assert_copies_add_no_information(estimator, variance, tolerance=0.2)


# One function draws the clusters for every class.
@pytest.mark.parametrize("estimator", [SemiparametricSurvival(), SampledCohortSurvival()], ids=repr)
def test_the_bootstrap_keeps_the_copies_within_a_cluster_together(estimator):
    assert_copies_add_no_information(estimator, "bootstrap", tolerance=0.4)


@with_intervals
def test_bands_hold_intervals_which_hold_the_curve(estimator, request):
    model, times = fit_once(estimator), np.r_[0.0, TIMES]
    rows = np.vstack([X[:3], [[1e4, 0], [-1e4, 0]]])
    curve = model.predict_survival_function(rows, times=times)
    narrow = model.predict_survival_interval(rows, times, level=0.5)
    lower, upper = model.predict_survival_interval(rows, times)
    band = model.predict_survival_interval(rows, times, band=True)
    nested = [0 * curve, band[0], lower, narrow[0], curve, narrow[1], upper, band[1], 0 * curve + 1]
    assert (lower[:, 0] == 1).all()
    assert ((upper - lower)[:3, 2:4] > 0.05).all()
    assert (band[1] - band[0] > upper - lower)[:3, 2:4].all()
    known_fault(
        request,
        isinstance(estimator, SampledCohortSurvival),
        "the interval's upper bound rises with time, and only the band's is kept from that",
    )
    assert (np.diff(nested, axis=0) >= -1e-12).all()


@one_predictor
def test_wald_tests_follow_from_the_covariance(estimator):
    model = fit_once(estimator, FRAME)
    part = {"part": "latency"} if hasattr(model, "incidence_coef_") else {}
    assert model.wald_test("b", **part).p_value == pytest.approx(summary(model)["p_value"]["b"])
    joint = model.coef_.ravel() @ np.linalg.solve(model.covariance_, model.coef_.ravel())
    for features in (None, [1, "a"]):
        assert model.wald_test(features, **part)[:2] == pytest.approx((joint, 2))


@one_predictor
def test_wald_tests_take_contrasts_and_refuse_unknown_features(estimator):
    model = fit_once(estimator, FRAME)
    assert model.wald_test(contrast=[1, 1], value=model.coef_.sum()).p_value == pytest.approx(1)
    with pytest.raises(ValueError, match="features holds 'c', but X has 'a', 'b'"):
        model.wald_test("c")


@estimators_with("likelihood_ratio_test", among=quick_estimators)
def test_likelihood_ratio_tests_are_close_to_walds(estimator):
    X, y = simulate_for(estimator, 1000, coef=[0.5, 0.1, 0], random_state=0)
    estimator, y = adapt(estimator, y)
    model = fit(estimator, X, y)
    for features in (1, [1, 2], None):
        ratio, wald = model.likelihood_ratio_test(X, y, features), model.wald_test(features)
        assert ratio[:2] == pytest.approx(wald[:2], rel=0.15)
    clustered = IntervalSurv.from_arrays(y["left"], y["right"], cluster=np.arange(1000) // 2)
    with pytest.raises(ValueError, match="does not allow for clusters"):
        model.likelihood_ratio_test(X, clustered)


@estimators_with("predict_survival_interval", among=quick_estimators)
@pytest.mark.filterwarnings("ignore:The NPMLE falls steeply")
def test_late_entry_is_honoured_where_ignoring_it_fails(estimator):
    if isinstance(estimator, AdditiveHazardsSurvival):
        estimator = AdditiveHazardsSurvival()  # three pieces are too few for this baseline
    kind, coef = getattr(estimator, "model", "ph"), float(hasattr(estimator, "wald_test"))
    X, y, truth = simulate_for(
        estimator,
        6000,
        coef=[coef],
        entry=(0.3, 3),
        return_truth=True,
        random_state=0,
    )
    estimator, y = adapt(estimator, y)
    if kind == "po" and hasattr(estimator, "distribution"):
        estimator = clone(estimator).set_params(reference=[0])  # only there is it Weibull
    if isinstance(estimator, GeneralizedExponentialMixture):
        estimator = clone(estimator).set_params(method="mle")  # its posterior has this likelihood
    model = fit(estimator, X, y)
    naive = fit(estimator, X, IntervalSurv.from_arrays(y["left"], y["right"]), variance=None)
    expected = truth.survival([[0]], [1.5, 2.5]) / truth.survival([[0]], [model.start_time_])
    assert_allclose(model.predict_survival_function([[0]], times=[1.5, 2.5]), expected, atol=0.07)
    assert (naive.predict_survival_function([[0]], times=[1.5, 2.5]) > expected + 0.12).all()
    if coef:
        assert abs(model.coef_.flat[0] - 1) < 3 * model.standard_errors_.flat[0] < 0.3
