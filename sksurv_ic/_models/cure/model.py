"""The curves of the mixture cure model, and the derivatives of its likelihood's terms.

A subject is *susceptible* with the chance pi, and is otherwise cured. The population's curve is

    S(t | x) = 1 - pi + pi * S0(t) ** exp(theta @ x),    with pi = expit(alpha + beta @ x).

The logistic model for pi is the *incidence*. The proportional hazards model for the event times of
the susceptible is the *latency*, and its baseline S0 has a piecewise constant hazard.

The coefficient vector is (theta, alpha, beta). To match, a row of X holds the latency's features,
then a 1, and then the incidence's features. A feature of both parts appears twice. With strata,
alpha has an entry for each, and columns that indicate the strata take the place of the 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, exprel, log_expit

from ..._baselines.piecewise.baseline import PiecewiseBaseline
from ..._data.sample import Sample
from ..._likelihood.effects import PH, Effect
from ..._likelihood.latent.origins import OriginDistribution, OriginQuadrature
from ..._likelihood.loss import ETA, Derivatives
from ..._likelihood.model import Model
from ..._typing import Array
from ..._utils.special import LARGEST_EXPONENT, bounded_exp

# The position in `Derivatives` of the log odds of being susceptible, after the usual variables.
_LOG_ODDS = -1


@dataclass(frozen=True)
class MixtureCureEffect(Effect):
    """Proportional hazards for the susceptible, beside a group that never has the event.

    There are two linear predictors, which `eta` holds along its first axis: the log hazard ratio
    among the susceptible, and the log odds of being susceptible.

    Attributes
    ----------
    n_latency : int
        The number of the latency's coefficients. The incidence's intercepts start at this position.
    """

    n_latency: int

    @property
    def columns(self) -> dict[int, slice]:
        return {ETA: slice(self.n_latency), _LOG_ODDS: slice(self.n_latency, None)}

    def predictor(self, coef: Array, X: Array) -> Array:
        """Return both predictors, of shape (2, rows), for `X` of shape (coefficients, rows)."""
        return np.array([coef[part] @ X[part] for part in self.columns.values()])

    def cumulative_hazard(self, baseline: PiecewiseBaseline, eta: Array, times: Array) -> Array:
        """Return -log S(t | x), in a form that keeps its digits at early and at late times.

        With Su for the curve of the susceptible, 1 / S = 1 + (1 - Su) / (odds of cure + Su).
        """
        log_hazard_ratio, log_odds = eta
        susceptible_hazard = PH.cumulative_hazard(baseline, log_hazard_ratio, times)
        odds_of_cure = bounded_exp(-log_odds)
        return np.log1p(
            -np.expm1(-susceptible_hazard) / (odds_of_cure + np.exp(-susceptible_hazard))
        )

    def log_hazard(self, baseline: PiecewiseBaseline, eta: Array, times: Array) -> Array:
        """Return the log of the hazard of the susceptible times their share of those at risk."""
        log_hazard_ratio, log_odds = eta
        # Nobody susceptible outlives the baseline's end, but an event at that time has a density.
        just_before_end = np.nextafter(baseline.end, 0.0)
        at_risk_times = np.where(times == baseline.end, just_before_end, times)
        susceptible_hazard = PH.cumulative_hazard(baseline, log_hazard_ratio, at_risk_times)
        log_share = log_expit(log_odds - susceptible_hazard)
        return PH.log_hazard(baseline, log_hazard_ratio, times) + log_share

    def derivatives(
        self, eta: Array, before: Array, log_within: Array | None, exact: bool
    ) -> Derivatives:
        """Return the terms and their derivatives in (eta, before, log_within, log odds).

        Let v be a term's value for a susceptible subject, and a the log odds. The term is then

            v + a - log(1 + exp(a))                  for an event, and
            log(1 + exp(v + a)) - log(1 + exp(a))    if it is right-censored.
        """
        log_hazard_ratio, log_odds = eta
        if_susceptible = PH.derivatives(log_hazard_ratio, before, log_within, exact)
        derivatives = Derivatives.zeros(len(if_susceptible.gradient) + 1, len(log_odds))
        value, gradient, hessian = derivatives

        # Begin with v + a.
        value[:] = if_susceptible.value + log_odds
        gradient[:_LOG_ODDS] = if_susceptible.gradient
        gradient[_LOG_ODDS] = 1.0
        hessian[:_LOG_ODDS, :_LOG_ODDS] = if_susceptible.hessian

        if log_within is None:
            # Apply log(1 + exp(.)) by the chain rule. Its slope is the posterior chance that the
            # subject is susceptible, given no event so far.
            value[:], posterior_chance = _softplus_and_slope(value)
            hessian += (gradient * (1 - posterior_chance))[:, None] * gradient
            hessian *= posterior_chance
            gradient *= posterior_chance

        log_normaliser, prior_chance = _softplus_and_slope(log_odds)
        value -= log_normaliser
        gradient[_LOG_ODDS] -= prior_chance
        hessian[_LOG_ODDS, _LOG_ODDS] -= prior_chance * (1 - prior_chance)
        return derivatives


def _softplus_and_slope(x: Array) -> tuple[Array, Array]:
    """Return log(1 + exp(x)) and its derivative expit(x), from a single exponential.

    The value has a small absolute error, which is all that a log-likelihood needs. Its relative
    error is large where x is far below zero.
    """
    odds = np.exp(np.minimum(x, LARGEST_EXPONENT))
    normaliser = 1 + odds
    return np.maximum(np.log(normaliser), x), odds / normaliser


@dataclass(frozen=True)
class CureModel(Model[PiecewiseBaseline]):
    """A mixture cure model, whose curves are those of the whole population.

    Its effect is a `MixtureCureEffect`, and its baseline is that of the susceptible.

    Attributes
    ----------
    origins : OriginDistribution or None
        The distribution over which a doubly censored row's origin is integrated. It is None if
        all origins of the training rows were known.
    """

    origins: OriginDistribution | None = None

    def _origin_quadrature(self, sample: Sample) -> OriginQuadrature:
        """Return the rule that integrates over the origins, cut wherever the hazard jumps."""
        hazard_jumps = np.sort(np.append(self.baseline.pieces.knots, self.baseline.end))
        return OriginQuadrature.of(sample, self.origins, hazard_jumps)

    def susceptible_hazard(self, X: Array, times: Array) -> Array:
        """Return the cumulative hazard of the susceptible, of shape (rows, times).

        `times` has the shape (1, times) or (rows, times).
        """
        log_hazard_ratio, _ = self.predictor(X)
        return PH.cumulative_hazard(self.baseline, log_hazard_ratio, times)

    def restricted_mean(self, X: Array, horizon: float) -> Array:
        """Return each row's mean of min(event time, horizon), in closed form.

        The cured count as `horizon`. A susceptible subject who reaches a piece with the rate r and
        the width w spends a mean time of (1 - exp(-r * w)) / r in it.
        """
        baseline = self.baseline
        log_hazard_ratio, log_odds = self.predictor(X)
        starts = baseline.pieces.starts
        edges = np.minimum(np.append(starts, np.inf), min(horizon, baseline.end))
        widths = np.diff(edges)
        rates = bounded_exp(log_hazard_ratio + baseline.log_rates)

        chance_to_reach = np.exp(-self.susceptible_hazard(X, starts[None]))
        time_in_pieces = chance_to_reach * widths * exprel(-rates * widths)
        time_lost_if_susceptible = horizon - time_in_pieces.sum(axis=1)
        return horizon - expit(log_odds[:, 0]) * time_lost_if_susceptible
