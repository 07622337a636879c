"""Competing risks under features that change over time."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from support import assert_derivatives

from sksurv_ic import CompetingRisksSurvival, IntervalSurv, ParametricSurvival

N = 60
rng = np.random.default_rng(0)
SUBJECT = np.arange(N).repeat(3)
START = np.column_stack(
    [rng.uniform(0, 0.2, N) * (np.arange(N) % 2), rng.uniform(0.2, 0.8, (N, 2))]
)
START = START.cumsum(axis=1).ravel()
X = rng.normal(size=(3 * N, 2))
TIME = (0.2 + rng.weibull(1.5, N))[SUBJECT]
CAUSE = rng.choice(3, N)[SUBJECT]
LEFT = np.where(CAUSE > 0, np.maximum(TIME - 0.7, START[::3][SUBJECT]), TIME)
RIGHT = np.where(CAUSE > 0, TIME + 0.3, np.inf)
PARTLY_KNOWN = np.where((SUBJECT % 7 == 0) & (CAUSE > 0), -1, CAUSE)
Y = IntervalSurv.from_episodes(SUBJECT, START, LEFT, RIGHT, cause=PARTLY_KNOWN)


@pytest.fixture(scope="module")
def model():
    return CompetingRisksSurvival("weibull").fit(X, Y)


def by_quad(model, features, starts, cause, low, high):
    """The chance of this cause in (low, high] along a path, or of no event by `low` for cause 0."""
    shape, scale = model.baseline_params_.to_numpy().T
    ratios = np.exp((features - model.reference_) @ model.coef_.T)
    stops = np.append(starts[1:], np.inf)

    def survival(t):
        at_start, at_stop = (np.minimum([starts, stops], t)[..., None] / scale) ** shape
        return np.exp(-np.sum(ratios * (at_stop - at_start)))

    def density(t):
        hazards = ratios[np.searchsorted(starts, t) - 1] * shape / t * (t / scale) ** shape
        return survival(t) * (hazards.sum() if cause == -1 else hazards[cause - 1])

    return survival(low) if cause == 0 else quad(density, low, high, points=starts)[0]


def test_each_subjects_likelihood_is_the_integral_along_its_path(model):
    scores = model.log_likelihood_samples(X, Y)
    for subject in range(15):
        rows = subject == SUBJECT
        outcome = PARTLY_KNOWN[rows][0], LEFT[rows][0], RIGHT[rows][0]
        chance = by_quad(model, X[rows], START[rows], *outcome)
        assert scores[subject] == pytest.approx(np.log(chance), abs=1e-5)
    assert scores.sum() == pytest.approx(model.log_likelihood_, abs=1e-4)
    assert model.score(X, Y) == pytest.approx(scores.mean())


def test_derivatives_agree_with_finite_differences(model):
    estimator = model._unfitted_copy()
    estimator._start_fit()
    fit = estimator._solve(estimator._read_training_sample(X, Y, None)).result.fit
    elsewhere = replace(fit.model, coef=fit.model.coef + 0.3)
    directions = np.eye(len(elsewhere.params))[fit.problem.free_positions(elsewhere)]
    assert_derivatives(fit.problem.complete_likelihood(elsewhere), elsewhere, directions)


def test_incidences_along_a_path_are_the_integrals_and_lie_inside_their_intervals(model):
    path = {"subject": SUBJECT[:6], "start": START[:6]}
    times = [0.9, 1.7]
    incidences = model.predict_cumulative_incidence(X[:6], times, start=[0, 0.5], episodes=path)
    for subject, start in enumerate([0, 0.5]):
        rows = subject == SUBJECT
        integrals = [
            [by_quad(model, X[rows], START[rows], k, start, t) for t in times] for k in (1, 2)
        ]
        at_start = by_quad(model, X[rows], START[rows], 0, start, None)
        assert_allclose(incidences[subject], np.divide(integrals, at_start), 1e-6)

    bounds = model.predict_cumulative_incidence_interval(
        X[:6], times, start=[0, 0.5], episodes=path
    )
    assert ((bounds[0] < incidences) & (incidences < bounds[1])).all()
    # A change after the last time leaves the intervals of the first features.
    late_change = {"subject": [0, 0], "start": [0, 2]}
    along = model.predict_cumulative_incidence_interval(X[:2], times, episodes=late_change)
    assert_allclose(along, model.predict_cumulative_incidence_interval(X[:1], times), 1e-5)


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.floats(0.01, 0.19))
def test_cutting_an_episode_in_two_changes_nothing(model, delay):
    cut = [
        np.tile(SUBJECT, 2),
        np.append(START, START + delay),
        np.tile(LEFT, 2),
        np.tile(RIGHT, 2),
    ]
    y = IntervalSurv.from_episodes(*cut, cause=np.tile(PARTLY_KNOWN, 2))
    other = CompetingRisksSurvival("weibull").fit(np.tile(X, (2, 1)), y)
    assert_allclose(other.summary(), model.summary(), 1e-8)


@pytest.mark.parametrize(
    "fields",
    [{}, {"cluster": SUBJECT % 20}, {"weight": rng.uniform(0.5, 2, 3 * N)}],
    ids=["plain", "clusters", "changing weights"],
)
def test_on_exact_times_with_gaps_each_cause_has_its_single_event_fit(fields):
    next_start = np.where(np.arange(3 * N) % 3 == 2, np.inf, np.roll(START, -1))
    is_last = next_start >= TIME
    stop = np.where(is_last, TIME, next_start - 0.1 * (SUBJECT % 4 == 0))
    used = START < TIME
    times = SUBJECT[used], START[used], stop[used]
    cause = (CAUSE * is_last)[used]
    fields = {name: values[used] for name, values in fields.items()}

    y = IntervalSurv.from_start_stop(*times, cause, **fields)
    joint = CompetingRisksSurvival("weibull").fit(X[used], y)
    score = 0.0
    for k in range(2):
        y_of_cause = IntervalSurv.from_start_stop(*times, cause == k + 1, **fields)
        alone = ParametricSurvival("ph").fit(X[used], y_of_cause)
        assert_allclose(joint.coef_[k], alone.coef_, atol=1e-5)
        assert_allclose(joint.standard_errors_[k], alone.standard_errors_, 1e-4)
        score += alone.score(X[used], y_of_cause)
    assert joint.score(X[used], y) == pytest.approx(score, abs=1e-5)


def test_a_lasso_meets_its_conditions_for_a_maximum():
    """The score's slope is alpha where a coefficient is free, and less where it is zero."""
    lasso = CompetingRisksSurvival("weibull", alpha=0.03, l1_ratio=1).fit(X, Y)
    assert 0 < np.count_nonzero(lasso.coef_) < 4
    curves = lasso._curves
    slopes = []
    for step in 1e-4 * np.diag(1 / lasso._whitening.units):
        scores = []
        for coef in (curves.curves.coef + step, curves.curves.coef - step):
            lasso._curves = replace(curves, curves=curves.curves.with_coef(coef))
            scores.append(lasso.score(X, Y))
        slopes.append((scores[0] - scores[1]) / 2e-4)
    signs = np.sign(lasso.coef_.ravel())
    assert_allclose(np.compress(signs != 0, slopes), 0.03 * signs[signs != 0], atol=1e-4)
    assert np.abs(slopes).max() < 0.0301


def test_the_npmle_refuses_gaps_and_paths():
    times = [0, 0, 1], [0, 2, 0], [1, 3, 2]
    with pytest.raises(ValueError, match="gaps between"):
        CompetingRisksSurvival("step").fit(None, IntervalSurv.from_start_stop(*times, [0, 1, 2]))
    npmle = CompetingRisksSurvival("step").fit(None, Y)
    with pytest.raises(ValueError, match="could follow episodes"):
        npmle.predict_cumulative_incidence(None, [1], episodes={"subject": [0], "start": [0]})
