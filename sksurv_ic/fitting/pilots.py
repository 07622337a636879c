"""The models of degree 0 from which a Bernstein search starts."""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..baselines.families import Uniform
from ..baselines.pilots import Reshaped, WeibullPilot
from ..baselines.smooth import SmoothModel
from ..likelihoods.smooth_curves import finite_log
from ..target import Sample
from .parametric import ParametricFit
from .smooth import fit_smooth

_SHARE_OF_OLD_PILOT = 0.05
# The cumulative hazard before the first entry, where it cancels, over that of a typical event.
_LEAD_IN = 0.05
# The cumulative hazard before the first entry in the second pilot for proportional odds.
_HEAD_START = 0.5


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
    return -model.basis(finite_log(times), eta).at.log_survival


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


def uniform_model(weibull: SmoothModel, tau: float, fixed_coef: bool) -> SmoothModel:
    """Guan's u = t / tau, with the Weibull model's coefficients as a start."""
    # Accelerated clocks must start inside [0, tau].
    coef = 0 * weibull.coef if weibull.accelerated and not fixed_coef else weibull.coef
    params = np.concatenate([coef, [0.0, 0.0, 1.0]])
    return replace(weibull, family=Uniform(), origin=np.log(tau), params=params)


def refined_pilot(model: SmoothModel) -> SmoothModel:
    """Nearly the same curve, as a pilot. Its scale is widest where the events are densest."""
    weights = (1 - _SHARE_OF_OLD_PILOT) * model.weights + _SHARE_OF_OLD_PILOT / (model.degree + 1)
    params = np.append(model.params[: model.n_features + 2], 1.0)
    return replace(model, family=Reshaped(model.family, weights), params=params)


def count_refinements(model: SmoothModel) -> int:
    family, count = model.family, 0
    while isinstance(family, Reshaped):
        family, count = family.inner, count + 1
    return count
