"""Group and check the rows of a ``y`` whose subjects have features that change over time.

An *episode* is a period (start, stop] in which one row of ``X`` holds for a subject. Such a ``y``
has a row for each episode, in any order, with these four fields:

- ``subject``, the subject's label;
- ``start`` and ``stop``, the ends of the episode;
- ``n_episodes``, the subject's number of rows. It reveals a split that has separated them.

All other fields, such as ``left`` and ``right``, describe the whole subject and are repeated in
each of its rows. The exceptions are ``weight``, which may change over time, and the outcomes of
`recurrent` events. An *empty* episode stops when it starts. It is allowed, and changes nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from .._typing import Array
from ..exceptions import first_few, refuse_rows
from .round_off import ROUND_OFF

# A y has all of these fields or none.
EPISODE_FIELDS = ("subject", "start", "stop", "n_episodes")

# The optional fields that no estimator can combine with episodes.
_INCOMPATIBLE_FIELDS = {"cutoff", "origin_left", "component"}


@dataclass(frozen=True)
class Subjects:
    """Which rows belong to which subject, and their order in time.

    Attributes
    ----------
    labels : ndarray of shape (n_subjects,)
        The distinct labels of the subjects, sorted.
    number : ndarray of shape (n_rows,)
        For each row, the position of its subject in `labels`.
    order : ndarray of shape (n_ordered_rows,)
        Row numbers, sorted by subject and then by start. Empty episodes are left out, except that
        a subject who has no others keeps the first.
    """

    labels: Array
    number: Array
    order: Array

    @classmethod
    def of(cls, subject: Array, start: Array, stop: Array | None = None) -> Self:
        """Group rows by their `subject`. Without `stop`, no episode counts as empty."""
        number, labels = pd.factorize(subject, sort=True)
        order = _sort_by_subject_and_start(number, start)
        if stop is not None:
            order = _without_empty_episodes(order, number, is_empty_episode(start, stop))
        return cls(labels, number, order)

    @classmethod
    def in_target(cls, y: Array) -> Self | None:
        """Return the subjects of a finished `y`, or None if it has no episodes."""
        if not has_field(y, "subject"):
            return None
        return cls.of(y["subject"], y["start"], y["stop"])

    @cached_property
    def counts(self) -> Array:
        """Return how many rows each subject has in `order`, with shape (n_subjects,)."""
        return np.bincount(self.number[self.order])

    @cached_property
    def n_rows(self) -> Array:
        """Return for each row how many rows its subject has, empty episodes included."""
        return np.bincount(self.number)[self.number]

    @cached_property
    def first(self) -> Array:
        """Return the row of each subject's earliest episode, with shape (n_subjects,)."""
        return self.order[np.cumsum(self.counts) - self.counts]

    @cached_property
    def last(self) -> Array:
        """Return the row of each subject's latest episode, with shape (n_subjects,)."""
        return self.order[np.cumsum(self.counts) - 1]

    def following(self, values: Array) -> Array:
        """Return for each row the value in its subject's next episode.

        The result is inf for a subject's last episode, and for rows that are not in `order`.
        """
        next_values = np.full(len(values), np.inf)
        next_values[self.order[:-1]] = values[self.order[1:]]
        next_values[self.last] = np.inf
        return next_values

    def entries(self, fields: Array | Mapping[str, Array]) -> Array:
        """Return for each row when its subject came under observation.

        That is the subject's first start, or its ``entry`` if that is later. `fields` is a ``y``
        or a mapping of its fields.
        """
        first_start = fields["start"][self.first][self.number]
        if has_field(fields, "entry"):
            return np.maximum(fields["entry"], first_start)
        return first_start

    def refuse(self, bad: Array, cause: str, advice: str = "") -> None:
        """Raise a ValueError that names the subjects of the rows in the mask `bad`, if any."""
        if bad.any():
            bad_labels = self.labels[np.unique(self.number[bad])]
            raise ValueError(f"{cause} for subject {first_few(bad_labels)}. {advice}".strip())

    def constant(self, values: Array, name: str, advice: str = "") -> Array:
        """Return each subject's value of a column, and refuse one that varies within a subject."""
        subject_values = values[self.first]
        differs = values != subject_values[self.number]
        self.refuse(differs, f"{name} differs between the rows", advice)
        return subject_values

    def check_starts(self, start: Array) -> None:
        """Refuse starts that are missing, infinite, negative, or repeated within a subject."""
        refuse_rows(~np.isfinite(start), "start is missing or infinite")
        advice = "An earlier value holds from 0."
        refuse_rows(start < 0, "start is a negative time", advice, values=start)
        self.refuse(self.following(start) == start, "Two episodes have the same start")


