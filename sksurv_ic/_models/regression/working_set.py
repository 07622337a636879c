"""Fit a smooth model under an elastic net, on only those columns that can leave zero."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._baselines.smooth.baseline import PILOT, SmoothModel
from ..._baselines.smooth.bernstein import BernsteinFitter
from ..._baselines.smooth.parametric import ParametricFitter
from ..._baselines.smooth.problem import SmoothProblem
from ..._core.penalties import ElasticNet
from ..._core.result import ModelResult
from ..._core.sample import Sample
from ..._core.solvers.newton import Stopping
from ..._core.terms import Terms
from ..._typing import Array

# The working set starts from this many columns, and then doubles.
_FIRST_COLUMNS = 10
# A flexible baseline moves the slopes a little, so columns this near to leaving zero come along.
_NEARLY_ACTIVE = 0.8


@dataclass
class PenalisedFitter:
    """Each fit leaves its parametric stage in `start`, for a fit at another penalty."""

    fitter: ParametricFitter | BernsteinFitter
    penalty: ElasticNet
    start: SmoothModel | None = None
    fixed = None

    def holding(self, coef: Array) -> Any:
        return self.fitter.holding(coef)

    def simplest(self) -> Any:
        return self.fitter.simplest()

    def __call__(self, sample: Sample) -> ModelResult:
        working = (self.penalty.l1 == 0) | (self.start.coef != 0 if self.start else False)
        parametric, working = self._grow(sample, working, lambda result: result)
        slopes = coefficient_slopes(sample, parametric.curves) / _NEARLY_ACTIVE
        return self._grow(sample, self._widened(working, slopes), self.fitter.finish)[0]

    def _grow(
        self, sample: Sample, working: Array, finish: Callable[[ModelResult], ModelResult]
    ) -> tuple[ModelResult, Array]:
        """Add columns until no other one would leave zero. The curves take all columns."""
        while True:
            start = self.start and self.start.with_coef(self.start.coef[working])
            part = sample.with_features(sample.features[:, working])
            penalty = self.penalty.of_columns(working)
            result = finish(parametric := self.fitter.begin(part, penalty, start))
            self.start = _on_all_columns(parametric.curves, working)
            model = _on_all_columns(result.curves, working)
            wider = self._widened(working, coefficient_slopes(sample, model))
            if wider.sum() == working.sum():
                result = replace(result, coef=model.coef, curves=model, separation=0 * model.coef)
                return result, working
            working = wider

    def _widened(self, working: Array, slopes: Array) -> Array:
        """With the columns whose slope most exceeds its penalty; at most twice as many."""
        waiting = np.flatnonzero(~working & ((slopes := np.abs(slopes)) > self.penalty.l1))
        keenest = waiting[np.argsort(self.penalty.l1[waiting] / slopes[waiting], kind="stable")]
        wider = working.copy()
        wider[keenest[: max(working.sum(), _FIRST_COLUMNS)]] = True
        return wider


def coefficient_slopes(sample: Sample, model: SmoothModel) -> Array:
    """The log-likelihood's slope in each coefficient, without forming a Hessian."""
    # The slope in a column of ones is the row's slope in its linear predictor.
    X = sample.features
    terms = Terms(sample.with_features(np.column_stack([np.ones(len(X)), X @ model.coef])))
    model = model.with_coef(np.array([0.0, 1.0]))
    with np.errstate(all="ignore"):
        likelihood = SmoothProblem(terms, Stopping(), PILOT).likelihood(model)
        return likelihood.feature_scores(model)[0] @ X


def _on_all_columns(model: SmoothModel, working: Array) -> SmoothModel:
    coef = np.zeros(len(working))
    coef[working] = model.coef
    return model.with_coef(coef)
