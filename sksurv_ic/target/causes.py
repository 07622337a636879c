"""Read the causes of competing events, which the user may give as numbers or as names.

The field ``cause`` of a finished ``y`` has one of two forms::

                      a cause         right-censored   an event of unknown cause
    numbers (int)     1, 2, ...       0                -1
    names (text)      "relapse", ...  ""               "unknown"

Each row holds its own label, so a label means the same in every slice of ``y`` and in two targets
that are joined. The causes are in sorted order, unless they came as a category with another order.
Then the field ``cause_order`` holds the position of each row's label among the category's levels.

The rest of the package works with *codes*. For a list of K labels, the codes are 1 to K in the
order of the list, 0 for a right-censored row, -1 for an unknown cause, and K + 1 for a cause that
is not listed. `causes_of`, `cause_codes` and `code_of_cause` lead from labels to codes.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from .._typing import Array
from ..exceptions import first_few, refuse_rows
from .columns import (
    NON_TEXT_KINDS,
    OUTCOME_WORDS,
    TRUTH_WORDS,
    as_labels,
    as_list,
    as_series,
    label_text,
    loose_spelling,
    map_distinct,
    refuse_two_spellings,
    spelling,
    to_numbers,
)
from .episodes import has_field
from .events import refuse_inverted_flag

# Some causes in their order: all numbers, or all names.
type Causes = Array | Sequence[int | str]

# The code of an event whose cause was not recorded.
UNKNOWN_CAUSE = -1

# The name of such a cause in y, and the ways in which a user may write it.
_UNKNOWN_NAME = "unknown"
_UNKNOWN_SPELLINGS = (_UNKNOWN_NAME, "unknown cause", "-1")

# These labels say that there was no event, so they never name a cause.
_NO_EVENT_SPELLINGS = ("0", "censored", "alive", "no event")

# Numbers are read as floats, which hold every whole number only up to here.
_LARGEST_CAUSE = 2**53

_ADVICE = (
    "Name the causes, or number them from 1 with 0 for censored. For an event of unknown cause, "
    "write 'unknown cause' or -1."
)


class SubjectRows(Protocol):
    """A table with several rows for each subject, such as episodes or visits."""

    @property
    def number(self) -> Array:
        """The number of each row's subject, from 0."""

    def refuse(self, is_bad: Array, problem: str, advice: str = "", /) -> None:
        """Raise a ValueError that names the subjects of the marked rows, if there are any."""


# -------------------------------------------------------------------------------------------------
# From labels to codes


def causes_of(y: Array) -> Array:
    """Return the labels of the causes that have an event in a checked `y`, in their order.

    If `y` has no field ``cause``, all its events have the cause 1.
    """
    labels = _labels_in(y)
    is_known = np.isfinite(y["right"]) & ~_is_unknown(labels)
    causes, first_rows = np.unique(labels[is_known], return_index=True)
    if not has_field(y, "cause_order"):
        return causes
    positions = y["cause_order"][is_known][first_rows]
    return causes[np.argsort(positions, kind="stable")]


def cause_codes(y: Array, causes: Causes) -> Array:
    """Return the code of each row of a checked `y`, for the list of labels `causes`."""
    labels = _labels_in(y)
    codes = np.where(_is_unknown(labels), UNKNOWN_CAUSE, 0)
    is_known = np.isfinite(y["right"]) & (codes == 0)
    codes[is_known] = codes_among(labels[is_known], causes)
    return codes


def codes_among(labels: Causes, causes: Causes) -> Array:
    """Return the code of each of the `labels`, which are known causes, for the list `causes`."""
    if len(labels) and len(causes) and isinstance(labels[0], str) != isinstance(causes[0], str):
        raise ValueError(
            f"y has the causes {first_few(np.unique(labels))}, but the model has "
            f"{first_few(causes)}. Give y the causes that the model was fitted with."
        )
    positions = pd.Index(causes).get_indexer(pd.Index(labels))
    return np.where(positions >= 0, positions, len(causes)) + 1


def code_of_cause(cause: object, causes: Causes, advice: str = "", name: str = "cause") -> int:
    """Return the code, from 1, of the user's argument `cause`, which must be among `causes`.

    Case and outer spaces are ignored if need be, and "2" is the number 2. The error calls the
    argument `name`, lists the causes, and ends with `advice`.
    """
    labels = np.asarray(causes).tolist()
    for as_compared in (label_text, spelling):
        compared_labels = [as_compared(label) for label in labels]
        if compared_labels.count(as_compared(cause)) == 1:
            return compared_labels.index(as_compared(cause)) + 1
    if isinstance(cause, int) and any(isinstance(label, str) for label in labels):
        # The number is often a default that the user never typed.
        advice = f"These causes have names, so pass {name}= with a name. {advice}"
    raise ValueError(f"{name} must be one of {labels}; got {cause!r}. {advice}".strip())


