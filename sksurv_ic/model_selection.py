"""Cross-validation that keeps dependent rows together and spreads the events.

The two splitters read clusters and subjects from ``y``, so they can be passed as ``cv`` to any
search or scorer of scikit-learn. :func:`cross_val_curves` gives each row a survival curve from a
fit that did not see it, for use with the metrics.
"""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.parallel import Parallel, delayed

from ._data.arguments import read_times
from ._data.splitters import (
    ClusterKFold,
    CrossValidation,
    Fold,
    StratifiedSurvivalKFold,
    read_folds,
    row_order_of_test_results,
)
from ._data.subjects import take_rows
from ._models.base.estimator import SurvivalEstimator
from ._models.base.wrappers import final_step
from ._models.ensemble.contestants import split_features
from ._typing import Array, Features, Target
from .metrics._causes import Cause
from .metrics._incidences import cause_to_score, predict_survival
from .target.recurrent import RECURRENT_REFUSAL
from .target.rules import named_columns

__all__ = ["ClusterKFold", "StratifiedSurvivalKFold", "cross_val_curves"]


def cross_val_curves(
    estimator: BaseEstimator,
    X: Features,
    y: Target,
    times: ArrayLike,
    *,
    cv: CrossValidation = 5,
    cause: Cause = None,
    start: float | None = None,
    n_jobs: int | None = None,
) -> Array:
    """Predict each row's survival curve from a fit that did not see it.

    Parameters
    ----------
    estimator : estimator
        An estimator, pipeline or search.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
        The features.
    y : structured array or frame of shape (n_samples,)
        The target, without episodes.
    times : array-like of shape (n_times,)
        The times, in the unit of ``y``.
    cv : int, splitter or iterable of splits, default=5
        A number means that many shuffled folds of :class:`StratifiedSurvivalKFold`, the same on
        every call.
    cause : int, str or None, default=None
        The label of one cause among several, for which the result is 1 minus its cumulative
        incidence. By default the curves are the estimator's own survival curves.
    start : float, optional
        Predict for those who are free of any event at this time.
    n_jobs : int, optional
        Workers for the fits.

    Returns
    -------
    ndarray of shape (n_samples, n_times)
        The chance of no event by each time, or of none of the given cause.
    """
    if "recurrent" in named_columns(y):
        raise ValueError(RECURRENT_REFUSAL)
    if "subject" in named_columns(y):
        raise ValueError("With episodes, a subject's path is not known ahead, so it has no curve.")
    folds = read_folds(cv, X, y)
    grid = read_times(times)
    curves_by_fold = Parallel(n_jobs)(
        delayed(_test_curves)(estimator, X, y, fold, grid, cause, start) for fold in folds
    )
    return np.vstack(curves_by_fold)[row_order_of_test_results(folds)]


def _test_curves(
    estimator: BaseEstimator,
    X: Features,
    y: Target,
    fold: Fold,
    times: Array,
    cause: Cause,
    start: float | None,
) -> Array:
    """Fit to a fold's training rows, and return the test rows' survival: (n_test, n_times)."""
    train, test = fold
    X_train, X_test = split_features(estimator, X, fold)
    fitted = clone(estimator).fit(X_train, take_rows(y, train))
    model, model_input = final_step(fitted, X_test)
    if isinstance(model, SurvivalEstimator):
        model._warn_of_seen_clusters(take_rows(y, test))
    if X is None:
        # None would give one curve in all. Rows without columns give one for each test row.
        model_input = [[] for _ in test]
    return predict_survival(model, model_input, times, cause_to_score(model, cause), start)
