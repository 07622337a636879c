"""Solve a large linear system from its products with vectors."""

from collections.abc import Callable

import numpy as np

from ..._typing import Array

# Preconditioned systems take tens of steps. An unfinished solution still points uphill.
_MAX_STEPS = 500


Operator = Callable[[Array], Array]


def conjugate_gradients(
    times: Operator, precondition: Operator, target: Array, tolerance: float
) -> tuple[Array, bool]:
    """The solution, and whether the curvature was positive all the way; if not, it stops there.

    SciPy's version stops on the unscaled residual, and does not report negative curvature.
    """
    solution, residual = np.zeros_like(target), target.copy()
    direction = precondition(residual)
    size = first_size = residual @ direction
    for _ in range(_MAX_STEPS):
        if size <= tolerance**2 * first_size:
            break
        product = times(direction)
        curvature = direction @ product
        if not curvature > 0:
            return solution, False
        solution += size / curvature * direction
        residual -= size / curvature * product
        scaled = precondition(residual)
        size, last_size = residual @ scaled, size
        direction = scaled + size / last_size * direction
    return solution, True
