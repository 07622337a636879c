"""An ensemble that weights its members' curves by their out-of-fold log-likelihood.

This is known as stacking. The ensemble predicts

    S(t | x) = sum over members m of w_m * S_m(t | x),

and its fit has three steps:

1. Fit each member to all rows. These fits make the predictions.
2. Fit each member again on every fold, to get each row's log-likelihood from a fit without it.
3. Find the weights w_m from those log-likelihoods (see `stacking`).

Unlike the other estimators, the ensemble does not code X. Each member reads the user's X itself, so
that members can have formulas, strata or pipelines of their own.
"""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import validate_data

from ..._curves.averaged import AveragedCurves
from ..._curves.conditional import ConditionalCurves
from ..._data.arguments import count_rows, read_weights
from ..._data.sample import Sample
from ..._data.splitters import CrossValidation, Fold, read_folds, row_order_of_test_results
from ..._data.subjects import take_rows
from ..._likelihood.curves import Curves
from ..._typing import Array, Features, RandomState, Target
from ..._utils.parameters import is_whole
from ...exceptions import muted
from ..base.estimator import SurvivalEstimator
from ..base.wrappers import final_estimator
from .contestants import Contestant, split_features
from .default_members import default_members
from .stacking import stacking_weights


@dataclass(frozen=True)
class _TrainingData:
    """The arguments of `fit`, which are handed on to the members.

    Attributes
    ----------
    X : array-like, sparse matrix or frame, or None
        The features, as the user gave them.
    y : structured array of shape (n_rows,)
        The checked target.
    weight : ndarray of shape (n_rows,), or None
        The checked ``sample_weight``.
    """

    X: Features
    y: Array
    weight: Array | None


@dataclass(frozen=True)
class _WorkerResult:
    """A fitted member on its way back from a worker.

    A worker process pickles its result, and a pickled model drops its training rows by default.
    This wrapper keeps them, so that what a member can do does not depend on ``n_jobs``.

    Attributes
    ----------
    member : Contestant
        The fitted member.
    """

    member: Contestant

    def __reduce__(self) -> tuple[type, tuple[Contestant]]:
        """Tell pickle to rebuild this object around a copy of the member that keeps its rows."""
        return _WorkerResult, (self.member.with_rows(),)


