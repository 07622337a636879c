"""The baselines of the simulators: distributions of the event time when all features are zero.

A user passes either a frozen SciPy distribution or the name of one of ours. The named ones range
from the textbook cases to shapes that are hard to fit: a heavy tail, two humps, an early burst of
events, and ages that start far from zero.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special, stats

from .._typing import Array


class Distribution(Hashable, Protocol):
    """What a simulator needs of the distribution of an event time, under SciPy's names."""

    def logsf(self, times: Array, /) -> Array:
        """Return the log of the survival function, which is minus the cumulative hazard."""

    def logpdf(self, times: Array, /) -> Array:
        """Return the log of the density."""


class FrozenDistribution(Distribution, Protocol):
    """A frozen SciPy distribution, such as ``scipy.stats.gamma(5)``."""

    def pdf(self, times: Array, /) -> Array:
        """Return the density."""

    def ppf(self, probability: float, /) -> float:
        """Return the quantile."""


@dataclass(frozen=True)
class _TwoComponentMixture:
    """A mixture of two distributions.

    Attributes
    ----------
    first_share : float
        The chance that a time comes from the first component.
    first, second : FrozenDistribution
        The components.
    """

    first_share: float
    first: FrozenDistribution
    second: FrozenDistribution

    def logsf(self, times: Array) -> Array:
        """Return the log of the survival function."""
        first_term = np.log(self.first_share) + self.first.logsf(times)
        second_term = np.log1p(-self.first_share) + self.second.logsf(times)
        # Round-off must not take the survival above 1.
        return np.minimum(np.logaddexp(first_term, second_term), 0.0)

    def logpdf(self, times: Array) -> Array:
        """Return the log of the density."""
        first_term = self.first_share * self.first.pdf(times)
        second_term = (1 - self.first_share) * self.second.pdf(times)
        return np.log(first_term + second_term)


@dataclass(frozen=True)
class _Gamma:
    """The gamma distribution, with the same values as SciPy's.

    SciPy's ``logsf`` finds the median anew for every time, which would take most of a simulation.
    """

    shape: float
    scale: float
    start: float = 0.0

    def logsf(self, times: Array) -> Array:
        """Return the log of the survival function, from the smaller of the two tails."""
        scaled = np.maximum((np.asarray(times) - self.start) / self.scale, 0.0)
        is_late = scaled > special.gammaincinv(self.shape, 0.5)
        log_survival = np.empty(scaled.shape)
        with np.errstate(divide="ignore"):
            log_survival[is_late] = np.log(special.gammaincc(self.shape, scaled[is_late]))
        log_survival[~is_late] = np.log1p(-special.gammainc(self.shape, scaled[~is_late]))
        return log_survival

    def logpdf(self, times: Array) -> Array:
        """Return the log of the density."""
        return stats.gamma.logpdf(times, self.shape, loc=self.start, scale=self.scale)


class LinearHazard:
    """The distribution with the hazard initial_hazard * (1 + t)."""

    initial_hazard = 0.4

    def logsf(self, times: Array) -> Array:
        """Return the log of the survival function."""
        return -self.initial_hazard * times * (1 + times / 2)

    def logpdf(self, times: Array) -> Array:
        """Return the log of the density."""
        return np.log(self.initial_hazard * (1 + times)) + self.logsf(times)


class _NamedBaseline(NamedTuple):
    """A `distribution`, and the span of time in which visits fall by default (`follow_up`)."""

    distribution: Distribution
    follow_up: tuple[float, float]


_NAMED_BASELINES = {
    "exponential": _NamedBaseline(stats.expon(), follow_up=(0, 5)),
    "gamma": _NamedBaseline(_Gamma(shape=5, scale=2), follow_up=(0, 20)),
    "weibull": _NamedBaseline(stats.weibull_min(1.5, scale=2), follow_up=(0, 6)),
    "heavy_tailed": _NamedBaseline(stats.lognorm(2), follow_up=(0, 20)),
    "two_humped": _NamedBaseline(
        _TwoComponentMixture(0.5, stats.lognorm(0.3), stats.lognorm(0.15, scale=5)),
        follow_up=(0, 12),
    ),
    "burst": _NamedBaseline(
        _TwoComponentMixture(0.5, stats.lognorm(0.25, scale=0.5), stats.expon(scale=100)),
        follow_up=(0, 8),
    ),
    "ages": _NamedBaseline(_Gamma(shape=6, scale=4, start=55), follow_up=(55, 125)),
}


def read_baseline(baseline: str | FrozenDistribution) -> Distribution:
    """Return the distribution with this name, or the user's own distribution as it is."""
    if not isinstance(baseline, str):
        return baseline
    if baseline not in _NAMED_BASELINES:
        raise ValueError(f"baseline must be one of {list(_NAMED_BASELINES)}; got {baseline!r}.")
    return _NAMED_BASELINES[baseline].distribution


def default_follow_up(baseline: str | FrozenDistribution) -> tuple[float, float]:
    """Return the span of time in which visits fall, for a baseline that `read_baseline` accepts."""
    if isinstance(baseline, str):
        return _NAMED_BASELINES[baseline].follow_up
    # The last visit comes on average halfway through the span, so at the 80th percentile.
    return 0.0, 2 * baseline.ppf(0.8)
