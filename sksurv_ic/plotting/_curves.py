"""Plots of the curves that a model predicts for a few rows of X, with their confidence bounds.

`SurvivalCurveDisplay` draws S(t | x) = P(T > t | x). Under competing risks,
`CumulativeIncidenceDisplay` draws F_k(t | x) = P(T <= t, cause = k | x) for each cause k.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._models.base.estimator import SurvivalEstimator
from .._models.base.interval_estimator import IntervalEstimator
from .._models.imputation.estimator import MultipleImputation
from .._typing import Array, Features
from ..compare._quantities import MODELS_WITH_CAUSES
from ._at_risk import TimeDisplay
from ._display import PROBABILITY_LIMITS, Style, with_defaults
from ._estimators import times_to_draw, unwrap_to_draw
from ._labels import as_plain_text, cause_name, default_row_labels, format_value, read_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# More rows than this are probably a whole data set, passed by mistake.
_MAX_ROWS = 100
# Where colours stand for causes, the rows take these line styles in turn.
_LINE_STYLES = ("-", "--", ":", "-.")


class SurvivalCurveDisplay(TimeDisplay):
    """Survival curves, each with its confidence bounds if it has any.

    Parameters
    ----------
    times : ndarray of shape (n_times,)
        The times, in rising order.
    survival : ndarray of shape (n_curves, n_times)
        The chance of no event by each time.
    lower, upper : ndarray of shape (n_curves, n_times), optional
        Its confidence bounds.
    labels : list of str, optional
        The curves' names in the legend.
    steps : bool, default=False
        Whether the curves hold their value until the next time.
    risk : bool, default=False
        Draw the share with the event, 1 - survival.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One per curve.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(
        self,
        times: Array,
        survival: Array,
        lower: Array | None = None,
        upper: Array | None = None,
        *,
        labels: Sequence[str] | None = None,
        steps: bool = False,
        risk: bool = False,
    ) -> None:
        self.times = times
        self.survival = survival
        self.lower = lower
        self.upper = upper
        self.labels = read_labels(labels, len(survival), "labels")
        self.steps = steps
        self.risk = risk

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Features = None,
        *,
        times: ArrayLike | None = None,
        level: float | None = 0.95,
        band: bool = False,
        labels: Sequence[str] | None = None,
        risk: bool = False,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw the predicted curve of each row.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search.
        X : array-like of shape (n_samples, n_features), optional
            Up to 100 rows. A model without features needs none.
        times : array-like of shape (n_times,), optional
            By default a grid over the training times.
        level : float or None, default=0.95
            The confidence level. No bounds are drawn if it is None or the model has none.
        band : bool, default=False
            Whether the bounds hold at all times together, and not at each alone.
        labels : list of str, optional
            The rows' names. By default 2 to 10 rows are named by the columns in which they differ,
            if there are one or two, or else by their index.
        risk : bool, default=False
            Draw the share with the event, 1 - survival.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : SurvivalCurveDisplay
            What was drawn.
        """
        model, model_X = unwrap_to_draw(
            estimator, X, accepted=(SurvivalEstimator,), quantity="curves"
        )
        n_rows = _count_rows_to_draw(X)
        if labels is None:
            labels = default_row_labels(X, n_rows)
        grid = times_to_draw(model, times)

        lower = upper = None
        fit = model.estimators_[0] if isinstance(model, MultipleImputation) else model
        has_bounds = isinstance(fit, IntervalEstimator) and fit._intervals is not None
        if level is not None and has_bounds:
            lower, upper = model.predict_survival_interval(model_X, grid, level=level, band=band)
        survival = model.predict_survival_function(model_X, times=grid)

        steps = model._is_flat_between_drops()
        display = cls(grid, survival, lower, upper, labels=labels, steps=steps, risk=risk)
        return display.plot(ax, **style)

    @classmethod
    def from_standardized(
        cls,
        table: pd.DataFrame,
        *,
        labels: Sequence[str] | None = None,
        risk: bool = False,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw the standardised curve of each value of a feature, such as each arm of a trial.

        Parameters
        ----------
        table : DataFrame
            As from :func:`~sksurv_ic.compare.standardized_survival`. Straight lines join its times.
        labels : list of str, optional
            The curves' names. By default they are the feature's values.
        risk : bool, default=False
            Draw the share with the event, 1 - survival.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : SurvivalCurveDisplay
            What was drawn.
        """
        # The tables of restricted means and of incidences have no such column.
        if not isinstance(table, pd.DataFrame) or "risk_ratio" not in table:
            raise ValueError("table must be the whole result of standardized_survival.")
        values = table["value"].unique()
        wide = table.drop_duplicates(["value", "time"]).pivot(index="value", columns="time")
        wide = wide.loc[values]
        survival, lower, upper = (wide[name].to_numpy() for name in ("estimate", "lower", "upper"))
        if labels is None:
            labels = [format_value(value) for value in values]
        times = wide["estimate"].columns.to_numpy()
        return cls(times, survival, lower, upper, labels=labels, risk=risk).plot(ax, **style)

    def _draw(self, ax: Axes, style: Style) -> None:
        self.lines_: list[Line2D] = []
        drawstyle = "steps-post" if self.steps else "default"
        for row, label in enumerate(self.labels):
            line_style = with_defaults(style, drawstyle=drawstyle, label=as_plain_text(label))
            (line,) = ax.plot(self.times, self._as_drawn(self.survival[row]), **line_style)
            self.lines_.append(line)
            if self.lower is not None and self.upper is not None:
                lower = self._as_drawn(self.lower[row])
                upper = self._as_drawn(self.upper[row])
                _shade_bounds(ax, line, self.times, lower, upper)

        if self.risk:
            ax.set(xlabel="Time", ylabel="Share with the event")
            ax.set_ylim(bottom=0)
        else:
            ax.set(xlabel="Time", ylabel="Share without the event", ylim=PROBABILITY_LIMITS)

    def _as_drawn(self, survival: Array) -> Array:
        """Return survival probabilities on the scale of the y axis."""
        return 1 - survival if self.risk else survival


