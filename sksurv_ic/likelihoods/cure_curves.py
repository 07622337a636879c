"""The curves of the mixture cure model: S(t | x) = 1 - pi + pi·exp(-Lambda(t)·exp(theta'x)).

pi = expit(alpha + beta'x) is the chance of being susceptible. Lambda is piecewise linear, and
infinite from the time `end` on. The parameters are (theta, alpha, beta, log rates); the first
`n_latency` columns of X go with theta and the others with beta.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, exprel, log_expit

from .._typing import Array
from ..baselines.piecewise import Pieces
from ..target import Sample
from ..target.origins import OriginLaw, Spread
from .links import LINKS


@dataclass(frozen=True)
class CureCurves:
    """See `Curves`. These are the population's curves."""

    pieces: Pieces
    n_latency: int
    end: float
    law: OriginLaw | None
    params: Array

    @property
    def rates(self) -> Array:
        return np.exp(self.params[-len(self.pieces) :])

    def log_odds(self, X: Array) -> Array:
        """Of being susceptible."""
        d = self.n_latency
        return self.params[d] + X[:, d:] @ self.params[d + 1 : -len(self.pieces)]

    def susceptible_hazard(self, X: Array, times: Array) -> Array:
        """The cumulative hazard of the susceptible."""
        baseline = np.where(
            times < self.end, self.pieces.cumulative(self.rates[None], times), np.inf
        )
        return LINKS["ph"].cumulative_hazard(self._eta(X), baseline)

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        odds, own = self.log_odds(X)[:, None], self.susceptible_hazard(X, times)
        share = expit(odds) * -np.expm1(-own)
        late = np.logaddexp(0.0, odds) - np.logaddexp(0.0, odds - own)
        return np.where(share < 0.5, -np.log1p(-np.minimum(share, 0.5)), late)

    def log_hazard(self, X: Array, times: Array) -> Array:
        own = self.susceptible_hazard(X, self._just_before_end(times))
        log_rate = np.log(self.rates)[self.pieces.index(times)] + self._eta(X)
        return log_rate + log_expit(self.log_odds(X)[:, None] - own)

    def smoothed(self) -> Self:
        return self

    def spread(self, sample: Sample) -> Spread:
        return Spread.of(sample, self.law, np.sort(np.append(self.pieces.knots, self.end)))

    def restricted_mean(self, X: Array, horizon: float) -> Array:
        """The mean of the event time, capped at `horizon`."""
        widths = self.pieces.exposure(0.0, np.array([min(horizon, self.end)]))
        at_start = np.exp(-self.susceptible_hazard(X, self.pieces.starts[None]))
        lived = at_start * widths * exprel(-np.exp(self._eta(X)) * self.rates * widths)
        return horizon - expit(self.log_odds(X)) * (horizon - lived.sum(axis=1))

    def _just_before_end(self, times: Array) -> Array:
        return np.where(times == self.end, np.nextafter(self.end, 0.0), times)

    def _eta(self, X: Array) -> Array:
        return np.clip(X[:, : self.n_latency] @ self.params[: self.n_latency], -150, 150)[:, None]
