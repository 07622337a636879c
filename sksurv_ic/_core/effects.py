"""A row's log-likelihood under proportional hazards and under proportional odds.

A link sees the baseline through two numbers per row: `before`, its cumulative hazard at the left
end, and `log_within`, the log of the hazard it gathers inside the interval (the log hazard itself
for an exact time, None for a right-censored row). No probabilities are subtracted. Derivatives
are with respect to (eta, before, log_within), the last left out for right-censored rows.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .._typing import Array
from .loss import log1mexp

# The square of exp(eta) must not overflow.
_LARGEST_ETA = 300.0


class RowTerms(NamedTuple):
    """Values (n,), gradients (k, n) and Hessians (k, k, n) of the rows."""

    value: Array
    gradient: Array
    hessian: Array


class Link(Protocol):
    """How the linear predictor eta bends the baseline curve."""

    def cumulative_hazard(self, eta: Array, baseline: Array) -> Array:
        """The cumulative hazard, from the baseline's."""

    def log_hazard_ratio(self, eta: Array, baseline: Array) -> Array:
        """The log of the hazard over the baseline's, where that has gathered `baseline`."""

    def rows(self, eta: Array, before: Array, log_within: Array | None, exact: bool) -> RowTerms:
        """The rows' log-likelihoods and their derivatives."""


def _exp(eta: Array) -> Array:
    return np.exp(np.minimum(np.maximum(eta, -_LARGEST_ETA), _LARGEST_ETA))


def _empty_terms(n_rows: int, log_within: Array | None) -> RowTerms:
    size = 2 if log_within is None else 3
    return RowTerms(np.zeros(n_rows), np.zeros((size, n_rows)), np.zeros((size, size, n_rows)))


def log_event_terms(log_within: Array, exact: bool) -> tuple[Array, Array | float, Array | float]:
    """log(1 - exp(-exp(s))) and two derivatives; s itself for a density."""
    if exact:
        return log_within, 1.0, 0.0
    within = _exp(log_within)
    probability = -np.expm1(-within)
    slope = within * np.exp(-within) / probability
    value = np.where(log_within < -40, log_within, np.log(probability))
    return value, slope, slope * (1 - within - slope)


class ProportionalHazards:
    """S(t | x) = S0(t) ** exp(eta)."""

    def cumulative_hazard(self, eta: Array, baseline: Array) -> Array:
        return _exp(eta) * baseline

    def log_hazard_ratio(self, eta: Array, baseline: Array) -> Array:
        return np.clip(eta, -_LARGEST_ETA, _LARGEST_ETA) + np.zeros_like(baseline)

    def rows(self, eta: Array, before: Array, log_within: Array | None, exact: bool) -> RowTerms:
        value, gradient, hessian = terms = _empty_terms(len(eta), log_within)
        ratio = _exp(eta)
        value[:] = gradient[0] = hessian[0, 0] = -ratio * before
        gradient[1] = hessian[0, 1] = hessian[1, 0] = -ratio
        if log_within is not None:
            log_event, slope, bend = log_event_terms(eta + log_within, exact)
            value += log_event
            gradient[::2] += slope
            hessian[::2, ::2] += bend
        return terms


class ProportionalOdds:
    """logit F(t | x) = logit F0(t) + eta.

    With N(t) = S0(t) + exp(eta)·F0(t), the curve is S0 / N, and an interval has the probability
    exp(eta)·[S0(left) - S0(right)] / [N(left)·N(right)].
    """

    def cumulative_hazard(self, eta: Array, baseline: Array) -> Array:
        with np.errstate(divide="ignore"):
            log_odds = baseline + log1mexp(baseline)
        return np.logaddexp(0.0, np.clip(eta, -_LARGEST_ETA, _LARGEST_ETA) + log_odds)

    def log_hazard_ratio(self, eta: Array, baseline: Array) -> Array:
        return -np.log(np.exp(-baseline) / _exp(eta) - np.expm1(-baseline))

    def rows(self, eta: Array, before: Array, log_within: Array | None, exact: bool) -> RowTerms:
        value, gradient, hessian = terms = _empty_terms(len(eta), log_within)
        ratio = _exp(eta)

        def subtract_log_normaliser(baseline: Array) -> tuple[Array, Array, Array]:
            survival, scaled_cdf = np.exp(-baseline), -ratio * np.expm1(-baseline)
            normaliser = survival + scaled_cdf
            survival, cdf = survival / normaliser, scaled_cdf / normaliser
            slope = (1 - ratio) * survival
            bend, cross = slope * (slope - 1), -ratio * survival / normaliser
            value[:] -= np.log(normaliser)
            gradient[0] -= cdf
            gradient[1] += slope
            hessian[0, 0] -= cdf * survival
            hessian[0, 1] += cross
            hessian[1, 1] += bend
            return slope, bend, cross

        subtract_log_normaliser(before)
        value -= before
        gradient[1] -= 1
        if log_within is not None:
            within = 0.0 if exact else _exp(log_within)
            slope, bend, cross = subtract_log_normaliser(before + within)
            log_event, event_slope, event_bend = log_event_terms(log_within, exact)
            value += np.clip(eta, -_LARGEST_ETA, _LARGEST_ETA) + log_event
            gradient[0] += 1
            gradient[2] = event_slope + slope * within
            hessian[0, 2] = hessian[2, 0] = cross * within
            hessian[1, 2] = hessian[2, 1] = bend * within
            hessian[2, 2] = event_bend + (slope + bend * within) * within
        hessian[1, 0] = hessian[0, 1]
        return terms


@dataclass(frozen=True)
class OnOdds:
    """A link for a baseline whose cumulative hazard is `scale` times the odds of another curve."""

    link: Link
    scale: float

    def cumulative_hazard(self, eta: Array, baseline: Array) -> Array:
        return self.link.cumulative_hazard(eta, self._odds(baseline))

    def log_hazard_ratio(self, eta: Array, baseline: Array) -> Array:
        return self.link.log_hazard_ratio(eta, self._odds(baseline)) + np.log(self.scale) + baseline

    def rows(self, eta: Array, before: Array, log_within: Array | None, exact: bool) -> RowTerms:
        gathered = self._odds(before)
        growth = gathered + self.scale
        if log_within is not None:
            within = 0.0 if exact else _exp(log_within)
            log_event, slope, bend = log_event_terms(log_within, exact)
            log_within = np.log(self.scale) + before + within + log_event
        _, gradient, hessian = terms = self.link.rows(eta, gathered, log_within, exact)
        for part in (gradient[1], hessian[1], hessian[:, 1]):
            part *= growth
        hessian[1, 1] += gradient[1]
        if log_within is not None:
            gradient[1] += gradient[2]
            hessian[1] += hessian[2]
            hessian[:, 1] += hessian[:, 2]
            hessian[2] *= within + slope
            hessian[:, 2] *= within + slope
            hessian[2, 2] += gradient[2] * (within + bend)
            gradient[2] *= within + slope
        return terms

    def _odds(self, cumulative_hazard: Array) -> Array:
        return self.scale * np.expm1(np.minimum(cumulative_hazard, _LARGEST_ETA))


# An accelerated model moves the baseline's clock instead, and leaves eta at 0.
LINKS: dict[str, Link] = {
    "po": ProportionalOdds(),
    "ph": ProportionalHazards(),
    "aft": ProportionalHazards(),
}