@dataclass(eq=False, repr=False)
class SurvivalEnsemble(SurvivalEstimator):
    """A weighted mean of several models' survival curves.

    The weights maximise the log-likelihood of out-of-fold predictions, drawn a little towards equal
    ones. Each member is then fitted to all rows. For an estimator that takes no missing values,
    each is filled with its column's median or commonest level. A pipeline or a search gets ``X`` as
    it is.

    Parameters
    ----------
    estimators : list of (str, estimator), optional
        Estimators, pipelines or searches by name. Wrap another library's in
        :class:`MidpointAdapter`. By default the Bernstein model under "po" and under "ph", with a
        ridge on the standardised features, :class:`BoostedSurvival` and :class:`SurvivalForest`.
    cv : int, splitter or iterable of splits, default=5
        A number means that many shuffled folds of
        :class:`~sksurv_ic.model_selection.StratifiedSurvivalKFold`, or one for each cluster.
    random_state : int, RandomState or None, default=None
        Seeds the default members.
    keep_data : bool, default=False
        Whether the members of a saved ensemble hold their training rows.
    n_jobs : int, optional
        Workers for the fits.

    Attributes
    ----------
    named_estimators_ : dict
        The members, fitted to all rows.
    weights_ : dict
        Their weights, which sum to 1.
    start_time_ : float
        The latest of the members' starts. Predicted curves are conditional on reaching it.
    unique_times_ : ndarray of shape (n_times,)
        The distinct training times, at which curves are given by default.

    Examples
    --------
    >>> from sksurv_ic import ParametricSurvival, SurvivalEnsemble, Turnbull
    >>> from sksurv_ic.datasets import load_breast_cosmesis
    >>> members = [("none", Turnbull()), ("Weibull", ParametricSurvival())]
    >>> model = SurvivalEnsemble(members).fit(*load_breast_cosmesis())
    >>> max(model.weights_, key=model.weights_.get)
    'Weibull'
    """

    estimators: Sequence[tuple[str, BaseEstimator]] | None = None
    _: KW_ONLY
    cv: CrossValidation = 5
    random_state: RandomState = None
    keep_data: bool = False
    n_jobs: int | None = None

    def _check_parameters(self) -> None:
        if self.estimators is not None and not _is_list_of_named_members(self.estimators):
            raise ValueError("estimators must be a list of (name, estimator), with distinct names.")

    def _depends_on_X(self, matrix: Array) -> bool:
        """Return True, since the members may use X although the ensemble's `matrix` is empty."""
        return True

    def _read_training_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None
    ) -> Sample:
        """Return the training rows without features, and set the arguments aside for `_fit`."""
        sample = super()._read_training_sample(X, y, sample_weight)
        target = self._read_target(y)
        self._training_data = _TrainingData(X, target, read_weights(sample_weight, len(target)))
        return sample

    def _read_features(
        self, X: Features, n_rows: int, reset: bool, weights: Array | None = None
    ) -> Array:
        """Return the matrices that the members' curves take, side by side.

        In training there are no members yet, so the result has no columns.
        """
        if X is not None:
            validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            return np.zeros((n_rows if X is None else count_rows(X), 0))
        matrix = np.hstack([member.curve_features(X) for member in self._members])
        # For X=None, each member gives a single row.
        return matrix.repeat(n_rows, axis=0) if X is None else matrix

    def _fit(self, sample: Sample) -> Curves:
        data = self._training_data
        del self._training_data  # A fitted ensemble must not hold the training rows.
        if self.estimators is None:
            estimators = dict(default_members(sample, self.random_state))
        else:
            estimators = dict(self.estimators)
        folds = self._make_folds(sample, data)

        # In threads, scikit-learn's tasks can leave the filters of warnings half restored.
        with warnings.catch_warnings():
            members = _fit_members(estimators.values(), data, self.n_jobs)
            log_likelihoods = _out_of_fold_log_likelihoods(
                estimators.values(), data, folds, self.n_jobs
            )
        n_subjects = sample.weight / sample.subject_weight
        weights = stacking_weights(log_likelihoods[:, sample.row], n_subjects)

        self._members = members
        self.weights_ = dict(zip(estimators, weights.tolist(), strict=True))
        self.named_estimators_ = {
            name: member.fitted for name, member in zip(estimators, members, strict=True)
        }

        # One row is enough to reach each member's final estimator, and to count its columns.
        first_row = None if data.X is None else take_rows(data.X, np.arange(1))
        models = [member.unwrapped(first_row)[0] for member in members]
        self.start_time_ = max(model.start_time_ for model in models)
        return AveragedCurves(
            members=[model._curves for model in models],
            columns=_columns_of_members(members, first_row),
            weights=weights,
        )

    def _make_folds(self, sample: Sample, data: _TrainingData) -> list[Fold]:
        """Return the folds of ``cv``. A number is lowered to that of the clusters or rows."""
        cv = self.cv
        if is_whole(cv):
            n_units = int(sample.unit.max()) + 1
            cv = min(cv, max(n_units, 2))
        return read_folds(cv, data.X, data.y)

    def _curves_without_rows(self) -> ConditionalCurves:
        """Return the mixture of the members' curves as each of them would be saved."""
        mixture = self._curves.curves
        assert isinstance(mixture, AveragedCurves)
        saved_curves = [
            final_estimator(member.fitted)._curves_without_rows() for member in self._members
        ]
        return replace(self._curves, curves=replace(mixture, members=saved_curves))

    def _saved_with_rows(self) -> dict[str, object]:
        """Return copies of the members that keep their rows, whatever their own ``keep_data``."""
        members = [member.with_rows() for member in self._members]
        names = self.named_estimators_.keys()
        named_estimators = {
            name: member.fitted for name, member in zip(names, members, strict=True)
        }
        return {"_members": members, "named_estimators_": named_estimators}

    def predict(self, X: Features) -> Array:
        """Compute a risk score: minus the mean event time, capped at the last training time.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is earlier.
        """
        return self._minus_mean_time(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _is_list_of_named_members(estimators: object) -> bool:
    """Return whether this is a list or tuple of one or more pairs with distinct names."""
    if not isinstance(estimators, list | tuple):
        return False
    if not all(isinstance(pair, tuple) for pair in estimators):
        return False
    n_distinct_names = len(dict(estimators))
    return 0 < n_distinct_names == len(estimators)


def _fit_members(
    estimators: Collection[BaseEstimator], data: _TrainingData, n_jobs: int | None
) -> list[Contestant]:
    """Fit each estimator to all rows."""
    results = Parallel(n_jobs)(delayed(_fit_member)(estimator, data) for estimator in estimators)
    return [result.member for result in results]


def _fit_member(estimator: BaseEstimator, data: _TrainingData) -> _WorkerResult:
    """Fit one estimator to all rows. This may run in a worker."""
    return _WorkerResult(Contestant.fit(estimator, data.X, data.y, data.weight))


def _out_of_fold_log_likelihoods(
    estimators: Collection[BaseEstimator],
    data: _TrainingData,
    folds: list[Fold],
    n_jobs: int | None,
) -> Array:
    """Return each row's log-likelihood from fits without it, of shape (n_estimators, n_rows)."""
    results = Parallel(n_jobs)(
        delayed(_test_log_likelihoods)(estimator, data, fold)
        for estimator in estimators
        for fold in folds
    )
    in_fold_order = np.hstack(results).reshape(len(estimators), -1)
    return in_fold_order[:, row_order_of_test_results(folds)]


def _test_log_likelihoods(estimator: BaseEstimator, data: _TrainingData, fold: Fold) -> Array:
    """Fit the estimator to a fold's training rows, and return each test row's log-likelihood."""
    train, test = fold
    X_train, X_test = split_features(estimator, data.X, fold)
    train_weight = None if data.weight is None else data.weight[train]
    # The fit to all rows has already given the warnings that matter.
    with muted():
        contestant = Contestant.fit(estimator, X_train, data.y[train], train_weight)
        model, model_input = contestant.unwrapped(X_test)
        return model.log_likelihood_samples(model_input, data.y[test])


def _columns_of_members(members: list[Contestant], X: Features) -> list[slice]:
    """Return where each member's columns lie in the matrix that the ensemble's curves take."""
    columns = []
    start = 0
    for member in members:
        stop = start + member.curve_features(X).shape[1]
        columns.append(slice(start, stop))
        start = stop
    return columns
