"""The illness-death model whose hazard of dying ill follows the time since the onset."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from support import assert_derivatives, fit, fit_once

from sksurv_ic import IllnessDeathSurvival, IntervalSurv, ParametricSurvival
from sksurv_ic._models.multistate.quadrature import row_log_likelihood
from sksurv_ic.datasets import make_illness_death

X, y = make_illness_death(200, clock="reset", random_state=0)
RESET = IllnessDeathSurvival("weibull", clock="reset")
# The last visit without the illness, the first with it, and the two ends of the death's interval.
ROWS = [
    (1, 2, 3, 3),
    (1, 2, 2, 2),
    (1, 2, 2.0001, 2.0001),
    (0, 2, 2, 2),
    (0, 2, 2, np.inf),
    (1, 1, 4, 4),
    (0, np.inf, 3, 3),
    (1, np.inf, 4, np.inf),
    (1, np.inf, 2, 3),
    (2, 3, 2, 3),
]


def with_shapes(shapes):
    """The fitted transitions at other Weibull shapes."""
    transitions = fit_once(RESET, X, y)._curves.curves.transitions
    return {k: transitions[k].with_baseline(log_slope=np.log(shapes[k])) for k in range(3)}


def log_likelihoods(transitions, resets_clock=True, entry=0.0):
    """Those of ROWS, for a subject at the reference."""
    model = fit_once(RESET, X, y)
    left, right, alive, dead = np.array(ROWS, dtype=float).T
    sample = model._transformed(model._read_sample(X, y, None, False)).take(slice(len(ROWS)))
    sample = replace(sample, X=0 * sample.X, left=left, right=right, entry=np.minimum(left, entry))
    sample = replace(sample, death=np.column_stack([alive, dead]))
    return row_log_likelihood(
        sample, replace(model._states, resets_clock=resets_clock), transitions, 5
    )


def by_quad(transitions, left, right, alive, dead):
    """The probability of one of ROWS. The variable of integration is the illness's duration."""
    shape = np.array([m.baseline.slope for m in transitions.values()])
    rate = np.hstack([m.baseline.cumulative_hazard(np.ones(1)) for m in transitions.values()])

    def survival(t, k):
        return np.exp(-rate[k] * max(t, 0) ** shape[k])

    def density(t, k):
        return rate[k] * shape[k] * t ** (shape[k] - 1) * survival(t, k)

    def leaves(u, k):
        return density(u, k) * survival(u, 1 - k)

    def through_illness(w):
        dies = density(w, 2) if alive == dead else survival(w, 2) - survival(w + dead - alive, 2)
        return leaves(alive - w, 0) * dies

    if left == right:
        return through_illness(alive - left)
    low = alive - min(right, dead if dead < np.inf else alive)
    ends = np.unique(np.clip([low, 0, (alive - left) / 2, alive - left], low, None))
    ill = sum(quad(through_illness, a, b)[0] for a, b in pairwise(ends))
    if right < np.inf:
        return ill
    if dead == np.inf:
        return ill + survival(alive, 0) * survival(alive, 1)
    return ill + (leaves(dead, 1) if alive == dead else quad(leaves, alive, dead, (1,))[0])


@pytest.mark.parametrize("shapes", [(2, 1.5, 0.2), (0.5, 0.7, 0.6), (1, 1, 3)])
def test_the_likelihood_matches_quad(shapes):
    transitions = with_shapes(shapes)
    expected = np.log([by_quad(transitions, *row) for row in ROWS])
    # The score reports a rounded death as a density, which changes nothing at a width of 1.
    assert_allclose(log_likelihoods(transitions), expected, atol=5e-6)


@settings(max_examples=4, derandomize=True, deadline=None)
@given(st.floats(0.5, 3), st.floats(0.5, 3), st.sampled_from([0.0, 0.5]))
def test_the_clocks_agree_if_the_hazard_of_dying_ill_is_constant(first, second, entry):
    transitions = with_shapes((first, second, 1))
    reset, forward = (log_likelihoods(transitions, clock, entry) for clock in (True, False))
    assert_allclose(reset, forward, atol=5e-6)


def test_derivatives_match_finite_differences():
    model = IllnessDeathSurvival(degree=2, clock="reset")
    model._start_fit()
    data = make_illness_death(80, clock="reset", entry=(0, 1), random_state=0)
    result = model._solve(model._read_training_sample(*data, None)).result
    weights = np.array([0.5, 0.2, 0.3])
    point = result.curves.with_parts(
        {k: part.with_baseline(weights=weights) for k, part in result.curves.parts.items()}
    )
    unit = np.eye(len(point.params))
    free = [unit[place[:-3]] for place in point.places.values()]
    on_the_simplex = [np.diff(unit[place[-3:]], axis=0) for place in point.places.values()]
    likelihood = result.fit.problem.complete_likelihood(point)
    assert_derivatives(likelihood, point, np.vstack(free + on_the_simplex), 1e-5)


def exactly_timed():
    """Each subject's onset or inf, and a target in which no illness can have been missed."""
    ill = np.isfinite(y["right"])
    onset = np.where(ill, (y["left"] + y["right"]) / 2, np.inf)
    left = np.where(ill, onset, y["time"])
    return ill, left, onset


def test_exact_onsets_give_the_ordinary_fit_to_the_durations():
    ill, left, onset = exactly_timed()
    model = fit(RESET, X, IntervalSurv.from_illness_death(left, onset, y["time"], y["dead"]))
    durations = IntervalSurv.from_right_censored((y["time"] - onset)[ill], y["dead"][ill])
    alone = ParametricSurvival("ph").fit(X[ill], durations)
    assert_allclose(model.coef_[2], alone.coef_, atol=1e-5)
    assert_allclose(model.standard_errors_[2], alone.standard_errors_, rtol=1e-4)


def test_an_onset_at_the_time_of_death_needs_a_resolution():
    ill, left, onset = exactly_timed()
    row = np.flatnonzero(ill & y["dead"])[0]
    left[row] = onset[row] = y["time"][row]
    columns = (left, onset, y["time"], y["dead"])
    with pytest.raises(ValueError, match=f"very time of death in row {row}.*resolution="):
        fit(RESET, X, IntervalSurv.from_illness_death(*columns))
    target = IntervalSurv.from_illness_death(*columns, resolution=0.01)
    model = fit(RESET, X, target)
    assert model.score(X, target) * len(X) == pytest.approx(model.log_likelihood_, abs=1e-3)


def test_the_clock_is_checked():
    with pytest.raises(ValueError, match="clock"):
        fit(RESET, X, y, clock="backward")
