"""Rows as counts of survivors and deaths in the cells of a life table."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from ..._core.sample import Sample, enumerate_copies, number_rows
from ..._typing import Array
from ...target.round_off import snap

MAX_INTERVALS = 200
_FEW_TIMES = 20
_SAME_TIME = 1e-9
# The share of its cell that stands for an exact time, whose density is flat over so little.
_INSTANT = 1e-9


def grid_edges(sample: Sample, grid: Array | None) -> tuple[Array, bool]:
    """The edges of the intervals from the earliest entry on; by default, the times in the data.

    Also whether one more was added past the grid. An event that may lie on either side of the
    grid's end needs a hazard there.
    """
    if grid is None:
        grid = np.unique(np.append(sample.unique_times(), sample.entry))
        grid = grid[np.diff(grid, prepend=-1.0) > _SAME_TIME * grid]
        if sample.pointlike.any() or len(grid) > MAX_INTERVALS + 1 or _are_scattered(grid, sample):
            found = "exact times" if sample.pointlike.any() else f"{len(grid)} different times"
            raise ValueError(
                f"y has {found}, not counts at a few fixed times. Pass grid= (the ends of up to "
                f"{MAX_INTERVALS} intervals) to group them, or use BernsteinSurvival."
            )
    start = sample.entry.min()
    edges = np.unique(np.append(grid[grid > start * (1 + _SAME_TIME)], start))
    left, right = (_on_edges(end, edges) for end in (sample.left, sample.right))
    overhang = bool((sample.event & (left < edges[-1]) & (edges[-1] < right)).any())
    return (np.append(edges, sample.unique_times()[-1]) if overhang else edges), overhang


def _on_edges(times: Array, edges: Array) -> Array:
    return snap(times, edges, _SAME_TIME)


def _are_scattered(times: Array, sample: Sample) -> bool:
    """Nearly a time for each subject, and not for lack of subjects on a regular schedule."""
    if len(times) <= max(_FEW_TIMES, sample.weight.sum() / 3):
        return False
    steps = np.diff(times) / np.diff(times).min()
    return steps.max() > MAX_INTERVALS or not np.allclose(steps, steps.round())


@dataclass(frozen=True)
class LifeTable:
    """A cell is one interval for the subjects of one unit with the same features.

    Cells are sorted by unit. Each group of deaths lies in the shares of cells in its row of
    `spans`, and `survivors` counts a subject by the share that it is known to have lived. Within
    a cell the hazard is constant. `log_instants` turns exact times' densities into chances.
    """

    X: Array
    pattern: Array
    unit: Array
    interval: Array
    survivors: Array
    deaths: Array
    spans: sparse.csr_array
    log_instants: float

    @classmethod
    def of(cls, sample: Sample, edges: Array) -> Self:
        k = len(edges) - 1
        # Times are counted in cells from here on.
        joined, left, right = (
            np.interp(_on_edges(t, edges), edges, np.arange(k + 1), right=np.inf)
            for t in (sample.entry, sample.left, sample.right)
        )
        died, left = right <= k, np.minimum(left, k)
        kept = died | (left > joined)
        if not (k and died.any()):
            raise ValueError("No event lies within the grid. Make it cover the times in y.")
        cell = np.maximum(np.ceil(right) - 1, 0)
        inside = died & ((left >= cell) | sample.pointlike)
        comings_and_goings = np.concatenate([joined[kept], left[~inside], right[died & ~inside]])
        if not np.modf(comings_and_goings)[0].any():
            # Nobody comes or goes between two edges, so grouping the events assumes nothing.
            left, right = np.where(inside, cell, left), np.where(inside, cell + 1, right)
            joined = np.minimum(joined, left)
        instant = died & (right - left < _INSTANT)
        widths = np.diff(edges)[cell[instant].astype(int)]
        log_instants = sample.weight[instant] @ np.log(_INSTANT * widths)
        unit = np.zeros(len(left)) if sample.cluster is None else sample.cluster
        rows = pd.DataFrame(np.column_stack([unit, sample.X])[kept])
        group = rows.groupby(list(rows)).ngroup().to_numpy()
        first = np.flatnonzero(kept)[np.unique(group, return_index=True)[1]]
        weight, died, instant = sample.weight[kept], died[kept], instant[kept]
        joined, left, right = joined[kept], left[kept], np.where(died, right[kept], left[kept])
        low, high = np.where(instant, cell[kept], np.floor(left)), np.ceil(right)
        high = np.where(instant, low + 1, high)
        offset = group * (k + 1)

        def after(times: Array, values: Array) -> Array:
            """For each cell, the values times the share of it that lies after the times."""
            (part, whole), size = np.modf(times), len(first) * (k + 1)
            place = offset + whole.astype(int)
            whole_cells = np.cumsum(np.bincount(place, values, size).reshape(-1, k + 1), axis=1)
            return whole_cells.ravel() - np.bincount(place, values * part, size)

        ones = np.ones(len(weight))
        cells = np.flatnonzero(after(np.minimum(np.floor(joined), low), ones) > after(high, ones))
        # A death's first cell, its number of cells, and the shares that it leaves of the outer two.
        cuts = np.where(instant, 0.0, left - low), np.where(instant, -1.0, high - right)
        keys = np.column_stack([np.searchsorted(cells, offset + low), high - low, *cuts])[died]
        distinct, same = number_rows(keys)
        starts, lengths, head, tail = keys[distinct].T
        owner, step = enumerate_copies(lengths.astype(int))
        shares = 1 - head[owner] * (step == 0) - tail[owner] * (step == lengths[owner] - 1)
        spans = sparse.csr_array(
            (
                np.where(tail[owner] < 0, _INSTANT, shares),
                (owner, starts.astype(int)[owner] + step),
            ),
            (len(distinct), len(cells)),
        )
        X, pattern = np.unique(sample.X[first], axis=0, return_inverse=True)
        survivors = np.maximum((after(joined, weight) - after(left, weight))[cells], 0.0)
        owner = cells // (k + 1)
        return cls(
            X,
            pattern.ravel()[owner],
            unit[first].astype(int)[owner],
            cells % (k + 1),
            survivors,
            np.bincount(same, weight[died]),
            spans,
            float(log_instants),
        )

    @property
    def n_units(self) -> int:
        return int(self.unit.max()) + 1

    def binomial_counts(self, hazard: Array) -> tuple[Array, Array]:
        """Each cell's deaths and number at risk, with deaths that span cells shared out."""
        owner, offset = enumerate_copies(np.diff(self.spans.indptr))
        cell, part = self.spans.indices, self.spans.data
        share = part * hazard[cell] + 1e-300
        share = share / np.bincount(owner, share)[owner]
        before = np.cumsum(share) - share
        reached = 1 - (before - before[np.arange(len(cell)) - offset])
        # One who dies in a part of a cell lives half of that, where a binomial has half the cell.
        reached = part * reached + (1 - part) * share / 2
        deaths, later = (
            np.bincount(cell, self.deaths[owner] * v, len(hazard)) for v in (share, reached)
        )
        return deaths, np.maximum(self.survivors + later, deaths)
