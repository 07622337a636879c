"""Fit a smooth model under an elastic net, on only those columns that can leave zero."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..._baselines.smooth.baseline import SmoothCurves, SmoothModel
from ..._baselines.smooth.parametric import ParametricFit
from ..._baselines.smooth.problem import SmoothProblem
from ..._baselines.smooth.result import SmoothResult
from ..._core.penalties import ElasticNet
from ..._core.sample import Sample
from ..._typing import Array

_FIRST_COLUMNS = 10
# A flexible baseline moves the slopes a little, so columns this near to leaving zero come along.
_NEARLY_ACTIVE = 0.8


class TwoStageRecipe(Protocol):
    """A parametric fit, and the result that is built on it."""

    def begin(
        self, sample: Sample, penalty: ElasticNet | None, start: SmoothModel | None
    ) -> ParametricFit: ...

    def finish(self, parametric: ParametricFit, sample: Sample) -> SmoothResult: ...

    def __call__(self, sample: Sample) -> SmoothResult: ...


@dataclass
class PenalisedRecipe:
    """Each fit leaves its parametric stage in `start`, for a fit at another penalty."""

    recipe: TwoStageRecipe
    penalty: ElasticNet
    start: SmoothModel | None = None

    def __call__(self, sample: Sample) -> SmoothResult:
        working = (self.penalty.l1 == 0) | (self.start.coef != 0 if self.start else False)
        working = self._grow(sample, working, self._begin)[1]
        assert self.start is not None
        working = self._widened(working, coefficient_slopes(sample, self.start) / _NEARLY_ACTIVE)
        result, working = self._grow(sample, working, self._finish)
        model = _on_all_columns(result.model, working)
        no_runaway = np.zeros(len(working))
        return replace(
            result, coef=model.coef, curves=SmoothCurves(model), model=model, runaway=no_runaway
        )

    def _grow(
        self, sample: Sample, working: Array, fit: Callable[[Sample, Array], SmoothResult]
    ) -> tuple[SmoothResult, Array]:
        """Add columns until no other one would leave zero."""
        while True:
            result = fit(replace(sample, X=sample.X[:, working]), working)
            slopes = coefficient_slopes(sample, _on_all_columns(result.model, working))
            wider = self._widened(working, slopes)
            if wider.sum() == working.sum():
                return result, working
            working = wider

    def _parametric(self, part: Sample, working: Array) -> ParametricFit:
        start = self.start and self.start.with_coef(self.start.coef[working])
        parametric = self.recipe.begin(part, self.penalty.of_columns(working), start)
        self.start = _on_all_columns(parametric.fit.model, working)
        return parametric

    def _begin(self, part: Sample, working: Array) -> SmoothResult:
        return SmoothResult.of_parametric(self._parametric(part, working))

    def _finish(self, part: Sample, working: Array) -> SmoothResult:
        return self.recipe.finish(self._parametric(part, working), part)

    def _widened(self, working: Array, slopes: Array) -> Array:
        """With the columns whose slope most exceeds its penalty; at most twice as many."""
        waiting = np.flatnonzero(~working & (slopes > self.penalty.l1))
        keenest = waiting[np.argsort(self.penalty.l1[waiting] / slopes[waiting], kind="stable")]
        wider = working.copy()
        wider[keenest[: max(working.sum(), _FIRST_COLUMNS)]] = True
        return wider


def coefficient_slopes(sample: Sample, model: SmoothModel) -> Array:
    """The size of the log-likelihood's slope in each coefficient, without forming a Hessian."""
    # The slope in a column of ones is the row's slope in its linear predictor.
    two_columns = np.column_stack([np.ones(len(sample.X)), sample.X @ model.coef])
    model, by_row = model.with_coef(np.array([0.0, 1.0])), np.zeros(len(sample.X))
    problem = SmoothProblem.of(replace(sample, X=two_columns), np.arange(2))
    with np.errstate(all="ignore"):
        for block, scores in problem.likelihood(model).scores(model.params):
            np.add.at(by_row, block.index, scores[0])
    return np.abs(by_row @ sample.X)


def _on_all_columns(model: SmoothModel, working: Array) -> SmoothModel:
    coef = np.zeros(len(working))
    coef[working] = model.coef
    return model.with_coef(coef)
