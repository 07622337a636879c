"""Code the categorical and text columns of X as indicators, when no formula is given.

The *input* columns are those of the user's X, and the *coded* columns those of the matrix that is
fitted. A column of numbers stays as it is. A column of labels with k levels becomes k - 1 columns
of 0 and 1, which compare each level with the first. Missing values stay missing.

Text can hold either labels or badly formatted numbers, and a wrong guess would give a plausible but
wrong fit. So this module also decides which a column holds, and refuses it if that is unclear.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from .._typing import Array, Features
from ..exceptions import first_few, refuse_rows
from ..target.columns import (
    MISSING_WORDS,
    as_labels,
    as_series,
    frame_columns,
    is_polars_categorical,
    map_distinct,
    parse_numbers,
    plain_series,
    refuse_two_spellings,
    to_numbers,
)
from .columns import is_frame
from .levels import Levels

# What pandas' `infer_dtype` calls dates and durations.
_TIME_KINDS = ("datetime64", "datetime", "date", "time", "period", "timedelta64", "timedelta")
# NumPy's kinds of flags, signed and unsigned integers, and floats.
_NUMBER_KINDS = "biuf"
# Numbers as people write them, such as 1,5 or 1 234.50 or $12 or 7%.
_WRITTEN_NUMBER = re.compile(r"[-+\u2212(]?[$€£]?\s?[.,]?\d[\d.,'\u2019\s]*[%$€£)]?")
_UNREADABLE_NUMBER_ADVICE = "Write numbers like 1234.5, or make the column a category."
_AMBIGUOUS_TEXT_ADVICE = (
    "If they are measurements, convert the column with pandas.to_numeric, or read the file with "
    "decimal=',' or thousands=',' where it needs that. If they are labels, make the column a "
    "category with astype('category'), or put it in C() in a formula."
)


@dataclass(frozen=True)
class Categories:
    """The coding of X's columns, as learnt from the training rows.

    Attributes
    ----------
    names : list of str
        The names of the input columns.
    levels : list of Levels or None
        The levels of each input column, or None if it holds numbers or is left out.
    every_level : bool
        If false, the first level is the reference and gets no column, unless it is the only level.
        If true, every level gets one. The commonest then comes first, so that the levels' names
        cannot affect the fit.
    left_out : collection of int
        The positions of the input columns that get no coded column, such as strata.
    """

    names: list[str]
    levels: list[Levels | None]
    every_level: bool = False
    left_out: Collection[int] = ()

    @classmethod
    def fit(
        cls,
        X: Features,
        names: list[str],
        weights: Array | None,
        *,
        nan_allowed: bool,
        every_level: bool,
        left_out: Collection[int],
    ) -> Self:
        """Learn which columns of X hold labels, and their levels.

        `weights` are those of the rows, and `nan_allowed` says whether the estimator takes missing
        values. The other arguments become the attributes of the same names.
        """
        levels: list[Levels | None] = [None] * len(names)
        if may_hold_labels(X):
            for position, column in enumerate(columns_of(X)):
                title = title_of(names[position])
                if position not in left_out and holds_labels(column, title, nan_allowed):
                    levels[position] = Levels.fit(
                        column, title, weights, allows_any_level=is_polars_categorical(column)
                    )
        return cls(names, levels, every_level, left_out)

    @property
    def coded_names(self) -> list[str]:
        """The names of the coded columns, such as "age" and "arm_placebo"."""
        return [
            name for position in range(len(self.names)) for name in self._coded_names_of(position)
        ]

    @property
    def source(self) -> Array:
        """For each coded column, the position of the input column that it comes from."""
        widths = [len(self._coded_names_of(position)) for position in range(len(self.names))]
        return np.repeat(np.arange(len(widths)), np.array(widths, dtype=int))

    def columns_named(self, name: object) -> Array:
        """Return the positions of the coded columns that come from the input column `name`."""
        has_name = np.array([name == input_name for input_name in self.names], dtype=bool)
        return np.flatnonzero(has_name[self.source])

    def by_input(self, values: Array) -> Array:
        """Return `values`, which have an entry for each of the `names`, for each input column.

        Here those are the same. Under a formula they differ; see `Formulas.by_input`.
        """
        return values

    def encode(self, X: Features) -> Array:
        """Return the coded matrix, of shape (rows, coded columns)."""
        return np.hstack(
            [self.encode_column(position, column) for position, column in enumerate(columns_of(X))]
        )

    def encode_column(self, position: int, column: Collection[object]) -> Array:
        """Return the coded columns, of shape (rows, k), for values of one input column."""
        if position in self.left_out:
            return np.zeros((len(column), 0))
        title = title_of(self.names[position])
        levels = self.levels[position]
        if levels is None:
            return to_numbers(column, title, _UNREADABLE_NUMBER_ADVICE)[:, None]
        indicators = np.eye(len(levels.seen))[:, self._levels_with_columns(levels)]
        return levels.coded_rows(levels.codes(column, title), indicators)

    def reference_indicators(self, coded: Array, among: Array) -> Array:
        """Return the indicators of the reference levels, which the matrix `coded` lacks.

        `among` selects coded columns. The result has a column for each category among those.
        """
        source = self.source
        indicators = [
            1 - coded[:, source == position].sum(axis=1)
            for position in np.unique(source[among])
            if self.levels[position] is not None
        ]
        return np.column_stack([coded[:, :0], *indicators])

    def _coded_names_of(self, position: int) -> list[str]:
        """Return the names of the coded columns that one input column makes."""
        name = self.names[position]
        levels = self.levels[position]
        if levels is None:
            return [] if position in self.left_out else [name]
        return [f"{name}_{levels.seen[level]}" for level in self._levels_with_columns(levels)]

    def _levels_with_columns(self, levels: Levels) -> Array:
        """Return the positions in `levels.seen` of the levels that get a column, in their order."""
        if self.every_level:
            return np.argsort(-levels.shares, kind="stable")
        n_levels = len(levels.seen)
        return np.arange(1, n_levels) if n_levels > 1 else np.arange(n_levels)


def may_hold_labels(X: object) -> bool:
    """Return whether X is a frame with a column that is not numeric, or an array with some text.

    This quick check spares a matrix of numbers the reading of its columns one by one.
    """
    if is_frame(X):
        # polars' types have the method `is_numeric`, and those of pandas and NumPy have a `kind`.
        return not all(
            dtype.is_numeric() if hasattr(dtype, "is_numeric") else dtype.kind in _NUMBER_KINDS
            for dtype in X.dtypes
        )
    if X is None or sparse.issparse(X):
        return False
    cells = np.asarray(X)
    if cells.ndim != 2 or cells.dtype.kind not in "OU":  # only objects and strings can be text
        return False
    return any(isinstance(cell, str) for cell in cells.flat)


def holds_labels(column: object, name: str, nan_allowed: bool = False) -> bool:
    """Return whether a column is to be read as labels, and not as numbers.

    Plain text that mostly looks like numbers can be either, and is refused. The exception is text
    with two values, since one slope and one indicator then give the same fit. If `nan_allowed`,
    text such as "NA" is refused too, because it can be either a level or a missing value.
    Error messages call the column `name`.
    """
    series = plain_series(column, name)
    if series.dtype.kind in _NUMBER_KINDS or series.isna().all():
        return False
    if isinstance(series.dtype, pd.CategoricalDtype):
        return True
    refuse_dates(series, name)

    # Read the column in both ways. "NA" and the like are labels, but are missing measurements.
    labels = as_labels(series, name)
    measurements = as_series(series, name)
    counts = measurements.value_counts()
    is_number = pd.to_numeric(counts.index.astype(object), errors="coerce").notna()
    is_all_text = all(isinstance(value, str) for value in counts.index)
    if counts.empty or (is_number.all() and not is_all_text):
        return False
    refuse_two_spellings(labels, name)
    may_be_missing = labels.notna() & measurements.isna()
    if len(counts) <= 2 and not may_be_missing.any():
        is_indicator_already = set(counts.index) <= {"0", "1"}
        return not is_indicator_already

    _refuse_numbers_as_text(measurements, counts, is_number, name)
    if nan_allowed:
        refuse_rows(
            map_distinct(labels, lambda label: str(label).lower()).isin(MISSING_WORDS),
            f"{name} has text that may be a level or mean unmeasured",
            "Make those values missing, or make the column a category.",
            labels,
        )
    return True


def _refuse_numbers_as_text(
    measurements: pd.Series, counts: pd.Series, is_number: Array, name: str
) -> None:
    """Refuse text in which most of the distinct values, or most of the rows, look like numbers.

    `counts` has the frequency of each distinct value, and `is_number` whether pandas can read it.
    """
    is_written_number = [bool(_WRITTEN_NUMBER.fullmatch(str(value))) for value in counts.index]
    looks_numeric = is_number | np.array(is_written_number)
    if looks_numeric.mean() > 0.5 or np.average(looks_numeric, weights=counts) > 0.5:
        # If some values cannot be read as numbers, this raises an error that names their rows.
        advice = f"Most of its values look like numbers. {_AMBIGUOUS_TEXT_ADVICE}"
        parse_numbers(measurements, name, advice)
        raise ValueError(
            f"{name} holds text that looks like numbers ({first_few(counts.index)}). "
            f"{_AMBIGUOUS_TEXT_ADVICE}"
        )


def refuse_dates(column: object, name: str) -> None:
    """Refuse a column of dates or durations, whose unit as a number only the user can choose."""
    if infer_dtype(plain_series(column, name)) in _TIME_KINDS:
        raise ValueError(
            f"{name} holds dates or durations. Make it a number, such as years since a date."
        )


def columns_of(X: Features) -> list[pd.Series]:
    """Return the columns of X: series if it is a frame, and otherwise flat arrays."""
    if is_frame(X):
        return frame_columns(X)
    if sparse.issparse(X):
        return frame_columns(np.atleast_2d(sparse.csr_array(X).toarray()))
    # Nested lists are read as objects, so that numbers beside text stay numbers.
    return frame_columns(np.array(X, dtype=getattr(X, "dtype", object), ndmin=2))


def title_of(name: str) -> str:
    """Return the words by which error messages refer to a column of X."""
    return f"X's column {name!r}"
