"""Simulated competing risks and illness-death data, seen at visits. No baseline is a Weibull."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils import check_random_state

from .._typing import Array
from ..target import IntervalSurv
from ._changing import between_visits, draw_visits
from ._simulated import draw_entered

# A hazard with a hump, and two that grow exponentially.
_BASELINES = stats.fisk(2.5, scale=5), stats.gompertz(0.1, scale=3), stats.gompertz(0.4, scale=3)
# The true chances are sums over so many short stretches.
_STRETCHES = 4000


@dataclass(frozen=True)
class StateTruth:
    """The model behind :func:`make_competing_visits` and :func:`make_illness_death`.

    The first baseline is log-logistic, and the others are Gompertz's.

    Parameters
    ----------
    coef : ndarray of shape (2 or 3, 2)
        Each transition's log hazard ratios.
    """

    coef: Array

    def incidence(self, X: Any, times: Any, start: float = 0.0) -> Array:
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
        return np.dstack([self._flows(X, start, time)[0].sum(axis=2) for time in times])

    def state_probabilities(self, X: Any, times: Any, start: float = 0.0) -> Array:
        """Compute the true chances of being healthy, ill and dead.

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
        healthy = 1 - self.incidence(X, times, start).sum(axis=1)
        pairs = (self._flows(X, start, time) for time in times)
        ill = np.column_stack([(flows[:, 0] * alive).sum(axis=1) for flows, alive in pairs])
        return np.stack([healthy, ill, 1 - healthy - ill], axis=1)

    def _flows(self, X: Any, start: float, time: float) -> tuple[Array, Array]:
        """What leaves by each exit in each stretch, and the ill's chance to outlive the rest."""
        grid = np.linspace(start, max(time, start), _STRETCHES + 1)
        levels = np.array([-own.logsf(grid) for own in _BASELINES[: len(self.coef)]])
        steps = self._ratios(X)[..., None] * np.diff(levels)
        middles = np.cumsum(steps, axis=2) - steps / 2
        flows = steps[:, :2] * np.exp(-middles[:, :2].sum(axis=1, keepdims=True))
        return flows, np.exp(middles[:, -1] - steps[:, -1].sum(axis=1, keepdims=True))

    def _ratios(self, X: Any) -> Array:
        return np.exp(np.asarray(X, dtype=float) @ self.coef.T)

    def _draw(self, X: Array, transition: int, since: Any, rng: Any) -> Array:
        baseline, level = _BASELINES[transition], rng.exponential(size=len(X))
        return baseline.isf(np.exp(baseline.logsf(since) - level / self._ratios(X)[:, transition]))


def make_competing_visits(
    n_samples: int = 1000,
    *,
    coef: Any = ((0.7, -0.5), (-0.3, 0.4)),
    n_visits: int = 5,
    unknown: float = 0.0,
    entry: tuple[float, float] | None = None,
    return_truth: bool = False,
    random_state: Any = None,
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
    truth, rng = StateTruth(np.reshape(coef, (2, 2))), check_random_state(random_state)
    X, cause, time, entered, visits = _first_events(truth, n_samples, n_visits, entry, rng)
    left, right = between_visits(time[:, None], visits)
    cause = np.where(rng.uniform(size=n_samples) < unknown, -1, cause + 1) * (right < np.inf)
    y = IntervalSurv.from_arrays(left, right, cause=cause, entry=None if entry is None else entered)
    return (X, y, truth) if return_truth else (X, y)


def make_illness_death(
    n_samples: int = 1000,
    *,
    coef: Any = ((0.7, -0.5), (-0.3, 0.4), (0.0, 0.3)),
    n_visits: int = 5,
    entry: tuple[float, float] | None = None,
    return_truth: bool = False,
    random_state: Any = None,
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
    truth, rng = StateTruth(np.reshape(coef, (3, 2))), check_random_state(random_state)
    X, cause, time, entered, visits = _first_events(truth, n_samples, n_visits, entry, rng)
    end = visits[:, -1] + 0.5
    death = np.where(cause == 0, truth._draw(X, 2, np.minimum(time, end), rng), time)
    left, right = between_visits(time[:, None], visits)
    outcome = np.maximum(left, entered), np.where(right < death, right, np.inf)
    death = np.maximum(death, time)
    y = IntervalSurv.from_illness_death(
        *outcome, np.minimum(death, end), death < end, entry=None if entry is None else entered
    )
    return (X, y, truth) if return_truth else (X, y)


def _first_events(truth: StateTruth, n: int, n_visits: int, entry: Any, rng: Any) -> list[Any]:
    """The features, each subject's first transition and its time, its entry and its visits."""

    def draw() -> tuple[Array, Array, Array]:
        X = np.column_stack([rng.randint(2, size=n), rng.standard_normal(n)])
        times = np.array([truth._draw(X, k, 0.0, rng) for k in range(2)])
        return X, times.argmin(axis=0), times.min(axis=0)

    X, *columns, entered = draw_entered(draw, n, entry, rng)
    visits = entered[:, None] + 5 / n_visits * draw_visits(n, n_visits, rng)
    return [pd.DataFrame(X, columns=["arm", "x"]), *columns, entered, visits]
