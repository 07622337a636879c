"""Confidence bounds on quantities that derive from a survival curve.

- A restricted mean is the area under the curve up to a horizon. As a share of the horizon it lies
  in [0, 1], so it gets Wilson's bounds, with a standard error by the delta method.
- A hazard gets the delta method's bounds on the log scale.
- A quantile's bounds are the times at which the curve's own bounds reach the quantile's level. This
  is Brookmeyer and Crowley's method. Bounds on a curve can be costly, so the searches here read
  them at as few times as they can.

Throughout, `curves` are an estimator's fitted curves, `intervals` describe their sampling error,
and X has the shape (rows, features). A quantile's *share* is the share of subjects who have had the
event by then, so that 0.5 gives the median.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._curves.conditional import ConditionalCurves
from .._curves.grids import N_GRID_TIMES
from .._curves.restricted_mean import RestrictedMean
from .._typing import Array
from .._utils.groups import spread_indices
from .._utils.slices import in_slices
from .bounds import wilson_bounds
from .intervals import CurveIntervals, DeltaMethodPerturbations

# A parametric curve has no last visit, and is followed to these multiples of the last training
# time: in quarters of a doubling at first, and then in doublings.
_EXTRAPOLATION_MULTIPLES = 2.0 ** np.append(np.arange(1, 12) / 4, np.arange(3, 21))

# A curve from a landmark can fall before the next training time, so it is also read at these
# multiples of the landmark.
_LANDMARK_MULTIPLES = 1 + 2.0 ** (np.arange(-24, 1) / 2)

# At this log cumulative hazard, the survival is 1 to all digits.
_LOWEST_LOG_HAZARD = -40.0

# At this log cumulative hazard, the survival is 0 to all digits.
_HIGHEST_LOG_HAZARD = 7.0

# A hazard's upper bound is at most this many times as far from the hazard as Wald's bound.
_MAX_RATIO_TO_WALD = 5.0

# A bound within this relative distance of a quantile's level has reached it, despite round-off.
_LEVEL_TOLERANCE = 1e-10

# A function that takes an index of some rows and a flat array of times. It returns the lower and
# the upper bounds on those rows' survival, each of shape (chosen rows, times).
type SurvivalBounds = Callable[[Array | slice, Array], tuple[Array, Array]]


def mean_bounds(
    intervals: CurveIntervals,
    curves: ConditionalCurves,
    X: Array,
    exact: RestrictedMean,
    rough: RestrictedMean,
    level: float,
) -> tuple[Array, Array]:
    """Return bounds on each row's restricted mean, as shares of the horizon, of shape (rows, 1).

    `exact` and `rough` integrate up to the same horizon. The first gives the estimate. The second
    uses fewer times, which is enough for a standard error. Besides the sampling error, the bounds
    allow for the area that the visits leave undetermined. The area before a landmark is certain, so
    the shares are then those of the time from the landmark to the horizon.
    """
    horizon = exact.weights.sum()
    landmark = curves.landmark
    length = horizon - landmark
    bounds = np.empty((2, len(X), 1))
    for rows, group_intervals, group_curves, group_X in intervals.groups(curves, X):
        central_curves, standard_errors = group_intervals.error_of_area(
            group_curves, group_X, rough
        )
        estimate = (exact(group_curves, group_X) - landmark) / length
        if central_curves is group_curves.curves:
            centre = estimate
        else:
            central_area = exact(replace(group_curves, curves=central_curves), group_X)
            centre = (central_area - landmark) / length

        deviations = standard_errors[..., None] / length
        lower, upper = wilson_bounds(
            np.clip(centre, 0.0, 1.0), deviations, rough.times, level, band=False
        )
        unrefuted = group_intervals.unrefuted_loss(group_curves, group_X, horizon, rough, level)
        lower = np.minimum(lower, estimate - unrefuted / length)
        upper = np.maximum(upper, estimate)

        open_below, open_above = group_intervals.undetermined_areas(
            group_curves, group_X, horizon, exact, landmark + length * estimate
        )
        bounds[0, rows] = lower - open_below / length
        bounds[1, rows] = upper + open_above / length
    return np.clip(bounds[0], 0.0, 1.0), np.clip(bounds[1], 0.0, 1.0)


def last_assured_times(
    intervals: CurveIntervals,
    curves: ConditionalCurves,
    X: Array,
    seen: Array,
    critical: Array,
    horizon: float,
) -> Array:
    """Return the last time, up to the horizon, at which each row's curve is surely above zero.

    An area's standard error grows no faster than the curve's own, so the lower bound of a
    restricted mean rises with the horizon up to that time. Later it could fall, though no area is
    ever lost, so the caller holds it level from there on.

    The time comes from a grid that does not depend on the horizon, and that ends at the last
    visit. It is 0 if there is no such time. `seen` holds the sorted training times, and `critical`
    each row's critical value.
    """
    grid = np.append(
        seen[spread_indices(len(seen), N_GRID_TIMES)], seen[-1] * _EXTRAPOLATION_MULTIPLES
    )
    if curves.landmark:
        grid = np.append(grid, curves.landmark * _LANDMARK_MULTIPLES)
    assured_times = np.full(len(X), horizon)
    for rows, group_intervals, group_curves, group_X in intervals.groups(curves, X):
        positions = np.arange(len(X))[rows]
        times = np.unique(np.minimum(grid, group_intervals.last_visit))
        perturbations = group_intervals.perturbations(group_curves, times)
        is_above_zero = partial(_is_above_zero, perturbations, group_curves)

        if horizon <= times[-1]:
            # For most rows, one look at the first time from the horizon on settles it.
            next_time = times[times >= horizon][:1]
            in_doubt = ~is_above_zero(group_X, next_time, critical[positions])[:, 0]
            positions = positions[in_doubt]
            group_X = group_X[in_doubt]
        if len(positions):
            is_assured = is_above_zero(group_X, times, critical[positions])
            last_times = np.where(is_assured, times, 0.0).max(axis=1)
            assured_times[positions] = np.minimum(last_times, horizon)
    return assured_times


def _is_above_zero(
    perturbations: DeltaMethodPerturbations,
    curves: ConditionalCurves,
    X: Array,
    times: Array,
    critical: Array,
) -> Array:
    """Return whether Wald's lower bound on the survival is positive, with shape (rows, times)."""

    def survival(version: ConditionalCurves, features: Array) -> Array:
        """Return the survival at the times, under the fitted or a perturbed version."""
        return version.survival(features, times[None])

    _, standard_errors = perturbations.errors(curves, survival, X)
    margins = critical[:, None] * standard_errors
    estimate = in_slices(partial(survival, perturbations.given(curves)), X, len(times))
    # Far in the tail, the squares behind a standard error underflow to zero.
    return estimate > margins + 1e-100


