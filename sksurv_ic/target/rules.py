"""The rules that every target obeys, whichever way it arrives."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .._typing import Array
from ..exceptions import refuse_rows
from .columns import (
    as_series,
    check_same_length,
    map_distinct,
    spelling,
    to_flags,
    to_frequencies,
    to_labels,
    to_numbers,
)
from .episodes import EPISODE_FIELDS, check_episodes, check_outcomes
from .events import refuse_inverted_flag
from .round_off import NARROW, merge_round_off
from .time_scale import TimeScale

# The optional fields that hold times, and so may be given as dates or durations.
OPTIONAL_TIMES = ("entry", "cutoff")
USUAL_FIELDS = ("entry", "cluster", "count", "weight")
TRUNCATED_FIELDS = (*USUAL_FIELDS, "cutoff")
DEATH_FIELDS = ("time", "dead")
WINDOW_FIELDS = ("origin_left", "origin_right")
REGRESSION_FIELDS = (*TRUNCATED_FIELDS, *EPISODE_FIELDS)
_REGRESSIONS = "Turnbull and the Bernstein, parametric, semiparametric and additive estimators"
_TAKEN_BY = {
    "cutoff": _REGRESSIONS,
    "subject": f"{_REGRESSIONS}, whose fit and score take several rows, or episodes, for each",
    "origin_left": "ParametricSurvival and MixtureCureSurvival",
    "weight": "any estimator but GeneralizedExponentialMixture",
    "cause": "CompetingRisksSurvival and, for exact times, SampledCohortSurvival",
    "dead": "IllnessDeathSurvival and its own score, the log-likelihood",
    "component": "GeneralizedExponentialMixture",
}
ROUNDINGS = ("up", "nearest", "down")
_FIELDS_FOR_ALL = ("left", "right", "resolution", "rounding")
_TIME_FIELDS = (*WINDOW_FIELDS, "left", "right", *OPTIONAL_TIMES, "start", "stop", "time")
# A finished y has no origin or unit, so its times must be numbers.
_NUMBERS = TimeScale()
NEVER_ADVICE = "Give the last time without the event, and no code for never such as 9999-12-31."
_CAUSES = "Number the causes from 1. Use 0 for censored, and -1 for an event of unknown cause."
_HOW_TO_BUILD = (
    "Build y with IntervalSurv.from_arrays(left, right) or, for right-censored data, "
    "IntervalSurv.from_right_censored(time, event)."
)


def build_target(columns: dict[str, Any]) -> Array:
    """Check columns whose times are numbers, and pack them.

    The open ends become 0 (or the entry) and inf.
    """
    fields = {name: read_field(name, values) for name, values in columns.items()}
    check_same_length(fields)
    fields |= merge_round_off({name: fields[name] for name in _TIME_FIELDS if name in fields})
    if fields.keys() & set(EPISODE_FIELDS):
        subjects = check_episodes(fields)
        fields["left"], fields["right"] = _close_ends(fields | {"entry": subjects.entries(fields)})
        check_outcomes(subjects, fields)
    else:
        fields["left"], fields["right"] = _close_ends(fields)
    if "cutoff" in fields:
        fields["right"] = _cut_right(fields)
    if fields.keys() & set(WINDOW_FIELDS):
        fields["origin_left"], fields["origin_right"] = _close_window(fields)
    if "cause" in fields:
        fields["cause"] = _check_causes(fields["cause"], np.isinf(fields["right"]))
    if fields.keys() & set(DEATH_FIELDS):
        _check_deaths(fields)
    y = np.empty(len(fields["left"]), [(name, field.dtype) for name, field in fields.items()])
    for name, field in fields.items():
        y[name] = field
    return y


def read_field(name: str, values: Any, scale: TimeScale = _NUMBERS) -> Array:
    """One checked field. Any name without a rule of its own is a time on `scale`."""
    if name in ("cluster", "subject"):
        return to_labels(values, name)
    if name in ("count", "weight", "resolution", "n_episodes"):
        return to_frequencies(values, name)
    if name == "cause":
        refuse_inverted_flag(values)
        causes = to_numbers(values, name)
        bad = ~np.isnan(causes) & ((causes < -1) | (causes != np.clip(causes, -1, 2**53).round()))
        refuse_rows(bad, "cause is not a whole number from -1", _CAUSES, causes)
        return causes
    if name == "dead":
        flags = to_flags(values, name)
        refuse_rows(np.isnan(flags), "dead is missing")
        return flags == 1
    if name == "component":
        labels = np.nan_to_num(to_numbers(values, name), nan=-1, posinf=-2, neginf=-2)
        bad = (labels < -1) | (labels % 1 != 0)
        refuse_rows(bad, "component is not a whole number from 0, or -1 for unknown")
        return labels.astype(np.int64)
    if name == "rounding":
        words = map_distinct(as_series(values, name), spelling)
        refuse_rows(~words.isin(ROUNDINGS), f"rounding is none of {ROUNDINGS}", values=words)
        refuse_rows(pd.factorize(words)[0] > 0, "rounding differs from the first row's")
        return words.to_numpy(dtype="U7")
    return scale.instants(values, name)


def _close_ends(fields: dict[str, Array]) -> tuple[Array, Array]:
    left, right, entry = fields["left"], fields["right"], fields.get("entry")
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
    if entry is None:
        return left, right
    refuse_rows(~np.isfinite(entry), "entry is missing or infinite", "Use 0 for no late entry.")
    refuse_rows(entry < 0, "entry is a negative time", values=entry)
    # How far rounding can have put these before their entries shows only once the step is known.
    lowered = np.isin(rounding, ROUNDINGS[1:]) & ((left == right) | np.isinf(right))
    open_left = (left == 0) & ~(lowered & (right == 0))
    early = np.where(open_left, (right <= entry) & (entry > 0), left < entry)
    refuse_before_entry(early & ~lowered)
    return np.where(open_left, entry, left), right


def _check_causes(cause: Array, censored: Array) -> Array:
    """A censored row may leave its cause empty."""
    refuse_rows(np.isnan(cause) & ~censored, "An event's cause is missing", _CAUSES)
    cause = np.nan_to_num(cause).astype(np.int64)
    advice = f"It is 0 if and only if right is open. {_CAUSES}"
    refuse_rows((cause == 0) != censored, "cause disagrees with right", advice)
    return cause


def _check_deaths(fields: dict[str, Array]) -> None:
    if not fields.keys() >= set(DEATH_FIELDS) or "cause" in fields:
        raise ValueError("An illness-death y has time and dead, and no cause.")
    time, right = fields["time"], fields["right"]
    refuse_rows(~np.isfinite(time), "time is missing or infinite", "Give the last news.")
    refuse_rows(
        time < np.where(right < np.inf, right, fields["left"]),
        "The death or last news comes before the illness, the last healthy visit or the entry",
        "time is that of death or, for the living, the last at which they were known to be alive.",
    )


def _cut_right(fields: dict[str, Array]) -> Array:
    left, right, cutoff = fields["left"], fields["right"], fields["cutoff"]
    refuse_rows(np.isnan(cutoff), "cutoff is missing", "Use inf for a row that is not truncated.")
    refuse_rows(
        (left > cutoff) | ((left == cutoff) & (left < right)),
        "The event comes after cutoff",
        "A cutoff says that the row is in the data only because its event came by then. For a "
        "subject who is still free of the event at the end of the study, leave it out.",
    )
    return np.minimum(right, cutoff)


def refuse_before_entry(early: Array) -> None:
    refuse_rows(
        early,
        "The event or exit comes before entry",
        "A subject is only observed from its entry on. If the times were rounded, pass "
        "resolution= and rounding= to IntervalSurv.",
    )


def _close_window(fields: dict[str, Array]) -> tuple[Array, Array]:
    if "entry" in fields or not fields.keys() >= set(WINDOW_FIELDS):
        raise ValueError("A doubly censored y has origin_left and origin_right, and no entry.")
    start, end, right = fields["origin_left"], fields["origin_right"], fields["right"]
    refuse_rows(np.isnan(start) & np.isnan(end), "Both origin_left and origin_right are missing")
    start = np.where(np.isnan(start) | np.isneginf(start), 0.0, start)
    end = np.where(np.isnan(end) | np.isposinf(end), right, end)
    negative = np.minimum(start, end) < 0
    refuse_rows(negative, "The origin is a negative time", "Start the clock earlier.")
    refuse_rows(np.isposinf(end), "Neither the origin nor the event has a right end")
    early = (right < start) | ((right == start) & (start < end))
    refuse_rows(early, "The event comes before the origin")
    refuse_rows(start > end, "origin_left > origin_right")
    return start, end


def named_columns(y: Any) -> dict[str, Any]:
    """The fields of a structured array or a frame, by their names in lower case."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    names = getattr(getattr(y, "dtype", None), "names", None) or list(getattr(y, "columns", ()))
    if not names:
        raise ValueError(
            "y has no named fields, so [event, time] cannot be told from [left, right]. "
            + _HOW_TO_BUILD
        )
    columns = {str(name).strip().lower(): y[name] for name in names}
    if len(columns) < len(names):
        raise ValueError(f"y names a field twice: {list(names)}.")
    return columns


