"""The curves of a model with a step baseline, and of the same model after smoothing."""

from dataclasses import dataclass
from typing import Self

from .._typing import Array
from ..baselines.step import SplineHazard, Steps
from .links import Link


@dataclass(frozen=True)
class SplineCurves:
    """See `Curves`."""

    link: Link
    coef: Array
    baseline: SplineHazard

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        return self.link.cumulative_hazard((X @ self.coef)[:, None], self.baseline(times))

    def log_hazard(self, X: Array, times: Array) -> Array:
        ratio = self.link.log_hazard_ratio((X @ self.coef)[:, None], self.baseline(times))
        return ratio + self.baseline.log_hazard(times)

    def smoothed(self) -> Self:
        return self


@dataclass(frozen=True)
class StepCurves:
    """See `Curves`. Steps have no hazard, so that of the smoothed baseline stands in."""

    link: Link
    coef: Array
    steps: Steps
    smooth: SplineHazard

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        return self.link.cumulative_hazard((X @ self.coef)[:, None], self.steps(times))

    def log_hazard(self, X: Array, times: Array) -> Array:
        return self.smoothed().log_hazard(X, times)

    def smoothed(self) -> SplineCurves:
        return SplineCurves(self.link, self.coef, self.smooth)
