"""Build and check a ``y`` in which a subject may have the event more than once.

Such a ``y`` has the fields of `episodes`, and these:

- ``recurrent``, which is true in every row. It says that ``left`` and ``right`` describe the row
  and not the whole subject. Both equal ``stop`` in a row that ends in an event. In any other row
  ``right`` is inf.
- ``gap_time``, if the model's clock is to restart at each event. The times in ``y`` stay on the
  clock of the user's table all the same.
- ``cluster``, which is the subject unless the user named a coarser one.
"""

from collections.abc import Mapping

import numpy as np

from .._typing import Array
from ..exceptions import refuse_rows
from .columns import to_flags

RECURRENT_FIELDS = ("recurrent", "gap_time")

# What a caller that cannot honour recurrent events tells the user.
RECURRENT_REFUSAL = (
    "y has recurrent events (recurrent=True), but this is defined for one event in each subject. "
    "For recurrent events, use Turnbull or the Bernstein, parametric, semiparametric or additive "
    "estimator, with its wald_test and score, and compare.expected_events. Or build y from the "
    "time to each subject's first event."
)


def recurrent_outcomes(
    stop: Array, has_event: Array, entry: Array, gap_time: bool
) -> dict[str, Array]:
    """Return the fields that say how each row of a counting-process table ends.

    `entry` is when the row's subject came under observation. A row that stops before then without
    an event is censored on entry, and so says nothing.
    """
    fields = {
        "left": np.where(has_event, stop, np.fmax(stop, entry)),
        "right": np.where(has_event, stop, np.inf),
        "recurrent": np.ones(len(stop), dtype=bool),
    }
    if gap_time:
        fields["gap_time"] = np.ones(len(stop), dtype=bool)
    return fields


def read_marker(values: object, name: str) -> Array:
    """Return one of the `RECURRENT_FIELDS`, which hold for the whole of ``y`` or are left out."""
    is_true = to_flags(values, name) == 1
    refuse_rows(~is_true, f"{name} is not true", "Build y with IntervalSurv.from_start_stop.")
    return is_true


def check_recurrent(fields: Mapping[str, Array]) -> None:
    """Refuse recurrent events that have no episodes, have causes, or do not end their rows."""
    if "recurrent" not in fields or "subject" not in fields:
        raise ValueError(
            "y has only some of the parts that describe recurrent events. Build it with "
            "IntervalSurv.from_start_stop and recurrent=True."
        )
    if "cause" in fields:
        raise ValueError(
            "Recurrent events cannot be combined with cause. Fit each kind of event on its own, "
            "with the others as rows without an event."
        )
    right = fields["right"]
    is_at_stop = (fields["left"] == right) & (right == fields["stop"])
    refuse_rows(
        np.isfinite(right) & ~is_at_stop,
        "A recurrent event is not at its row's stop",
        "Recurrent events need exact times.",
    )
