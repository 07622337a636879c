"""Pieces of time, on each of which a baseline hazard is constant."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._core.sample import Sample
from ..._typing import Array


@dataclass(frozen=True)
class Pieces:
    """(0, knots[0]], (knots[0], knots[1]], ..., (knots[-1], inf)."""

    knots: Array

    @classmethod
    def at_quantiles(cls, sample: Sample, n_pieces: int) -> Self:
        """Equal shares of the ends of the events' intervals. Tied ends give fewer pieces."""
        events = sample.take(sample.event)
        # A left end at entry says nothing of when the event came, so the middle stands in.
        left = np.where(events.left > events.entry, events.left, (events.left + events.right) / 2)
        ends = np.concatenate([np.where(events.pointlike, events.right, left), events.right])
        # The nudges keep rounding from deciding between two ends.
        shares, weights = np.arange(1, n_pieces) / n_pieces - 1e-9, np.tile(events.weight, 2)
        knots = np.quantile(ends, shares, weights=weights, method="inverted_cdf")
        seen = np.sort(
            np.append(sample.left[~sample.pointlike & (sample.left > sample.entry)], events.right)
        )
        knots = seen[np.searchsorted(seen, knots * (1 - 1e-13))]
        # Past the last time that anyone is seen to survive, the best hazard is infinite.
        return cls(np.unique(knots[knots < sample.left.max()]))

    @classmethod
    def within(cls, sample: Sample, knots: Array) -> Self:
        """Those of the user's knots that have data on both sides."""
        return cls(knots[(sample.entry.min() < knots) & (knots < sample.unique_times()[-1])])

    def __len__(self) -> int:
        return len(self.knots) + 1

    @property
    def starts(self) -> Array:
        return np.append(0.0, self.knots)

    def index(self, times: Array) -> Array:
        return np.searchsorted(self.knots, times)

    def exposure(self, start: Array | float, end: Array) -> Array:
        """The time from `start` to `end` in each piece, of shape (rows, pieces)."""
        overlap = np.minimum(end[:, None], np.append(self.knots, np.inf))
        overlap -= np.maximum(np.reshape(start, (-1, 1)), self.starts)
        return np.maximum(overlap, 0.0, out=overlap)

    def cumulative(self, rates: Array, times: Array) -> Array:
        """The integral from 0 of rates of shape (rows or 1, pieces), at (rows or 1, T) times."""
        piece = self.index(times)
        levels = np.zeros_like(rates)
        levels[:, 1:] = np.cumsum(rates[:, :-1] * np.diff(self.starts), axis=1)
        level, rate = (np.take_along_axis(each, piece, axis=1) for each in (levels, rates))
        return level + rate * (np.minimum(times, 1e200) - self.starts[piece])


class Spans:
    """Stands for `pieces.exposure(start, end)`, in which a `point` has 1 in the piece of its end.

    A span covers part of its first piece, part of its last, and all of those between. Spans with
    the same first and last piece share these three vectors, so a row's cost does not grow with
    the number of pieces.
    """

    def __init__(
        self, pieces: Pieces, start: Any, end: Array, point: Any = False, unit: float = 1.0
    ) -> None:
        """Times are multiplied by `unit`."""
        size, last = len(pieces), pieces.index(end)
        first = np.where(point, last, pieces.index(start))
        self.length, apart = np.where(point, 1.0, unit * (end - start)), first < last
        head = np.where(apart, unit * (np.append(pieces.knots, np.inf)[first] - start), self.length)
        tail = apart * unit * (end - pieces.starts[last])
        self._shares = np.column_stack([head, tail, np.ones(len(end))])
        used = np.bincount(first * size + last, minlength=1) > 0
        place = (np.cumsum(used) - 1)[first * size + last][:, None] + used.sum() * np.arange(3)
        entries = self._shares.ravel(), place.ravel(), 3 * np.arange(len(end) + 1)
        self._gather = sparse.csc_array(entries, shape=(3 * used.sum(), len(end)))
        self._scatter = self._gather.T
        first, last = (part[:, None] for part in np.divmod(np.flatnonzero(used), size))
        piece, widths = np.arange(size), unit * np.append(np.diff(pieces.starts), 0.0)
        between = ((first < piece) & (piece < last)) * widths
        self._vectors = np.stack([piece == first, piece == last, between])
        self._basis = self._vectors.reshape(-1, size)

    def __matmul__(self, rates: Array) -> Array:
        return self._scatter @ (self._basis @ rates)

    def sums(self, values: Array) -> Array:
        """matrix.T @ values."""
        return self._basis.T @ (self._gather @ values)

    def gram(self, weight: Array) -> Array:
        """matrix.T @ diag(weight) @ matrix."""
        moments = (self._gather @ (self._shares * weight[:, None])).reshape(3, -1, 3)
        mixed = np.einsum("apb,bpk->apk", moments, self._vectors)
        return self._basis.T @ mixed.reshape(self._basis.shape)

    def dense(self) -> Array:
        return self._scatter @ self._basis
