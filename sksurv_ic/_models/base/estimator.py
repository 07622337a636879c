"""The base of every estimator: from X and y to a sample, and from fitted curves to predictions.

`fit` takes these steps:

1. `_start_fit` checks the parameters, and translates them into a `Specification`.
2. `_read_training_sample` reads X and y into a `Sample`.
3. `_fit`, which a subclass writes, turns the sample into `Curves`.

Every prediction and score then follows from those curves. Methods with an argument `reset` read
the training rows if it is true, and learn from them how to read new rows, as in scikit-learn.
"""

import warnings
from abc import ABC, abstractmethod
from copy import copy, deepcopy
from dataclasses import fields, is_dataclass, replace
from importlib.metadata import version
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning, InconsistentVersionWarning
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.validation import check_is_fitted

from ..._curves.conditional import ConditionalCurves
from ..._curves.grids import bracketing_times
from ..._curves.paths import PathView, row_log_likelihood
from ..._curves.restricted_mean import AreaRules, RestrictedMean
from ..._curves.strata import StratifiedCurves
from ..._data.arguments import (
    MAX_CELLS,
    check_same_order,
    count_rows,
    read_horizons,
    read_row_times,
    read_shares,
    read_times,
    read_weights,
    warn_of_survey_weights,
)
from ..._data.periods import has_mean_function
from ..._data.recording import Recording, read_sample
from ..._data.sample import Sample, describe_weights, weights_by_row
from ..._data.subjects import (
    one_stratum,
    read_path,
    replace_unused_rows,
    rows_that_change_features,
    subject_totals,
)
from ..._data.training_rows import TrainingRows
from ..._design.categories import may_hold_labels
from ..._design.features import Coding, FeatureReader, column_labels, refuse_typed_rows, shape_of
from ..._design.strata import Strata
from ..._inference.intervals import CurveIntervals
from ..._inference.leverage import Correction, SmallSampleDesign
from ..._inference.residuals import RESIDUAL_KINDS
from ..._inference.result import Result
from ..._likelihood.curves import CurvesLike, as_curves
from ..._typing import Array, EpisodeTable, Features, Target
from ..._utils.groups import spread_indices
from ..._utils.parameters import check_choice, check_flag
from ..._utils.saving import restore_state, saved_state
from ..._utils.tasks import reporting
from ...exceptions import IdentifiabilityWarning, warn
from ...target.episodes import Subjects
from ...target.reordered import ReorderedTarget, check_lined_up
from ...target.rules import USUAL_FIELDS, read_target, refuse_unchecked_codes
from .prediction_rows import CodedRows, PredictionRows, with_stratum_column
from .predictions import CurveQuantity, curve_functions, curve_values, quantiles, restricted_means
from .rounding import warn_of_coarse_rounding
from .row_residuals import row_residuals
from .specification import Specification
from .strata import known_strata, learn_strata

# Every stratum's curve is integrated over the kinks of all strata. With this many of them, a
# restricted mean is accurate to 1e-4 of its horizon.
_MAX_KINKS = 4000
_VERSION = f"{version('sksurv-ic')} (with scikit-learn {version('scikit-learn')})"


