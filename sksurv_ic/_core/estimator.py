"""What every estimator shares: reading the data, the curves and the score."""

from abc import ABC, abstractmethod
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.validation import check_is_fitted

from .._typing import Array
from ..exceptions import RoundingWarning, warn
from ..target.episodes import Subjects
from ..target.reordered import check_lined_up
from ..target.rules import USUAL_FIELDS, read_target, refuse_unchecked_codes
from .categories import Categories
from .curves import Conditional, Curves, View, first_time_at
from .derived import DerivedMixin
from .functions import CurveFunction
from .inputs import (
    count_rows,
    read_features,
    read_shares,
    read_times,
    read_weights,
    warn_of_survey_weights,
)
from .intervals import CurveIntervals
from .paths import Along, row_log_likelihood
from .recording import Recording, read_sample
from .sample import Sample
from .subjects import changes, one_stratum, read_path, take_rows, without_late_rows
from .tasks import reporting

# Newton's method holds a matrix of features by features, and factors it at every step.
MAX_FEATURES = 2000
# Trees and penalties need no such matrix, but hold X dense.
MAX_WIDE_FEATURES = 100_000
# The direction of rounding matters once the events' cells are this wide against their times.
_COARSE_ROUNDING = 0.1
# What a fit leaves that does not end in an underscore.
_STATE = ("_curves", "_categories", "_correction", "_intervals", "_leverage", "_profile", "_strata")


class Paths(NamedTuple):
    """The curves of new rows or paths and the `Z` that they take; the mean rows, and any view."""

    curves: Conditional
    Z: Array
    rows: tuple[Array, Array | None]
    view: View | None


def _with_stratum(Z: Array, stratum: Array | None) -> Array:
    return Z if stratum is None else np.column_stack([Z, stratum])


