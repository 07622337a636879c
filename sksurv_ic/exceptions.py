"""Warnings, and the wording shared by errors that point at rows."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from ._typing import Array

__all__ = [
    "CollinearityWarning",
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

# Enough rows to find the fault by, in a message that stays short.
_SHOWN = 5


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


# scikit-learn wraps `fit` for its callbacks.
_OWN_FRAMES = ("sksurv_ic.", "sklearn.callback.")
# Python's own filters are shared by all threads, so one thread cannot safely change them.
_is_muted: ContextVar[bool] = ContextVar("is_muted", default=False)


@contextmanager
def muted() -> Iterator[None]:
    """Leave out this package's warnings, in this thread alone."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the first line outside this package."""
    if _is_muted.get():
        return
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_OWN_FRAMES):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def first_few(items: Sequence[Any] | Array) -> str:
    """List the first items and count the rest."""
    shown = ", ".join(repr(item) for item in np.asarray(items[:_SHOWN], dtype=object).tolist())
    return shown + (f" and {len(items) - _SHOWN} more" if len(items) > _SHOWN else "")


def name_rows(rows: Array) -> str:
    rows = np.unique(rows)
    return f"{'row' if rows.size == 1 else 'rows'} {first_few(rows)}"


def refuse_rows(bad: Array, cause: str, advice: str = "", values: Any = None) -> None:
    """Raise a ValueError that names the cause and the first rows (from 0) where `bad` holds."""
    rows = np.flatnonzero(bad)
    if rows.size == 0:
        return
    message = f"{cause} in {name_rows(rows)}"
    if values is not None:
        message += f" ({first_few(np.asarray(values)[rows[:_SHOWN]])})"
    raise ValueError(f"{message}. {advice}".strip())
