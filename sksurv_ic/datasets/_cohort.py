"""A simulated cohort with competing risks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._typing import Array
from ..target import IntervalSurv
from ._simulated import draw_entered

# The causes share one Weibull shape, which gives their incidences a closed form.
_SHAPE = 1.5


@dataclass(frozen=True)
class CompetingTruth:
    """The model behind simulated competing risks.

    Cause k has the cumulative hazard ``rates[k] * t**1.5 * exp(coef[k] @ x)``.

    Parameters
    ----------
    coef : ndarray of shape (n_causes, n_features)
        Each cause's log hazard ratios.
    rates : ndarray of shape (n_causes,)
        Each cause's cumulative hazard at time 1 and x = 0.
    """

    coef: Array
    rates: Array

    def incidence(self, X: Any, times: Any, start: float = 0.0) -> Array:
        """Compute the true cumulative incidences.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.
        times : array-like of shape (n_times,)
            The times.
        start : float, default=0.0
            Condition on no event by this time.

        Returns
        -------
        incidence : ndarray of shape (n_samples, n_causes, n_times)
            The chance of each cause by each time.
        """
        rates = self.rates * np.exp(np.asarray(X, dtype=float) @ self.coef.T)
        total = rates.sum(axis=1, keepdims=True)
        baseline = np.maximum(np.asarray(times, dtype=float), start) ** _SHAPE - start**_SHAPE
        return (rates / total)[:, :, None] * -np.expm1(-total * baseline)[:, None]


def make_competing_risks(
    n_samples: int = 2000,
    *,
    coef: Any = ((0.7, 0.3), (-0.5, 0.5)),
    rates: Any = (0.05, 0.04),
    correlation: float = 0.0,
    entry: tuple[float, float] | None = None,
    return_truth: bool = False,
    random_state: Any = None,
) -> tuple[Any, ...]:
    """Simulate cause-specific proportional hazards, with every covariate measured.

    Hide the expensive ones with :mod:`sksurv_ic.sampling`. Follow-up after entry is uniform on
    (0.5, 1.5).

    Parameters
    ----------
    n_samples : int, default=2000
        The number of subjects.
    coef : array-like of shape (n_causes, n_features)
        Each cause's log hazard ratios.
    rates : array-like of shape (n_causes,)
        Each cause's cumulative hazard at time 1 and x = 0.
    correlation : float, default=0.0
        Between any two of the standard normal features, from 0 to 1.
    entry : (float, float), optional
        Entry times are uniform on this range, and only subjects who reach theirs are kept.
    return_truth : bool, default=False
        Return ``truth`` too.
    random_state : int, RandomState or None, default=None
        Pass an int for the same draws on every call.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The features.
    y : structured ndarray of shape (n_samples,)
        The target, with ``cause``.
    truth : CompetingTruth
        The model behind the data. Only with ``return_truth``.
    """
    truth = CompetingTruth(np.atleast_2d(np.asarray(coef, float)), np.asarray(rates, float))
    if truth.rates.shape != truth.coef.shape[:1] or not 0 <= correlation <= 1:
        raise ValueError("coef needs a row per rate, and correlation must lie in [0, 1].")
    rng = check_random_state(random_state)

    def draw() -> tuple[Array, Array, Array]:
        X = np.sqrt(1 - correlation) * rng.standard_normal((n_samples, truth.coef.shape[1]))
        X += np.sqrt(correlation) * rng.standard_normal((n_samples, 1))
        times = rng.exponential(1 / (truth.rates * np.exp(X @ truth.coef.T))) ** (1 / _SHAPE)
        return X, times.argmin(axis=1) + 1, times.min(axis=1)

    X, cause, time, entered = draw_entered(draw, n_samples, entry, rng)
    end = entered + rng.uniform(0.5, 1.5, n_samples)
    y = IntervalSurv.from_competing_risks(
        cause * (time <= end), np.minimum(time, end), entry=None if entry is None else entered
    )
    return (X, y, truth) if return_truth else (X, y)
