"""Check that the features follow the subjects of a ``y`` that was sorted out of a visit table."""

from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array
from .columns import frame_columns, plain_series, spelling


class ReorderedTarget(np.ndarray):
    """A ``y`` whose subjects are not in the order in which its table first lists them.

    An X made by groupby then lines up with it, and one made by drop_duplicates does not. To tell
    them apart it keeps the table's numeric columns, indexed by subject, as `features`.
    """

    features: pd.DataFrame | None = None

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        if self.features is None or np.ndim(part) != 1 or part.dtype != self.dtype:
            return part
        return _as_reordered(part, self.features.iloc[np.arange(len(self))[key]])

    def take(self, indices: Any, *args: Any, **kwargs: Any) -> Any:
        return self[np.asarray(indices)]

    def __reduce__(self) -> Any:
        return _as_reordered, (np.asarray(self), self.features)


def _as_reordered(y: Array, features: pd.DataFrame | None) -> ReorderedTarget:
    reordered = y.view(ReorderedTarget)
    reordered.features = features
    return reordered


def mark_if_reordered(y: Array, subject: Array, subjects: Array, data: Any) -> Array:
    """`subject` is each visit's place in `subjects`, and `data` the table of visits or None."""
    if (np.diff(pd.unique(subject)) > 0).all():
        return y
    columns = [] if data is None else [plain_series(each, "data") for each in frame_columns(data)]
    numbers = dict(enumerate(each.astype(float) for each in columns if each.dtype.kind in "biuf"))
    features = pd.DataFrame(numbers, index=range(len(subject))).groupby(subject).first()
    return _as_reordered(y, features.set_axis(subjects))


def check_lined_up(X: Any, matrix: Array, y: Any) -> None:
    """Refuse features that show neither by their index nor by their values that they follow y."""
    if not isinstance(y, ReorderedTarget) or y.features is None or not np.ptp(matrix, axis=0).any():
        return
    # Row numbers may equal the subjects by chance, as after drop_duplicates and reset_index.
    labelled = isinstance(X, pd.DataFrame) and (X.index.name or X.index.dtype.kind != "i")
    if labelled and [*map(spelling, X.index)] == [*map(spelling, y.features.index)]:
        return
    # A pipeline may have scaled the columns, which leaves a correlation of 1 but for round-off.
    if any(_correlations(matrix, column).max() > 1 - 1e-9 for column in y.features.to_numpy().T):
        return
    raise ValueError(
        "from_visits sorted y by subject, but its table lists the subjects in another order, and "
        "nothing in X shows that it is sorted too. The rows may be paired wrongly. Pass features= "
        "to from_visits, which returns X and y lined up; or pass return_subjects=True, and put X "
        "in the order of those subjects."
    )


def _correlations(matrix: Array, column: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(pd.DataFrame(matrix).corrwith(pd.Series(column)).to_numpy())