class SurvivalEstimator(CallbackSupportMixin, BaseEstimator, ABC):
    """The base of every estimator, with the input checks, the curves and the score.

    A subclass writes ``_check_parameters``, ``predict``, and a ``_fit`` that turns a sample into
    :class:`Curves`.
    """

    # The optional fields of y that the estimator honours. Any other field is refused.
    _fields: ClassVar[tuple[str, ...]] = USUAL_FIELDS
    # Whether the curves have a hazard and a density. `SmoothCurvesMixin` sets it.
    _has_hazard: ClassVar[bool] = False
    # Whether a saved model holds its training rows. Our own estimators have it as a parameter.
    keep_data = False

    # What every fit leaves.
    _spec: Specification
    _features: FeatureReader
    _recording: Recording
    _curves: ConditionalCurves
    start_time_: float
    unique_times_: Array
    adjustments_: list[str]

    # What only some fits leave.
    strata_: pd.DataFrame
    # For a step curve, the intervals in which it drops. Strata and causes make it a dict of them.
    support_: Array | dict[object, Array]
    _strata: Strata | None = None
    _intervals: CurveIntervals | None = None
    # How few clusters or heavy weights affect the standard errors, and the resulting correction
    # for each coefficient.
    _leverage: SmallSampleDesign | None = None
    _correction: Correction | None = None
    # If effects change with time: the first and the last time at which those at risk differed in
    # each coded column, of shape (2, columns).
    _effect_spans: Array | None = None
    # The number of training subjects, if some of them had several rows.
    _subjects_in_episodes: int | None = None
    # Whether the fit was to recurrent events, all of which its cumulative hazard counts.
    _has_mean_function = False
    _training_rows = TrainingRows()
    # Makes the next pickle keep the training rows, so that a worker can return a whole model.
    _is_sent_whole = False
    # A coding of X to use in place of learning one. Imputed fits share theirs, such as its knots.
    _given_coding: Coding | None = None

    # ---------------------------------------------------------------------------------------------
    # What a subclass writes

    def _check_parameters(self) -> None:
        """Refuse invalid constructor arguments."""

    def _specification(self) -> Specification:
        """Translate the checked parameters into the options of a fit."""
        return Specification()

    @abstractmethod
    def _fit(self, sample: Sample) -> CurvesLike:
        """Set the model's own results and return its curves."""

    @abstractmethod
    def predict(self, X: Features) -> Array:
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
        """Return the coded features as the curves take them."""
        return X

    def _row_scores(self, curves: ConditionalCurves, sample: Sample) -> Array:
        """Return the log-likelihood of each row of a transformed sample."""
        return row_log_likelihood(curves, sample)

    def _knots(self) -> list[Array]:
        """Return the times at which the hazard of a continuous curve can jump."""
        return []

    def _drop_intervals(self) -> list[Array]:
        """Return the intervals in which step curves drop, as arrays of shape (drops, 2).

        By default a step curve drops at the training times themselves.
        """
        if not self._spec.has_steps:
            return []
        return [np.column_stack([self.unique_times_, self.unique_times_])]

    def _dfbeta(self, X: Features, y: Target, sample_weight: ArrayLike | None) -> Array:
        """Return what each row adds to the coefficients."""
        raise ValueError(f"{type(self).__name__} has no dfbeta residuals.")

    # ---------------------------------------------------------------------------------------------
    # Fitting

    @with_callbacks
    def fit(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> Self:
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
        self._start_fit()
        sample = self._read_training_sample(X, y, sample_weight)
        self.start_time_ = float(sample.entry.min())
        self.unique_times_ = self._recording.times
        self._report_rounding(sample, self._recording)

        with reporting(self, X, y, sample_weight):
            curves = as_curves(self._fit(sample))
            self._curves = ConditionalCurves(curves, self.start_time_, self._end_time)

        if self._intervals is not None:
            self.adjustments_ += self._intervals.adjustments
        return self

    def _start_fit(self) -> None:
        """Forget any earlier fit, check the parameters, and fix the options of this one."""
        # A fit that fails must not leave parts of two models.
        for name in list(vars(self)):
            if name.endswith("_") or name == "_curves":
                delattr(self, name)
        self._features = FeatureReader()
        self._strata = None
        self._intervals = None
        self._leverage = None
        self._correction = None
        self._effect_spans = None
        self.adjustments_ = []
        # The curves are conditional on an event by this time. Right truncation can lower it.
        self._end_time = np.inf
        # What the reported log-likelihood has over the one that is maximised.
        self._log_likelihood_offset = 0.0

        check_flag("keep_data", self.keep_data)
        self._check_parameters()
        self._spec = self._specification()
        # A user's subclass may fix some of the dataclass fields, and not list them as parameters.
        names = [field.name for field in fields(self)] if is_dataclass(self) else []
        self._fit_parameters = {name: getattr(self, name) for name in names}
        self._fit_parameters |= self.get_params(deep=False)

    def _report_rounding(self, sample: Sample, recording: Recording) -> None:
        """Set ``resolution_`` and ``rounding_``, and warn if a guess at the rounding matters."""
        self.resolution_ = 0.0
        self.rounding_: str | None = None
        if not sample.rounded.any():
            return
        self.resolution_ = recording.resolution(sample.take(sample.rounded | sample.pointlike))
        self.rounding_ = recording.rounding
        self.adjustments_ += recording.describe(sample, self.resolution_)
        if self._spec.has_steps:
            return
        # A rounded time is fitted by its interval's probability, but reported as a density.
        self._log_likelihood_offset = -float(sample.weight @ sample.log_resolution)
        if not recording.stated:
            warn_of_coarse_rounding(sample, self.resolution_, recording.rounding)

    def _report_maximum(self, result: Result, sample: Sample) -> None:
        """Set the log-likelihood and the span of the curves, and give the fitter's warnings."""
        self.log_likelihood_ = float(result.fit.log_likelihood + self._log_likelihood_offset)
        self.converged_ = result.fit.converged
        self.n_iter_ = result.fit.n_iter
        self.start_time_ = max(self.start_time_, result.start)
        self._end_time = result.conditional(sample).end
        if "cutoff" in self._fields:
            self.cutoff_ = self._end_time
        self.adjustments_ += result.adjustments

        if self._end_time < np.inf:
            warn(
                "Every row has a cutoff, so the data do not say how many have the event after time "
                f"{self._end_time:g}. Predicted curves are conditional on an event by then "
                "(cutoff_).",
                IdentifiabilityWarning,
            )
        if result.caveat:
            warn(result.caveat, IdentifiabilityWarning)
        if not self.converged_:
            warn(
                f"The fit stopped short of the maximum after {self.n_iter_} steps.",
                ConvergenceWarning,
            )

    def _unfitted_copy(self) -> Self:
        """Return a clone with the parameters of the last fit, whatever `set_params` did since."""
        model = clone(self)
        if self.__sklearn_is_fitted__():
            vars(model).update(self._fit_parameters)
        return model

    def _weights_to_refit(self, y: Target, sample_weight: ArrayLike | None) -> ArrayLike | None:
        """Return the given weights or, for the training rows, those of the fit."""
        if not self.__sklearn_is_fitted__():
            return sample_weight
        return self._training_rows.weights_to_refit(self._read_target(y), sample_weight)

    # ---------------------------------------------------------------------------------------------
    # Reading X and y

    def _read_training_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None
    ) -> Sample:
        """Return the training rows. A subclass may refuse samples that it cannot fit."""
        sample = self._read_sample(X, y, sample_weight, reset=True)
        if not sample.any_event.any():
            raise ValueError(
                "y has no event: every row with a positive weight is right-censored or says "
                "nothing, so there is no curve to estimate."
            )
        return sample

    def _read_target(self, y: Target) -> Array:
        """Return y as a checked structured array."""
        return read_target(y, self._fields)

    def _read_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None, reset: bool
    ) -> Sample:
        """Return the rows that have weight and information, with their features coded."""
        target = self._read_target(y)
        subjects = Subjects.in_target(target)
        if subjects:
            X = replace_unused_rows(X, target, subjects)
        weight = read_weights(sample_weight, len(target))
        matrix = self._read_features_beside_target(X, target, weight, subjects, reset)
        if isinstance(y, ReorderedTarget) and self._depends_on_X(matrix):
            check_lined_up(X, y)
        if reset:
            refuse_unchecked_codes(y, target)
            self._note_training_rows(matrix, target, weight, subjects)

        sample, recording = read_sample(
            matrix,
            target,
            weight,
            None if reset else self._recording,
            for_steps=reset and self._spec.has_steps,
            spread_heaps=self._spec.spreads_heaps and matrix.size > 0,
            adjust=self._spec.adjust,
        )
        if reset:
            self._recording = recording

        stratum = self._read_strata(X, reset)
        if reset:
            self._has_mean_function = has_mean_function(target, stratum)
        if stratum is None:
            return sample
        if subjects and not sample.recurrent:
            one_stratum(subjects, stratum)
        return replace(sample, stratum=stratum[sample.row])

    def _note_training_rows(
        self, matrix: Array, target: Array, weight: Array | None, subjects: Subjects | None
    ) -> None:
        """Remember what identifies the training rows, and say how their weights were read."""
        self._training_rows = TrainingRows.of(target, weight)
        self._subjects_in_episodes = None
        if subjects and len(subjects.labels) < len(target):
            self._subjects_in_episodes = len(subjects.labels)
        self.adjustments_ += describe_weights(weight)
        if weight is not None:
            first = subjects.first if subjects else slice(None)
            warn_of_survey_weights(weight[first], matrix[first], target[first])

    def _depends_on_X(self, matrix: Array) -> bool:
        """Return whether the order of the rows can change a result, given the coded `matrix`."""
        return self._strata is not None or bool((matrix != matrix[:1]).any())

    def _read_features_beside_target(
        self,
        X: Features,
        target: Array,
        sample_weight: Array | None,
        subjects: Subjects | None,
        reset: bool,
    ) -> Array:
        """Return the coded features of the rows of the target."""
        if reset:
            self._strata = learn_strata(X, self._spec.strata)
        self._require_strata_table(X)

        # Levels and knots are learnt from the rows as they count in the fit.
        weights = None
        if reset and X is not None:
            has_coding = self._spec.formulas or may_hold_labels(X)
            if has_coding and count_rows(X) == len(target):
                weights = weights_by_row(target, sample_weight, subjects)

        matrix = self._read_features(X, len(target), reset, weights)
        if len(matrix) != len(target):
            raise ValueError(f"X has {len(matrix)} rows but y has {len(target)}.")
        if not subjects or weights is None:
            return matrix
        # A spline's knots must not move if an episode is cut in two, so learn them again from only
        # the rows at which some feature changes.
        is_change = np.isin(
            np.arange(len(target)), rows_that_change_features(matrix, target, subjects)
        )
        return self._read_features(X, len(target), reset, weights * is_change)

    def _read_features(
        self, X: Features, n_rows: int, reset: bool, weights: Array | None = None
    ) -> Array:
        """Return X as a matrix. Without features only its length matters, and None has `n_rows`."""
        if reset and (X is None or column_labels(X) == []):
            if self._spec.formulas:
                raise ValueError("A formula names columns of X, so X must be a table.")
            self.n_features_in_ = 0
            self.coef_names_ = self._features.names
            return np.zeros((n_rows if X is None else count_rows(X), 0))
        if not reset and self.n_features_in_ == 0:
            return np.zeros((n_rows if X is None else count_rows(X), 0))
        if X is None:
            raise ValueError(f"X is None, but the model has {self.n_features_in_} features.")
        return self._read_matrix(X, reset, weights)

    def _read_matrix(self, X: Features, reset: bool, weights: Array | None) -> Array:
        """Return the coded columns of an X that has some."""
        if not reset:
            return self._features.read(self, X)
        shape = shape_of(X)
        if len(shape) == 2:
            self._check_width(shape[1])
        self._features, matrix = FeatureReader.fit_and_read(
            self,
            X,
            weights,
            formulas=self._spec.formulas,
            strata_columns=self._strata.columns if self._strata else {},
            every_level=self._spec.codes_every_level,
            max_features=self._spec.max_features,
            keep_sparse=self._spec.keeps_sparse,
            coding=self._given_coding,
        )
        self._check_width(matrix.shape[1])
        self.coef_names_ = self._features.names
        return matrix

    def _check_width(self, n_features: int) -> None:
        """Refuse more features than the estimator takes."""
        if n_features > self._spec.max_features:
            raise ValueError(
                f"X has {n_features:,} features, and the most is {self._spec.max_features:,}. "
                "Drop some, or use BoostedSurvival or a penalty (alpha), which take many more."
            )

    def _require_strata_table(self, X: Features) -> None:
        """Refuse X=None if the model has strata."""
        if self._strata and X is None:
            raise ValueError("X is None, but the model needs each row's stratum.")

    def _read_strata(self, X: Features, reset: bool) -> Array | None:
        """Return the number of each row's stratum, or None if the model has no strata."""
        if self._strata is None:
            return None
        if reset:
            return self._strata.number(X)
        curves = self._curves.curves
        assert isinstance(curves, StratifiedCurves)
        return known_strata(self._strata, X, fitted=curves.parts)

    def _transformed(self, sample: Sample) -> Sample:
        """Return the sample with its features as the curves take them."""
        sample = sample.with_features(self._transform(sample.features))
        return replace(sample, X=with_stratum_column(sample.X, sample.stratum))

    def _read_rows(self, X: Features) -> CodedRows:
        """Return the coded features of new rows, and their strata."""
        check_is_fitted(self)
        self._require_strata_table(X)
        if self._strata or self._features.coding.names:
            refuse_typed_rows(X)
        features = self._read_features(X, n_rows=1, reset=False)
        return CodedRows(features, self._read_strata(X, reset=False))

    def _as_curves_take(self, X: Array, stratum: Array | None) -> Array:
        """Return the matrix that the curves take, from coded features and strata."""
        return with_stratum_column(self._transform(X), stratum)

    def _read_new(self, X: Features) -> Array:
        """Return the matrix that the curves take, from a user's new rows."""
        return self._as_curves_take(*self._read_rows(X))

    def _read_prediction_rows(
        self, X: Features, episodes: EpisodeTable | None = None, start: ArrayLike | None = None
    ) -> PredictionRows:
        """Return new rows with their curves. With `episodes`, there is a row for each subject."""
        coded = self._read_rows(X)
        if episodes is not None:
            return self._read_paths(coded, episodes).starting_at(start, self.unique_times_)
        check_same_order(X, start, "start")
        if X is None and start is not None and np.ndim(start):  # one curve serves every start
            coded = coded.take(np.zeros(count_rows(start), dtype=int))
        rows = PredictionRows(self._curves, self._as_curves_take(*coded), coded)
        return rows.starting_at(start, self.unique_times_)

    def _read_paths(self, coded: CodedRows, episodes: EpisodeTable) -> PredictionRows:
        """Return a row for each subject, with curves that follow its episodes."""
        if "subject" not in self._fields:
            raise ValueError(f"{type(self).__name__} takes no episodes.")

        path, stratum = read_path(episodes, *coded, self.unique_times_, self.start_time_)
        coded = CodedRows(path.mean(), stratum)
        n_subjects = len(path.counts)
        if len(path.X) == n_subjects and not path.start.any():  # no feature ever changes
            return PredictionRows(self._curves, self._as_curves_take(*coded), coded)
        view = PathView(replace(path, X=self._transform(path.X)))
        subject_numbers = np.arange(n_subjects, dtype=float)[:, None]
        Z = with_stratum_column(subject_numbers, stratum)
        return PredictionRows(self._curves.viewed(view), Z, coded, view)

    def _read_times(self, times: ArrayLike) -> Array:
        """Return times as a flat array. Round-off from a training time is removed."""
        return read_times(times, self.unique_times_)

    def _read_row_times(self, times: ArrayLike, rows: PredictionRows) -> Array:
        """Return the same or, if each of the rows has its own, an array of shape (rows, times)."""
        return read_row_times(times, len(rows.Z), self.unique_times_)

    # ---------------------------------------------------------------------------------------------
    # Scores and residuals

    def score(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> float:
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
        self._warn_of_seen_clusters(y)
        if len(sample) == 0:
            return 0.0
        values = self._row_scores(self._curves, self._transformed(sample))
        return float(np.sum(values * sample.weight) / sample.first_periods().weight.sum())

    def log_likelihood_samples(self, X: Features, y: Target) -> Array:
        """Compute the log-likelihood of each subject, of which :meth:`score` is the mean.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        y : structured array or frame of shape (n_samples,)
            The times, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            For one subject of each row, or 0 if the row says nothing or has no weight. With
            episodes there is one for each subject, in order of first appearance.
        """
        check_is_fitted(self)
        sample = self._read_sample(X, y, None, reset=False)
        self._warn_of_seen_clusters(y)
        values = np.zeros(count_rows(y))
        if len(sample):
            scores = self._row_scores(self._curves, self._transformed(sample))
            values[sample.row] = scores * sample.relative_weight
        return self._by_subject(values, y)

    def residuals(
        self,
        X: Features,
        y: Target,
        kind: str = "martingale",
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Compute a residual for each row, allowing for its censoring and truncation.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        y : structured array or frame of shape (n_samples,)
            The times, as in :meth:`fit`.
        kind : {"martingale", "deviance", "cox_snell", "dfbeta"}, default="martingale"
            The first is observed minus expected events, so positive is earlier than predicted,
            and the second is more symmetric. "cox_snell" is the expected events: the cumulative
            hazard at the time, or its mean over the interval. These are for one subject of the
            row. "dfbeta" refits these data, and is about what the whole row adds to ``coef_``.
        sample_weight : array-like of shape (n_samples,), optional
            For "dfbeta", as in ``fit``. For the training rows, the default is the fit's own.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_coefficients) for "dfbeta"
            They are 0 for a row that says nothing. With episodes there is one for each subject, in
            order of first appearance.
        """
        check_is_fitted(self)
        check_choice("kind", kind, RESIDUAL_KINDS)
        if kind == "dfbeta":
            return self._by_subject(self._dfbeta(X, y, sample_weight), y)
        return self._by_subject(self._residuals(X, y, kind), y)

    def _residuals(self, X: Features, y: Target, kind: str) -> Array:
        """Return a martingale, deviance or Cox-Snell residual for each row of y."""
        sample = self._read_sample(X, y, None, reset=False)
        return row_residuals(self._curves, self._transformed(sample), kind, count_rows(y))

    def _by_subject(self, values: Array, y: Target) -> Array:
        """Return a value for each subject, as the sum of the values in its rows."""
        if "subject" not in self._fields:
            return values
        subjects = Subjects.in_target(self._read_target(y))
        return subject_totals(subjects, values) if subjects else values

    def _warn_of_seen_clusters(self, y: Target) -> None:
        """Warn if y has new rows of clusters that the fit saw, which flatters a score."""
        if self._training_rows.clusters is not None:
            self._training_rows.warn_of_seen_clusters(self._read_target(y))

    # ---------------------------------------------------------------------------------------------
    # Predictions

    def predict_survival_function(
        self,
        X: Features,
        return_array: bool = False,
        *,
        times: ArrayLike | None = None,
        start: ArrayLike | None = None,
        episodes: EpisodeTable | None = None,
    ) -> Array:
        """Predict the chance of no event by each time, given none by ``start``.

        A ``start`` before ``start_time_``, or none at all, counts as ``start_time_``.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        return_array : bool, default=False
            Return the values at ``unique_times_``.
        times : array-like of shape (n_times,) or (n_samples, n_times), optional
            Return the values at these times, which may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            For time-varying features, the subject and the start of each row of ``X``. A row applies
            until that subject's next row starts. The result has one row per subject, in order of
            first appearance. It is conditional on no event by the subject's first start.

        Returns
        -------
        ndarray of shape (n_samples, n_times) or (n_samples,)
            The values or, by default, one callable per row as in scikit-survival.
        """
        rows = self._read_prediction_rows(X, episodes, start)
        return self._predict_curves(ConditionalCurves.survival, rows, return_array, times)

    def predict_cumulative_hazard_function(
        self,
        X: Features,
        return_array: bool = False,
        *,
        times: ArrayLike | None = None,
        start: ArrayLike | None = None,
        episodes: EpisodeTable | None = None,
    ) -> Array:
        """Predict minus the log of :meth:`predict_survival_function`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        return_array : bool, default=False
            Return the values at ``unique_times_``.
        times : array-like of shape (n_times,) or (n_samples, n_times), optional
            Return the values at these times, which may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            For time-varying features, the subject and the start of each row of ``X``. A row applies
            until that subject's next row starts. The result has one row per subject, in order of
            first appearance. It is conditional on no event by the subject's first start.

        Returns
        -------
        ndarray of shape (n_samples, n_times) or (n_samples,)
            The values or, by default, one callable per row as in scikit-survival.
        """
        rows = self._read_prediction_rows(X, episodes, start)
        return self._predict_curves(ConditionalCurves.cumulative_hazard, rows, return_array, times)

    def _predict_curves(
        self,
        quantity: CurveQuantity,
        rows: PredictionRows,
        return_array: bool,
        times: ArrayLike | None,
    ) -> Array:
        """Evaluate a `quantity`, a method of the curves, at times or as a function for each row."""
        if not isinstance(return_array, bool | np.bool_):
            raise TypeError("return_array must be True or False. Pass times as times=...")
        if times is not None:
            return curve_values(quantity, rows, self._read_row_times(times, rows))
        if not return_array:
            return curve_functions(quantity, rows, self._recording)
        n_cells = len(rows.Z) * len(self.unique_times_)
        if n_cells > MAX_CELLS:
            raise ValueError(
                f"{len(rows.Z):,} rows at all {len(self.unique_times_):,} training times would "
                f"take {n_cells / 1.25e8:.1f} GB. Pass times= with fewer."
            )
        return curve_values(quantity, rows, self.unique_times_)

    def predict_quantile(
        self,
        X: Features,
        q: ArrayLike = 0.5,
        *,
        start: ArrayLike | None = None,
        episodes: EpisodeTable | None = None,
    ) -> Array:
        """Predict the time by which a share ``q`` has had the event.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        q : float or array-like of shape (n_shares,), default=0.5
            From 0 to 1.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            For time-varying features, the subject and the start of each row of ``X``. A row applies
            until that subject's next row starts. The result has one row per subject, in order of
            first appearance. It is conditional on no event by the subject's first start.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_shares)
            The times; inf where the curve never gets so far.
        """
        rows = self._read_prediction_rows(X, episodes, start)
        shares = read_shares(q)
        grid = bracketing_times(self.unique_times_, self._spec.has_steps)
        return quantiles(rows, shares.ravel(), grid).reshape(len(rows.Z), *shares.shape)

    def predict_restricted_mean(
        self,
        X: Features,
        horizon: ArrayLike,
        *,
        start: ArrayLike | None = None,
        episodes: EpisodeTable | None = None,
    ) -> Array:
        """Predict the mean event time, capped at a horizon: the area under the survival curve.

        It counts from time 0, so subtract any ``start`` to get the time that remains.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        horizon : float or array-like of shape (n_horizons,) or (n_samples, n_horizons)
            The times, in the unit of ``y``. A column gives each row its own.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            For time-varying features, the subject and the start of each row of ``X``. A row applies
            until that subject's next row starts. The result has one row per subject, in order of
            first appearance. It is conditional on no event by the subject's first start.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_horizons)
            The means.
        """
        rows = self._read_prediction_rows(X, episodes, start)
        means = restricted_means(rows, read_horizons(horizon, len(rows.Z)), self._area_rules())
        return means.reshape(len(means), *np.shape(horizon)[-1:])

    def _restricted_means(
        self, horizon: float, *further_kinks: float
    ) -> tuple[RestrictedMean, RestrictedMean]:
        """Return an accurate and a quick rule for the area up to a horizon."""
        return self._area_rules(*further_kinks).up_to(horizon)

    def _area_rules(self, *further_kinks: float) -> AreaRules:
        """Return what makes the quadrature rules for the areas under the curves."""
        parts = [np.array([self.start_time_, *further_kinks])]
        parts += self._knots() + self._drop_intervals()
        if self._strata is None:
            kinks = np.concatenate([*parts, [self._end_time]], axis=None)
        else:
            spans = self.strata_[["start_time", "cutoff"]].to_numpy()
            kinks = np.unique(np.concatenate([*parts, spans], axis=None))
            kinks = kinks[spread_indices(len(kinks), _MAX_KINKS)]
        return AreaRules(self.unique_times_, kinks, self._is_flat_between_drops())

    def _is_flat_between_drops(self) -> bool:
        """Return whether the curves are steps, and no drop is spread over an interval."""
        is_spread = any(np.diff(intervals).any() for intervals in self._drop_intervals())
        return self._spec.has_steps and not is_spread

    def _minus_mean_time(self, X: Features) -> Array:
        """Return a risk score that is valid even if curves cross."""
        check_is_fitted(self)
        return -self.predict_restricted_mean(X, self.unique_times_[-1])

    # ---------------------------------------------------------------------------------------------
    # Saving, copying and scikit-learn's tags

    def _saved_without_rows(self) -> dict[str, object]:
        """Return what to save in place of each attribute that may hold training rows."""
        return {
            "_curves": self._curves_without_rows(),
            "_training_rows": self._training_rows.without_rows(),
        }

    def _curves_without_rows(self) -> ConditionalCurves:
        """Return the curves as they are saved. Few curves hold anything of single training rows."""
        return self._curves

    def _saved_with_rows(self) -> dict[str, object]:
        """Return what to replace under ``keep_data=True``. Only an ensemble needs this."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        saved = copy(self)
        keeps_rows = saved.__dict__.pop("_is_sent_whole", False) or self.keep_data
        if self.__sklearn_is_fitted__():
            stand_ins = self._saved_with_rows() if keeps_rows else self._saved_without_rows()
            saved.__dict__.update(stand_ins)
        return saved_state(saved) | {"_version": _VERSION}

    def __setstate__(self, state: dict[str, object]) -> None:
        # scikit-learn checks the version only for its own classes.
        saved_version = state.pop("_version", "unknown")
        if saved_version != _VERSION:
            warning = InconsistentVersionWarning(
                estimator_name=type(self).__name__,
                current_sklearn_version=_VERSION,
                original_sklearn_version=saved_version,
            )
            warnings.warn(warning, stacklevel=2)
        restore_state(self, state)

    def __copy__(self) -> Self:
        # A copy in memory is not saved, so it keeps its training rows.
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        twin = type(self).__new__(type(self))
        memo[id(self)] = twin
        twin.__dict__.update(deepcopy(vars(self), memo))
        return twin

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
