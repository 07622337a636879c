"""Widen a smooth curve's interval to include the NPMLE's, where visits may hide a sharp change.

A smooth curve's own interval rests on the assumption that the truth is smooth between the visits.
The NPMLE's does not, but it is far wider, so it is used only where that assumption is in doubt:

- the data are like current-status data, and the fit shows signs of a burst of events; or
- the curve loses a large share between two neighbouring visits.

Both are judged on the curve at the mean of the features. `visits` defines a stretch and a bend.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._curves.conditional import ConditionalCurves
from ..._curves.landmarks import at_landmark
from ..._data.sample import Sample
from ..._inference.intervals import CurveIntervals
from ..._likelihood.curves import Curves, View
from ..._likelihood.effects import PH, PO
from ..._likelihood.model import Model
from ..._likelihood.terms import spread_over_last_visits
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array
from ..._utils.groups import weighted_quantile
from ..._utils.saving import Savable, Withheld
from .npmle import NpmleFitter
from .visits import Visits, bends

# With a smaller share of their events timed from both sides, the data are like current-status data.
_MIN_BRACKETED_SHARE = 0.25
# A bend compares the curve's drops in two neighbouring windows of so many stretches of visits.
_WINDOW_STRETCHES = 1.5
# A window holds at least this share of all the visits, however large the sample.
_MIN_WINDOW_SHARE = 0.001
# It holds at most this share, so that a small sample has several windows.
_MAX_WINDOW_SHARE = 0.12
# The windows slide along a grid with so many points in each.
_POINTS_PER_WINDOW = 4
# A sharper bend marks a burst of events, in simulations of current-status data.
_MAX_SMOOTH_BEND = 0.03
# No curve can be trusted between two neighbouring visits if it loses more than this there.
_MAX_DROP_BETWEEN_VISITS = 0.4
# If the rows' effects differ by no more than this, the NPMLE is fitted without a feature.
_NEGLIGIBLE_EFFECT_RANGE = 1e-3

_WIDENED_NOTE = "Curve intervals include the NPMLE's, since the visits may hide a sharp change."


def widen_to_npmle(
    intervals: CurveIntervals, model: Model, sample: Sample, is_detailed: bool = False
) -> CurveIntervals:
    """Return a smooth model's intervals, widened if the visits may hide a sharp change.

    A model `is_detailed` if the data asked for more parameters than a smooth curve needs, which is
    a sign of a burst too. The result keeps the training rows only if it needs the NPMLE.
    """
    if sample.windows is not None:
        return intervals
    visit_times, _ = sample.visits()
    if not visit_times.size:
        return intervals
    mean_row = np.average(sample.X, axis=0, weights=sample.weight)[None]
    curves = ConditionalCurves(model, sample.entry.min(), sample.cutoffs.max())
    bend, drop = _sharpest_changes(curves, mean_row, Visits.of(sample))
    # The signs of a burst are not used where last visits were estimated. Those subjects had several
    # visits, and the degree of their baseline is high whatever the data show.
    is_current_status = sample.last_visits is None and _is_like_current_status(sample)
    has_burst = is_current_status and (is_detailed or bend > _MAX_SMOOTH_BEND)
    if has_burst or drop > _MAX_DROP_BETWEEN_VISITS:
        return _WidenedIntervals(narrow=intervals, model=model, sample=sample, mean_row=mean_row)
    return intervals


def _is_like_current_status(sample: Sample) -> bool:
    """Return whether few of the events are timed from both sides."""
    is_bracketed = sample.left > sample.entry
    # The weighted sum of these is negative if the bracketed share of the events is too small.
    surplus = np.where(sample.event, is_bracketed - _MIN_BRACKETED_SHARE, 0.0)
    return bool(sample.weight @ surplus < 0)


def _sharpest_changes(curves: ConditionalCurves, row: Array, visits: Visits) -> tuple[float, float]:
    """Return the sharpest bend of one row's curve, and its largest drop between two visits.

    A bend counts times its share of the larger of its two drops, and times the share of the whole
    curve that falls in the steepest window. So a rounded hump has little of one.
    """
    n_visits = visits.n_passed[-1]
    window = np.clip(
        _WINDOW_STRETCHES * visits.stretch,
        _MIN_WINDOW_SHARE * n_visits,
        _MAX_WINDOW_SHARE * n_visits,
    )
    lag = _POINTS_PER_WINDOW
    grid = np.arange(0, n_visits, window / lag)
    times = np.unique(visits.time_of(np.append(grid, n_visits)))
    survival = curves.survival(row, times[None])[0]
    survival_on_grid = np.interp(grid, visits.passed_by(times), survival)

    window_drops = np.maximum(survival_on_grid[:-lag] - survival_on_grid[lag:], 1e-100)
    larger_drops = np.maximum(window_drops[:-lag], window_drops[lag:])
    sharpest_bend = np.max(bends(survival_on_grid, lag) ** 2 / larger_drops)
    steepest_share = window_drops.max() / max(1 - survival[-1], 1e-100)
    # The drop before the first visit is left out, since all intervals are wide there already.
    largest_drop = -np.diff(survival[1:]).min(initial=0.0)
    return float(sharpest_bend * steepest_share), float(largest_drop)


class _ComparisonNpmle(NamedTuple):
    """The NPMLE that a smooth model's intervals are widened to.

    Attributes
    ----------
    curves : Curves
        Its curves.
    intervals : CurveIntervals
        Their likelihood-ratio intervals.
    has_feature : bool
        Whether it takes the smooth model's effect as a feature.
    """

    curves: Curves
    intervals: CurveIntervals
    has_feature: bool


@dataclass(frozen=True)
class _WidenedIntervals(Savable, CurveIntervals):
    """A smooth model's bounds, or the NPMLE's where those are wider.

    The NPMLE is fitted when bounds are first asked for. Its one feature is the smooth model's
    effect at a typical time, so it serves any kind of effect.

    Attributes
    ----------
    narrow : CurveIntervals
        The smooth model's own intervals.
    model : Model
        The smooth model.
    sample : Sample
        The training rows.
    mean_row : ndarray of shape (1, n_features)
        The mean of their features.
    """

    narrow: CurveIntervals
    model: Model
    sample: Sample
    mean_row: Array

    adjustments = (_WIDENED_NOTE,)

    def bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        lower, upper = self.narrow.bounds(curves, X, times, level, band)
        npmle = self._npmle
        npmle_curves = replace(curves, curves=npmle.curves)
        npmle_X = self._npmle_features(self._log_effect(X), has_feature=npmle.has_feature)
        npmle_lower, npmle_upper = npmle.intervals.bounds(npmle_curves, npmle_X, times, level, band)
        return np.minimum(lower, npmle_lower), np.maximum(upper, npmle_upper)

    def groups(
        self, curves: ConditionalCurves, X: Array
    ) -> Iterator[tuple[Array | slice, CurveIntervals, ConditionalCurves, Array]]:
        """Return the groups of the narrow intervals, since only bounds on curves are widened."""
        return self.narrow.groups(curves, X)

    def for_view(self, view: View, curves: ConditionalCurves) -> CurveIntervals:
        narrow_view = self.narrow.for_view(view, curves)
        return _WidenedViewIntervals(narrow=narrow_view, plain_intervals=self, plain_curves=curves)

    def _without_rows(self) -> _WidenedIntervals:
        # This stands in for a Sample, and refuses every use.
        withheld: Any = Withheld("curve intervals where the visits are too sparse")
        return replace(self, sample=withheld)

    @cached_property
    def _npmle(self) -> _ComparisonNpmle:
        """The NPMLE of the training rows."""
        log_effect = self._log_effect(self.sample.features)
        has_feature = bool(np.ptp(log_effect) > _NEGLIGIBLE_EFFECT_RANGE)
        features = self._npmle_features(log_effect, has_feature=has_feature)
        sample = spread_over_last_visits(self.sample.with_features(features))
        effect = PO if self.model.effect == PO else PH
        result = NpmleFitter(effect, StoppingRule(), n_jobs=None)(sample)
        _, intervals = result.uncertainty(sample)
        return _ComparisonNpmle(result.curves, intervals, has_feature)

    def _npmle_features(self, log_effect: Array, *, has_feature: bool) -> Array:
        """Return the NPMLE's X: any column of effects, and the zeros that a frailty needs."""
        features = log_effect if has_feature else log_effect[:, :0]
        if self.sample.frailty:
            return np.column_stack([features, np.zeros(len(features))])
        return features

    def _log_effect(self, X: Array) -> Array:
        """Return the smooth model's effect for each row against the mean row, as a column.

        Under PH and PO that is the linear predictor. Otherwise it is the log ratio of the
        cumulative hazards at the median of the events' right ends.
        """
        if self.model.effect in (PH, PO):
            return self.model.predictor(X - self.mean_row)
        events = self.sample.take(self.sample.event)
        median_time = np.array([[weighted_quantile(events.right, 0.5, events.weight)]])
        hazards = self.model.cumulative_hazard(np.vstack([self.mean_row, X]), median_time)
        log_hazards = np.log(np.clip(hazards, 1e-6, 1e6))
        return log_hazards[1:] - log_hazards[0]


