"""Build ``y`` from tables that have one row per subject.

Each function ``target_from_*`` does the work of a builder of `IntervalSurv`, where its arguments
are documented. It turns the table's way of writing an outcome into an interval (left, right]::

    censoring type   left   right
    "exact"          time   time
    "right"          time   inf
    "left"           0      time
    "interval"       time   time2

A partial date widens the interval: a left end takes its first day, and a right end its last.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .._typing import Array, Table
from ..exceptions import refuse_rows
from .columns import as_labels, map_distinct, spelling
from .events import event_or_censored, pop_events, read_events
from .fields import competing_risks
from .imperfect_tests import fields_of_tests, without_perfect_rates
from .options import BuilderOptions, read_arguments, read_optional_times
from .time_scale import NEVER_ADVICE, TimeRange, TimeScale
from .validation import build_target

# An array of censoring types holds positions in this tuple.
CENSORING_TYPES = ("exact", "right", "left", "interval")
_EXACT = CENSORING_TYPES.index("exact")
_RIGHT_CENSORED = CENSORING_TYPES.index("right")
_LEFT_CENSORED = CENSORING_TYPES.index("left")
_INTERVAL_CENSORED = CENSORING_TYPES.index("interval")

# The words in a status column that need no explanation, and the censoring type of each.
_STATUS_WORDS = {
    **dict.fromkeys(["exact", "event", "observed", "uncensored"], "exact"),
    **dict.fromkeys(["right", "right censored", "right-censored", "right_censored"], "right"),
    **dict.fromkeys(["left", "left censored", "left-censored", "left_censored"], "left"),
    **dict.fromkeys(
        ["interval", "interval censored", "interval-censored", "interval_censored"], "interval"
    ),
    "censored": "right",
}

# The status codes of two R packages. They disagree, so the user must say which is meant.
_STATUS_CODES: dict[str, dict[object, str]] = {
    "survival": {0: "right", 1: "exact", 2: "left", 3: "interval"},
    "brms": {-1: "left", 0: "exact", 1: "right", 2: "interval", "none": "exact"},
}

# With this many different right ends, 0s and 1s in left are not just two visits of a schedule.
_MANY_RIGHT_ENDS = 8


def target_from_intervals(
    left: object, right: object, *, data: Table | None, options: BuilderOptions
) -> Array:
    """Return ``y`` from the two ends of each interval."""
    scale, columns = read_arguments({"left": left, "right": right}, options, data)
    return _build_from_end_columns(scale, columns)


def target_from_right_censored(
    time: object, *, event: object, censored: object, options: BuilderOptions
) -> Array:
    """Return ``y`` in which each time is exact if the event came, and else right-censored."""
    required = {"time": time, **event_or_censored(event, censored)}
    scale, columns = read_arguments(required, options)
    return _build_from_event_flags(scale, columns, type_of_events=_EXACT)


def target_from_current_status(time: object, event: object, options: BuilderOptions) -> Array:
    """Return ``y`` in which each time is left-censored if the event came, else right-censored."""
    scale, columns = read_arguments({"time": time, "event": event}, options)
    columns = without_perfect_rates(columns)
    if "sensitivity" not in columns:
        return _build_from_event_flags(scale, columns, type_of_events=_LEFT_CENSORED)

    times = scale.read_instants(columns.pop("time"), "time")
    refuse_rows(~np.isfinite(times), "time is missing or infinite", NEVER_ADVICE)
    refuse_rows(times < 0, "time is negative", values=times)
    scale.refuse_suspected_codes({"time": times})
    tests = fields_of_tests(np.arange(len(times)), times, pop_events(columns), len(times))
    return build_target({**tests, **columns, **read_optional_times(scale, columns)})


def target_from_status(
    time: object, status: object, *, time2: object, codes: object, options: BuilderOptions
) -> Array:
    """Return ``y`` from times and a column that gives the censoring type of each."""
    scale, columns = read_arguments({"time": time, "status": status, "time2": time2}, options)
    censoring_types = _read_censoring_types(columns.pop("status"), codes)
    times = scale.read_ranges(columns.pop("time"), "time")
    interval_ends = scale.read_ranges(columns.pop("time2"), "time2").latest
    lacks_right_end = (censoring_types == _INTERVAL_CENSORED) & np.isnan(interval_ends)
    refuse_rows(lacks_right_end, "An interval has no time2", "Give its right end.")
    left, right = _interval_ends(times, censoring_types, interval_ends)
    return _build_from_ends(scale, left=left, right=right, other_columns=columns)


def target_from_doubly_censored(
    *,
    origin_left: object,
    origin_right: object,
    left: object,
    right: object,
    options: BuilderOptions,
) -> Array:
    """Return ``y`` from the window of a first event, the origin, and that of a second."""
    required = {
        "origin_left": origin_left,
        "origin_right": origin_right,
        "left": left,
        "right": right,
    }
    scale, columns = read_arguments(required, options)
    ends = {
        "origin_left": scale.read_ranges(columns["origin_left"], "origin_left").earliest,
        "origin_right": scale.read_ranges(columns["origin_right"], "origin_right").latest,
        "left": scale.read_ranges(columns["left"], "left").earliest,
        "right": scale.read_ranges(columns["right"], "right").latest,
    }
    scale.refuse_suspected_codes(ends)
    return build_target({**columns, **ends, **read_optional_times(scale, columns)})


def target_from_competing_risks(
    cause: object, time: object, *, censored: object, options: BuilderOptions
) -> Array:
    """Return ``y`` from exact times and their causes. `censored` labels the rows without one."""
    scale, columns = read_arguments({"cause": cause, "time": time}, options)
    times = scale.read_instants(columns.pop("time"), "time")
    fields = competing_risks(columns["cause"], times, censored)
    columns["cause"] = fields["cause"]
    left = TimeRange.exactly(fields["left"])
    return _build_from_ends(scale, left=left, right=fields["right"], other_columns=columns)


def target_from_illness_death(
    *,
    left: object,
    right: object,
    time: object,
    dead: object,
    data: Table | None,
    options: BuilderOptions,
) -> Array:
    """Return ``y`` from the interval of an illness, and the time of death or of the last news."""
    required = {"left": left, "right": right, "time": time, "dead": dead}
    scale, columns = read_arguments(required, options, data)
    exit_times = scale.read_instants(columns["time"], "time")
    scale.refuse_suspected_codes({"time": exit_times})
    columns["time"] = exit_times
    columns["dead"] = read_events(columns["dead"], "dead")
    return _build_from_end_columns(scale, columns)


def _build_from_end_columns(scale: TimeScale, columns: dict[str, object]) -> Array:
    """Return ``y`` from the user's columns left and right, which are removed from `columns`."""
    left = scale.read_ranges(columns.pop("left"), "left")
    right = scale.read_ranges(columns.pop("right"), "right").latest
    _refuse_event_flag_as_left(left.earliest, right)
    return _build_from_ends(scale, left=left, right=right, other_columns=columns)