class CumulativeIncidenceDisplay(TimeDisplay):
    """The chance of each competing cause by each time. Causes differ by colour, rows by dashes.

    Parameters
    ----------
    times : ndarray of shape (n_times,)
        The times, in rising order.
    incidence : ndarray of shape (n_rows, n_causes, n_times)
        The chance of each cause by each time.
    lower, upper : ndarray of shape (n_rows, n_causes, n_times), optional
        Its confidence bounds.
    causes, labels : list of str, optional
        The names of the causes and of the rows.
    steps : bool, default=True
        Whether the curves are flat between the times. Otherwise straight lines join the points.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One per row and cause.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(
        self,
        times: Array,
        incidence: Array,
        lower: Array | None = None,
        upper: Array | None = None,
        *,
        causes: Sequence[str] | None = None,
        labels: Sequence[str] | None = None,
        steps: bool = True,
    ) -> None:
        self.times = times
        self.incidence = incidence
        self.steps = steps
        self.lower = lower
        self.upper = upper
        self.causes = read_labels(causes, incidence.shape[1], "causes")
        self.labels = read_labels(labels, len(incidence), "labels")

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Features = None,
        *,
        times: ArrayLike | None = None,
        level: float | None = 0.95,
        band: bool = False,
        causes: Sequence[str] | None = None,
        labels: Sequence[str] | None = None,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw the predicted incidence of each cause for each row.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search.
        X : array-like of shape (n_samples, n_features), optional
            Up to 100 rows. A model without features needs none.
        times : array-like of shape (n_times,), optional
            By default a grid over the training times.
        level : float or None, default=0.95
            The confidence level. No bounds are drawn if it is None or the model has none.
        band : bool, default=False
            Whether the bounds hold at all times together, and not at each alone.
        causes : list of str, optional
            The causes' names. By default they are the labels in ``y``, or "Cause 1" for a number.
        labels : list of str, optional
            As in :meth:`SurvivalCurveDisplay.from_estimator`.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : CumulativeIncidenceDisplay
            What was drawn.
        """
        model, model_X = unwrap_to_draw(
            estimator, X, accepted=MODELS_WITH_CAUSES, quantity="cumulative incidence"
        )
        n_rows = _count_rows_to_draw(X)
        if labels is None:
            labels = default_row_labels(X, n_rows)
        if causes is None:
            causes = [cause_name(cause) for cause in model.causes_]
        grid = times_to_draw(model, times)

        lower = upper = None
        if level is not None and model._intervals is not None:
            lower, upper = model.predict_cumulative_incidence_interval(
                model_X, grid, level=level, band=band
            )
        incidence = model.predict_cumulative_incidence(model_X, grid)

        steps = model._is_flat_between_drops()
        display = cls(grid, incidence, lower, upper, causes=causes, labels=labels, steps=steps)
        return display.plot(ax, **style)

    def _draw(self, ax: Axes, style: Style) -> None:
        self.lines_: list[Line2D] = []
        n_rows, n_causes, _ = self.incidence.shape
        for row, cause in np.ndindex(n_rows, n_causes):
            names = [name for name in (self.causes[cause], self.labels[row]) if name]
            line_style = with_defaults(
                style,
                drawstyle="steps-post" if self.steps else "default",
                label=as_plain_text(", ".join(names)),
                color=f"C{cause}",
                linestyle=_LINE_STYLES[row % len(_LINE_STYLES)],
            )
            (line,) = ax.plot(self.times, self.incidence[row, cause], **line_style)
            self.lines_.append(line)
            if self.lower is not None and self.upper is not None:
                _shade_bounds(ax, line, self.times, self.lower[row, cause], self.upper[row, cause])
        ax.set(xlabel="Time", ylabel="Cumulative incidence")
        ax.set_ylim(bottom=0)


def _count_rows_to_draw(X: Features) -> int:
    """Return the number of rows of X, and refuse more than a plot can show. None is one row."""
    n_rows = 1 if X is None else np.shape(X)[0]
    if n_rows > _MAX_ROWS:
        raise ValueError(f"X has {n_rows} rows, and a picture takes {_MAX_ROWS}. Pass a few.")
    return n_rows


def _shade_bounds(ax: Axes, line: Line2D, times: Array, lower: Array, upper: Array) -> None:
    """Shade between a curve's bounds in the colour of its line, and in steps if it has steps."""
    has_steps = line.get_drawstyle() != "default"
    ax.fill_between(
        times,
        lower,
        upper,
        step="post" if has_steps else None,
        color=line.get_color(),
        alpha=0.18,
        linewidth=0,
    )
