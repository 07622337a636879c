"""Learn the levels of one categorical column, and look up the levels of new rows.

A level is *seen* if a training row with positive weight has it. It is *declared* if the column's
type lists it, as a pandas category does. A rare level is often declared but not seen in a fold of
cross-validation. Such a row is coded as the weighted average of the training rows, with a warning.
A level that is not even declared is probably mistyped, and is refused.

Levels are compared as text, so that the numbers 1 and 1.0 are one level.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from .._typing import Array
from ..exceptions import UnseenLevelWarning, first_few, refuse_rows, warn
from ..target.columns import as_labels, as_text

# A column with more levels probably names the subjects, and would get a coefficient for each.
MAX_LEVELS = 100
# The code of a missing value. It is what pandas gives for no match, and indexes the last row.
_MISSING_CODE = -1
# The code of a level that is declared but was not seen. It indexes the last row but one.
_UNSEEN_CODE = -2


@dataclass(frozen=True)
class Levels:
    """The levels of a categorical column.

    Attributes
    ----------
    seen : list of str
        The levels that were seen in training, in the category's order or else sorted.
    shares : ndarray of shape (levels seen,)
        Each one's share of the training weight.
    declared : list of str or None
        All levels that new rows may have. None allows any, as polars' Categorical type does.
    """

    seen: list[str]
    shares: Array
    declared: list[str] | None

    @classmethod
    def fit(
        cls,
        column: object,
        name: str,
        weights: Array | None,
        *,
        allows_any_level: bool,
        max_levels: int = MAX_LEVELS,
    ) -> Self:
        """Learn the levels of a training column, which error messages call `name`.

        A level that only rows without weight have is declared, but not seen.
        """
        labels = as_labels(column, name)
        if weights is None:
            weights = np.ones(len(labels))
        level_weights = pd.Series(weights).groupby(as_text(labels, name)).sum()
        if level_weights.empty or not level_weights.any():
            raise ValueError(f"{name} is missing in every row.")
        if len(level_weights) > max_levels:
            raise ValueError(
                f"{name} has {len(level_weights)} levels; the most is {max_levels}. Drop it if it "
                "names the subjects, or else encode it first."
            )
        if isinstance(labels.dtype, pd.CategoricalDtype):
            declared = as_text(labels.cat.categories, name).unique().tolist()
        else:
            declared = _sorted_labels(level_weights.index)
        seen = [level for level in declared if level_weights.get(level, 0.0) > 0]
        shares = level_weights[seen].to_numpy() / level_weights.sum()
        return cls(seen, shares, declared=None if allows_any_level else declared)

    def codes(self, column: object, name: str, why_unknown: str = "fit did not see") -> Array:
        """Return each row's position among the seen levels, or a negative code for `coded_rows`.

        A level that is not declared raises the error "`name` has a level that `why_unknown`".
        """
        labels = as_text(column, name)
        codes = pd.Index(self.seen).get_indexer(labels)
        is_unseen = labels.notna().to_numpy() & (codes == _MISSING_CODE)
        if not is_unseen.any():
            return codes
        if self.declared is not None:
            refuse_rows(
                is_unseen & ~labels.isin(self.declared),
                f"{name} has a level that {why_unknown}",
                f"The known levels are {first_few(self.declared)}. If the new one is no mistake, "
                "make the column a category that declares every level, before any split.",
                labels,
            )
        warn(
            f"No training row had the level {first_few(labels[is_unseen].unique())} of {name}. "
            "It gets the average effect of the others.",
            UnseenLevelWarning,
        )
        return np.where(is_unseen, _UNSEEN_CODE, codes)

    def coded_rows(self, codes: Array, coding_matrix: Array) -> Array:
        """Return the row of `coding_matrix`, of shape (levels seen, columns), for each code.

        An unseen level gets the weighted average of the rows, and a missing value gets NaNs.
        """
        unseen_row = self.shares @ coding_matrix
        missing_row = np.full(coding_matrix.shape[1], np.nan)
        return np.vstack([coding_matrix, unseen_row, missing_row])[codes]


def _sorted_labels(labels: pd.Index) -> list[str]:
    """Return the labels in order: by value if all are numbers, so that 2 comes before 10."""
    alphabetical = labels.sort_values()
    numbers = pd.to_numeric(alphabetical, errors="coerce")
    if numbers.notna().all():
        return list(alphabetical[np.argsort(numbers, kind="stable")])
    return list(alphabetical)
