"""A graphical check of proportional odds and of proportional hazards, without a fitted model.

With H(t) = -log S(t) from each group's Turnbull curve, the two panels show

    log(exp(H(t)) - 1)    the log odds of an event by time t, and
    log H(t)              the log cumulative hazard.

Proportional odds make the groups' curves parallel in the first, and proportional hazards in the
second.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.arguments import read_weights
from .._models.turnbull import Turnbull
from .._typing import Array, Target
from ..target.rules import read_target
from ._display import Style, add_legend, two_panels, with_defaults
from ._labels import as_plain_text, read_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# The width and height in inches, with room for two panels side by side.
_FIGURE_SIZE = (9.5, 4.2)


class ProportionalityDisplay:
    """Each group's Turnbull curve on two scales, to choose between "po" and "ph".

    Under proportional odds the curves keep a constant vertical distance in the first panel, and
    under proportional hazards in the second.

    Parameters
    ----------
    curves : dict
        From each group's name to its ``(times, cumulative hazards)``.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        Two per group, one in each panel.
    ax_ : pair of matplotlib Axes
        The two panels.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(self, curves: dict[str, tuple[Array, Array]]) -> None:
        self.curves = curves

    @classmethod
    def from_target(
        cls,
        y: Target,
        groups: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        ax: Axes | Sequence[Axes] | Array | None = None,
        **style: object,
    ) -> Self:
        """Fit Turnbull's curve to each group, and draw them.

        With late entry, the curves count from when every group has begun to enter. Hazards stay
        proportional then, but odds only if few events came before.

        Parameters
        ----------
        y : structured array or frame of shape (n_samples,)
            The target, as from :class:`~sksurv_ic.IntervalSurv`.
        groups : array-like of shape (n_samples,)
            Each row's group, of up to 10.
        sample_weight : array-like of shape (n_samples,), optional
            How many subjects each row stands for.
        ax : matplotlib Axes or a pair of them, optional
            Where to draw. A single one is divided into two panels. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : ProportionalityDisplay
            What was drawn.
        """
        rows_by_group = read_groups(groups, y)
        target = read_target(y)
        weight = read_weights(sample_weight, len(target))

        models = {}
        for name, rows in rows_by_group.items():
            if not np.isfinite(target["right"][rows]).any():
                raise ValueError(f"Group {name} has no event, so it has no curve on these scales.")
            group_weight = None if weight is None else weight[rows]
            models[name] = Turnbull(variance=None).fit(None, target[rows], group_weight)

        start = max(model.start_time_ for model in models.values())
        curves = {name: _cumulative_hazard_since(model, start) for name, model in models.items()}
        return cls(curves).plot(ax, **style)

    def plot(self, ax: Axes | Sequence[Axes] | Array | None = None, **style: object) -> Self:
        """Draw the stored curves.

        Parameters
        ----------
        ax : matplotlib Axes or a pair of them, optional
            Where to draw. A single one is divided into two panels. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        self : object
            The display, with ``ax_`` and ``figure_`` set.
        """
        panels = two_panels(ax, _FIGURE_SIZE)
        odds_ax, hazard_ax = panels
        self.ax_ = panels
        self.figure_ = odds_ax.figure
        self._draw(odds_ax, hazard_ax, style)
        add_legend(odds_ax)
        return self

    def _draw(self, odds_ax: Axes, hazard_ax: Axes, style: Style) -> None:
        """Draw each group's curve in both panels, and label them."""
        self.lines_: list[Line2D] = []
        for name, curve in self.curves.items():
            times, cumulative_hazard = _part_with_finite_log(*curve)
            odds = np.expm1(cumulative_hazard)
            line_style = with_defaults(style, drawstyle="steps-post", label=as_plain_text(name))
            self.lines_ += odds_ax.plot(times, np.log(odds), **line_style)
            self.lines_ += hazard_ax.plot(times, np.log(cumulative_hazard), **line_style)
        odds_ax.set(
            title="Parallel under proportional odds", xlabel="Time", ylabel="Log odds of the event"
        )
        hazard_ax.set(
            title="Parallel under proportional hazards",
            xlabel="Time",
            ylabel="Log cumulative hazard",
        )


def _cumulative_hazard_since(model: Turnbull, start: float) -> tuple[Array, Array]:
    """Return times from `start` on, and the cumulative hazard H(t) - H(start) at each.

    The later times are the ends of the drops, where the data determine the curve, and the last
    training time.
    """
    (drop_intervals,) = model._drop_intervals()
    times = np.union1d(drop_intervals[:, 1], model.unique_times_[-1])
    times = np.append(start, times[times > start])
    cumulative_hazard = model.predict_cumulative_hazard_function(None, times=times)[0]
    return times, cumulative_hazard - cumulative_hazard[0]


def _part_with_finite_log(times: Array, cumulative_hazard: Array) -> tuple[Array, Array]:
    """Return the times and the values of a cumulative hazard that a log scale can show.

    The times before the first event are left out. If the survival reaches zero, the last finite
    value is held up to that time, and the curve ends there. It is NaN if there is no such value.
    """
    previous_hazard = np.append(0.0, cumulative_hazard[:-1])
    is_shown = (cumulative_hazard > 0) & np.isfinite(previous_hazard)
    finite_or_zero = np.nan_to_num(cumulative_hazard, posinf=0, neginf=0)
    last_finite = np.maximum.accumulate(finite_or_zero)[is_shown]
    return times[is_shown], np.where(last_finite > 0, last_finite, np.nan)
