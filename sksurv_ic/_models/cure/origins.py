"""Estimate when the origins of doubly censored rows fell, and draw from that."""

from dataclasses import replace

import numpy as np

from ..._baselines.step.curves import drops
from ..._baselines.step.problem import fit_turnbull
from ..._core.origins import OriginDistribution
from ..._core.sample import Sample

# A row with a count draws up to this many origins, which then share its weight.
_MOST_COPIES = 50


def estimate_origins(sample: Sample) -> OriginDistribution | None:
    """Turnbull's estimate from the origin windows, or None if all origins are known."""
    if sample.windows is None:
        return None
    start, end, _, right = sample.windows.T
    # Ranks from 1, since an origin may well be at time 0.
    times, rank = np.unique([start, np.minimum(end, right)], return_inverse=True)
    left, right = rank.reshape(2, -1) + 1.0
    steps = fit_turnbull(Sample(sample.X, left, right, 0 * left, sample.weight, sample.row)).steps
    mass = drops(steps.jumps)
    left, right = (times[side.astype(int) - 1][mass > 1e-13] for side in (steps.left, steps.right))
    return OriginDistribution(left, right, mass[mass > 1e-13])


def impute_origins(sample: Sample, origins: OriginDistribution, rng: np.random.Generator) -> Sample:
    """An ordinary sample, with each subject's origin drawn within its window."""
    copies = np.minimum(np.ceil(sample.weight), _MOST_COPIES).astype(int)
    rows = np.repeat(np.arange(len(copies)), copies)
    sample = replace(sample, weight=sample.weight / copies).take(rows)
    assert sample.windows is not None
    segments = origins.segments(sample.windows)
    # Of exponential times with the masses as rates, the first is a draw by mass.
    order = np.lexsort([rng.exponential(size=len(segments.row)) / segments.mass, segments.row])
    drawn = order[np.unique(segments.row[order], return_index=True)[1]]
    origin = rng.uniform(segments.low[drawn], segments.high[drawn])
    left, right = sample.windows[:, 2:].T - origin
    sample = replace(sample, left=np.maximum(left, 0.0), right=right, windows=None)
    return sample.take(sample.event | (left > 0))
