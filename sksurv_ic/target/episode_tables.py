"""Build a ``y`` with episodes, for features that change over time.

An episode is a period (start, stop] in which one row of ``X`` holds for a subject; the module
`episodes` describes the fields. Three layouts of table lead to such a ``y``:

- `target_from_episodes` gets the starts and each subject's interval, and derives the stops.
- `target_from_start_stop` gets a counting-process table, and derives each subject's interval
  or, for recurrent events, each row's outcome.
- `split_at_visits` gets a ``y`` with a row per subject, and starts an episode at each visit.

The first two do the work of builders of `IntervalSurv`, where their arguments are documented.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .._typing import Array, Table
from .._utils.parameters import check_flag
from ..exceptions import LeftOutWarning, first_few, refuse_rows, warn
from .causes import holds_causes, read_status, read_subject_causes
from .columns import is_collection, look_up_columns, to_labels
from .episodes import Subjects, end_of_follow_up, is_empty_episode
from .events import event_or_censored, pop_events
from .fields import NUMERIC_SCALE
from .options import BuilderOptions, read_arguments, read_optional_times
from .recurrent import recurrent_outcomes
from .time_scale import NEVER_ADVICE, TimeScale
from .validation import build_target


def target_from_episodes(
    *,
    subject: object,
    start: object,
    left: object,
    right: object,
    data: Table | None,
    options: BuilderOptions,
) -> Array:
    """Return ``y`` from the start of each episode and the interval of its subject."""
    required = {"left": left, "right": right, "subject": subject, "start": start}
    scale, columns = read_arguments(required, options, data)
    return _build_from_starts(scale, columns)


def _build_from_starts(scale: TimeScale, columns: Mapping[str, object]) -> Array:
    """Return ``y`` from columns that include subject, start, left and right.

    Each episode stops at its subject's next start, and the last one never stops.
    """
    subjects, fields = _read_episode_fields(scale, columns)
    subjects.check_starts(fields["start"])
    entry = subjects.entries(fields)
    fields["left"] = scale.read_ranges(columns["left"], "left").earliest_from(entry)
    fields["right"] = scale.read_ranges(columns["right"], "right").latest
    scale.refuse_suspected_codes({"right": fields["right"], "left": fields["left"]})
    fields["stop"] = subjects.following(fields["start"])
    if "cause" in columns:
        holds_event = (fields["start"] < fields["right"]) & (fields["right"] <= fields["stop"])
        holds_event[subjects.first] |= (fields["right"] <= fields["start"])[subjects.first]
        is_event_row = holds_event & np.isfinite(fields["right"])
        fields["cause"] = _cause_in_each_row(columns["cause"], subjects, is_event_row)
    return build_target({**columns, **fields})


def _cause_in_each_row(values: object, subjects: Subjects, is_event_row: Array) -> pd.Series:
    """Return the cause of each row's subject, which the table may give only with the event."""
    causes = read_subject_causes(values, subjects, is_event_row=is_event_row)
    return causes.take(subjects.number)


def target_from_start_stop(
    *,
    subject: object,
    start: object,
    stop: object,
    event: object,
    censored: object,
    recurrent: bool,
    gap_time: bool,
    data: Table | None,
    options: BuilderOptions,
) -> Array:
    """Return ``y`` from a counting-process table, whose rows say if they end in the event."""
    check_flag("recurrent", recurrent)
    check_flag("gap_time", gap_time)
    if gap_time and not recurrent:
        raise ValueError("gap_time=True restarts the clock at each event, so needs recurrent=True.")
    event = look_up_columns(data, {"event": event})["event"]
    may_hold_causes = is_collection(event) and options.cause is None and not recurrent
    has_causes = may_hold_causes and holds_causes(event, censored)
    # Beside a column of causes, `censored` holds labels. Otherwise it takes the place of `event`.
    outcome = {"event": event} if has_causes else event_or_censored(event, censored)
    required = {"subject": subject, "start": start, "stop": stop, **outcome}
    scale, columns = read_arguments(required, options, data)
    if has_causes:
        columns["cause"], has_event = read_status(columns.pop("event"), censored, "event")
    else:
        has_event = pop_events(columns)
    stop_times = scale.read_instants(columns["stop"], "stop")
    refuse_rows(~np.isfinite(stop_times), "stop is missing or infinite", NEVER_ADVICE)
    scale.refuse_suspected_codes({"stop": stop_times})

    subjects, fields = _read_episode_fields(scale, columns, stop_times)
    refuse_rows(
        has_event & is_empty_episode(fields["start"], stop_times),
        "An episode with the event does not stop after it starts",
        "Nobody is at risk in such a row. Mark the event in the row that ends at that time, or "
        "give the row a later stop, such as half a day later.",
    )
    if recurrent:
        ends = recurrent_outcomes(stop_times, has_event, subjects.entries(fields), gap_time)
    else:
        ends = _subject_intervals(subjects, stop_times, has_event)
        if "cause" in columns:
            columns["cause"] = _cause_in_each_row(columns["cause"], subjects, has_event)
    return build_target({**ends, **columns, **fields, "stop": stop_times})