class SurvivalEstimator(DerivedMixin, CallbackSupportMixin, BaseEstimator, ABC):
    """A subclass checks its parameters, turns a sample into curves and gives a risk score."""

    # The optional fields of y that it honours.
    _fields: ClassVar[tuple[str, ...]] = USUAL_FIELDS
    # Whether the curves are steps, which need no interval for a rounded time.
    _has_steps = False
    _recording: Recording
    _codes_every_level = False
    _categories: Any = Categories([], [])
    # What the reported log-likelihood has over the one that is maximised.
    _log_likelihood_offset = 0.0
    _intervals: CurveIntervals | None = None
    _leverage: Any = None
    _strata: Any = None

    def _check_parameters(self) -> None:
        """Refuse invalid constructor arguments."""

    @abstractmethod
    def _fit(self, sample: Sample) -> Curves:
        """Set the model's own results and return its curves."""

    @abstractmethod
    def predict(self, X: Any) -> Array:
        """Compute a risk score.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is earlier.
        """

    def _transform(self, X: Array) -> Array:
        """The features as the curves take them."""
        return X

    def _transformed(self, sample: Sample) -> Sample:
        """The rows as the curves take them."""
        sample = sample.with_features(self._transform(sample.features))
        return replace(sample, X=_with_stratum(sample.X, sample.stratum))

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            None fits without covariates. A frame's category and text columns are coded against
            their first level.
        y : structured array or frame of shape (n_samples,)
            From :class:`IntervalSurv`, or scikit-survival's (event, time) array.
        sample_weight : array-like of shape (n_samples,), optional
            If all are whole numbers, frequencies: weight 2 is the row twice. Otherwise sampling
            weights, as ``weight=`` in ``y``. Weight 0 is no row.

        Returns
        -------
        self
            The fitted estimator.
        """
        for name in [name for name in vars(self) if name.endswith("_") or name in _STATE]:
            delattr(self, name)  # a failed fit must not leave parts of two models
        self._check_parameters()
        sample = self._read_training_sample(X, y, sample_weight)
        self.start_time_, self._end = float(sample.entry.min()), np.inf
        self.unique_times_ = self._recording.times
        self._report_rounding(sample, self._recording)
        with reporting(self, X, y):
            self._curves = Conditional(self._fit(sample), self.start_time_, self._end)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the mean log-likelihood per subject, on the time scale of ``y``.

        It is always finite: no row counts for less than -50 (for an exact time t, -50 - log t).
        A rounded time counts with the probability of its step, divided by the step.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        y : structured array or frame of shape (n_samples,)
            The times, as in :meth:`fit`.
        sample_weight : array-like of shape (n_samples,), optional
            As in ``fit``.

        Returns
        -------
        float
            Higher is better.
        """
        check_is_fitted(self)
        sample = self._read_sample(X, y, sample_weight, reset=False)
        if len(sample) == 0:
            return 0.0
        values = self._row_scores(self._curves, self._transformed(sample))
        return float(np.average(values, weights=sample.weight))

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None, episodes: Any = None
    ) -> Array:
        """Predict the chance of no event by each time, given none by ``start_time_``.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        return_array : bool, default=False
            Return the values at ``unique_times_``.
        times : array-like of shape (n_times,), optional
            Return the values at these times.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            Each row of ``X`` then holds from its start to the subject's next. The result has a row
            per subject, in order of first appearance, given no event by its first start.

        Returns
        -------
        ndarray of shape (n_samples, n_times) or (n_samples,)
            The values or, by default, one callable per row as in scikit-survival.
        """
        return self._predict_curves(X, return_array, times, episodes, "survival")

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None, episodes: Any = None
    ) -> Array:
        """Predict minus the log of :meth:`predict_survival_function`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        return_array : bool, default=False
            Return the values at ``unique_times_``.
        times : array-like of shape (n_times,), optional
            Return the values at these times.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            Each row of ``X`` then holds from its start to the subject's next. The result has a row
            per subject, in order of first appearance, given no event by its first start.

        Returns
        -------
        ndarray of shape (n_samples, n_times) or (n_samples,)
            The values or, by default, one callable per row as in scikit-survival.
        """
        return self._predict_curves(X, return_array, times, episodes, "cumulative_hazard")

    def predict_quantile(self, X: Any, q: Any = 0.5, *, episodes: Any = None) -> Array:
        """Predict the time by which a share ``q`` has had the event.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        q : float or array-like of shape (n_shares,), default=0.5
            From 0 to 1.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            Each row of ``X`` then holds from its start to the subject's next. The result has a row
            per subject, in order of first appearance, given no event by its first start.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_shares)
            The times; inf where the curve never gets so far.
        """
        (curves, Z, *_), shares = self._read_paths(X, episodes), read_shares(q)
        # The margin lets a step that lands on q, up to rounding, count as reaching it.
        with np.errstate(divide="ignore"):
            levels = np.tile(-np.log1p(-shares) * (1 - 1e-10), (len(Z), 1))
        times = first_time_at(lambda times: curves.cumulative_hazard(Z, times), levels)
        return np.maximum(times, self.start_time_).reshape(len(Z), *shares.shape)

    def _report_rounding(self, sample: Sample, recording: Recording) -> None:
        self.resolution_, self.rounding_, self._log_likelihood_offset = 0.0, None, 0.0
        if not sample.rounded.any():
            return
        exact = sample.take(sample.rounded | sample.pointlike)
        self.resolution_ = recording.resolution(exact)
        self.rounding_ = recording.rounding
        if self._has_steps:
            return
        self._log_likelihood_offset = -float(sample.weight @ sample.log_resolution)
        steps = np.exp(exact.log_resolution) * exact.rounded
        coarse = exact.weight @ (steps >= _COARSE_ROUNDING * exact.right * (1 - 1e-9))
        if not recording.stated and coarse > sample.weight @ sample.event / 2:
            reading = "(t - step, t]" if self.rounding_ == "up" else "(t, t + step]"
            warn(
                f"The exact times are tied in steps of about {self.resolution_:g}, so each was "
                f"read as rounded {self.rounding_}, to {reading}. Curves and time ratios depend on "
                "that. Pass rounding='up', 'nearest' or 'down' (completed units) to IntervalSurv, "
                "or resolution=0 if the times are truly exact.",
                RoundingWarning,
            )

    def _row_scores(self, curves: Conditional, sample: Sample) -> Array:
        return row_log_likelihood(curves, sample)

    def _read_times(self, times: Any) -> Array:
        return read_times(times, self.unique_times_)

    def _predict_curves(
        self, X: Any, return_array: bool, times: Any, episodes: Any, kind: str
    ) -> Array:
        if not isinstance(return_array, bool | np.bool_):
            raise TypeError("return_array must be True or False. Pass times as times=...")
        curves, Z, *_ = self._read_paths(X, episodes)
        if times is not None or return_array:
            times = self.unique_times_ if times is None else self._read_times(times)
            return getattr(curves, kind)(Z, times[None])
        functions = np.empty(len(Z), dtype=object)
        functions[:] = [CurveFunction(self._recording, curves, kind, row[None]) for row in Z]
        return functions

    def _read_new(self, X: Any) -> Array:
        return self._as_curves_take(*self._read_rows(X))

    def _read_rows(self, X: Any) -> tuple[Array, Array | None]:
        """The coded features of new rows, and their strata."""
        check_is_fitted(self)
        return self._read_features(X, 1, reset=False), self._read_strata(X, reset=False)

    def _as_curves_take(self, X: Array, stratum: Array | None) -> Array:
        return _with_stratum(self._transform(X), stratum)

    def _read_paths(self, X: Any, episodes: Any) -> Paths:
        rows = self._read_rows(X)
        if episodes is None:
            return Paths(self._curves, self._as_curves_take(*rows), rows, None)
        if "subject" not in self._fields:
            raise ValueError(f"{type(self).__name__} takes no episodes.")
        path, stratum = read_path(episodes, *rows, self.unique_times_, self.start_time_)
        rows = path.mean(), stratum
        if len(path.X) == len(path.counts) and not path.start.any():
            return Paths(self._curves, self._as_curves_take(*rows), rows, None)
        view = Along(replace(path, X=self._transform(path.X)))
        numbers = _with_stratum(np.arange(len(path.counts), dtype=float)[:, None], stratum)
        return Paths(self._curves.viewed(view), numbers, rows, view)

    def _read_strata(self, X: Any, reset: bool) -> Array | None:
        """Each row's stratum, in a model that has any."""
        return None

    def _read_features(self, X: Any, n_rows: int, reset: bool) -> Array:
        """X as a matrix. Without covariates only its length matters, and None has `n_rows`."""
        if reset and (X is None or (hasattr(X, "columns") and len(X.columns) == 0)):
            if self._formulas():
                raise ValueError("A formula names columns of X, so X must be a table.")
            self.n_features_in_ = 0
        if getattr(self, "n_features_in_", None) == 0:
            return np.zeros((n_rows if X is None else count_rows(X), 0))
        if X is None:
            raise ValueError(f"X is None, but the model has {self.n_features_in_} features.")
        shape = X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape
        self._check_width(shape[1] if reset and len(shape) == 2 else 0)
        matrix = self._read_matrix(X, reset)
        self._check_width(matrix.shape[1] * reset)
        return matrix

    def _check_width(self, n_features: int) -> None:
        if n_features > self._most_features():
            raise ValueError(
                f"X has {n_features:,} features, and the most is {self._most_features():,}. "
                "Drop some, or use BoostedSurvival or a penalty (alpha), which take many more."
            )

    def _most_features(self) -> int:
        return MAX_FEATURES

    def _formulas(self) -> dict[str, Any]:
        """Those that the fit was given, by the parameter's name."""
        formula = getattr(self._fitted, "formula", None)
        return {} if formula is None else {"formula": formula}

    def _read_matrix(self, X: Any, reset: bool) -> Array:
        return read_features(self, X, reset)

    def _read_target(self, y: Any) -> Array:
        return read_target(y, self._fields)

    def _read_sample(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Sample:
        target = self._read_target(y)
        subjects = Subjects.in_target(target)
        X = without_late_rows(X, target, subjects) if subjects else X
        matrix = self._read_beside(X, target, subjects, reset)
        if matrix.size:
            check_lined_up(X, matrix, y)
        weight = read_weights(sample_weight, len(target))
        recording, for_steps = None if reset else self._recording, reset and self._has_steps
        if reset:
            refuse_unchecked_codes(y, target)
            first = subjects.first if subjects else slice(None)
            warn_of_survey_weights(
                weight if weight is None else weight[first], matrix[first], target[first]
            )
        sample, recording = read_sample(matrix, target, weight, recording, for_steps)
        if reset:
            self._recording = recording
        stratum = self._read_strata(X, reset)
        if subjects and stratum is not None:
            one_stratum(subjects, stratum)
        return sample if stratum is None else replace(sample, stratum=stratum[sample.row])

    def _read_beside(self, X: Any, y: Array, subjects: Subjects | None, reset: bool) -> Array:
        """The features of the rows of y."""
        if len(matrix := self._read_features(X, len(y), reset)) != len(y):
            raise ValueError(f"X has {len(matrix)} rows but y has {len(y)}.")
        if subjects and reset and self._formulas():  # a spline's knots must not depend on the cuts
            self._read_features(take_rows(X, changes(matrix, y, subjects)), 0, reset=True)
            return self._read_features(X, len(y), reset=False)
        return matrix

    def _read_training_sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        # What comes after the fit reads these, so that set_params cannot change it.
        self._fitted = SimpleNamespace(**self.get_params(deep=False))
        sample = self._read_sample(X, y, sample_weight, reset=True)
        if not sample.any_event.any():
            raise ValueError(
                "y has no event: every row with a positive weight is right-censored or says "
                "nothing, so there is no curve to estimate."
            )
        return sample

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_curves")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Partial dependence asks for a regressor, though `predict` is no estimate of y.
        tags.estimator_type = "regressor"
        tags.regressor_tags = RegressorTags(poor_score=True)
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags
