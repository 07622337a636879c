"""The logarithmic axis on which ratios are drawn, such as hazard ratios."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._typing import Array

if TYPE_CHECKING:
    from matplotlib.axis import Axis


def ratio_name(scale: str) -> str:
    """Return a name such as "Hazard ratio", or "Ratio" unless the `scale` has just one kind."""
    if scale.count("ratio") == 1:
        return scale.removeprefix("log ").capitalize()
    return "Ratio"


def drawable_range(values: Array, *, ratio: bool) -> tuple[float, float]:
    """Return the range of no effect, and of those values that have a place on the axis."""
    is_drawable = np.isfinite(values)
    if ratio:
        is_drawable &= values > 0
    drawable = np.append(values[is_drawable], 1.0 if ratio else 0.0)
    return float(drawable.min()), float(drawable.max())


def write_round_ticks(axis: Axis) -> None:
    """Give a logarithmic axis ticks at round numbers, which are written out in full."""
    from matplotlib.ticker import LogLocator

    # The more powers of ten the axis spans, the fewer labels fit within each.
    n_decades = np.ptp(np.log10(axis.get_view_interval()))
    if n_decades < 1.2:
        ticks_in_decade = [1, 1.5, 2, 3, 5, 7]
    elif n_decades < 3:
        ticks_in_decade = [1, 2, 5]
    else:
        ticks_in_decade = [1]
    axis.set_major_locator(LogLocator(subs=ticks_in_decade))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")
