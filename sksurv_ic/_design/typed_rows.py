"""Turn rows of features, as people type them, into tables that a `FeatureReader` takes.

A prediction takes a table. The rows of a contrast are more often written by hand: as a dict such as
``{"arm": "control"}``, as a Series such as ``X.iloc[0]``, or as a flat list of values.
"""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import Features, TypedRows
from ..exceptions import first_few
from .categories import columns_of
from .features import FeatureReader, column_labels
from .formula.coding import Formulas


def as_table(
    rows: TypedRows, reader: FeatureReader, parameter: str, others: Features = None
) -> Features:
    """Return the rows as a table. One that is a table already is returned as it is.

    Values that are given by name may leave out columns, which are then taken from the table
    `others`. An error names the `parameter` that held the rows.
    """
    if rows is None:
        raise ValueError(f"{parameter} is None, but a contrast needs the features of its rows.")
    labels = training_labels(reader)
    has_labels = reader.has_names or bool(reader.number_labels)
    given = _values_by_label(rows, labels, has_labels, parameter)
    if given is None:
        return rows

    inherited = {}
    if others is not None:
        other_labels = column_labels(others) if has_labels else None
        inherited = dict(zip(other_labels or labels, columns_of(others), strict=True))
    if unknown := [label for label in given if label not in labels and label not in inherited]:
        raise ValueError(
            f"{parameter} names {first_few(unknown)}, but the features are {first_few(labels)}."
        )

    values = inherited | given
    table = _frame({label: values[label] for label in labels if label in values}, parameter)
    if isinstance(rows, pd.Series) and rows.name is not None and len(table) == 1:
        table.index = pd.Index([rows.name])
    if has_labels:
        return table
    if lacking := [label for label in labels if label not in values]:
        raise ValueError(f"{parameter} lacks {first_few(lacking)}.")
    return table.set_axis(range(len(labels)), axis="columns")


def training_labels(reader: FeatureReader) -> list[Hashable]:
    """Return the labels of the training columns. Those of an array are x0, x1 and so on."""
    coding = reader.coding
    names = coding.inputs if isinstance(coding, Formulas) else coding.names
    return list(reader.number_labels or names)


def _values_by_label(
    rows: TypedRows, labels: list[Hashable], has_labels: bool, parameter: str
) -> dict[Hashable, object] | None:
    """Return each column's value or values, or None if the rows are a table already."""
    if isinstance(rows, Mapping):
        return dict(rows.items())
    if column_labels(rows) is not None or sparse.issparse(rows):
        return None
    if isinstance(rows, pd.Series):
        is_column = labels == [rows.name] and rows.name not in rows.index
        if (has_labels or set(rows.index) <= set(labels)) and not is_column:
            return dict(rows.items())

    values = np.atleast_1d(rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object))
    if values.ndim > 1:
        return None
    if len(labels) == 1:
        return {labels[0]: values.tolist()}
    if len(values) != len(labels):
        raise ValueError(
            f"{parameter} has {len(values)} values, but the model has {len(labels)} features."
        )
    return dict(zip(labels, values.tolist(), strict=True))


def _frame(values: dict[Hashable, object], parameter: str) -> pd.DataFrame:
    """Return a frame of these columns, matched by position. A single value fills its column."""
    columns = {label: pd.Series(value).reset_index(drop=True) for label, value in values.items()}
    lengths = {len(column) for column in columns.values()} - {1}
    if len(lengths) > 1:
        raise ValueError(
            f"{parameter} needs one value of each feature, or one for every row, but its features "
            f"have {first_few(sorted(lengths))} values."
        )
    n_rows = max(lengths, default=1)
    for label, column in columns.items():
        if len(column) == 1:
            columns[label] = column.repeat(n_rows).reset_index(drop=True)
    return pd.DataFrame(columns)
