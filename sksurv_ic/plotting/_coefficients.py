"""The plot of a model's coefficients with their confidence intervals, one to a line.

It draws the table from the model's `summary`. As a forest plot it shows exp(coef) on a logarithmic
axis, such as hazard ratios, and writes the numbers beside the lines.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.base import BaseEstimator

from .._models.base.regression import RegressionEstimator
from .._models.imputation.estimator import MultipleImputation
from .._models.mixture.estimator import GeneralizedExponentialMixture
from .._typing import Array
from ._display import Display, Style, draw_vertical_reference, with_defaults
from ._estimators import unwrap_to_draw
from ._labels import as_plain_text
from ._ratio_axis import drawable_range, ratio_name, write_round_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The estimators that have a `summary` table.
_ESTIMATORS_WITH_SUMMARY = (RegressionEstimator, GeneralizedExponentialMixture, MultipleImputation)


class CoefficientDisplay(Display):
    """Coefficients, with their intervals where they have any.

    Parameters
    ----------
    table : DataFrame
        As from ``summary()``.
    ratio : bool, default=False
        Draw a forest plot: the ratios on a logarithmic axis, with their values beside it.

    Attributes
    ----------
    points_ : matplotlib Line2D
        The estimates.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(self, table: pd.DataFrame, *, ratio: bool = False) -> None:
        if ratio and "exp_coef" not in table:
            raise ValueError("These coefficients are differences, and have no ratios.")
        self.table = table
        self.ratio = ratio

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        level: float = 0.95,
        max_features: int = 30,
        ratio: bool = False,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw a model's coefficients.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search.
        level : float, default=0.95
            The confidence level.
        max_features : int, default=30
            Of more coefficients than this, the largest that are not zero are drawn.
        ratio : bool, default=False
            Draw a forest plot: the ratios on a logarithmic axis, with their values beside it.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : CoefficientDisplay
            What was drawn.
        """
        model, _ = unwrap_to_draw(
            estimator, accepted=_ESTIMATORS_WITH_SUMMARY, quantity="coefficients"
        )
        table = model.summary(level)
        if "coef" not in table or table.empty:
            raise ValueError("The model has no coefficients to draw.")
        if len(table) > max_features:
            magnitude = table["coef"].abs()
            is_among_largest = magnitude.rank(ascending=False, method="first") <= max_features
            table = table[is_among_largest & (magnitude > 0)]
        return cls(table, ratio=ratio).plot(ax, **style)

    def _draw(self, ax: Axes, style: Style) -> None:
        if self.ratio:
            values = self.table[["exp_coef", "exp_lower", "exp_upper"]].to_numpy()
            no_effect = 1.0
        else:
            values = self.table[["coef", "lower", "upper"]].to_numpy()
            no_effect = 0.0
        estimates, lower, upper = values.T
        positions = np.arange(len(values))

        point_style = with_defaults(style, marker="o", linestyle="")
        (self.points_,) = ax.plot(estimates, positions, **point_style)
        # An unbounded interval is drawn as far as the furthest value that the axis can show.
        lowest, highest = drawable_range(values, ratio=self.ratio)
        ax.hlines(
            positions,
            np.clip(lower, lowest, highest),
            np.clip(upper, lowest, highest),
            color=self.points_.get_color(),
        )
        draw_vertical_reference(ax, no_effect)

        ax.set_yticks(positions, self._coefficient_names())
        # The limits are reversed, so that the first coefficient is at the top.
        ax.set(xlabel="Coefficient", ylim=(max(len(positions), 1) - 0.5, -0.5))
        if self.ratio:
            ax.set(xscale="log", xlabel=ratio_name(self.table.attrs.get("scale", "")))
            write_round_ticks(ax.xaxis)
            _write_ratios(ax, values)

    def _coefficient_names(self) -> list[str]:
        """Return a label for each line. The levels of a MultiIndex are joined by colons."""
        index = self.table.index
        has_numbered_causes = "cause" in index.names and is_numeric_dtype(
            index.get_level_values("cause")
        )
        prefix = "cause " if has_numbered_causes else ""
        names = []
        for key in index:
            levels = [str(level) for level in np.atleast_1d(key)]
            names.append(as_plain_text(prefix + ": ".join(levels)))
        return names


def _write_ratios(ax: Axes, values: Array) -> None:
    """Write each line's numbers to the right of the axes, as in "1.50 (1.10 to 2.05)".

    `values` has a row for each line: the ratio and its bounds, which are NaN if it has none.
    """
    texts = []
    for ratio, lower, upper in values:
        interval = "" if np.isnan(lower) else f" ({lower:.2f} to {upper:.2f})"
        texts.append(f"{ratio:.2f}{interval}")
    right_axis = ax.secondary_yaxis("right")
    right_axis.set_yticks(range(len(texts)), texts)
    right_axis.tick_params(length=0)
