"""Solve self-consistency equations by Newton's method, without forming the Hessian.

The plain iteration, each parameter's slope over its count, crawls when most rows are unmeasured.
Here it preconditions conjugate gradients, whose products come from differences of the gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.solvers import newton
from ..._core.solvers.conjugate_gradients import conjugate_gradients
from ..._core.solvers.support_reduction import JumpSolution
from ..._typing import Array

_DIFFERENCE = 1e-5


_LONGEST_STEP = 2.0


@dataclass(frozen=True)
class SelfConsistency:
    """`objective` gives a value and a gradient. `gauge` stiffens directions that change nothing."""

    objective: Callable[[Array], Any]
    counts: Array
    gauge: Callable[[Array], Array]

    def solve(self, params: Array, gradient: Array, target: Array, tolerance: float) -> Array:
        """The inverse information at `params` times a vector."""

        def times(direction: Array) -> Array:
            length = _DIFFERENCE / np.abs(direction).max()
            change = gradient - self.objective(params + length * direction).gradient
            return change / length + self.gauge(direction)

        solution, _ = conjugate_gradients(times, lambda v: v / self.counts, target, tolerance)
        return solution if solution.any() else target / self.counts

    def maximize(self, params: Array, tolerance: float) -> JumpSolution:
        """The search ends with the first step that promises a gain below `tolerance`."""
        with np.errstate(all="ignore"):  # a trial point may be far too bold
            at, gain = self.objective(params), np.inf
            for n_iter in range(1, newton.MAX_ITERATIONS + 1):
                step = self.solve(params, at.gradient, at.gradient, 0.1 if gain > 1 else 0.003)
                gain, length = (
                    at.gradient @ step,
                    _LONGEST_STEP / max(np.abs(step).max(), _LONGEST_STEP),
                )
                if gain <= tolerance:
                    return JumpSolution(params + length * step, step, True, n_iter)
                for _ in range(newton.MAX_HALVINGS):
                    there = self.objective(params + length * step)
                    if there.value - at.value >= 1e-4 * length * gain:
                        params, at = params + length * step, there
                        break
                    length /= 2
                else:  # rounding hides gains this small; anything larger is a real stall
                    return JumpSolution(params, step, gain <= 1e3 * tolerance, n_iter)
        return JumpSolution(params, step, False, newton.MAX_ITERATIONS)
