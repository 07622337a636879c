"""Code the category and text columns of a table as 0/1 columns, keeping missing values missing."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from .._typing import Array
from ..exceptions import UnseenLevelWarning, first_few, refuse_rows, warn
from ..target.columns import (
    MISSING_WORDS,
    as_labels,
    as_series,
    frame_columns,
    map_distinct,
    plain_series,
    to_numbers,
)

# A column with more levels probably names the subjects, and would get a coefficient for each.
MAX_LEVELS = 100
_TIME_KINDS = ("datetime64", "datetime", "date", "time", "period", "timedelta64", "timedelta")
_NUMBER_KINDS = "biuf"
_OR_CATEGORY = "Write numbers like 1234.5, or make the column a category."


@dataclass(frozen=True)
class Levels:
    """The levels `seen` in training, with their `shares`.

    Other `declared` ones get the training rows' average. None stands for any, as polars'
    Categorical declares.
    """

    seen: list[str]
    shares: Array
    declared: list[str] | None

    @classmethod
    def fit(cls, column: Any, name: str, nan_allowed: bool) -> Self | None:
        """None for a column of numbers."""
        raw = plain_series(column, name)
        is_open = type(column.dtype).__name__ == "Categorical"  # polars' declares no levels
        if raw.dtype.kind in _NUMBER_KINDS:
            return None
        if infer_dtype(raw) in _TIME_KINDS:
            raise ValueError(
                f"{name} holds dates or durations. Make it a number, such as years since a date."
            )
        labels, declared = as_text(raw, name), []
        if isinstance(raw.dtype, pd.CategoricalDtype):
            declared = as_text(raw.cat.categories, name).dropna().unique().tolist()
        elif not is_open:
            distinct = as_series(raw.dropna().unique(), name).dropna()
            if distinct.empty or pd.to_numeric(distinct, errors="coerce").notna().any():
                return None
            refuse_rows(
                nan_allowed & map_distinct(labels, str.lower).isin(MISSING_WORDS),
                f"{name} has text that may be a level or mean unmeasured",
                "Make those values missing, or make the column a category.",
                labels,
            )
        counts = labels.value_counts()
        if len(counts) > MAX_LEVELS:
            raise ValueError(
                f"{name} has {len(counts)} levels; the most is {MAX_LEVELS}. Drop it if it names "
                "the subjects, or else encode it first."
            )
        seen = [level for level in declared or sorted(counts.index) if level in counts.index]
        shares = counts[seen].to_numpy() / counts.sum()
        return cls(seen, shares, None if is_open else declared) if seen else None

    def indicators(self, column: Any, name: str) -> Array:
        """A column for each level that was seen."""
        labels = as_text(column, name)
        code = pd.Index(self.seen).get_indexer(labels)
        unseen = labels.notna().to_numpy() & (code < 0)
        if self.declared is not None:
            refuse_rows(
                unseen & ~labels.isin(self.declared),
                f"{name} has a level that fit did not see",
                "Make the column a category that declares every level, before any split.",
                labels,
            )
        if unseen.any():
            warn(
                f"No training row had the level {first_few(labels[unseen].unique())} of {name}. "
                "It gets the average effect of the others.",
                UnseenLevelWarning,
            )
        table = np.vstack([np.eye(len(self.seen)), self.shares, np.nan * self.shares])
        return table[np.where(unseen, -2, code)]


def as_text(column: Any, name: str) -> pd.Series:
    """One label for 1, 1.0 and "1"."""
    return map_distinct(
        as_labels(column, name).astype(object),
        lambda value: value if isinstance(value, str) else str(value).removesuffix(".0"),
    )


@dataclass(frozen=True)
class Categories:
    """Each input column's levels, or None for numbers.

    The first level is the reference and gets no column, unless it is the only one or
    `every_level` is set. Then the commonest comes first, so that their names do not matter.
    The columns that are `left_out` get none.
    """

    names: list[str]
    levels: list[Levels | None]
    every_level: bool = False
    left_out: Collection[int] = ()

    @classmethod
    def fit(
        cls, X: Any, names: list[str], nan_allowed: bool, every_level: bool, left_out: Any
    ) -> Self:
        levels: list[Levels | None] = [None] * len(names)
        if hasattr(X, "columns") and not is_all_numbers(X):
            for j, column in enumerate(columns_of(X)):
                levels[j] = (
                    None if j in left_out else Levels.fit(column, title_of(names[j]), nan_allowed)
                )
        return cls(names, levels, every_level, left_out)

    @property
    def coded_names(self) -> list[str]:
        return [name for j in range(len(self.names)) for name in self._coded_names(j)]

    def _coded_names(self, position: int) -> list[str]:
        name, levels = self.names[position], self.levels[position]
        if levels is None:
            return [] if position in self.left_out else [name]
        return [f"{name}_{levels.seen[k]}" for k in self._kept(levels)]

    @property
    def source(self) -> Array:
        """For each coded column, the position of the column that it comes from."""
        widths = [len(self._coded_names(j)) for j in range(len(self.names))]
        return np.repeat(np.arange(len(widths)), np.array(widths, dtype=int))

    def columns_named(self, name: Any) -> Array:
        """The coded columns of an input column."""
        return np.flatnonzero(
            np.array([name == own for own in self.names], dtype=bool)[self.source]
        )

    def by_input(self, values: Array) -> Array:
        return values

    def encode(self, X: Any) -> Array:
        return np.hstack([self.encode_column(j, column) for j, column in enumerate(columns_of(X))])

    def encode_column(self, position: int, column: Any) -> Array:
        name, levels = title_of(self.names[position]), self.levels[position]
        if position in self.left_out:
            return np.zeros((len(column), 0))
        if levels is None:
            return to_numbers(column, name, _OR_CATEGORY)[:, None]
        return levels.indicators(column, name)[:, self._kept(levels)]

    def reference_indicators(self, coded: Array, among: Array) -> Array:
        """For each category `among` the coded columns, one that marks its reference level."""
        source = self.source
        parts = [coded[:, source == j] for j in np.unique(source[among]) if self.levels[j]]
        return np.column_stack([coded[:, :0], *(1 - part.sum(axis=1) for part in parts)])

    def _kept(self, levels: Levels) -> Array:
        if self.every_level:
            return np.argsort(-levels.shares, kind="stable")
        return np.arange(len(levels.seen) > 1, len(levels.seen))


def is_all_numbers(frame: Any) -> bool:
    return all(
        dtype.is_numeric() if hasattr(dtype, "is_numeric") else dtype.kind in _NUMBER_KINDS
        for dtype in frame.dtypes
    )


def columns_of(X: Any) -> list[Any]:
    X = X.toarray() if sparse.issparse(X) else X
    return frame_columns(
        X if hasattr(X, "columns") else np.array(X, getattr(X, "dtype", object), ndmin=2)
    )


def title_of(name: str) -> str:
    return f"X's column {name!r}"
