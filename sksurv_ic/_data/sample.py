"""Hold the subjects that a fit or a score works on.

A `Sample` is the package's internal form of (X, y, sample_weight). Each row says that the event
time T lies in (left, right], and that the subject is in the data only because T lies in
(entry, cutoff]. With S the survival function at the row's features, the log-likelihood is

    sum over rows of  weight * log[(S(left) - S(right)) / (S(entry) - S(cutoff))].

A right-censored row has right = inf. An exact time has left = right, and the density takes the
place of the numerator. Without truncation, entry is 0 and cutoff is inf.

A row's weight is the product of two things. Its *count* is the number of identical subjects that it
stands for. Its *sampling weight* is each subject's weight in a survey design. Sampling weights have
no natural scale, and they call for a sandwich variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._typing import Array
from .._utils.groups import number_rows
from ..target.causes import Causes, cause_codes, causes_of, codes_among
from ..target.episodes import Subjects, used_in_order
from ..target.round_off import NARROW_INTERVAL_WIDTH, merge_round_off
from .episodes import Episodes
from .imperfect_tests import TIME, certain_tests, read_tests
from .periods import Periods, find_periods, refuse_counted_clusters

# Smaller samples are fitted faster than they are sorted, so their equal rows are not merged.
_MIN_ROWS_TO_MERGE = 5000
# From this many rows on, it pays to start a fit from the fit to a subsample.
_MIN_ROWS_TO_THIN = 20_000
# That subsample takes one row in this many, so that its fit costs little beside the full one.
_THINNING_FACTOR = 16
# It gives a useful start only if it has more than this many events for each parameter.
_MIN_EVENTS_PER_PARAMETER = 20

_CHANGING_COUNT_ADVICE = (
    "Whole numbers count subjects. Pass weights that change over time as weight= to IntervalSurv."
)


@dataclass(frozen=True)
class Sample:
    """The features, intervals and weights of some subjects.

    Every array has a first axis of length n_rows. A field is None if the data have no such thing.
    A sample is never changed: its methods return new ones.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_features)
        The coded features. With `episodes`, it holds the mean over each subject's episodes.
    left, right : ndarray of shape (n_rows,)
        The event lies in (left, right]. They are equal for an exact time, and `right` is inf for a
        right-censored one. In an illness-death model, the event is the illness.
    entry : ndarray of shape (n_rows,)
        The time of left truncation, or 0.
    weight : ndarray of shape (n_rows,)
        The row's count of subjects, times any sampling weight. It is positive.
    row : ndarray of shape (n_rows,)
        The row's position in the user's data.
    cluster : ndarray of shape (n_rows,) or None
        The number of the row's cluster. After `informative`, these run from 0 without gaps.
    windows : ndarray of shape (n_rows, 4) or None
        For doubly censored data, (origin_left, origin_right, left, right) on the calendar's clock.
        The other times then count from a typical origin in the row's window.
    cause : ndarray of shape (n_rows,) or None
        Under competing risks, the position from 1 of the event's cause in `causes`. It is 0 for a
        right-censored row, and -1 for an unknown cause.
    component : ndarray of shape (n_rows,) or None
        The row's component in a mixture, or -1 where that is unknown.
    cell : ndarray of shape (n_rows, 2) or None
        The two ends of the interval that a rounded time stands for, and zeros for other rows.
    cutoff : ndarray of shape (n_rows,) or None
        The time of right truncation, or inf.
    stratum : ndarray of shape (n_rows,) or None
        The number of the row's stratum.
    sampling : ndarray of shape (n_rows,) or None
        The sampling weight of each of the row's subjects.
    death : ndarray of shape (n_rows, 2) or None
        In an illness-death model, the two ends of the interval that holds the death.
    tests : ndarray of shape (n_rows, n_tests, 3) or None
        The results of tests that err, as `imperfect_tests` describes them. The likelihood then uses
        these in place of `left` and `right`, which hold the interval of the first positive result.
    subject : ndarray of shape (n_rows,) or None
        The number of the row's subject, if a row is only one of a subject's `periods`. That is so
        under recurrent events, and under weights that change over time.
    last_visits : ndarray of shape (n_rows, 2, n_times) or None
        For a right-censored row whose time is not known, the possible times and their chances. The
        row's `left` is then their mean. Other rows have chances of 0.
    episodes : Episodes or None
        The features over time, if they change within a row of the sample.
    frailty : Frailty or None
        The random effect that a cluster shares, which makes the clusters part of the likelihood.
    adjust : bool
        If False, the rows are to be fitted by plain maximum likelihood, with no adjustments.
    recurrent : bool
        Whether subjects stay at risk after an event. No row's entry is then a selection.
    causes : tuple of int or of str
        The user's labels of the causes, in their order. If y has none, all events have the cause 1.
    """

    X: Array
    left: Array
    right: Array
    entry: Array
    weight: Array
    row: Array
    cluster: Array | None = None
    windows: Array | None = None
    cause: Array | None = None
    component: Array | None = None
    cell: Array | None = None
    cutoff: Array | None = None
    stratum: Array | None = None
    sampling: Array | None = None
    death: Array | None = None
    tests: Array | None = None
    subject: Array | None = None
    last_visits: Array | None = None
    episodes: Episodes | None = None
    frailty: Any = None  # Its class is in `_likelihood`, which this layer may not import.
    adjust: bool = True
    recurrent: bool = False
    causes: tuple[int | str, ...] = (1,)

    # Building a sample

    @classmethod
    def from_target(cls, X: Array, y: Array, weight: Array | None = None) -> Self:
        """Return the subjects of a checked target whose weight is positive.

        `weight` is the user's `sample_weight`. The times stay as they were recorded; see
        `recording.read_sample` for reading rounded ones as intervals.
        """
        fields = y.dtype.names or ()
        subjects = Subjects.in_target(y)
        count, sampling = counts_and_weights(y, weight)
        causes = tuple(causes_of(y).tolist()) if "cause" in fields else (1,)
        sample = cls(
            X,
            left=y["left"],
            right=y["right"],
            entry=y["entry"] if "entry" in fields else np.zeros(len(y)),
            weight=count if sampling is None else count * sampling,
            row=np.arange(len(y)),
            cluster=_cluster_numbers(y) if "cluster" in fields else None,
            cause=cause_codes(y, causes) if "cause" in fields else None,
            component=y["component"] if "component" in fields else None,
            cutoff=y["cutoff"] if "cutoff" in fields else None,
            sampling=sampling,
            death=_death_intervals(y) if "dead" in fields else None,
            recurrent="recurrent" in fields,
            causes=causes,
        )
        if "test_times" in fields:
            sample = replace(sample, tests=read_tests(y, sample.entry))
        if "origin_left" in fields:
            sample = sample._from_typical_origin(y["origin_left"], y["origin_right"])
        if subjects is not None:
            subjects.constant(count, "sample_weight", _CHANGING_COUNT_ADVICE)
            periods = find_periods(y, subjects, sampling)
            if periods is None:
                sample = sample._with_one_row_per_subject(y, subjects)
            else:
                cluster = subjects.number if sample.cluster is None else sample.cluster
                refuse_counted_clusters(subjects, cluster, count)
                sample = replace(sample, cluster=cluster, subject=subjects.number)
                sample = sample._with_one_row_per_period(y, periods)
        return sample.take(sample.weight > 0)

    def _from_typical_origin(self, origin_left: Array, origin_right: Array) -> Self:
        """Return doubly censored rows with their times counted from a typical origin.

        That origin is the middle of the part of its window that precedes `last_seen`. The calendar
        times are kept in `windows`, unless every origin is known exactly.
        """
        origin = (origin_left + np.clip(self.last_seen, origin_left, origin_right)) / 2
        durations = {"left": np.maximum(self.left - origin, 0.0), "right": self.right - origin}
        if self.cutoff is not None:
            durations["cutoff"] = self.cutoff - origin
        durations = merge_round_off(durations)
        windows = None
        if (origin_left < origin_right).any():
            windows = np.column_stack([origin_left, origin_right, self.left, self.right])
        return replace(
            self,
            left=durations["left"],
            right=durations["right"],
            cutoff=durations.get("cutoff"),
            windows=windows,
        )

    def _with_one_row_per_subject(self, y: Array, subjects: Subjects) -> Self:
        """Collapse the rows of each subject into one, and keep its features as `episodes`."""
        rows = used_in_order(y, subjects)
        paths = Episodes.of(self.X[rows], y["start"][rows], y["stop"][rows], subjects.number[rows])
        return replace(self, entry=subjects.entries(y)).take(subjects.first)._along(paths)

    def _with_one_row_per_period(self, y: Array, periods: Periods) -> Self:
        """Do the same for the rows of each period, and give it that period's times."""
        rows = periods.rows
        period_number = np.cumsum(periods.begins) - 1
        paths = Episodes.of(self.X[rows], y["start"][rows], y["stop"][rows], period_number)
        timed = replace(
            self.take(rows), entry=periods.entry, left=periods.left, right=periods.right
        )
        return timed.take(periods.begins)._along(paths)

    def _along(self, paths: Episodes) -> Self:
        """Return the rows with these paths as their `episodes`, unless no path ever changes."""
        has_one_episode_each = len(paths.X) == len(self)
        return self if has_one_episode_each else self.with_episodes(paths.from_zero())

    @classmethod
    def censored(cls, X: Array, times: Array, entry: float = 0.0, cutoff: float = np.inf) -> Self:
        """Return a subject for each row of X who outlives the corresponding time.

        Each one's log-likelihood is the log of its survival at that time, given an event between
        `entry` and `cutoff`. So the likelihood's derivatives give those of a predicted curve.
        """
        n_rows = len(X)
        return cls(
            X,
            left=times,
            right=np.full(n_rows, cutoff, dtype=float),
            entry=np.full(n_rows, entry, dtype=float),
            weight=np.ones(n_rows),
            row=np.arange(n_rows),
            cutoff=np.full(n_rows, cutoff, dtype=float),
        )

    @classmethod
    def joined(cls, samples: Sequence[Self]) -> Self:
        """Return the rows of all the samples, with the fields and settings of the first."""
        first = samples[0]
        episodes = None
        if any(sample.episodes is not None for sample in samples):
            episodes = Episodes.joined([sample.path for sample in samples])
        columns_by_sample = [sample._columns() for sample in samples]
        columns: dict[str, Any] = {
            name: np.concatenate([sample_columns[name] for sample_columns in columns_by_sample])
            for name in columns_by_sample[0]
        }
        return replace(first, **columns, episodes=episodes)

    def _columns(self) -> dict[str, Array]:
        """Return, by name, the fields that hold an array with an entry for each row."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    # Selecting and weighting rows

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.row)

    def take(self, index: Array | slice) -> Self:
        """Return the rows that `index` selects: a slice, a mask, or positions that may repeat."""
        columns: dict[str, Any]
        if isinstance(index, slice):
            columns = {name: column[index] for name, column in self._columns().items()}
        else:
            # `take` is faster than indexing, but it needs positions.
            index = np.flatnonzero(index) if index.dtype == bool else index
            columns = {name: column.take(index, axis=0) for name, column in self._columns().items()}
        episodes = None
        if self.episodes is not None:
            episodes = self.episodes.take(np.arange(len(self))[index])
        return type(self)(
            **columns,
            episodes=episodes,
            frailty=self.frailty,
            adjust=self.adjust,
            recurrent=self.recurrent,
            causes=self.causes,
        )

    def observed_causes(self) -> Array:
        """Return the labels of the causes that have an event in these rows, in their order."""
        codes = self._cause_codes()
        return np.array(self.causes)[np.unique(codes[codes > 0]) - 1]

    def coded_by(self, causes: Causes) -> Self:
        """Return the rows with `cause` as a position in `causes`, such as those of a fitted model.

        A cause that is not among them gets the next number.
        """
        codes = self._cause_codes()
        new_codes = codes.copy()
        is_known = codes > 0
        if is_known.any():
            new_codes[is_known] = codes_among(self.causes, causes)[codes[is_known] - 1]
        return replace(self, cause=new_codes, causes=tuple(np.asarray(causes).tolist()))

    def _cause_codes(self) -> Array:
        """Return `cause` or, if y had no causes, 1 for an event and 0 for a right-censored row."""
        return self.event.astype(int) if self.cause is None else self.cause

    def first_periods(self) -> Self:
        """Return one row for each subject: of a subject's periods, the one that enters first."""
        if self.subject is None:
            return self
        order = np.lexsort([self.entry, self.subject])
        begins_subject = np.diff(self.subject[order], prepend=-1) > 0
        return self.take(order[begins_subject])

    def informative(self) -> Self:
        """Drop the rows whose likelihood is 1 under every model, and renumber the clusters left.

        The interval of such a row is all of (entry, cutoff], as when it is censored on entry.
        """
        if self.windows is not None and self.cutoff is not None:
            # On the calendar's clock, the left end comes after the earliest possible origin.
            rules_out_early_event = self.windows[:, 2] > self.windows[:, 0]
        else:
            rules_out_early_event = self.left > self.entry
        rules_out_late_event = self.right < self.cutoffs
        is_informative = rules_out_early_event | rules_out_late_event
        if self.death is not None:
            is_informative |= (self.death[:, 0] > self.entry) | self.any_event

        sample = self if is_informative.all() else self.take(is_informative)
        if sample.cluster is None:
            return sample
        new_number = np.cumsum(np.bincount(sample.cluster) > 0) - 1
        return replace(sample, cluster=new_number[sample.cluster])

    def at_effective_size(self) -> Self:
        """Rescale any sampling weights w so that they sum to Kish's effective sample size.

        That size is (sum of w)**2 / (sum of w**2), over the subjects. The squares of the new
        weights have the same sum.
        """
        if self.sampling is None or len(self) == 0:
            return self
        scale = self.weight.sum() / (self.weight @ self.sampling)
        return replace(self, weight=scale * self.weight, sampling=scale * self.sampling)

    def weighted_by(self, factor: Array) -> Self:
        """Multiply each row's weight by its `factor`, and drop the rows where that is 0."""
        return replace(self, weight=self.weight * factor).take(factor > 0)

    def thinned(self) -> Self | None:
        """Return a random subsample whose fit can start the full fit; None if that does not pay."""
        if len(self) < _MIN_ROWS_TO_THIN or self.frailty:
            return None
        subsample = replace(self._subsample(len(self) // _THINNING_FACTOR), cluster=None)
        n_parameters = self.X.shape[1] + 2  # allowing two for the baseline
        has_enough_events = subsample.event.sum() > _MIN_EVENTS_PER_PARAMETER * n_parameters
        return subsample if has_enough_events else None

    def _subsample(self, n_rows: int) -> Self:
        """Draw rows without replacement, by a fixed seed so that fits are reproducible."""
        return self.take(np.random.default_rng(0).choice(len(self), n_rows, replace=False))

    def merged(self) -> Self:
        """Merge identical rows into one with the sum of their weights, and sort them by time."""
        optional_columns = (
            self.cluster,
            self.cause,
            self.component,
            self.windows,
            self.cell,
            self.cutoff,
            self.stratum,
            self.sampling,
            self.death,
            self.subject,
            None if self.tests is None else self.tests.reshape(len(self), -1),
            None if self.last_visits is None else self.last_visits.reshape(len(self), -1),
        )
        present_columns = [column for column in optional_columns if column is not None]
        first_rows, group = number_rows(self.left, self.right, self.entry, *present_columns, self.X)
        return replace(self.take(first_rows), weight=np.bincount(group, self.weight))

    def compacted(self) -> Self:
        """Return `merged` if a subsample suggests that this halves a large sample; else self."""
        if len(self) < _MIN_ROWS_TO_MERGE or self.episodes is not None:
            return self
        # If each of n rows has one twin, a draw of 10 * sqrt(n) rows holds about 50 pairs.
        subsample = self._subsample(int(10 * np.sqrt(len(self))))
        n_duplicates = len(subsample) - len(subsample.merged())
        return self.merged() if n_duplicates >= 50 else self

    # Features

    @property
    def path(self) -> Episodes:
        """Return the episodes, with a single one for each subject if features never change."""
        return Episodes.constant(self.X) if self.episodes is None else self.episodes

    @property
    def features(self) -> Array:
        """Return the features with a row for each episode, which is X if there are no episodes."""
        return self.X if self.episodes is None else self.episodes.X

    def with_episodes(self, episodes: Episodes) -> Self:
        """Return the same subjects with these episodes, and with their mean features as X."""
        return replace(self, X=episodes.mean(), episodes=episodes)

    def with_features(self, X: Array) -> Self:
        """Return the same subjects with X, which has a row for each episode, as `features`."""
        if self.episodes is None:
            return replace(self, X=X)
        return self.with_episodes(replace(self.episodes, X=X))

    def without_features(self) -> Self:
        """Return the same subjects with no features and no frailty."""
        return replace(self.with_features(self.features[:, :0]), frailty=None)

    def by_episode(self) -> Self:
        """Return a row for each episode, with its subject's times and an equal share of its weight.

        This is for summaries of the features. Its likelihood is not that of the sample.
        """
        episodes = self.episodes
        if episodes is None:
            return self
        shared_weight = self.weight / episodes.counts
        subjects = replace(self, X=self.X[:, :0], weight=shared_weight, episodes=None)
        return replace(subjects.take(episodes.owner), X=episodes.X)

    # Times and outcomes

    def between(self, rows: Array, left: Array | float, right: Array | float) -> Self:
        """Return the sample with the interval (left, right] for the rows in the mask `rows`.

        `left` and `right` are numbers, or have an entry for every row of the sample. The calendar
        times of doubly censored rows move by the same amounts.
        """
        if not rows.any():
            return self
        new_left = np.where(rows, left, self.left)
        new_right = np.where(rows, right, self.right)
        windows = None
        if self.windows is not None:
            event = self.event
            windows = self.windows.copy()
            windows[:, 2] += new_left - self.left
            windows[event, 3] += new_right[event] - self.right[event]
        return replace(self, left=new_left, right=new_right, windows=windows)

    def with_certain_intervals(self, rows: Array | slice) -> Self:
        """Return the sample with the `tests` of these rows replaced by their `left` and `right`.

        This is for rows that the package adds to a sample, which no test has misread.
        """
        if self.tests is None:
            return self
        tests = self.tests.copy()
        tests[rows] = certain_tests(self.left[rows], self.right[rows], tests.shape[1])
        return replace(self, tests=tests)

    @property
    def event(self) -> Array:
        """Return a mask of the rows whose event is known to have happened."""
        return np.isfinite(self.right)

    @property
    def any_event(self) -> Array:
        """Return a mask of the rows with the event or, in an illness-death model, with a death."""
        return self.event if self.death is None else self.event | (self.death[:, 1] < np.inf)

    @property
    def cutoffs(self) -> Array:
        """Return each row's time of right truncation, which is inf if it has none."""
        return np.full(len(self), np.inf) if self.cutoff is None else self.cutoff

    @property
    def truncated(self) -> bool:
        """Return whether every row enters late, or every row has a cutoff.

        Some stretch of time, early or late, is then seen by no row.
        """
        return bool(self.entry.min() > 0 or self.cutoffs.max() < np.inf)

    @property
    def at_risk_since(self) -> Array:
        """Return each subject's entry or, if later, the end of the last gap in its episodes."""
        episodes = self.episodes
        if episodes is None:
            return self.entry
        # A first episode follows no gap, since the one stored before it stops at inf.
        follows_gap = episodes.start > np.roll(episodes.stop, 1)
        gap_ends = np.where(follows_gap, episodes.start, 0.0)
        return np.maximum(self.entry, np.maximum.reduceat(gap_ends, episodes.first))

    @property
    def last_seen(self) -> Array:
        """Return the right end of each event's interval, or else the time of censoring."""
        return np.where(self.event, self.right, self.left)

    @property
    def typical_times(self) -> Array:
        """Return the middle of each event's interval, or else the time of censoring."""
        return np.where(self.event, (self.left + self.right) / 2, self.left)

    @property
    def pointlike(self) -> Array:
        """Return a mask of the exact times, and of intervals too narrow for a density to vary."""
        return self.right - self.left <= NARROW_INTERVAL_WIDTH * self.left

    @property
    def rounded(self) -> Array:
        """Return a mask of the rows whose time was recorded as exact, but stands for its `cell`."""
        return np.zeros(len(self), dtype=bool) if self.cell is None else self.cell[:, 1] > 0

    @property
    def log_resolution(self) -> Array:
        """Return the log of the width of each rounded time's cell, and 0 for other rows.

        Subtracting it turns the cell's log probability into a log density, which is comparable with
        that of an exact time. The log width of a rounded time of death is added.
        """
        if self.cell is None:
            width = np.ones(len(self))
        else:
            width = np.where(self.rounded, self.cell[:, 1] - self.cell[:, 0], 1.0)
        if self.death is not None:
            death_width = self.death[:, 1] - self.death[:, 0]
            is_rounded_death = (death_width > 0) & (death_width < np.inf)
            width *= np.where(is_rounded_death, death_width, 1.0)
        return np.log(width)

    @property
    def labels(self) -> Array:
        """Return each row's mixture component, with -1 where that is unknown."""
        return np.full(len(self), -1) if self.component is None else self.component

    def visits(self) -> tuple[Array, Array]:
        """Return the ends of intervals or times of tests that follow entry, and their weights."""
        times = self._observed_times()
        is_visit = (times > self.entry) & (times < np.inf)
        return times[is_visit], np.broadcast_to(self.weight, times.shape)[is_visit]

    def _observed_times(self) -> Array:
        """Return the two ends of each interval or the times of its tests, with a column per row."""
        if self.tests is None:
            return np.array([self.left, self.right])
        return self.tests[:, 1:, TIME].T

    def unique_times(self) -> Array:
        """Return the distinct positive, finite ends of intervals and times of death, sorted."""
        columns = list(self._observed_times())
        if self.death is not None:
            columns.append(self.death[:, 0])
        ends = np.concatenate(columns, dtype=float)
        return np.unique(ends[(ends > 0) & (ends < np.inf)])

    # The sampling design

    @property
    def count(self) -> Array:
        """Return the number of subjects in each row, which need not be whole."""
        if self.sampling is None:
            return self.weight
        return _snap_to_whole(self.weight / self.sampling)

    @property
    def subject_weight(self) -> float:
        """Return the weight that counts as one subject: 1, or the mean count if that is less."""
        return min(float(self.count.mean()), 1.0)

    @property
    def relative_weight(self) -> Array:
        """Return each row's weight over that of its subject's row in `first_periods`."""
        if self.subject is None:
            return np.ones(len(self))
        _, position = np.unique(self.subject, return_inverse=True)
        return self.weight / self.first_periods().weight[position]

    @property
    def needs_sandwich(self) -> bool:
        """Return whether the variance must be a sandwich.

        That is so under sampling weights, and with clusters that no frailty accounts for, because
        the function that is maximized is then not the likelihood of the sample.
        """
        has_unmodelled_clusters = self.cluster is not None and not self.frailty
        return has_unmodelled_clusters or self.sampling is not None

    @property
    def unit(self) -> Array:
        """Return the number of each row's independent unit: its cluster, or else the row itself."""
        return np.arange(len(self)) if self.cluster is None else self.cluster

    @property
    def copies(self) -> Array | float:
        """Return how many independent draws each unit stands for: a row's count, or 1 cluster."""
        return self.count if self.cluster is None else 1.0

    def require_several_clusters(self) -> None:
        """Raise a ValueError if the rows are clustered, but all in the same cluster."""
        if self.cluster is not None and not self.cluster.any():
            raise ValueError("y has a single cluster, and a cluster-robust variance needs many.")


def _cluster_numbers(y: Array) -> Array:
    """Return the position of each row's cluster among the sorted labels."""
    _, numbers = np.unique(y["cluster"], return_inverse=True)
    return numbers


def _death_intervals(y: Array) -> Array:
    """Return (time, time) for each subject who died, and (time, inf) for each who did not."""
    return np.column_stack([y["time"], np.where(y["dead"], y["time"], np.inf)])


def counts_and_weights(y: Array, sample_weight: Array | None) -> tuple[Array, Array | None]:
    """Return each row's count of subjects, and its sampling weight or None.

    They come from the fields "count" and "weight" of y. `sample_weight` multiplies the counts if it
    is all whole numbers, and otherwise the sampling weights. The largest of those is scaled to 1.
    """
    fields = y.dtype.names or ()
    count = y["count"] if "count" in fields else np.ones(len(y))
    sampling = y["weight"] if "weight" in fields else None
    if sample_weight is not None:
        sample_weight = _snap_to_whole(sample_weight)
        if _is_all_whole(sample_weight):
            count = count * sample_weight
        elif sampling is None:
            sampling = sample_weight
        else:
            sampling = sample_weight * sampling
    if sampling is None:
        return count, None
    largest = sampling.max(initial=0.0)
    return count, sampling / (largest if largest > 0 else 1.0)


def describe_weights(sample_weight: Array | None) -> list[str]:
    """Return a sentence on how `sample_weight` was read, or none if that makes no difference."""
    if sample_weight is None or np.isin(sample_weight, [0, 1]).all():
        return []
    if _is_all_whole(_snap_to_whole(sample_weight)):
        return ["sample_weight was read as counts of subjects, since it is all whole numbers."]
    return ["sample_weight was read as sampling weights, since it is not all whole numbers."]


def weights_by_row(
    y: Array, sample_weight: Array | None, subjects: Subjects | None
) -> Array | None:
    """Return how many subjects each row of y counts as in a fit; None if no row is informative.

    A row that the fit drops gets 0. Each episode of a subject gets that subject's whole weight,
    which is that of its first period if it has several.
    """
    no_features = np.zeros((len(y), 0))
    sample = Sample.from_target(no_features, y, sample_weight).informative()
    if len(sample) == 0:
        return None
    sample = sample.first_periods().at_effective_size()
    weights = np.bincount(sample.row, sample.weight / sample.subject_weight, minlength=len(y))
    return weights if subjects is None else np.bincount(subjects.number, weights)[subjects.number]


def _snap_to_whole(values: Array) -> Array:
    """Return the values, with each that is a whole number but for round-off made exactly whole."""
    nearest = values.round()
    return np.where(np.abs(values - nearest) <= 1e-12 * values, nearest, values)


def _is_all_whole(values: Array) -> bool:
    """Return whether every value is a whole number."""
    return not (values % 1).any()
