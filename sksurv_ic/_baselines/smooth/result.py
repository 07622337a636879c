"""The result of fitting a smooth model, and the recipe that gives it for a parametric one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..._core.curves import Conditional
from ..._core.intervals import CurveIntervals, what_was_seen
from ..._core.penalties import ElasticNet
from ..._core.result import Result
from ..._core.sample import Sample
from ..._typing import Array
from .baseline import SmoothCurves, SmoothModel
from .families import Family
from .information import DeltaIntervals, SmoothInformation
from .parametric import ParametricFit, fit_parametric
from .problem import SmoothFit, SmoothProblem, fit_smooth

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

    @classmethod
    def of_parametric(cls, fitted: ParametricFit) -> Self:
        return cls.of(fitted.problem, fitted.fit, fitted.runaway, fitted.caveat)

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        information = SmoothInformation(self.problem, self.model, sample.cluster)
        root = information.coefficient_root()
        flexible = self._for_intervals()
        if flexible is not self.model:
            information = SmoothInformation(self.problem, flexible, sample.cluster)
        # A parametric curve speaks for all times.
        seen = what_was_seen(sample) if flexible.degree else (0.0, np.inf)
        return root, DeltaIntervals(
            SmoothCurves(flexible), *seen, flexible, information.curve_root()
        )

    def profile(self, sample: Sample) -> Callable[[Array], Array]:
        problem, model = self._for_refits()
        problem = problem.holding(np.arange(model.n_features))
        return partial(_refit_baseline, problem, fit_smooth(problem, model).model, sample)

    def nested_maximum(self, sample: Sample, start: Array) -> float:
        (problem, model), d = self._for_refits(), len(start)
        baseline = problem.free[problem.free >= model.n_features] - model.n_features
        free = np.concatenate([np.arange(d), d + baseline])
        problem = replace(problem, firth=None).on(sample, free)
        return fit_smooth(problem, model.with_coef(start)).log_likelihood

    def _for_intervals(self) -> SmoothModel:
        return self.flexible

    def _for_refits(self) -> tuple[SmoothProblem, SmoothModel]:
        model, d = self.flexible, self.model.n_features
        if model.degree == 0 or not (self.problem.free >= d).any():
            return self.problem, model
        # Pilot and weights together have saddles, so enough weights stand in for the pilot.
        return self.problem.holding([d, d + 1]), model.elevated(FLEXIBLE_DEGREE)


@dataclass(frozen=True)
class ParametricRecipe:
    """`unit_slope` makes the Weibull family the exponential."""

    kind: str
    family: Family
    unit_slope: bool

    def __call__(self, sample: Sample) -> SmoothResult:
        return self.finish(self.begin(sample, None, None), sample)

    def begin(
        self, sample: Sample, penalty: ElasticNet | None, start: SmoothModel | None
    ) -> ParametricFit:
        return fit_parametric(
            sample, self.kind, self.family, unit_slope=self.unit_slope, penalty=penalty, start=start
        )

    def finish(self, parametric: ParametricFit, sample: Sample) -> SmoothResult:
        return SmoothResult.of_parametric(parametric)


def _refit_baseline(
    problem: SmoothProblem, start: SmoothModel, sample: Sample, coef: Array
) -> Array:
    model = fit_smooth(problem, start.with_coef(coef)).model
    return Conditional(SmoothCurves(model), 0.0).row_log_likelihood(sample)
