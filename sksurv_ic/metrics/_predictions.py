"""Read predicted survival curves from any library as our own `Curves`.

For curves from outside, a row's one feature is its number.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sksurv.functions import StepFunction

from .._core.curves import Conditional, Curves
from .._core.functions import CurveFunction
from .._core.inputs import read_times, read_weights
from .._core.recording import Recording, read_sample
from .._core.sample import Sample
from .._typing import Array
from ..exceptions import refuse_rows
from ..target.rules import read_target

# What single precision, or a solver's tolerance, may leave in another library's curve.
_ROUNDING = 1e-6
# For a central difference: its truncation is 1e-8, and it is a hundred times that rounding.
_RELATIVE_STEP = 1e-4
# Pooling leaves at least this many pieces, which can still hold a curve's shape.
_FEWEST_PIECES = 8
# This share of a pooled hazard is spread evenly, which costs an exact time at most 0.02.
_EVEN_SHARE = 0.02
# One model's curves share their steps, so a few show how ragged all are.
_ROWS_FOR_ROUGHNESS = 50
_NO_SURVIVAL = "The curve is no survival function (from 1 down to 0, never rising)"

# The curves, the features that they take, and how their model read its times.
_Read = tuple[Conditional, Array, Recording | None]


def read_predictions(
    y: Any, survival: Any, times: Any, sample_weight: Any, fields: Sequence[str]
) -> tuple[Conditional, Sample]:
    """The curves, and the informative rows of `y` with the features that those curves take."""
    y = read_target(y, fields)
    curves, X, recording = _read_curves(survival, times)
    if len(X) == 1:
        X = np.repeat(X, len(y), axis=0)
    if len(X) != len(y):
        raise ValueError(f"There are {len(X)} curves but y has {len(y)} rows.")
    return curves, read_sample(X, y, read_weights(sample_weight, len(y)), recording)[0]


def _read_curves(survival: Any, times: Any) -> _Read:
    if times is not None:
        return _read_table(survival, times)
    if isinstance(survival, pd.DataFrame):
        if survival.index.equals(pd.RangeIndex(len(survival))):
            raise ValueError(
                "The frame's index is 0, 1, 2, ..., which may number rows or times. Pass times, "
                "with a row per subject (for lifelines: frame.T, frame.index)."
            )
        return _read_table(survival.T, survival.index)
    functions = [survival] if callable(survival) else list(survival)
    if not functions or not all(map(callable, functions)):
        raise ValueError("Pass one function per row, or an array together with its times.")
    first, ours = functions[0], [isinstance(each, CurveFunction) for each in functions]
    if all(ours) and all(each.curves is first.curves for each in functions):
        if first.kind != "survival":
            raise ValueError(f"These curves are a {first.kind}, not a survival function.")
        return first.curves, np.vstack([each.row for each in functions]), first.recording
    if any(ours) or not all(isinstance(each, StepFunction) for each in functions):
        return Conditional(_Functions(functions), 0.0), _numbered(len(functions)), None
    times = np.unique(np.concatenate([*{id(each.x): each.x for each in functions}.values()]))
    steps = (np.searchsorted(each.x, times, side="right") for each in functions)
    levels = (np.append(1.0, each.a * each.y + each.b) for each in functions)
    return _read_table([level[step] for level, step in zip(levels, steps, strict=True)], times)


def _read_table(survival: Any, times: Any) -> _Read:
    table = _Table.of(np.atleast_2d(np.asarray(survival, dtype=float)), read_times(times))
    return Conditional(table, 0.0), _numbered(len(table.levels)), None


def _numbered(n_rows: int) -> Array:
    return np.arange(n_rows)[:, None]


@dataclass(frozen=True)
class _Functions(Curves):
    """See `Curves`. Each row has a survival function."""

    functions: list[Callable[[Array], Any]]

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        times = np.broadcast_to(times, (len(X), times.shape[1]))
        values = [self.functions[row](at) for row, at in zip(X[:, 0], times, strict=True)]
        survival = np.reshape(values, times.shape).astype(float)
        in_order = np.take_along_axis(survival, np.argsort(times), axis=1)
        refuse_rows(np.bincount(X[:, 0], _is_invalid(in_order)) > 0, _NO_SURVIVAL)
        return -np.log(np.clip(survival, np.finfo(float).tiny, 1.0))

    def log_hazard(self, X: Array, times: Array) -> Array:
        before = self.cumulative_hazard(X, times * (1 - _RELATIVE_STEP))
        after = self.cumulative_hazard(X, times * (1 + _RELATIVE_STEP))
        return _log_rate(after - before, 2 * _RELATIVE_STEP * times)


@dataclass(frozen=True)
class _Table(Curves):
    """See `Curves`. The hazard is constant between `times`, and falls as 1 / t past the last."""

    times: Array
    levels: Array

    @classmethod
    def of(cls, survival: Array, times: Array) -> Self:
        if survival.ndim != 2 or survival.shape[1] != len(times):
            raise ValueError(
                f"The curves have shape {survival.shape}; {len(times)} times need a column each."
            )
        times, column = np.unique(times, return_index=True)
        survival = survival[:, column]
        refuse_rows(_is_invalid(survival), _NO_SURVIVAL)
        kept = (times > 0) & np.isfinite(times)
        if not kept.any():
            raise ValueError("times holds no positive, finite time.")
        survival = np.column_stack([np.ones(len(survival)), survival[:, kept]])
        # A curve that drops to zero keeps half of its last step, so later times have a chance.
        floor = survival.min(axis=1, where=survival > 0, initial=1.0, keepdims=True) / 2
        levels = -np.log(np.clip(survival, np.maximum(floor, np.finfo(float).tiny), 1.0))
        return cls(np.append(0.0, times[kept]), np.maximum.accumulate(levels, axis=1))

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        piece, rate, last = *self._locate(X, times), self.times[-1]
        inside = self.levels[X, piece] + rate * (np.minimum(times, last) - self.times[piece])
        return inside + self._tail(X, rate) * np.log(np.clip(times, last, 1e300) / last)

    def log_hazard(self, X: Array, times: Array) -> Array:
        rate, beyond = self._locate(X, times)[1], times > self.times[-1]
        return _log_rate(np.where(beyond, self._tail(X, rate), rate), np.where(beyond, times, 1.0))

    def pooled(self) -> Self:
        """With every 2nd, 4th, ... time alone, if that makes the hazard less ragged.

        A step estimate's own hazard is noise, which costs 0.43 per exact time at any sample size.
        Pooling only coarsens a curve that is already smooth, so that stays as it is.
        """
        some = replace(self, levels=self.levels[:: -(-len(self.levels) // _ROWS_FOR_ROUGHNESS)])
        n_pieces = len(self.times) - 1
        strides = [2**k for k in range(max(n_pieces // _FEWEST_PIECES, 1).bit_length())]
        stride = min(strides, key=lambda stride: some._every(stride)._roughness())
        if stride == 1:
            return self
        # A stretch without a step would rule out every event in it.
        table = self._every(stride)
        even = table.levels[:, -1:] * table.times / table.times[-1]
        return replace(table, levels=(1 - _EVEN_SHARE) * table.levels + _EVEN_SHARE * even)

    def _every(self, stride: int) -> Self:
        n_pieces = len(self.times) - 1
        kept = np.linspace(0, n_pieces, n_pieces // stride + 1).round().astype(int)
        return replace(self, times=self.times[kept], levels=self.levels[:, kept])

    def _roughness(self) -> float:
        """The Hellinger distance between each piece's hazard and its neighbours' mean."""
        widths = np.diff(self.times)
        rates = np.diff(self.levels) / widths
        before, after = widths[:-2] + widths[1:-1], widths[1:-1] + widths[2:]
        implied = (rates[:, :-2] * after + rates[:, 2:] * before) / (before + after)
        misfit = (np.sqrt(rates[:, 1:-1]) - np.sqrt(implied)) ** 2 * widths[1:-1]
        return (misfit * np.exp(-self.levels[:, 1:-2])).sum()

    def _locate(self, X: Array, times: Array) -> tuple[Array, Array]:
        """Each time's piece, and the hazard in it."""
        piece = np.clip(np.searchsorted(self.times, times) - 1, 0, len(self.times) - 2)
        increment = self.levels[X, piece + 1] - self.levels[X, piece]
        return piece, increment / np.diff(self.times)[piece]

    def _tail(self, X: Array, last_rate: Array) -> Array:
        """Hazard times time past the end: the mean of the last piece's and the whole curve's."""
        return (last_rate * self.times[-1] + self.levels[X, -1]) / 2


def without_steps(curves: Conditional) -> Conditional:
    """The curves as the likelihood needs them."""
    own = curves.curves
    return replace(curves, curves=own.pooled() if isinstance(own, _Table) else own.smoothed())


def _is_invalid(survival: Array) -> Array:
    inside = (survival >= -_ROUNDING) & (survival <= 1 + _ROUNDING)
    return np.logical_or(~inside.all(axis=1), (np.diff(survival) > _ROUNDING).any(axis=1))


def _log_rate(increment: Array, width: Array) -> Array:
    return np.log(np.maximum(increment, np.finfo(float).tiny)) - np.log(width)
