"""The result of fitting a smooth model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from .._typing import Array
from ..baselines.smooth import SmoothModel
from ..curves import Conditional
from ..inference.bands import CurveIntervals
from ..inference.smooth import DeltaIntervals, SmoothInformation
from ..likelihoods.smooth_curves import SmoothCurves
from ..target import Sample
from .result import Result
from .smooth import SmoothFit, SmoothProblem, fit_smooth

# Lower degrees bend the curve little more than the pilot's own parameters do.
FLEXIBLE_DEGREE = 4


@dataclass(frozen=True)
class SmoothResult(Result):
    """`problem` frees every parameter that was estimated; `flexible` carries the intervals."""

    problem: SmoothProblem
    model: SmoothModel
    flexible: SmoothModel

    @classmethod
    def of(
        cls,
        problem: SmoothProblem,
        fit: SmoothFit,
        runaway: Array,
        caveat: str,
        flexible: SmoothFit | None = None,
        **own: Any,
    ) -> Self:
        model = fit.model
        common = (fit.log_likelihood, fit.converged, fit.n_iter, runaway, caveat)
        return cls(
            model.coef, SmoothCurves(model), *common, problem, model, (flexible or fit).model, **own
        )

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        information = SmoothInformation(self.problem, self.model, sample.cluster)
        root = information.coefficient_root()
        if self.flexible is not self.model:
            information = SmoothInformation(self.problem, self.flexible, sample.cluster)
        return root, DeltaIntervals(self.flexible, information.curve_root())

    def profile(self, sample: Sample) -> Callable[[Array], Array]:
        model, d = self.flexible, self.model.n_features
        problem = self.problem.holding(np.arange(d))
        if model.degree > 0 and problem.free.size:
            # Pilot and weights together have saddles, so enough weights stand in for the pilot.
            problem, model = problem.holding([d, d + 1]), model.elevated(FLEXIBLE_DEGREE)
        return partial(_refit_baseline, problem, fit_smooth(problem, model).model, sample)


def _refit_baseline(
    problem: SmoothProblem, start: SmoothModel, sample: Sample, coef: Array
) -> Array:
    model = fit_smooth(problem, start.at(np.concatenate([coef, start.params[len(coef) :]]))).model
    return Conditional(SmoothCurves(model), 0.0).row_log_likelihood(sample)
