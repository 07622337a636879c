"""The models of degree 0 from which a Bernstein search starts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_expit

from ..._core.sample import Sample
from ..._typing import Array
from .baseline import SmoothModel, finite_log
from .basis import Basis
from .families import Family, LogLogistic, Position, Uniform, Weibull
from .parametric import ParametricFit
from .problem import SmoothProblem, fit_smooth

_SHARE_OF_OLD_PILOT = 0.05
# The cumulative hazard before the first entry, where it cancels, over that of a typical event.
_LEAD_IN = 0.05
# The cumulative hazard before the first entry in the second pilot for proportional odds.
_HEAD_START = 0.5
# The chance that any row at the reference gets so far out.
_UNLIKELY = 1e-3
# Enough weights to take the body of the curve off the pilot's slope.
_SLOPE_DEGREE = 11


def pilot_models(weibull: ParametricFit, sample: Sample) -> list[SmoothModel]:
    """The fitted Weibull model, on a scale where a typical event has u = 1/2.

    Nothing is seen before the first entry. Under proportional hazards that time cancels, so it
    gets little of the scale. Under proportional odds it matters, and the Weibull's guess at it
    may be far off, so a second pilot leaves the weights room to set it.
    """
    model, start = weibull.fit.model, sample.entry.min()
    if model.accelerated or start == 0:
        return [_centred(model, sample, 0.0, 0.0)]
    before = float(_weibull_hazard(model, np.array([start]))[0])
    if model.kind == "ph" or model.n_features == 0:
        lead = min(before, _LEAD_IN * _typical_hazard(model, sample, before))
        return [_centred(model, sample, before, lead)]
    second = _centred(model, sample, before, _HEAD_START)
    if before < _HEAD_START:
        refit = model.at(fit_smooth(weibull.problem, second, rough=True).model.params)
        own = float(_weibull_hazard(refit, np.array([start]))[0])
        second = _centred(refit, sample, own, own + _HEAD_START - before)
    return [_centred(model, sample, before, before), second]


def _weibull_hazard(model: SmoothModel, times: Array, eta: Array | float = 0.0) -> Array:
    return -Weibull().locate(model.basis(finite_log(times), eta).z).log_survival


def _typical_hazard(model: SmoothModel, sample: Sample, before: float) -> float:
    """What the baseline gathers from the first entry to a typical event."""
    events = sample.take(sample.event)
    ends = [_weibull_hazard(model, t, events.X @ model.coef) for t in (events.left, events.right)]
    # An interval may end far past the data, like 9999 for "never"; its event comes sooner.
    ends[1] = np.minimum(ends[1], ends[0] + 2)
    # Square roots, since one event at the very start would dominate a mean of logarithms.
    roots = np.sqrt(np.maximum(np.mean(ends, axis=0) - before, 0.0))
    return max(float(np.average(roots, weights=events.weight)) ** 2, 1e-9 * before, 1e-100)


def _centred(model: SmoothModel, sample: Sample, before: float, lead: float) -> SmoothModel:
    """The pilot in which the hazard gathered by the first entry is `lead`, not `before`."""
    scale = lead + _typical_hazard(model, sample, before)
    return replace(model, family=WeibullPilot(scale, lead - before), hazard_scale=scale)


def uniform_model(weibull: SmoothModel, sample: Sample, tau: float) -> SmoothModel:
    """Guan's u = t / tau, with the Weibull model's coefficients as a start.

    An accelerated row's clock may run past tau, where nobody survives, and that wall would decide
    the coefficients. The range then grows until the fastest clock has the margin that tau leaves.
    """
    origin = np.log(tau)
    if weibull.accelerated:
        last = np.log(sample.last_seen)
        furthest = (last - sample.X @ weibull.coef).max()
        origin += furthest - last.max() if furthest >= origin else 0.0
    params = np.concatenate([weibull.coef, [0.0, 0.0, 1.0]])
    return replace(weibull, family=Uniform(), origin=origin, params=params, hazard_scale=None)


def reaches_far_out(model: SmoothModel, sample: Sample) -> bool:
    """Whether a time lies further out in the baseline's tails than a sample this size can go.

    An extreme hazard ratio puts it there. No weight can bend the curve so far out, so the pilot's
    slope must not be held.
    """
    timed = sample.event & (sample.left > sample.entry)
    if model.accelerated or not timed.any():
        return False
    at = model.basis(np.log([sample.right[timed].min(), sample.left.max()]), 0.0).at
    return bool(min(at.log_cdf[0], at.log_survival[1]) < np.log(_UNLIKELY / sample.weight.sum()))


def pilots_for_the_tail(problem: SmoothProblem, pilots: list[SmoothModel]) -> list[SmoothModel]:
    """Each pilot with the slope that suits its tails, once weights see to the rest.

    Under proportional odds a heavy upper tail can drag the Weibull's slope too far for that, so
    the log-logistic competes.
    """
    first, d = pilots[0], pilots[0].n_features
    fits = (fit_smooth(problem.holding([d]), p.elevated(_SLOPE_DEGREE), rough=True) for p in pilots)
    pilots = [fit.model.pilot() for fit in fits]
    if first.kind == "po":
        rival = replace(first, family=LogLogistic(), hazard_scale=None)
        pilots.append(fit_smooth(problem, rival, rough=True).model)
    return pilots


def refined_pilot(model: SmoothModel) -> SmoothModel:
    """Nearly the same curve, as a pilot. Its scale is widest where the events are densest."""
    weights = (1 - _SHARE_OF_OLD_PILOT) * model.weights + _SHARE_OF_OLD_PILOT / (model.degree + 1)
    return replace(model.pilot(), family=Reshaped(model.family, weights))


def count_refinements(model: SmoothModel) -> int:
    family, count = model.family, 0
    while isinstance(family, Reshaped):
        family, count = family.inner, count + 1
    return count


@dataclass(frozen=True)
class WeibullPilot:
    """u = H / (scale + H), where H = exp(z) + offset is a Weibull cumulative hazard.

    The Weibull's own distribution function would squeeze rare events towards 0 and long
    survivors towards 1, where no polynomial can tell them apart. The offset sets the hazard
    gathered before the first entry.
    """

    scale: float
    offset: float = 0.0

    def locate(self, z: Array) -> Position:
        log_odds = z = np.minimum(z, 300.0) - np.log(self.scale)
        if self.offset:
            odds = np.exp(z) + self.offset / self.scale
            log_odds = np.log(np.maximum(odds, 1e-300))
            z = np.where(odds > 0, z, log_odds)
        log_survival = log_expit(-log_odds)
        return Position(log_odds + log_survival, log_survival, z + log_survival)

    def hazard_slopes(self, z: Array, at: Position) -> tuple[Array, Array]:
        hazard = np.exp(at.log_hazard)
        return 1 - hazard, -hazard * (1 - hazard)


@dataclass(frozen=True)
class Reshaped:
    """A Bernstein mixture, as the family on which another one can stand."""

    inner: Family
    weights: Array

    def locate(self, z: Array) -> Position:
        return Basis(self.inner, z, len(self.weights) - 1).mix(self.weights)

    def hazard_slopes(self, z: Array, at: Position) -> tuple[Array, Array]:
        basis = Basis(self.inner, z, len(self.weights) - 1)
        share = self.weights[:, None] * basis.density / (self.weights @ basis.density)
        slopes, bends = basis.log_density_slopes()
        slope = (share * slopes).sum(axis=0)
        bend = (share * (bends + (slopes - slope) ** 2)).sum(axis=0)
        hazard = np.exp(at.log_hazard)
        return slope + hazard, bend + hazard * (slope + hazard)
