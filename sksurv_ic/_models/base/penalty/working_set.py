"""Fit a model under an elastic net, on only those columns whose coefficients can leave zero.

A lasso keeps the coefficient of a column at zero unless the slope of the log-likelihood in it
exceeds its penalty. So the fit starts from a small *working set* of columns, computes the slopes of
all the others, adds those that exceed their penalty, and repeats until none does. The result is the
exact solution, but no Hessian is ever formed for more columns than are in the working set.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...._baselines.fitters import JointFit, PenalisableFitter, SecondStage, StratifiableFitter
from ...._data.sample import Sample
from ...._inference.result import Result
from ...._likelihood.model import Model
from ...._likelihood.penalties import ElasticNet
from ...._typing import Array
from .columns import DenseColumns

# The working set starts from this many columns, and then at most doubles at each step.
_FIRST_COLUMNS = 10
# A flexible baseline moves the slopes a little. So the second stage also gets the columns whose
# slopes have reached this share of their penalty.
_NEARLY_ACTIVE = 0.8


class _WorkingFit(NamedTuple):
    """A fit, the mask of its working columns, and the log-likelihood's slope in every column."""

    result: Result[Model]
    is_working: Array
    slopes: Array


@dataclass
class PenalisedFitter:
    """A `StratifiableFitter` that adds a penalty to another fitter.

    Attributes
    ----------
    fitter : PenalisableFitter
        Fits the working columns.
    penalty : ElasticNet
        The penalty on the whitened coefficients.
    columns : DenseColumns
        Gives the whitened columns of a sample.
    start : Model, optional
        Where the search starts. Each fit leaves its first stage here, for a fit at another penalty.
    """

    fitter: PenalisableFitter
    penalty: ElasticNet
    columns: DenseColumns
    start: Model | None = None

    @property
    def takes_small_strata(self) -> bool:
        return self.fitter.takes_small_strata

    def holding(self, coef: Array) -> StratifiableFitter:
        return self.fitter.holding(coef)

    def fit_strata(self, samples: list[Sample]) -> JointFit:
        return self.fitter.fit_strata(samples, self.penalty)

    def __call__(self, sample: Sample) -> Result[Model]:
        is_working = self.penalty.l1 == 0
        if self.start is not None:
            is_working |= self.start.coef != 0
        fit = self._grow(sample, is_working, second_stage=None)
        if self.fitter.second_stage is not None:
            is_working = self._widened(fit.is_working, fit.slopes / _NEARLY_ACTIVE)
            fit = self._grow(sample, is_working, self.fitter.second_stage)
        return replace(fit.result, curves=self.columns.for_curves(fit.result.curves))

    def _grow(
        self, sample: Sample, is_working: Array, second_stage: SecondStage | None
    ) -> _WorkingFit:
        """Add columns to the working set until no other coefficient would leave zero."""
        while True:
            start = None if self.start is None else self.columns.model_on(self.start, is_working)
            rows = sample.with_features(self.columns.take(sample, is_working))
            fitter = self.columns.fitter_on(self.fitter, is_working)
            first = fitter.begin(rows, self.penalty.of_columns(is_working), start)
            result = second_stage(first) if second_stage else first
            self.start = self.columns.model_on_all(first.curves, is_working)
            model = self.columns.model_on_all(result.curves, is_working)

            zeros = np.zeros(len(is_working))
            slopes = zeros if is_working.all() else self.columns.slopes(sample, model)
            wider = self._widened(is_working, slopes)
            if wider.sum() == is_working.sum():
                result = replace(result, coef=model.coef, curves=model, separation=zeros)
                return _WorkingFit(result, is_working, slopes)
            is_working = wider

    def _widened(self, is_working: Array, slopes: Array) -> Array:
        """Return the working set with the columns whose slopes most exceed their penalties."""
        steepness = np.abs(slopes)
        waiting = np.flatnonzero(~is_working & (steepness > self.penalty.l1))
        order = np.argsort(self.penalty.l1[waiting] / steepness[waiting], kind="stable")
        n_added = max(is_working.sum(), _FIRST_COLUMNS)
        wider = is_working.copy()
        wider[waiting[order[:n_added]]] = True
        return wider
