"""Ask a fitted model for its prediction of one cause, in the forms that the metrics take.

Any estimator will do that has ``causes_`` and ``predict_cumulative_incidence``. The cause is found
by its label, so the model and the scored rows need not have the same causes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._curves.callables import CurveFunction
from .._curves.conditional import ConditionalCurves
from .._data.arguments import read_weights
from .._data.recording import Recording, read_sample
from .._data.subjects import take_rows
from .._likelihood.curves import Curves
from .._models.base.estimator import SurvivalEstimator
from .._models.fine_gray.estimator import FineGraySurvival
from .._models.imputation.estimator import MultipleImputation
from .._typing import Array, Features, Target
from ..target.causes import code_of_cause
from ._causes import Cause, is_one_cause, read_scored_event
from ._horizons import DECILES, HORIZON_METRIC_FIELDS, default_horizons


def sole_cause(model: BaseEstimator) -> Cause:
    """Return the cause that all a model's predictions are for, or None if they are for any."""
    fit = model.estimators_[0] if isinstance(model, MultipleImputation) else model
    return fit.causes_.item() if isinstance(fit, FineGraySurvival) else None


def cause_to_score(model: BaseEstimator, cause: Cause) -> Cause:
    """Return the user's `cause` or, if that is None, the one of the model's own curves."""
    own_cause = sole_cause(model)
    if own_cause is None:
        return "any" if cause is None else cause
    if cause is not None and not is_one_cause(cause):
        raise ValueError(
            f"{type(model).__name__} predicts only its own cause, and not the first event of any. "
            f"Pass cause={own_cause!r}."
        )
    return own_cause if cause is None else cause


def predict_incidence(
    model: BaseEstimator, X: Features, times: Array, cause: Cause, start: float | None
) -> Array:
    """Return one cause's incidence, of shape (n_rows, n_times), given no event by any `start`."""
    name = type(model).__name__
    if not hasattr(model, "predict_cumulative_incidence"):
        raise ValueError(
            f"{name} has no predict_cumulative_incidence, so it cannot be scored for "
            f"cause={cause!r}. Use a model of competing risks, such as CompetingRisksSurvival."
        )
    position = code_of_cause(cause, model.causes_, f"Those are the causes of this {name}.") - 1
    options = {"start": start} if start else {}
    return np.asarray(model.predict_cumulative_incidence(X, times, **options))[:, position]


def predict_survival(
    model: BaseEstimator, X: Features, times: Array, cause: Cause, start: float | None
) -> Array:
    """Return the `survival` that the metrics take for a cause or "any": (n_rows, n_times)."""
    if is_one_cause(cause):
        return 1 - predict_incidence(model, X, times, cause, start)
    options = {"start": start} if start else {}
    return np.asarray(model.predict_survival_function(X, times=times, **options))


@dataclass(frozen=True)
class CausePrediction(Curves):
    """A model's prediction of one cause for the rows of a target.

    As `Curves`, its survival is 1 minus the incidence, and X is a column of row numbers.

    Attributes
    ----------
    model : estimator
        The fitted estimator, which is no pipeline or search.
    features : array-like
        The rows' features, as the model takes them.
    cause : int or str
        The label of the cause.
    start : float
        The incidence is for those who are free of any event at this time.
    recording : Recording
        How the target's times were recorded.
    horizons : ndarray of shape (n_horizons,)
        The deciles of the times of the cause's events.
    """

    model: BaseEstimator
    features: Features
    cause: Cause
    start: float
    recording: Recording
    horizons: Array

    @classmethod
    def of(
        cls,
        model: BaseEstimator,
        X: Features,
        y: Target,
        cause: Cause,
        *,
        sample_weight: ArrayLike | None = None,
        start: float | None = None,
    ) -> CausePrediction:
        """Return the prediction from the user's `start`, or else from where the metrics start."""
        event = read_scored_event(y, HORIZON_METRIC_FIELDS, cause)
        no_features = np.zeros((len(y), 0))
        weight = read_weights(sample_weight, len(y))
        sample, recording = read_sample(no_features, event.target, weight)
        earliest = model.start_time_ if isinstance(model, SurvivalEstimator) else 0.0
        first_time = event.start(sample, start, earliest)
        horizons = default_horizons(event.rows(sample), first_time, DECILES)
        return cls(model, no_features if X is None else X, cause, first_time, recording, horizons)

    def survival_functions(self, n_rows: int) -> list[CurveFunction]:
        """Return a function for each row, which gives 1 minus its incidence at any times."""
        curves = ConditionalCurves(self, self.start)
        row_numbers = np.arange(n_rows).reshape(n_rows, 1, 1)
        return [CurveFunction(self.recording, curves, "survival", row) for row in row_numbers]

    def risk_scores(self) -> Array:
        """Return each row's mean incidence over the `horizons`."""
        if not self.horizons.size:
            raise ValueError(f"y has no event of cause {self.cause!r} after {self.start:g}.")
        incidence = predict_incidence(
            self.model, self.features, self.horizons, self.cause, self.start
        )
        return incidence.mean(axis=1)

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        """Return -log(1 - incidence). All rows must have the same times."""
        features = take_rows(self.features, X[:, 0])
        incidence = predict_incidence(self.model, features, times[0], self.cause, self.start)
        with np.errstate(divide="ignore"):
            return -np.log1p(-np.minimum(incidence, 1.0))

    def log_hazard(self, X: Array, times: Array) -> Array:
        """Refuse, since no metric of one cause needs a hazard."""
        raise NotImplementedError
