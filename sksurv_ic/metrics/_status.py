"""Estimate each subject's status at a horizon, where its interval or its censoring hides it.

At a horizon t, a *case* has had the event and a *control* has not. The Brier score and the AUC need
to know which a subject is, but t may lie inside its interval or after its censoring. Dropping those
rows, or filling them in from the model being scored, rewards wrong models. So a row is split:

    control weight = weight * P(T > t | left < T <= right),
    case weight    = weight - control weight.

The probability comes from a *reference fit*: a flexible regression of the scored times on the rank
of the prediction. Two models that order the subjects alike are thus judged against the same status.

The reference fit must not assume proportional effects, since the true curves may cross. So the rows
are cut into groups by their rank. Each group gets a Bernstein baseline of its own, with
proportional hazards in the normal score of the rank.

Under late entry, the weights are those of the population that is free of the event at a `start`.
A row that enters later also stands for similar subjects who had the event before they could enter;
see `expected_survivors`.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._baselines.smooth.bernstein import BernsteinFitter
from .._baselines.smooth.families import Weibull
from .._baselines.smooth.parametric import ParametricFitter
from .._baselines.step.late_entry import pool_early_entries
from .._baselines.step.problem import fit_turnbull
from .._curves.conditional import ConditionalCurves
from .._curves.survivors import expected_survivors
from .._data.sample import Sample
from .._design.whitening import Whitening
from .._likelihood.effects import PH
from .._optimize.solvers.newton import StoppingRule
from .._typing import Array
from .._utils.groups import split_by

# There is one rank group for every so many events, so that each can support a baseline.
_EVENTS_PER_GROUP = 25

# A single group would assume proportional effects again.
_MIN_GROUPS = 2

# Each group costs a fit.
_MAX_GROUPS = 6

# This keeps round-off from deciding the group of a rank that falls on the edge between two.
_GROUP_EDGE_MARGIN = 1e-9

# The degree of a group's baseline is the cube root of its number of events, up to this limit.
_MAX_DEGREE = 24

# The hazard ratio of the high-risk subjects whom late entrants must still be able to represent.
_HIGH_RISK_HAZARD_RATIO = 3.0

# Cumulative hazards are capped at this, so that the difference of two infinite ones is not NaN.
_MAX_CUMULATIVE_HAZARD = 1e100

# Horizons share their reference fits if their normal scores differ by no more than this on average.
_SAME_RANKING_TOLERANCE = 0.005

# The probabilities that are filled in need only three digits.
_STOPPING = StoppingRule(tol=1e-6)


class ExpectedStatus(NamedTuple):
    """How much each row counts as a case and as a control, at each horizon.

    Attributes
    ----------
    cases : ndarray of shape (n_rows, n_horizons)
        The weight of the subjects whose event lies between the start and the horizon.
    controls : ndarray of shape (n_rows, n_horizons)
        The weight of the subjects who outlive the horizon.
    """

    cases: Array
    controls: Array


def expected_status(sample: Sample, risks: Array, start: float, horizons: Array) -> ExpectedStatus:
    """Return the rows' weights as cases and as controls, among the subjects who reach `start`.

    `risks` has the shape (n_rows, n_horizons). Only the order within each column matters.
    """
    cases = np.empty(risks.shape)
    controls = np.empty(risks.shape)
    # Clusters and sampling weights would change only the variance, which is not needed.
    independent_rows = replace(sample, cluster=None, sampling=None)
    for scores, columns in horizons_by_ranking(risks, sample.weight, _SAME_RANKING_TOLERANCE):
        times = np.append(start, horizons[columns])
        group_of_row = _rank_groups(scores, sample)
        for members in split_by(group_of_row, np.arange(len(sample))):
            survivors = _survivors_in_group(independent_rows.take(members), scores[members], times)
            survivors_at_start = survivors[:, :1]
            survivors_at_horizons = survivors[:, 1:]
            cases[members, columns] = survivors_at_start - survivors_at_horizons
            controls[members, columns] = survivors_at_horizons

    row_weight = (sample.weight * late_entry_discount(sample, start))[:, None]
    return ExpectedStatus(cases * row_weight, controls * row_weight)


def horizons_by_ranking(
    risks: Array, weight: Array, tolerance: float
) -> Iterator[tuple[Array, slice]]:
    """Split the horizons into runs that rank the rows alike, and can share their reference fits.

    A run ends where the normal scores have moved by more than `tolerance` on average.
    For each run, yield the normal scores at its first horizon, and its columns of `risks`.
    """
    run_start = 0
    run_scores = normal_scores(risks[:, 0], weight)
    for column in range(1, risks.shape[1]):
        scores = normal_scores(risks[:, column], weight)
        mean_change = np.average(np.abs(scores - run_scores), weights=weight)
        if mean_change > tolerance:
            yield run_scores, slice(run_start, column)
            run_start = column
            run_scores = scores
    yield run_scores, slice(run_start, None)


def normal_scores(risk: Array, weight: Array) -> Array:
    """Return the standard normal quantile of each row's weighted mid-rank."""
    # Single precision ties the risks that differ by round-off alone.
    _, rank = np.unique(risk.astype(np.float32), return_inverse=True)
    share_by_rank = np.bincount(rank, weight) / weight.sum()
    mid_ranks = np.cumsum(share_by_rank) - share_by_rank / 2
    return ndtri(mid_ranks)[rank]


