"""Time, measured by the visits that have passed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.sample import Sample
from ..._typing import Array

# A stretch holds this many visits times the cube root of the sample size.
_STRETCH = 5.0


@dataclass(frozen=True)
class Visits:
    """The earliest entry and the sorted visits, with the weight `passed` by each.

    A `stretch` of them is about the least over which the NPMLE can tell a slope.
    """

    times: Array
    passed: Array
    stretch: float

    @classmethod
    def of(cls, sample: Sample) -> Self:
        times, weight = sample.visits()
        order, stretch = np.argsort(times), _STRETCH * sample.weight.sum() ** (1 / 3)
        times, passed = np.append(sample.entry.min(), times[order]), np.cumsum(weight[order])
        return cls(times, np.append(0.0, passed), stretch)

    def at(self, passed: Array) -> Array:
        """The times by which so many have passed. The margin keeps round-off from deciding."""
        return self.times[np.searchsorted(self.passed[:-1], passed * (1 - 1e-9))]

    def around(self, time: float, n_stretches: float) -> Array:
        """The time itself, between those that lie so many stretches before and after it."""
        passed = self.passed[np.searchsorted(self.times, time, side="right") - 1]
        before, after = self.at(passed + n_stretches * self.stretch * np.array([-1, 1]))
        return np.array([before, time, max(after, time)])
