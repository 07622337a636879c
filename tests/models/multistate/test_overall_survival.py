"""Overall survival and the survival of the ill, under both clocks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import fit, fit_once

from sksurv_ic import IllnessDeathSurvival, IntervalSurv, MultipleImputation, ParametricSurvival
from sksurv_ic.compare import standardized_survival
from sksurv_ic.datasets import make_illness_death
from sksurv_ic.plotting import SurvivalCurveDisplay

X, y = make_illness_death(200, clock="reset", random_state=0)
TIMES = np.array([2.0, 4.0])
both_clocks = pytest.mark.parametrize("clock", ["forward", "reset"])


def fitted(clock):
    return fit_once(IllnessDeathSurvival("weibull", clock=clock), X, y)


def alive_by_quad(model, start, time):
    """The overall survival of the first row."""
    shape, scale = model.baseline_params_.to_numpy().T
    ratio = np.exp(model.coef_ @ (X.iloc[0] - model.reference_))

    def total(t):
        return ratio * (t / scale) ** shape

    def healthy(t):
        return np.exp(total(start)[:2].sum() - total(t)[:2].sum())

    def ill_since(u):
        dying = total(time - u) if model.clock == "reset" else total(time) - total(u)
        return healthy(u) * shape[0] / u * total(u)[0] * np.exp(-dying[2])

    return healthy(time) + quad(ill_since, start, time)[0]


@both_clocks
@pytest.mark.parametrize("start", [0.0, 1.5])
def test_overall_survival_matches_quad(clock, start):
    model = fitted(clock)
    expected = np.array([alive_by_quad(model, start, time) for time in TIMES])
    overall = model.overall_survival(start=start)
    assert_allclose(overall.predict_survival_function(X[:1], times=TIMES)[0], expected, atol=1e-7)
    dead = model.predict_state_probabilities(X[:1], TIMES, start=start)[0, 2]
    assert_allclose(1 - dead, expected, atol=1e-6)
    given_alive = overall.predict_survival_function(X[:1], times=[4], start=2)
    assert_allclose(given_alive, expected[1] / expected[0], atol=1e-7)


@both_clocks
def test_medians_and_hazards_follow_from_the_curve(clock):
    overall = fitted(clock).overall_survival()
    medians = overall.predict_quantile(X[:3])
    assert_allclose(overall.predict_survival_function(X[:3], times=medians[:, None]), 0.5)
    rise = np.diff(overall.predict_cumulative_hazard_function(X[:3], times=[2.999, 3.001]))
    assert_allclose(overall.predict_hazard_function(X[:3], times=[3]), rise / 0.002, rtol=1e-5)


def test_overall_bounds_are_close_to_those_of_the_state_dead():
    model = fitted("reset")
    overall = pickle.loads(pickle.dumps(model.overall_survival()))
    lower, upper = model.predict_state_probabilities_interval(X[:2], TIMES)
    expected = 1 - np.array([upper[:, 2], lower[:, 2]])
    assert_allclose(overall.predict_survival_interval(X[:2], TIMES), expected, atol=0.01)


def test_arms_that_are_strata_are_compared_as_healthy_at_one_start():
    X, y = make_illness_death(200, clock="reset", entry=(0, 2), random_state=0)
    is_kept = (X["arm"] == 0) | (y["entry"] > 1)
    X, y = X[is_kept], y[is_kept]
    model = IllnessDeathSurvival("weibull", clock="reset", strata="arm").fit(X, y)
    table = standardized_survival(model.overall_survival(), X[:1], "arm", [0, 1], [4])
    rows = pd.concat([X[:1].assign(arm=0), X[:1].assign(arm=1)])
    dead = model.predict_state_probabilities(rows, [4], start=table["start"][0])[:, 2, 0]
    assert_allclose(table["estimate"], 1 - dead)
    assert table["difference_lower"][1] < table["difference"][1] < table["difference_upper"][1]


def test_standardised_curves_are_drawn_in_the_order_of_the_values():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    table = standardized_survival(fitted("reset").overall_survival(), X[:3], "arm", [1, 0], [4, 2])
    display = SurvivalCurveDisplay.from_standardized(table, ax=figure.subplots())
    assert [line.get_label() for line in display.lines_] == ["1", "0"]
    assert_allclose(display.lines_[0].get_xydata(), table.loc[[1, 0], ["time", "estimate"]])
    with pytest.raises(ValueError, match="standardized_survival"):
        SurvivalCurveDisplay.from_standardized(table[["time", "estimate"]])


def test_overall_survival_ends_a_pipeline_and_only_predicts():
    pipeline = make_pipeline(StandardScaler(), IllnessDeathSurvival("weibull", clock="reset"))
    pipeline.fit(X, y)
    piped = make_pipeline(pipeline[:-1], pipeline[-1].overall_survival())
    overall = fitted("reset").overall_survival()
    assert_allclose(piped.predict(X[:2]), overall.predict(X[:2]), rtol=1e-5)
    for method in (overall.fit, overall.score):
        with pytest.raises(ValueError, match="only predicts"):
            method(X, y)


@both_clocks
def test_with_exact_onsets_the_ill_survive_as_in_an_ordinary_fit(clock):
    ill = np.isfinite(y["right"])
    onset = np.where(ill, (y["left"] + y["right"]) / 2, np.inf)
    target = IntervalSurv.from_illness_death(
        np.where(ill, onset, y["time"]), onset, y["time"], y["dead"]
    )
    model = fit(IllnessDeathSurvival("weibull", clock=clock), X, target)
    origin = onset[ill] if clock == "reset" else 0.0
    deaths = IntervalSurv.from_right_censored(
        y["time"][ill] - origin, y["dead"][ill], entry=onset[ill] - origin
    )
    alone = ParametricSurvival("ph").fit(X[ill], deaths)

    onsets, starts = np.array([1.0, 1.5]), np.array([1.5, 2.5])
    shift = onsets if clock == "reset" else np.zeros(2)
    asked = {"times": TIMES - shift[:, None], "start": starts - shift}
    found = model.predict_survival_after_illness(X[:2], TIMES, onset=onsets, start=starts)
    assert_allclose(found, alone.predict_survival_function(X[:2], **asked), atol=1e-5)

    # One interval is Wilson's and the other is on the log-log scale, but their margins are equal.
    lower, _ = model.predict_survival_after_illness_interval(X[:2], [4], onset=onsets, start=starts)
    lower_alone = alone.predict_survival_interval(X[:2], **asked)[0][:, 1:]
    survival = found[:, 1:]
    margin = (survival - lower) * np.sqrt(survival * (1 - survival) / (lower * (1 - lower)))
    log_log_margin = np.log(np.log(lower_alone) / np.log(survival))
    assert_allclose(margin, -survival * np.log(survival) * log_log_margin, rtol=1e-3)


def test_imputation_pools_the_survival_of_the_ill():
    estimator = IllnessDeathSurvival("weibull", clock="reset")
    pooled = MultipleImputation(estimator, random_state=0).fit(X, y)
    found = pooled.predict_survival_after_illness_interval(X[:2], TIMES, onset=1)
    expected = fitted("reset").predict_survival_after_illness_interval(X[:2], TIMES, onset=1)
    assert_allclose(found, expected, atol=1e-6)
    with pytest.raises(ValueError, match="predict_state_probabilities"):
        pooled.overall_survival()


def test_impossible_onsets_are_refused():
    predict = fitted("reset").predict_survival_after_illness
    with pytest.raises(ValueError, match="start comes before onset in row 1"):
        predict(X[:2], TIMES, onset=[1, 2], start=1.5)
    with pytest.raises(ValueError, match="onset is negative, missing or infinite in row 0"):
        predict(X[:2], TIMES, onset=[np.nan, 2])
