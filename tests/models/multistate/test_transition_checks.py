"""The proportionality test and the plot of fit, for competing risks and for illness and death."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose

from sksurv_ic import (
    CompetingRisksSurvival,
    FineGraySurvival,
    IllnessDeathSurvival,
    IntervalSurv,
    ParametricSurvival,
)
from sksurv_ic._models.multistate.proportionality import TransitionScores
from sksurv_ic._models.multistate.quadrature import row_log_likelihood
from sksurv_ic.datasets import make_competing_visits, make_illness_death
from sksurv_ic.plotting import FitDisplay


@pytest.fixture(scope="module")
def competing():
    X, y = make_competing_visits(300, random_state=0)
    names = np.array(["", "relapse", "death"])[y["cause"]]
    y = IntervalSurv.from_arrays(y["left"], y["right"], cause=names)
    return CompetingRisksSurvival("weibull", variance=None).fit(X, y), X, y


def draw(*arguments, **options):
    return FitDisplay.from_estimator(*arguments, ax=Figure().subplots(), **options)


@pytest.mark.parametrize("is_survey", [False, True])
def test_on_exact_times_each_cause_has_the_single_event_test(is_survey):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "site": rng.choice(list("abc"), 200)})
    X["centre"] = rng.integers(2, size=200)
    entry = rng.uniform(0, 0.3, 200) * is_survey
    time = entry + rng.weibull(1.3, 200)
    cause = rng.integers(3, size=200)
    fields = {"entry": entry}
    options = {"variance": None}
    if is_survey:
        fields |= {"cluster": np.arange(200) // 4, "weight": rng.uniform(1, 3, 200)}
        options["strata"] = "centre"
    y = IntervalSurv.from_arrays(time, np.where(cause > 0, time, np.inf), cause=cause, **fields)
    table = CompetingRisksSurvival("weibull", **options).fit(X, y).proportionality_test(X, y)
    for k in 1, 2:
        y = IntervalSurv.from_arrays(time, np.where(cause == k, time, np.inf), **fields)
        single = ParametricSurvival("ph", **options).fit(X, y).proportionality_test(X, y)
        pd.testing.assert_frame_equal(table.loc[k], single, rtol=1e-3)
    assert table.index[-1] == ("global", "global")
    assert table["df"].iloc[-1] == 2 * single["df"].iloc[-1]


class Tilted:
    """A transition's curves under the alternative, with the arm's gamma and beta, and a quartic."""

    def __init__(self, model, time_scale, params):
        self.model, self.time_scale, self.params = model, time_scale, params

    def cumulative_hazard(self, X, times):
        times = np.broadcast_to(times, (len(X), times.shape[1]))
        g = self.time_scale(times)
        gamma, beta, *quartic = self.params
        tilt = X[:, :1] * (gamma * g + beta) + legvander(g, 4) @ quartic
        return self.model.cumulative_hazard(X, times) * np.exp(tilt)

    def log_hazard(self, X, times):
        before, after = (self.cumulative_hazard(X, times * share) for share in (0.9999, 1.0001))
        return np.log((after - before) / (0.0002 * times))


@pytest.mark.parametrize("clock", ["forward", "reset"])
def test_the_score_is_the_slope_of_the_likelihood_under_the_alternative(clock):
    X, y = make_illness_death(200, entry=(0.5, 1), clock=clock, random_state=0)
    X = X[["arm"]]
    model = IllnessDeathSurvival("weibull", clock=clock, variance=None).fit(X, y)
    rows = model._transformed(model._read_sample(X, y, None, reset=False))
    rows = replace(rows, row=np.arange(len(rows)))
    scores = TransitionScores(model._curves, rows, rows.X[:, :1], np.ones((3, 1), bool), 5)
    direction = np.random.default_rng(0).normal(size=21)

    def log_likelihood(step):
        tilted = {
            k: Tilted(curves, scores._time_scales[k], step * direction[scores._positions[k]])
            for k, curves in model._curves.curves.transitions.items()
        }
        return row_log_likelihood(rows, model._states, tilted, 5).sum()

    slope = (log_likelihood(1e-4) - log_likelihood(-1e-4)) / 2e-4
    assert_allclose(scores.score @ direction, slope, rtol=2e-3)


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_a_count_is_the_same_as_repeated_rows_in_any_order(competing, seed):
    model, X, y = competing
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 3, len(y))
    rows = rng.permutation(np.arange(len(y)).repeat(count))
    repeated = model.proportionality_test(X.iloc[rows], y[rows])
    pd.testing.assert_frame_equal(model.proportionality_test(X, y, count), repeated, rtol=1e-4)


def test_a_transition_has_rows_only_for_its_own_features():
    X, y = make_illness_death(150, random_state=0)
    features = {"healthy_dead": [], "ill_dead": ["x"]}
    model = IllnessDeathSurvival("weibull", transition_features=features, variance=None)
    table = model.fit(X, y).proportionality_test(X, y)
    assert table.loc["ill_dead"].index.tolist() == ["x", "global"]
    assert "healthy_dead" not in table.index
    assert table["df"].tolist() == [1, 1, 2, 1, 1, 3]


def test_the_checks_refuse_what_they_cannot_judge(competing):
    model, X, y = competing
    renamed = np.where(y["cause"] == "", "", "stroke")
    other = IntervalSurv.from_arrays(y["left"], y["right"], cause=renamed)
    with pytest.raises(ValueError, match="a new cause"):
        model.proportionality_test(X, other)
    with pytest.raises(ValueError, match="no event of the model's causes"):
        draw(model, X, other)
    with pytest.raises(ValueError, match="The group False has no event"):
        draw(model, X, y, y["right"] < np.inf)
    with pytest.raises(ValueError, match="endpoint= needs"):
        draw(model, X, y, endpoint="overall")
    with pytest.raises(ValueError, match=r"12 curves.*cause="):
        draw(model, X, y, np.arange(len(y)) % 6)


def test_the_plot_pairs_each_mean_incidence_with_the_nonparametric_one(competing):
    model, X, y = competing
    display = draw(model, X, y, X["arm"])
    treated = (X["arm"] == 1).to_numpy()
    observed, times, fitted = display.groups[-1]
    assert observed.line_.get_label() == "Relapse, arm = 1"
    assert_allclose(fitted, model.predict_cumulative_incidence(X[treated], times)[:, 1].mean(0))
    npmle = CompetingRisksSurvival("step").fit(None, y[treated])
    last_incidence = npmle.predict_cumulative_incidence(None, times[-1:])[0, 1, 0]
    assert_allclose(observed.line_.get_ydata()[-1], last_incidence)

    fine_gray = FineGraySurvival("relapse", degree=0, variance=None).fit(X, y)
    ((same, _, fitted),) = draw(fine_gray, X[treated], y[treated]).groups
    assert_allclose(same.probabilities, observed.probabilities)
    assert_allclose(fitted, fine_gray.predict_cumulative_incidence(X[treated], times)[:, 0].mean(0))


def test_the_range_of_progression_free_survival_holds_both_readings_of_a_death():
    _, y = make_illness_death(80, random_state=0)
    model = IllnessDeathSurvival("weibull", variance=None).fit(None, y)
    # One is found ill at the second visit, one dies at 2.5 after it, and two stay healthy.
    y = IntervalSurv.from_illness_death(
        [1, 2, 3, 3], [2, np.inf, np.inf, np.inf], [3, 2.5, 3, 3], [False, True, False, False]
    )
    (free, times, fitted), (overall, _, _) = draw(model, None, y).groups
    positions = np.searchsorted(times, [0.5, 1.5, 2.2, 2.8])
    assert_allclose(free.lower[positions], [1, 0.75, 0.5, 0.5], atol=1e-6)
    assert_allclose(free.upper[positions], [1, 1, 0.75, 0.5], atol=1e-6)
    assert_allclose(fitted, model.predict_survival_function(None, times=times)[0], atol=1e-5)
    assert_allclose(overall.probabilities, [0.25])


def test_under_late_entry_a_right_model_follows_the_observed_deaths():
    """Entrants are healthy, so Kaplan and Meier's curve lies above that of a cohort from time 0."""
    rng = np.random.default_rng(0)
    entry = rng.choice([0.0, 1.0, 2.0, 3.0], 1500)
    onset = entry + rng.exponential(1, 1500)
    death = onset + rng.exponential(2, 1500)
    end = entry + 1.5
    ill = np.where(onset < end, onset, np.inf)
    y = IntervalSurv.from_illness_death(
        np.minimum(onset, end), ill, np.minimum(death, end), death < end, entry=entry
    )
    with pytest.warns(match="No row shows"):
        model = IllnessDeathSurvival("weibull", variance=None).fit(None, y)
    ((observed, times, fitted),) = draw(model, None, y, endpoint="overall").groups
    last_survival = 1 - observed.probabilities.sum()
    assert abs(fitted[-1] - last_survival) < 0.03
    assert 1 - model.predict_state_probabilities(None, times[-1:])[0, 2, 0] < last_survival - 0.1
