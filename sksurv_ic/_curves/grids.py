"""Choose the times at which curves and their confidence bounds are evaluated to find quantiles.

A quantile is the time at which a curve crosses a level. Its confidence limits are the times at
which the curve's bounds do. Bounds are costly, so they get a coarser grid than the curve.

In every function, `seen` holds the sorted, distinct, positive training times. `steps` says whether
the curves are step functions, which can jump only at those times, and `start` is the time at which
the curves begin.
"""

import numpy as np

from .._typing import Array
from .._utils.groups import spread_indices

# Bounds are evaluated at this many of the training times.
N_GRID_TIMES = 26

# Beyond the training times, a grid goes on by these factors, whose logs about double each time.
EXTRAPOLATION_FACTORS = 2.0 ** np.array([1 / 8, 1 / 2, 1, 2, 4, 8, 16])

# With up to this many training times, a step curve's bounds are evaluated on both sides of each.
_MAX_JUMPS_TO_RESOLVE = 50

# A time that is this much earlier or later, in relative terms, lies on one side of a jump.
_JUMP_OFFSET = 1e-12

# A smooth curve's quantiles are bracketed by this many training times, and by as many times that
# are evenly spaced on the log scale.
_N_BRACKETS = 128

# Beyond the training times, each bracket is about a fifth longer than the one before.
_OUTER_BRACKET_FACTORS = 2.0 ** (np.arange(1, 64) / 4)


def bracketing_times(seen: Array, steps: bool) -> Array:
    """Return the grid for `crossings.invert_by_secants`.

    Its times are close enough for the secant method to converge between two of them, and they
    include every time at which the curves can jump.
    """
    inside = seen
    if not steps:
        log_spaced = np.geomspace(seen[0], seen[-1], _N_BRACKETS)
        inside = np.union1d(seen[spread_indices(len(seen), _N_BRACKETS)], log_spaced)
    before = inside[0] / _OUTER_BRACKET_FACTORS[::-1]
    after = inside[-1] * _OUTER_BRACKET_FACTORS
    return np.concatenate([before, inside, after])


def inversion_times(seen: Array, start: float, steps: bool) -> Array:
    """Return the sorted times at which to evaluate confidence bounds in order to invert them.

    Between two of them, a bound is taken as a straight line in log time and log cumulative hazard.
    """
    # A landmark may lie after all the training times.
    seen = seen[seen > start] if start < seen[-1] else start * EXTRAPOLATION_FACTORS[:1]
    if steps and len(seen) <= _MAX_JUMPS_TO_RESOLVE:
        inside = seen
        jumps = seen
    else:
        inside = seen[spread_indices(len(seen), N_GRID_TIMES)]
        jumps = inside[[0, -1]]
    first = inside[0]
    last = inside[-1]
    parts = [
        inside,
        jumps * (1 - _JUMP_OFFSET),
        jumps * (1 + _JUMP_OFFSET),
        start + (first - start) / EXTRAPOLATION_FACTORS,
        last * EXTRAPOLATION_FACTORS,
    ]
    if not steps:
        # A smooth curve also changes in long stretches without a training time.
        parts.append(np.linspace(first, last, N_GRID_TIMES // 3))
    times = np.unique(np.concatenate(parts))
    return times[times > start]


def jump_times(seen: Array, start: float) -> Array:
    """Return the times at which the confidence bounds on a step curve can change.

    The first lies just after `start`. The last lies just after all that was seen, where the lower
    bound falls to zero.
    """
    after_start = np.nextafter(start, np.inf)
    after_last = max(seen[-1], start) * (1 + _JUMP_OFFSET)
    return np.hstack([after_start, seen[seen > start], after_last])