def read_target(y: Any, honoured: Collection[str] = USUAL_FIELDS) -> Array:
    """Any accepted form of `y` as a checked copy, refusing optional fields not in `honoured`."""
    columns = named_columns(y)
    if {"cause", "time"} <= columns.keys() and not columns.keys() & {"left", "right"}:
        columns |= competing_risks(columns["cause"], _NUMBERS.instants(columns.pop("time"), "time"))
    if not {"left", "right"} <= columns.keys():
        columns = _from_event_and_time(columns, "cause" in honoured)
    refused = [name for name in columns if name not in (*_FIELDS_FOR_ALL, *honoured)]
    if refused:
        if "subject" in refused:  # the builders add the other fields of episodes by themselves
            refused = ["subject", *(name for name in refused if name not in EPISODE_FIELDS)]
        advice = " ".join(f"For {f}, see {_TAKEN_BY[f]}." for f in refused if f in _TAKEN_BY)
        raise ValueError(
            f"y has parts that cannot be honoured here: {refused}. "
            + (advice or "Build y without them, by one of the methods of IntervalSurv.")
        )
    return build_target(columns)


def refuse_unchecked_codes(given: Any, y: Array) -> None:
    """Search a target for codes such as 9999, unless it was `given` as a builder leaves it."""
    if not (isinstance(given, np.ndarray) and "left" in (given.dtype.names or ())):
        TimeScale(never="auto").refuse_codes(right=y["right"], left=y["left"])


