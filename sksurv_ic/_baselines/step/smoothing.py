"""Smooth a step baseline, so that new rows get a probability and new times a density.

Each jump is spread over the time that lies nearer to it than to its neighbours. That alone loses
0.43 per new exact time at any sample size, so neighbours share one hazard unless they differ by
more than chance.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._typing import Array
from .curves import SplineHazard, Steps
from .problem import CERTAIN_JUMP, StepFit, expected_counts

# The log-likelihood that a further edge must gain.
_WORTH_AN_EDGE = 5.0
# Whole numbers of events tie around the exact half, and round-off would choose between them.
_JUST_UNDER_HALF = 0.5 - 1e-6


def smooth_baseline(fit: StepFit) -> Callable[[], SplineHazard]:
    """What makes it. That holds no rows, only the jumps."""
    problem, sample, jumps = fit.problem, fit.problem.sample, fit.every_jump
    start = float(sample.entry.min())
    seen = problem.everywhere.right > start
    before = float(np.minimum(jumps[~seen], CERTAIN_JUMP).sum())
    kept = seen & (jumps > 0)
    if not kept.any():
        span = max(sample.left.max() - start, start)
        rate = 0.5 / (span * sample.weight.sum())
        return partial(SplineHazard, np.array([start, start + span]), np.array([rate]), before)
    places, jumps = problem.everywhere.keeping(kept), jumps[kept]
    events, at_risk = expected_counts(places, sample.weight, np.minimum(jumps, 5.0))
    at_risk = np.maximum(at_risk, sample.weight.min())
    # Where the curve drops to zero, leave half a subject.
    jumps = np.where(jumps < CERTAIN_JUMP / 4, jumps, np.log1p(2 * at_risk))
    # Under proportional odds with late entry, a jump may lie in no event's interval.
    events = np.where(events > 1e-6 * sample.weight.min(), events, at_risk * jumps)
    steps = Steps(places.left, places.right, jumps).over_cells(sample)
    return partial(smooth_jumps, steps, events, start, sample.left.max(), before)


def smooth_jumps(
    steps: Steps, events: Array, start: float, last: float, before: float = 0.0
) -> SplineHazard:
    """From finite jumps after `start`, the events at each, and the last time at risk."""
    last = max(steps.right[-1], last, start * (1 + 1e-6))
    edges = np.concatenate([[start], steps.right[:-1] / 2 + steps.left[1:] / 2, [last]])
    exposure = events / steps.jumps * np.maximum(np.diff(edges), np.spacing(edges[1:]))
    firsts = _split_where_rates_differ(events, exposure)
    firsts = firsts[np.diff(np.append(edges[firsts], last)) > 1e-12 * (last - start)]
    firsts[0] = 0
    rates = np.add.reduceat(events, firsts) / np.add.reduceat(exposure, firsts)
    return SplineHazard(np.append(edges[firsts], last), rates, before)


def _split_where_rates_differ(events: Array, exposure: Array) -> Array:
    """The first cell of each piece, by halving every piece whose Poisson rate is not constant."""

    def fitted(events: Array, exposure: Array) -> Array:
        events, exposure = np.cumsum(events), np.cumsum(exposure)
        return events * np.log(events / exposure)

    firsts, pending = [], [(0, len(events))]
    while pending:
        first, end = pending.pop()
        head = fitted(events[first:end], exposure[first:end])
        tail = fitted(events[first:end][::-1], exposure[first:end][::-1])[::-1]
        gain = head[:-1] + tail[1:] - head[-1]
        if gain.max(initial=0.0) > _WORTH_AN_EDGE:
            # Not at the best place, which would make chance clusters into pieces.
            before = np.cumsum(events[first:end])
            cut = first + 1 + int(np.abs(before[:-1] - before[-1] * _JUST_UNDER_HALF).argmin())
            pending += [(cut, end), (first, cut)]
        else:
            firsts.append(first)
    return np.array(firsts)
