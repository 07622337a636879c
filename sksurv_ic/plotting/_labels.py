"""The names that plots give to curves, causes and groups of rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.arguments import count_rows
from .._design.columns import is_frame
from .._typing import Array, Features, Target
from ..target.columns import number_labels
from ..target.reordered import check_lined_up

# matplotlib's default colours repeat after ten, so a legend cannot tell more curves apart.
_N_COLOURS = 10
# A label that quotes more columns than this is too long for a legend.
_MAX_COLUMNS_IN_LABEL = 2


def as_plain_text(label: object) -> str:
    """Return text that matplotlib shows exactly as `label` is written. None gives no text."""
    if label is None:
        return ""
    # matplotlib would typeset whatever lies between two dollar signs as a formula.
    text = str(label).replace("$", r"\$")
    # It would also leave a label out of the legend if it began with an underscore.
    if text.startswith("_"):
        return "\N{ZERO WIDTH SPACE}" + text
    return text


def format_value(value: object) -> str:
    """Return a value as short text. A float gets at most six significant digits."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def cause_name(cause: object) -> str:
    """Return a cause's name for a legend: "Illness" for "illness", and "Cause 1" for 1.

    A name with a capital of its own, such as "GvHD" or "non-CV death", stays as it is.
    """
    if not isinstance(cause, str):
        return f"Cause {cause}"
    return cause.capitalize() if cause.islower() else cause


def read_labels(labels: Sequence[str] | None, n_curves: int, parameter: str) -> list[str | None]:
    """Return a name for each curve, or None for each if there are no labels.

    `parameter` is what the error calls `labels` if their number is wrong.
    """
    if labels is None:
        return [None] * n_curves
    names: list[str | None] = [str(label) for label in np.atleast_1d(labels)]
    if len(names) != n_curves:
        raise ValueError(f"{parameter} has {len(names)} names for {n_curves} curves.")
    return names


def default_row_labels(X: Features, n_rows: int) -> list[str] | None:
    """Return a name for each row of X, or None if there is one row or too many for a legend.

    If the rows of a frame differ in only a few columns, the names quote those, as in "dose = 1.5".
    Otherwise they give the index or the position, as in "Row 0".
    """
    if not 1 < n_rows <= _N_COLOURS:
        return None

    if is_frame(X):
        differing = [column for column in X.columns if len(set(X[column])) > 1]
        if 0 < len(differing) <= _MAX_COLUMNS_IN_LABEL:
            phrases_by_column = [
                [f"{column} = {format_value(value)}" for value in X[column]] for column in differing
            ]
            return [", ".join(phrases) for phrases in zip(*phrases_by_column, strict=True)]

    row_names = X.index if isinstance(X, pd.DataFrame | pd.Series) else range(n_rows)
    return [f"Row {name}" for name in row_names]


def read_groups(groups: ArrayLike | None, y: Target) -> dict[str, Array]:
    """Return the positions of each group's rows in y, under the group's name for a legend."""
    group_of_row, names = number_groups(groups, y)
    return {name: np.flatnonzero(group_of_row == number) for number, name in enumerate(names)}


def number_groups(groups: ArrayLike | None, y: Target) -> tuple[Array, list[str]]:
    """Return the number of each row's group, and the groups' names for a legend.

    `groups` has a label for each row. The groups come in sorted order, or in that of a category's
    levels. Without `groups`, all rows form one group.
    """
    n_rows = count_rows(y)
    if groups is None:
        return np.zeros(n_rows, dtype=int), ["All"]

    group_of_row, levels = number_labels(groups, "groups")
    if len(group_of_row) != n_rows:
        raise ValueError(f"groups has {len(group_of_row)} rows but y has {n_rows}.")
    check_lined_up(groups, y, "groups")
    if len(levels) > _N_COLOURS:
        raise ValueError(f"groups has {len(levels)} values; the most is {_N_COLOURS}.")

    # A pandas or polars series knows the name of its column.
    column_name = getattr(groups, "name", None)
    prefix = f"{column_name} = " if column_name else ""
    return group_of_row, [prefix + format_value(level) for level in levels]


def stratum_names(labels: pd.Index) -> list[str]:
    """Return a name for each stratum, such as "arm = placebo, sex = male"."""
    if len(labels) > _N_COLOURS:
        raise ValueError(
            f"The model has {len(labels)} strata, and a picture takes {_N_COLOURS}. "
            "Choose one with stratum=."
        )
    return [
        ", ".join(f"{column} = {format_value(value)}" for column, value in row.items())
        for row in labels.to_frame().to_dict("records")
    ]
