"""Simulated interval-censored data whose true curves are known."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import stats
from sklearn.utils import check_random_state

from .._typing import Array
from ..likelihoods.links import LINKS
from ..solvers.inversion import first_time_at
from ..target import IntervalSurv


@dataclass(frozen=True)
class _Mixture:
    share: float
    first: Any
    second: Any

    def logsf(self, t: Array) -> Array:
        parts = (
            np.log(self.share) + self.first.logsf(t),
            np.log1p(-self.share) + self.second.logsf(t),
        )
        return np.minimum(np.logaddexp(*parts), 0.0)

    def logpdf(self, t: Array) -> Array:
        return np.log(self.share * self.first.pdf(t) + (1 - self.share) * self.second.pdf(t))


# Each named baseline, with the span of time in which its visits fall.
_BASELINES: dict[str, tuple[Any, tuple[float, float]]] = {
    "exponential": (stats.expon(), (0, 5)),
    "gamma": (stats.gamma(5, scale=2), (0, 20)),
    "weibull": (stats.weibull_min(1.5, scale=2), (0, 6)),
    "heavy_tailed": (stats.lognorm(2), (0, 20)),
    "two_humped": (_Mixture(0.5, stats.lognorm(0.3), stats.lognorm(0.15, scale=5)), (0, 12)),
    "burst": (_Mixture(0.5, stats.lognorm(0.25, scale=0.5), stats.expon(scale=100)), (0, 8)),
    "ages": (stats.gamma(6, loc=55, scale=4), (55, 125)),
}


@dataclass(frozen=True)
class Truth:
    """The model behind simulated data. The baseline is the curve at x = 0."""

    model: str
    coef: Array
    baseline: Any

    def survival(self, X: Any, times: Any) -> Array:
        """The true curves, of shape (rows, times), counted from time 0."""
        return np.exp(-self._cumulative_hazard(self._eta(X), np.asarray(times, dtype=float)))

    def density(self, X: Any, times: Any) -> Array:
        """The true densities, of shape (rows, times)."""
        eta, times = self._eta(X), np.asarray(times, dtype=float)
        if self.model == "aft":
            return np.exp(self.baseline.logpdf(times * np.exp(-eta)) - eta)
        log_survival = self.baseline.logsf(times)
        log_ratio = LINKS[self.model].log_hazard_ratio(eta, -log_survival)
        log_hazard = self.baseline.logpdf(times) - log_survival + log_ratio
        return np.exp(log_hazard - self._cumulative_hazard(eta, times))

    def _eta(self, X: Any) -> Array:
        return (np.asarray(X, dtype=float) @ self.coef)[:, None]

    def _cumulative_hazard(self, eta: Array, times: Array) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            if self.model == "aft":
                return -self.baseline.logsf(times * np.exp(-eta))
            return LINKS[self.model].cumulative_hazard(eta, -self.baseline.logsf(times))

    def _draw_times(self, X: Array, rng: np.random.RandomState) -> Array:
        eta = X @ self.coef
        levels = rng.exponential(size=len(X))
        return first_time_at(lambda times: self._cumulative_hazard(eta, times), levels)


def make_interval_censored(
    n_samples: int = 500,
    *,
    model: str = "po",
    coef: Any = (0.5, -0.5),
    baseline: Any = "gamma",
    covariates: str = "normal",
    n_visits: int = 4,
    follow_up: tuple[float, float] | None = None,
    left_censored: float | None = None,
    exact: float = 0.0,
    entry: tuple[float, float] | None = None,
    return_truth: bool = False,
    random_state: Any = None,
) -> tuple[Any, ...]:
    """Simulate subjects who are examined at random visits.

    The designs of Guan, "Maximum likelihood estimation in proportional odds regression model
    based on interval-censored event-time data", have ``baseline`` "exponential" or "gamma",
    ``covariates`` "guan1" or "guan2", and either ``n_visits`` 2 or 5, or ``n_visits=1`` with
    ``left_censored`` 0.25, 0.5 or 0.75.

    Parameters
    ----------
    n_samples : int, default=500
    model : {"po", "ph", "aft"}, default="po"
    coef : array-like of shape (n_features,), default=(0.5, -0.5)
    baseline : str or a frozen SciPy distribution, default="gamma"
        "exponential", "gamma", "weibull", "heavy_tailed" (log-normal with sigma 2), "two_humped",
        "burst" (half the events near 0.5, then a plateau) or "ages" (none before 55).
    covariates : {"normal", "guan1", "guan2"}, default="normal"
        Independent standard normals, or the two covariates of Guan's models I and II.
    n_visits : int, default=4
        Visits per subject; 1 gives current-status data.
    follow_up : (float, float), optional
        Visits begin at the first time, or at entry if that is later, with gaps uniform up to
        the span over ``n_visits``. Named baselines have their own default.
    left_censored : float, optional
        With one visit, time it as a multiple of a second draw of the event time, such that this
        share of rows is left-censored.
    exact : float, default=0.0
        The chance that an event before the last visit is timed exactly.
    entry : (float, float), optional
        Entry times are uniform on this range, and only subjects who reach theirs are kept.
    return_truth : bool, default=False
    random_state : int, RandomState or None

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : structured ndarray of shape (n_samples,)
    truth : Truth
        Only with ``return_truth``.
    """
    if model not in LINKS:
        raise ValueError(f"model must be one of {list(LINKS)}; got {model!r}.")
    if isinstance(baseline, str):
        if baseline not in _BASELINES:
            raise ValueError(f"baseline must be one of {list(_BASELINES)}; got {baseline!r}.")
        baseline, usual_span = _BASELINES[baseline]
        follow_up = follow_up or usual_span
    start, end = follow_up or (0.0, 2 * baseline.ppf(0.8))
    if n_samples < 1 or n_visits < 1:
        raise ValueError("n_samples and n_visits must be at least 1.")
    rng = check_random_state(random_state)
    truth = Truth(model, np.asarray(coef, dtype=float), baseline)
    X, time, entered = _draw_subjects(truth, covariates, n_samples, entry, rng)

    if left_censored is None:
        gaps = rng.uniform(0, (end - start) / n_visits, (n_samples, n_visits))
        visits = np.maximum(entered, start)[:, None] + gaps.cumsum(axis=1)
    elif n_visits == 1 and entry is None:
        factor = _visit_factor(model, tuple(truth.coef), baseline, covariates, left_censored)
        visits = factor * truth._draw_times(X, rng)[:, None]
    else:
        raise ValueError("left_censored needs n_visits=1 and no entry.")
    before = visits < time[:, None]
    left = np.where(before, visits, 0.0).max(axis=1)
    right = np.where(before, np.inf, visits).min(axis=1)
    timed = (rng.uniform(size=n_samples) < exact) & np.isfinite(right)
    left[timed] = right[timed] = time[timed]
    y = IntervalSurv.from_arrays(left, right, entry=None if entry is None else entered)
    return (X, y, truth) if return_truth else (X, y)


def _draw_subjects(
    truth: Truth, covariates: str, n: int, entry: tuple[float, float] | None, rng: Any
) -> tuple[Array, Array, Array]:
    batches = []
    for _ in range(1000):
        X = _draw_covariates(covariates, n, len(truth.coef), rng)
        time = truth._draw_times(X, rng)
        entered = np.zeros(n) if entry is None else rng.uniform(*entry, n)
        batches.append(np.column_stack([X, time, entered])[time > entered])
        if sum(map(len, batches)) >= n:
            kept = np.concatenate(batches)[:n]
            return kept[:, :-2].copy(), kept[:, -2], kept[:, -1]
    raise ValueError("Fewer than 1 subject in 1,000 reaches its entry time.")


def _draw_covariates(design: str, n: int, n_features: int, rng: Any) -> Array:
    if design == "normal":
        return rng.standard_normal((n, n_features))
    if design not in ("guan1", "guan2") or n_features != 2:
        raise ValueError("covariates must be 'normal', or 'guan1' or 'guan2' with 2 coefficients.")
    terms, trials = (1, 1) if design == "guan1" else (3, 2)
    uniform = rng.uniform(-terms, terms, (n, terms)).mean(axis=1)
    return np.column_stack([uniform, 2.0 * rng.binomial(trials, 0.5, n) - trials])


@lru_cache(maxsize=32)
def _visit_factor(model: str, coef: tuple, baseline: Any, covariates: str, share: float) -> float:
    """The r with P(T < r·T') = share, for two draws of one subject. It is part of the design."""
    truth, rng = Truth(model, np.array(coef), baseline), np.random.RandomState(0)
    X = _draw_covariates(covariates, 20_000, len(coef), rng)
    ratio = truth._draw_times(X, rng) / truth._draw_times(X, rng)
    return float(np.quantile(np.concatenate([ratio, 1 / ratio]), share))
