"""The start of a step curve under late entry, where few subjects are at risk.

If one of the first few entrants has its event in its first interval, the NPMLE puts a large drop
just before the next entry, where nobody else feels it. More data do not cure that, as there are
always a first few.
"""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..solvers.chain import covering_sums
from ..target import Sample
from .step import StepProblem

_FEWEST_SUBJECTS = 30
# The start of a curve is unreliable if it gathers this much hazard among so few survivors.
_THIN_HAZARD = 0.3
_THIN_SURVIVORS = 10
_NEARLY_DOWN = -np.log(0.1)


def early_entrants(sample: Sample) -> float:
    """How many count as the first few. The error that they leave is of the NPMLE's own order."""
    total = sample.weight.sum()
    return total ** (2 / 3) if total >= _FEWEST_SUBJECTS else 0.0


def pool_early_entries(sample: Sample) -> Sample:
    """Move each early entry back to the last right end, so that no drop can hide before it.

    This changes nothing for exact and right-censored times.
    """
    start = sample.entry.min()
    if sample.weight[sample.entry == start].sum() >= early_entrants(sample):
        return sample
    share = early_entrants(sample) / sample.weight.sum()
    settled = np.quantile(sample.entry, share, weights=sample.weight, method="inverted_cdf")
    ends = np.sort(np.append(sample.right[sample.right <= settled], start))
    pooled = ends[np.searchsorted(ends, sample.entry, side="right") - 1]
    return replace(sample, entry=np.where(sample.entry <= settled, pooled, sample.entry))


def trusted_from(problem: StepProblem, jumps: Array) -> float:
    """The end of a steep fall that rests on few survivors, or else the earliest entry."""
    places, sample = problem.everywhere, problem.sample
    start, jumps = float(sample.entry.min()), problem.every_jump(jumps)
    survivors = covering_sums(places.entered, places.low, sample.weight, len(places))
    thin = survivors < min(_THIN_SURVIVORS, survivors.max() / 4)
    thin[survivors.argmax() :] = False
    jumps = np.where(places.right > start, jumps, 0.0)
    # A fall to zero hides every later entrant, which matters until the curve is nearly down.
    deserted = (survivors < 1e-9 * survivors.max()) & (np.arange(len(places)) < places.low.max())
    thin |= deserted & (np.append(0.0, np.cumsum(jumps[:-1])) < _NEARLY_DOWN)
    thin &= jumps > 0
    return float(places.right[thin][-1]) if jumps[thin].sum() > _THIN_HAZARD else start
