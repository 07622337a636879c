"""The additive hazards model: hazard(t | x) = rate(t) + coef'x, with piecewise constant rates.

The parameters are (coef, rates) in units of `unit`, a typical hazard. The hazard gathered over
any span is linear in them, so the log-likelihood is concave.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._typing import Array
from ..baselines.families import log1mexp
from ..baselines.piecewise import Pieces
from ..solvers.newton import Evaluation
from ..target import Sample


class AdditiveLikelihood:
    def __init__(self, sample: Sample, pieces: Pieces) -> None:
        self.sample, self.pieces = sample, pieces
        events, middle = sample.take(sample.event), sample.typical_times
        at_risk = sample.weight @ (middle - sample.entry)
        self.unit = events.weight.sum() / (at_risk or sample.weight @ middle)
        self._point, self._weight, width = (
            events.pointlike,
            events.weight,
            events.right - events.left,
        )
        self._within = _Design(pieces, events.X, events.left, events.right, self.unit, self._point)
        log_width = np.log(np.where(self._point & (width > 0), width, 1.0))
        self._constant = log_width + self._point * np.log(self.unit)
        self._survived = self._survival_design().sums(sample.weight)

    def __call__(self, params: Array) -> Evaluation:
        value, slope, bend = self._event_terms(params)
        return Evaluation(
            self._weight @ value - self._survived @ params,
            self._within.sums(self._weight * slope) - self._survived,
            -self._within.gram(self._weight * bend),
        )

    def row_values(self, params: Array) -> Array:
        values = -(self._survival_design() @ params)
        values[self.sample.event] += self._event_terms(params)[0]
        return values

    def row_scores(self, params: Array) -> Array:
        """The rows' weighted gradients, of shape (rows, parameters)."""
        scores = -self._survival_design().dense()
        scores[self.sample.event] += self._event_terms(params)[1][:, None] * self._within.dense()
        return scores * self.sample.weight[:, None]

    def _event_terms(self, params: Array) -> tuple[Array, Array, Array]:
        """The log of each event's probability or hazard, its slope, and minus its curvature."""
        within, point = self._within @ params, self._point
        slope = np.where(point, 1 / within, 1 / np.expm1(np.minimum(within, 300.0)))
        value = np.where(point, np.log(within), log1mexp(within)) + self._constant
        return value, slope, slope * (slope + ~point)

    def _survival_design(self) -> "_Design":
        rows = self.sample
        return _Design(self.pieces, rows.X, rows.entry, rows.left, self.unit, np.False_)


class _Design:
    """The matrix that turns the parameters into each span's gathered hazard, or a point's hazard.

    A span covers part of its first piece, part of its last, and all of those between. Spans with
    the same first and last piece share these three vectors, so a row's cost does not grow with
    the number of pieces.
    """

    def __init__(
        self, pieces: Pieces, X: Array, start: Array, end: Array, unit: float, point: Any
    ) -> None:
        size, last = len(pieces), pieces.index(end)
        first = np.where(point, last, pieces.index(start))
        length = np.where(point, 1.0, unit * (end - start))
        ends, apart = np.append(pieces.knots, np.inf), first < last
        head = np.where(apart, unit * (ends[first] - start), length)
        tail = apart * unit * (end - pieces.starts[last])
        self._rows = np.column_stack([X * length[:, None], head, tail, np.ones(len(X))])
        self._X, shares = self._rows[:, :-3], self._rows[:, -3:]
        used = np.bincount(first * size + last) > 0
        pair = (np.cumsum(used) - 1)[first * size + last]
        first, last = (part[:, None] for part in np.divmod(np.flatnonzero(used), size))
        piece, widths = np.arange(size), np.append(np.diff(pieces.starts), 0.0)
        between = ((first < piece) & (piece < last)) * (unit * widths)
        self._vectors = np.stack([piece == first, piece == last, between])
        place = pair[:, None] + len(between) * np.arange(3)
        entries = shares.ravel(), place.ravel(), 3 * np.arange(len(X) + 1)
        self._gather = sparse.csc_array(entries, shape=(3 * len(between), len(X)))
        self._basis = self._vectors.reshape(-1, size)

    def __matmul__(self, params: Array) -> Array:
        coef, rates = np.split(params, [self._X.shape[1]])
        return self._X @ coef + self._gather.T @ (self._basis @ rates)

    def sums(self, weight: Array) -> Array:
        """weight @ matrix."""
        return np.append(weight @ self._X, (self._gather @ weight) @ self._basis)

    def gram(self, weight: Array) -> Array:
        """matrix.T @ diag(weight) @ matrix."""
        d, weighted = self._X.shape[1], self._rows * weight[:, None]
        totals = self._gather @ weighted
        cross = self._basis.T @ totals[:, :d]
        moments = totals[:, d:].reshape(3, -1, 3)
        own = self._basis.T @ np.einsum("apb,bpk->apk", moments, self._vectors).reshape(
            self._basis.shape
        )
        return np.block([[weighted[:, :d].T @ self._X, cross.T], [cross, own]])

    def dense(self) -> Array:
        return np.hstack([self._X, self._gather.T @ self._basis])


@dataclass(frozen=True)
class AdditiveCurves:
    """See `Curves`. The hazard of a new row is cut at zero."""

    pieces: Pieces
    coef: Array
    rates: Array

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        return self.pieces.cumulative(self._hazards(X), times)

    def log_hazard(self, X: Array, times: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(np.take_along_axis(self._hazards(X), self.pieces.index(times), axis=1))

    def smoothed(self) -> Self:
        return self

    def _hazards(self, X: Array) -> Array:
        return np.maximum(self.rates + (X @ self.coef)[:, None], 0.0)
