"""Strata: the levels of some columns of X, each with a baseline of its own."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import Array
from ..exceptions import first_few, refuse_rows
from ..target.columns import as_labels, as_list, as_text, frame_columns
from .categories import refuse_two_spellings
from .curves import Curves, View
from .inputs import column_position
from .intervals import CurveIntervals
from .sample import Sample, number_rows, split_by, sum_by
from .saving import Savable


@dataclass(frozen=True)
class Strata(Savable):
    """The `columns` of X by their names, and the combinations of their levels that the fit saw.

    `labels` holds those as the user gave them, and `keys` as text, so that 1 is 1.0.
    """

    columns: dict[int, str]
    labels: pd.Index
    keys: pd.Index

    @classmethod
    def fit(cls, X: Any, chosen: Any, names: list[object]) -> Self:
        """`chosen` is one of the columns' `names`, a position, or a list of them."""
        chosen = as_list(chosen)
        positions = [column_position(each, names, "strata") for each in chosen]
        if unknown := [each for each, j in zip(chosen, positions, strict=True) if j is None]:
            raise ValueError(f"strata holds {first_few(unknown)}, but X has {first_few(names)}.")
        columns = {j: str(names[j]) for j in positions if j is not None}
        table = _levels(X, columns)
        for name, column in table.items():
            refuse_two_spellings(column, f"The stratum {name!r}")
        labels = table.drop_duplicates().infer_objects()
        labels = labels.sort_values(
            list(labels), key=lambda c: c.astype(str) if c.dtype == object else c
        )
        labels = labels.astype(object).infer_objects()  # a category has given its order by now
        keys = _keys(labels)
        index = (
            pd.MultiIndex.from_frame(labels) if len(columns) > 1 else pd.Index(labels.iloc[:, 0])
        )
        return cls(columns, index[~keys.duplicated()], keys.unique())

    def number(self, X: Any) -> Array:
        """Each row's place among the labels, or -1."""
        table = _levels(X, self.columns)
        first, number = number_rows(*(pd.factorize(table[name])[0] for name in table))
        return self.keys.get_indexer(_keys(table.iloc[first]))[number]

    def levels(self, X: Any) -> pd.Series:
        return _levels(X, self.columns).astype(str).agg(", ".join, axis=1)


def _levels(X: Any, columns: dict[int, str]) -> pd.DataFrame:
    if hasattr(X, "columns"):
        every, names = frame_columns(X), [*map(str, X.columns)]
        # Under a formula, new rows may have other columns than the fit saw.
        places = [names.index(n) if names.count(n) == 1 else j for j, n in columns.items()]
        given = [every[j] for j in places]
    elif sparse.issparse(X):
        given = list(sparse.csc_array(X)[:, list(columns)].toarray().T)
    else:
        given = list(np.asarray(X, dtype=getattr(X, "dtype", object))[:, list(columns)].T)
    table = {name: as_labels(own, name) for name, own in zip(columns.values(), given, strict=True)}
    for name, labels in table.items():
        refuse_rows(labels.isna(), f"The stratum {name!r} is missing", "Give those rows a level.")
    return pd.DataFrame(table)


def _keys(table: pd.DataFrame) -> pd.Index:
    return pd.MultiIndex.from_arrays([as_text(table[name], name) for name in table])


def split_strata(sample: Sample) -> dict[int, Sample]:
    """The rows of each stratum that has any."""
    assert sample.stratum is not None
    groups = split_by(sample.stratum, np.arange(len(sample)))
    return {
        int(sample.stratum[rows[0]]): replace(sample.take(rows), stratum=None) for rows in groups
    }


def parts_of(curves: Any, sample: Sample) -> list[tuple[Any, Sample]]:
    """Each stratum's curves and rows, from those of an estimator and the rows as they take them."""
    if sample.stratum is None:
        return [(curves, sample)]
    rows = split_strata(replace(sample, X=sample.X[:, :-1]))
    return [(curves.curves.parts[number], own) for number, own in rows.items()]


def by_stratum(function: Callable[[Any, Array], Array], curves: Any, X: Array) -> Array:
    """A function of each stratum's conditional curves and rows, with a first axis for those."""
    if not isinstance(curves.curves, StratifiedCurves):
        return function(curves, X)
    rows, parts = [own for _, own in _groups(X)], curves.curves.parts
    found = np.concatenate([function(parts[int(X[own[0], -1])], X[own, :-1]) for own in rows])
    return found[np.argsort(np.hstack(rows))]


def within_strata(X: Array, sample: Sample) -> Array:
    """X as it would be if every stratum had the overall mean. Only that informs coefficients."""
    if sample.stratum is None or not X.size:
        return X
    _, first, stratum = np.unique(sample.stratum, return_index=True, return_inverse=True)
    deviations = X - X[first].take(stratum, axis=0)  # exactly zero where a column is constant
    means = sum_by(stratum, deviations.T * sample.weight) / np.bincount(stratum, sample.weight)
    deviations += (sample.weight @ X / sample.weight.sum() - means.T).take(stratum, axis=0)
    return deviations


@dataclass(frozen=True)
class StratifiedCurves(Curves):
    """The last column of X is the number of the row's stratum."""

    parts: Mapping[int, Any]

    stratified = True

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        return self._by_stratum("cumulative_hazard", X, times)

    def log_hazard(self, X: Array, times: Array) -> Array:
        return self._by_stratum("log_hazard", X, times)

    def smoothed(self) -> Curves:
        return StratifiedCurves({number: part.smoothed() for number, part in self.parts.items()})

    def _viewed(self, view: View, start: float) -> Curves:
        return StratifiedCurves({number: part.viewed(view) for number, part in self.parts.items()})

    def _by_stratum(self, method: str, X: Array, times: Array) -> Array:
        result = np.empty((len(X), times.shape[1]))
        for number, rows in _groups(X):
            own = times if len(times) == 1 else times[rows]
            result[rows] = getattr(self.parts[number], method)(X[rows, :-1], own)
        return result


@dataclass(frozen=True)
class StratifiedIntervals(CurveIntervals):
    parts: Mapping[int, CurveIntervals]

    @property
    def adjustments(self) -> list[str]:
        return list(dict.fromkeys(each for own in self.parts.values() for each in own.adjustments))

    def groups(self, curves: Any, X: Array) -> Iterator[tuple[Any, Any, Any, Array]]:
        for number, rows in _groups(X):
            own = self.parts[number].groups(curves.curves.parts[number], X[rows, :-1])
            yield rows, *next(own)[1:]

    def _without_rows(self) -> CurveIntervals:
        parts: dict[int, Any] = {k: own._without_rows() for k, own in self.parts.items()}
        return StratifiedIntervals(parts)

    def through(self, view: View, curves: Any) -> CurveIntervals:
        spans = curves.curves.parts
        return StratifiedIntervals(
            {k: own.through(view, spans[k]) for k, own in self.parts.items()}
        )

    def bounds(self, curves: Any, X: Array, times: Array, level: float, band: bool) -> Any:
        result = np.empty((2, len(X), len(times)))
        for number, rows in _groups(X):
            own = curves.curves.parts[number], X[rows, :-1]
            result[:, rows] = self.parts[number].bounds(*own, times, level, band)
        return result[0], result[1]


def _groups(X: Array) -> Iterator[tuple[int, Array]]:
    return ((int(X[rows[0], -1]), rows) for rows in split_by(X[:, -1], np.arange(len(X))))
