"""The Brier score: the mean squared error of the predicted status at a horizon.

With S_i the predicted chance that row i outlives the horizon,

    Brier = sum_i [case_i * S_i² + control_i * (1 - S_i)²] / sum_i [case_i + control_i].

Here case_i and control_i are the row's weights as a subject with and without the event by then.
Where the data hide that status, `_status.py` estimates it. All of these have the shape
(n_rows, n_horizons), and are conditional on no event by the start that `_horizons.py` defines.
For one cause among several, `_causes.py` says who is a case.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._curves.conditional import ConditionalCurves
from .._data.arguments import read_times
from .._data.sample import Sample
from .._typing import Array, Target
from ._causes import Cause, ScoredEvent, read_scored_event
from ._horizons import (
    DECILES,
    HORIZON_METRIC_FIELDS,
    QUARTILES,
    are_informed,
    default_horizons,
    read_horizons,
    refuse_curve_times,
)
from ._predictions import (
    PredictedSurvival,
    cumulative_hazard_since,
    tabulated_times,
)


def brier_score(
    y: Target,
    survival: PredictedSurvival,
    times: ArrayLike | None = None,
    *,
    horizons: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    cause: Cause = None,
    start: float | None = None,
) -> Array:
    """Compute the mean squared error of the predicted chance of an event by each horizon.

    Lower is better. Where a subject's status is hidden, it is filled in from a flexible fit of
    ``y`` on the rank of the prediction. Under late entry the score is for the population at the
    time by which a quarter have entered.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The observed times.
    survival : array of shape (n_samples, n_times), sequence of callables, or frame
        The predicted curves, as for :func:`log_likelihood`.
    times : array-like of shape (n_times,), optional
        The times of the columns of ``survival``, if that is an array.
    horizons : array-like of shape (n_horizons,), optional
        Within the times of ``y``. By default ``times``, as in scikit-survival. Without those, the
        quartiles of the events, each moved on to a visit and kept within the curves' own times.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row, as in ``fit``.
    cause : int, str or None, default=None
        Needed where ``y`` has several causes, or illnesses and deaths. For the label of one, such
        as "illness", ``survival`` is 1 minus its cumulative incidence, and a competing event
        counts as no event. For "any", it is the chance of no event of any cause.
    start : float, optional
        Risks are for those who are free of any event at this time. By default it is when a quarter
        have entered. One cause's incidence must have been predicted from the same start.

    Returns
    -------
    ndarray of shape (n_horizons,)
        The scores. They are NaN at any of ``times`` that ``y`` says nothing of.

    Examples
    --------
    >>> from sksurv_ic import IntervalSurv
    >>> y = IntervalSurv.from_arrays([0, 1, 2, 3], [1, 2, 3, 4])
    >>> brier_score(y, [0.5, 0.1], [2, 9]).round(6).tolist()
    [0.25, nan]
    """
    event = read_scored_event(y, HORIZON_METRIC_FIELDS, cause)
    curves, sample, start = event.read_curves(survival, times, sample_weight, start)
    scored_times = _choose_horizons(
        curves, event.rows(sample), start, horizons=horizons, times=times, default_shares=QUARTILES
    )
    return _brier_by_horizon(event, curves, sample, start, scored_times)


def integrated_brier_score(
    y: Target,
    survival: PredictedSurvival,
    times: ArrayLike | None = None,
    *,
    horizons: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    cause: Cause = None,
    start: float | None = None,
) -> float:
    """Compute the mean of :func:`brier_score` from the first horizon to the last.

    The integral is by the trapezoid rule. With a single horizon, the result is the score there.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The observed times.
    survival : array of shape (n_samples, n_times), sequence of callables, or frame
        The predicted curves, as for :func:`log_likelihood`.
    times : array-like of shape (n_times,), optional
        The times of the columns of ``survival``, if that is an array.
    horizons : array-like of shape (n_horizons,), optional
        Within the times of ``y``. By default those of ``times`` that ``y`` says anything of.
        Without ``times``, the deciles of the events, chosen as for :func:`brier_score`.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row, as in ``fit``.
    cause : int, str or None, default=None
        Needed where ``y`` has several causes, or illnesses and deaths. For the label of one, such
        as "illness", ``survival`` is 1 minus its cumulative incidence, and a competing event
        counts as no event. For "any", it is the chance of no event of any cause.
    start : float, optional
        Risks are for those who are free of any event at this time. By default it is when a quarter
        have entered. One cause's incidence must have been predicted from the same start.

    Returns
    -------
    float
        The score. Lower is better.
    """
    event = read_scored_event(y, HORIZON_METRIC_FIELDS, cause)
    curves, sample, start = event.read_curves(survival, times, sample_weight, start)
    scored_times = _choose_horizons(
        curves, event.rows(sample), start, horizons=horizons, times=times, default_shares=DECILES
    )
    scores = _brier_by_horizon(event, curves, sample, start, scored_times)

    has_score = ~np.isnan(scores)
    grid, positions = np.unique(scored_times[has_score], return_index=True)
    scores_on_grid = scores[has_score][positions]
    if len(grid) > 1:
        return float(np.trapezoid(scores_on_grid, grid) / np.ptp(grid))
    return float(scores_on_grid[0])


def _choose_horizons(
    curves: ConditionalCurves,
    sample: Sample,
    start: float,
    *,
    horizons: ArrayLike | None,
    times: ArrayLike | None,
    default_shares: Sequence[float],
) -> Array:
    """Return the user's `horizons`, or else their `times`, or else quantiles of the event times.

    `default_shares` are the levels of those quantiles. Only `times` may include some that the data
    say nothing of, since the user may have chosen them just to tabulate the curves.
    """
    if horizons is not None:
        return read_horizons(horizons, sample, start)
    if times is not None:
        return read_times(times, sample.unique_times())
    defaults = default_horizons(sample, start, default_shares, curve_times=tabulated_times(curves))
    return read_horizons(defaults, sample, start)


def _brier_by_horizon(
    event: ScoredEvent, curves: ConditionalCurves, sample: Sample, start: float, horizons: Array
) -> Array:
    """Return the Brier score at each horizon, with NaN where the data say nothing."""
    scored_rows = event.rows(sample)
    is_informed = are_informed(horizons, scored_rows, start)
    if not is_informed.any():
        refuse_curve_times(horizons, scored_rows, start)
    informed_horizons = horizons[is_informed]

    cumulative_hazard = cumulative_hazard_since(start, curves, sample.X, informed_horizons)
    cases, controls = event.status(sample, cumulative_hazard, start, informed_horizons)
    # With S = exp(-H), a case has the squared error S² and a control (1 - S)².
    squared_errors = cases * np.exp(-2 * cumulative_hazard)
    squared_errors += controls * np.expm1(-cumulative_hazard) ** 2

    scores = np.full(len(horizons), np.nan)
    scores[is_informed] = squared_errors.sum(axis=0) / (cases + controls).sum(axis=0)
    return scores
