"""The survival of those who fell ill at a known time, the *onset*, and are alive at a later start.

With H for the cumulative hazard of dying ill, the chance of being alive at the time t is

    exp(H(start) - H(t))                     on a forward clock, where the onset plays no part,
    exp(H(start - onset) - H(t - onset))     on a reset clock.

Each row has times of its own. They are put in front of its features, as further columns. The code
that splits rows by stratum, and the delta method, can then treat all rows at once.
"""

import numpy as np

from ...._curves.conditional import ConditionalCurves
from ...._typing import Array
from ...._utils.slices import in_slices
from ..model import as_state_model
from ..states import DEATH_AFTER_ILLNESS


def with_times(Z: Array, onset: Array, start: Array, times: Array) -> Array:
    """Return each row's onset, start and times, followed by its row of Z."""
    return np.column_stack([onset, start, np.broadcast_to(times, (len(Z), times.shape[-1])), Z])


def survival_after_illness(
    curves: ConditionalCurves, timed_rows: Array, *, rough: bool = False
) -> Array:
    """Return the survival of one stratum's rows from `with_times`, of shape (rows, times).

    It has a closed form, so `rough` changes nothing.
    """
    model = as_state_model(curves.curves)
    n_times = timed_rows.shape[1] - len(model.coef) - 2
    if DEATH_AFTER_ILLNESS not in model.transitions:
        return np.ones((len(timed_rows), n_times))

    def survival(rows: Array) -> Array:
        """Return the survival of a few rows."""
        onset, start_and_times, Z = np.split(rows, [1, 2 + n_times], axis=1)
        if model.states.resets_clock:
            clock = np.maximum(start_and_times - onset, 0.0)
        else:
            clock = np.maximum(start_and_times, curves.start)
        hazard = model.transitions[DEATH_AFTER_ILLNESS].cumulative_hazard(Z, clock)
        return np.exp(np.minimum(hazard[:, :1] - hazard[:, 1:], 0.0))

    return in_slices(survival, timed_rows, n_times)
