"""Take in the NPMLE's interval where a smooth curve bends more sharply than the visits can follow.

Its own interval then shrinks around an assumption. Elsewhere smoothing keeps its gain.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._core.curves import Conditional, Curves
from ..._core.effects import PH, PO
from ..._core.intervals import CurveIntervals
from ..._core.model import Model
from ..._core.sample import Sample, weighted_quantile
from ..._core.solvers.newton import Stopping
from ..._typing import Array
from .npmle import NpmleFitter
from .visits import Visits

# With this share of the events bracketed, no bend is hidden.
_ENOUGH_BRACKETED = 0.35
# The NPMLE counts for nothing up to the first of these bends, and in full from the second on.
_BENDS = 0.08, 0.125
# A stretch that holds more of the curve than this could hide a bend as large as the excess.
_LARGE_DROP = 0.37


def beside_npmle(intervals: CurveIntervals, model: Model[Any], sample: Sample) -> CurveIntervals:
    """The intervals of this model; only if they need the NPMLE do they keep the sample."""
    if sample.windows is not None or not sample.visits()[0].size:
        return intervals
    centre = np.average(sample.X, axis=0, weights=sample.weight)[None]
    curves = Conditional(model, sample.entry.min(), sample.cutoffs.max())
    share = np.interp(_sharpest_bend(curves, centre, sample), _BENDS, (0, 1))
    return _BesideNpmle(intervals, model, sample, centre, share) if share else intervals


def _sharpest_bend(curves: Conditional, centre: Array, sample: Sample) -> float:
    """The most that the drops over two neighbouring stretches of visits differ.

    That is weighted by its share of the larger, since a steady decay is no bend.
    """
    visits, bends = Visits.of(sample), [0.0]
    size = max(visits.stretch, visits.passed[-1] / 1000)
    # Events that are timed from both sides show the search where the curve bends.
    bracketed = np.average(
        (sample.left > sample.entry)[sample.event], 0, sample.weight[sample.event]
    )
    hidden = max(1 - bracketed / _ENOUGH_BRACKETED, 0.0)
    for shift in (0.5, 1.0):
        edges = np.unique(visits.at(np.arange(shift * size, visits.passed[-1], size)))
        # Up to a first visit that many share, every interval is wide already.
        edges = edges if visits.times[1] in edges else np.append(curves.start, edges)
        drops = -np.diff(curves.survival(centre, edges[None])[0])
        larger = np.maximum(np.maximum(drops[:-1], drops[1:]), 1e-300)
        bends += [*(hidden * np.diff(drops) ** 2 / larger), *(drops - _LARGE_DROP)]
    return max(bends)


@dataclass(frozen=True)
class _BesideNpmle(CurveIntervals):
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
        feature = self._feature(X)[:, :n_features]
        free = intervals.bounds(replace(curves, curves=steps), feature, times, level, band)
        below, above = np.minimum(free[0] - lower, 0.0), np.maximum(free[1] - upper, 0.0)
        return lower + self.share * below, upper + self.share * above

    @cached_property
    def _npmle(self) -> tuple[Curves, CurveIntervals, int]:
        feature = self._feature(self.sample.X)
        sample = replace(self.sample, X=feature[:, : int(np.ptp(feature) > 1e-3)])
        result = NpmleFitter(PO if self.model.effect == PO else PH, Stopping(), None)(sample)
        return result.curves, result.uncertainty(sample)[1], sample.X.shape[1]

    def _feature(self, X: Array) -> Array:
        if self.model.effect in (PH, PO):
            return self.model.predictor(X - self.centre)
        events = self.sample.take(self.sample.event)
        time = np.array([[weighted_quantile(events.right, 0.5, events.weight)]])
        hazards = self.model.cumulative_hazard(np.vstack([self.centre, X]), time)
        logs = np.log(np.clip(hazards, 1e-6, 1e6))
        return logs[1:] - logs[0]
