"""The predictions that can be standardised: the survival, the restricted mean and the incidence.

A *quantity* is a function of a model's curves with one or more *columns* for each row, such as the
survival at each of several times. The code that averages and compares quantities knows them only
through the `Quantity` protocol, so a new one needs just a class here and a public function.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .._curves.conditional import ConditionalCurves
from .._models.base.estimator import SurvivalEstimator
from .._models.base.interval_estimator import IntervalEstimator
from .._models.cohort.estimator import SampledCohortSurvival
from .._models.fine_gray.estimator import FineGraySurvival
from .._models.multistate.competing_risks import CompetingRisksSurvival
from .._models.multistate.illness_death import IllnessDeathSurvival
from .._typing import Array, Features

# A map from curves, and rows as those curves take them, to an array of shape (n_rows, n_columns).
type CurveFunctional = Callable[[ConditionalCurves, Array], Array]

# The estimators that have `causes_`, and predict a cumulative incidence for each.
MODELS_WITH_CAUSES = (
    CompetingRisksSurvival,
    FineGraySurvival,
    IllnessDeathSurvival,
    SampledCohortSurvival,
)


class Evaluator(NamedTuple):
    """How to compute a quantity from the curves of one model.

    Attributes
    ----------
    times : ndarray of shape (n_columns,)
        The time that each column is about.
    exact : callable
        It computes the quantity in full precision, for the estimate.
    approximate : callable
        It computes the quantity well enough for a standard error, which takes many evaluations.
    approximation_times : ndarray of shape (n_times,)
        The only times at which `approximate` reads the curves.
    """

    times: Array
    exact: CurveFunctional
    approximate: CurveFunctional
    approximation_times: Array


class Quantity(Protocol):
    """A prediction that can be averaged over a population."""

    @property
    def highest(self) -> float:
        """The highest value that the quantity can take. The lowest is 0."""
        ...

    def evaluator(self, model: SurvivalEstimator) -> Evaluator:
        """Return the functions that compute the quantity from this model's curves."""
        ...

    def row_bounds(self, model: IntervalEstimator, X: Features, level: float) -> Array:
        """Return the model's own lower and upper bounds, of shape (2, n_rows, n_columns)."""
        ...


@dataclass(frozen=True)
class Survival(Quantity):
    """The chance of no event by each of some times.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        There is a column for each.
    """

    times: Array

    @property
    def highest(self) -> float:
        return 1.0

    def evaluator(self, model: SurvivalEstimator) -> Evaluator:
        model_times = model._read_times(self.times)

        def survival(curves: ConditionalCurves, Z: Array) -> Array:
            """Return each row's survival at the times."""
            return curves.survival(Z, model_times[None])

        return Evaluator(
            self.times, exact=survival, approximate=survival, approximation_times=model_times
        )

    def row_bounds(self, model: IntervalEstimator, X: Features, level: float) -> Array:
        return np.array(model.predict_survival_interval(X, self.times, level=level))


@dataclass(frozen=True)
class RestrictedMeanTime(Quantity):
    """The area under the survival curve up to a horizon, as a single column.

    Attributes
    ----------
    horizon : float
        The time at which event times are capped.
    """

    horizon: float

    @property
    def highest(self) -> float:
        return self.horizon

    def evaluator(self, model: SurvivalEstimator) -> Evaluator:
        accurate_rule, quick_rule = model._restricted_means(self.horizon)
        return Evaluator(
            np.array([float(self.horizon)]),
            exact=accurate_rule,
            approximate=quick_rule,
            approximation_times=quick_rule.times,
        )

    def row_bounds(self, model: IntervalEstimator, X: Features, level: float) -> Array:
        return np.array(model.predict_restricted_mean_interval(X, [self.horizon], level=level))


@dataclass(frozen=True)
class Incidence(Quantity):
    """The cumulative incidence of each cause by each of some times.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        The columns run over these for the first cause, then for the second, and so on.
    """

    times: Array

    @property
    def highest(self) -> float:
        return 1.0

    def evaluator(self, model: SurvivalEstimator) -> Evaluator:
        assert isinstance(model, MODELS_WITH_CAUSES)
        model_times = model._read_times(self.times)

        def incidence(curves: ConditionalCurves, Z: Array) -> Array:
            """Return each row's incidences, with the axes of causes and times joined."""
            return model._incidences(curves, Z, model_times).reshape(len(Z), -1)

        column_times = np.tile(self.times, len(model.causes_))
        return Evaluator(
            column_times, exact=incidence, approximate=incidence, approximation_times=model_times
        )

    def row_bounds(self, model: IntervalEstimator, X: Features, level: float) -> Array:
        assert isinstance(model, MODELS_WITH_CAUSES)
        bounds = np.array(model.predict_cumulative_incidence_interval(X, self.times, level=level))
        n_rows = bounds.shape[1]
        return bounds.reshape(2, n_rows, -1)
