"""The fields that ``y`` can have, and how to read each from a user's column.

========================== ======= ============================================================
Field                      Type    Meaning
========================== ======= ============================================================
left, right                float   The event lies in (left, right]. Every ``y`` has these two.
entry                      float   When observation began (left truncation).
cutoff                     float   When events stopped being recorded (right truncation).
origin_left, origin_right  float   The window of the first event, for doubly censored times.
time, dead                 float,  The time of death or of the last news, and which it was, for
                           bool    illness-death data.
cause                      int or  Which competing event it was. The module `causes` describes
                           text    both forms, and the field ``cause_order``.
component                  int     A mixture label from 0, or -1 if unknown.
cluster                    label   The group of dependent rows.
count, weight              float   A frequency, and a sampling weight.
resolution, rounding       float,  The step to which exact times were recorded, and whether they
                           text    were rounded "up", "down" or to the "nearest".
========================== ======= ============================================================

The modules `episodes`, `recurrent` and `imperfect_tests` describe further fields. Each field is
checked by itself here. The module `validation` checks them against each other.
"""

import numpy as np
import pandas as pd

from .._typing import Array
from ..exceptions import refuse_rows
from .causes import read_causes, read_status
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
from .imperfect_tests import read_rate, read_test_table
from .recurrent import read_marker
from .time_scale import NEVER_ADVICE, TimeScale

# An illness-death y has both of these fields.
DEATH_FIELDS = ("time", "dead")

# A doubly censored y has both of these.
WINDOW_FIELDS = ("origin_left", "origin_right")

# The builders' optional fields that hold times, and so may be given as dates or durations.
OPTIONAL_TIME_FIELDS = ("entry", "cutoff")

# All the fields that hold times.
TIME_FIELDS = (*WINDOW_FIELDS, "left", "right", *OPTIONAL_TIME_FIELDS, "start", "stop", "time")

# The values of the field `rounding`.
ROUNDINGS = ("up", "nearest", "down")

# A finished y has no origin or unit, so its times must be numbers.
NUMERIC_SCALE = TimeScale()


def read_field(name: str, values: object, scale: TimeScale = NUMERIC_SCALE) -> Array:
    """Return a column as the checked field `name`, of shape (n_rows,).

    A field without a rule of its own is a time, and is converted by `scale`.
    """
    match name:
        case "cluster" | "subject":
            return to_labels(values, name)
        case "count" | "weight" | "resolution" | "n_episodes":
            return to_frequencies(values, name)
        case "sensitivity" | "specificity":
            return read_rate(values, name)
        case "test_times" | "test_results":
            return read_test_table(values, name)
        case "recurrent" | "gap_time":
            return read_marker(values, name)
        case "cause":
            return read_causes(values)
        case "cause_order":
            return to_numbers(values, name).astype(np.int64)
        case "dead":
            return _read_deaths(values)
        case "component":
            return _read_components(values)
        case "rounding":
            return _read_rounding(values)
        case _:
            return scale.read_instants(values, name)


def _read_deaths(values: object) -> Array:
    """Return a mask of the subjects who died."""
    flags = to_flags(values, "dead")
    refuse_rows(np.isnan(flags), "dead is missing")
    return flags == 1


def _read_components(values: object) -> Array:
    """Return mixture labels as integers, with -1 where they are missing."""
    # An infinite label becomes -2, so that it is refused below.
    labels = np.nan_to_num(to_numbers(values, "component"), nan=-1, posinf=-2, neginf=-2)
    is_invalid = (labels < -1) | (labels % 1 != 0)
    refuse_rows(is_invalid, "component is not a whole number from 0, or -1 for unknown")
    return labels.astype(np.int64)


def _read_rounding(values: object) -> Array:
    """Return the direction of rounding as text. It must be the same in every row."""
    words = map_distinct(as_series(values, "rounding"), spelling)
    refuse_rows(~words.isin(ROUNDINGS), f"rounding is none of {ROUNDINGS}", values=words)
    word_numbers, _ = pd.factorize(words)
    refuse_rows(word_numbers > 0, "rounding differs from the first row's")
    # Seven characters hold the longest word, "nearest".
    return words.to_numpy(dtype="U7")


def competing_risks(
    cause: object, time: Array, censored: object = None
) -> dict[str, Array | pd.Series]:
    """Return the columns left, right and cause for exact times. See `read_status` on `censored`."""
    causes, is_event = read_status(cause, censored, "cause")
    check_same_length({"cause": causes, "time": time})
    refuse_rows(~np.isfinite(time), "time is missing or infinite", NEVER_ADVICE)
    return {"left": time, "right": np.where(is_event, time, np.inf), "cause": causes}
