"""Compute the restricted mean survival time, which is the area under a curve up to a horizon.

    E[min(T, horizon) | x] = integral of S(t | x) from 0 to the horizon
                          ~= sum over j of  weights[j] * S(times[j] | x).

The range is cut into *panels*, and each gets the nodes of a Gauss-Legendre rule. A step curve has a
panel with one node between each two jumps, which is exact. All rows share the times and weights, so
the same rule can be applied to perturbed curves to get a standard error.

For those who are still free of the event at a start s, the curve is 1 until then, so the area is s
plus the integral from s on. Rows with starts or horizons of their own get panels of their own.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import roots_legendre

from .._typing import Array
from .._utils.groups import spread_indices
from .._utils.parameters import check_number
from .._utils.slices import in_slices
from .conditional import ConditionalCurves
from .grids import EXTRAPOLATION_FACTORS
from .strata import by_stratum

# With this many nodes in each panel, a smooth curve's mean has a relative error of about 1e-6.
_NODES_PER_PANEL = 4
# That accuracy needs about this many panels over the training times.
_N_PANELS = 10

# A standard error needs only two digits, which this many nodes in each panel give.
_ROUGH_NODES_PER_PANEL = 2
# The rough rule has about this many panels.
_N_ROUGH_PANELS = 12

# A rule with more nodes than this is too slow to apply to every row, and is condensed.
_MOST_NODES = 1000
# The condensed rule has at most this many nodes, and is good to 2e-4.
_N_CONDENSED_NODES = 180

# After a late start a curve can fall far faster than the training times suggest. So the range from
# a start is also cut at these shares of its length.
_SHARES_AFTER_START = np.append(2.0 ** np.arange(-10, 0), 0.75)


@dataclass(frozen=True)
class RestrictedMean:
    """A quadrature rule for the area under survival curves. Call it to get the areas.

    Attributes
    ----------
    times : ndarray of shape (n_nodes,)
        The sorted times at which a curve is evaluated.
    weights : ndarray of shape (n_nodes,)
        The weight of each of those values. They sum to the length of the range.
    """

    times: Array
    weights: Array

    @classmethod
    def between(cls, edges: Array, n_nodes: int) -> Self:
        """Return the Gauss-Legendre rule with `n_nodes` nodes between each two sorted `edges`."""
        standard_nodes, standard_weights = roots_legendre(n_nodes)  # on [-1, 1]
        half_widths = np.diff(edges)[:, None] / 2
        times = edges[:-1, None] + half_widths * (standard_nodes + 1)
        weights = half_widths * standard_weights
        return cls(times.ravel(), weights.ravel())

    @classmethod
    def up_to(cls, horizon: float, seen: Array, kinks: Array, steps: bool) -> Self:
        """Return an accurate rule for the range from 0 to `horizon`.

        `seen` holds the sorted training times. The curves must be smooth between the times in
        `kinks`, or constant between them if `steps` is True.
        """
        edges = np.unique([0.0, *kinks[kinks < horizon], horizon])
        if steps:
            return cls.between(edges, n_nodes=1)
        edges = np.union1d(_panel_edges(horizon, seen, _N_PANELS), edges)
        return cls.between(edges, n_nodes=_NODES_PER_PANEL)

    @classmethod
    def roughly(cls, horizon: float, seen: Array) -> Self:
        """Return a rule with few nodes, for standard errors. `seen` holds the training times."""
        edges = _panel_edges(horizon, seen, _N_ROUGH_PANELS)
        return cls.between(edges, n_nodes=_ROUGH_NODES_PER_PANEL)

    def __call__(self, curves: ConditionalCurves, X: Array) -> Array:
        """Return the area under each row's survival curve, of shape (n_rows, 1)."""
        if len(X) == 0:
            return np.zeros((0, 1))
        return by_stratum(self._areas_in_stratum, curves, X)

    def _areas_in_stratum(self, curves: ConditionalCurves, X: Array) -> Array:
        """Return the areas, of shape (n_rows, 1), for rows that share a baseline."""
        is_too_long = len(self.times) > _MOST_NODES and X.size > 0
        rule = self._condensed(curves, X) if is_too_long else self

        def areas(rows: Array) -> Array:
            """Return the area for each of some rows of X."""
            # A matrix product would round equal rows differently, and so break ties in the risk.
            return np.einsum("ij,j->i", curves.survival(rows, rule.times[None]), rule.weights)

        return in_slices(areas, X, len(rule.times))[:, None]

    def _condensed(self, curves: ConditionalCurves, X: Array) -> Self:
        """Return a rule on a subset of the times that gives nearly the same areas.

        The curves of one model have their jumps in common. So between two kept times, every curve
        is taken to be a linear function of the curve of a typical row, whose coded features are all
        zero. Each dropped time then passes its weight to the kept times on either side of it.
        """
        typical_survival = curves.survival(np.zeros_like(X[:1]), self.times[None])[0]
        level = -typical_survival  # it rises, as `searchsorted` needs

        # A third of the kept times are evenly spaced in the typical survival. A third are so in its
        # square root, which favours the tail, and a third are spread over the original nodes.
        n_per_scale = _N_CONDENSED_NODES // 3
        by_survival = _evenly_spaced_positions(level, n_per_scale)
        by_root = _evenly_spaced_positions(-np.sqrt(typical_survival), n_per_scale)
        by_position = spread_indices(len(level), n_per_scale)
        kept = np.unique(np.hstack([by_survival, by_root, by_position]))

        next_kept = np.maximum(np.searchsorted(kept, np.arange(len(level))), 1)
        previous_kept = next_kept - 1
        low = level[kept[previous_kept]]
        high = level[kept[next_kept]]
        passed_forward = self.weights * (level - low) / np.maximum(high - low, 1e-300)
        passed_back = self.weights - passed_forward
        from_earlier = np.bincount(next_kept, passed_forward)
        from_later = np.bincount(previous_kept, passed_back, minlength=len(kept))
        return type(self)(self.times[kept], from_earlier + from_later)


