"""The models behind simulated data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit

from .._core.curves import first_time_at
from .._core.effects import LINKS
from .._typing import Array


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


def read_baseline(baseline: Any, follow_up: tuple[float, float] | None) -> tuple[Any, Any]:
    """The distribution, and the span of time in which its visits fall."""
    if not isinstance(baseline, str):
        return baseline, follow_up or (0.0, 2 * baseline.ppf(0.8))
    if baseline not in _BASELINES:
        raise ValueError(f"baseline must be one of {list(_BASELINES)}; got {baseline!r}.")
    return _BASELINES[baseline][0], follow_up or _BASELINES[baseline][1]


@dataclass(frozen=True)
class Truth:
    """The model behind simulated data. The baseline is the curve at x = 0.

    A cure model has an `incidence`: the intercept, then a coefficient per feature. Its `model`,
    `coef` and `baseline` are those of the susceptible. With `terms`, the coefficients belong to
    `terms(X)`.
    """

    model: str
    coef: Array
    baseline: Any
    incidence: Array | None = None
    terms: Callable[[Array], Array] | None = None

    def survival(self, X: Any, times: Any) -> Array:
        """The true curves, of shape (rows, times), counted from time 0."""
        own = self._cumulative_hazard(self._eta(X), np.asarray(times, dtype=float))
        cured = self.cure_probability(X)[:, None]
        return cured + (1 - cured) * np.exp(-own)

    def density(self, X: Any, times: Any) -> Array:
        """The true densities, of shape (rows, times)."""
        eta, times = self._eta(X), np.asarray(times, dtype=float)
        if self.model == "aft":
            return np.exp(self.baseline.logpdf(times * np.exp(-eta)) - eta)
        log_survival = self.baseline.logsf(times)
        hazard = np.exp(self.baseline.logpdf(times) - log_survival)
        if self.model == "additive":
            hazard = hazard + eta
        else:
            hazard = hazard * np.exp(LINKS[self.model].log_hazard_ratio(eta, -log_survival))
        susceptible = 1 - self.cure_probability(X)[:, None]
        return susceptible * hazard * np.exp(-self._cumulative_hazard(eta, times))

    def cure_probability(self, X: Any) -> Array:
        """The true chance of never having the event."""
        if self.incidence is None:
            return np.zeros(len(X))
        return expit(-self.incidence[0] - np.asarray(X, dtype=float) @ self.incidence[1:])

    def _eta(self, X: Any) -> Array:
        X = np.asarray(X, dtype=float)
        return ((self.terms(X) if self.terms else X) @ self.coef)[:, None]

    def _cumulative_hazard(self, eta: Array, times: Array) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            if self.model == "aft":
                return -self.baseline.logsf(times * np.exp(-eta))
            if self.model == "additive":
                return eta * times - self.baseline.logsf(times)
            return LINKS[self.model].cumulative_hazard(eta, -self.baseline.logsf(times))

    def _draw_times(self, X: Array, rng: np.random.RandomState) -> Array:
        eta = self._eta(X)[:, 0]
        levels = rng.exponential(size=len(X))
        times = first_time_at(lambda times: self._cumulative_hazard(eta, times), levels)
        if self.incidence is not None:
            times[rng.uniform(size=len(X)) < self.cure_probability(X)] = np.inf
        return times
