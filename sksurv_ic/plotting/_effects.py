"""Effects that change with time."""

from typing import Any, Self

import numpy as np
import pandas as pd

from ._at_risk import TimeDisplay
from ._curves import drawn_times
from ._display import literal, unwrap_with


class EffectOverTimeDisplay(TimeDisplay):
    """The log hazard ratios in ``time_varying``, with their pointwise intervals.

    Parameters
    ----------
    table : DataFrame
        As from ``effect_over_time``.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One for each feature.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, times: Any = None, level: float = 0.95, ax: Any = None, **style: Any
    ) -> Self:
        """Draw a model's changing effects.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search, with ``time_varying``.
        times : array-like of shape (n_times,), optional
            By default even times over the follow-up.
        level : float, default=0.95
            The confidence level.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : EffectOverTimeDisplay
            What was drawn.
        """
        model = unwrap_with("effect_over_time", "smooth effects", estimator, None)[0]
        table = model.effect_over_time(drawn_times(model, times, steps=False), level=level)
        return cls(table).plot(ax, **style)

    def _draw(self, ax: Any, **style: Any) -> None:
        self.lines_ = []
        for name, own in self.table.replace([-np.inf, np.inf], np.nan).groupby(
            "feature", sort=False
        ):
            (line,) = ax.plot(own["time"], own["coef"], **{"label": literal(name)} | style)
            shade = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
            ax.fill_between(own["time"], own["lower"], own["upper"], **shade)
            self.lines_.append(line)
        ax.axhline(0, color="grey", linewidth=0.8, zorder=0)
        ax.set(xlabel="Time", ylabel="Log hazard ratio")
