"""The plot of Turnbull's curve, which shows where the data leave the curve undetermined.

The nonparametric maximum-likelihood estimate puts the probability p_j on each of some intervals
(left_j, right_j], and the likelihood is the same wherever inside its interval that probability
lies. Between the intervals the curve is flat, at 1 - (p_1 + ... + p_j), and is drawn as a line.
Across an interval it is drawn as a box of height p_j, through which the curve may take any path.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._models.base.strata import arrays_in
from .._models.regression.semiparametric import SemiparametricSurvival
from .._models.turnbull import NO_SURVIVAL_CURVE, Turnbull
from .._typing import Array, Target
from ..target.rules import read_target
from ._at_risk import TimeDisplay
from ._curves import _shade_bounds
from ._display import PROBABILITY_LIMITS, Style, with_defaults
from ._estimators import JUST_BEFORE, select_stratum, times_to_draw, unwrap_to_draw
from ._labels import as_plain_text, number_groups, stratum_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.container import BarContainer
    from matplotlib.lines import Line2D

# The times, and the lower and the upper confidence bound at each.
type Bounds = tuple[Array, Array, Array]


class TurnbullDisplay(TimeDisplay):
    """Turnbull's curves. A box marks each drop that the data place only somewhere inside it.

    To draw several groups, make ``support``, ``probabilities``, ``span`` and any ``bounds`` dicts
    by the groups' names.

    Parameters
    ----------
    support : ndarray of shape (n_drops, 2), or dict
        The interval in which each drop lies.
    probabilities : ndarray of shape (n_drops,), or dict
        The size of each drop.
    span : (float, float), or dict
        The first and the last time.
    bounds : (times, lower, upper), or dict, optional
        Confidence bounds on the survival at some times.
    label : str, optional
        The name in the legend. It comes before the name of any group.
    risk : bool, default=False
        Draw the share with the event, 1 - survival.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        Each group's curve, where the data determine it.
    line_ : matplotlib Line2D
        The first of those.
    regions_ : matplotlib BarContainer
        The boxes of the first curve.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(
        self,
        support: Array | dict[str, Array],
        probabilities: Array | dict[str, Array],
        span: tuple[float, float] | dict[str, tuple[float, float]],
        *,
        bounds: Bounds | dict[str, Bounds] | None = None,
        label: str | None = None,
        risk: bool = False,
    ) -> None:
        self.support = support
        self.probabilities = probabilities
        self.span = span
        self.bounds = bounds
        self.label = label
        self.risk = risk

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        stratum: Hashable = None,
        level: float | None = None,
        band: bool = False,
        label: str | None = None,
        risk: bool = False,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw a fitted :class:`~sksurv_ic.Turnbull`, or the baseline of a semiparametric fit.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search.
        stratum : label, optional
            The one stratum to draw. By default all are drawn, up to 10.
        level : float, optional
            The confidence level of shaded bounds, such as 0.95. By default there are none.
        band : bool, default=False
            Whether the bounds hold at all times together, and not at each alone.
        label : str, optional
            The name in the legend. It comes before the name of any group.
        risk : bool, default=False
            Draw the share with the event, 1 - survival.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : TurnbullDisplay
            What was drawn.
        """
        model, _ = unwrap_to_draw(
            estimator, accepted=(Turnbull, SemiparametricSurvival), quantity="step curve"
        )
        curves: int | dict[str, int]
        if model._strata and stratum is None:
            names = stratum_names(model.strata_.index)
            curves = {name: position for position, name in enumerate(names)}
        else:
            # This refuses a stratum that the model does not have.
            select_stratum(model.support_, stratum)
            curves = list(model.strata_.index).index(stratum) if model._strata else 0
        display = cls._of_model(model, curves, level=level, band=band, label=label, risk=risk)
        return display.plot(ax, **style)

    @classmethod
    def from_target(
        cls,
        y: Target,
        groups: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        level: float | None = None,
        band: bool = False,
        label: str | None = None,
        risk: bool = False,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Fit Turnbull's curve to ``y``, or to each group of its rows, and draw it.

        Parameters
        ----------
        y : structured array or frame of shape (n_samples,)
            The target, as from :class:`~sksurv_ic.IntervalSurv`.
        groups : array-like of shape (n_samples,), optional
            Each row's group, of up to 10.
        sample_weight : array-like of shape (n_samples,), optional
            How many subjects each row stands for.
        level : float, optional
            The confidence level of shaded bounds, such as 0.95. By default there are none.
        band : bool, default=False
            Whether the bounds hold at all times together, and not at each alone.
        label : str, optional
            The name in the legend. It comes before the name of any group.
        risk : bool, default=False
            Draw the share with the event, 1 - survival.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : TurnbullDisplay
            What was drawn.
        """
        model = Turnbull(variance=None if level is None else "auto")
        curves: int | dict[str, int] = 0
        if groups is None:
            model.fit(None, y, sample_weight)
        else:
            group_of_row, names = number_groups(groups, y)
            group_column = pd.Categorical.from_codes(group_of_row, pd.Index(names))
            X = pd.DataFrame({"groups": group_column})
            model.set_params(strata="groups").fit(X, read_target(y, model._fields), sample_weight)
            curves = {name: position for position, name in enumerate(model.strata_.index)}
        display = cls._of_model(model, curves, level=level, band=band, label=label, risk=risk)
        return display.plot(ax, **style)

    @classmethod
    def _of_model(
        cls,
        model: Turnbull | SemiparametricSurvival,
        curves: int | dict[str, int],
        *,
        level: float | None,
        band: bool,
        label: str | None,
        risk: bool,
    ) -> Self:
        """Return the display of some of a model's curves, without drawing it.

        `curves` is the position of one curve among the strata, or a dict of them by their names.
        """
        if model._has_mean_function:
            raise ValueError(NO_SURVIVAL_CURVE)
        if band and level is None:
            raise ValueError("band=True needs a confidence level, such as level=0.95.")
        supports = model._drop_intervals()
        probabilities = list(arrays_in(model.probabilities_))
        spans = _spans(model)

        def chosen[Value](value_at: Callable[[int], Value]) -> Value | dict[str, Value]:
            """Return the value for the one curve, or a dict of the values for all."""
            if isinstance(curves, dict):
                return {name: value_at(position) for name, position in curves.items()}
            return value_at(curves)

        bounds = None
        if level is not None:
            bounds = chosen(lambda position: _bounds(model, position, spans[position], level, band))
        display = cls(
            chosen(lambda position: supports[position]),
            chosen(lambda position: probabilities[position]),
            chosen(lambda position: spans[position]),
            bounds=bounds,
            label=label,
            risk=risk,
        )
        if isinstance(model, Turnbull):
            named = curves if isinstance(curves, dict) else {label or "": curves}
            display._risk_sets = {name: model._risk_sets[index] for name, index in named.items()}
        return display

    def _draw(self, ax: Axes, style: Style) -> None:
        names = list(self.support) if isinstance(self.support, dict) else [""]
        artists = [self._draw_group(ax, name, style) for name in names]
        self.lines_ = [line for line, _ in artists]
        self.line_, self.regions_ = artists[0]
        ylabel = "Share with the event" if self.risk else "Share without the event"
        ax.set(xlabel="Time", ylabel=ylabel, ylim=PROBABILITY_LIMITS)

    def _draw_group(self, ax: Axes, name: str, style: Style) -> tuple[Line2D, BarContainer]:
        """Draw one group's line, boxes and bounds, and return the first two."""
        support: Array = _of_group(self.support, name)
        # levels[j] is the curve's height before drop j, and levels[j + 1] its height after it.
        survival = 1 - np.append(0.0, np.cumsum(_of_group(self.probabilities, name)))
        levels = self._as_drawn(survival)
        left, right = support.T
        # The other drops are at exact times, and are drawn as vertical parts of the line.
        boxed_drops = np.flatnonzero(left < right)

        times, heights = _line_with_gaps(support, _of_group(self.span, name), levels, boxed_drops)
        label = ", ".join(part for part in (as_plain_text(self.label), as_plain_text(name)) if part)
        (line,) = ax.plot(times, heights, **with_defaults(style, label=label))

        color = line.get_color()
        boxes = ax.bar(
            left[boxed_drops],
            height=np.abs(np.diff(levels))[boxed_drops],
            width=right[boxed_drops] - left[boxed_drops],
            bottom=np.minimum(levels[:-1], levels[1:])[boxed_drops],
            align="edge",
            facecolor=(color, 0.3),
            edgecolor=color,
            linewidth=0.6,
        )
        if self.bounds is not None:
            bound_times, lower, upper = _of_group(self.bounds, name)
            _shade_bounds(ax, line, bound_times, self._as_drawn(lower), self._as_drawn(upper))
        return line, boxes

    def _as_drawn(self, survival: Array) -> Array:
        """Return survival probabilities on the scale of the y axis."""
        return 1 - survival if self.risk else survival


