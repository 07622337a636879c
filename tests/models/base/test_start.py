"""Predictions and intervals for those who are still event-free at a start."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksurv_ic import (
    BernsteinSurvival,
    CompetingRisksSurvival,
    GroupedTimeSurvival,
    IllnessDeathSurvival,
    IntervalSurv,
    MixtureCureSurvival,
    ParametricSurvival,
    SampledCohortSurvival,
    SemiparametricSurvival,
    Turnbull,
)
from sksurv_ic.datasets import make_competing_risks, make_competing_visits, make_illness_death
from tests.support import X, fit_once, y

WEIBULL = ParametricSurvival("ph")
ROWS = X[:3]
STARTS = np.array([0.0, 0.4, 0.9])
ROW_TIMES = STARTS[:, None] + [0.0, 0.3, 1.0]


def exact_target(n=120):
    rng = np.random.default_rng(0)
    time = rng.weibull(1.5, n)
    end = rng.uniform(0, 3, n)
    return np.minimum(time, end), time <= end


@pytest.mark.parametrize(
    "estimator",
    [
        WEIBULL,
        SemiparametricSurvival("po", variance=None),
        MixtureCureSurvival(n_pieces=3),
        GroupedTimeSurvival(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_predictions_follow_from_the_ratio_of_two_survivals(estimator):
    model = fit_once(estimator)
    plain = model.predict_survival_function(ROWS)
    functions = model.predict_survival_function(ROWS, start=STARTS)
    survival = model.predict_survival_function(ROWS, times=ROW_TIMES, start=STARTS)
    quantiles = model.predict_quantile(ROWS, 0.1, start=STARTS)
    means = model.predict_restricted_mean(ROWS, ROW_TIMES[:, -1:], start=STARTS)
    for i, start in enumerate(STARTS):
        assert_allclose(survival[i], plain[i](ROW_TIMES[i]) / plain[i](start))
        assert_allclose(functions[i]([start / 2, *ROW_TIMES[i]]), [1, *survival[i]])
        assert functions[i](quantiles[i]) <= 0.9 + 1e-9 < functions[i](0.9999 * quantiles[i])
        nodes = start + (np.arange(4000) + 0.5) / 4000
        assert_allclose(means[i], start + functions[i](nodes).mean(), atol=1e-4)


def test_having_no_event_makes_a_cure_likelier():
    model = fit_once(MixtureCureSurvival(n_pieces=3))
    reached = model.predict_survival_function(ROWS, times=STARTS[:, None])[:, 0]
    cure = model.predict_cure_probability(ROWS, start=STARTS)
    assert_allclose(cure, model.predict_cure_probability(ROWS) / reached)
    susceptible = model.predict_susceptible_survival(ROWS, ROW_TIMES, start=STARTS)
    survival = model.predict_survival_function(ROWS, times=ROW_TIMES, start=STARTS)
    assert_allclose(cure[:, None] + (1 - cure[:, None]) * susceptible, survival)


def test_a_known_cluster_is_conditioned_on_its_own_curve():
    target = IntervalSurv.from_arrays(y["left"], y["right"], cluster=np.arange(len(y)) // 5)
    model = ParametricSurvival("ph", frailty="gamma", variance=None).fit(X, target)
    plain = model.predict_cluster_survival(ROWS, 3, ROW_TIMES)
    given_start = model.predict_cluster_survival(ROWS, 3, ROW_TIMES, start=STARTS)
    assert_allclose(given_start, plain / plain[:, :1])


def test_a_start_of_zero_changes_nothing():
    model = fit_once(WEIBULL)
    for method in [
        model.predict_quantile,
        model.predict_restricted_mean,
        model.predict_survival_interval,
        model.predict_quantile_interval,
        model.predict_restricted_mean_interval,
        model.predict_hazard_interval,
    ]:
        assert_array_equal(method(ROWS, [0.5], start=0), method(ROWS, [0.5]))


@settings(max_examples=5, deadline=None, derandomize=True)
@given(first=st.floats(0, 5), gap=st.floats(0, 5))
def test_surviving_two_spans_is_the_product_of_surviving_each(first, gap):
    model = fit_once(WEIBULL)
    times = [first + gap, first + gap + 1]
    both = model.predict_cumulative_hazard_function(ROWS, times=times, start=first)
    second = model.predict_cumulative_hazard_function(ROWS, times=times, start=first + gap)
    assert_allclose(both[:, 1], both[:, 0] + second[:, 1])


def test_a_start_whose_survival_underflows_is_accurate():
    model = fit_once(WEIBULL)
    at_one, at_two = model.predict_cumulative_hazard_function(X[:1], times=[1, 2])[0]
    shape = np.log2(at_two / at_one)
    start = (2000 / at_one) ** (1 / shape)
    median = ((2000 + np.log(2)) / at_one) ** (1 / shape)
    assert_allclose(model.predict_quantile(X[:1], start=start) - start, median - start, rtol=1e-6)
    area, _ = integrate.quad(lambda t: np.exp(2000 - at_one * t**shape), start, 1.1 * start)
    mean = model.predict_restricted_mean(X[:1], 1.1 * start, start=start)
    assert_allclose(mean - start, area, rtol=1e-4)
    lower, upper = model.predict_quantile_interval(X[:1], start=start)
    assert start < lower < median < upper < np.inf


def test_weibull_bounds_equal_the_delta_method_by_hand():
    time, event = exact_target()
    model = ParametricSurvival("ph").fit(None, IntervalSurv.from_right_censored(time, event))
    at_one, at_two = model.predict_cumulative_hazard_function(None, times=[1, 2])[0]
    shape = np.log2(at_two / at_one)
    # The parameters are log H(1) and the shape.
    slopes = np.array([np.ones_like(time), np.log(time)])
    information = slopes * at_one * time**shape @ slopes.T + np.diag([0, event.sum() / shape**2])
    ends = np.array([0.8, 1.2])
    hazard = np.diff(at_one * ends**shape)[0]
    gradient = np.array([1, np.diff(at_one * ends**shape * np.log(ends))[0] / hazard])
    margin = stats.norm.ppf(0.975) * np.sqrt(gradient @ np.linalg.solve(information, gradient))
    bounds = model.predict_survival_interval(None, [1.2], start=0.8)
    assert_allclose(np.ravel(bounds), np.exp(-hazard * np.exp([margin, -margin])), rtol=1e-3)


def test_kaplan_meier_from_a_start_is_that_of_the_survivors_alone():
    time, event = exact_target()
    model = Turnbull().fit(None, IntervalSurv.from_right_censored(time, event))
    kept = time > 0.5
    survivors = Turnbull().fit(None, IntervalSurv.from_right_censored(time[kept], event[kept]))
    assert_allclose(model.predict_quantile(None, start=0.5), survivors.predict_quantile(None))
    assert_allclose(
        model.predict_survival_interval(None, [1.0], start=0.5),
        survivors.predict_survival_interval(None, [1.0]),
        atol=2e-3,
    )
    assert_allclose(
        model.predict_restricted_mean_interval(None, 1.2, start=0.5),
        survivors.predict_restricted_mean_interval(None, 1.2),
        atol=5e-3,
    )


def test_each_row_gets_the_bounds_of_its_own_start_and_stratum():
    features = np.column_stack([X, np.arange(len(X)) % 2])
    model = fit_once(ParametricSurvival("ph", strata=[2]), features, y)
    rows = features[:3]
    order = [2, 0, 1]
    for method in [model.predict_survival_interval, model.predict_restricted_mean_interval]:
        together = np.array(method(rows[order], ROW_TIMES[order, 1:], start=STARTS[order]))
        for position, i in enumerate(order):
            alone = method(rows[[i]], ROW_TIMES[i, 1:], start=STARTS[i])
            assert_allclose(together[:, [position]], alone, atol=1e-5)


def test_past_the_last_visit_a_curve_of_free_shape_is_unknown():
    model = fit_once(BernsteinSurvival(degree=2))
    start = 2 * model.unique_times_[-1]
    for method, argument, expected in [
        (model.predict_survival_interval, [start + 1], [0, 1]),
        (model.predict_quantile_interval, 0.5, [start, np.inf]),
        (model.predict_restricted_mean_interval, start + 1, [start, start + 1]),
    ]:
        assert_allclose(np.ravel(method(X[:1], argument, start=start)), expected)


def test_along_a_path_only_the_features_after_the_start_matter():
    model = fit_once(WEIBULL)
    path = {"episodes": {"subject": [0, 0], "start": [0, 0.5]}, "start": [0.7]}
    assert_allclose(
        model.predict_survival_interval(X[:2], [1.5], **path),
        model.predict_survival_interval(X[1:2], [1.5], start=0.7),
        rtol=1e-3,
    )


@pytest.mark.parametrize(
    ("estimator", "make"),
    [
        (CompetingRisksSurvival(baseline="weibull"), make_competing_visits),
        (SampledCohortSurvival(), make_competing_risks),
    ],
    ids=["visits", "cohort"],
)
def test_incidences_and_survival_from_a_start_sum_to_one(estimator, make):
    features, target = make(200, random_state=0)
    model = fit_once(estimator, features, target)
    rows = features[:3]
    scale = np.median(model.unique_times_)
    arguments = {"times": scale * ROW_TIMES, "start": scale * STARTS}
    incidence = model.predict_cumulative_incidence(rows, **arguments)
    survival = model.predict_survival_function(rows, **arguments)
    assert_allclose(incidence.sum(axis=1) + survival, 1)
    lower, upper = model.predict_cumulative_incidence_interval(rows, **arguments)
    assert ((lower <= incidence + 1e-12) & (incidence <= upper + 1e-12)).all()
    assert_allclose(upper[..., 0], 0, atol=1e-12)


def test_a_cohort_from_a_start_has_greenwoods_variance():
    time, event = exact_target(300)
    model = SampledCohortSurvival().fit(None, IntervalSurv.from_right_censored(time, event))
    in_window = event & (time > 0.6) & (time <= 1.0)
    at_risk = (time >= time[in_window, None]).sum(axis=1)
    error = np.prod(1 - 1 / at_risk) * np.sqrt(np.sum(1 / (at_risk * (at_risk - 1))))
    for method in [model.predict_survival_interval, model.predict_cumulative_incidence_interval]:
        assert_allclose(np.ptp(method(None, [1.0], start=0.6)), 2 * 1.96 * error, rtol=0.05)


def test_time_in_states_takes_a_start_and_a_horizon_for_each_row():
    features, target = make_illness_death(100, random_state=0)
    model = IllnessDeathSurvival(baseline="weibull").fit(features, target)
    durations = model.predict_time_in_states(features[:3], STARTS[:, None] + 2, start=STARTS)
    assert_allclose(durations.sum(axis=1), 2)
    alone = model.predict_time_in_states(features[2:3], 2.9, start=0.9)
    assert_allclose(durations[2:, :, 0], alone)


def test_a_pipeline_passes_on_a_series_of_starts():
    pipeline = make_pipeline(StandardScaler(), ParametricSurvival("ph")).fit(X, y)
    start = pd.Series(STARTS, index=[7, 3, 5])
    assert_allclose(
        pipeline.predict_survival_function(ROWS, times=(start + 1).to_frame(), start=start),
        fit_once(WEIBULL).predict_survival_function(ROWS, times=ROW_TIMES[:, -1:], start=STARTS),
        rtol=1e-5,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": [0, np.nan, 1]}, "missing or infinite in row 1"),
        ({"start": -1}, "0 or more"),
        ({"start": [0, 1]}, "one for each of the 3 curves"),
        ({"start": np.timedelta64(3, "D")}, "in the unit of y"),
        ({"start": pd.Series(STARTS, index=[2, 1, 0])}, "in another order"),
        ({"times": np.ones((2, 2))}, "a row for each of the 3 curves"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_once(WEIBULL).predict_survival_function(pd.DataFrame(ROWS), **arguments)


def test_a_start_that_nobody_reaches_is_refused():
    model = Turnbull().fit(None, IntervalSurv.from_arrays([0, 1, 2], [1, 2, 3]))
    with pytest.raises(ValueError, match="already reached 0 at start in row 1"):
        model.predict_quantile(None, start=[1, 3])
