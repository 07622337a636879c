"""What the builders share: from a user's columns to the fields of ``y``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .._typing import Array
from ..exceptions import refuse_rows
from .clock import Clock, Times
from .columns import (
    as_labels,
    as_series,
    column_of,
    map_distinct,
    matching_names,
    spelling,
    to_flags,
)
from .rules import NEVER_ADVICE, build_target, refuse_inverted_flag

KINDS = ("exact", "right", "left", "interval")
_STATUS_WORDS = {
    **{f"{kind}{joint}censored": kind for kind in KINDS[1:] for joint in " -_"},
    **dict(zip(KINDS, KINDS, strict=True)),
    **dict.fromkeys(["event", "observed", "uncensored"], "exact"),
    "censored": "right",
}
_STATUS_CODES: dict[str, Mapping[Any, str]] = {
    "survival": {0: "right", 1: "exact", 2: "left", 3: "interval"},
    "brms": {-1: "left", 0: "exact", 1: "right", 2: "interval", "none": "exact"},
}
# With this many different right ends, 0s and 1s in left are no two visits of a schedule.
_MANY_TIMES = 8


def look_up(data: Any, names: dict[str, Any]) -> dict[str, Any]:
    """The named columns of a frame. A number that names none is a constant."""
    if data is None:
        return names
    return {
        field: column_of(data, name)
        if isinstance(name, str) or (name is not None and matching_names(data, name))
        else name
        for field, name in names.items()
    }


def look_up_time(data: Any, time: Any) -> Any:
    """The column that a text names. Other text is a date, and a number is a time."""
    named = data is not None and isinstance(time, str) and matching_names(data, time)
    return column_of(data, time) if named else time


def stated_rounding(resolution: Any, rounding: Any) -> dict[str, Any]:
    """The two fields, with None for one that is left to the fit."""
    automatic = isinstance(resolution, str) and resolution == "auto"
    return {"resolution": None if automatic else resolution, "rounding": rounding}


def pack(clock: Clock, left: Times, right: Times, others: dict[str, Any]) -> Array:
    """``y`` with the widest intervals that these ends can mean."""
    if "entry" in others:
        others = others | {"entry": clock.instants(others["entry"], "entry")}
    ends = {"left": left.not_before(others.get("entry", 0.0)), "right": right.latest}
    clock.refuse_codes(right=ends["right"], left=ends["left"])
    return build_target(ends | others)


def pack_kinds(
    clock: Clock, time: Times, kind: Array, others: dict[str, Any], time2: Times | None = None
) -> Array:
    """``y`` from each row's place in `KINDS`. `time2` is the right end of an interval."""
    refuse_rows(~np.isfinite(time.latest), "time is missing or infinite", NEVER_ADVICE)
    left = Times(*(np.where(kind == KINDS.index("left"), 0.0, each) for each in time))
    right = np.choose(kind, [time.latest, np.inf, time.latest, (time2 or time).latest])
    return pack(clock, left, Times(right, right), others)


def read_events(values: Any) -> Array:
    """True where the event happened."""
    if infer_dtype(as_series(values, "event")) != "string":  # words explain themselves
        refuse_inverted_flag(getattr(values, "name", None))
    event = to_flags(values, "event")
    refuse_rows(np.isnan(event), "event is missing")
    return event == 1


def read_status(values: Any, codes: Any) -> Array:
    """Each row's place in `KINDS`."""
    table = _STATUS_CODES.get(codes) if isinstance(codes, str) else codes or {}
    if not isinstance(table, Mapping) or any(spelling(v) not in KINDS for v in table.values()):
        raise ValueError(
            f"codes must be one of {list(_STATUS_CODES)}, or a dict with values in {KINDS}; "
            f"got {codes!r}."
        )
    words = _STATUS_WORDS | {spelling(code): spelling(kind) for code, kind in table.items()}
    status = as_labels(values, "status")
    kinds = map_distinct(status, lambda value: words.get(spelling(value)))
    refuse_rows(
        kinds.isna(),
        "status is missing, or has no stated meaning",
        f"Use the words {KINDS}. Programs number them differently, so for numbers pass "
        "codes='survival' (0 right, 1 exact, 2 left, 3 interval), codes='brms' or a dict.",
        status,
    )
    return pd.Index(KINDS).get_indexer(kinds)


def refuse_flag_as_left(left: Array, right: Array) -> None:
    """Refuse (event, time), which is scikit-survival's order, in place of (left, right)."""
    is_flag = np.isin(left, (0, 1)).all() and 0 < left.sum() < len(left)
    if not is_flag or not np.isfinite(right).all():
        return
    # Whoever is seen at time 1 and has the event after it has left = 1, not 0.
    if len(np.unique(right)) >= _MANY_TIMES and np.mean(right[left == 0] != 1) > 0.5:
        raise ValueError(
            "left holds only 0s and 1s and no right is open, so they look like an event flag and a "
            "time. Use IntervalSurv.from_right_censored(time, event). If they are the ends of "
            "intervals, write the left ends of 0 as missing values."
        )