@dataclass(frozen=True)
class _WidenedViewIntervals(CurveIntervals):
    """The bounds on a view of a smooth model, such as its mean over a frailty.

    They are widened by as much on the log-log scale as the plain curve's are at the mean row.

    Attributes
    ----------
    narrow : CurveIntervals
        The view's own intervals.
    plain_intervals : _WidenedIntervals
        The intervals of the model without the view.
    plain_curves : ConditionalCurves
        The curves of the model without the view.
    """

    narrow: CurveIntervals
    plain_intervals: _WidenedIntervals
    plain_curves: ConditionalCurves

    adjustments = (_WIDENED_NOTE,)

    def bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        lower, upper = self.narrow.bounds(curves, X, times, level, band)
        plain = self.plain_intervals
        plain_curves = at_landmark(self.plain_curves, curves.landmark)
        plain_wide = plain.bounds(plain_curves, plain.mean_row, times, level, band)
        plain_narrow = plain.narrow.bounds(plain_curves, plain.mean_row, times, level, band)
        with np.errstate(all="ignore"):
            lower_power, upper_power = np.abs(np.log(plain_wide) / np.log(plain_narrow))
            wide_lower = lower**lower_power
            wide_upper = upper**upper_power
        # Where a plain bound is 0 or 1 the power may be NaN, and the narrow bound then stays.
        return np.fmin(wide_lower, lower), np.fmax(wide_upper, upper)

    def groups(
        self, curves: ConditionalCurves, X: Array
    ) -> Iterator[tuple[Array | slice, CurveIntervals, ConditionalCurves, Array]]:
        """Return the groups of the narrow intervals, since only bounds on curves are widened."""
        return self.narrow.groups(curves, X)

    def for_view(self, view: View, curves: ConditionalCurves) -> CurveIntervals:
        return replace(self, narrow=self.narrow.for_view(view, curves))

    def _without_rows(self) -> CurveIntervals:
        return replace(self, plain_intervals=self.plain_intervals._without_rows())
