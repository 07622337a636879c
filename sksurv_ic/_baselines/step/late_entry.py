"""The start of a step curve under late entry, where few subjects are at risk.

If one of the first few entrants has its event in its first interval, the NPMLE puts a large drop
just before the next entry, where nobody else feels it. More data do not cure that, as there are
always a first few. There are two remedies.

- `pool_early_entries` moves the first n^(2/3) entries back, so that more subjects feel such a drop.
- If the curve still has a *thin fall*, which is a steep fall that rests on few survivors,
  `trusted_from` finds its end, and `curve_start` decides whether predicted curves start there.
"""

from dataclasses import replace

import numpy as np

from ..._data.sample import Sample
from ..._typing import Array
from ..._utils.groups import weighted_quantile
from .innermost import InnermostIntervals
from .problem import StepFit, fit_turnbull

# In a smaller sample the early entrants would be a third of all, so none are pooled.
_MIN_SUBJECTS_TO_POOL = 30
# A jump is thin if it has fewer survivors than this, and under a quarter of the most at any time.
_FEW_SURVIVORS = 10
# The start of a curve is unreliable if its thin jumps add up to more cumulative hazard than this.
_MAX_THIN_HAZARD = 0.3
# Past this cumulative hazard only a tenth is left, and a fall to zero is the curve's ordinary end.
_HAZARD_NEAR_END = -np.log(0.1)


def n_early_entrants(sample: Sample) -> float:
    """Return how many subjects count as early entrants.

    With n^(2/3) of them, the error that they leave is of the NPMLE's own order, n^(-1/3).
    """
    n_subjects = sample.first_periods().weight.sum()
    return n_subjects ** (2 / 3) if n_subjects >= _MIN_SUBJECTS_TO_POOL else 0.0


def pool_early_entries(sample: Sample) -> Sample:
    """Move each early entry back to the last right end before it, so that no drop can hide there.

    This changes no fit to exact and right-censored times. The very same object comes back if
    enough subjects enter at the start, or if the sample is not to be adjusted.
    """
    start = sample.entry.min()
    n_early = n_early_entrants(sample)
    entrants = sample.first_periods()
    if not sample.adjust or entrants.weight[entrants.entry == start].sum() >= n_early:
        return sample
    early_share = n_early / entrants.weight.sum()
    last_early_entry = weighted_quantile(entrants.entry, early_share, entrants.weight)
    targets = np.sort(np.append(sample.right[sample.right <= last_early_entry], start))
    moved_entry = targets[np.searchsorted(targets, sample.entry, side="right") - 1]
    is_early = sample.entry <= last_early_entry
    return replace(sample, entry=np.where(is_early, moved_entry, sample.entry))


def trusted_from(fit: StepFit) -> float:
    """Return the end of a fit's thin fall, or the earliest entry if it has none."""
    return _end_of_thin_fall(fit.problem.sample, fit.problem.everywhere, fit.every_jump)


def turnbull_trusted_from(sample: Sample) -> float:
    """Return `trusted_from` for the curve of these rows without their features."""
    if np.ptp(sample.entry) == 0:
        return float(sample.entry[0])
    if (sample.event & ~sample.pointlike).any():
        return trusted_from(fit_turnbull(pool_early_entries(sample)))
    # On exact times the curve is Kaplan and Meier's, which needs no search.
    intervals = InnermostIntervals.of(sample)
    events = np.bincount(intervals.low, sample.weight * sample.event, len(intervals) + 1)[:-1]
    survivors = intervals.survivors(sample.weight)
    jumps = np.log1p(events / np.maximum(survivors, 1e-17))
    return _end_of_thin_fall(sample, intervals, jumps)


def curve_start(sample: Sample, trusted: float) -> tuple[float, str]:
    """Return the time from which predicted curves count, and a caveat that may be empty.

    `trusted` is the result of `trusted_from`. If most subjects enter after a thin fall, the curve
    is theirs and starts at its end. Otherwise it starts at the earliest entry.
    """
    earliest_entry = float(sample.entry.min())
    if trusted <= earliest_entry or not sample.adjust:
        return earliest_entry, ""
    entrants = sample.first_periods()
    n_later_entrants = entrants.weight @ (entrants.entry >= trusted)
    if n_later_entrants <= entrants.weight.sum() / 2:
        return earliest_entry, (
            f"The curve falls steeply up to time {trusted:g}, while few subjects are at risk. It "
            "says little of those who enter later."
        )
    return trusted, (
        f"The estimate falls steeply up to time {trusted:g}, while few subjects have entered. So "
        "predicted curves are for those who reach that time (start_time_)."
    )


def _end_of_thin_fall(sample: Sample, intervals: InnermostIntervals, jumps: Array) -> float:
    """Return the time of the last thin jump if they add up to much, or else the earliest entry.

    `jumps` has a value for each of the `intervals`.
    """
    earliest_entry = float(sample.entry.min())
    if earliest_entry == sample.first_periods().entry.max():
        return earliest_entry
    jumps = np.where(intervals.right > earliest_entry, jumps, 0.0)
    survivors = intervals.survivors(sample.weight)
    is_thin = survivors < min(_FEW_SURVIVORS, survivors.max() / 4)
    # After its peak the risk set thins out as in any study.
    is_thin[survivors.argmax() :] = False

    # A fall to zero hides every later entrant, which matters until the curve is nearly down.
    has_no_survivors = survivors < 1e-9 * survivors.max()
    has_later_rows = np.arange(len(intervals)) < intervals.low.max()
    hazard_before = np.append(0.0, np.cumsum(jumps[:-1]))
    is_thin |= has_no_survivors & has_later_rows & (hazard_before < _HAZARD_NEAR_END)

    is_thin &= jumps > 0
    if jumps[is_thin].sum() > _MAX_THIN_HAZARD:
        return float(intervals.right[is_thin][-1])
    return earliest_entry
