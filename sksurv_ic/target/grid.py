"""Rows as counts of survivors and deaths in the cells of a life table."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import Array
from .origins import enumerate_copies
from .sample import Sample

MAX_INTERVALS = 200
_FEW_TIMES = 20
_SAME_TIME = 1e-9


def grid_edges(sample: Sample, grid: Array | None) -> Array:
    """The edges of the intervals from the earliest entry on; by default, the times in the data."""
    if grid is None:
        grid = np.unique(np.append(sample.unique_times(), sample.entry))
        grid = grid[np.diff(grid, prepend=-1.0) > _SAME_TIME * grid]
        if sample.pointlike.any() or len(grid) > MAX_INTERVALS + 1 or _are_scattered(grid, sample):
            found = "exact times" if sample.pointlike.any() else f"{len(grid)} different times"
            raise ValueError(
                f"y has {found}, not counts at a few fixed times. Pass grid= (the ends of up to "
                f"{MAX_INTERVALS} intervals) to group them, or use BernsteinSurvival."
            )
    edges = np.unique(np.append(grid, 0.0))
    return edges[edges >= sample.entry.min() * (1 - _SAME_TIME)]


def _are_scattered(times: Array, sample: Sample) -> bool:
    """Nearly a time for each subject, and not for lack of subjects on a regular schedule."""
    if len(times) <= max(_FEW_TIMES, sample.weight.sum() / 3):
        return False
    steps = np.diff(times) / np.diff(times).min()
    return steps.max() > MAX_INTERVALS or not np.allclose(steps, steps.round())


@dataclass(frozen=True)
class LifeTable:
    """A cell is one interval for the subjects of one unit with the same features.

    Cells are sorted by unit. Each group of deaths lies in the cells marked in its row of `spans`.
    """

    X: Array
    pattern: Array
    unit: Array
    interval: Array
    survivors: Array
    deaths: Array
    spans: sparse.csr_array

    @classmethod
    def of(cls, sample: Sample, edges: Array) -> Self:
        """A subject joins at the next edge, and if censored leaves at the last one."""
        k = len(edges) - 1
        joined, high = (
            np.searchsorted(edges, t * (1 - _SAME_TIME)) for t in (sample.entry, sample.right)
        )
        low = np.searchsorted(edges, sample.left * (1 + _SAME_TIME), side="right") - 1
        died = high <= k
        low = np.where(died, np.minimum(low, high - 1), low)
        high = np.where(died, high, low)
        kept = (low >= joined) & (high > joined)
        if not (kept & died).any():
            raise ValueError("No event lies within the grid. Make it cover the times in y.")
        unit = np.zeros(len(low)) if sample.cluster is None else sample.cluster
        rows = pd.DataFrame(np.column_stack([unit, sample.X])[kept])
        group = rows.groupby(list(rows)).ngroup().to_numpy()
        first = np.flatnonzero(kept)[np.unique(group, return_index=True)[1]]
        joined, low, high = joined[kept], low[kept], high[kept]
        weight, died = sample.weight[kept], died[kept]

        def covered(start: Array, end: Array, values: Array) -> Array:
            size = len(first) * (k + 1)
            change = np.bincount(group * (k + 1) + start, values, size)
            return np.cumsum(
                (change - np.bincount(group * (k + 1) + end, values, size)).reshape(-1, k + 1),
                axis=1,
            ).ravel()

        cells = np.flatnonzero(covered(joined, high, np.ones(len(low))) > 0)
        starts = np.searchsorted(cells, group * (k + 1) + low)
        keys, same = np.unique((starts * (k + 1) + high - low)[died], return_inverse=True)
        owner, offset = enumerate_copies(keys % (k + 1))
        spans = sparse.csr_array(
            (np.ones(len(owner)), (owner, keys[owner] // (k + 1) + offset)), (len(keys), len(cells))
        )
        X, pattern = np.unique(sample.X[first], axis=0, return_inverse=True)
        survivors = np.maximum(covered(joined, low, weight)[cells], 0.0)
        owner = cells // (k + 1)
        return cls(
            X,
            pattern.ravel()[owner],
            unit[first].astype(int)[owner],
            cells % (k + 1),
            survivors,
            np.bincount(same, weight[died]),
            spans,
        )

    @property
    def n_units(self) -> int:
        return int(self.unit.max()) + 1

    def binomial_counts(self, hazard: Array) -> tuple[Array, Array]:
        """Each cell's deaths and number at risk, with deaths that span cells shared out."""
        owner, offset = enumerate_copies(np.diff(self.spans.indptr))
        cell, share = self.spans.indices, hazard[self.spans.indices] + 1e-300
        share = share / np.bincount(owner, share)[owner]
        before = np.cumsum(share) - share
        reached = 1 - (before - before[np.arange(len(cell)) - offset])
        deaths, later = (
            np.bincount(cell, self.deaths[owner] * v, len(hazard)) for v in (share, reached)
        )
        return deaths, self.survivors + np.maximum(later, deaths)
