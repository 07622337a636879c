"""Let the log hazard ratios of a proportional hazards model change with time.

The hazard is h(t | x) = h0(t) * exp(x' beta(t)). For each feature whose effect may vary,

    beta_j(t) = beta_j + sum over k of  gamma_jk * B_k(t),

where the B_k are natural cubic splines with mean 0 over the events. So beta_j is the mean effect,
and the gamma_jk describe the *deviations* from it.

The likelihood and the curves cut time into short *pieces*, and take the splines at the middle of
each. The model is then an ordinary one with episodes, whose extra features are the products
x_j * B_k(t). Its coefficients are those of the whitened (centred and decorrelated) features,
followed by the gamma_jk.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from .._data.sample import Sample
from .._design.whitening import Whitening
from .._likelihood.curves import Curves
from .._likelihood.model import Baseline, Model
from .._optimize.solvers.chain import covering_sums
from .._typing import Array
from .._utils.groups import weighted_quantile
from .._utils.saving import Savable
from .._utils.special import bounded, bounded_exp
from .conditional import HUGE_CUMULATIVE_HAZARD

# Past this share of the events, too few are left to say how an effect goes on.
_LAST_EVENT_SHARE = 0.99
# In whitening the splines, every piece gets this share of the mean weight on top of its own, so
# that pieces without events cannot make the basis singular.
_EXTRA_PIECE_WEIGHT = 1e-3


@dataclass(frozen=True)
class TimeBasis(Savable):
    """The splines in time, and the features whose effects they multiply.

    Attributes
    ----------
    directions : ndarray of shape (n_features, n_varying)
        The whitened features times this matrix are the features with varying effects.
    edges : ndarray of shape (n_pieces + 1,)
        The ends of the pieces of time. The first and last pieces also serve beyond these.
    nodes : ndarray of shape (n_functions + 1,)
        The knots of the splines, on a scale that runs from 0 at the first edge to 1 at the last.
    values : ndarray of shape (n_functions + 1, n_functions)
        The value of each spline at each node, which determines it.
    """

    directions: Array
    edges: Array
    nodes: Array
    values: Array

    @classmethod
    def of(cls, sample: Sample, directions: Array, knots: Array, df: int) -> Self:
        """Build the basis for a sample, on the pieces of time that meet at the sorted `knots`.

        Each varying effect gets `df` degrees of freedom, counting its mean, but no more than there
        are pieces.
        """
        events = sample.take(sample.event)
        n_pieces = len(knots) + 1
        piece_starts = np.concatenate([[sample.entry.min()], knots])
        # The last piece ends with nearly the last event, but is no shorter than the one before it.
        late_event = weighted_quantile(events.typical_times, _LAST_EVENT_SHARE, events.weight)
        earliest_end = piece_starts[-1] + np.diff(piece_starts)[-1]
        edges = np.append(piece_starts, max(late_event, earliest_end))

        # The nodes are equally many pieces apart, from the first piece's middle to the last one's.
        middles = _to_unit_scale(_middles(edges), edges)
        node_pieces = np.linspace(0, n_pieces - 1, min(df, n_pieces))
        nodes = np.interp(node_pieces, np.arange(n_pieces), middles)
        # Each spline is 1 at one node and 0 at the others. All of them would sum to a constant,
        # which the mean effect already provides, so the first is left out.
        splines = CubicSpline(nodes, np.eye(len(nodes))[:, 1:], bc_type="natural")

        piece_events = _events_per_piece(events, knots)
        piece_weight = piece_events + _EXTRA_PIECE_WEIGHT * piece_events.mean()
        whitening = Whitening.fit(splines(middles), piece_weight)
        return cls(directions, edges, nodes, values=whitening.transform(splines(nodes)))

    @cached_property
    def spline(self) -> CubicSpline:
        """Return the splines, as one function of time on the scale of `nodes`."""
        return CubicSpline(self.nodes, self.values, bc_type="natural")

    @property
    def knots(self) -> Array:
        """Return the times at which one piece ends and the next begins."""
        return self.edges[1:-1]

    @property
    def size(self) -> int:
        """Return the number of extra coefficients, which is n_varying * n_functions."""
        return self.directions.shape[1] * self.values.shape[1]

    def at(self, times: Array) -> Array:
        """Return the splines, of shape (n_times, n_functions). Outside the edges they are flat."""
        return self.spline(np.clip(_to_unit_scale(times, self.edges), 0.0, 1.0))

    def in_pieces(self) -> Array:
        """Return the splines at the middle of each piece, of shape (n_pieces, n_functions)."""
        return self.at(_middles(self.edges))

    def deviations(self, coef: Array) -> Array:
        """Return the coefficient of each spline in the effect of each whitened feature.

        `coef` has the model's coefficients along its first axis. The result has shape
        (n_features, n_functions), followed by any further axes of `coef`.
        """
        n_features, n_varying = self.directions.shape
        n_functions = self.values.shape[1]
        spline_coef = coef[n_features : n_features + self.size]
        by_feature = self.directions @ spline_coef.reshape(n_varying, -1)
        return by_feature.reshape(n_features, n_functions, *coef.shape[1:])

    def expanded(self, sample: Sample) -> Sample:
        """Cut each subject's time at risk into the pieces, and fill in the extra features.

        The sample must hold the whitened features, followed by `size` columns for the extra ones.
        """
        # Where a cluster enters as a whole, the hazard before entry is in the likelihood too.
        needs_time_before_entry = sample.frailty is not None and sample.frailty.joint_entry
        since = np.zeros_like(sample.entry) if needs_time_before_entry else sample.entry
        episodes, piece = sample.path.cut(self.knots, since, sample.last_seen)

        n_features = len(self.directions)
        varying_features = episodes.X[:, :n_features] @ self.directions
        products = varying_features[:, :, None] * self.in_pieces()[piece, None]
        episodes.X[:, n_features : n_features + self.size] = products.reshape(len(piece), -1)
        return sample.with_episodes(episodes)


def _middles(edges: Array) -> Array:
    """Return the middle of each piece between these edges."""
    return (edges[1:] + edges[:-1]) / 2


def _to_unit_scale(times: Array, edges: Array) -> Array:
    """Return the times on a scale that runs from 0 at the first edge to 1 at the last."""
    return (times - edges[0]) / np.ptp(edges)


def _events_per_piece(events: Sample, knots: Array) -> Array:
    """Return the weight of events in each piece, sharing each among those that it may be in."""
    last_piece = np.searchsorted(knots, events.right)
    first_piece = np.minimum(np.searchsorted(knots, events.left, side="right"), last_piece)
    weight_per_piece = events.weight / (last_piece - first_piece + 1)
    return covering_sums(first_piece, last_piece + 1, weight_per_piece, len(knots) + 1)


@dataclass(frozen=True)
class VaryingCurves(Curves):
    """The curves of a proportional hazards model whose hazard ratios change from piece to piece.

    X holds the whitened features, followed by zeros in the columns of the extra features.

    Attributes
    ----------
    model : Model
        The fit to the expanded sample.
    basis : TimeBasis
        The basis by which that sample was expanded.
    """

    model: Model
    basis: TimeBasis

    @property
    def baseline(self) -> Baseline:
        """Return the model's baseline hazard."""
        return self.model.baseline

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        piece = np.searchsorted(self.basis.knots, times)
        baseline_at_starts = self._capped_baseline(np.append(0.0, self.basis.knots))
        baseline_at_times = self._capped_baseline(times)
        hazard_ratios = bounded_exp(self._log_hazard_ratios(X))
        with np.errstate(over="ignore"):
            in_whole_pieces = hazard_ratios[:, :-1] * np.diff(baseline_at_starts)
            at_starts = np.cumulative_sum(in_whole_pieces, axis=1, include_initial=True)
            total = np.take_along_axis(hazard_ratios, piece, axis=1)
            total *= baseline_at_times - baseline_at_starts[piece]  # within the current piece
            total += np.take_along_axis(at_starts, piece, axis=1)  # before it
        return np.where(baseline_at_times < HUGE_CUMULATIVE_HAZARD, total, np.inf)

    def log_hazard(self, X: Array, times: Array) -> Array:
        piece = np.searchsorted(self.basis.knots, times)
        log_hazard_ratio = np.take_along_axis(self._log_hazard_ratios(X), piece, axis=1)
        return bounded(log_hazard_ratio) + self.baseline.log_hazard(times)

    def smoothed(self) -> Self:
        return replace(self, model=self.model.smoothed())

    def _capped_baseline(self, times: Array) -> Array:
        """Return the baseline's cumulative hazard, kept finite so that it can be subtracted."""
        return np.minimum(self.baseline.cumulative_hazard(times), HUGE_CUMULATIVE_HAZARD)

    def _log_hazard_ratios(self, X: Array) -> Array:
        """Return each row's linear predictor in each piece, of shape (n_rows, n_pieces)."""
        deviations_by_piece = self.basis.deviations(self.model.coef) @ self.basis.in_pieces().T
        n_features = len(deviations_by_piece)
        return self.model.predictor(X) + X[:, :n_features] @ deviations_by_piece


