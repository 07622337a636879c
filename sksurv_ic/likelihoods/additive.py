"""The additive hazards model: hazard(t | x) = rate(t) + coef'x, with piecewise constant rates.

The parameters are (coef, rates) in units of `unit`, a typical hazard. The hazard gathered over
any span is linear in them, so the log-likelihood is concave.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._typing import Array
from ..baselines.families import log1mexp
from ..baselines.piecewise import Pieces
from ..solvers.newton import Evaluation
from ..target import Sample


class AdditiveLikelihood:
    def __init__(self, sample: Sample, pieces: Pieces) -> None:
        self.sample, self.pieces = sample, pieces
        events = sample.take(sample.event)
        middle = sample.typical_times
        at_risk = sample.weight @ (middle - sample.entry)
        self.unit = events.weight.sum() / (at_risk or sample.weight @ middle)
        self._point, self._weight = events.pointlike, events.weight
        design, log_width = pieces.event_design(events)
        self._within = self._with_features(design, events.X)
        self._within[~self._point] *= self.unit
        self._constant = log_width + self._point * np.log(self.unit)
        self._survived = sample.weight @ self._survival_design()

    def __call__(self, params: Array) -> Evaluation:
        value, slope, bend = self._event_terms(params)
        weighted = self._within * np.sqrt(self._weight * bend)[:, None]
        return Evaluation(
            self._weight @ value - self._survived @ params,
            (self._weight * slope) @ self._within - self._survived,
            -weighted.T @ weighted,
        )

    def row_values(self, params: Array) -> Array:
        values = -self._survival_design() @ params
        values[self.sample.event] += self._event_terms(params)[0]
        return values

    def row_scores(self, params: Array) -> Array:
        """The rows' weighted gradients, of shape (rows, parameters)."""
        scores = -self._survival_design()
        scores[self.sample.event] += self._event_terms(params)[1][:, None] * self._within
        return scores * self.sample.weight[:, None]

    def _event_terms(self, params: Array) -> tuple[Array, Array, Array]:
        """The log of each event's probability or hazard, its slope, and minus its curvature."""
        within, point = self._within @ params, self._point
        slope = np.where(point, 1 / within, 1 / np.expm1(np.minimum(within, 300.0)))
        value = np.where(point, np.log(within), log1mexp(within)) + self._constant
        return value, slope, slope * (slope + ~point)

    def _survival_design(self) -> Array:
        exposure = self.pieces.exposure(self.sample.entry, self.sample.left)
        return self._with_features(exposure * self.unit, self.sample.X)

    @staticmethod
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
