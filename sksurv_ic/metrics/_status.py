"""Each subject's status at a horizon, filled in where its interval or its censoring hides it.

Dropping those rows, or filling them in from the model being scored, rewards wrong models. They are
filled in from a flexible fit of these very times on the rank of the prediction, so two models that
order the subjects alike share one yardstick.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import ndtri

from .._baselines.smooth.bernstein import BernsteinFitter
from .._baselines.smooth.families import Weibull
from .._baselines.smooth.parametric import ParametricFitter
from .._baselines.step.late_entry import pool_early_entries
from .._baselines.step.problem import fit_turnbull
from .._core.curves import Conditional
from .._core.effects import PH, PO
from .._core.inputs import read_times
from .._core.sample import Sample, weighted_quantile
from .._core.solvers.newton import Stopping
from .._core.survivors import expected_survivors
from .._core.whitening import Whitening
from .._typing import Array
from ..exceptions import first_few

# Under late entry, risks count from when this share has entered; before that few are at risk.
_ENTERED = 0.25
# The share of the events that a horizon passes over, so that it stops at no stray visit.
_STRAY_VISITS = 0.03
# The normal scores at which the spline in the rank has its knots, and the events that each needs.
_KNOTS, _EVENTS_PER_KNOT = (-1.5, 1.5, 0.0, -0.7, 0.7), 25
# The baseline's degree: one per so many events, in this range.
_EVENTS_PER_DEGREE, _DEGREES = 20, (3, 24)
# The hazard ratio of those for whom late entrants must still be able to stand.
_HIGH_RISK = 3.0
# Normal scores that differ by no more than this, on average, share one fit.
_SAME_ORDER = 0.005
# The filled-in chances need three digits.
_STOPPING = Stopping(tol=1e-6)


def risk_start(sample: Sample, earliest: float = 0.0) -> float:
    """The time from which risks count."""
    if not sample.event.any():
        raise ValueError("y has no event, so there is no observed risk to compare with.")
    return max(float(weighted_quantile(sample.entry, _ENTERED, sample.weight)), earliest)


def default_horizons(sample: Sample, start: float, shares: Any = (0.25, 0.5, 0.75)) -> Array:
    """The events' quantiles, each moved on to a visit. Between two visits the risk is unknown."""
    events = sample.take(sample.event & (sample.typical_times > start))
    if len(events.row) == 0:
        return np.zeros(0)
    quantiles = weighted_quantile(events.typical_times, shares, events.weight)
    found = (events.right < quantiles[:, None]) @ events.weight / events.weight.sum()
    return np.unique(weighted_quantile(events.right, found + _STRAY_VISITS, events.weight))


def read_horizons(horizons: Any, sample: Sample, start: float) -> Array:
    """They must lie where the visits say something."""
    seen = sample.unique_times()
    horizons = read_times(horizons, seen)
    first = min(seen[0], sample.typical_times.min()) if sample.rounded.any() else seen[0]
    first *= not sample.pointlike.any()
    if (outside := (horizons <= start) | (horizons < first) | (horizons > seen[-1])).any():
        raise ValueError(
            f"The horizons {first_few(horizons[outside])} lie outside the times that y says "
            f"anything of, which run from {max(start, first):g} to {seen[-1]:g}."
        )
    if not horizons.size:
        raise ValueError(f"There must be horizons, all past {start:g}, from when risks count.")
    return horizons


def expected_status(sample: Sample, risks: Array, start: float, horizons: Array) -> Array:
    """The weights of each row's cases and controls (2, rows, horizons), from a risk for each.

    They are of those who reach `start`. A late entrant also stands for its like who never entered.
    """
    status = np.empty((2, *risks.shape))
    last = np.full(len(sample), np.inf)
    for j, horizon in enumerate(horizons):
        if (
            np.abs((scores := _normal_scores(risks[:, j], sample.weight)) - last).mean()
            > _SAME_ORDER
        ):
            rows = replace(sample, X=_spline(scores, sample), cluster=None, sampling=None)
            last, curves = scores, _yardstick(rows)
        at_start, later = expected_survivors(curves, rows, np.array([start, horizon])).T
        status[..., j] = at_start - later, later
    return status * (sample.weight * _trust_by_entry(sample, start))[:, None]


def _trust_by_entry(sample: Sample, start: float) -> Array | float:
    """The later the entry, the fewer of high risk are left to stand for those who never entered."""
    if sample.entry.max() <= start:
        return 1.0
    steps = fit_turnbull(pool_early_entries(sample)).steps
    levels = np.minimum(steps.cumulative_hazard(np.append(start, sample.entry)), 1e100)
    return np.exp(-_HIGH_RISK * np.maximum(levels[1:] - levels[0], 0.0))


def _normal_scores(risk: Array, weight: Array) -> Array:
    """Risks that agree but for round-off are tied."""
    number = np.unique(risk.astype(np.float32), return_inverse=True)[1]
    share = np.bincount(number, weight) / weight.sum()
    return ndtri(np.cumsum(share) - share / 2)[number]


def _spline(scores: Array, sample: Sample) -> Array:
    """Whitened, natural and cubic, and straight outside its knots."""
    n_knots = max(int(sample.weight @ sample.event / _EVENTS_PER_KNOT), 2)
    knots = np.sort(_KNOTS[:n_knots])
    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = scores.clip(*knots[[0, -1]])
    X = (spline(inside) + spline(inside, 1) * (scores - inside)[:, None])[:, 1:]
    return Whitening.fit(X, sample.weight).transform(X)


def _yardstick(rows: Sample) -> Conditional:
    """Proportional hazards or odds, whichever fits better."""
    degree = int(np.clip(rows.weight @ rows.event / _EVENTS_PER_DEGREE, *_DEGREES))
    fitters = (
        BernsteinFitter(ParametricFitter(e, Weibull(), _STOPPING), [degree]) for e in (PH, PO)
    )
    results = [fitter(rows.compacted()) for fitter in fitters]
    return max(results, key=lambda result: result.fit.log_likelihood).conditional(rows)