def hazard_bounds(
    intervals: CurveIntervals, curves: ConditionalCurves, X: Array, times: Array, critical: Array
) -> tuple[Array, Array]:
    """Return pointwise bounds on the hazard, each of shape (rows, times).

    They are Wald's bounds on the log scale, at each row's `critical` value, widened to hold the
    estimate. Outside the visits, or where the critical value is NaN, they are 0 and inf.
    """

    def hazard(version: ConditionalCurves, features: Array) -> Array:
        """Return the hazard at the times, under the fitted or a perturbed version."""
        return version.hazard(features, times[None])

    bounds = np.empty((2, len(X), len(times)))
    for rows, group_intervals, group_curves, group_X in intervals.groups(curves, X):
        perturbations = group_intervals.perturbations(group_curves, times)
        centre = hazard(perturbations.given(group_curves), group_X)
        estimate = hazard(group_curves, group_X)
        _, standard_errors = perturbations.errors(group_curves, hazard, group_X)
        margin = critical[rows, None] * standard_errors
        with np.errstate(all="ignore"):
            factor = np.exp(np.where(margin == 0, 0.0, margin / centre))
            lower = centre / factor
            upper = np.fmin(centre * factor, centre + _MAX_RATIO_TO_WALD * margin)

        is_outside_visits = group_intervals.unseen(times) & group_curves.is_estimated_at(times)
        is_unknown = np.isnan(margin) | is_outside_visits
        bounds[0, rows] = np.where(is_unknown, 0.0, np.minimum(lower, estimate))
        bounds[1, rows] = np.where(is_unknown, np.inf, np.maximum(upper, estimate))
    return bounds[0], bounds[1]


