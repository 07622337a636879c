"""Learn the strata from some columns of X, and find the stratum of any row.

A stratified model has a baseline of its own for each combination of the levels of those columns.
This module numbers the combinations 0, 1, ..., so that the models need to know nothing of labels.
The order is that of a category's levels, or else sorted.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import Array, Columns, Features
from .._utils.groups import number_rows
from .._utils.saving import Savable
from ..exceptions import first_few, refuse_rows
from ..target.columns import as_labels, as_list, as_text, frame_columns, refuse_two_spellings
from .columns import column_position, is_frame


@dataclass(frozen=True)
class Strata(Savable):
    """The strata that the training rows have.

    Attributes
    ----------
    columns : dict of int to str
        The position in X and the name of each column that defines the strata.
    labels : Index
        Each stratum's label as the user gave it. With several columns it is a MultiIndex.
    keys : MultiIndex
        The same labels as text, by which new rows are matched. So 1 and 1.0 are one stratum.
    """

    columns: dict[int, str]
    labels: pd.Index
    keys: pd.Index

    @classmethod
    def fit(cls, X: Features, chosen: Columns, names: list[object]) -> Self:
        """Learn the strata. `chosen` is one of X's column `names`, a position, or a list."""
        columns = _chosen_columns(chosen, names)
        table = _read_labels(X, columns)
        for name, column in table.items():
            refuse_two_spellings(column, f"The stratum {name!r}")
        combinations = table.drop_duplicates().infer_objects()
        combinations = combinations.sort_values(list(combinations), key=_sort_key)
        # A category has given its order by now, so its labels can become plain values.
        combinations = combinations.astype(object).infer_objects()
        if len(columns) > 1:
            labels = pd.MultiIndex.from_frame(combinations)
        else:
            labels = pd.Index(combinations.iloc[:, 0])
        keys = _text_keys(combinations)
        return cls(columns, labels[~keys.duplicated()], keys.unique())

    def number(self, X: Features) -> Array:
        """Return each row's position among the `labels`, or -1 if its stratum was not seen."""
        table = _read_labels(X, self.columns)
        # Turning labels into text is slow, so do it only for one row of each combination.
        level_codes = [pd.factorize(table[name])[0] for name in table]
        first_rows, combination_of_row = number_rows(*level_codes)
        stratum_of_combination = self.keys.get_indexer(_text_keys(table.iloc[first_rows]))
        return stratum_of_combination[combination_of_row]

    def levels(self, X: Features) -> pd.Series:
        """Return each row's stratum as text for a message, such as "north, female"."""
        return _read_labels(X, self.columns).astype(str).agg(", ".join, axis=1)


def _chosen_columns(chosen: Columns, names: list[object]) -> dict[int, str]:
    """Return the names of the `chosen` columns by their positions, and refuse any that X lacks."""
    columns = {}
    unknown = []
    for choice in as_list(chosen):
        position = column_position(choice, names, "strata")
        if position is None:
            unknown.append(choice)
        else:
            columns[position] = str(names[position])
    if unknown:
        raise ValueError(f"strata holds {first_few(unknown)}, but X has {first_few(names)}.")
    return columns


def _read_labels(X: Features, columns: dict[int, str]) -> pd.DataFrame:
    """Return these columns of X as a frame of labels, and refuse rows in which one is missing."""
    if is_frame(X):
        all_columns = frame_columns(X)
        names = [str(label) for label in X.columns]
        # Under a formula, new rows may have other columns than the fit saw, so names come first.
        selected = [
            all_columns[names.index(name) if names.count(name) == 1 else position]
            for position, name in columns.items()
        ]
    elif sparse.issparse(X):
        selected = list(sparse.csc_array(X)[:, list(columns)].toarray().T)
    else:
        cells = np.asarray(X, dtype=getattr(X, "dtype", object))
        selected = list(cells[:, list(columns)].T)
    table = {
        name: as_labels(column, name)
        for name, column in zip(columns.values(), selected, strict=True)
    }
    for name, labels in table.items():
        refuse_rows(labels.isna(), f"The stratum {name!r} is missing", "Give those rows a level.")
    return pd.DataFrame(table)


def _sort_key(labels: pd.Series) -> pd.Series:
    """Return the values to sort by. Labels of mixed types can be compared only as text."""
    return labels.astype(str) if labels.dtype == object else labels


def _text_keys(table: pd.DataFrame) -> pd.Index:
    """Return an index with each row's labels as text."""
    return pd.MultiIndex.from_arrays([as_text(table[name], name) for name in table])
