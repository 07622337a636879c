"""The start of a step curve under late entry, where few subjects are at risk.

If one of the first few entrants has its event in its first interval, the NPMLE puts a large drop
just before the next entry, where nobody else feels it. More data do not cure that, as there are
always a first few.
"""

from dataclasses import replace

import numpy as np

from ..._core.sample import Sample
from ..._core.solvers.chain import covering_sums
from ..._typing import Array
from .innermost import Innermost
from .problem import StepProblem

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
    return _end_of_thin_fall(problem.sample, problem.everywhere, problem.every_jump(jumps))


def turnbull_trusted_from(sample: Sample) -> float:
    """The same for these rows' curve without features. Exact times need no fit for it."""
    if np.ptp(sample.entry) == 0:
        return float(sample.entry[0])
    if (sample.event & ~sample.pointlike).any():
        problem = StepProblem(pool_early_entries(replace(sample, X=sample.X[:, :0])), "ph")
        return trusted_from(problem, problem.fit().jumps)
    places = Innermost.of(sample)
    events = np.bincount(places.low, sample.weight * sample.event, len(places) + 1)[:-1]
    survivors = covering_sums(places.entered, places.low, sample.weight, len(places))
    return _end_of_thin_fall(sample, places, np.log1p(events / np.maximum(survivors, 1e-17)))


def curve_start(sample: Sample, trusted: float) -> tuple[float, str]:
    """The time from which predicted curves count, and what to say of a fall that ends then.

    If most subjects enter after the fall, the curve is theirs and starts there.
    """
    start = float(sample.entry.min())
    if trusted <= start:
        return start, ""
    fall = f"falls steeply up to time {trusted:g}, while few subjects"
    if sample.weight @ (sample.entry >= trusted) <= sample.weight.sum() / 2:
        return start, f"The curve {fall} are at risk. It says little of those who enter later."
    return trusted, (
        f"The estimate {fall} have entered. So predicted curves are for those who reach that time "
        "(start_time_)."
    )


def _end_of_thin_fall(sample: Sample, places: Innermost, jumps: Array) -> float:
    start = float(sample.entry.min())
    survivors = covering_sums(places.entered, places.low, sample.weight, len(places))
    thin = survivors < min(_THIN_SURVIVORS, survivors.max() / 4)
    thin[survivors.argmax() :] = False
    jumps = np.where(places.right > start, jumps, 0.0)
    # A fall to zero hides every later entrant, which matters until the curve is nearly down.
    deserted = (survivors < 1e-9 * survivors.max()) & (np.arange(len(places)) < places.low.max())
    thin |= deserted & (np.append(0.0, np.cumsum(jumps[:-1])) < _NEARLY_DOWN)
    thin &= jumps > 0
    return float(places.right[thin][-1]) if jumps[thin].sum() > _THIN_HAZARD else start
