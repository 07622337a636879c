"""Turnbull's summary tables, its plot by group, and how the results of tests print."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sksurv.datasets import load_veterans_lung_cancer

from sksurv_ic import IntervalSurv, ParametricSurvival, SemiparametricSurvival, Turnbull
from sksurv_ic.compare import logrank_test, standardized_restricted_mean
from sksurv_ic.datasets import load_breast_cosmesis
from sksurv_ic.plotting import ProportionalityDisplay, TurnbullDisplay

X, y = load_breast_cosmesis()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def counts(y, times, sample_weight=None):
    """The subjects, the events, and then those at risk at each time."""
    model = Turnbull(variance=None).fit(None, y, sample_weight)
    return [*model.summary().loc["All", ["subjects", "events"]], *model.summary(times)["at_risk"]]


def test_the_veterans_match_survfit():
    model = Turnbull(strata="Treatment").fit(*load_veterans_lung_cancer())
    # print(survfit(Surv(time, status) ~ trt, veteran)), and its summary at three times.
    medians = model.summary(level=None)
    assert_allclose(medians[["subjects", "events", "median"]], [[69, 64, 103], [68, 64, 52.5]])
    rates = model.summary([30, 100, 365], level=None)
    assert rates.index.names == ["Treatment", "time"]
    assert rates["at_risk"].tolist() == [50, 34, 4, 47, 21, 6]
    expected = [0.7240693, 0.5019808, 0.0708089, 0.6764706, 0.3326471, 0.1097735]
    assert_allclose(rates["survival"], expected, atol=1e-6)


def test_the_tables_hold_the_predictions_of_each_stratum():
    table = X.assign(half=np.resize(["b", "a"], len(X)))
    model = Turnbull(strata=["chemo", "half"]).fit(table, y)
    rows = model.strata_.index.to_frame(index=False)
    rates = model.summary(24, level=0.8)
    assert rates.index.tolist() == [(0, "a", 24), (0, "b", 24), (1, "a", 24), (1, "b", 24)]
    assert_allclose(rates[["survival"]], model.predict_survival_function(rows, times=[24]))
    bounds = model.predict_survival_interval(rows, [24], level=0.8)
    assert_allclose(rates[["lower", "upper"]], np.hstack(bounds))


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.IdentifiabilityWarning")
@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), max_size=8))
def test_those_at_risk_are_those_of_the_definition(rows):
    entry, wait, width, count = np.array([(0, 1, 1, 1), *rows]).T
    left = entry + wait
    right = np.where(width > 0, left + width, np.inf)
    times = np.arange(0, 7, 0.5)[:, None]
    at_risk = (((entry < times) | (entry == 0)) & (times <= left)) @ count
    expected = [count.sum(), count @ (width > 0), *at_risk]
    target = IntervalSurv.from_arrays(left, right, entry=entry)
    assert counts(target, times.ravel(), count) == expected


def test_sampling_weights_change_no_count():
    assert counts(y, [12, 24], np.linspace(0.5, 2, len(y))) == counts(y, [12, 24])


def test_a_subject_counts_once_and_not_in_a_gap():
    episodes = [1, 1, 2, 2, 3], [0, 2, 0, 4, 0], [2, 5, 1, 6, 7], [0, 1, 0, 1, 0]
    changing_weights = IntervalSurv.from_start_stop(*episodes, weight=[1, 2, 1, 3, 1])
    assert counts(changing_weights, [0, 1, 2, 4, 5, 6]) == [3, 2, 3, 3, 2, 2, 3, 2]
    target = IntervalSurv.from_start_stop(*episodes)
    assert counts(target, [0, 1, 2, 4, 5, 6]) == [3, 2, 3, 3, 2, 2, 3, 2]
    display = TurnbullDisplay.from_target(target).add_at_risk(target, times=[2, 5])
    assert display.at_risk_.to_numpy().tolist() == [[2, 3]]


def test_recurrent_events_are_refused():
    target = IntervalSurv.from_start_stop(
        [1, 1, 2], [0, 2, 0], [2, 5, 6], [1, 1, 0], recurrent=True
    )
    model = Turnbull().fit(None, target)
    for method in (Turnbull.summary, TurnbullDisplay.from_estimator):
        with pytest.raises(ValueError, match="expected_events"):
            method(model)


def test_the_first_positive_result_counts_as_the_event():
    target = IntervalSurv.from_current_status(
        [1, 1, 2, 2], [1, 0, 1, 0], count=[2, 8, 6, 4], sensitivity=0.9, specificity=0.95
    )
    assert counts(target, [1, 2]) == [20, 8, 12, 4]


def test_a_saved_model_keeps_its_medians_and_says_what_needs_the_rows():
    arms = pd.DataFrame({"chemo": [0, 0, 0, 1, 1, 1]})
    target = IntervalSurv.from_arrays([1, 2, 3] * 2, [1, 2, 3] * 2, count=[2, 5, 4, 9, 3, 1])
    model = Turnbull(strata="chemo").fit(arms, target)
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    assert_allclose(
        loaded.summary()[["lower", "upper"]].T,
        model.predict_quantile_interval(pd.DataFrame({"chemo": [0, 1]})),
    )
    pd.testing.assert_frame_equal(loaded.summary(2, level=None), model.summary(2, level=None))
    for options in ({"times": 2}, {"level": 0.9}):
        with pytest.raises(ValueError, match="keep_data=True"):
            loaded.summary(**options)


def test_groups_are_drawn_as_each_would_be_alone():
    model = Turnbull(strata="chemo").fit(X, y)
    alone = TurnbullDisplay.from_target(y[X["chemo"] == 1]).line_.get_xydata()
    at_risk = model.summary([0, 20], level=None)["at_risk"]
    for display in TurnbullDisplay.from_estimator(model), TurnbullDisplay.from_target(y, X.chemo):
        legend = [text.get_text() for text in display.ax_.get_legend().get_texts()]
        assert legend == ["chemo = 0", "chemo = 1"]
        assert_allclose(display.lines_[1].get_xydata(), alone, atol=1e-5)
        assert_allclose(display.add_at_risk(times=[0, 20]).at_risk_.stack(), at_risk)


def test_a_risk_is_drawn_with_the_models_bounds():
    model = Turnbull().fit(None, IntervalSurv.from_arrays([0, 2], [1, np.inf], count=[1, 3]))
    display = TurnbullDisplay.from_estimator(model, level=0.9, risk=True)
    assert_allclose(display.regions_[0].get_bbox().bounds, (0, 0, 1, 0.25), atol=1e-6)
    (shading,) = display.ax_.collections
    lower, _ = model.predict_survival_interval(None, [2], level=0.9)
    assert shading.get_paths()[0].vertices[:, 1].max() == pytest.approx(1 - lower.item())
    with pytest.raises(ValueError, match="SurvivalCurveDisplay"):
        TurnbullDisplay.from_estimator(SemiparametricSurvival().fit(X, y), level=0.9)


@pytest.mark.parametrize("is_in_grid", [True, False])
def test_one_ax_is_divided_into_two_panels(is_in_grid):
    figure = plt.figure()
    ax = figure.add_subplot(2, 1, 1) if is_in_grid else figure.add_axes((0.1, 0.5, 0.8, 0.4))
    left, right = ProportionalityDisplay.from_target(y, X["chemo"], ax=ax).ax_
    assert len(left.lines) == len(right.lines) == 2
    assert left.get_position().x1 < right.get_position().x0
    assert right.get_position().y0 == pytest.approx(ax.get_position().y0)


def test_results_print_as_in_a_paper():
    lines = str(logrank_test(y, X["chemo"])).splitlines()
    assert lines[0] == "Log-rank test: chi-squared = 9.36, df = 1, p = 0.00222"
    assert len(lines) == 5
    test = ParametricSurvival("ph").fit(X, y).wald_test("chemo")
    assert str(test) == f"Chi-squared = {test.statistic:.2f}, df = 1, p = {test.p_value:.3g}"


@pytest.mark.filterwarnings("ignore::sksurv_ic.exceptions.IdentifiabilityWarning")
def test_events_after_a_common_cutoff_do_not_narrow_a_means_interval():
    """Given an event by time 3, it cannot matter whether the late ones begin at 3 or after it."""
    arm = pd.DataFrame({"arm": [0, 0, 0, 1, 1, 1, 1]})
    bounds = []
    for late in (3, 3.01):
        left, right = [0, 1, 2, 0, 1, 2, late], [1, 2, 3, 1, 2, 3, 4]
        target = IntervalSurv.from_arrays(left, right, cutoff=[3] * 3 + [4] * 4, count=[20] * 7)
        model = Turnbull(strata="arm").fit(arm, target)
        bounds.append(standardized_restricted_mean(model, arm, "arm", [0, 1], 2.5)["lower"][1])
    assert bounds[0] == pytest.approx(bounds[1], abs=0.01)