def has_unknown_cause(y: Array) -> Array:
    """Return a mask of the rows of a checked `y` that have an event of unknown cause."""
    return _is_unknown(_labels_in(y))


def _labels_in(y: Array) -> Array:
    """Return the field ``cause`` or, without it, 1 for an event and 0 for a right-censored row."""
    if has_field(y, "cause"):
        return np.asarray(y["cause"])
    return np.isfinite(y["right"]).astype(np.int64)


def _is_unknown(labels: Array) -> Array:
    """Return a mask of the values of a checked field ``cause`` that stand for an unknown cause."""
    return np.asarray(labels == (_UNKNOWN_NAME if _are_text(labels) else UNKNOWN_CAUSE))


def _are_text(labels: Array) -> bool:
    """Return whether the array holds text."""
    return bool(labels.dtype.kind == "U")


# -------------------------------------------------------------------------------------------------
# From a user's column to the fields of y


def read_causes(values: object) -> Array:
    """Return a column of causes as floats if it holds only numbers, and otherwise as text.

    A missing value becomes NaN or "". It is allowed for now, since a censored row needs no cause.
    """
    series = as_series(values, "cause")
    if series.dtype.kind not in NON_TEXT_KINDS and any(map(_is_name, series.dropna().unique())):
        return map_distinct(series, label_text).fillna("").to_numpy(dtype=str)

    refuse_inverted_flag(values)
    numbers = to_numbers(series, "cause", _ADVICE)
    nearest_valid_cause = np.clip(numbers, UNKNOWN_CAUSE, _LARGEST_CAUSE).round()
    is_invalid = ~np.isnan(numbers) & (numbers != nearest_valid_cause)
    refuse_rows(is_invalid, "cause is not a whole number from -1", _ADVICE, values=numbers)
    return numbers


def _is_name(label: object) -> bool:
    """Return whether a label is text that has a letter and is no number, as "1e0" is."""
    if not isinstance(label, str) or not any(character.isalpha() for character in label):
        return False
    return bool(pd.isna(pd.to_numeric(label, errors="coerce")))


def cause_fields(values: object, causes: Array, is_censored: Array) -> Mapping[str, Array]:
    """Return the checked field ``cause``, and ``cause_order`` if a category's order needs it.

    `values` is the user's column, and `causes` is what `read_causes` made of it.
    """
    if not _are_text(causes):
        return {"cause": _checked_numbers(causes, is_censored)}

    names = _checked_names(causes, is_censored)
    if not _are_text(names) or isinstance(values, np.ndarray):
        return {"cause": names}
    labels = as_labels(values, "cause")
    if not isinstance(labels.dtype, pd.CategoricalDtype):
        return {"cause": names}
    levels = [label_text(level) for level in labels.cat.categories]
    if levels == sorted(levels):
        return {"cause": names}
    return {"cause": names, "cause_order": np.where(is_censored, -1, labels.cat.codes.astype(int))}


def _checked_numbers(causes: Array, is_censored: Array) -> Array:
    """Return the causes as integers that are 0 for just the censored rows, which may give NaN."""
    refuse_rows(np.isnan(causes) & ~is_censored, "An event's cause is missing", _ADVICE)
    integer_causes = np.nan_to_num(causes).astype(np.int64)
    refuse_rows(
        (integer_causes == 0) != is_censored,
        "cause disagrees with right",
        f"It is 0 if and only if right is open. {_ADVICE}",
    )
    return integer_causes


def _checked_names(labels: Array, is_censored: Array) -> Array:
    """Return the field ``cause`` from text. It holds numbers if that is all that the events have.

    A label that only censored rows carry is no cause, whatever it says.
    """
    is_event = ~is_censored
    refuse_rows(is_event & (labels == ""), "An event's cause is missing", _ADVICE)
    spellings = map_distinct(pd.Series(labels), loose_spelling)
    refuse_rows(
        is_event & spellings.isin(_NO_EVENT_SPELLINGS),
        "An event has a cause that says that there was none",
        "For a censored subject, leave right open, or list the label in censored= if the builder "
        "takes labels there.",
        values=labels,
    )
    refuse_rows(
        is_censored & np.isin(labels, np.unique(labels[is_event])),
        "A right-censored row has the cause of an event",
        "Leave its cause blank, or give the time by which the event had come.",
        values=labels,
    )
    is_unknown = is_event & spellings.isin(_UNKNOWN_SPELLINGS).to_numpy()
    is_known = is_event & ~is_unknown
    known_labels = np.where(is_known, labels, "")
    causes = np.unique(labels[is_known]).tolist()
    numbers = [cause for cause in causes if not _is_name(cause)]
    if causes and numbers == causes:
        known_numbers = read_causes(known_labels)
        return _checked_numbers(np.where(is_unknown, UNKNOWN_CAUSE, known_numbers), is_censored)

    refuse_rows(
        np.isin(known_labels, numbers),
        "cause has names, but a value without a letter",
        "Name all the causes, or number them all.",
        values=labels,
    )
    refuse_two_spellings(
        pd.Series(known_labels), "cause", "Write one cause alike, and name two apart."
    )
    return np.where(is_unknown, _UNKNOWN_NAME, known_labels)


