"""The additive hazards model: hazard(t | x) = rate(t) + coef'x, with piecewise constant rates.

The parameters are (coef, rates) in units of `unit`, a typical hazard. The hazard gathered over
any span is linear in them, so the log-likelihood is concave.
"""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from .._typing import Array
from ..baselines.families import log1mexp
from ..baselines.piecewise import Pieces
from ..curves import row_slices
from ..solvers.newton import Evaluation
from ..target import Sample
from .blocks import BLOCK_ROWS, MOST_CELLS_KEPT


class _Events(NamedTuple):
    """A block of events. `design` gives the hazard inside each interval, or at each point."""

    weight: Array
    point: Array
    design: Array
    constant: Array

    def terms(self, params: Array) -> tuple[Array, Array, Array]:
        """The log of each event's probability or hazard, its slope, and minus its curvature."""
        within, point = self.design @ params, self.point
        slope = np.where(point, 1 / within, 1 / np.expm1(np.minimum(within, 300.0)))
        value = np.where(point, np.log(within), log1mexp(within)) + self.constant
        return value, slope, slope * (slope + ~point)


class AdditiveLikelihood:
    def __init__(self, sample: Sample, pieces: Pieces) -> None:
        self.sample, self.pieces = sample, pieces
        middle = sample.typical_times
        at_risk = sample.weight @ (middle - sample.entry)
        self.unit = sample.weight @ sample.event / (at_risk or sample.weight @ middle)
        self._blocks = [sample.take(rows) for rows in row_slices(len(middle), 1, BLOCK_ROWS)]
        self._survived = np.sum([b.weight @ self._survival_design(b) for b in self._blocks], axis=0)
        n_kept = MOST_CELLS_KEPT // (BLOCK_ROWS * (sample.X.shape[1] + len(pieces)))
        self._kept = [self._events(rows) for rows in self._blocks[: max(n_kept, 1)]]

    def __call__(self, params: Array) -> Evaluation:
        total, gradient = -self._survived @ params, -self._survived
        hessian = np.zeros((len(params), len(params)))
        for events in chain(self._kept, map(self._events, self._blocks[len(self._kept) :])):
            value, slope, bend = events.terms(params)
            weighted = events.design * np.sqrt(events.weight * bend)[:, None]
            total += events.weight @ value
            gradient += (events.weight * slope) @ events.design
            hessian -= weighted.T @ weighted
        return Evaluation(total, gradient, hessian)

    def row_values(self, params: Array) -> Array:
        parts = []
        for rows in self._blocks:
            parts.append(-self._survival_design(rows) @ params)
            parts[-1][rows.event] += self._events(rows).terms(params)[0]
        return np.concatenate(parts)

    def row_scores(self, params: Array) -> Array:
        """The rows' weighted gradients, of shape (rows, parameters)."""
        scores, events = -self._survival_design(self.sample), self._events(self.sample)
        scores[self.sample.event] += events.terms(params)[1][:, None] * events.design
        return scores * self.sample.weight[:, None]

    def _events(self, rows: Sample) -> _Events:
        events = rows.take(rows.event)
        point, (design, log_width) = events.pointlike, self.pieces.event_design(events)
        design = _with_features(design, events.X)
        design *= np.where(point, 1.0, self.unit)[:, None]
        return _Events(events.weight, point, design, log_width + point * np.log(self.unit))

    def _survival_design(self, rows: Sample) -> Array:
        return _with_features(self.pieces.exposure(rows.entry, rows.left) * self.unit, rows.X)


def _with_features(exposure: Array, X: Array) -> Array:
    return np.hstack([X * exposure.sum(axis=1, keepdims=True), exposure])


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
