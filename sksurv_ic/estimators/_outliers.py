"""Find the few rows that lie so far out in a feature that no fit can be trusted with them.

One such row sets the feature's scale for every prior and tolerance. Newton's method then crawls
as the row becomes certain, which looks like separation.
"""

import numpy as np

from .._typing import Array
from ..target import Sample

# In units of the geometric mean deviation, which is half a normal feature's standard deviation.
_FAR = 50.0
# A skewed feature has far values too, but each is within this factor of the one before.
_GAP = 3.0
_MOST_SHARE = 0.05
_ROWS_FOR_MEDIAN = 1000


def outlying_deviations(X: Array) -> Array | None:
    """X less its medians where that lies far past a gap, and 0 elsewhere; None if nowhere."""
    if X.size == 0:
        return None
    some = X[:: 1 + len(X) // _ROWS_FOR_MEDIAN]
    middle = (np.count_nonzero(~np.isnan(some), axis=0)[None] - 1) // 2
    deviations = np.nan_to_num(X - np.take_along_axis(np.sort(some, axis=0), middle, 0), copy=False)
    sizes = np.abs(deviations)
    largest = sizes.max(axis=0)
    differs = sizes > 1e-12 * largest
    logs = np.log(sizes, out=np.zeros_like(sizes), where=differs).sum(axis=0)
    limits = _FAR * np.exp(logs / np.maximum(differs.sum(axis=0), 1))
    most, found = max(int(_MOST_SHARE * len(X)), 1), None
    for column in np.flatnonzero(largest > limits):
        tail = np.sort(sizes[:, column])[-most - 1 :]
        past_gap = (tail[1:] > limits[column]) & (tail[1:] > _GAP * tail[:-1]) & (tail[:-1] > 0)
        if past_gap.any():
            found = np.zeros_like(X) if found is None else found
            far = sizes[:, column] >= tail[1:][past_gap][0]
            found[far, column] = deviations[far, column]
    return found


def as_early_as_can_be(rows: Sample, others: Sample) -> Sample:
    """With each event that precedes all of the others' made left-censored.

    A step baseline can give such a row a jump of its own that no other row feels.
    """
    ends = np.append(np.sort(others.right), np.inf)
    first = ends[np.searchsorted(ends, rows.entry, side="right")]
    early = (
        rows.event
        & (rows.entry < rows.right)
        & np.where(rows.rounded, rows.left <= first, rows.left < first)
    )
    return rows.between(
        early, rows.entry, np.maximum(rows.right, np.where(first < np.inf, first, 0.0))
    )
