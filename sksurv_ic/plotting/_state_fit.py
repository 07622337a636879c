"""The curves by which a competing-risks or an illness-death model is checked against the data.

Each function takes one group of rows, and pairs an estimate that assumes no model with what the
fitted model expects that estimate to show.

- A cause's cumulative incidence has its NPMLE.
- Overall survival has Kaplan and Meier's curve, since deaths are timed exactly.
- Progression-free survival has no single such estimate. Someone who dies after a healthy visit may
  have been ill unseen since just after it, or never. Both readings give a Turnbull curve, and the
  range between the two is drawn. They are estimates with errors of their own, not strict bounds.

Without late entry, the model expects the mean of the curves that it predicts for the rows. With
late entry, a nonparametric curve is put together from different subjects at different times, and
the mean is not what it estimates. The model's curve is then put together in the same way: in each
short step, it takes the mean fitted hazard of those who are at risk.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._models.fine_gray.estimator import FineGraySurvival
from .._models.imputation.estimator import MultipleImputation
from .._models.multistate.competing_risks import CompetingRisksSurvival
from .._models.multistate.illness_death import IllnessDeathSurvival
from .._models.turnbull import Turnbull
from .._typing import Array, Features
from ..target.fields import DEATH_FIELDS
from ._display import Display, Style, with_defaults
from ._estimators import _N_TIMES, times_to_draw
from ._labels import as_plain_text, cause_name
from ._turnbull import TurnbullDisplay

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type StateEstimator = (
    CompetingRisksSurvival | FineGraySurvival | IllnessDeathSurvival | MultipleImputation
)

# A nonparametric estimate, some times, and the model's counterpart at those times.
type CurvePair = tuple[TurnbullDisplay | RangeDisplay, Array, Array]

# A chance of no event that is below this is mostly round-off, as it is 1 minus the incidences.
_SMALLEST_SURVIVAL = 1e-12


@dataclass(frozen=True)
class Group:
    """One group of the rows.

    Attributes
    ----------
    name : str
        The name in the legend, which is empty if there is only one group.
    target : structured array of shape (rows,)
        The checked `y` of all its rows.
    averaged : structured array of shape (averaged rows,)
        That of the rows over which the model's curves are averaged.
    X : array or frame of shape (averaged rows, features)
        The features of those.
    weight : ndarray of shape (averaged rows,)
        Their weights.
    """

    name: str
    target: Array
    averaged: Array
    X: Features
    weight: Array

    def label(self, curve: str) -> str:
        """Return the legend's entry for one of the group's curves."""
        return f"{curve}, {self.name}" if self.name else curve

    def require(self, has_event: Array, event: str) -> None:
        """Refuse a group in which no row has the event, since it has no nonparametric curve."""
        if not has_event.any():
            place = f"The group {self.name}" if self.name else "y"
            raise ValueError(f"{place} has no {event}, so there is no curve to draw for it.")

    @property
    def entry(self) -> Array:
        """The entry time of each of the averaged rows."""
        has_entry = "entry" in (self.averaged.dtype.names or ())
        return self.averaged["entry"] if has_entry else np.zeros(len(self.averaged))

    def expected(self, incidences: Array, times: Array, exit_time: Array) -> Array:
        """Return the incidences that the model expects of the group, of shape (causes, times).

        `incidences` has the shape (averaged rows, causes, times). Each of those rows is at risk
        from its entry until its `exit_time`.
        """
        if not self.entry.any():
            return np.average(incidences, axis=0, weights=self.weight)
        survival = np.maximum(1 - incidences.sum(axis=1, keepdims=True), _SMALLEST_SURVIVAL)
        row_hazards = np.clip(np.diff(incidences) / survival[..., :-1], 0.0, 1.0)
        is_at_risk = (self.entry[:, None] < times[1:]) & (times[:-1] <= exit_time[:, None])
        # In a step in which none of these rows is at risk, all of them count.
        weight = self.weight[:, None] * (is_at_risk | ~is_at_risk.any(axis=0))
        hazards = np.einsum("rt,rkt->kt", weight, row_hazards) / weight.sum(axis=0)
        still_free = np.append(1.0, np.cumprod(1 - hazards.sum(axis=0))[:-1])
        return np.pad(np.cumsum(still_free * hazards, axis=1), [(0, 0), (1, 0)])


class RangeDisplay(Display):
    """A shaded range between a `lower` and an `upper` survival curve at some `times`."""

    def __init__(self, times: Array, lower: Array, upper: Array, label: str) -> None:
        """Store the curves, and their name in the legend."""
        self.times = times
        self.lower = lower
        self.upper = upper
        self.label = label

    def _draw(self, ax: Axes, style: Style) -> None:
        label = as_plain_text(self.label)
        (self.line_,) = ax.plot(self.times, self.upper, **with_defaults(style, label=label))
        color = self.line_.get_color()
        ax.plot(self.times, self.lower, **with_defaults(style, color=color))
        ax.fill_between(self.times, self.lower, self.upper, color=color, alpha=0.2, linewidth=0)


def incidence_curves(model: StateEstimator, group: Group, positions: Array) -> list[CurvePair]:
    """Return the incidence of each cause at these positions in the model's ``causes_``."""
    group.require(group.target["right"] < np.inf, "event")
    npmle = CompetingRisksSurvival("step", variance=None).fit(None, group.target)
    span = (npmle.start_time_, float(npmle.unique_times_[-1]))
    times = times_to_draw(npmle, include_drops=False)
    exit_time = _middle(group.averaged["left"], group.averaged["right"])
    fitted = group.expected(model.predict_cumulative_incidence(group.X, times), times, exit_time)

    curves: list[CurvePair] = []
    for cause, incidence in zip(model.causes_[positions].tolist(), fitted[positions], strict=True):
        support, rises = _steps_of_incidence(npmle, cause)
        label = group.label(cause_name(cause))
        observed = TurnbullDisplay(support, rises, span, label=label, risk=True)
        curves.append((observed, times, incidence))
    return curves


