"""Count the subjects, the events and those at risk, for tables and for plots.

Under interval censoring, it is not known whether a subject is still at risk inside its interval
(left, right]. We count only those who surely are: at time t, the subjects with

    entry < t <= left,

unless t lies in a gap between their episodes. Those without late entry count at time 0 too. For
exact and right-censored times, this is the denominator of Kaplan-Meier's estimate.

The counts describe the data as they were recorded. A row counts for the number of subjects that it
stands for, whatever its sampling weight. If tests can err, the first positive result is the event.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._typing import Array
from ..target.episodes import Subjects
from .sample import Sample
from .strata import split_strata
from .subjects import one_stratum


@dataclass(frozen=True)
class RiskSet:
    """The size of one group of subjects over time. It holds totals, and no subject's row.

    Attributes
    ----------
    n_subjects, n_events : float
        The number of subjects, and of events.
    last_time : float
        The last time at which any subject was seen.
    change_times : ndarray of shape (n_changes,)
        The sorted times just after which the number at risk changes.
    sizes : ndarray of shape (n_changes + 1,)
        The number at risk up to the first of those times, and then after each.
    """

    n_subjects: float
    n_events: float
    last_time: float
    change_times: Array
    sizes: Array

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """Count the subjects of a sample whose times are as recorded."""
        count = sample.count
        path = sample.path
        # A subject is at risk in one period (since, until] for each of its episodes.
        since = np.maximum(path.start, sample.entry[path.owner])
        since = np.where(since > 0, since, -np.inf)
        until = np.maximum(np.minimum(path.stop, sample.left[path.owner]), since)
        period_count = count[path.owner]

        change_times, position = np.unique(np.append(since, until), return_inverse=True)
        changes = np.bincount(position, np.append(period_count, -period_count))
        # Counts need not be whole, and their round-off must not leave a negative size.
        sizes = np.maximum(np.append(0.0, np.cumsum(changes)), 0.0)
        return cls(
            n_subjects=float(sample.first_periods().count.sum()),
            n_events=float(count @ sample.event),
            last_time=float(sample.unique_times().max(initial=0.0)),
            change_times=change_times,
            sizes=sizes,
        )

    def at_risk(self, times: Array) -> Array:
        """Return the number of subjects who are known to be at risk at each time."""
        return self.sizes[np.searchsorted(self.change_times, times)]


def risk_sets_by_group(
    target: Array, sample_weight: Array | None, group: Array | None
) -> dict[int, RiskSet]:
    """Return the risk set of each group that has a subject, by the group's number.

    `group` holds a number for each row of the checked target. Without it, all are in group 0.
    """
    no_features = np.zeros((len(target), 0))
    sample = Sample.from_target(no_features, target, sample_weight)
    if group is None:
        return {0: RiskSet.of(sample)}
    subjects = Subjects.in_target(target)
    if subjects and not sample.recurrent:
        # This refuses a subject whose episodes are in different groups.
        one_stratum(subjects, group)
    samples = split_strata(replace(sample, stratum=group[sample.row]))
    return {number: RiskSet.of(rows) for number, rows in samples.items()}
