"""The rules of a ``y`` with several rows for a subject, one for each episode of its features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._typing import Array
from ..exceptions import first_few, refuse_rows
from .round_off import ROUND_OFF

EPISODE_FIELDS = ("subject", "start", "stop", "n_episodes")


@dataclass(frozen=True)
class Subjects:
    """Each row's `number` among the sorted `labels`, and the rows' `order` by that and by start.

    A row that stops when it starts covers no time, and is left out of the order. A subject who has
    only such rows keeps one of them.
    """

    labels: Array
    number: Array
    order: Array

    @classmethod
    def of(cls, subject: Array, start: Array, stop: Array | None = None) -> Self:
        number, labels = pd.factorize(subject, sort=True)
        step = np.diff(number)
        in_order = ((step > 0) | ((step == 0) & (start[1:] >= start[:-1]))).all()
        order = np.arange(len(start)) if in_order else np.lexsort([start, number])
        if stop is not None and (is_empty := covers_no_time(start, stop)).any():
            has_time = np.bincount(number, ~is_empty) > 0
            is_first = np.diff(number[order], prepend=-1) > 0
            order = order[~is_empty[order] | (is_first & ~has_time[number[order]])]
        return cls(labels, number, order)

    @classmethod
    def in_target(cls, y: Array) -> Self | None:
        return cls.of(y["subject"], y["start"], y["stop"]) if has_field(y, "subject") else None

    @cached_property
    def counts(self) -> Array:
        """How many of each subject's rows are in the order."""
        return np.bincount(self.number[self.order])

    @cached_property
    def n_rows(self) -> Array:
        """For each row, how many rows its subject has in all."""
        return np.bincount(self.number)[self.number]

    @cached_property
    def first(self) -> Array:
        """Each subject's earliest row."""
        return self.order[np.cumsum(self.counts) - self.counts]

    @cached_property
    def last(self) -> Array:
        return self.order[np.cumsum(self.counts) - 1]

    def following(self, values: Array) -> Array:
        """For each row, the value in its subject's next; inf in the last."""
        result = np.full(len(values), np.inf)
        result[self.order[:-1]], result[self.last] = values[self.order[1:]], np.inf
        return result

    def entries(self, fields: Any) -> Array:
        """For each row, when its subject came under observation."""
        first = fields["start"][self.first][self.number]
        return np.maximum(fields["entry"], first) if has_field(fields, "entry") else first

    def refuse(self, bad: Array, cause: str, advice: str = "") -> None:
        """Name the subjects of the `bad` rows."""
        if bad.any():
            names = first_few(self.labels[np.unique(self.number[bad])])
            raise ValueError(f"{cause} for subject {names}. {advice}".strip())

    def constant(self, values: Array, name: str, advice: str = "") -> Array:
        """Each subject's one value."""
        own = values[self.first]
        self.refuse(values != own[self.number], f"{name} differs between the rows", advice)
        return own

    def check_starts(self, start: Array) -> None:
        refuse_rows(~np.isfinite(start), "start is missing or infinite")
        refuse_rows(start < 0, "start is a negative time", "An earlier value holds from 0.", start)
        self.refuse(self.following(start) == start, "Two episodes have the same start")


def covers_no_time(start: Array, stop: Array) -> Array:
    """The rows that stop when they start, but for round-off."""
    return np.isclose(start, stop, rtol=ROUND_OFF, atol=0.0)


def has_field(y: Any, name: str) -> bool:
    return name in (y if isinstance(y, dict) else y.dtype.names)


def check_episodes(fields: dict[str, Array]) -> Subjects:
    """Refuse episodes that overlap, and subjects who have lost some of theirs."""
    if not fields.keys() >= set(EPISODE_FIELDS):
        raise ValueError(
            "y has only some of the parts that describe episodes. Build it with "
            "IntervalSurv.from_episodes, from_start_stop or from_visits."
        )
    if refused := sorted(fields.keys() & {"cutoff", "origin_left", "component"}):
        raise ValueError(f"Episodes cannot be combined with {refused}.")
    start, stop = fields["start"], fields["stop"]
    subjects = Subjects.of(fields["subject"], start, stop)
    subjects.check_starts(start)
    subjects.refuse(~(start <= stop), "An episode does not stop after it starts")
    subjects.refuse(stop > subjects.following(start), "Episodes overlap")
    subjects.refuse(
        subjects.n_rows != fields["n_episodes"],
        "y has not the rows that it was built with",
        "A subject's episodes belong together. To cross-validate, pass "
        "cv=sksurv_ic.model_selection.ClusterKFold(). To leave rows out, build y again.",
    )
    if "entry" in fields:
        early = fields["entry"] < start[subjects.first][subjects.number]
        subjects.refuse(early, "entry comes before the first start", "No features hold then.")
    return subjects


def check_outcomes(subjects: Subjects, fields: dict[str, Array]) -> None:
    for name in [name for name in fields if name not in EPISODE_FIELDS]:
        subjects.constant(fields[name], name, "It describes the whole subject, so repeat it.")


def rows_in_use(y: Array, subjects: Subjects) -> Array:
    """A mask of the first rows, and of those that cover some time before the outcome is known."""
    known_by = np.where(y["right"] < np.inf, y["right"], y["left"])
    used = (y["start"] < known_by) & ~covers_no_time(y["start"], y["stop"])
    used[subjects.first] = True
    return used


def used_in_order(y: Array, subjects: Subjects) -> Array:
    """The rows in use, by subject and then by start."""
    return subjects.order[rows_in_use(y, subjects)[subjects.order]]