@dataclass(frozen=True)
class AreaRules:
    """Makes the quadrature rules that suit one fitted model.

    Attributes
    ----------
    seen : ndarray
        The sorted training times.
    kinks : ndarray
        The times between which the curves are smooth, in any order.
    is_flat : bool
        Whether the curves are constant between those times.
    """

    seen: Array
    kinks: Array
    is_flat: bool

    def up_to(self, horizon: float, start: float = 0.0) -> tuple[RestrictedMean, RestrictedMean]:
        """Return two rules for the area from 0 to a horizon: an accurate one, and a quick one.

        The accurate rule breaks the integral at every kink. The quick one serves for standard
        errors. The curves must be 1 until `start`, which lies before the horizon.
        """
        check_number("horizon", horizon, 0, np.inf, "()")
        if start == 0:
            accurate = RestrictedMean.up_to(horizon, self.seen, self.kinks, self.is_flat)
            return accurate, RestrictedMean.roughly(horizon, self.seen)
        window = np.array([[start]]), np.array([[horizon]])
        edges = np.union1d(0.0, self._row_edges(self._breaks(), *window))
        after_start = start + (horizon - start) * _SHARES_AFTER_START[1::2]
        later_panels = _panel_edges(horizon - start, self._seen_since(start), _N_ROUGH_PANELS)
        rough_edges = np.unique(np.hstack([0.0, after_start, start + later_panels]))
        accurate = RestrictedMean.between(edges, self._n_nodes)
        return accurate, RestrictedMean.between(rough_edges, _ROUGH_NODES_PER_PANEL)

    def row_areas(self, curves: ConditionalCurves, X: Array, starts: Array, ends: Array) -> Array:
        """Return the area from 0 to each row's end, under a curve that is 1 until its start."""
        starts = np.minimum(starts, ends)
        breaks = self._breaks()
        standard_nodes, standard_weights = roots_legendre(self._n_nodes)

        def areas(rows: Array) -> Array:
            """Return the areas after the start, for the rows at these positions."""
            edges = self._row_edges(breaks, starts[rows, None], ends[rows, None])
            half_widths = np.diff(edges)[..., None] / 2
            times = edges[:, :-1, None] + half_widths * (standard_nodes + 1)
            weights = (half_widths * standard_weights).reshape(len(rows), -1)
            return np.vecdot(curves.survival(X[rows], times.reshape(len(rows), -1)), weights)

        # Rows with about equally many panels are read together.
        n_breaks = np.searchsorted(breaks, ends) - np.searchsorted(breaks, starts)
        n_panels = min(int(n_breaks.max()), _MOST_NODES) + len(_SHARES_AFTER_START)
        after_start = in_slices(areas, np.arange(len(X)), n_panels * self._n_nodes, by=n_breaks)
        return np.minimum(starts + after_start, ends)

    @property
    def _n_nodes(self) -> int:
        """The number of nodes in each panel of an accurate rule."""
        return 1 if self.is_flat else _NODES_PER_PANEL

    def _seen_since(self, start: float) -> Array:
        """Return the time from a start to each later training time, or the start if none is."""
        later = self.seen[self.seen > start]
        return later - start if later.size else np.array([start])

    def _breaks(self) -> Array:
        """Return the sorted times at which a panel must end, whatever the start and the horizon."""
        if self.is_flat:
            return np.unique(self.kinks)
        at_training_times = self.seen[spread_indices(len(self.seen), _N_PANELS)]
        beyond_data = self.seen[-1] * EXTRAPOLATION_FACTORS
        return np.unique(np.hstack([self.kinks, at_training_times, beyond_data]))

    def _row_edges(self, breaks: Array, starts: Array, ends: Array) -> Array:
        """Return the sorted edges of each row's panels, given its start and end as columns.

        A row that needs fewer panels than another is padded with panels of no width. One that
        spans more than `_MOST_NODES` breaks keeps so many, which lie closest near both ends.
        """
        first = np.searchsorted(breaks, starts)
        n_breaks = np.searchsorted(breaks, ends) - first
        ranks = np.arange(min(int(n_breaks.max()), _MOST_NODES))
        spread_shares = np.sin(np.pi / 2 * ranks / _MOST_NODES) ** 2
        offsets = np.where(n_breaks > _MOST_NODES, (spread_shares * n_breaks).astype(int), ranks)
        inner_edges = np.minimum(breaks.take(first + offsets, mode="clip"), ends)
        edges = [starts, np.maximum(inner_edges, starts), ends]
        if not self.is_flat:
            edges.append(starts + (ends - starts) * _SHARES_AFTER_START)
        return np.sort(np.hstack(edges), axis=1)


def _evenly_spaced_positions(values: Array, n_positions: int) -> Array:
    """Return the positions at which sorted values reach evenly spaced levels over their range."""
    return np.searchsorted(values, np.linspace(values[0], values[-1], n_positions))


def _panel_edges(horizon: float, seen: Array, n_panels: int) -> Array:
    """Return the edges of about `n_panels` panels that follow the training times `seen`.

    No panel is longer than a third of the range. Further ones cover any stretch between the last
    training time and the horizon.
    """
    inside = seen[seen < horizon]
    at_training_times = inside[spread_indices(len(inside), n_panels - 2)]
    at_thirds = np.linspace(0, horizon, 4)
    beyond_data = np.minimum(seen[-1] * EXTRAPOLATION_FACTORS[1:], horizon)
    return np.unique(np.concatenate([at_training_times, at_thirds, beyond_data]))
