"""Generalised least squares with a variance between main units, and F tests for few units.

On the scale of the link, the cells of a life table follow nearly the linear mixed model

    response = design @ params + unit effect + error,

where the unit effects have a common variance, and each error has the known variance 1 / weight. We
call it the *working model*. It is the classical split-plot design: treatments are compared between
units, and intervals within them.

Maximum likelihood underestimates the variance between units, by the degrees of freedom that the
treatments take. So tests divide the scatter between units by the degrees of freedom that are left,
and refer comparisons between units to an F distribution on that many.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.optimize import brentq

from ..._inference.chi_squared import ChiSquaredTest, describe_test
from ..._typing import Array

# Keeps the information invertible where the data say nothing of a parameter.
_RIDGE = 1e-9
# Keeps the weight of a unit positive where its cells have none.
_LEAST_UNIT_WEIGHT = 1e-12
# At this variance between units, each unit has in effect a free parameter of its own.
_UNLIMITED_VARIANCE = 1e6
# A contrast that loads on the directions between units by less than this share has only round-off.
_NEGLIGIBLE_LOADING = 1e-7


class Responses(NamedTuple):
    """The data of the working model.

    Attributes
    ----------
    by_unit : sparse array of shape (units, cells)
        The matrix that sums over the cells of each unit.
    weight : ndarray of shape (cells,)
        The inverse of the variance of each cell's error.
    weighted_response : ndarray of shape (cells,)
        The response times the weight. Unlike the response, this exists where the weight is zero.
    """

    by_unit: sparse.csr_array
    weight: Array
    weighted_response: Array


class FTest(NamedTuple):
    """The result of an F test.

    Attributes
    ----------
    statistic : float
        The F statistic.
    df : int
        The degrees of freedom of its numerator, which is the number of hypotheses.
    unit_df : float
        Those of its denominator. They are inf for a comparison within units.
    p_value : float
        The chance of a larger statistic under the null hypothesis.
    """

    statistic: float
    df: int
    unit_df: float
    p_value: float

    def __repr__(self) -> str:
        """Return the result as a line of text."""
        return describe_test("F", self.statistic, f"{self.df} and {self.unit_df:g}", self.p_value)


def f_test(test: ChiSquaredTest, unit_df: float = np.inf) -> FTest:
    """Return a chi-squared test as an F test, for a variance on `unit_df` degrees of freedom."""
    statistic = test.statistic / test.df
    p_value = test.p_value if unit_df == np.inf else stats.f.sf(statistic, test.df, unit_df)
    return FTest(statistic, test.df, unit_df, float(p_value))


class LeastSquaresFit(NamedTuple):
    """The working model's solution at one variance between units.

    Attributes
    ----------
    estimate : ndarray of shape (columns,)
        The estimates of the fixed parameters.
    information : ndarray of shape (columns, columns)
        The inverse of their covariance.
    explained : float
        The weighted sum of squares that the parameters and the units' effects explain.
    """

    estimate: Array
    information: Array
    explained: float


class WorkingModel:
    """The linear mixed model at the top of the module, with normal priors centred on zero.

    Parameters
    ----------
    design : sparse array of shape (cells, columns)
        The design matrix.
    responses : Responses
        The data.
    prior_precision : ndarray of shape (columns,)
        The precision of the prior on each column's parameter, which is 0 if it has none.

    Attributes
    ----------
    precisions : ndarray of shape (columns,)
        The information about each parameter if all else, the units' effects included, were known.
    """

    def __init__(
        self, design: sparse.csr_array, responses: Responses, prior_precision: Array
    ) -> None:
        by_unit, weight, weighted_response = responses
        diagonal = prior_precision + _RIDGE
        weighted_design = design * weight[:, None]

        # These are the blocks of the normal equations for the parameters and the units' effects.
        self._information = (design.T @ weighted_design).toarray() + np.diag(diagonal)
        self._score = design.T @ weighted_response
        self._unit_information = by_unit @ weight + _LEAST_UNIT_WEIGHT
        self._unit_score = by_unit @ weighted_response
        self._cross_information = (by_unit @ weighted_design).toarray()
        self.precisions = np.diag(self._information)

    def solve(self, variance: float) -> LeastSquaresFit:
        """Return the generalised least-squares fit, given the `variance` between units.

        The units' block of the normal equations is diagonal, so their effects are eliminated first.
        """
        if variance == 0:
            effect_variance = np.zeros(len(self._unit_information))
        else:
            effect_variance = 1 / (1 / variance + self._unit_information)
        cross = self._cross_information
        information = self._information - (cross.T * effect_variance) @ cross
        score = self._score - (effect_variance * self._unit_score) @ cross
        estimate = np.linalg.solve(information, score)
        explained = effect_variance @ self._unit_score**2 + score @ estimate
        return LeastSquaresFit(estimate, information, float(explained))

    def scatter(self, variance: float, df: float) -> float:
        """Return the mean square between units on `df` degrees of freedom, at this `variance`.

        It is about 1 if the variance is right, and larger if the variance is too small.
        """
        return (self.solve(_UNLIMITED_VARIANCE).explained - self.solve(variance).explained) / df

    def unit_variance(self, df: float) -> float:
        """Return the variance between units at which the `scatter` is 1, or 0 if there is none."""
        if not 0 < df < np.inf or self.scatter(0.0, df) <= 1:
            return 0.0
        return brentq(
            lambda variance: self.scatter(variance, df) - 1, 0.0, _UNLIMITED_VARIANCE, xtol=1e-12
        )


@dataclass(frozen=True)
class SplitPlot:
    """What tests and intervals need in order to allow for few units.

    Attributes
    ----------
    covariance : ndarray of shape (features, features)
        The coefficients' covariance, corrected for the degrees of freedom between units.
    curve_root : ndarray of shape (parameters, columns)
        A root R of the covariance R @ R.T of all parameters, for the intervals of curves. It has
        the same correction, except that the correction never shrinks it.
    between : ndarray of shape (features, directions)
        A basis of the combinations of the features that are constant within every unit.
    unit_df : float
        The degrees of freedom on which those are tested. They are inf if there are no units.
    table : dict of FTest
        The analysis of variance: "treatment", "interval" and "interaction", where they exist.
    """

    covariance: Array
    curve_root: Array
    between: Array
    unit_df: float
    table: dict[str, FTest]

    def df_of(self, contrast: Array) -> float:
        """Return `unit_df` if these contrasts of the coefficients compare units, and else inf."""
        loading = np.abs(contrast @ self.between).max(initial=0.0)
        size = np.abs(contrast).max(initial=0.0)
        return self.unit_df if loading > _NEGLIGIBLE_LOADING * size else np.inf

    def test(self, contrast: Array, deviation: Array) -> FTest:
        """Return the Wald test of the contrasts, a matrix of shape (hypotheses, features).

        `deviation` holds their estimates less their values under the null hypothesis.
        """
        test = ChiSquaredTest.of_normal(deviation, contrast @ self.covariance @ contrast.T)
        return f_test(test, self.df_of(contrast))
