"""Check that a table follows the subjects of a ``y`` that was sorted out of a table of visits.

The ``y`` of `from_visits` is sorted by subject. If the visits list the subjects in another order,
a table made by ``groupby`` lines up with it and one made by ``drop_duplicates`` does not. Only the
subjects' labels can tell the two apart.
"""

from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array
from .columns import as_text


class ReorderedTarget(np.ndarray):
    """A ``y`` that knows a hash of each row's subject, and the name of the column of subjects."""

    subject_hashes: Array | None = None
    subject_column: str | None = None

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        if self.subject_hashes is None or np.ndim(part) != 1 or part.dtype.names is None:
            return part
        selects_fields = part.dtype != self.dtype
        hashes = self.subject_hashes if selects_fields else self.subject_hashes[key]
        return _as_reordered(part, hashes, self.subject_column)

    def take(self, indices: Any, *args: Any, **kwargs: Any) -> Any:
        return self[np.asarray(indices)]

    def copy(self, order: Any = "C") -> Any:
        return _as_reordered(np.array(self), self.subject_hashes, self.subject_column)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __reduce__(self) -> Any:
        return _as_reordered, (np.asarray(self), self.subject_hashes, self.subject_column)


def _as_reordered(y: Array, hashes: Array | None, column: str | None) -> ReorderedTarget:
    reordered = y.view(ReorderedTarget)
    reordered.subject_hashes = hashes
    reordered.subject_column = column
    return reordered


def mark_if_reordered(y: Array, number: Array, subjects: Array, column: str | None) -> Array:
    """`number` is each visit's place among the `subjects`, which come from this `column`."""
    if (np.diff(pd.unique(number)) > 0).all():
        return y
    return _as_reordered(y, _hashes(subjects), column)


def check_lined_up(table: object, y: object, name: str = "X") -> None:
    """Refuse a table or a column that does not show by its labels that it follows such a ``y``."""
    if table is None or not isinstance(y, ReorderedTarget) or y.subject_hashes is None:
        return
    labels = []
    if y.subject_column in list(getattr(table, "columns", ())):
        labels.append(table[y.subject_column])  # type: ignore[index]
    if isinstance(table, pd.DataFrame | pd.Series):
        index = table.index
        if y.subject_column in index.names:
            index = index.get_level_values(y.subject_column)
        # Row numbers may equal the subjects by chance, as after drop_duplicates and reset_index.
        if index.name is not None or index.dtype.kind != "i":
            labels.append(index.to_flat_index())
    if any(np.array_equal(_hashes(each), y.subject_hashes) for each in labels):
        return
    raise ValueError(
        "from_visits sorted y by subject, but its table lists the subjects in another order, and "
        f"the index of {name} does not show that it is sorted too. The rows may be paired wrongly. "
        "Pass features= to from_visits, which returns X and y lined up; or pass "
        f"return_subjects=True, and put {name} in the order of those subjects. In a pipeline, "
        "set_output(transform='pandas') keeps the index."
    )


def check_any_index(predictions: object, y: object, name: str) -> None:
    """The same for predictions, which are mostly bare arrays and then cannot be checked."""
    index_name = (
        predictions.index.name if isinstance(predictions, pd.DataFrame | pd.Series) else None
    )
    if index_name is not None and index_name == getattr(y, "subject_column", None):
        check_lined_up(predictions, y, name)


def _hashes(subjects: Array | pd.Series | pd.Index) -> Array:
    return pd.util.hash_array(as_text(subjects, "subject").to_numpy(dtype=object))
