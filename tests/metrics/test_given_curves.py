"""Another model's curves are scored as they are given, where they are given, and for what."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sksurv.functions import StepFunction
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
from sksurv.util import Surv

from sksurv_ic import (
    CompetingRisksSurvival,
    IntervalSurv,
    MidpointAdapter,
    ParametricSurvival,
    metrics,
)
from sksurv_ic.compare import compare_models
from sksurv_ic.datasets import make_competing_visits

MONTHS = np.arange(1.0, 37)


def churn(n):
    """The feature, the true monthly curves and the target. Most leave when a contract ends."""
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(n, 1))
    survival = np.exp(-np.cumsum(np.exp(0.5 * x) * np.where(MONTHS % 6, 0.01, 0.3), axis=1))
    month = 1 + (survival > rng.uniform(size=(n, 1))).sum(axis=1)
    return x, survival, IntervalSurv.from_right_censored(np.minimum(month, 36), month <= 36)


def test_monthly_curves_get_the_likelihood_of_plain_arithmetic():
    _, survival, y = churn(1500)
    padded, rows, month = np.c_[np.ones(len(y)), survival], np.arange(len(y)), y["left"].astype(int)
    chances = np.where(y["right"] < np.inf, padded[rows, month - 1], 2 * padded[rows, month])
    expected = np.log(chances - padded[rows, month]).mean()
    intervals = IntervalSurv.from_arrays(y["left"] - (y["right"] < np.inf), y["right"])
    functions = [StepFunction(MONTHS, each) for each in survival]
    for target in (y, intervals):
        assert metrics.log_likelihood(target, survival, MONTHS) == pytest.approx(expected)
        assert metrics.log_likelihood(target, functions) == pytest.approx(expected)


def test_a_curve_may_reach_zero_and_an_interval_that_it_rules_out_costs_little():
    y = IntervalSurv.from_arrays([0, 1], [1, 2])
    assert metrics.log_likelihood(y, [0.75, 0.0], [1, 2]) == pytest.approx(np.log(3 / 16) / 2)
    assert metrics.brier_score(y, [[0, 0], [1, 0]], [1, 2]) == pytest.approx([0, 0])
    _, survival, y = churn(300)
    survival[:, 2] = survival[:, 1]
    assert -4 < metrics.log_likelihood(y, survival, MONTHS) < -2


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.RoundingWarning")
def test_the_adapter_keeps_the_peaks_of_monthly_data():
    x, survival, y = churn(1500)
    y = IntervalSurv.from_arrays(y["left"], y["right"], resolution=1)  # the peaks are no heaps
    models = {"Weibull": ParametricSurvival(), "Cox": MidpointAdapter(CoxPHSurvivalAnalysis())}
    scores = compare_models(models, x, y, cv=2)["log_likelihood"]
    assert scores.index[0] == "Cox"
    assert scores["Cox"] == pytest.approx(metrics.log_likelihood(y, survival, MONTHS), abs=0.05)


def crossing(n):
    """Two groups whose curves cross near time 2, their hidden times, and y from four visits."""
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(n, 1))
    shape = np.where(x, 4.0, 0.6)
    time = 2.2 * rng.weibull(shape)
    visits = rng.uniform(0, 1.8, (n, 4)).cumsum(axis=1)
    y = IntervalSurv.from_wide_visits(visits, visits >= time)
    return x, lambda times: np.exp(-((np.array(times) / 2.2) ** shape)), time, y


def test_where_curves_cross_the_scores_are_those_of_the_hidden_times():
    x, true_curves, time, y = crossing(4000)
    survival, alive = true_curves(times := [1.0, 3.0]), time > [1.0, 3.0]
    brier = metrics.brier_score(y, survival, times)
    assert_allclose(brier, ((alive - survival) ** 2).mean(axis=0), atol=0.01)
    exact = [roc_auc_score(*columns) for columns in zip(alive.T, survival.T, strict=True)]
    assert_allclose(metrics.time_dependent_auc(y, -survival, times), exact, atol=0.02)
    proportional = ParametricSurvival("ph").fit(x, y).predict_survival_function(x, times=times)
    assert (brier < metrics.brier_score(y, proportional, times)).all()


def test_the_auc_scorer_ranks_by_the_risk_at_each_horizon():
    x, _, time, y = crossing(2000)
    model = ParametricSurvival("ph", strata=0).fit(x, y)
    horizons = metrics.calibration_table(y, model.predict_survival_function(x))["horizon"].unique()
    survival = model.predict_survival_function(x, times=horizons)
    exact = [roc_auc_score(time > h, own) for h, own in zip(horizons, survival.T, strict=True)]
    assert metrics.auc_scorer(model, x, y) == pytest.approx(np.mean(exact), abs=0.02)
    assert metrics.time_dependent_auc(y, model.predict(x)).mean() < np.mean(exact) - 0.05
    events = Surv.from_arrays(np.ones(len(x), dtype=bool), time[:, 0])
    without_curves = IPCRidge().fit(x, events)
    expected = metrics.time_dependent_auc(y, -without_curves.predict(x)).mean()
    assert metrics.auc_scorer(without_curves, x, y) == pytest.approx(expected)


def test_scores_are_at_the_times_given_and_no_default_lies_outside_them():
    _, true_curves, _, y = crossing(300)
    scores = metrics.brier_score(y, true_curves(times := [99, 0.5, 0, 0.7]), times)
    given = true_curves([0.5, 0.7]), [0.5, 0.7]
    inside = metrics.brier_score(y, *given, horizons=[0.5, 0.7])
    assert_allclose(scores, [np.nan, inside[0], np.nan, inside[1]])
    mean = metrics.integrated_brier_score(y, true_curves(times), times)
    assert mean == pytest.approx(inside.mean())
    assert metrics.calibration_table(y, *given)["horizon"].between(0.5, 0.7).all()
    functions = [StepFunction(np.array(given[1]), each) for each in given[0]]
    assert metrics.brier_score(y, functions)[-1] == pytest.approx(inside[1])
    assert_allclose(metrics.brier_score(y, functions, given[1]), inside)
    with pytest.raises(ValueError, match="in the unit of y"):
        metrics.brier_score(y, given[0], [365, 730])


def test_round_off_in_single_precision_is_no_rise():
    curve = np.array([0.9, 0.7, 0.7 + 1.1e-6, 0.2], dtype=np.float32)
    y = IntervalSurv.from_arrays([0, 3], [1, 4])
    assert metrics.log_likelihood(y, curve, [1, 2, 3, 4]) == pytest.approx(np.log(0.05) / 2, 1e-5)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("log_likelihood", "predict_survival_function"),
        ("brier_score", "predict_survival_function"),
        ("integrated_brier_score", "predict_survival_function"),
        ("calibration_error", "predict_survival_function"),
        ("time_dependent_auc", "predict"),
        ("concordance_index", "predict"),
    ],
)
def test_several_causes_are_pooled_only_on_request(name, method):
    X, y = make_competing_visits(100, random_state=0)
    model, metric = CompetingRisksSurvival("weibull").fit(X, y), getattr(metrics, name)
    predictions = getattr(model, method)(X)
    for cause in (None, 3):
        with pytest.raises(ValueError, match="'any'"):
            metric(y, predictions, cause=cause)
    pooled = metric(y[["left", "right"]], predictions)
    assert_allclose(metric(y, predictions, cause="any"), pooled)
    if name != "log_likelihood":  # that scorer is the model's own score, which has the causes
        assert_allclose(metrics.Scorer(metric, method)(model, X, y), pooled)