def _build_from_event_flags(
    scale: TimeScale, columns: dict[str, object], type_of_events: int
) -> Array:
    """Return ``y`` from the columns time and event (or censored), which are removed from `columns`.

    Rows with the event have the censoring type `type_of_events`. The others are right-censored.
    """
    times = scale.read_ranges(columns.pop("time"), "time")
    has_event = pop_events(columns)
    censoring_types = np.where(has_event, type_of_events, _RIGHT_CENSORED)
    left, right = _interval_ends(times, censoring_types)
    return _build_from_ends(scale, left=left, right=right, other_columns=columns)


def _build_from_ends(
    scale: TimeScale, *, left: TimeRange, right: Array, other_columns: Mapping[str, object]
) -> Array:
    """Return ``y`` from ends that are already numbers, and the columns of its other fields.

    A left end that is a partial date becomes its first day, or the entry if that falls within it.
    """
    optional_times = read_optional_times(scale, other_columns)
    left_ends = left.earliest_from(optional_times.get("entry", 0.0))
    scale.refuse_suspected_codes({"right": right, "left": left_ends})
    return build_target({"left": left_ends, "right": right, **other_columns, **optional_times})


def _interval_ends(
    times: TimeRange, censoring_types: Array, time2: Array | float = np.nan
) -> tuple[TimeRange, Array]:
    """Return the left and the right ends, by the table at the top of this module."""
    refuse_rows(~np.isfinite(times.latest), "time is missing or infinite", NEVER_ADVICE)
    is_left_censored = censoring_types == _LEFT_CENSORED
    left = TimeRange(
        earliest=np.where(is_left_censored, 0.0, times.earliest),
        latest=np.where(is_left_censored, 0.0, times.latest),
    )
    right = np.where(censoring_types == _RIGHT_CENSORED, np.inf, times.latest)
    right = np.where(censoring_types == _INTERVAL_CENSORED, time2, right)
    return left, right


def _read_censoring_types(values: object, codes: object) -> Array:
    """Return each row's position in `CENSORING_TYPES`, from a status column and its `codes`."""
    type_of_status = _STATUS_WORDS | _read_status_codes(codes)
    status = as_labels(values, "status")
    type_names = map_distinct(status, lambda value: type_of_status.get(spelling(value)))
    refuse_rows(
        type_names.isna(),
        "status is missing, or has no stated meaning",
        f"Use the words {CENSORING_TYPES}. Programs number them differently, so for numbers pass "
        "codes='survival' (0 right, 1 exact, 2 left, 3 interval), codes='brms' or a dict.",
        values=status,
    )
    return pd.Index(CENSORING_TYPES).get_indexer(type_names)


def _read_status_codes(codes: object) -> dict[str, str]:
    """Return the name of the censoring type for the `spelling` of each of the user's codes."""
    meanings = _STATUS_CODES.get(codes) if isinstance(codes, str) else (codes or {})
    if isinstance(meanings, Mapping):
        type_names = [spelling(meaning) for meaning in meanings.values()]
        if all(name in CENSORING_TYPES for name in type_names):
            return dict(zip(map(spelling, meanings), type_names, strict=True))
    raise ValueError(
        f"codes must be one of {list(_STATUS_CODES)}, or a dict with values in {CENSORING_TYPES}; "
        f"got {codes!r}."
    )


def _refuse_event_flag_as_left(left: Array, right: Array) -> None:
    """Refuse (event, time), which is scikit-survival's order, in place of (left, right)."""
    looks_like_flag = np.isin(left, (0, 1)).all() and 0 < left.sum() < len(left)
    if not looks_like_flag or not np.isfinite(right).all():
        return
    if len(np.unique(right)) < _MANY_RIGHT_ENDS:
        return
    # If these were intervals with a visit at time 1, most of those that start at 0 would end at 1:
    # a subject who is seen at time 1 and has the event later has left = 1, not 0.
    share_not_ending_at_one = np.mean(right[left == 0] != 1)
    if share_not_ending_at_one > 0.5:
        raise ValueError(
            "left holds only 0s and 1s and no right is open, so they look like an event flag and a "
            "time. Use IntervalSurv.from_right_censored(time, event). If they are the ends of "
            "intervals, write the left ends of 0 as missing values."
        )
