"""Simulators of competing risks and of illness and death, in subjects who are seen at visits.

Every subject starts in one state, and leaves it by transition 0 or 1. These are the two competing
causes, or falling ill and dying without the illness. The illness-death model adds transition 2,
from illness to death. Transition k has the hazard h_k(t | x) = h0_k(t) * exp(coef[k] @ x), where t
is the time since the origin. Under a reset clock, the t of transition 2 counts from the onset.

With H_k for the cumulative hazards since the start, the true chances are

    P(left by k, by time t) = integral of h_k(u) * exp(-H_0(u) - H_1(u)) du
    P(ill at time t) = integral of h_0(u) * exp(-H_0(u) - H_1(u)) * exp(H_2(u) - H_2(t)) du,

for u from the start to t. Under a reset clock, the last factor is exp(-H_2(t - u)). The integrals
are computed by the midpoint rule.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.utils import check_random_state

from .._typing import Array, RandomState
from .._utils.parameters import check_choice
from ..target import IntervalSurv
from ._observation import between_visits, draw_left_truncated, draw_unit_spaced_visits

# The baseline of each transition: a log-logistic hazard with a hump, and two Gompertz hazards that
# grow exponentially. None is a Weibull, so the data test a baseline's flexibility.
_BASELINES = (
    stats.fisk(2.5, scale=5),
    stats.gompertz(0.1, scale=3),
    stats.gompertz(0.4, scale=3),
)
# Under a reset clock this is the baseline of dying ill. Its hazard is infinite at the onset, and
# then falls.
_DURATION_BASELINE = stats.weibull_min(0.8, scale=3)
# The number of the transition from the first state to illness.
_ILLNESS = 0
# The number of the transition from illness to death.
_DEATH_AFTER_ILLNESS = 2
# The first state is left by the transitions with numbers below this.
_N_EXITS = 2
# The midpoint rule takes this many steps, which makes its error negligible beside any fit's.
_N_INTEGRATION_STEPS = 4000
# The last visit comes about this long after entry, however many visits there are.
_MEAN_FOLLOW_UP = 5
# Deaths are recorded for this long after the last visit.
_EXTRA_FOLLOW_UP_FOR_DEATH = 0.5
# In y, this cause marks an event whose cause was not recorded.
_UNKNOWN_CAUSE = -1


@dataclass(frozen=True)
class StateTruth:
    """The model behind :func:`make_competing_visits` and :func:`make_illness_death`.

    Each transition has proportional hazards. The first one's baseline is log-logistic, and the
    others are Gompertz's. Under a reset clock, that of dying ill is a Weibull of shape 0.8.

    Parameters
    ----------
    coef : ndarray of shape (2 or 3, 2)
        Each transition's log hazard ratios.
    clock : {"forward", "reset"}, default="forward"
        Whether the hazard of dying ill follows the time since the origin or since the onset.
    """

    coef: Array
    clock: str = "forward"

    def incidence(self, X: ArrayLike, times: ArrayLike, start: float = 0.0) -> Array:
        """Compute the true cumulative incidences.

        Parameters
        ----------
        X : array-like of shape (n_samples, 2)
            The features.
        times : array-like of shape (n_times,)
            The times.
        start : float, default=0.0
            Condition on no event by this time.

        Returns
        -------
        incidence : ndarray of shape (n_samples, 2, n_times)
            The chance that each of the first two transitions has come first by each time.
        """
        incidence_by_time = []
        for time in np.asarray(times):
            exit_chances, _ = self._integrands(X, start, time)
            incidence_by_time.append(exit_chances.sum(axis=2))
        return np.dstack(incidence_by_time)

    def state_probabilities(self, X: ArrayLike, times: ArrayLike, start: float = 0.0) -> Array:
        """Compute the true chances of being healthy, ill and dead, in the illness-death model.

        Parameters
        ----------
        X : array-like of shape (n_samples, 2)
            The features.
        times : array-like of shape (n_times,)
            The times.
        start : float, default=0.0
            Condition on being healthy at this time.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, 3, n_times)
            They sum to 1.
        """
        if len(self.coef) == _N_EXITS:
            raise ValueError("Competing causes have no illness state. Call incidence instead.")
        healthy = 1 - self.incidence(X, times, start).sum(axis=1)
        ill_by_time = []
        for time in np.asarray(times):
            exit_chances, survival_when_ill = self._integrands(X, start, time)
            ill_by_time.append((exit_chances[:, _ILLNESS] * survival_when_ill).sum(axis=1))
        ill = np.column_stack(ill_by_time)
        dead = 1 - healthy - ill
        return np.stack([healthy, ill, dead], axis=1)

    def _integrands(self, X: ArrayLike, start: float, end: float) -> tuple[Array, Array]:
        """Divide the time from `start` to `end` into short steps, and return the terms of each.

        Returns
        -------
        exit_chances : ndarray of shape (n_samples, 2, n_steps)
            The chance of leaving the first state in each step, by each of the two exits.
        survival_when_ill : ndarray of shape (n_samples, n_steps)
            The chance that one who falls ill in the middle of each step is alive at `end`. The last
            transition is taken to be that from illness to death.
        """
        edges = np.linspace(start, max(end, start), _N_INTEGRATION_STEPS + 1)
        baselines = _BASELINES[: len(self.coef)]
        baseline_at_edges = np.array([-baseline.logsf(edges) for baseline in baselines])

        # These cumulative hazards have the shape (n_samples, n_transitions, n_steps).
        hazard_in_step = self._hazard_ratios(X)[..., None] * np.diff(baseline_at_edges)
        hazard_to_midpoint = np.cumsum(hazard_in_step, axis=2) - hazard_in_step / 2

        still_in_first_state = np.exp(-hazard_to_midpoint[:, :_N_EXITS].sum(axis=1, keepdims=True))
        exit_chances = hazard_in_step[:, :_N_EXITS] * still_in_first_state
        if self.clock == "reset":
            duration = edges[-1] - (edges[:-1] + edges[1:]) / 2
            log_survival = self._hazard_ratios(X)[:, -1:] * _DURATION_BASELINE.logsf(duration)
            return exit_chances, np.exp(log_survival)
        death_hazard_to_end = hazard_in_step[:, -1].sum(axis=1, keepdims=True)
        survival_when_ill = np.exp(hazard_to_midpoint[:, -1] - death_hazard_to_end)
        return exit_chances, survival_when_ill

    def _hazard_ratios(self, X: ArrayLike) -> Array:
        """Return exp(coef[k] @ x), of shape (n_samples, n_transitions)."""
        return np.exp(np.asarray(X, dtype=float) @ self.coef.T)

    def _draw_transition_times(
        self, X: ArrayLike, transition: int, *, since: Array | float, rng: np.random.RandomState
    ) -> Array:
        """Return when each subject would make this transition, if at risk of it from `since` on.

        That is when the hazard accumulated from then reaches a standard exponential draw.
        """
        baseline = _BASELINES[transition]
        hazard_ratio = self._hazard_ratios(X)[:, transition]
        hazard_at_event = rng.exponential(size=len(hazard_ratio))
        if self.clock == "reset" and transition == _DEATH_AFTER_ILLNESS:
            return since + _DURATION_BASELINE.isf(np.exp(-hazard_at_event / hazard_ratio))
        baseline_log_survival = baseline.logsf(since) - hazard_at_event / hazard_ratio
        return baseline.isf(np.exp(baseline_log_survival))


class _Subjects(NamedTuple):
    """Simulated subjects, up to their exit from the first state and before censoring.

    Attributes
    ----------
    X : DataFrame of shape (n_samples, 2)
        A 0/1 ``arm`` and a standard normal ``x``.
    transition : ndarray of shape (n_samples,)
        The transition, 0 or 1, by which each subject leaves the first state.
    exit_time : ndarray of shape (n_samples,)
        The time of that transition.
    entry_time : ndarray of shape (n_samples,)
        The entry times, which are 0 without left truncation.
    visits : ndarray of shape (n_samples, n_visits)
        The times of the visits.
    """

    X: pd.DataFrame
    transition: Array
    exit_time: Array
    entry_time: Array
    visits: Array


def make_competing_visits(
    n_samples: int = 1000,
    *,
    coef: ArrayLike = ((0.7, -0.5), (-0.3, 0.4)),
    n_visits: int = 5,
    unknown: float = 0.0,
    entry: tuple[float, float] | None = None,
    return_truth: bool = False,
    random_state: RandomState = None,
) -> tuple[Any, ...]:
    """Simulate two competing causes whose events are found at visits.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of subjects.
    coef : array-like of shape (2, 2)
        Each cause's log hazard ratios, for a 0/1 ``arm`` and a normal ``x``.
    n_visits : int, default=5
        The visits, over about five units of time after entry. 1 gives current-status data.
    unknown : float, default=0.0
        The chance that an event's cause is not recorded.
    entry : (float, float), optional
        Entry times are uniform on this range, and only subjects who reach theirs are kept.
    return_truth : bool, default=False
        Return ``truth`` too.
    random_state : int, RandomState or None, default=None
        Pass an int for the same draws on every call.

    Returns
    -------
    X : DataFrame of shape (n_samples, 2)
        The features.
    y : structured ndarray of shape (n_samples,)
        The target, with ``cause``.
    truth : StateTruth
        The model behind the data. Only with ``return_truth``.
    """
    truth = StateTruth(np.reshape(coef, (2, 2)))
    rng = check_random_state(random_state)
    subjects = _draw_subjects(truth, n_samples, n_visits, entry, rng)
    left, right = between_visits(subjects.exit_time[:, None], subjects.visits)

    # In y the causes are numbered from 1, and a right-censored row has 0.
    is_unknown = rng.uniform(size=n_samples) < unknown
    cause = np.where(is_unknown, _UNKNOWN_CAUSE, subjects.transition + 1)
    cause[np.isinf(right)] = 0

    entry_time = None if entry is None else subjects.entry_time
    y = IntervalSurv.from_arrays(left, right, cause=cause, entry=entry_time)
    return (subjects.X, y, truth) if return_truth else (subjects.X, y)


def make_illness_death(
    n_samples: int = 1000,
    *,
    coef: ArrayLike = ((0.7, -0.5), (-0.3, 0.4), (0.0, 0.3)),
    n_visits: int = 5,
    clock: str = "forward",
    entry: tuple[float, float] | None = None,
    return_truth: bool = False,
    random_state: RandomState = None,
) -> tuple[Any, ...]:
    """Simulate an illness that is found at visits, and deaths that are timed exactly.

    Deaths are followed for half a unit of time past the last visit.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of subjects.
    coef : array-like of shape (3, 2)
        Each transition's log hazard ratios, for a 0/1 ``arm`` and a normal ``x``.
    n_visits : int, default=5
        The visits, over about five units of time after entry.
    clock : {"forward", "reset"}, default="forward"
        Whether the hazard of dying ill rises with the time since the origin, or falls with the time
        since the illness began.
    entry : (float, float), optional
        Entry times are uniform on this range, and only those who are healthy then are kept.
    return_truth : bool, default=False
        Return ``truth`` too.
    random_state : int, RandomState or None, default=None
        Pass an int for the same draws on every call.

    Returns
    -------
    X : DataFrame of shape (n_samples, 2)
        The features.
    y : structured ndarray of shape (n_samples,)
        The target, as from :meth:`~sksurv_ic.IntervalSurv.from_illness_death`.
    truth : StateTruth
        The model behind the data. Only with ``return_truth``.
    """
    check_choice("clock", clock, ("forward", "reset"))
    truth = StateTruth(np.reshape(coef, (3, 2)), clock)
    rng = check_random_state(random_state)
    subjects = _draw_subjects(truth, n_samples, n_visits, entry, rng)
    censoring_time = subjects.visits[:, -1] + _EXTRA_FOLLOW_UP_FOR_DEATH

    # An onset after follow-up is moved back to its end. The death is censored either way, and far
    # in the tail the baseline survival would underflow.
    onset_time = np.minimum(subjects.exit_time, censoring_time)
    death_time_if_ill = truth._draw_transition_times(
        subjects.X, _DEATH_AFTER_ILLNESS, since=onset_time, rng=rng
    )
    death_time = np.where(subjects.transition == _ILLNESS, death_time_if_ill, subjects.exit_time)

    # The illness is seen only if the subject lives until the next visit.
    previous_visit, next_visit = between_visits(subjects.exit_time[:, None], subjects.visits)
    last_seen_healthy = np.maximum(previous_visit, subjects.entry_time)
    first_seen_ill = np.where(next_visit < death_time, next_visit, np.inf)

    # Neither that move nor round-off may put a death before the onset.
    death_time = np.maximum(death_time, subjects.exit_time)
    y = IntervalSurv.from_illness_death(
        left=last_seen_healthy,
        right=first_seen_ill,
        time=np.minimum(death_time, censoring_time),
        dead=death_time < censoring_time,
        entry=None if entry is None else subjects.entry_time,
    )
    return (subjects.X, y, truth) if return_truth else (subjects.X, y)


def _draw_subjects(
    truth: StateTruth,
    n_samples: int,
    n_visits: int,
    entry: tuple[float, float] | None,
    rng: np.random.RandomState,
) -> _Subjects:
    """Return subjects who are still in the first state at their entry, with their visits."""

    def draw_batch() -> tuple[Array, Array, Array]:
        """Return the features of new subjects, their first transitions, and the times of those."""
        arm = rng.randint(2, size=n_samples)
        x = rng.standard_normal(n_samples)
        X = np.column_stack([arm, x])
        # Each exit has an independent time, and the earlier one happens.
        latent_times = np.array(
            [
                truth._draw_transition_times(X, transition, since=0.0, rng=rng)
                for transition in range(_N_EXITS)
            ]
        )
        return X, latent_times.argmin(axis=0), latent_times.min(axis=0)

    X, transition, exit_time, entry_time = draw_left_truncated(draw_batch, n_samples, entry, rng)
    mean_gap = _MEAN_FOLLOW_UP / n_visits
    visits = entry_time[:, None] + mean_gap * draw_unit_spaced_visits(n_samples, n_visits, rng)
    return _Subjects(
        X=pd.DataFrame(X, columns=["arm", "x"]),
        transition=transition,
        exit_time=exit_time,
        entry_time=entry_time,
        visits=visits,
    )