def _sort_by_subject_and_start(subject_of_row: Array, start: Array) -> Array:
    """Return the row numbers in that order. Most tables have it already, and need no sort."""
    subject_step = np.diff(subject_of_row)
    follows_in_subject = (subject_step == 0) & (start[1:] >= start[:-1])
    if ((subject_step > 0) | follows_in_subject).all():
        return np.arange(len(start))
    return np.lexsort([start, subject_of_row])


def _without_empty_episodes(order: Array, subject_of_row: Array, is_empty: Array) -> Array:
    """Return `order` without its empty episodes, but with at least one row for every subject."""
    if not is_empty.any():
        return order
    has_only_empty = np.bincount(subject_of_row, weights=~is_empty) == 0
    ordered_subjects = subject_of_row[order]
    is_first_of_subject = np.diff(ordered_subjects, prepend=-1) > 0
    is_kept = ~is_empty[order] | (is_first_of_subject & has_only_empty[ordered_subjects])
    return order[is_kept]


def is_empty_episode(start: Array, stop: Array) -> Array:
    """Return a mask of the episodes that stop when they start, up to round-off."""
    return np.isclose(start, stop, rtol=ROUND_OFF, atol=0.0)


def has_field(y: Array | Mapping[str, object], name: str) -> bool:
    """Return whether a structured array, or a mapping of its fields, has the field `name`."""
    if isinstance(y, Mapping):
        return name in y
    return name in (y.dtype.names or ())


def check_episodes(fields: Mapping[str, Array]) -> Subjects:
    """Return the subjects, after refusing episodes that overlap, run backward or are incomplete."""
    if not fields.keys() >= set(EPISODE_FIELDS):
        raise ValueError(
            "y has only some of the parts that describe episodes. Build it with "
            "IntervalSurv.from_episodes, from_start_stop or from_visits."
        )
    if incompatible := sorted(fields.keys() & _INCOMPATIBLE_FIELDS):
        raise ValueError(f"Episodes cannot be combined with {incompatible}.")

    start = fields["start"]
    stop = fields["stop"]
    subjects = Subjects.of(fields["subject"], start, stop)
    subjects.check_starts(start)
    subjects.refuse(np.isnan(stop) | (stop < start), "An episode does not stop after it starts")
    subjects.refuse(stop > subjects.following(start), "Episodes overlap")
    subjects.refuse(
        subjects.n_rows != fields["n_episodes"],
        "y has not the rows that it was built with",
        "A subject's episodes belong together. To cross-validate, pass "
        "cv=sksurv_ic.model_selection.ClusterKFold(). To leave rows out, build y again.",
    )
    if "entry" in fields:
        first_start = start[subjects.first][subjects.number]
        subjects.refuse(
            fields["entry"] < first_start,
            "entry comes before the first start",
            "No features hold then.",
        )
    return subjects


def check_subject_fields(subjects: Subjects, fields: Mapping[str, Array]) -> None:
    """Refuse a field that describes the whole subject but differs between the subject's rows."""
    may_change = {*EPISODE_FIELDS, "weight"}
    if "recurrent" in fields:
        may_change |= {"left", "right"}
    for name, values in fields.items():
        if name not in may_change:
            subjects.constant(values, name, "It describes the whole subject, so repeat it.")


def end_of_follow_up(left: Array, right: Array) -> Array:
    """Return when each outcome became known: `right` for an event, and `left` if censored."""
    return np.where(right < np.inf, right, left)


def rows_in_use(y: Array, subjects: Subjects) -> Array:
    """Return a mask of the rows whose features enter the likelihood.

    Those are the episodes that are not empty and start before the end of follow-up. A subject's
    first row always counts, so that no subject is left without features.
    """
    starts_in_follow_up = y["start"] < end_of_follow_up(y["left"], y["right"])
    is_used = starts_in_follow_up & ~is_empty_episode(y["start"], y["stop"])
    is_used[subjects.first] = True
    return is_used


def used_in_order(y: Array, subjects: Subjects) -> Array:
    """Return the numbers of the `rows_in_use`, sorted by subject and then by start."""
    is_used = rows_in_use(y, subjects)
    return subjects.order[is_used[subjects.order]]