@np.errstate(divide="ignore")
def quantile_bounds(
    bounds_at: SurvivalBounds,
    grid: Array,
    start: float,
    shares: Array,
    estimate: Array,
    origin: float = 0.0,
) -> tuple[Array, Array]:
    """Return bounds on quantiles, from bounds on the curves that are interpolated over a grid.

    The interpolation is linear in the log of the time since `origin` and the log cumulative hazard.

    Parameters
    ----------
    bounds_at : callable
        It gives the bounds on the survival of some rows at some times.
    grid : ndarray of shape (times,)
        The sorted times at which those bounds may be read.
    start : float
        The time at which the curves begin. It is the result for a bound that has reached its level
        before the grid begins.
    shares : ndarray of shape (shares,)
        The quantiles' shares.
    estimate : ndarray of shape (rows, shares)
        The estimated quantiles, around which the search begins.
    origin : float, default=0.0
        Any landmark, from which the cumulative hazard grows about as a power of the time.

    Returns
    -------
    lower, upper : ndarray of shape (rows, shares)
        The bounds. They are inf where the curve's bound never reaches the level.
    """
    targets = np.log(-np.log1p(-shares) * (1 - _LEVEL_TOLERANCE))
    times, log_hazards = _read_around_crossings(bounds_at, grid, targets, estimate)
    lower_reached, upper_reached = log_hazards[:, :, None] >= targets[:, None]
    # A pointwise bound can rise again. The lower bound counts from when it stays past the level.
    lower_reached = np.logical_and.accumulate(lower_reached[..., ::-1], axis=2)[..., ::-1]

    log_times = np.log(times - origin)
    lower = _crossing_times(log_times, log_hazards[0], lower_reached, targets, start - origin)
    upper = _crossing_times(log_times, log_hazards[1], upper_reached, targets, start - origin)
    return origin + lower, origin + upper


def _read_around_crossings(
    bounds_at: SurvivalBounds, grid: Array, targets: Array, estimate: Array
) -> tuple[Array, Array]:
    """Read the curves' bounds in a window of the grid that holds their crossings of the targets.

    The window begins around the estimated quantiles. It grows in steps that double, and each step
    reads only the rows that still need it. The `targets` are log cumulative hazards.

    Return the window's times, and the log cumulative hazards of the lower and the upper bound on
    the survival, with the shape (2, rows, times).
    """

    def log_hazards_at(rows: Array | slice, times: Array) -> Array:
        """Return both bounds as finite log cumulative hazards, of shape (2, chosen rows, times)."""
        survival = np.minimum(bounds_at(rows, times), 1.0)
        return np.clip(np.log(-np.log(survival)), _LOWEST_LOG_HAZARD, _HIGHEST_LOG_HAZARD)

    positions = np.searchsorted(grid, estimate)
    first = max(int(positions.min(initial=len(grid))) - 2, 0)
    end = max(int(positions.max(initial=0)) + 1, first + 2)
    log_hazards = log_hazards_at(slice(None), grid[first:end])
    step = 1
    while True:
        # These have the shape (rows, shares, times).
        lower_reached, upper_reached = log_hazards[:, :, None] >= targets[:, None]
        needs_earlier = lower_reached.all(axis=2).any(axis=1) & (first > 0)
        needs_later = ~upper_reached.any(axis=2).all(axis=1) & (end < len(grid))
        unfinished = needs_earlier | needs_later
        if not unfinished.any():
            return grid[first:end], log_hazards

        earlier_times = grid[:first][-step:] if needs_earlier.any() else grid[:0]
        later_times = grid[end:][:step] if needs_later.any() else grid[:0]
        n_earlier = len(earlier_times)
        n_later = len(later_times)
        # The finished rows get a survival of 1 before the window and 0 after it.
        padding = np.repeat([_LOWEST_LOG_HAZARD, _HIGHEST_LOG_HAZARD], [n_earlier, n_later])
        added = np.tile(padding, (2, len(unfinished), 1))
        added[:, unfinished] = log_hazards_at(unfinished, np.append(earlier_times, later_times))
        before, after = np.split(added, [n_earlier], axis=2)
        log_hazards = np.concatenate([before, log_hazards, after], axis=2)
        first -= n_earlier
        end += n_later
        step *= 2


