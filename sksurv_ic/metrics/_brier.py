"""The Brier score and the time-dependent AUC."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.inputs import read_weights
from .._core.recording import read_sample
from .._core.sample import Sample
from .._typing import Array
from ..exceptions import refuse_rows
from ..target.rules import USUAL_FIELDS, read_target
from ._predictions import read_predictions
from ._status import default_horizons, expected_status, read_horizons, risk_start

FIELDS = (*USUAL_FIELDS, "cause", "component")
# The shares of the events over which the Brier score is integrated by default.
INTEGRATED_SHARES = np.linspace(0.1, 0.9, 9)


def brier_score(
    y: Any, survival: Any, times: Any = None, *, horizons: Any = None, sample_weight: Any = None
) -> Array:
    """The mean squared error of the predicted chance of an event by each horizon.

    Lower is better. Where a subject's status is hidden, it is filled in from a flexible fit of
    ``y`` on the rank of the prediction. Under late entry the score is for the population at the
    time by which a quarter have entered.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The observed times. Competing causes count as one event.
    survival : array of shape (n_samples, n_times), sequence of callables, or frame
        The predicted curves, as for :func:`log_likelihood`.
    times : array-like of shape (n_times,), optional
        Those of an array's columns.
    horizons : array-like of shape (n_horizons,), optional
        Within the times of ``y``. By default the quartiles of the events, each moved on to a visit.
    sample_weight : array-like of shape (n_samples,), optional
        As in ``fit``.

    Returns
    -------
    ndarray of shape (n_horizons,)
        The scores.

    Examples
    --------
    >>> from sksurv_ic import IntervalSurv
    >>> y = IntervalSurv.from_arrays([0, 1, 2, 3], [1, 2, 3, 4])
    >>> brier_score(y, [0.5, 0.1], [2, 4], horizons=[2]).round(6).tolist()
    [0.25]
    """
    return _brier(y, survival, times, horizons, sample_weight, (0.25, 0.5, 0.75))[1]


def integrated_brier_score(
    y: Any, survival: Any, times: Any = None, *, horizons: Any = None, sample_weight: Any = None
) -> float:
    """The mean of :func:`brier_score` from the first horizon to the last, by the trapezoid rule.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The observed times. Competing causes count as one event.
    survival : array of shape (n_samples, n_times), sequence of callables, or frame
        The predicted curves, as for :func:`log_likelihood`.
    times : array-like of shape (n_times,), optional
        Those of an array's columns.
    horizons : array-like of shape (n_horizons,), optional
        Within the times of ``y``. By default the deciles of the events, each moved on to a visit.
    sample_weight : array-like of shape (n_samples,), optional
        As in ``fit``.

    Returns
    -------
    float
        The score. Lower is better.
    """
    horizons, scores = _brier(y, survival, times, horizons, sample_weight, INTEGRATED_SHARES)
    horizons, first = np.unique(horizons, return_index=True)
    return float(
        np.trapezoid(scores[first], horizons) / np.ptp(horizons) if len(first) > 1 else scores[0]
    )


def _brier(y: Any, survival: Any, times: Any, horizons: Any, weight: Any, shares: Any) -> Any:
    curves, sample = read_predictions(y, survival, times, weight, FIELDS)
    start = risk_start(sample, curves.start)
    horizons = default_horizons(sample, start, shares) if horizons is None else horizons
    horizons = read_horizons(horizons, sample, start)
    hazard = replace(curves, start=start).cumulative_hazard(sample.X, horizons[None])
    cases, controls = expected_status(sample, np.minimum(hazard, 1e30), start, horizons)
    errors = cases * np.exp(-2 * hazard) + controls * np.expm1(-hazard) ** 2
    return horizons, errors.sum(axis=0) / (cases + controls).sum(axis=0)


def time_dependent_auc(
    y: Any, risk: Any, horizons: Any = None, *, sample_weight: Any = None
) -> Array:
    """The chance that a subject with the event by a horizon has a higher risk than one without.

    It is the cumulative and dynamic AUC. A hidden status is filled in as for :func:`brier_score`.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The observed times. Competing causes count as one event.
    risk : array-like of shape (n_samples,) or (n_samples, n_horizons)
        Higher is earlier. Ties count half.
    horizons : array-like of shape (n_horizons,), optional
        Within the times of ``y``. By default the quartiles of the events, each moved on to a visit.
    sample_weight : array-like of shape (n_samples,), optional
        As in ``fit``.

    Returns
    -------
    ndarray of shape (n_horizons,)
        From 0 to 1, where 0.5 is chance. It is NaN where all subjects have the same status.

    Examples
    --------
    >>> from sksurv_ic import IntervalSurv
    >>> y = IntervalSurv.from_arrays([0, 1, 2, 3], [1, 2, 3, 4])
    >>> time_dependent_auc(y, [4, 2, 3, 1], [1, 2]).tolist()
    [1.0, 0.75]
    """
    y, risk = read_target(y, FIELDS), np.asarray(risk, dtype=float)
    if risk.ndim not in (1, 2) or len(risk) != len(y):
        raise ValueError(f"risk has the shape {risk.shape}, but y has {len(y)} rows.")
    risk = risk.reshape(len(y), -1)
    refuse_rows(~np.isfinite(risk).all(axis=1), "risk is NaN or inf")
    sample = read_sample(risk, y, read_weights(sample_weight, len(y)))[0]
    start = risk_start(sample)
    horizons = read_horizons(
        default_horizons(sample, start) if horizons is None else horizons, sample, start
    )
    if risk.shape[1] not in (1, len(horizons)):
        raise ValueError(f"risk has {risk.shape[1]} columns, for {len(horizons)} horizons.")
    own = [np.unique(column, return_inverse=True)[1] for column in sample.X.T]
    ranks = np.broadcast_to(np.transpose(own), (len(sample), len(horizons)))
    cases, controls = expected_status(sample, ranks, start, horizons)
    return np.array([_auc(*own, sample) for own in zip(ranks.T, cases.T, controls.T, strict=True)])


def _auc(rank: Array, cases: Array, controls: Array, sample: Sample) -> float:
    """No subject is compared with itself."""
    tied, own = np.bincount(rank, controls), cases @ (controls / np.maximum(sample.count, 1.0))
    pairs = cases.sum() * controls.sum() - own
    return (cases @ (np.cumsum(tied) - tied / 2)[rank] - own / 2) / pairs if pairs > 0 else np.nan


def mean_auc(y: Any, risk: Any, *, sample_weight: Any = None) -> float:
    return float(np.nanmean(time_dependent_auc(y, risk, sample_weight=sample_weight)))