def _steps_of_incidence(npmle: CompetingRisksSurvival, cause: object) -> tuple[Array, Array]:
    """Return the intervals in which a cause's incidence rises, and the size of each rise."""
    assert isinstance(npmle.support_, dict)
    support = npmle.support_.get(cause, np.zeros((0, 2)))
    if not len(support):
        return support, np.zeros(0)
    position = npmle.causes_.tolist().index(cause)
    incidence = npmle.predict_cumulative_incidence(None, support[:, 1])[0, position]
    return support, np.diff(incidence, prepend=0.0)


def overall_curve(model: StateEstimator, group: Group) -> CurvePair:
    """Return the overall survival of a group under an illness-death model."""
    assert isinstance(model, IllnessDeathSurvival | MultipleImputation)
    target = group.target
    group.require(target["dead"], "death")
    turnbull = _turnbull(target, target["time"], np.where(target["dead"], target["time"], np.inf))
    (support,) = turnbull._drop_intervals()
    span = (turnbull.start_time_, float(turnbull.unique_times_[-1]))
    label = group.label("Overall survival")
    observed = TurnbullDisplay(support, turnbull.probabilities_, span, label=label)

    # Each subject is healthy at entry. Rows with one start are predicted together, so the entries
    # are rounded down to the steps of the grid.
    times = times_to_draw(turnbull, include_drops=False)
    step = times[1] - times[0]
    rounded_entry = times[0] + step * np.floor((group.entry - times[0]) / step)
    start = np.maximum(rounded_entry, model.start_time_)
    dead = model.predict_state_probabilities(group.X, times, start=start)[:, -1:]
    return observed, times, 1 - group.expected(dead, times, group.averaged["time"])[0]


def progression_free_curve(model: StateEstimator, group: Group) -> CurvePair:
    """Return the survival free of illness, until the group's last visit.

    Both curves put an illness that was seen between its two visits. For the others, the lower curve
    puts a death's event anywhere since the last healthy visit, and censors a survivor at that
    visit. The upper curve takes all of them to be healthy until their death or last news.
    """
    target = group.target
    left = target["left"]
    right = _latest_exit(target)
    is_seen_ill = target["right"] < np.inf
    group.require(right < np.inf, "illness or death")
    early = _turnbull(target, left, right)
    late = _turnbull(target, np.where(is_seen_ill, left, target["time"]), right)

    start = max(early.start_time_, late.start_time_)
    last_visit = np.where(is_seen_ill, right, left).max()
    times = np.linspace(start, max(last_visit, start), _N_TIMES)
    lower = _survival_since(early, times, end=0)
    upper = _survival_since(late, times, end=1)
    label = group.label("Progression-free survival")
    observed = RangeDisplay(times, np.minimum(lower, upper), np.maximum(lower, upper), label)

    exits = model.predict_cumulative_incidence(group.X, times).sum(axis=1, keepdims=True)
    exit_time = _middle(group.averaged["left"], _latest_exit(group.averaged))
    return observed, times, 1 - group.expected(exits, times, exit_time)[0]


def _latest_exit(target: Array) -> Array:
    """Return the time by which each row is known to be ill or dead, or else inf."""
    time_of_death = np.where(target["dead"], target["time"], np.inf)
    return np.minimum(target["right"], time_of_death)


def _middle(left: Array, right: Array) -> Array:
    """Return the middle of each interval, or the time of censoring."""
    return np.where(right < np.inf, (left + right) / 2, left)


def _turnbull(target: Array, left: Array, right: Array) -> Turnbull:
    """Fit Turnbull's curve to these intervals, with an illness-death target's other fields."""
    y = pd.DataFrame(target).drop(columns=list(DEATH_FIELDS)).assign(left=left, right=right)
    return Turnbull(variance=None).fit(None, y)


def _survival_since(turnbull: Turnbull, times: Array, *, end: int) -> Array:
    """Return the survival given no event by the first time, with each drop at one end of its box.

    `end` is 0 for the left ends, which gives the lowest curve, or 1 for the right ends.
    """
    (support,) = turnbull._drop_intervals()
    levels = 1 - np.append(0.0, np.cumsum(turnbull.probabilities_))
    survival = levels[np.searchsorted(support[:, end], times, "right")]
    at_start = levels[np.searchsorted(support[:, 1], times[0], "right")]
    survival[0] = at_start
    return np.maximum(survival, 0.0) / max(at_start, _SMALLEST_SURVIVAL)
