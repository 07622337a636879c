"""The chance of each state and of each cause, by each time.

What leaves the first state in a short stretch is exact, and quadrature only shares it out. So the
chances lie in [0, 1] and sum to 1, whatever its error.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import roots_legendre, softmax

from ..._core.curves import Curves, row_slices
from ..._core.intervals import spread_places
from ..._typing import Array
from .model import DEATH_AFTER_ILLNESS, ILLNESS, StateModel

# So many stretches follow the training times, and each has this many nodes.
_STRETCHES, _NODES = 32, 5
# Further stretches end at these multiples of the first time and of the last.
_EARLY, _LATE = 4.0 ** -np.arange(1, 40), 2.0 ** np.r_[0.125, 0.25, 0.5, 0.75, 1:8:0.5, 8:41:2]


class Chances(NamedTuple):
    """Of being in the first state and ill (rows, times), and of having left by each exit."""

    first: Array
    ill: Array
    exits: Array


def guide_times(seen: Array, rough: bool = False) -> Array:
    """The ends of stretches over which any fitted hazard is close to a polynomial.

    A few of them do for the `rough` chances from which a standard error comes.
    """
    if rough:
        inside = seen[spread_places(len(seen), _STRETCHES // 4)]
        return np.unique(np.hstack([seen[0] * _EARLY[1:12:5], inside, seen[-1] * _LATE]))
    even = np.linspace(seen[0], seen[-1], _STRETCHES // 2)
    steady = np.geomspace(seen[0], seen[-1], _STRETCHES // 2)
    inside = seen[spread_places(len(seen), _STRETCHES)]
    return np.unique(np.hstack([seen[0] * _EARLY, inside, even, steady, seen[-1] * _LATE]))


def chances(model: Any, X: Array, times: Array, start: float, guide: Array) -> Chances:
    """For those who are in the first state at `start`."""
    if not isinstance(model, StateModel):
        return model.chances(len(X), times, start)
    times = np.clip(times, start, max(guide[-1], start))
    edges = np.union1d(
        times, np.append(start, guide[(start < guide) & (guide < times.max(initial=0))])
    )
    found = [
        _at_edges(model, X[run], edges)
        for run in row_slices(max(len(X), 1), _NODES * len(edges), 2**17)
    ]
    at = np.searchsorted(edges, times)
    return Chances(
        *(np.concatenate([own[..., at] for own in each]) for each in zip(*found, strict=True))
    )


def _at_edges(model: StateModel, X: Array, edges: Array) -> Chances:
    standard, weights = roots_legendre(_NODES)
    ends = np.log(np.maximum(edges, edges[1:2].sum() / 100 * (edges == 0) + 1e-300))
    nodes = np.exp(ends[:-1, None] + np.diff(ends)[:, None] * (standard + 1) / 2)
    shape, flat, n_exits = (len(X), *nodes.shape), nodes.reshape(1, -1), model.effect.n_exits
    total = model.cumulative_hazard(X, edges[None])
    total = np.maximum.accumulate((total - total[:, :1] * (edges[0] > 0)) * (edges > 0), axis=1)
    survived = np.log(weights * nodes) - _since_first(
        model.cumulative_hazard(X, flat).reshape(shape)
    )
    logs = np.full((n_exits, *shape), -1e300)
    for k in model.transitions.keys() & range(n_exits):
        logs[k] = survived + model.transitions[k].log_hazard(X, flat).reshape(shape)
    leaving = np.exp(-total[:, :-1]) * -np.expm1(-np.diff(total))
    flows = softmax(logs, axis=(0, 3)) * leaving[..., None]
    exits = np.cumulative_sum(flows.sum(axis=3), axis=2, include_initial=True).swapaxes(0, 1)
    ill = exits[:, ILLNESS].copy()
    if model.effect.illness_death and (later := model.transitions.get(DEATH_AFTER_ILLNESS)):
        levels, own = (later.cumulative_hazard(X, each) for each in (edges[None], flat))
        new = (
            flows[ILLNESS] * np.exp(np.minimum(own.reshape(shape) - levels[:, 1:, None], 0))
        ).sum(2)
        for j, kept in enumerate(np.exp(-np.maximum(np.diff(levels), 0.0)).T):
            ill[:, j + 1] = ill[:, j] * kept + new[:, j]
    return Chances(np.exp(-total), ill, np.minimum(exits, 1.0))


def _since_first(hazard: Array) -> Array:
    """From a stretch's first node, so that a huge one leaves the hazards' ratios their digits."""
    return hazard - hazard[..., :1]


@dataclass(frozen=True)
class Incidence:
    """The view of a model as one less the incidence of an `exit`, from any later `start`."""

    exit: int
    start: float
    guide: Array

    def __call__(self, model: Any, start: float) -> Curves:
        return _IncidenceCurves(model, self, max(start, self.start))


@dataclass(frozen=True)
class _IncidenceCurves(Curves):
    model: Any
    view: Incidence
    start: float

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        found = chances(self.model, X, times[0], self.start, self.view.guide)
        with np.errstate(divide="ignore"):
            return -np.log1p(-found.exits[:, self.view.exit])

    def log_hazard(self, X: Array, times: Array) -> Array:
        raise NotImplementedError
