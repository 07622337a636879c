"""Estimate who is still free of the event at some times, where the data hide it.

An interval or a censored time leaves a subject's status at t unknown, and late entry hides whole
subjects. Given some curves S, both can be replaced by their expectations, as in the E-step of
Turnbull's self-consistency algorithm. A row then stands for

    P(T > t | left < T <= right)  +  max(S(t) - S(entry), 0) / S(entry)

survivors at t. The second term counts the *unseen* subjects: those like this one who outlived t,
but had the event before they could enter. The forest and the metrics use these counts as outcomes.
"""

import numpy as np

from .._data.sample import Sample
from .._likelihood.curves import Curves
from .._typing import Array

# A late entrant stands for at most this many subjects, so that no single row dominates.
MAX_SUBJECTS_PER_ENTRANT = 50.0
# Cumulative hazards are capped at this, so that the difference of two infinite ones is not NaN.
_MAX_CUMULATIVE_HAZARD = 1e100


def expected_survivors(curves: Curves, rows: Sample, times: Array) -> Array:
    """Return the expected number of subjects, seen or unseen, who outlive each time for each row.

    `times` is flat, and the result has shape (n_rows, n_times). It is not multiplied by the rows'
    weights.
    """
    ends = np.column_stack([rows.left, rows.last_seen, rows.entry])
    at_ends = np.minimum(curves.cumulative_hazard(rows.X, ends), _MAX_CUMULATIVE_HAZARD)
    at_left, at_right, at_entry = at_ends.T[..., None]  # each is a column
    at_times = np.minimum(curves.cumulative_hazard(rows.X, times[None]), _MAX_CUMULATIVE_HAZARD)

    # These two probabilities of an event are conditional on survival to the left end.
    by_right_end = np.where(rows.event[:, None], _event_probability(at_right - at_left), 1.0)
    by_time = _event_probability(at_times - at_left)
    # If the curves give the interval no probability, either status is taken as equally likely.
    had_event = np.full(by_time.shape, 0.5)
    np.divide(by_time, by_right_end, out=had_event, where=by_right_end > 0)

    is_known_event = rows.right[:, None] <= times
    is_known_survivor = rows.left[:, None] >= times
    seen = np.select([is_known_event, is_known_survivor], [0, 1], default=1 - had_event.clip(0, 1))
    unseen = np.expm1(np.clip(at_entry - at_times, 0.0, np.log(MAX_SUBJECTS_PER_ENTRANT)))
    return seen + unseen


def _event_probability(increase: Array) -> Array:
    """Return the chance of an event while the cumulative hazard rises by so much; 0 if it falls."""
    return -np.expm1(-np.maximum(increase, 0.0))