def _rank_groups(scores: Array, sample: Sample) -> Array:
    """Return each row's group. The groups have about equally many events; ties stay together."""
    _, rank = np.unique(scores, return_inverse=True)
    events_by_rank = np.bincount(rank, sample.weight * sample.event)
    n_events = events_by_rank.sum()
    n_groups = np.clip(n_events // _EVENTS_PER_GROUP, _MIN_GROUPS, _MAX_GROUPS)
    share_of_events_below = (np.cumsum(events_by_rank) - events_by_rank / 2) / n_events
    group_by_rank = np.floor(share_of_events_below * n_groups + _GROUP_EDGE_MARGIN)
    return np.minimum(group_by_rank, n_groups - 1)[rank]


def _survivors_in_group(group: Sample, scores: Array, times: Array) -> Array:
    """Return how many subjects each row stands for who outlive each time, under its group's fit.

    The result has the shape (n_rows, n_times), and does not include the rows' weights.
    """
    if not group.event.any():
        return np.ones((len(group), len(times)))
    score_column = scores[:, None]
    whitening = Whitening.fit(score_column, group.weight)
    rows = replace(group, X=whitening.transform(score_column))
    if not _has_hidden_status(rows, times):
        return (rows.right[:, None] > times).astype(float)
    return expected_survivors(_fit_reference(rows), rows, times)


def _has_hidden_status(rows: Sample, times: Array) -> bool:
    """Return whether one of the times lies inside some row's interval, or before its entry."""
    is_inside_interval = (rows.left[:, None] < times) & (times < rows.right[:, None])
    return bool(is_inside_interval.any() or rows.entry.max() > times.min())


def _fit_reference(rows: Sample) -> ConditionalCurves:
    """Return the curves of a Bernstein fit with proportional hazards and a Weibull pilot."""
    n_events = rows.weight @ rows.event
    degree = min(round(np.cbrt(n_events)), _MAX_DEGREE)
    pilot_fitter = ParametricFitter(PH, Weibull(), _STOPPING)
    fitter = BernsteinFitter(pilot_fitter, [degree])
    return fitter(rows.compacted()).conditional(rows)


def late_entry_discount(sample: Sample, start: float) -> Array | float:
    """Return the factor by which each row's weight is reduced for entering after `start`.

    The later the entry, the fewer subjects of high risk are left to stand for those who never
    entered. The factor is the chance that such a subject lasts from `start` to the row's entry,
    with a hazard that is a fixed multiple of Turnbull's estimate for the whole sample.
    """
    if sample.entry.max() <= start:
        return 1.0
    steps = fit_turnbull(pool_early_entries(sample)).steps
    times = np.append(start, sample.entry)
    cumulative_hazard = np.minimum(steps.cumulative_hazard(times), _MAX_CUMULATIVE_HAZARD)
    hazard_before_entry = np.maximum(cumulative_hazard[1:] - cumulative_hazard[0], 0.0)
    return np.exp(-_HIGH_RISK_HAZARD_RATIO * hazard_before_entry)
