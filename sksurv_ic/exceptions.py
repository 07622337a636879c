"""The package's warning classes, and the functions that word its errors and warnings.

Each kind of warning has its own class, so that a user can filter one kind and keep the others.
Code in the package issues them through `warn`, which points at the user's line.

Bad input raises a plain ValueError. `refuse_rows` gives all such errors one form: what is wrong,
the first rows in which it is wrong, and what to do about it. For example::

    left > right in rows 3, 8. An interval is (left, right].
"""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from ._typing import Array

__all__ = [
    "CollinearityWarning",
    "FollowUpWarning",
    "IdentifiabilityWarning",
    "LeftOutWarning",
    "NoPlateauWarning",
    "OutlierWarning",
    "OverfittingWarning",
    "RoundingWarning",
    "SeenClusterWarning",
    "SeparationWarning",
    "UnseenLevelWarning",
    "WeightWarning",
]

# A message lists this many rows or values: enough to find the fault by, and still short.
_MAX_ITEMS_SHOWN = 5

# A warning is never attributed to these modules. The second is here because scikit-learn wraps
# `fit` for its callbacks.
_INTERNAL_MODULE_PREFIXES = ("sksurv_ic.", "sklearn.callback.")

# Whether `warn` is silent. Python's warning filters cannot do this job: all threads share them, so
# one thread cannot safely change them.
_is_muted: ContextVar[bool] = ContextVar("is_muted", default=False)


class CollinearityWarning(UserWarning):
    """A column is constant or a combination of others, so it has no coefficient of its own."""


class SeparationWarning(UserWarning):
    """A column predicts some outcomes perfectly, so its maximum-likelihood effect is infinite."""


class IdentifiabilityWarning(UserWarning):
    """The data leave part of the curve undetermined."""


class NoPlateauWarning(IdentifiabilityWarning):
    """Follow-up is too short to show which subjects are cured."""


class LeftOutWarning(UserWarning):
    """Some subjects of a table were never seen at risk, so they have no row in ``y``."""


class FollowUpWarning(UserWarning):
    """Deaths seem to have been recorded for longer than the living are known to be alive."""


class RoundingWarning(UserWarning):
    """Exact times are coarsely rounded, and ``y`` does not say which way."""


class OutlierWarning(UserWarning):
    """A few rows lie so far out in a feature that they would decide its coefficient."""


class OverfittingWarning(UserWarning):
    """A fit without a penalty has too many coefficients for its events."""


class UnseenLevelWarning(UserWarning):
    """A row has a level that its category declares, but that no training row had."""


class SeenClusterWarning(UserWarning):
    """A model is scored on new rows of clusters that it was fitted to."""


class WeightWarning(UserWarning):
    """``sample_weight`` was read as frequencies, but looks like a survey's weights."""


@contextmanager
def muted() -> Iterator[None]:
    """Silence this package's warnings inside a ``with`` block, in the current thread only."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning, and attribute it to the nearest caller outside this package."""
    if _is_muted.get():
        return
    stacklevel = 1
    frame = inspect.currentframe()
    while frame is not None:
        module_name = frame.f_globals.get("__name__", "")
        if not module_name.startswith(_INTERNAL_MODULE_PREFIXES):
            break
        stacklevel += 1
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=stacklevel)


def first_few(items: Sequence[object] | Array) -> str:
    """Return text that lists the first items and counts the rest: "0, 1, 2, 3, 4 and 3 more"."""
    # As Python objects, NumPy's numbers print as 1.5 and not as np.float64(1.5).
    shown_items = np.asarray(items[:_MAX_ITEMS_SHOWN], dtype=object).tolist()
    listing = ", ".join(repr(item) for item in shown_items)
    n_omitted = len(items) - _MAX_ITEMS_SHOWN
    if n_omitted > 0:
        return f"{listing} and {n_omitted} more"
    return listing


def name_rows(rows: Array) -> str:
    """Return text such as "row 3" or "rows 3, 8" for the distinct row numbers in `rows`."""
    distinct_rows = np.unique(rows)
    noun = "row" if distinct_rows.size == 1 else "rows"
    return f"{noun} {first_few(distinct_rows)}"


def refuse_rows(bad: Array, cause: str, advice: str = "", values: object = None) -> None:
    """Raise a ValueError that names the first bad rows, counted from 0, if there are any.

    Parameters
    ----------
    bad : boolean array of shape (n_rows,)
        Which rows are at fault.
    cause : str
        What is wrong, worded so that "in row 3" can follow.
    advice : str, default=""
        Sentences that tell the user what to do.
    values : array-like of shape (n_rows,), optional
        The column at fault. The message quotes its values in the rows that it names.
    """
    bad_rows = np.flatnonzero(bad)
    if bad_rows.size == 0:
        return
    message = f"{cause} in {name_rows(bad_rows)}"
    if values is not None:
        bad_values = np.asarray(values)[bad_rows[:_MAX_ITEMS_SHOWN]]
        message += f" ({first_few(bad_values)})"
    raise ValueError(f"{message}. {advice}".strip())
