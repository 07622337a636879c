"""The cumulative and dynamic AUC: how well a risk score tells cases from controls at a horizon.

A case has had the event by the horizon, and a control has not. For the risk scores r,

    AUC = sum_ij case_i * control_j * ([r_i > r_j] + [r_i = r_j] / 2) / sum_ij case_i * control_j,

where case_i and control_i are row i's weights in the two roles, from `_status.py`. A row whose
status is hidden has weight in both, so the sums leave out each subject's pair with itself.
"""

import numpy as np
from numpy.typing import ArrayLike

from .._data.arguments import read_weights
from .._data.recording import read_sample
from .._data.sample import Sample
from .._typing import Array, Target
from ..exceptions import refuse_rows
from ..target.reordered import check_predictions_lined_up
from ._causes import Cause, ScoredEvent, read_scored_event
from ._horizons import HORIZON_METRIC_FIELDS, default_horizons, read_horizons
from ._predictions import cumulative_hazard_since, tabulated_times


def time_dependent_auc(
    y: Target,
    risk: ArrayLike,
    horizons: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    cause: Cause = None,
    start: float | None = None,
) -> Array:
    """Compute the chance that a subject with the event by a horizon outranks one without it.

    It is the cumulative and dynamic AUC. A hidden status is filled in as for :func:`brier_score`.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The observed times.
    risk : array-like of shape (n_samples,) or (n_samples, n_horizons)
        Higher is earlier. Ties count half.
    horizons : array-like of shape (n_horizons,), optional
        Within the times of ``y``. By default the quartiles of the events, each moved on to a visit.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row, as in ``fit``.
    cause : int, str or None, default=None
        Needed where ``y`` has several causes, or illnesses and deaths: the label of the one that
        ``risk`` is for, such as "illness", or "any" for the first event of any cause.
        Subjects with a competing event count as controls.
    start : float, optional
        Only those who are free of any event at this time count. By default it is when a quarter
        have entered.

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
    check_predictions_lined_up(risk, y, "risk")
    event = read_scored_event(y, HORIZON_METRIC_FIELDS, cause)
    target = event.target
    risks = _read_risks(risk, n_rows=len(target))
    weight = read_weights(sample_weight, len(target))
    # The risks go in as the features, so that they stay with the rows that the sample keeps.
    sample, _ = read_sample(risks, target, weight)

    start = event.start(sample, start)
    scored_rows = event.rows(sample)
    if horizons is None:
        horizons = default_horizons(scored_rows, start)
    scored_times = read_horizons(horizons, scored_rows, start)
    if risks.shape[1] not in (1, len(scored_times)):
        raise ValueError(f"risk has {risks.shape[1]} columns, for {len(scored_times)} horizons.")
    return _auc_by_horizon(event, sample, sample.X, start, scored_times)


def mean_auc(
    y: Target,
    prediction: Array,
    *,
    sample_weight: ArrayLike | None = None,
    cause: Cause = None,
    start: float | None = None,
) -> float:
    """Return the mean AUC over the default horizons, which is the metric of `auc_scorer`.

    `prediction` holds a risk score or a survival function for each row. Functions rank the rows
    anew at each horizon, since their order changes where they cross. The other arguments are those
    of `time_dependent_auc`.
    """
    if not callable(prediction[0]):
        areas = time_dependent_auc(
            y, prediction, sample_weight=sample_weight, cause=cause, start=start
        )
        return float(np.nanmean(areas))

    event = read_scored_event(y, HORIZON_METRIC_FIELDS, cause)
    curves, sample, start = event.read_curves(prediction, None, sample_weight, start)
    scored_rows = event.rows(sample)
    defaults = default_horizons(scored_rows, start, curve_times=tabulated_times(curves))
    horizons = read_horizons(defaults, scored_rows, start)
    risks = cumulative_hazard_since(start, curves, sample.X, horizons)
    areas = _auc_by_horizon(event, sample, risks, start, horizons)
    return float(np.nanmean(areas))


def _read_risks(risk: ArrayLike, n_rows: int) -> Array:
    """Return the user's risk scores as finite floats of shape (n_rows, n_columns)."""
    risks = np.asarray(risk, dtype=float)
    if risks.ndim not in (1, 2) or len(risks) != n_rows:
        raise ValueError(f"risk has the shape {risks.shape}, but y has {n_rows} rows.")
    columns = risks.reshape(n_rows, -1)
    refuse_rows(~np.isfinite(columns).all(axis=1), "risk is NaN or inf")
    return columns


def _auc_by_horizon(
    event: ScoredEvent, sample: Sample, risks: Array, start: float, horizons: Array
) -> Array:
    """Return the AUC at each horizon. `risks` has a column for each horizon, or one for all."""
    ranks_by_column = [np.unique(column, return_inverse=True)[1] for column in risks.T]
    ranks = np.broadcast_to(np.transpose(ranks_by_column), (len(sample), len(horizons)))
    cases, controls = event.status(sample, ranks, start, horizons)
    areas = [
        _weighted_auc(ranks[:, column], cases[:, column], controls[:, column], sample.count)
        for column in range(len(horizons))
    ]
    return np.array(areas)


def _weighted_auc(rank: Array, cases: Array, controls: Array, count: Array) -> float:
    """Return the AUC at one horizon, or NaN if there is no pair of a case and a control.

    Each argument has the shape (n_rows,). `rank` numbers the distinct risks from 0 upwards, and
    `count` is the number of subjects in each row.
    """
    # Of the pairs within a row of n subjects, one in n is a subject with itself.
    self_pairs = cases @ (controls / np.maximum(count, 1.0))
    all_pairs = cases.sum() * controls.sum() - self_pairs
    if not all_pairs > 0:
        return np.nan

    controls_by_rank = np.bincount(rank, controls)
    # Ties count a half, and a subject's pair with itself is a tie.
    controls_outranked = np.cumsum(controls_by_rank) - controls_by_rank / 2
    concordant_pairs = cases @ controls_outranked[rank] - self_pairs / 2
    return float(concordant_pairs / all_pairs)
