"""Check the fields of a target against each other, and pack them into the array ``y``.

Every target passes through `build_target`, whether a builder made it or the user did. So the rest
of the package can rely on this form::

    0 <= left <= right <= inf, with left finite and neither end missing

An exact time has ``left == right``, and a right-censored one has ``right == inf``. A
left-censored one has ``left == entry``, or 0 if there is no entry. If the fields exist, then also
``entry <= left`` (unless rounding has lowered the time) and ``right <= cutoff``.

A finite cutoff says that the event came by then. A right-censored row with one therefore becomes
the interval (left, cutoff].
"""

from collections.abc import Mapping

import numpy as np

from .._typing import Array
from ..exceptions import refuse_rows
from .causes import cause_fields
from .columns import check_same_length
from .episodes import EPISODE_FIELDS, check_episodes, check_subject_fields, end_of_follow_up
from .fields import DEATH_FIELDS, TIME_FIELDS, WINDOW_FIELDS, read_field
from .imperfect_tests import TEST_FIELDS, check_tests
from .recurrent import RECURRENT_FIELDS, check_recurrent
from .round_off import merge_round_off
from .time_scale import NEVER_ADVICE


def build_target(columns: Mapping[str, object]) -> Array:
    """Return a checked ``y`` of shape (n_rows,), with a field for each column, in their order.

    `columns` maps the names of fields to columns of one length, among them "left" and "right".
    Their times must already be numbers.
    """
    fields = {name: read_field(name, values) for name, values in columns.items()}
    check_same_length(fields)
    times = {name: fields[name] for name in (*TIME_FIELDS, "test_times") if name in fields}
    fields |= merge_round_off(times)
    if any(name in fields for name in TEST_FIELDS):
        fields |= check_tests(fields)
    if any(name in fields for name in RECURRENT_FIELDS):
        check_recurrent(fields)
        fields.setdefault("cluster", fields["subject"])

    has_episodes = any(name in fields for name in EPISODE_FIELDS)
    subjects = check_episodes(fields) if has_episodes else None
    entry = fields.get("entry") if subjects is None else subjects.entries(fields)
    fields |= _checked_interval(fields, entry=entry)

    if "cutoff" in fields:
        fields["right"] = _right_end_within_cutoff(fields)
    if any(name in fields for name in WINDOW_FIELDS):
        fields |= _checked_origin_window(fields)
    if "cause" in fields:
        is_censored = np.isinf(fields["right"])
        fields |= cause_fields(columns["cause"], fields["cause"], is_censored)
    if subjects is not None:
        check_subject_fields(subjects, fields)
    if any(name in fields for name in DEATH_FIELDS):
        _check_deaths(fields)
    return _as_structured_array(fields)


def _as_structured_array(fields: Mapping[str, Array]) -> Array:
    """Return the fields as one structured array, each with its own dtype."""
    dtype = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
    y = np.empty(len(fields["left"]), dtype=dtype)
    for name, values in fields.items():
        y[name] = values
    return y


def _checked_interval(fields: Mapping[str, Array], entry: Array | None) -> dict[str, Array]:
    """Return the fields left and right, checked and with their open ends filled in.

    An open right end becomes inf. An open left end becomes `entry`, or 0 if that is None.
    """
    left = fields["left"]
    right = fields["right"]
    refuse_rows(
        np.isnan(left) & np.isnan(right),
        "Both left and right are missing",
        "Drop those rows, or give the last time without the event as left.",
    )
    left = np.where(np.isnan(left) | np.isneginf(left), 0.0, left)
    right = np.where(np.isnan(right), np.inf, right)
    refuse_rows(left < 0, "left is a negative time", values=left)
    refuse_rows(right < 0, "right is a negative time", values=right)
    refuse_rows(np.isinf(left), "left is infinite", NEVER_ADVICE)
    refuse_rows(left > right, "left > right", "An interval is (left, right].")

    rounding = fields.get("rounding", np.array(""))
    refuse_rows(
        (right == 0) & (rounding == "up"),
        "An event at time 0 cannot have been rounded up, but there is one",
        "Pass rounding='down' or 'nearest'.",
    )
    if entry is not None:
        left = _left_end_from_entry(left, right, entry=entry, rounding=rounding)
    return {"left": left, "right": right}


