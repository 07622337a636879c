"""Find the column of X that a user means, in an option such as ``strata=``.

Users choose a column by its label or by its position. The two can clash, because a frame's labels
may be whole numbers. Such a choice is refused, since a guess could silently fit another model.
"""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from .._typing import Table
from .._utils.parameters import is_whole
from ..target.columns import names_like

# What an estimator that takes no missing values tells the user to do with them.
MISSING_VALUE_ADVICE = (
    "To impute them, fit MultipleImputation(model) in place of the model. To keep only the "
    "complete rows, set keep = pandas.DataFrame(X).notna().all(axis=1).to_numpy(), and pass "
    "X[keep] and y[keep]."
)


def is_frame(X: object) -> TypeGuard[Table]:
    """Return whether X is a pandas or polars frame, whose columns have labels."""
    return hasattr(X, "columns")


def column_position(chosen: object, labels: Sequence[object], parameter: str) -> int | None:
    """Return the position of the column that `chosen` names, or None if there is no such column.

    Parameters
    ----------
    chosen : object
        A label or a position, which may be negative. Text is always a label. It can name a label
        that is a number, or one that differs in case or outer spaces if only one does.
    labels : sequence
        The labels of X's columns.
    parameter : str
        The name of the option that holds `chosen`, for the error message.
    """
    matches = [position for position, label in enumerate(labels) if str(label) == str(chosen)]
    if isinstance(chosen, str):
        if matches:
            return matches[0]
        similar_labels = names_like(chosen, labels)
        return labels.index(similar_labels[0]) if len(similar_labels) == 1 else None

    # The number 1 does not name the label "1".
    matches = [position for position in matches if not isinstance(labels[position], str)]
    n_columns = len(labels)
    if (
        isinstance(chosen, int | np.integer)
        and is_whole(chosen)
        and -n_columns <= chosen < n_columns
    ):
        position = int(chosen) % n_columns
        if matches and position not in matches:
            raise ValueError(
                f"{parameter} holds {chosen}, which is the label of one column of X and the "
                f"position of another. Write it as text, '{chosen}', for the column with that "
                f"label, or '{labels[position]}' for the one at that position."
            )
        return position
    return matches[0] if matches else None
