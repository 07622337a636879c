"""Hazard ratios that change with time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import assert_valid_curves, fit, fit_once

from sksurv_ic import BernsteinSurvival, IntervalSurv, ParametricSurvival, SemiparametricSurvival
from sksurv_ic.datasets import make_changing_effect, make_episodes
from sksurv_ic.plotting import EffectOverTimeDisplay

X, y = make_changing_effect(300, random_state=0)
TIMES, WEIBULL = np.array([0.7, 1.5, 2.5, 4.0]), ParametricSurvival("ph", time_varying="arm")
MODELS = [WEIBULL, BernsteinSurvival("ph"), SemiparametricSurvival()]
each_model = pytest.mark.parametrize("estimator", MODELS, ids=lambda each: type(each).__name__)


@each_model
def test_a_falling_effect_is_found(estimator):
    X, y = make_changing_effect(4000, random_state=0)
    model = fit(estimator, X, y, time_varying=True)
    table = model.effect_over_time(TIMES, level=0.999)
    truth = np.append(1 - TIMES / 5, [-0.5] * 4)
    assert ((table["lower"] < truth) & (truth < table["upper"])).all()
    assert (table["upper"] - table["lower"]).max() < 1
    p_values = model.constancy_test()["p_value"]
    assert p_values["arm"] < 1e-4 < p_values["x"]
    assert model.coef_.shape == (2,)
    assert_valid_curves(model, X[:5], [1, 3, 100])


def test_on_few_visits_it_is_a_coefficient_for_each_interval():
    left, right = np.minimum(np.floor(y["left"] / 1.5), 3), np.ceil(y["right"] / 1.5)
    right = np.where(right > 3, np.inf, right)
    model = SemiparametricSurvival(time_varying="arm").fit(X, IntervalSurv.from_arrays(left, right))
    rows, piece = np.divmod(np.arange(900), 3)
    split = np.column_stack([X["arm"].to_numpy()[rows, None] * np.eye(3)[piece], X["x"][rows]])
    by_hand = fit(
        SemiparametricSurvival(),
        split,
        IntervalSurv.from_episodes(rows, piece, left[rows], right[rows]),
    )
    table = model.effect_over_time([0.5, 1.5, 2.5])
    assert_allclose(table[["coef", "lower"]], by_hand.summary()[["coef", "lower"]][:3], atol=1e-4)
    test = by_hand.wald_test(contrast=np.diff(np.eye(4)[:3], axis=0))
    assert_allclose(model.constancy_test().loc["arm"], test, 1e-3)


def test_the_curves_follow_the_effect_and_give_the_likelihood():
    model, rows = fit(WEIBULL, X, y), pd.DataFrame({"arm": [0, 1], "x": 0})
    ratio = np.diff(np.log(model.predict_hazard_function(rows, times=TIMES)), axis=0)[0]
    assert_allclose(ratio, model.effect_over_time(TIMES)["coef"], atol=0.1)
    assert 300 * model.score(X, y) == pytest.approx(model.log_likelihood_)
    assert model.aic_ == pytest.approx(2 * (2 + 2 + 4 - model.log_likelihood_))
    assert np.diff(model.predict(rows)) > 0
    assert np.isinf(model.effect_over_time([50])[["lower", "upper"]]).all(axis=None)


def test_it_goes_with_episodes():
    X, y = make_episodes(300, random_state=0)
    model = fit(WEIBULL, X, y, time_varying="marker")
    assert 300 * model.score(X, y) == pytest.approx(model.log_likelihood_)


@given(st.floats(-100, 100), st.floats(0.01, 100), st.sampled_from(MODELS))
def test_units_change_nothing(shift, scale, estimator):
    other = IntervalSurv.from_arrays(y["left"] * scale, y["right"] * scale)
    estimator = clone(estimator).set_params(time_varying="arm")
    model = fit_once(estimator, X, y)
    moved = fit(estimator, X * scale + shift, other)
    effects = moved.effect_over_time(TIMES * scale).iloc[:, 2:] * scale
    assert_allclose(effects, model.effect_over_time(TIMES).iloc[:, 2:], atol=1e-4)


def test_a_category_is_tested_whole_and_clusters_widen_the_intervals():
    grouped = X.assign(site=pd.Categorical(np.arange(300) % 3))
    assert fit(WEIBULL, grouped, y, time_varying="site").constancy_test().loc["site", "df"] == 8
    rows = np.repeat(np.arange(300), 3)
    copies = fit(
        WEIBULL,
        X.iloc[rows],
        IntervalSurv.from_arrays(y["left"][rows], y["right"][rows], cluster=rows),
    )
    widths = (m.effect_over_time([2.5]).eval("upper - lower") for m in (copies, fit(WEIBULL, X, y)))
    assert_allclose(*widths, 0.1)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"model": "po"}, "needs model='ph'"),
        ({"alpha": 0.1}, "cannot be combined with alpha"),
        ({"time_varying": "age"}, "time_varying holds 'age'"),
        ({"time_varying_df": 1}, "time_varying_df must be"),
        ({"time_varying": None}, "No effect changes"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        fit(WEIBULL, X, y, **params).effect_over_time([1])


def test_the_plot_draws_the_table():
    model = fit(WEIBULL, X, y)
    (line,) = EffectOverTimeDisplay.from_estimator(model, times=TIMES).lines_
    assert_allclose(line.get_ydata(), model.effect_over_time(TIMES)["coef"])
