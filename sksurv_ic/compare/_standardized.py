"""Regression standardisation: compare the values of one feature, averaged over all the others.

A hazard ratio does not say how many more subjects survive under one treatment than under another.
For that, a fitted model predicts for every subject as if the feature had the value a:

    S_a(t) = sum_i share_i * S(t | x_i with the feature set to a).

The shares sum to 1. Every value is thus given the same population, so the difference
S_a(t) - S_b(t) and the ratio S_a(t) / S_b(t) are adjusted for the other features. Restricted means
and cumulative incidences are averaged in the same way. This module holds the public functions, and
`_contrasts.py` their steps.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._data.arguments import read_times
from .._models.base.wrappers import final_estimator
from .._typing import Array, Features
from .._utils.parameters import check_level
from ._contrasts import compare_values
from ._population import Population
from ._quantities import MODELS_WITH_CAUSES, Incidence, RestrictedMeanTime, Survival


def standardized_survival(
    model: BaseEstimator,
    X: Features,
    feature: str | int,
    values: Sequence[object] | Array,
    times: ArrayLike,
    *,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
) -> pd.DataFrame:
    """Compute the mean survival over ``X``, with one feature set to each of some values.

    The intervals are for the mean over these very rows.

    Parameters
    ----------
    model : estimator
        A fitted estimator, pipeline or search.
    X : array-like or frame of shape (n_samples, n_features)
        The population, as ``model`` takes it.
    feature : str or int
        A column's name or position. It may be a stratum.
    values : list
        The values to set the feature to. The others are compared with the first.
    times : array-like of shape (n_times,)
        The times at which to compare, in the unit of ``y``.
    level : float, default=0.95
        The confidence level.
    sample_weight : array-like of shape (n_samples,), optional
        Each row's weight in the mean.
    subjects : structured array or array-like of shape (n_samples,), optional
        For a model that was fitted to episodes: the ``y`` of these rows, or each row's subject.
        Each subject then counts once, with the features of its first episode.

    Returns
    -------
    DataFrame
        A row per value and time: ``value``, ``time``, ``estimate``, ``lower`` and ``upper``; and
        against the first value ``difference``, ``difference_se``, ``difference_lower``,
        ``difference_upper`` and ``p_value``, which tests the difference. ``ratio``, ``ratio_lower``
        and ``ratio_upper`` are for the ratio of the chances of *no* event. ``risk_ratio``,
        ``risk_ratio_lower`` and ``risk_ratio_upper`` are for that of the chances of the event,
        which are one minus the estimates. A ratio's interval is made on the log scale. A model
        without intervals has NaN for all bounds.
        If the values are strata, or have an effect that changes with time, and they differ in
        their first entry or their last cutoff, all curves are conditioned on the span that they
        share. The further columns ``start`` and ``cutoff`` then give it.

    Examples
    --------
    >>> from sksurv_ic import ParametricSurvival
    >>> from sksurv_ic.datasets import load_hiv_denmark
    >>> X, y = load_hiv_denmark()
    >>> table = standardized_survival(ParametricSurvival().fit(X, y), X, "us", [0, 1], [1000])
    >>> table["estimate"].round(2).tolist()
    [0.86, 0.78]
    """
    check_level(level)
    population = Population.of(model, X, sample_weight=sample_weight, subjects=subjects)
    quantity = Survival(read_times(times))
    return compare_values(population, feature, values, quantity, level)


def standardized_restricted_mean(
    model: BaseEstimator,
    X: Features,
    feature: str | int,
    values: Sequence[object] | Array,
    horizon: float,
    *,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
) -> pd.DataFrame:
    """Compute the restricted mean time over ``X``, with one feature set to each of some values.

    Parameters
    ----------
    model : estimator
        A fitted estimator, pipeline or search.
    X : array-like or frame of shape (n_samples, n_features)
        The population, as ``model`` takes it.
    feature : str or int
        A column's name or position. It may be a stratum.
    values : list
        The values to set the feature to. The others are compared with the first.
    horizon : float
        The time at which event times are capped.
    level : float, default=0.95
        The confidence level.
    sample_weight : array-like of shape (n_samples,), optional
        Each row's weight in the mean.
    subjects : structured array or array-like of shape (n_samples,), optional
        For a model that was fitted to episodes: the ``y`` of these rows, or each row's subject.
        Each subject then counts once, with the features of its first episode.

    Returns
    -------
    DataFrame
        As from :func:`standardized_survival`, with the horizon as ``time``. Here ``ratio`` is that
        of the restricted means, and there is no ``risk_ratio``.
    """
    check_level(level)
    population = Population.of(model, X, sample_weight=sample_weight, subjects=subjects)
    return compare_values(population, feature, values, RestrictedMeanTime(horizon), level)


def standardized_incidence(
    model: BaseEstimator,
    X: Features,
    feature: str | int,
    values: Sequence[object] | Array,
    times: ArrayLike,
    *,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
) -> pd.DataFrame:
    """Compute each cause's mean incidence over ``X``, with one feature set to each of some values.

    Parameters
    ----------
    model : estimator
        A fitted competing-risks or illness-death estimator, pipeline or search. To compare groups
        without a model, fit ``CompetingRisksSurvival("step", strata=feature)``.
    X : array-like or frame of shape (n_samples, n_features)
        The population, as ``model`` takes it.
    feature : str or int
        A column's name or position. It may be a stratum.
    values : list
        The values to set the feature to. The others are compared with the first.
    times : array-like of shape (n_times,)
        The times at which to compare, in the unit of ``y``.
    level : float, default=0.95
        The confidence level.
    sample_weight : array-like of shape (n_samples,), optional
        Each row's weight in the mean.
    subjects : structured array or array-like of shape (n_samples,), optional
        For a model that was fitted to episodes: the ``y`` of these rows, or each row's subject.
        Each subject then counts once, with the features of its first episode.

    Returns
    -------
    DataFrame
        As from :func:`standardized_survival`, with a row per value, ``cause`` and time. Here
        ``ratio`` is that of the cause's incidences. It is itself the risk ratio, so there is no
        column ``risk_ratio``.
    """
    check_level(level)
    estimator = final_estimator(model)
    incidence_times = read_times(times)
    population = Population.of(model, X, sample_weight=sample_weight, subjects=subjects)
    if not isinstance(estimator, MODELS_WITH_CAUSES):
        raise ValueError(f"{type(estimator).__name__} has no causes. Use standardized_survival.")
    table = compare_values(population, feature, values, Incidence(incidence_times), level)

    # Within each value, the rows run over the times for one cause after another.
    causes_within_value = np.repeat(estimator.causes_, len(incidence_times))
    table.insert(1, "cause", np.resize(causes_within_value, len(table)))
    return table