def _subject_intervals(subjects: Subjects, stop: Array, has_event: Array) -> dict[str, Array]:
    """Return the fields left and right for each row of a counting-process table.

    A subject has an exact time at the stop of its row with the event. Without such a row, it is
    right-censored at its last stop.
    """
    events_per_subject = np.bincount(subjects.number, weights=has_event)
    subjects.refuse(
        events_per_subject[subjects.number] > 1,
        "More than one row has the event",
        "If the event can happen again, pass recurrent=True. If it cannot, mark only the row that "
        "ends in it.",
    )
    right = np.full(len(subjects.labels), np.inf)
    right[subjects.number[has_event]] = stop[has_event]
    left = np.minimum(stop[subjects.last], right)
    return {"left": left[subjects.number], "right": right[subjects.number]}


def _read_episode_fields(
    scale: TimeScale, columns: Mapping[str, object], stop: Array | None = None
) -> tuple[Subjects, dict[str, Array]]:
    """Return the subjects, and the fields subject, start, n_episodes and any entry or cutoff."""
    fields = read_optional_times(scale, columns)
    fields["subject"] = to_labels(columns["subject"], "subject")
    fields["start"] = scale.read_instants(columns["start"], "start")
    subjects = Subjects.of(fields["subject"], fields["start"], stop)
    fields["n_episodes"] = subjects.n_rows
    return subjects, fields


def split_at_visits(
    y: Array, *, subject_labels: Array, subject_of_visit: Array, visit_times: Array
) -> tuple[Array, Array]:
    """Give each subject an episode for its first visit and every other before its outcome is known.

    No features are known before a subject's first visit, so that visit becomes its entry. A subject
    who already had the event by then was never seen at risk, and is left out with a warning.

    Parameters
    ----------
    y : structured ndarray of shape (n_subjects,)
        Each subject's interval and optional fields.
    subject_labels : ndarray of shape (n_subjects,)
        The label of each row of `y`.
    subject_of_visit : ndarray of shape (n_visits,)
        Each visit's row in `y`.
    visit_times : ndarray of shape (n_visits,)
        The time of each visit. Visits without a finite time are ignored.

    Returns
    -------
    visit_rows : ndarray of shape (n_episodes,)
        The visit that starts each episode, sorted by subject and then by time.
    episode_target : structured ndarray of shape (n_episodes,)
        The ``y`` of those episodes.
    """
    dated_rows = np.flatnonzero(np.isfinite(visit_times))
    order = np.lexsort([visit_times[dated_rows], subject_of_visit[dated_rows]])
    visit_rows = dated_rows[order]

    # From here on, each array has an element for each of `visit_rows`.
    subject = subject_of_visit[visit_rows]
    start = visit_times[visit_rows]
    outcomes = y[subject]
    is_first_visit = np.diff(subject, prepend=-1) > 0
    first_visit_time = start[is_first_visit][np.cumsum(is_first_visit) - 1]

    is_never_at_risk = outcomes["right"] <= first_visit_time
    if is_never_at_risk.any():
        left_out = subject_labels[np.unique(subject[is_never_at_risk])]
        warn(
            f"{len(left_out):,} subjects had the event by their first visit, so were never seen at "
            f"risk, and are left out: {first_few(left_out)}.",
            LeftOutWarning,
        )
    is_before_outcome = start < end_of_follow_up(outcomes["left"], outcomes["right"])
    is_kept = ~is_never_at_risk & (is_first_visit | is_before_outcome)

    columns = {name: outcomes[name] for name in y.dtype.names or ()}
    columns["left"] = np.maximum(columns["left"], first_visit_time)
    if "entry" in columns:
        columns["entry"] = np.maximum(columns["entry"], first_visit_time)
    columns["subject"] = subject_labels[subject]
    columns["start"] = start
    kept_columns = {name: column[is_kept] for name, column in columns.items()}
    return visit_rows[is_kept], _build_from_starts(NUMERIC_SCALE, kept_columns)
