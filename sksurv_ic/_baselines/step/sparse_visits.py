"""Take in the NPMLE's interval where a smooth curve bends more sharply than the visits can follow.

Its own interval then shrinks around an assumption. Elsewhere smoothing keeps its gain.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._core.curves import Conditional, Curves, View
from ..._core.effects import PH, PO
from ..._core.intervals import CurveIntervals
from ..._core.model import Model
from ..._core.sample import Sample, weighted_quantile
from ..._core.saving import Savable, Withheld
from ..._core.solvers.newton import Stopping
from ..._typing import Array
from .npmle import NpmleFitter
from .visits import Visits, bends

# Bends are measured over so many stretches of visits, within these shares of all visits.
_STRETCHES, _SHARES = 1.5, (0.001, 0.12)
# With this share of the events timed from both sides, the search finds every bend.
_ENOUGH_BRACKETED = 0.25
# The NPMLE counts for nothing up to the first, and in full from the second on. Such a bend parts
# a burst from a smooth curve best, in simulations of current-status data.
_BENDS = 0.03, 0.05
# The same for the drop between two neighbouring visits.
_GAPS = 0.4, 0.5


def beside_npmle(intervals: CurveIntervals, model: Model[Any], sample: Sample) -> CurveIntervals:
    """The intervals of this model; only if they need the NPMLE do they keep the sample."""
    if sample.windows is not None or not sample.visits()[0].size:
        return intervals
    centre = np.average(sample.X, axis=0, weights=sample.weight)[None]
    share = _doubt(Conditional(model, sample.entry.min(), sample.cutoffs.max()), centre, sample)
    return _BesideNpmle(intervals, model, sample, centre, share) if share else intervals


def _doubt(curves: Conditional, centre: Array, sample: Sample) -> float:
    """From 0 to 1, by how the curve falls against the number of visits that have passed.

    The sharpest bend counts times its share of the larger of its two drops, and times the share of
    the whole curve in the steepest span of visits. So a rounded hump has little of one.
    """
    visits = Visits.of(sample)
    span = np.clip(_STRETCHES * visits.stretch, *np.multiply(_SHARES, visits.passed[-1]))
    grid = np.arange(0, visits.passed[-1], span / 4)
    times = np.unique(visits.at(np.append(grid, visits.passed[-1])))
    survival = curves.survival(centre, times[None])[0]
    level = np.interp(grid, visits.passed_by(times), survival)
    drops = np.maximum(level[:-4] - level[4:], 1e-100)
    bend = np.max(bends(level, 4) ** 2 / np.maximum(drops[:-4], drops[4:]))
    bend *= drops.max() / max(1 - survival[-1], 1e-100)
    bracketed = np.average(sample.left > sample.entry, weights=sample.weight * sample.event)
    bend *= 1 - bracketed / _ENOUGH_BRACKETED
    gap = -np.diff(survival[1:]).min(initial=0.0)  # before the first visit all intervals are wide
    return max(np.interp(bend, _BENDS, (0, 1)), np.interp(gap, _GAPS, (0, 1)))


@dataclass(frozen=True)
class _BesideNpmle(Savable, CurveIntervals):
    """The `inner` bounds, moved by this `share` of the way to any wider ones of the NPMLE.

    Its one feature is the model's effect at a typical time, so it serves any kind of effect.
    """

    inner: CurveIntervals
    model: Model[Any]
    sample: Sample
    centre: Array
    share: float

    def bounds(
        self, curves: Conditional, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        lower, upper = self.inner.bounds(curves, X, times, level, band)
        steps, intervals, n_features = self._npmle
        feature = np.pad(
            self._feature(X)[:, :n_features], [(0, 0), (0, int(bool(self.sample.frailty)))]
        )
        free = intervals.bounds(replace(curves, curves=steps), feature, times, level, band)
        below, above = np.minimum(free[0] - lower, 0.0), np.maximum(free[1] - upper, 0.0)
        return lower + self.share * below, upper + self.share * above

    def groups(self, curves: Conditional, X: Array) -> Any:
        return self.inner.groups(curves, X)

    def through(self, view: View, curves: Conditional) -> CurveIntervals:
        return _AsWideAs(self.inner.through(view, curves), self, curves)

    def _without_rows(self) -> _BesideNpmle:
        withheld: Any = Withheld("curve intervals where the visits are too sparse")
        return replace(self, sample=withheld)

    @cached_property
    def _npmle(self) -> tuple[Curves, CurveIntervals, int]:
        sample, feature = self.sample, self._feature(self.sample.features)
        feature = feature[:, : int(np.ptp(feature) > 1e-3)]
        sample = sample.with_features(np.pad(feature, [(0, 0), (0, int(bool(sample.frailty)))]))
        result = NpmleFitter(PO if self.model.effect == PO else PH, Stopping(), None)(sample)
        return result.curves, result.uncertainty(sample)[1], feature.shape[1]

    def _feature(self, X: Array) -> Array:
        if self.model.effect in (PH, PO):
            return self.model.predictor(X - self.centre)
        events = self.sample.take(self.sample.event)
        time = np.array([[weighted_quantile(events.right, 0.5, events.weight)]])
        hazards = self.model.cumulative_hazard(np.vstack([self.centre, X]), time)
        logs = np.log(np.clip(hazards, 1e-6, 1e6))
        return logs[1:] - logs[0]


@dataclass(frozen=True)
class _AsWideAs(CurveIntervals):
    """The `inner` bounds on a view, widened on the log-log scale as those of the `plain` curves."""

    inner: CurveIntervals
    wide: _BesideNpmle
    plain: Conditional

    def bounds(
        self, curves: Conditional, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        own, how = self.inner.bounds(curves, X, times, level, band), (times, level, band)
        wide, narrow = (
            each.bounds(self.plain, self.wide.centre, *how) for each in (self.wide, self.wide.inner)
        )
        with np.errstate(all="ignore"):
            lower, upper = np.power(own, np.abs(np.log(wide) / np.log(narrow)))
        return np.fmin(lower, own[0]), np.fmax(upper, own[1])

    def groups(self, curves: Conditional, X: Array) -> Any:
        return self.inner.groups(curves, X)

    def through(self, view: View, curves: Conditional) -> CurveIntervals:
        return replace(self, inner=self.inner.through(view, curves))

    def _without_rows(self) -> CurveIntervals:
        return replace(self, wide=self.wide._without_rows())