def _left_end_from_entry(left: Array, right: Array, entry: Array, rounding: Array) -> Array:
    """Return `left` with left-censored rows starting at `entry`, and refuse rows before entry."""
    refuse_rows(~np.isfinite(entry), "entry is missing or infinite", "Use 0 for no late entry.")
    refuse_rows(entry < 0, "entry is a negative time", values=entry)

    # Rounding down or to the nearest step can put a recorded time before its entry. How far it can
    # do so depends on the step, so these rows are checked at the fit, when the step is known.
    is_exact_or_censored = (left == right) | np.isinf(right)
    may_be_rounded_down = np.isin(rounding, ("nearest", "down")) & is_exact_or_censored

    # A left end of 0 is open, unless the row is an exact time that was rounded down to 0.
    is_left_open = (left == 0) & ~(may_be_rounded_down & (right == 0))
    ends_by_entry = (right <= entry) & (entry > 0)
    is_before_entry = np.where(is_left_open, ends_by_entry, left < entry)
    refuse_before_entry(is_before_entry & ~may_be_rounded_down)
    return np.where(is_left_open, entry, left)


def refuse_before_entry(early: Array) -> None:
    """Refuse the rows in the mask `early`, whose event or censoring comes before their entry."""
    refuse_rows(
        early,
        "The event or exit comes before entry",
        "A subject is only observed from its entry on. If the times were rounded, pass "
        "resolution= and rounding= to IntervalSurv.",
    )


def _right_end_within_cutoff(fields: Mapping[str, Array]) -> Array:
    """Return min(right, cutoff), since a right-truncated row had its event by the cutoff."""
    left = fields["left"]
    right = fields["right"]
    cutoff = fields["cutoff"]
    refuse_rows(np.isnan(cutoff), "cutoff is missing", "Use inf for a row that is not truncated.")
    # An interval excludes its left end, so only an exact time may have left == cutoff.
    is_after_cutoff = (left > cutoff) | ((left == cutoff) & (left < right))
    refuse_rows(
        is_after_cutoff,
        "The event comes after cutoff",
        "A cutoff says that the row is in the data only because its event came by then. For a "
        "subject who is still free of the event at the end of the study, give no cutoff, or inf.",
    )
    return np.minimum(right, cutoff)


def _checked_origin_window(fields: Mapping[str, Array]) -> dict[str, Array]:
    """Return the fields origin_left and origin_right, checked and with open ends filled in.

    An open left end becomes 0. An open right end becomes the event's right end, since the origin
    cannot come after the event.
    """
    if "entry" in fields or not fields.keys() >= set(WINDOW_FIELDS):
        raise ValueError("A doubly censored y has origin_left and origin_right, and no entry.")
    origin_left = fields["origin_left"]
    origin_right = fields["origin_right"]
    right = fields["right"]
    refuse_rows(
        np.isnan(origin_left) & np.isnan(origin_right),
        "Both origin_left and origin_right are missing",
    )
    origin_left = np.where(np.isnan(origin_left) | np.isneginf(origin_left), 0.0, origin_left)
    origin_right = np.where(np.isnan(origin_right) | np.isposinf(origin_right), right, origin_right)

    is_negative = np.minimum(origin_left, origin_right) < 0
    refuse_rows(is_negative, "The origin is a negative time", "Start the clock earlier.")
    refuse_rows(np.isposinf(origin_right), "Neither the origin nor the event has a right end")
    # A window excludes its left end, so only an exact origin may have origin_left == right.
    is_window = origin_left < origin_right
    is_before_origin = (right < origin_left) | ((right == origin_left) & is_window)
    refuse_rows(is_before_origin, "The event comes before the origin")
    refuse_rows(origin_left > origin_right, "origin_left > origin_right")
    return {"origin_left": origin_left, "origin_right": origin_right}


def _check_deaths(fields: Mapping[str, Array]) -> None:
    """Refuse an illness-death target whose time of death or censoring is missing or too early."""
    if not fields.keys() >= set(DEATH_FIELDS) or "cause" in fields:
        raise ValueError("An illness-death y has time and dead, and no cause.")
    time = fields["time"]
    refuse_rows(
        ~np.isfinite(time),
        "time is missing or infinite",
        "Give the time of death, or the last time known alive.",
    )
    refuse_rows(
        time < end_of_follow_up(fields["left"], fields["right"]),
        "The death or last news comes before the illness, the last healthy visit or the entry",
        "time is that of death or, for the living, the last at which they were known to be alive.",
    )