def require_exact_times(y: Array) -> Array:
    """Refuse events that are known only to an interval, unless that is a mere rounding error."""
    refuse_rows(
        np.isfinite(y["right"]) & (y["right"] - y["left"] > NARROW * y["left"]),
        "The event is interval-censored",
        "Only exact and right-censored times will do here. For competing risks between visits, see "
        "CompetingRisksSurvival.",
    )
    if "cause" in (y.dtype.names or ()):
        refuse_rows(y["cause"] < 0, "The cause is unknown", "See CompetingRisksSurvival.")
    return y


def competing_risks(cause: Any, time: Array) -> dict[str, Array]:
    """The fields left, right and cause."""
    cause = read_field("cause", cause)
    refuse_rows(np.isnan(cause), "cause is missing", _CAUSES)
    check_same_length({"cause": cause, "time": time})
    refuse_rows(~np.isfinite(time), "time is missing or infinite", NEVER_ADVICE)
    return {"left": time, "right": np.where(cause != 0, time, np.inf), "cause": cause}


def _from_event_and_time(columns: dict[str, Any], causes: bool) -> dict[str, Array]:
    """Intervals from scikit-survival's layout: a boolean field (or a cause), then a time."""
    (flag_name, flag), *others = columns.items()
    if causes and len(others) == 1:
        kinds = [infer_dtype(as_series(column, name)) for name, column in columns.items()]
        # Two whole numbers under other names may as well be a time and then a cause.
        if flag_name in ("status", "event") or (
            kinds == ["integer", "floating"] and "time" not in flag_name
        ):
            refuse_inverted_flag(flag, flag_name)
            return competing_risks(flag, _NUMBERS.instants(others[0][1], others[0][0]))
    if len(others) != 1 or infer_dtype(as_series(flag, flag_name)) != "boolean":
        raise ValueError(
            "y needs the fields left and right, or a boolean event and then a time; "
            f"it has {list(columns)}. " + _HOW_TO_BUILD
        )
    time_name, times = others[0]
    refuse_inverted_flag(flag, flag_name)
    event, time = to_flags(flag, flag_name), _NUMBERS.instants(times, time_name)
    refuse_rows(np.isnan(event) | ~np.isfinite(time), "The event or the time is missing")
    return {"left": time, "right": np.where(event == 1, time, np.inf)}
