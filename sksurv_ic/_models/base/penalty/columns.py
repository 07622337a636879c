"""The whitened columns of a penalised fit, whether X is dense or sparse.

A penalised fit works on a few columns at a time. Of all the others it needs only the linear
predictor, Z @ coef, and the slopes of the log-likelihood, Z.T @ (each row's slope in its linear
predictor). Both are products with Z, so a sparse X never has to be made dense.
"""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from scipy import sparse

from ...._baselines.fitters import PenalisableFitter
from ...._baselines.smooth.baseline import PILOT_PARAMETERS, SmoothBaseline
from ...._baselines.smooth.problem import SmoothProblem
from ...._baselines.step.curves import StepBaseline
from ...._baselines.step.problem import baseline_fit
from ...._data.sample import Sample
from ...._design.whitening import Whitening
from ...._likelihood.model import Model
from ...._likelihood.terms import Terms
from ...._optimize.problem import Problem
from ...._optimize.solvers.newton import StoppingRule
from ...._typing import Array


class DenseColumns:
    """The columns of a sample whose features are the whitened matrix Z itself."""

    def take(self, sample: Sample, chosen: Array) -> Array:
        """Return the chosen columns as a dense matrix."""
        return sample.features[:, chosen]

    def fitter_on(self, fitter: PenalisableFitter, chosen: Array) -> PenalisableFitter:
        """Return the fitter for samples that have only the chosen columns."""
        return fitter

    def model_on(self, model: Model, chosen: Array) -> Model:
        """Return a model of all columns without the coefficients of those that are not chosen."""
        return model.with_coef(model.coef[chosen])

    def model_on_all(self, model: Model, chosen: Array) -> Model:
        """Return a model of the chosen columns with a zero coefficient for each of the others."""
        coef = np.zeros(len(chosen))
        coef[chosen] = model.coef
        return model.with_coef(coef)

    def predictor(self, sample: Sample, coef: Array) -> Array:
        """Return the linear predictor, Z @ coef."""
        return sample.features @ coef

    def transposed_product(self, sample: Sample, values: Array) -> Array:
        """Return Z.T @ values, from a value for each row of the features."""
        return values @ sample.features

    def slopes(self, sample: Sample, model: Model) -> Array:
        """Return the slope of the log-likelihood in each coefficient, without forming a Hessian."""
        linear_predictor = self.predictor(sample, model.coef)
        return self.transposed_product(sample, _row_slopes(sample, linear_predictor, model))

    def for_curves(self, model: Model) -> Model:
        """Return the fitted model in the form that predicts for new rows."""
        return model

    def for_scoring(self, sample: Sample, coef: Array) -> Sample:
        """Return training rows in the form that the model from `for_curves` takes."""
        return sample


@dataclass(frozen=True)
class SparseColumns(DenseColumns):
    """The columns of a sample whose only feature is each row's number in a sparse matrix.

    The whitened matrix is `scaled` minus `centre`. Subtracting would fill in the zeros, so the two
    are kept apart. The fitted curves take the linear predictor as their only feature.
    """

    scaled: sparse.csc_array
    centre: Array

    @classmethod
    def of(cls, X: sparse.csr_array, whitening: Whitening) -> Self:
        """Return the columns of the training matrix, under a whitening that only scales them."""
        return cls(sparse.csc_array(X @ whitening.matrix), whitening.centre @ whitening.matrix)

    def take(self, sample: Sample, chosen: Array) -> Array:
        return self.scaled[:, chosen].toarray()[row_numbers(sample)] - self.centre[chosen]

    def predictor(self, sample: Sample, coef: Array) -> Array:
        return (self.scaled @ coef)[row_numbers(sample)] - self.centre @ coef

    def transposed_product(self, sample: Sample, values: Array) -> Array:
        by_row = np.bincount(row_numbers(sample), values, self.scaled.shape[0])
        return by_row @ self.scaled - values.sum() * self.centre

    def for_curves(self, model: Model) -> Model:
        return model.with_coef(np.ones(1))

    def for_scoring(self, sample: Sample, coef: Array) -> Sample:
        return sample.with_features(self.predictor(sample, coef)[:, None])


def row_numbers(sample: Sample) -> Array:
    """Return the place of each row in the sparse training matrix."""
    return sample.features[:, 0].astype(int)


@np.errstate(all="ignore")
def _row_slopes(sample: Sample, linear_predictor: Array, model: Model) -> Array:
    """Return the slope of the log-likelihood in the linear predictor of each row of the features.

    The likelihood is evaluated with two columns. The second is the linear predictor, with the
    coefficient 1. The first has the coefficient 0, so it is free to carry something else.
    """
    n_rows = len(linear_predictor)
    model = model.with_coef(np.array([0.0, 1.0]))
    if isinstance(model.baseline, StepBaseline):
        # A step likelihood reorders its terms, so the first column says which row each came from.
        rows = sample.with_features(np.column_stack([np.arange(n_rows), linear_predictor]))
        fit = baseline_fit(rows, cast(Model[StepBaseline], model))
        row_of_term = fit.problem.on(rows).likelihood.X[:, 0].astype(int)
        return np.bincount(row_of_term, fit.evaluation.eta_slope, n_rows)
    # A row's score for a column of ones is its slope in the linear predictor.
    terms = Terms(sample.with_features(np.column_stack([np.ones(n_rows), linear_predictor])))
    kind = SmoothProblem if isinstance(model.baseline, SmoothBaseline) else Problem
    likelihood = kind(terms, StoppingRule(), PILOT_PARAMETERS).likelihood(model)
    return likelihood.feature_scores(model)[0]
