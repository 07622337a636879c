"""The cumulative incidence of each cause, for subjects whose features change over time.

With x(u) for a subject's features at the time u, and S for its survival along that path,

    cumulative incidence of cause k by t = integral to t of S(u) * h[k](u | x(u)) du.

The method is that of the module `probabilities`: the fall of S over a short *segment* is exact, and
quadrature only shares it out among the causes. But here the segments also end where the features
change, so each subject has segments of its own. They are held in flat arrays, as episodes are.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp, roots_legendre, softmax

from ...._curves.conditional import HUGE_CUMULATIVE_HAZARD
from ...._curves.paths import PathCurves
from ...._data.episodes import Episodes
from ...._likelihood.curves import Curves, View
from ...._typing import Array
from ...._utils.slices import row_slices
from ..model import StateModel, as_state_model
from ..probabilities import IncidenceView

# Each segment gets Gauss's rule, on the scale of log time.
_GAUSS_NODES, _GAUSS_WEIGHTS = roots_legendre(5)


def incidences_along(
    curves: PathCurves, Z: Array, times: Array, start: float, grid: Array
) -> Array:
    """Return the incidences from `start` at flat `times`, of shape (subjects, causes, times).

    `Z` holds the subjects' numbers, and `grid` is an `integration_grid`. Times before the start
    count as the start, and those after the grid as its end.
    """
    model = as_state_model(curves.curves)
    paths = curves.episodes.take(Z[:, 0].astype(int))
    paths = replace(paths, X=model.predictors(paths.X))
    model = model.on_predictors()

    times = np.clip(times, start, max(grid[-1], start))
    inner_ends = grid[(start < grid) & (grid < times.max(initial=0))]
    ends = np.union1d(times, np.append(start, inner_ends))
    wanted = np.searchsorted(ends, times)
    incidences = np.empty((len(Z), model.states.n_exits, len(times)))
    for subjects in row_slices(len(Z), len(_GAUSS_NODES) * len(ends)):
        chosen = paths.take(np.arange(len(Z))[subjects])
        incidences[subjects] = _incidences_at_ends(model, chosen, ends)[..., wanted]
    return incidences


def _incidences_at_ends(model: StateModel, paths: Episodes, ends: Array) -> Array:
    """Return the incidences at the sorted times `ends`, of which the start is the first."""
    n_subjects = len(paths.counts)
    since = np.full(n_subjects, ends[0])
    until = np.full(n_subjects, ends[-1])
    segments, next_end = paths.cut(ends, since, until)
    limits = np.clip(np.column_stack([segments.start, segments.stop]), ends[0], ends[-1])
    is_used = limits[:, 0] < limits[:, 1]
    limits = limits[is_used]
    X = segments.X[is_used]
    subject = segments.owner[is_used]

    at_limits = np.minimum(model.cumulative_hazard(X, limits), HUGE_CUMULATIVE_HAZARD)
    within = pd.Series(np.maximum(at_limits[:, 1] - at_limits[:, 0], 0.0))
    before = within.groupby(subject).shift(fill_value=0.0).groupby(subject).cumsum()
    leaving = np.exp(-before.to_numpy()) * -np.expm1(-within.to_numpy())

    flows = np.zeros((n_subjects, len(ends), model.states.n_exits))
    np.add.at(flows, (subject, next_end[is_used]), leaving[:, None] * _shares(model, X, limits))
    return np.minimum(flows.cumsum(axis=1), 1.0).transpose(0, 2, 1)


def _shares(model: StateModel, X: Array, limits: Array) -> Array:
    """Return each cause's share of the events in each segment, of shape (segments, causes)."""
    low, high = limits.T
    # Log time has no beginning, so nodes from time 0 start at a hundredth of the segment's end.
    log_low = np.log(np.where(low > 0, low, high / 100))[:, None]
    log_nodes = log_low + (np.log(high)[:, None] - log_low) * (_GAUSS_NODES + 1) / 2
    nodes = np.exp(log_nodes)

    # Factors that all nodes of a segment share cancel, so the survival counts from the first.
    at_nodes = np.minimum(model.cumulative_hazard(X, nodes), HUGE_CUMULATIVE_HAZARD)
    log_weights = np.log(_GAUSS_WEIGHTS) + log_nodes - (at_nodes - at_nodes[:, :1])
    log_flows = np.full((len(X), model.states.n_exits), -1e300)  # finite, to be subtracted
    for k, cause in model.exits.items():
        log_flow = logsumexp(log_weights + cause.log_hazard(X, nodes), axis=1)
        log_flows[:, k] = np.maximum(log_flow, log_flows[:, k])
    return softmax(log_flows, axis=1)


@dataclass(frozen=True)
class PathIncidenceView(IncidenceView):
    """An `IncidenceView` for subjects whose features follow some paths.

    Attributes
    ----------
    paths : View
        What makes a model's curves follow the paths.
    """

    paths: View

    def __call__(self, curves: Curves, start: float) -> Curves:
        return super().__call__(self.paths(curves, start), start)

    def incidences(self, curves: Curves, X: Array, times: Array, start: float) -> Array:
        assert isinstance(curves, PathCurves)
        return incidences_along(curves, X, times, start, self.grid)
