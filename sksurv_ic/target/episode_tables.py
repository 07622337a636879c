"""From tables with a row for each episode or visit to a ``y`` with episodes."""

from typing import Any

import numpy as np

from .._typing import Array
from ..exceptions import LeftOutWarning, first_few, refuse_rows, warn
from .columns import to_labels
from .episodes import Subjects, covers_no_time
from .events import pop_events
from .rules import NEVER_ADVICE, build_target
from .tables import convert_times
from .time_scale import TimeScale


def pack_episodes(scale: TimeScale, columns: dict[str, Any]) -> Array:
    """``y`` from the columns subject, start, left and right."""
    subjects, fields = _read_episodes(scale, columns)
    subjects.check_starts(fields["start"])
    left = scale.times(fields["left"], "left").not_before(subjects.entries(fields))
    right = scale.times(fields["right"], "right").latest
    scale.refuse_codes(right=right, left=left)
    stop = subjects.following(fields["start"])
    return build_target(fields | {"left": left, "right": right, "stop": stop})


def pack_start_stop(scale: TimeScale, columns: dict[str, Any]) -> Array:
    """``y`` from the columns subject, start, stop, and either event or censored."""
    event = pop_events(columns)
    stop = scale.instants(columns["stop"], "stop")
    refuse_rows(~np.isfinite(stop), "stop is missing or infinite", NEVER_ADVICE)
    scale.refuse_codes(stop=stop)
    subjects, fields = _read_episodes(scale, columns, stop)
    refuse_rows(
        event & covers_no_time(fields["start"], stop),
        "An episode with the event does not stop after it starts",
        "Nobody is at risk in such a row. Mark the event in the row that ends at that time, or "
        "give the row a later stop, such as half a day later.",
    )
    subjects.refuse(
        (np.bincount(subjects.number, event) > 1)[subjects.number],
        "More than one row has the event",
        "Mark only the row that ends in it. Of recurrent events, keep the first.",
    )
    right = np.full(len(subjects.labels), np.inf)
    right[subjects.number[event]] = stop[event]
    left = np.minimum(stop[subjects.last], right)
    ends = {"left": left[subjects.number], "right": right[subjects.number]}
    return build_target(ends | fields | {"stop": stop})


def _read_episodes(
    scale: TimeScale, columns: dict[str, Any], stop: Array | None = None
) -> tuple[Subjects, dict[str, Any]]:
    fields = convert_times(scale, columns)
    fields["subject"] = to_labels(fields["subject"], "subject")
    fields["start"] = scale.instants(fields["start"], "start")
    subjects = Subjects.of(fields["subject"], fields["start"], stop)
    return subjects, fields | {"n_episodes": subjects.n_rows}


def episodes_of_visits(y: Array, number: Array, labels: Array, time: Array) -> tuple[Array, Array]:
    """The visits that begin an episode, and their ``y``, from one with a row for each subject.

    `number` is each visit's row in `y`.
    """
    dated = np.flatnonzero(np.isfinite(time))
    rows = dated[np.lexsort([time[dated], number[dated]])]
    own, start = y[number[rows]], time[rows]
    is_first = np.diff(number[rows], prepend=-1) > 0
    first = start[is_first][np.cumsum(is_first) - 1]
    if (unseen := own["right"] <= first).any():
        names = labels[np.unique(number[rows[unseen]])]
        warn(
            f"{len(names):,} subjects had the event by their first visit, so were never seen at "
            f"risk, and are left out: {first_few(names)}.",
            LeftOutWarning,
        )
    last_seen = np.where(own["right"] < np.inf, own["right"], own["left"])
    kept = ~unseen & (is_first | (start < last_seen))
    columns = {name: own[name] for name in y.dtype.names or ()}
    columns |= {name: np.maximum(own[name], first) for name in columns.keys() & {"left", "entry"}}
    columns |= {"subject": labels[number[rows]], "start": start}
    columns = {name: column[kept] for name, column in columns.items()}
    return rows[kept], pack_episodes(TimeScale(never=None), columns)