def spans_of_comparison(sample: Sample, varying: Array, term: Array) -> Array:
    """Return, for each feature, the first and the last time at which those at risk differ in it.

    Outside that span, the data say nothing of an effect that varies with time.

    Parameters
    ----------
    sample : Sample
        The training rows, before whitening.
    varying : ndarray of shape (n_features,)
        A mask of the features whose effects vary. A constant effect holds from 0 to inf.
    term : ndarray of shape (n_features,)
        A number that is the same for columns that belong together, such as the indicators of one
        category. Their sum tells whether its reference level is at risk, which a comparison needs.

    Returns
    -------
    ndarray of shape (2, n_features)
        The first times, and the last times.
    """
    paths = sample.path
    X = sample.features
    entry_time = np.maximum(paths.start, sample.entry[paths.owner])
    exit_time = np.minimum(paths.stop, sample.last_seen[paths.owner])

    def span_of(values: Array) -> tuple[float, float]:
        """Return when a second value enters and when the last but one leaves; else (inf, 0)."""
        differs_from_first_in = values != values[entry_time.argmin()]
        differs_from_last_out = values != values[exit_time.argmax()]
        first = entry_time[differs_from_first_in].min(initial=np.inf)
        last = exit_time[differs_from_last_out].max(initial=0.0)
        return first, last

    first_times = np.zeros(X.shape[1])
    last_times = np.full(X.shape[1], np.inf)
    for column in np.flatnonzero(varying):
        first, last = span_of(X[:, column])
        term_first, term_last = span_of(X[:, term == term[column]].sum(axis=1))
        has_reference_level = term_first < np.inf
        if has_reference_level:
            first = max(first, term_first)
            last = min(last, term_last)
        first_times[column] = first
        last_times[column] = last
    return np.array([first_times, last_times])
