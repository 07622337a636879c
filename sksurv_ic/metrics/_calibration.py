"""Calibration: whether predicted risks come true, within groups of similar predicted risk.

A risk is P(T <= horizon | T > start), with the start that `_horizons.py` defines. At each horizon
the rows are grouped by their predicted risk. Interval censoring hides who has had the event by
then, so a group's observed risk is Turnbull's estimate from its own rows, which assumes nothing of
the model. Over all horizons and groups g,

    calibration error = sum_g weight_g * |predicted_g - observed_g| / sum_g weight_g.

Turnbull's estimate does not allow for competing events, nor for an illness that a death has hidden.
There the observed risk is the group's share of cases, with the statuses of `_status_by_cause.py`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._baselines.step.curves import Steps
from .._baselines.step.late_entry import pool_early_entries
from .._baselines.step.problem import fit_turnbull
from .._curves.conditional import ConditionalCurves
from .._data.arguments import read_times
from .._data.sample import Sample
from .._typing import Array, Target
from .._utils.groups import weighted_quantile
from .._utils.parameters import check_whole
from ._causes import Cause, ScoredEvent, read_scored_event
from ._horizons import HORIZON_METRIC_FIELDS, are_informed, default_horizons
from ._predictions import PredictedSurvival, tabulated_times

# The groups are limited because each takes a fit of Turnbull's curve at each horizon.
MAX_RISK_GROUPS = 100


class _CalibrationRow(NamedTuple):
    """One risk group at one horizon: a row of `calibration_table`.

    Attributes
    ----------
    horizon : float
        The time by which the risks are.
    group : int
        The group's number, from 0 for the lowest predicted risks.
    weight : float
        The total weight of its rows.
    predicted : float
        The weighted mean of their predicted risks.
    observed : float
        Their observed risk, or NaN past their follow-up.
    start : float
        The time from which both risks count.
    """

    horizon: float
    group: int
    weight: float
    predicted: float
    observed: float
    start: float


def calibration_table(
    y: Target,
    survival: PredictedSurvival,
    times: ArrayLike | None = None,
    *,
    horizons: ArrayLike | None = None,
    n_groups: int = 5,
    sample_weight: ArrayLike | None = None,
    cause: Cause = None,
    start: float | None = None,
) -> pd.DataFrame:
    """Tabulate the predicted and the observed chance of an event by each horizon, per risk group.

    At each horizon the rows are cut into groups of equal weight by their predicted risk; equal
    risks stay together. The observed risk is Turnbull's estimate within the group, with each drop
    spread evenly over its interval. It is NaN past the group's follow-up. With competing events
    it is the group's share of cases, with hidden statuses filled in as for :func:`brier_score`.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The observed times.
    survival : array of shape (n_samples, n_times), sequence of callables, or frame
        The predicted curves, as for :func:`log_likelihood`.
    times : array-like of shape (n_times,), optional
        The times of the columns of ``survival``, if that is an array.
    horizons : array-like, optional
        By default the quartiles of the events' times, each moved on to a time at which events
        were found, and kept within the times at which the curves are given.
    n_groups : int, default=5
        The number of risk groups at each horizon, up to 100.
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
    DataFrame
        The columns are horizon, group, weight, predicted, observed and start. Both risks are for
        subjects who reach ``start``.
    """
    check_whole("n_groups", n_groups, 1, MAX_RISK_GROUPS)
    event = read_scored_event(y, HORIZON_METRIC_FIELDS, cause)
    curves, sample, start = event.read_curves(survival, times, sample_weight, start)
    if horizons is None:
        horizons = default_horizons(event.rows(sample), start, curve_times=tabulated_times(curves))
    scored_times = read_times(horizons)
    if len(scored_times) == 0 or not (scored_times > start).all():
        raise ValueError(f"There must be horizons, all past {start:g}, from when risks count.")

    curves_from_start = ConditionalCurves(curves.curves.smoothed(), start, curves.end)
    predicted_risks = 1 - curves_from_start.survival(sample.X, scored_times[None])
    if event.exits is not None:
        return pd.DataFrame(
            _compare_statuses(event, sample, predicted_risks, start, scored_times, n_groups)
        )

    rows: list[_CalibrationRow] = []
    for horizon, risk in zip(scored_times, predicted_risks.T, strict=True):
        rows.extend(_compare_groups(sample, risk, start=start, horizon=horizon, n_groups=n_groups))
    return pd.DataFrame(rows)


def calibration_error(
    y: Target,
    survival: PredictedSurvival,
    times: ArrayLike | None = None,
    *,
    horizons: ArrayLike | None = None,
    n_groups: int = 5,
    sample_weight: ArrayLike | None = None,
    cause: Cause = None,
    start: float | None = None,
) -> float:
    """Compute the weighted mean distance between the two risks of :func:`calibration_table`.

    Lower is better. Sampling error keeps it above 0, so compare models on the same rows. A
    model that ignores the features can be well calibrated too.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The observed times.
    survival : array of shape (n_samples, n_times), sequence of callables, or frame
        The predicted curves, as for :func:`log_likelihood`.
    times : array-like of shape (n_times,), optional
        The times of the columns of ``survival``, if that is an array.
    horizons : array-like, optional
        By default the quartiles of the events' times, each moved on to a time at which events
        were found, and kept within the times at which the curves are given.
    n_groups : int, default=5
        The number of risk groups at each horizon, up to 100.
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
        The error, as a difference of risks.
    """
    table = calibration_table(
        y,
        survival,
        times,
        horizons=horizons,
        n_groups=n_groups,
        sample_weight=sample_weight,
        cause=cause,
        start=start,
    )
    within_follow_up = table.dropna()
    if within_follow_up.empty:
        raise ValueError("Every horizon lies past the end of follow-up.")
    distance = (within_follow_up["predicted"] - within_follow_up["observed"]).abs()
    return float(np.average(distance, weights=within_follow_up["weight"]))


def _risk_groups(predicted_risk: Array, weight: Array, n_groups: int) -> list[Array]:
    """Return a mask of each group's rows, from the lowest risks. Ties may leave fewer groups."""
    shares = np.arange(1, n_groups) / n_groups
    edges = weighted_quantile(predicted_risk, shares, weight)
    group_of_row = np.searchsorted(edges, predicted_risk)
    return [group_of_row == label for label in np.unique(group_of_row)]


