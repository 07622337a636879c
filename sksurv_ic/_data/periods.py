"""Cut a subject's follow-up into periods, each of which is a row of the likelihood.

Usually a subject is one row of a `Sample`, however many episodes it has. That will not do if it
has several events, or if its weight changes over time, as in a marginal structural model. Its
log-likelihood is then a weighted sum over *periods* (entry, exit]:

    sum over periods of  weight * log P(the period's outcome | at risk at its entry).

Each period is thus an ordinary row with late entry, and the periods of a subject form a cluster.
Under proportional hazards, this is Andersen and Gill's model for recurrent events, and the
weighted Cox model for weights that change.

A period is one episode, with one exception. An event that is only known to lie in (left, right]
has a single probability, which does not factor by episode. So the episodes that overlap that
interval form one period, and must share one weight.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .._typing import Array
from ..target.episodes import Subjects, has_field, used_in_order
from ..target.round_off import merge_round_off


class Periods(NamedTuple):
    """The episodes in use, sorted by subject and then by time, with the times of their periods.

    Every attribute has the shape (n_episodes,).

    Attributes
    ----------
    rows : ndarray
        Each episode's row in y.
    begins : ndarray
        A mask of the episodes that begin a period.
    entry, left, right : ndarray
        For an episode that begins a period, the period's entry and the interval of its event.
    """

    rows: Array
    begins: Array
    entry: Array
    left: Array
    right: Array

    @classmethod
    def of_recurrent_events(cls, y: Array, subjects: Subjects) -> Self:
        """Return a period for each episode, on the clock that y asks for."""
        rows = used_in_order(y, subjects)
        times = {
            "entry": np.maximum(y["start"], subjects.entries(y))[rows],
            "left": y["left"][rows],
            "right": y["right"][rows],
        }
        if has_field(y, "gap_time"):
            origin = _time_of_previous_event(times["right"], subjects.number[rows])
            times = merge_round_off({name: time - origin for name, time in times.items()})
        return cls(rows, begins=np.ones(len(rows), dtype=bool), **times)

    @classmethod
    def of_changing_weights(cls, y: Array, subjects: Subjects, weight: Array) -> Self:
        """Return the periods of subjects with at most one event, given a weight for each row."""
        rows = used_in_order(y, subjects)
        episodes = y[rows]
        entry = np.maximum(y["start"], subjects.entries(y))[rows]

        begins_subject = np.diff(subjects.number[rows], prepend=-1) > 0
        ends_subject = np.roll(begins_subject, -1)
        holds_outcome = ends_subject | (episodes["stop"] > episodes["left"])
        begins = begins_subject | ~np.roll(holds_outcome, 1)

        changes_inside_interval = np.zeros(len(y), dtype=bool)
        changes_inside_interval[rows] = ~begins & (weight[rows] != np.roll(weight[rows], 1))
        subjects.refuse(
            changes_inside_interval,
            "The weight changes inside the interval that holds the event",
            "The data do not say under which weight the event came. Let weights change only at "
            "the visits at which the event is looked for.",
        )
        end_of_period = np.maximum(episodes["stop"], entry)
        return cls(
            rows,
            begins=begins,
            entry=entry,
            left=np.where(holds_outcome, episodes["left"], end_of_period),
            right=np.where(holds_outcome, episodes["right"], np.inf),
        )


def find_periods(y: Array, subjects: Subjects, weight: Array | None) -> Periods | None:
    """Return the periods of y, or None if each subject can be a single row.

    `weight` holds the sampling weight of each row of y.
    """
    if has_field(y, "recurrent"):
        return Periods.of_recurrent_events(y, subjects)
    if weight is None:
        return None
    differs_from_first = weight != weight[subjects.first][subjects.number]
    if not differs_from_first[used_in_order(y, subjects)].any():
        return None
    return Periods.of_changing_weights(y, subjects, weight)


def _time_of_previous_event(right: Array, subject: Array) -> Array:
    """Return for each of the sorted episodes when its subject's last event before it came, or 0."""
    event_time = pd.Series(np.where(right < np.inf, right, 0.0))
    latest_event = event_time.groupby(subject).cummax()
    return latest_event.groupby(subject).shift(fill_value=0.0).to_numpy()


def refuse_counted_clusters(subjects: Subjects, cluster: Array, count: Array) -> None:
    """Refuse counts of subjects who are their own clusters, given both for each row of y.

    The copies of such a subject would share its cluster, and so would not count as independent.
    """
    is_own_cluster = len(np.unique(cluster)) == len(subjects.labels)
    if is_own_cluster:
        subjects.refuse(
            (count != 0) & (count != 1),
            "With recurrent events or changing weights a subject is its own cluster, so it cannot "
            "stand for several. But count, or a whole sample_weight, is not 1",
            "Repeat its rows under a new label for each copy, or pass weight= to IntervalSurv.",
        )


def has_mean_function(y: Array, stratum: Array | None) -> bool:
    """Return whether a fit's cumulative hazard counts all the events of a subject.

    It does not if the clock restarts at each event, or if subjects move between strata.
    """
    if not has_field(y, "recurrent") or has_field(y, "gap_time"):
        return False
    if stratum is None:
        return True
    return bool(pd.Series(stratum).groupby(y["subject"]).nunique().max() == 1)
