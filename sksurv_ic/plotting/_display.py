"""The base class of the displays, and the drawing steps that they share.

matplotlib is an optional dependency. This folder therefore imports it only inside the functions
that draw, and imports its types only for the type checker. The modules postpone their annotations,
so that `inspect.signature` does not try to look those types up.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Keyword arguments that the user gives for matplotlib, such as {"color": "red"}.
type Style = Mapping[str, object]

# The margin keeps a curve at exactly 0 or 1 from being hidden by the frame.
PROBABILITY_LIMITS = (-0.02, 1.02)


class Display(ABC):
    """The base of the displays that have one panel.

    A subclass stores the numbers to be drawn in its constructor, and writes `_draw`.
    """

    @abstractmethod
    def _draw(self, ax: Axes, style: Style) -> None:
        """Draw the stored values, label the axes, and keep the main artists as attributes."""

    def plot(self, ax: Axes | None = None, **style: object) -> Self:
        """Draw the stored values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        self : object
            The display, with ``ax_`` and ``figure_`` set.
        """
        if ax is None:
            ax = new_figure().subplots()
        self.ax_ = ax
        self.figure_ = ax.figure
        self._draw(ax, style)
        add_legend(ax)
        return self


def new_figure(size: tuple[float, float] | None = None) -> Figure:
    """Return an empty pyplot figure. `size` is its width and height in inches."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    return plt.figure(figsize=size, layout="constrained")


def two_panels(ax: Axes | Sequence[Axes] | Array | None, size: tuple[float, float]) -> Array:
    """Return two axes: the user's pair, the halves of the user's one, or a new figure's.

    `size` is that of a new figure. Axes that are divided are hidden, but keep their title.
    """
    if ax is None:
        return np.asarray(new_figure(size).subplots(1, 2))
    given = np.asarray(ax, dtype=object).ravel()
    if len(given) == 2:
        return given
    if len(given) != 1:
        raise ValueError(f"This plot has two panels, so ax must be 1 or 2 axes; got {len(given)}.")

    (whole,) = given
    whole.set_axis_off()
    place = whole.get_subplotspec()
    if place is None:  # the axes were placed by hand, and are in no grid
        return np.array([whole.inset_axes((left, 0, 0.42, 1)) for left in (0, 0.58)])
    # A layout engine makes room for the labels between the panels, and otherwise we must.
    gap = None if whole.figure.get_layout_engine() else 0.4
    return np.array(
        [whole.figure.add_subplot(half) for half in place.subgridspec(1, 2, wspace=gap)]
    )


def with_defaults(options: Mapping[str, object], **defaults: object) -> dict[str, Any]:
    """Return the user's keyword arguments, with our defaults for those that were not given.

    The values may be of any type. The function that receives them checks them.
    """
    return {**defaults, **options}


def add_legend(ax: Axes) -> None:
    """Add a legend, unless nothing on the axes has a label."""
    labelled_artists, _ = ax.get_legend_handles_labels()
    if labelled_artists:
        ax.legend()


def draw_horizontal_reference(ax: Axes, y: float) -> None:
    """Draw a thin horizontal line behind the data."""
    ax.axhline(y, color="grey", linewidth=0.8, zorder=0)


def draw_vertical_reference(ax: Axes, x: float) -> None:
    """Draw a thin vertical line behind the data."""
    ax.axvline(x, color="grey", linewidth=0.8, zorder=0)
