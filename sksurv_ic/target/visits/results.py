"""Hold the visits of all subjects, and turn their results into an interval for each.

A visit is *positive* if the event had happened by then, *negative* if not, and *missed* if it has
no result. A subject's interval (left, right] is::

    left  = the time of its last negative visit, or else its entry or 0
    right = the time of its first positive visit, or else inf

A *reversal* is a negative visit at or after a positive one. The event cannot be undone, so one of
the two results is wrong, and the user must say which to trust. If the test's error rates are known,
``y`` keeps all the results instead; see `imperfect_tests`.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._typing import Array
from ...exceptions import first_few, name_rows
from ..imperfect_tests import fields_of_tests
from ..time_scale import TimeRange

# The ways to treat a reversal: refuse it, trust the positive visit, or trust the negative one.
REVERSALS = ("error", "first_positive", "last_negative")


@dataclass(frozen=True, kw_only=True)
class Visits:
    """All visits of all subjects, in any order. Every subject has at least one.

    Attributes
    ----------
    subject_labels : ndarray of shape (n_subjects,)
        The label of each subject, in the order of the rows of ``y``.
    subject : ndarray of shape (n_visits,)
        The position of each visit's subject in `subject_labels`.
    time : TimeRange
        When each visit was. Its two arrays of shape (n_visits,) differ for a partial date.
    result : ndarray of shape (n_visits,)
        1.0 for a positive visit, 0.0 for a negative one, and NaN for a missed one.
    is_attended : ndarray of shape (n_visits,)
        Whether the visit has any result, be it one that says nothing.
    table_row : ndarray of shape (n_visits,)
        The row of the user's table that holds the visit, for error messages.
    """

    subject_labels: Array
    subject: Array
    time: TimeRange
    result: Array
    is_attended: Array
    table_row: Array

    @property
    def number(self) -> Array:
        """Return `subject`, under the name that it has in a table of episodes."""
        return self.subject

    def entries(self, subject_fields: Mapping[str, object]) -> Array:
        """Return each subject's entry from its optional fields, or 0 if they have none."""
        return np.asarray(subject_fields.get("entry", np.zeros(len(self.subject_labels))))

    def refuse(self, is_bad: Array, problem: str, advice: str = "") -> None:
        """Raise a ValueError that names the subjects and rows of the marked visits, if any."""
        if not is_bad.any():
            return
        bad_labels = self.subject_labels[np.unique(self.subject[is_bad])]
        details = f"{advice} See {name_rows(self.table_row[is_bad])}.".strip()
        raise ValueError(f"{problem} for subject {first_few(bad_labels)}. {details}")

    def first_time(self, is_counted: Array) -> Array:
        """Return the latest that each subject's first marked visit can be, or NaN without one."""
        times = pd.Series(self.time.latest).where(is_counted)
        return times.groupby(self.subject).min().to_numpy()

    def last_time(self, is_counted: Array) -> Array:
        """Return the earliest that each subject's last marked visit can be, or NaN without one."""
        times = pd.Series(self.time.earliest).where(is_counted)
        return times.groupby(self.subject).max().to_numpy()

    def first_visit_rows(self) -> Array:
        """Return the position of each subject's earliest visit, with shape (n_subjects,)."""
        order = np.lexsort([self.time.earliest, self.subject])
        _, first_positions = np.unique(self.subject[order], return_index=True)
        return order[first_positions]

    def subject_values(self, values: Array, name: str) -> Array:
        """Return each subject's value of a column, and refuse one that changes between visits."""
        by_subject = pd.Series(values).groupby(self.subject)
        changes = by_subject.nunique() > 1
        if changes.any():
            bad_labels = self.subject_labels[changes]
            raise ValueError(f"{name} changes between visits for subject {first_few(bad_labels)}.")
        return by_subject.first().to_numpy()


def interval_ends(
    visits: Visits, reversal: str, subject_fields: Mapping[str, object]
) -> tuple[dict[str, Array], Array]:
    """Return each subject's left and right, and a mask of the positive visits that are trusted.

    `subject_fields` holds the optional fields, with a value per subject and times as numbers.
    """
    entry = visits.entries(subject_fields)
    _check_visit_times(visits, entry)
    is_negative, is_positive = _resolve_reversals(visits, reversal)
    last_negative = visits.last_time(is_negative)
    # A negative visit before entry says less than the entry does. Such a left end is left open, as
    # is a missing one, and `build_target` moves it to the entry.
    left = np.where(last_negative >= entry, last_negative, 0.0)
    return {"left": left, "right": visits.first_time(is_positive)}, is_positive


def all_results(
    visits: Visits, reversal: str, subject_fields: Mapping[str, object]
) -> dict[str, Array]:
    """Return the fields that keep every result, as a test that errs needs."""
    _check_visit_times(visits, visits.entries(subject_fields))
    if reversal != "error":
        raise ValueError(
            "With sensitivity or specificity, every result counts and a reversal is no error. "
            "Leave reversal out."
        )
    has_result = ~np.isnan(visits.result)
    visits.refuse(
        has_result & (visits.time.earliest < visits.time.latest),
        "A visit has a partial date",
        "With sensitivity or specificity it must be a day, as YYYY-MM-DD.",
    )
    n_subjects = len(visits.subject_labels)
    n_results = np.bincount(visits.subject, has_result, n_subjects)
    visits.refuse(n_results[visits.subject] == 0, "No visit has a result", "Drop the subject.")
    return fields_of_tests(
        subject=visits.subject[has_result],
        time=visits.time.latest[has_result],
        is_positive=visits.result[has_result] == 1,
        n_subjects=n_subjects,
    )


def _check_visit_times(visits: Visits, entry: Array) -> None:
    """Refuse results without a time, negative times, and positive visits before `entry`."""
    time = visits.time.latest
    has_result = ~np.isnan(visits.result)
    visits.refuse(has_result & ~np.isfinite(time), "A visit has a result but no time")
    visits.refuse(
        time < 0,
        "A visit's time is negative",
        "It comes before the origin. If it is a baseline visit without the event, such as a scan "
        "before randomisation, give it the time or date of the origin.",
    )
    is_before_entry = time < entry[visits.subject]
    visits.refuse((visits.result == 1) & is_before_entry, "A positive visit is before entry")


def _resolve_reversals(visits: Visits, reversal: str) -> tuple[Array, Array]:
    """Return masks of the negative and of the positive visits that are to be trusted.

    With partial dates, two visits contradict each other only if they do so on every possible day.
    """
    if reversal not in REVERSALS:
        raise ValueError(f"reversal must be one of {list(REVERSALS)}; got {reversal!r}.")
    is_negative = visits.result == 0
    is_positive = visits.result == 1
    if reversal == "last_negative":
        last_negative = visits.last_time(is_negative)[visits.subject]
        is_overruled = visits.time.latest <= last_negative
        return is_negative, is_positive & ~is_overruled

    first_positive = visits.first_time(is_positive)[visits.subject]
    is_reversal = is_negative & (visits.time.earliest >= first_positive)
    if reversal == "error":
        visits.refuse(
            is_reversal,
            "A negative visit comes at or after a positive one",
            "Pass reversal='first_positive' to trust the positive, or 'last_negative'. If the "
            "test's error rates are known, pass sensitivity= and specificity=.",
        )
    return is_negative & ~is_reversal, is_positive