def _of_group[Value](value: Value | dict[str, Value], name: str) -> Value:
    """Return one group's part of a stored value, which is a dict only if there are groups."""
    return value[name] if isinstance(value, dict) else value


def _spans(model: Turnbull | SemiparametricSurvival) -> list[tuple[float, float]]:
    """Return the first and the last time of each stratum's curve."""
    starts = list(model.strata_["start_time"]) if model._strata else [model.start_time_]
    if isinstance(model, Turnbull):
        ends = [risk_set.last_time for risk_set in model._risk_sets]
    else:
        ends = [float(model.unique_times_[-1])] * len(starts)
    return list(zip(starts, ends, strict=True))


def _bounds(
    model: Turnbull | SemiparametricSurvival,
    position: int,
    span: tuple[float, float],
    level: float,
    band: bool,
) -> Bounds:
    """Return confidence bounds over the span of the stratum at this position."""
    if not isinstance(model, Turnbull):
        raise ValueError(
            "A baseline is drawn without bounds. SurvivalCurveDisplay draws the curve of any row "
            "with its bounds."
        )
    grid = times_to_draw(model)
    # With a time just before each, the shading of a step curve falls in steps too.
    if model._is_flat_between_drops():
        grid = np.union1d(grid, grid * JUST_BEFORE)
    times = np.unique(np.clip(grid, *span))
    row = model._row_per_stratum().take(np.array([position]))
    lower, upper = model.predict_survival_interval(row, times, level=level, band=band)
    return times, lower[0], upper[0]


def _line_with_gaps(
    support: Array, span: tuple[float, float], levels: Array, boxed_drops: Array
) -> tuple[Array, Array]:
    """Return the times and the heights of a line's corners, with NaN inside each box.

    matplotlib breaks a line at NaN. A line across a box would suggest that the data say how the
    curve falls there.
    """
    first_time, last_time = span
    times = np.concatenate([[first_time], support.ravel(), [last_time]])
    heights = np.repeat(levels, 2)
    # Drop j runs from corner 2j + 1 to corner 2j + 2.
    gaps = 2 * boxed_drops + 2
    return np.insert(times, gaps, np.nan), np.insert(heights, gaps, np.nan)
