"""Cross-validate several models on the same folds, and compare them subject by subject.

Each subject is held out once, and gets a log-likelihood under each model. Those values vary far
more between subjects than between models, so a model is compared with the best one by the paired
differences d_i. With the weights w_i, the standard error of their mean is

    sqrt(sum over clusters of [sum_i w_i (d_i - mean)]²) / sum_i w_i.

Without clusters, each subject is a cluster of its own. The concordance is averaged over the folds.
The Brier score needs many rows, so it is computed once, from the held-out curves of all the folds.

A model of one cause's incidence has no likelihood for the competing events. If one is among the
models, they are all ranked by the Brier score.
"""

import time
from collections.abc import Iterable, Mapping
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils.parallel import Parallel, delayed

from .._data.recording import read_sample
from .._data.sample import Sample
from .._data.splitters import read_folds, row_order_of_test_results
from .._models.base.estimator import SurvivalEstimator
from .._models.ensemble.contestants import Contestant, split_features
from .._typing import Array, Features, Target
from ..metrics import concordance_index, integrated_brier_score
from ..metrics._causes import Cause, is_one_cause, read_scored_event
from ..metrics._horizons import DECILES, HORIZON_METRIC_FIELDS, default_horizons
from ..metrics._incidences import CausePrediction, cause_to_score, predict_survival, sole_cause
from ..target.causes import causes_of
from ..target.episodes import Subjects
from ..target.fields import DEATH_FIELDS
from ..target.reordered import check_lined_up
from ..target.rules import named_columns, read_target

# A target has a Brier score only if all its fields are among these.
_BRIER_FIELDS = frozenset(
    {"left", "right", "resolution", "rounding", "cause", "cause_order"}
    | {*DEATH_FIELDS, *HORIZON_METRIC_FIELDS}
)


class _FoldResult(NamedTuple):
    """What one model says of the rows that one fold holds out.

    Attributes
    ----------
    log_likelihood : ndarray of shape (n_held_out,)
        Each row's log-likelihood. With episodes, each row holds that of its whole subject. They
        are NaN for a model that has none.
    survival : ndarray of shape (n_held_out, n_times)
        The predicted survival, or 1 minus one cause's incidence, at the times of the Brier score.
    concordance : float
        The concordance index, or NaN if the target allows none.
    fit_time : float
        The seconds that the fit took.
    """

    log_likelihood: Array
    survival: Array
    concordance: float
    fit_time: float


