"""The table of numbers at risk that is written under a plot of curves.

It counts those who are known to be at risk, as `_data/risk_sets.py` defines them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import pandas as pd
from numpy.typing import ArrayLike

from .._data.arguments import read_times
from .._data.risk_sets import RiskSet, risk_sets_by_group
from .._typing import Array, Target
from ..target.imperfect_tests import TEST_FIELDS
from ..target.rules import REGRESSION_FIELDS, read_target
from ._display import Display
from ._labels import as_plain_text, number_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

# The distance in points from the axis down to the table. It leaves room for the axis's labels.
_TABLE_OFFSET = 38
# The distance in points from one line of the table to the next.
_LINE_HEIGHT = 13
# A group's name ends this many points left of the axes, clear of a count at the first time.
_NAME_MARGIN = 12


class TimeDisplay(Display):
    """The base of the displays that have time along the x axis."""

    # The risk set behind each curve, by its name, if the display was made from the data.
    _risk_sets: dict[str, RiskSet] | None = None

    def add_at_risk(
        self,
        y: Target | None = None,
        groups: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
    ) -> Self:
        """Write the numbers at risk under the axis, and keep them as the frame ``at_risk_``.

        They count those who entered before each time and are known to be event-free until then.

        Parameters
        ----------
        y : structured array or frame of shape (n_samples,), optional
            The times. A display of Turnbull's curves needs none, and counts its own groups.
        groups : array-like of shape (n_samples,), optional
            Each row's group, of up to 10.
        times : array-like of shape (n_times,), optional
            By default the axis's ticks.

        Returns
        -------
        self : object
            The display.
        """
        if y is not None:
            risk_sets = _read_risk_sets(y, groups)
        elif self._risk_sets is not None and groups is None:
            risk_sets = self._risk_sets
        else:
            raise ValueError("Pass y, from which those at risk are counted.")
        table_times = _visible_ticks(self.ax_) if times is None else read_times(times)
        counts_by_group = {name: each.at_risk(table_times) for name, each in risk_sets.items()}
        self.at_risk_ = pd.DataFrame(counts_by_group, index=pd.Index(table_times, name="time")).T
        _write_table(self.ax_, table_times, counts_by_group)
        return self


def _visible_ticks(ax: Axes) -> Array:
    """Return the ticks of the x axis that lie within its limits and are not negative."""
    first_time, last_time = ax.get_xlim()
    ticks = ax.get_xticks()
    return ticks[(max(first_time, 0) <= ticks) & (ticks <= last_time)]


def _read_risk_sets(y: Target, groups: ArrayLike | None) -> dict[str, RiskSet]:
    """Return the risk set of each group that has a subject, by the group's name."""
    group_of_row, names = number_groups(groups, y)
    target = read_target(y, (*REGRESSION_FIELDS, *TEST_FIELDS, "cause"))
    risk_sets = risk_sets_by_group(target, None, group_of_row)
    return {names[number]: risk_set for number, risk_set in risk_sets.items()}


def _write_table(ax: Axes, times: Array, counts_by_group: dict[str, Array]) -> None:
    """Write a title under the axes, and then a line for each group with a count under each time."""
    title = _write_cell(ax, "Number at risk", line=0)
    title.set_fontweight("bold")
    for line, (name, counts) in enumerate(counts_by_group.items(), start=1):
        name_cell = _write_cell(ax, as_plain_text(name), line=line, shift=-_NAME_MARGIN)
        name_cell.set_horizontalalignment("right")
        for time, count in zip(times, counts, strict=True):
            count_cell = _write_cell(ax, f"{count:,.0f}", line=line, time=time)
            count_cell.set_horizontalalignment("center")


def _write_cell(
    ax: Axes, text: str, *, line: int, time: float | None = None, shift: int = 0
) -> Annotation:
    """Write text on one line of the table, under a time or else under the left edge of the axes.

    `shift` moves the text to the right by so many points.
    """
    x = 0 if time is None else time
    x_coordinates = "axes fraction" if time is None else "data"
    return ax.annotate(
        text,
        xy=(x, 0),
        xycoords=(x_coordinates, "axes fraction"),
        xytext=(shift, -_TABLE_OFFSET - _LINE_HEIGHT * line),
        textcoords="offset points",
        verticalalignment="top",
        annotation_clip=False,
    )
