"""The penalised likelihood of the mixture cure model, on any given pieces of time.

A free baseline can imitate any cure fraction, so the bare likelihood is often highest where nobody
is cured, or at infinite coefficients. Three things keep the fit from there:

- The curve of the susceptible drops to zero at the last time at which an event can have happened.
  This is the usual zero-tail rule.
- The incidence's coefficients have a weak normal prior, which `fit` supplies.
- The log rates r, of shape (pieces,), have the log prior

      -sum((r[k + 1] - r[k])²) / (2 * 3²) - sum((r[k] - r0)²) / (2 * 30²),

  where r0 is minus the log of the mean event time. It is only strong enough to keep the rate of a
  piece without events, or without survivors, finite.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import logit

from ..._baselines.piecewise.baseline import PiecewiseBaseline
from ..._baselines.piecewise.pieces import Pieces
from ..._baselines.piecewise.sieve import PiecesProblem
from ..._inference.intervals import ObservedSpan
from ..._likelihood.evaluation import Evaluation
from ..._likelihood.latent.origins import OriginDistribution
from ..._likelihood.likelihood import Likelihood
from ..._likelihood.model import Model
from ..._likelihood.penalties import NormalPrior
from ..._likelihood.terms import Terms
from ..._optimize.solvers.dense import DenseNewton
from ..._typing import Array
from .model import CureModel, MixtureCureEffect
from .rates import NewtonInRates

# The standard deviation of the prior on the difference of two neighbouring log rates.
_NEIGHBOUR_PRIOR_SD = 3.0
# That of the prior on each log rate, around the log of the events' typical rate.
_LOG_RATE_PRIOR_SD = 30.0

# The share of susceptibles starts at the share of events, within these bounds. They keep its log
# odds moderate.
_STARTING_SHARE_BOUNDS = (0.01, 0.9)
# The start at which events end abruptly raises the last log rate by this much.
_ABRUPT_END_SHIFT = 4
# The start at which few are cured raises the log odds of being susceptible by this much.
_FEW_CURED_SHIFT = 2


@dataclass(frozen=True, kw_only=True)
class CureProblem(PiecesProblem):
    """The objective of a cure model, with its starting values and its step rule.

    Attributes
    ----------
    effect : MixtureCureEffect
        The split of the coefficients into latency and incidence.
    end : float
        The time by which all the susceptible have had the event.
    origins : OriginDistribution or None
        The distribution of the origins, or None if all are known.
    has_plateau : bool
        Whether the data's survival curve levels off during follow-up.
    has_rate_prior : bool
        Whether the log rates have their prior.
    held_coef : ndarray or None
        The coefficients that every start has, if only one stratum's baseline is being fitted.
    """

    effect: MixtureCureEffect
    end: float
    origins: OriginDistribution | None
    has_plateau: bool
    has_rate_prior: bool
    held_coef: Array | None = None

    def starts(self, pieces: Pieces, earlier: Model | None) -> list[Model]:
        """Return one starting model if the data have a plateau, and several if not."""
        plain_start = self._plain_start(pieces)
        first_start = plain_start
        if earlier is not None:
            earlier_baseline = _baseline_of(earlier)
            rates = pieces.rates_from(earlier_baseline.pieces, np.exp(earlier_baseline.log_rates))
            first_start = plain_start.with_coef(earlier.coef).with_baseline(log_rates=np.log(rates))
        if self.has_plateau:
            return [first_start]

        # Without a plateau, the likelihood may have further maxima: one at which the events end
        # abruptly with follow-up, and one at which they go on and few are cured.
        abrupt_log_rates = plain_start.baseline.log_rates.copy()
        abrupt_log_rates[-1] += _ABRUPT_END_SHIFT
        abrupt_start = plain_start.with_baseline(log_rates=abrupt_log_rates)
        if self.held_coef is not None:
            return [first_start, abrupt_start]
        few_cured_coef = plain_start.coef.copy()
        few_cured_coef[self.effect.n_latency] += _FEW_CURED_SHIFT
        return [first_start, abrupt_start, plain_start.with_coef(few_cured_coef)]

    def _plain_start(self, pieces: Pieces) -> CureModel:
        """Return a model with a constant hazard, no effects, and about the censored share cured."""
        sample = self.sample
        event_share = np.average(sample.event, weights=sample.weight)
        coef = np.zeros(sample.X.shape[1])
        coef[self.effect.n_latency] = logit(np.clip(event_share, *_STARTING_SHARE_BOUNDS))
        if self.held_coef is not None:
            coef = self.held_coef
        log_rates = np.full(len(pieces), self._typical_log_rate)
        baseline = PiecewiseBaseline(pieces, log_rates, self.end)
        return CureModel(self.effect, coef, baseline, self.origins)

    def likelihood(self, model: Model) -> Likelihood:
        """Return the likelihood, with any quadrature over the origins cut at the model's knots."""
        if self.sample.windows is None:
            return Likelihood.of(self.terms, model)
        terms = Terms(self.sample, left_apart=False, quadrature=model._origin_quadrature)
        return Likelihood.of(terms, model)

    def penalised(self, evaluation: Evaluation, model: Model) -> Evaluation:
        """Add the log priors, with that of the rates, whose size depends on the model's pieces."""
        if self.has_rate_prior:
            precision = _log_rate_precision(len(_baseline_of(model).pieces))
            prior = NormalPrior("log_rates", precision, centre=self._typical_log_rate)
            evaluation = prior.add_to(evaluation, model)
        return super().penalised(evaluation, model)

    def adjustments(self) -> list[str]:
        """Return sentences that tell the user of the zero-tail rule and of any priors."""
        sentences = [
            "The curve of the susceptible ends at the last time at which an event can lie."
        ]
        if self.has_rate_prior:
            sentences.append("Weak priors keep the incidence and the baseline's rates finite.")
        return sentences

    def step_rule(self, model: Model) -> DenseNewton:
        """Return the rule that steps in the rates, which is faster than in their logarithms."""
        return NewtonInRates(self.free_positions(model), n_rates=len(_baseline_of(model).pieces))

    def _seen(self) -> ObservedSpan:
        """Return the span that the data determine. The model says that a plateau lasts for ever."""
        span = super()._seen()
        return span._replace(last=np.inf) if self.has_plateau else span

    @cached_property
    def _typical_log_rate(self) -> float:
        """Minus the log of the mean time of the events."""
        sample = self.sample
        event_weight = np.where(sample.event, sample.weight, 0.0)
        return float(-np.log(np.average(sample.typical_times, weights=event_weight)))


def _baseline_of(model: Model) -> PiecewiseBaseline:
    """Return the baseline of a cure model."""
    assert isinstance(model, CureModel)
    return model.baseline


@cache
def _log_rate_precision(n_pieces: int) -> Array:
    """Return the precision matrix of the prior on the log rates, of shape (pieces, pieces)."""
    scaled_differences = np.diff(np.eye(n_pieces), axis=0) / _NEIGHBOUR_PRIOR_SD
    return np.eye(n_pieces) / _LOG_RATE_PRIOR_SD**2 + scaled_differences.T @ scaled_differences