def _crossing_times(
    log_times: Array, log_hazards: Array, reached: Array, targets: Array, start: float
) -> Array:
    """Interpolate the time at which each row's log cumulative hazard reaches each target.

    `log_hazards` has the shape (rows, times), and the mask `reached` (rows, targets, times). The
    crossing lies just before the first time in that mask. It is `start` if that is the very first
    time, and inf if there is none.
    """
    after = np.maximum(reached.argmax(axis=2), 1)
    before = after - 1
    value_before = np.take_along_axis(log_hazards, before, axis=1)
    value_after = np.take_along_axis(log_hazards, after, axis=1)
    finite_targets = np.clip(targets, _LOWEST_LOG_HAZARD, _HIGHEST_LOG_HAZARD)
    rise = np.maximum(value_after - value_before, 1e-300)
    fraction = np.clip((finite_targets - value_before) / rise, 0, 1)
    times = np.exp(log_times[before] + fraction * np.diff(log_times)[before])
    times = np.where(reached.any(axis=2), times, np.inf)
    return np.where(reached[..., 0], start, times)


def quantile_bounds_at_jumps(
    bounds_at: SurvivalBounds, jumps: Array, shares: Array, n_rows: int, stride: int
) -> tuple[Array, Array]:
    """Return bounds on the quantiles of step curves, which lie at the times of their jumps.

    Parameters
    ----------
    bounds_at : callable
        It gives the bounds on the survival of some rows at some times.
    jumps : ndarray of shape (jumps,)
        The sorted times at which the curves can drop.
    shares : ndarray of shape (shares,)
        The quantiles' shares.
    n_rows : int
        The number of rows that `bounds_at` serves.
    stride : int
        Bisection narrows each crossing down to this many jumps, among which it is interpolated.
        With 1 the result is exact.

    Returns
    -------
    lower, upper : ndarray of shape (rows, shares)
        The first jump at which each bound on the curve reaches each level, or inf if there is none.
    """
    shape = (2, n_rows, len(shares))
    targets = (1 - shares) * (1 + _LEVEL_TOLERANCE)
    # Each crossing has a bracket. The bound is above its target at the jump with the index
    # `before`, and has reached it at the jump with the index `after`.
    before = np.full(shape, -1)
    after = np.full(shape, len(jumps))
    bound_before = np.ones(shape)
    bound_after = np.zeros(shape)
    while True:
        # Whether a bound reaches its target at all is always settled exactly.
        widest_bracket = np.where(after < len(jumps), stride, 1)
        is_open = after - before > widest_bracket
        if not is_open.any():
            break
        middle = (before + after) // 2
        for jump in np.unique(middle[is_open]):
            splits_here = is_open & (middle == jump)
            rows = np.flatnonzero(splits_here.any(axis=(0, 2)))
            bounds = np.zeros(shape)
            bounds[:, rows] = bounds_at(rows, jumps[[jump]])
            is_reached = splits_here & (bounds <= targets)
            is_ahead = splits_here & ~is_reached
            after[is_reached] = jump
            bound_after[is_reached] = bounds[is_reached]
            before[is_ahead] = jump
            bound_before[is_ahead] = bounds[is_ahead]

    fraction = (bound_before - targets) / np.maximum(bound_before - bound_after, 1e-300)
    bracket_width = after - before
    offset = np.clip(np.ceil(fraction * bracket_width), 1, bracket_width).astype(int)
    lower, upper = np.append(jumps, np.inf)[before + offset]
    return lower, upper
