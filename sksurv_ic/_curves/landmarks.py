"""Curves for those who are still free of the event at some time s, which we call a *landmark*.

    S(t | x, T > s) = exp(-[H(t | x) - H(s | x)])   for t > s, and 1 until then.

The difference of cumulative hazards stays accurate where both survival probabilities underflow.
Times stay on the model's clock. A landmark before the start of the model's curves changes nothing,
since those are conditional on that start already.

`landmark_view` gives each row a landmark of its own, for predictions. `at_landmark` gives all rows
the same one, in the form that confidence intervals take.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._likelihood.curves import Curves
from .._typing import Array
from .conditional import HUGE_CUMULATIVE_HAZARD, ConditionalCurves
from .strata import StratifiedCurves


@dataclass(frozen=True)
class LandmarkCurves(Curves):
    """Curves that take each row's landmark from an extra first column of X.

    Attributes
    ----------
    curves : Curves
        The model's curves, which take the other columns.
    start : float
        The time at which those begin.
    """

    curves: Curves
    start: float

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        landmarks = np.maximum(X[:, :1], self.start)
        at_landmarks = self.curves.cumulative_hazard(X[:, 1:], landmarks)
        at_times = self.curves.cumulative_hazard(X[:, 1:], times)
        since_landmarks = at_times - np.minimum(at_landmarks, HUGE_CUMULATIVE_HAZARD)
        return np.where(times > landmarks, np.maximum(since_landmarks, 0.0), 0.0)

    def log_hazard(self, X: Array, times: Array) -> Array:
        return np.where(times >= X[:, :1], self.curves.log_hazard(X[:, 1:], times), -np.inf)

    def smoothed(self) -> Self:
        return replace(self, curves=self.curves.smoothed())

    def _for_rows(self, X: Array) -> Self:
        return replace(self, curves=self.curves._for_rows(X[:, 1:]))


def landmark_view(
    curves: ConditionalCurves, X: Array, landmarks: Array
) -> tuple[ConditionalCurves, Array]:
    """Return the curves of rows that have each reached a landmark, and the X that those take."""
    return curves.viewed(LandmarkCurves), np.column_stack([landmarks, X])


def at_landmark(curves: ConditionalCurves, landmark: float) -> ConditionalCurves:
    """Return the curves with their start, and that of each stratum, moved up to the landmark."""
    if landmark <= curves.start:
        return curves
    inner = curves.curves
    if isinstance(inner, StratifiedCurves):
        parts = {number: at_landmark(part, landmark) for number, part in inner.parts.items()}
        inner = StratifiedCurves(parts)
    return replace(curves, curves=inner, start=landmark, moved_from=curves.model_start)
