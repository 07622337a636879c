"""The models of degree 0 from which a Bernstein search starts."""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..baselines.families import Uniform
from ..baselines.pilots import Reshaped, WeibullPilot
from ..baselines.smooth import SmoothModel
from ..target import Sample

_SHARE_OF_OLD_PILOT = 0.05
# The cumulative hazard before the first entry, where it cancels, over that of a typical event.
_LEAD_IN = 0.05
# The cumulative hazard before the first entry in the second pilot for proportional odds.
_HEAD_START = 0.5


def pilot_models(weibull: SmoothModel, sample: Sample) -> list[SmoothModel]:
    """The fitted Weibull model, on a scale where a typical event has u = 1/2.

    Nothing is seen before the first entry. Under proportional hazards that time cancels, so it
    gets little of the scale. Under proportional odds it matters, and the Weibull's guess at it
    may be far off, so a second pilot leaves the weights room to set it.
    """
    events, start = sample.take(sample.event), sample.entry.min()
    eta = events.X @ weibull.coef

    def hazard_by(time: Array) -> Array:
        return -weibull.basis(np.log(np.maximum(time, 1e-300)), eta).at.log_survival

    before = 0.0 if weibull.accelerated or start == 0 else float(hazard_by(np.array([start]))[0])
    gathered = (hazard_by(events.left) + hazard_by(events.right)) / 2 - before
    # The square root keeps an event at the very start from dominating, as it would a logarithm.
    typical = float(np.average(np.sqrt(np.maximum(gathered, 0.0)), weights=events.weight) ** 2)
    typical = max(typical, 1e-9 * before, 1e-100)

    def pilot(lead: float) -> SmoothModel:
        scale = lead + typical
        return replace(weibull, family=WeibullPilot(scale, lead - before), hazard_scale=scale)

    if weibull.kind == "po" and before > 0 and weibull.n_features:
        return [pilot(before), pilot(_HEAD_START)]
    return [pilot(min(before, _LEAD_IN * typical))]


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
