"""Read the column that says who had the event, and refuse one whose name says the opposite."""

import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype

from .._typing import Array
from ..exceptions import refuse_rows
from .columns import OUTCOME_WORDS, TRUTH_WORDS, as_series, map_distinct, parse_numbers, to_flags

# Not "cens" or "censor", which mark the events in well-known data sets such as GBSG2.
_MEANS_NO_EVENT = re.compile(r"(?<!un)(?<!not.)(?<!non.)censor(ed|ing)|alive|survived|survivor")
_CENSORED_OPTION = "IntervalSurv.from_right_censored and from_start_stop also take it as censored=."


def read_events(flags: ArrayLike, name: str = "event") -> Array:
    """True for each row that has the event."""
    refuse_inverted_flag(flags)
    event = to_flags(flags, name)
    refuse_rows(np.isnan(event), f"{name} is missing", "Drop rows that are empty, or hold totals.")
    return event == 1


def read_censored(codes: ArrayLike) -> Array:
    """True for each row that has the event, from a column in which 0 is an event, as in CNSR."""
    meanings = TRUTH_WORDS | {word: 1 - is_event for word, is_event in OUTCOME_WORDS.items()}
    series = as_series(codes, "censored")
    series = map_distinct(series, lambda code: meanings.get(str(code).lower(), code))
    advice = "Use 0 for an event, and any number above 0 for a censored time."
    numbers = parse_numbers(series, "censored", advice)
    refuse_rows(~(numbers >= 0), "censored is missing or negative", advice, numbers)
    return numbers == 0


def event_or_censored(event: ArrayLike | None, censored: ArrayLike | None) -> dict[str, ArrayLike]:
    """The one of these two arguments that was given, by its name."""
    given = {"event": event, "censored": censored}
    chosen = {name: column for name, column in given.items() if column is not None}
    if len(chosen) != 1:
        raise ValueError(
            "Pass either event, in which 1 is an event, or censored=, in which 0 is an event."
        )
    return chosen


def pop_events(columns: dict[str, ArrayLike]) -> Array:
    """Take the column "event" or "censored" out, and read who has the event from it."""
    if "censored" in columns:
        return read_censored(columns.pop("censored"))
    return read_events(columns.pop("event"))


def refuse_inverted_flag(flags: ArrayLike, label: str | None = None) -> None:
    """Refuse a column of event flags whose `label`, by default its own name, says the opposite."""
    label = label or str(getattr(flags, "name", ""))
    is_cnsr = "cnsr" in label.lower()
    if not is_cnsr and not _MEANS_NO_EVENT.search(label.lower()):
        return
    values = as_series(flags, label).dropna()
    if _explain_themselves(values):
        return
    if not is_cnsr:
        raise ValueError(
            f"The flag is named {label!r}, but true must mean that the event happened. Pass its "
            f"opposite, named 'event'; or just rename it, if it does mark the events. "
            f"{_CENSORED_OPTION}"
        )
    # A comparison such as CNSR == 0 keeps the column's name, and holds True for an event.
    if infer_dtype(values) != "boolean":
        raise ValueError(
            f"The column is named {label!r}, so 0 is an event, but here 0 must mean that there was "
            f"none. Pass the comparison data[{label!r}] == 0. {_CENSORED_OPTION} If you have "
            "already turned it round, as by 1 - CNSR, just rename it."
        )


def _explain_themselves(values: pd.Series) -> bool:
    """Whether all are words such as "dead", whose meaning does not depend on the column's name."""
    return all(str(value).lower() in OUTCOME_WORDS for value in values.unique())