def holds_causes(values: object, censored: object) -> bool:
    """Return whether a column of events says which event it was, and not just whether it came.

    R's survival also takes 1 and 2 as a flag. So numbers are causes only if there is a 0 among
    them, or if `censored` says which of them mean no event.
    """
    distinct_values = as_series(values, "event").dropna().unique()
    spellings = {spelling(value) for value in distinct_values}
    if spellings <= {"0", "1", *TRUTH_WORDS, *OUTCOME_WORDS}:
        return False
    return censored is not None or "0" in spellings or any(map(_is_name, distinct_values))


def read_status(values: object, censored: object, name: str) -> tuple[pd.Series, Array]:
    """Read a column that gives the cause of an event, or else says that there was none.

    Among numbers, 0 says so. No list of words can tell "lost" or "transferred" from a cause, so
    names need `censored`: the label, or the list of labels, of the rows without an event. A blank
    in it stands for the missing values. Errors call the column `name`.

    Returns
    -------
    causes : Series of shape (n_rows,)
        The labels of the events, and missing values in the other rows. A category stays one.
    is_event : ndarray of bool of shape (n_rows,)
        Which rows have an event.
    """
    causes = read_causes(values)
    labels = as_labels(values, name)
    if censored is None and not _are_text(causes):
        refuse_rows(np.isnan(causes), f"{name} is missing", _ADVICE)
        return labels.where(causes != 0), causes != 0

    spellings = _status_spellings(values, name)
    found = sorted(set(map(label_text, labels.dropna().unique())))
    if censored is None:
        raise ValueError(
            f"{name} has the labels {first_few(found)}. Say which of them mean that there was no "
            "event: pass one label or a list as censored= to the builder of IntervalSurv. Pass "
            "censored='' for blanks, or censored=[] if every row has an event."
        )
    censored_spellings = _status_spellings(as_list(censored), "censored")
    declared = labels.cat.categories if isinstance(labels.dtype, pd.CategoricalDtype) else []
    possible_spellings = {"", *spellings.unique(), *map(loose_spelling, declared)}
    for label, label_spelling in zip(as_list(censored), censored_spellings, strict=True):
        if label_spelling not in possible_spellings:
            raise ValueError(f"censored lists {label!r}, but {name} has only {first_few(found)}.")

    is_event = ~spellings.isin(censored_spellings).to_numpy()
    refuse_rows(
        is_event & (spellings == ""),
        f"{name} is missing",
        "If that means no event, list '' in censored=. For an event of unknown cause, write "
        "'unknown cause' or -1.",
    )
    refuse_rows(
        is_event & (spellings == _UNKNOWN_NAME),
        f"{name} is 'unknown', which can mean two things,",
        "If no event is known, list 'unknown' in censored=. If there was one, and only its cause "
        "is unknown, write 'unknown cause'.",
    )
    return labels.where(is_event), is_event


def read_subject_causes(
    values: object,
    subjects: SubjectRows,
    *,
    is_event_row: Array,
    is_ignored: Array | None = None,
) -> pd.Series:
    """Return each subject's cause from a table with several rows for each, or a missing value.

    The cause may stand only in the rows that report the event, which `is_event_row` marks, or in
    all of the subject's rows. A name that none of the marked rows has is no cause. The rows in the
    mask `is_ignored` are not read. A category stays one.
    """
    causes = read_causes(values)
    if _are_text(causes):
        is_cause = np.isin(causes, np.unique(causes[is_event_row])) & (causes != "")
    else:
        is_cause = np.nan_to_num(causes) != 0
    if is_ignored is not None:
        is_cause &= ~is_ignored
    if _are_text(causes):
        # The finished y is checked too, but here the errors name the rows of the user's table.
        _checked_names(np.where(is_cause, causes, ""), is_censored=~is_cause)

    subject = subjects.number
    n_subjects = int(subject.max(initial=-1)) + 1
    has_event = np.bincount(subject, is_event_row, n_subjects) > 0
    cause_row = np.full(n_subjects, -1)
    cause_row[subject[is_cause]] = np.flatnonzero(is_cause)
    subjects.refuse(is_event_row & (cause_row[subject] < 0), "An event's cause is missing", _ADVICE)
    subjects.refuse(
        is_cause & ~has_event[subject],
        "There is a cause but no event",
        "Mark the event, or leave the cause blank.",
    )
    subjects.refuse(
        is_cause & (causes != causes[cause_row[subject]]),
        "cause differs between the rows",
        "Give only the cause of the first event.",
    )
    return as_labels(values, "cause").take(cause_row).where(has_event)


def _status_spellings(values: object, name: str) -> pd.Series:
    """Return each value's `loose_spelling`, with "" for every way of writing a missing one."""
    return map_distinct(as_series(values, name), loose_spelling).fillna("")