def _compare_statuses(
    event: ScoredEvent,
    sample: Sample,
    predicted_risks: Array,
    start: float,
    horizons: Array,
    n_groups: int,
) -> Iterator[_CalibrationRow]:
    """Yield the table's rows at all horizons, where events compete."""
    cases, controls = event.status(sample, predicted_risks, start, horizons)
    subjects = cases + controls
    scored_rows = event.rows(sample)
    is_informed = are_informed(horizons, scored_rows, start)
    for column, horizon in enumerate(horizons):
        risk = predicted_risks[:, column]
        # A row that had its event before the start stands for nobody.
        weight = np.where(subjects[:, column] > 0, sample.weight, 0.0)
        for number, is_member in enumerate(_risk_groups(risk, weight, n_groups)):
            member_subjects = subjects[is_member, column]
            if not member_subjects.any():
                continue
            is_followed = horizon <= scored_rows.last_seen[is_member].max()
            is_observed = is_followed or sample.any_event[is_member].all()
            share_of_cases = float(cases[is_member, column].sum() / member_subjects.sum())
            yield _CalibrationRow(
                horizon=horizon,
                group=number,
                weight=float(weight[is_member].sum()),
                predicted=float(np.average(risk[is_member], weights=member_subjects)),
                observed=share_of_cases if is_informed[column] and is_observed else np.nan,
                start=start,
            )


def _compare_groups(
    sample: Sample, predicted_risk: Array, *, start: float, horizon: float, n_groups: int
) -> Iterator[_CalibrationRow]:
    """Yield the table's rows for one horizon, for a single kind of event."""
    for number, is_member in enumerate(_risk_groups(predicted_risk, sample.weight, n_groups)):
        members = sample.take(is_member)
        yield _CalibrationRow(
            horizon=horizon,
            group=number,
            weight=float(members.weight.sum()),
            predicted=float(np.average(predicted_risk[is_member], weights=members.weight)),
            observed=_observed_risk(members, start, horizon),
            start=start,
        )


def _observed_risk(group: Sample, start: float, horizon: float) -> float:
    """Return Turnbull's estimate of P(T <= horizon | T > start), or NaN past the follow-up."""
    if not group.event.any():
        return 0.0 if horizon <= group.left.max() else np.nan

    steps = fit_turnbull(pool_early_entries(group)).steps
    # A curve that has reached zero, by an infinite jump, is known at all later times too.
    stays_above_zero = np.isfinite(steps.jumps).all()
    if horizon > group.unique_times()[-1] and stays_above_zero:
        return np.nan

    corner_times, corner_survival = _corners_of_curve(steps, start)
    at_start, at_horizon = np.interp([start, horizon], corner_times, corner_survival)
    return float(1 - at_horizon / at_start)


def _corners_of_curve(steps: Steps, start: float) -> tuple[Array, Array]:
    """Return the times and values at the corners of a curve that falls linearly in each drop.

    The curve is 1 at time 0, and has only the drops that end after `start`. Each of them adds two
    corners, at the ends of its interval.
    """
    ends_after_start = steps.right > start
    survival = np.exp(-np.append(0.0, np.cumsum(steps.jumps[ends_after_start])))
    corner_survival = np.repeat(survival, 2)[:-1]

    # The drop at an exact time has no width, so each drop begins just before its left end.
    drop_intervals = np.column_stack([np.nextafter(steps.left, 0), steps.right])
    corner_times = np.append(0.0, drop_intervals[ends_after_start].ravel())
    # That must not put it before the end of the previous drop.
    return np.maximum.accumulate(corner_times), corner_survival
