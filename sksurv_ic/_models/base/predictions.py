"""Turn fitted curves into the values, quantiles and restricted means of new rows.

The estimators' ``predict_`` methods read their arguments and then call these functions. As in
`PredictionRows`, each row may have a start of its own. Times and horizons are flat if all rows
share them, and otherwise have the shape (rows, times).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._curves.callables import CurveFunction
from ..._curves.conditional import ConditionalCurves
from ..._curves.restricted_mean import AreaRules
from ..._data.recording import Recording
from ..._typing import Array
from ..._utils.groups import by_distinct_rows, number_rows
from ..._utils.slices import in_slices
from .prediction_rows import PredictionRows

# A method of the curves, such as their survival, which takes rows and times.
type CurveQuantity = Callable[[ConditionalCurves, Array, Array], Array]


def curve_functions(quantity: CurveQuantity, rows: PredictionRows, recording: Recording) -> Array:
    """Return the quantity as a function of time for each row, in an array of objects."""
    curves, Z = rows.given_starts()
    functions = np.empty(len(Z), dtype=object)
    functions[:] = [CurveFunction(recording, curves, quantity.__name__, row[None]) for row in Z]
    return functions


def curve_values(quantity: CurveQuantity, rows: PredictionRows, times: Array) -> Array:
    """Return the quantity at the times, of shape (rows, times)."""
    curves, Z = rows.given_starts()

    def values_of(index: Array) -> Array:
        """Return the values of the rows at these positions."""
        return quantity(curves, Z[index], times[None] if times.ndim == 1 else times[index])

    return in_slices(values_of, np.arange(len(Z)), times.shape[-1], by=curves.strata(Z))


def quantiles(rows: PredictionRows, shares: Array, grid: Array) -> Array:
    """Return the time by which each share has had the event, of shape (rows, shares).

    `grid` holds the `bracketing_times` of the curves.
    """
    curves, Z = rows.given_starts()
    # The margin lets a step that lands on a share, up to round-off, count as reaching it.
    with np.errstate(divide="ignore"):
        levels = -np.log1p(-shares) * (1 - 1e-10)
    times = by_distinct_rows(partial(curves.quantiles, levels=levels, grid=grid), Z)
    return np.maximum(times, np.maximum(rows.starts[:, None], curves.start))


def restricted_means(rows: PredictionRows, horizons: Array, rules: AreaRules) -> Array:
    """Return the area under each curve from time 0 to each horizon, of shape (rows, horizons)."""
    curves, Z = rows.given_starts()
    means = np.empty((len(Z), horizons.shape[-1]))
    for column, horizon in enumerate(horizons.T):
        if rows.start is None and horizons.ndim == 1:
            accurate_rule, _ = rules.up_to(horizon)
            means[:, [column]] = by_distinct_rows(partial(accurate_rule, curves), Z)
        elif len(Z):
            ends = np.broadcast_to(horizon, len(Z))
            first, number = number_rows(ends, Z)
            areas = rules.row_areas(curves, Z[first], rows.starts[first], ends[first])
            means[:, column] = areas[number]
    return means
