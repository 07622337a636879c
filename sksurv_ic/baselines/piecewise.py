"""Pieces of time, on each of which a baseline hazard is constant."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._typing import Array
from ..target import Sample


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
