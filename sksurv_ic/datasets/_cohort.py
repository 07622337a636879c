"""A simulated cohort with competing risks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._typing import Array
from ..target import IntervalSurv

_SHAPE = 1.5


@dataclass(frozen=True)
class CompetingTruth:
    """Cause k has the cumulative hazard ``rates[k] * t**1.5 * exp(coef[k] @ x)``."""

    coef: Array
    rates: Array

    def incidence(self, X: Any, times: Any, start: float = 0.0) -> Array:
        """The true incidences (rows, causes, times), given no event by ``start``."""
        rates = self.rates * np.exp(np.asarray(X, dtype=float) @ self.coef.T)
        total = rates.sum(axis=1, keepdims=True)
        clock = np.maximum(np.asarray(times, dtype=float), start) ** _SHAPE - start**_SHAPE
        return (rates / total)[:, :, None] * -np.expm1(-total * clock)[:, None]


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
    coef : array-like of shape (n_causes, n_features)
    rates : array-like of shape (n_causes,)
        Each cause's cumulative hazard at time 1 and x = 0.
    correlation : float, default=0.0
        Between any two of the standard normal features, from 0 to 1.
    entry : (float, float), optional
        Entry times are uniform on this range, and only subjects who reach theirs are kept.
    return_truth : bool, default=False
    random_state : int, RandomState or None

    Returns
    -------
    X, y, and with ``return_truth`` a :class:`CompetingTruth`.
    """
    truth = CompetingTruth(np.atleast_2d(np.asarray(coef, float)), np.asarray(rates, float))
    if truth.rates.shape != truth.coef.shape[:1] or not 0 <= correlation <= 1:
        raise ValueError("coef needs a row per rate, and correlation must lie in [0, 1].")
    rng, d = check_random_state(random_state), truth.coef.shape[1]
    kept = np.zeros((0, d + 3))
    for _ in range(1000):
        X = np.sqrt(1 - correlation) * rng.standard_normal((n_samples, d))
        X += np.sqrt(correlation) * rng.standard_normal((n_samples, 1))
        times = rng.exponential(1 / (truth.rates * np.exp(X @ truth.coef.T))) ** (1 / _SHAPE)
        entered = np.zeros(n_samples) if entry is None else rng.uniform(*entry, n_samples)
        drawn = np.column_stack([X, times.min(axis=1), times.argmin(axis=1) + 1, entered])
        kept = np.vstack([kept, drawn[times.min(axis=1) > entered]])[:n_samples]
        if len(kept) == n_samples:
            break
    else:
        raise ValueError("Fewer than 1 subject in 1,000 reaches its entry time.")
    time, cause, entered = kept[:, d:].T
    end = entered + rng.uniform(0.5, 1.5, n_samples)
    y = IntervalSurv.from_competing_risks(
        cause * (time <= end), np.minimum(time, end), entry=None if entry is None else entered
    )
    return (kept[:, :d].copy(), y, truth) if return_truth else (kept[:, :d].copy(), y)
