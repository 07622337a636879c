"""Read the user's rows when a subject has several, one for each episode of its features.

In a fit, y says which rows of X belong to which subject. In a prediction, the `episodes` argument
does. Results have one row for each subject, in the order in which the subjects first appear.
`Subjects`, from `target.episodes`, is the index from rows to subjects that these functions use.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import Array, EpisodeTable, Features
from ..target.columns import as_columns, to_labels, to_numbers
from ..target.episodes import Subjects, rows_in_use, used_in_order
from ..target.round_off import snap
from ..target.rules import named_columns
from .arguments import count_rows
from .episodes import Episodes


def replace_unused_rows(X: Features, y: Array, subjects: Subjects) -> Features:
    """Return X with each row that the fit will not use replaced by its subject's first row.

    A row is unused if it starts after the subject's outcome is known, or covers no time. It may
    hold anything, even missing values. Replacing it, where dropping it would not, keeps the row
    numbers in error messages the same as the user's.
    """
    is_used = rows_in_use(y, subjects)
    if X is None or is_used.all() or count_rows(X) != len(y):
        return X
    subjects_first_row = subjects.first[subjects.number]
    return take_rows(X, np.where(is_used, np.arange(len(y)), subjects_first_row))


def take_rows(X: Any, rows: Array) -> Any:
    """Return the rows at these positions of any array, frame, sparse matrix or list."""
    if not hasattr(X, "shape"):
        return [X[row] for row in rows]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if sparse.issparse(X):
        return X.tocsr()[rows]
    return X[rows]


def rows_that_change_features(X: Array, y: Array, subjects: Subjects) -> Array:
    """Return the positions of the rows in use that begin a subject or change its features."""
    rows = used_in_order(y, subjects)
    subject_and_features = np.column_stack([subjects.number[rows], X[rows]])
    differs_from_previous = np.diff(subject_and_features, axis=0, prepend=-1).any(axis=1)
    return rows[differs_from_previous]


def one_stratum(subjects: Subjects, stratum: Array) -> Array:
    """Return each subject's stratum from those of the rows, and refuse a subject that has two."""
    advice = "A subject stays in one stratum. Make what changes a feature."
    return subjects.constant(stratum, "The level of strata", advice)


def subject_totals(subjects: Subjects, values: Array) -> Array:
    """Return the sum of each subject's rows of `values`, with subjects in order of appearance."""
    totals = np.zeros((len(subjects.labels), *values.shape[1:]))
    np.add.at(totals, subjects.number, values)
    return totals[_in_order_of_appearance(subjects)]


def _in_order_of_appearance(subjects: Subjects) -> Array:
    """Return the subjects' numbers in the order in which they first appear among the rows."""
    return pd.unique(subjects.number)


def read_path(
    episodes: EpisodeTable, X: Array, stratum: Array | None, known: Array, earliest: float
) -> tuple[Episodes, Array | None]:
    """Assemble the rows of X into a path for each subject, along which to predict.

    Each row's features hold until the subject's next row starts, so a path has no gaps.

    Parameters
    ----------
    episodes : table, dict or structured array
        The user's "subject" and "start" for each row. Any "stop" serves only to leave out the rows
        that cover no time.
    X : ndarray of shape (n_rows, n_features)
        The coded features.
    stratum : ndarray of shape (n_rows,) or None
        The number of each row's stratum.
    known : ndarray
        The sorted training times. A start that differs from one only by round-off is that time.
    earliest : float
        The time at which the model's curves begin. A path that starts by then starts at 0.

    Returns
    -------
    paths : Episodes
        The subjects, in order of first appearance.
    stratum : ndarray of shape (n_subjects,) or None
        Their strata.
    """
    # X is included so that its length is checked against the others.
    columns = as_columns(_episode_columns(episodes) | {"X": X})
    start = snap(to_numbers(columns["start"], "start"), known)
    stated_stop = to_numbers(columns["stop"], "stop") if "stop" in columns else None
    subjects = Subjects.of(to_labels(columns["subject"], "subject"), start, stated_stop)
    subjects.check_starts(start)

    stop = subjects.following(start)
    first_start = start[subjects.first]
    start[subjects.first] = np.where(first_start > earliest, first_start, 0.0)

    rows = subjects.order
    paths = Episodes.of(X[rows], start[rows], stop[rows], subjects.number[rows])
    subject_order = _in_order_of_appearance(subjects)
    subject_stratum = None if stratum is None else one_stratum(subjects, stratum)[subject_order]
    return paths.take(subject_order), subject_stratum


def _episode_columns(episodes: object) -> dict[str, object]:
    """Return the columns "subject", "start" and any "stop" of the user's `episodes`."""
    field_names = getattr(getattr(episodes, "dtype", None), "names", None)
    if isinstance(episodes, dict):
        columns = episodes
    elif field_names or hasattr(episodes, "columns"):
        columns = named_columns(episodes)
    else:
        columns = {}
    if "subject" not in columns or "start" not in columns:
        raise ValueError("episodes must be a table, a dict or a y with 'subject' and 'start'.")
    return {name: columns[name] for name in ("subject", "start", "stop") if name in columns}