def compare_models(
    estimators: Mapping[str, BaseEstimator],
    X: Features,
    y: Target,
    *,
    cv: int | BaseCrossValidator | Iterable[tuple[Array, Array]] = 5,
    cause: Cause = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Cross-validate models on the same folds, and rank them by held-out log-likelihood.

    For an estimator that takes no missing values, each is filled with its column's median or
    commonest level in the training rows. A pipeline or a search gets ``X`` as it is.

    Parameters
    ----------
    estimators : dict
        Estimators, pipelines or searches by name. Wrap another library's in
        :class:`~sksurv_ic.MidpointAdapter`.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
        The features.
    y : structured array or frame of shape (n_samples,)
        The target. Its counts and weights apply to the scores too.
    cv : int, splitter or iterable of splits, default=5
        A number means that many shuffled folds of
        :class:`~sksurv_ic.model_selection.StratifiedSurvivalKFold`, the same on every call.
    cause : int, str or None, default=None
        The label of one cause, such as "illness" in illness-death data. The concordance and the
        Brier score are then for its cumulative incidence, and by default for the first event of
        any cause. The log-likelihood always counts all causes.
    n_jobs : int, optional
        Workers for the fits.

    Returns
    -------
    DataFrame
        By name, the best first: ``log_likelihood`` per subject, ``concordance``, the integrated
        ``brier`` score and the mean ``fit_time`` in seconds; and the log-likelihood's paired
        ``difference`` from the best, with ``difference_se``. That is over subjects or clusters, and
        leaves out how the fits themselves vary. A score that ``y`` does not allow is NaN. So is
        the log-likelihood of a Fine-Gray model; with one, the lowest ``brier`` comes first.

    Examples
    --------
    >>> from sksurv_ic import ParametricSurvival, Turnbull
    >>> from sksurv_ic.datasets import load_breast_cosmesis
    >>> models = {"no features": Turnbull(), "Weibull": ParametricSurvival()}
    >>> compare_models(models, *load_breast_cosmesis()).index.tolist()
    ['Weibull', 'no features']
    """
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError("estimators must be a dict of one or more models by name.")
    check_lined_up(X, y)
    target = read_target(y, named_columns(y))
    no_features = np.zeros((len(target), 0))
    periods, _ = read_sample(no_features, target, weight=None)
    sample = periods.first_periods()
    folds = read_folds(cv, X, target)
    scored_cause = "any" if cause is None else cause
    times, is_case = _brier_times_and_cases(target, scored_cause)

    fold_results = Parallel(n_jobs)(
        delayed(_fit_and_score)(estimator, X, target, fold, times, scored_cause, is_case)
        for estimator in estimators.values()
        for fold in folds
    )
    results_by_model = batched(fold_results, len(folds), strict=True)

    # This puts the held-out rows of one fold after another back in the order of the target.
    original_order = row_order_of_test_results(folds)
    log_likelihoods = {}
    scores = {}
    for name, results in zip(estimators, results_by_model, strict=True):
        row_values = np.hstack([result.log_likelihood for result in results])[original_order]
        survival = np.vstack([result.survival for result in results])[original_order]
        log_likelihoods[name] = row_values[sample.row]
        scores[name] = {
            "log_likelihood": np.average(log_likelihoods[name], weights=sample.weight),
            "concordance": pd.Series([result.concordance for result in results]).mean(),
            "brier": _brier_score(target, survival, times, scored_cause),
            "fit_time": np.mean([result.fit_time for result in results]),
        }
    return _rank_models(pd.DataFrame(scores).T, log_likelihoods, sample)


def _brier_times_and_cases(target: Array, cause: Cause) -> tuple[Array, Array]:
    """Return the times of the Brier score, and a mask of the rows that show the scored event.

    The times are the start, from which risks count, and then the horizons. There are none if the
    target has no Brier score. Only events after the start are marked.
    """
    if not is_one_cause(cause) and not _BRIER_FIELDS.issuperset(target.dtype.names or ()):
        return np.zeros(0), np.isfinite(target["right"])
    event = read_scored_event(target, HORIZON_METRIC_FIELDS, cause)
    sample, _ = read_sample(np.zeros((len(target), 0)), event.target, weight=None)
    rows = event.rows(sample)
    start = event.start(sample, None)
    is_case = np.isin(np.arange(len(target)), rows.row[rows.event & (rows.typical_times > start)])
    horizons = default_horizons(rows, start, DECILES)
    return (np.append(start, horizons) if horizons.size else horizons), is_case


def _brier_score(target: Array, survival: Array, times: Array, cause: Cause) -> float:
    """Return the integrated Brier score of curves at the start and horizons, or NaN without any."""
    if not times.size:
        return np.nan
    return integrated_brier_score(target, survival, times, horizons=times[1:], cause=cause)


def _fit_and_score(
    estimator: BaseEstimator,
    X: Features,
    target: Array,
    fold: tuple[Array, Array],
    times: Array,
    cause: Cause,
    is_case: Array,
) -> _FoldResult:
    """Fit a clone of the estimator to a fold's training rows, and score its held-out rows.

    `is_case` marks the rows of the target that show the scored event after the start.
    """
    train, test = fold
    X_train, X_test = split_features(estimator, X, fold)
    started = time.perf_counter()
    contestant = Contestant.fit(estimator, X_train, target[train])
    fit_time = time.perf_counter() - started

    model, features = contestant.unwrapped(X_test)
    y_test = target[test]
    subjects = Subjects.in_target(y_test)
    if sole_cause(model) is not None and len(causes_of(target)) > 1:
        cause = cause_to_score(model, cause)
        log_likelihood = np.full(len(y_test), np.nan)
    else:
        log_likelihood = model.log_likelihood_samples(features, y_test)
    if subjects is not None:
        order_of_appearance, _ = pd.factorize(subjects.number)
        log_likelihood = log_likelihood[order_of_appearance]

    # Without features, the model must still be told how many rows to predict.
    if features is None:
        features = np.zeros((len(y_test), 0))
    concordance = np.nan
    if subjects is None and is_case[test].any():
        concordance = _concordance(model, features, y_test, cause)
    # The Brier score can move a survival curve to its start, but not an incidence.
    start = times[0] if is_one_cause(cause) and times.size else None
    survival = predict_survival(model, features, times, cause, start)
    return _FoldResult(log_likelihood, survival, concordance, fit_time)


def _concordance(model: SurvivalEstimator, X: Features, y: Array, cause: Cause) -> float:
    """Return the concordance on one fold's rows, for one cause or for any."""
    if not is_one_cause(cause):
        return concordance_index(y, model.predict(X), cause=cause)
    return concordance_index(y, CausePrediction.of(model, X, y, cause).risk_scores(), cause=cause)


def _rank_models(
    scores: pd.DataFrame, log_likelihoods: Mapping[str, Array], sample: Sample
) -> pd.DataFrame:
    """Sort the models' scores with the best first, and add each one's difference from the best.

    `log_likelihoods` holds, by model, a held-out value for each row of `sample`.
    """
    table = scores.rename_axis("model").sort_values("log_likelihood", ascending=False)
    best_values = log_likelihoods[table.index[0]]
    standard_errors = [
        _standard_error_of_mean(log_likelihoods[name] - best_values, sample) for name in table.index
    ]
    difference = table["log_likelihood"] - table["log_likelihood"].iloc[0]
    table = table.assign(difference=difference, difference_se=standard_errors)
    return table.sort_values("brier") if table["log_likelihood"].isna().any() else table


def _standard_error_of_mean(values: Array, sample: Sample) -> float:
    """Return the standard error of the weighted mean of a value for each row of the sample."""
    weighted_deviations = sample.weight * (values - np.average(values, weights=sample.weight))
    unit_totals = np.bincount(sample.unit, weighted_deviations)
    # A row with a count stands for that many independent subjects, each with a part of its total.
    sum_of_squares = np.sum(unit_totals**2 / sample.copies)
    return float(np.sqrt(sum_of_squares) / sample.weight.sum())
