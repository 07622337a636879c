"""The additive hazards model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._baselines.piecewise.pieces import Pieces, Spans
from ..._core.loss import log1mexp
from ..._core.sample import Sample
from ..._core.solvers.newton import Evaluation
from ..._typing import Array


class AdditiveLikelihood:
    def __init__(self, sample: Sample, pieces: Pieces) -> None:
        self.sample, self.pieces = sample, pieces
        events, middle = sample.take(sample.event), sample.typical_times
        at_risk = sample.weight @ (middle - sample.entry)
        self.unit = events.weight.sum() / (at_risk or sample.weight @ middle)
        self._point, self._weight = events.pointlike, events.weight
        self._within = _Design(
            events.X, Spans(pieces, events.left, events.right, self._point, self.unit)
        )
        self._constant = events.log_narrow_width + self._point * np.log(self.unit)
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
        return _Design(rows.X, Spans(self.pieces, rows.entry, rows.left, unit=self.unit))


class _Design:
    """The matrix that turns the parameters into the hazard over each span, or at a point."""

    def __init__(self, X: Array, spans: Spans) -> None:
        self._X, self._spans = X * spans.length[:, None], spans

    def __matmul__(self, params: Array) -> Array:
        d = self._X.shape[1]
        return self._X @ params[:d] + self._spans @ params[d:]

    def sums(self, weight: Array) -> Array:
        return np.append(weight @ self._X, self._spans.sums(weight))

    def gram(self, weight: Array) -> Array:
        weighted = self._X * weight[:, None]
        cross = self._spans.sums(weighted)
        return np.block([[weighted.T @ self._X, cross.T], [cross, self._spans.gram(weight)]])

    def dense(self) -> Array:
        return np.hstack([self._X, self._spans.dense()])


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
