"""Fit a step model: the nonparametric maximum-likelihood estimate (NPMLE)."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError

from ..._core.effects import LINKS
from ..._core.sample import Sample
from ..._core.solvers.chain import ChainInformation, covering_sums
from ..._core.solvers.support_reduction import DAMPING, information_in_logs, maximize_jumps
from ..._typing import Array
from ..smooth.problem import TOLERANCE_PER_ROW
from .curves import Steps
from .innermost import Innermost
from .likelihood import StepLikelihood, StepPoint

# Stands for an infinite jump before later entries, so that the curve after it can be recovered.
CERTAIN_JUMP = 40.0
_SELF_CONSISTENCY_ROUNDS = 4


@dataclass(frozen=True)
class StepFit:
    """A maximum of `likelihood`. `params` holds the coefficients and a jump for each place."""

    likelihood: StepLikelihood
    params: Array
    last_step: Array
    converged: bool
    n_iter: int

    @property
    def coef(self) -> Array:
        return self.params[: self.likelihood.X.shape[1]]

    @property
    def jumps(self) -> Array:
        return self.params[len(self.coef) :]

    @cached_property
    def at(self) -> StepPoint:
        return self.likelihood(self.params)

    def solve(self, target: Array) -> Array:
        """The inverse information times a vector, with the jumps at zero held there."""
        moving = np.concatenate([np.ones(len(self.coef), dtype=bool), self.jumps > 0])
        solution = np.zeros_like(self.params)
        for amount in DAMPING:
            with suppress(LinAlgError):
                if amount not in self._damped:
                    working, needed = self.jumps > 0, self.likelihood.needed
                    information = information_in_logs(self.at, self.jumps, working, needed)
                    self._damped[amount] = information.damped(amount)
                solution[moving] = self._damped[amount].solve(target[moving])
                break
        return solution

    @cached_property
    def _damped(self) -> dict[float, ChainInformation]:
        return {}


class StepProblem:
    """The places where the baseline can jump, and the likelihood of the finite jumps.

    Where no subject is seen to survive a place, the best jump is infinite, and an event that may
    lie there says no more than that it is not earlier. Such jumps are settled beforehand.
    """

    def __init__(self, sample: Sample, kind: str, offset: Array | None = None) -> None:
        self.sample, self.kind = sample, kind
        self.everywhere = everywhere = Innermost.of(sample)
        m, ones = len(everywhere), np.ones(len(sample.weight))
        survived = covering_sums(everywhere.entered, everywhere.low, ones, m) > 0
        useful = covering_sums(everywhere.low, everywhere.high, ones, m) > 0
        if kind == "po":  # later entrants feel every jump before them, not only those they survive
            survived = np.arange(m) < everywhere.low.max()
            useful[:] = True
        certain = everywhere.keeping(~survived)
        self._infinite = np.flatnonzero(~survived)[certain.piercing()]
        self._finite = survived & useful
        high = np.where(certain.low < certain.high, everywhere.low, everywhere.high)
        self.places = replace(everywhere, high=high).keeping(self._finite)
        offset = 0 * ones if offset is None else offset
        self.likelihood = StepLikelihood.of(
            LINKS[kind], sample.X, offset, sample.weight, self.places
        )

    def fit(
        self, start: Array | None = None, tolerance: float | None = None, **changes: Any
    ) -> StepFit:
        """Maximise the likelihood, with any `changes` to its fields."""
        d, likelihood = self.sample.X.shape[1], replace(self.likelihood, **changes)
        if start is None:
            start = np.concatenate([np.zeros(d), self._cold_jumps()])
        tolerance = tolerance or TOLERANCE_PER_ROW * self.sample.weight.sum()
        return StepFit(
            likelihood, *maximize_jumps(likelihood, start, d, tolerance, likelihood.needed)
        )

    def every_jump(self, jumps: Array) -> Array:
        """These finite jumps and the infinite ones, with a value for each innermost interval."""
        every_jump = np.zeros(len(self.everywhere))
        every_jump[self._finite] = jumps
        last = self._infinite >= self.everywhere.low.max()
        every_jump[self._infinite] = np.where(last, np.inf, CERTAIN_JUMP)
        return every_jump

    def steps(self, jumps: Array) -> Steps:
        """The baseline with these finite jumps."""
        every_jump = self.every_jump(jumps)
        kept = every_jump > 0
        return Steps(self.everywhere.left[kept], self.everywhere.right[kept], every_jump[kept])

    def jumps_near(self, steps: Steps) -> Array:
        """A valid start that is close to the baseline of a similar sample."""
        places, m = self.places, len(self.places)
        place = np.searchsorted(places.right, steps.right, side="right") - 1
        inside = place >= 0
        inside[inside] = places.left[place[inside]] >= steps.left[inside]
        sizes = np.where(steps.jumps < CERTAIN_JUMP, steps.jumps, 1.0)
        jumps = np.bincount(place[inside], sizes[inside], m).astype(float)
        levels = np.append(0, np.cumsum(jumps > 0))
        uncovered = levels[places.low] == levels[places.high]
        needed = replace(places, high=np.where(uncovered, places.high, places.low)).piercing()
        return jumps + needed / len(self.sample.weight)

    def _cold_jumps(self) -> Array:
        """A few self-consistency rounds without covariates, on few places."""
        chosen = self.places.piercing()
        event = self.places.low < self.places.high
        if event.any():
            n_spread = int(event.sum() ** (1 / 3)) + 1
            last = np.sort(self.places.high[event]) - 1
            chosen[last[np.linspace(0, len(last) - 1, n_spread).astype(int)]] = True
        places, jumps = self.places.keeping(chosen), np.zeros(len(chosen))
        some = 1 / (1.0 + np.arange(len(places), 0, -1))
        for _ in range(_SELF_CONSISTENCY_ROUNDS):
            events, at_risk = expected_counts(places, self.sample.weight, some)
            some = -np.log1p(-np.clip(events / at_risk, 1e-12, 0.99))
        jumps[chosen] = some
        return jumps


def expected_counts(places: Innermost, weight: Array, jumps: Array) -> tuple[Array, Array]:
    """The expected events at each place, and the expected number at risk, without covariates."""
    m, event = len(places), places.low < places.high
    low, high = places.low[event], places.high[event]
    mass = np.exp(-np.minimum(np.cumsum(jumps) - jumps, 15.0)) * -np.expm1(-jumps)
    beyond = np.append(np.cumsum(mass[::-1])[::-1], 0.0)
    share = weight[event] / np.maximum(beyond[low] - beyond[high], 1e-14)
    events = np.maximum(mass * covering_sums(low, high, share, m), 1e-14 * weight.min())
    joined = np.bincount(places.entered, weight, m + 1)
    censored = np.bincount(places.low[~event], weight[~event], m + 1)
    at_risk = np.cumsum(joined - censored)[:-1] - (np.cumsum(events) - events)
    return events, np.maximum(at_risk, events)
