"""The plot of a model's fitted curves over Turnbull's, which assume no model.

Turnbull's curve for a group estimates the survival of the group as a whole. The model's counterpart
is the weighted mean M(t) of the curves that it predicts for the group's rows. Under truncation,
Turnbull's curve is conditional on an event between its start and its cutoff, so the plot shows

    (M(t) - M(cutoff)) / (M(start) - M(cutoff)),

where M(cutoff) is taken as zero if there is no right truncation. The module `_state_fit` has the
curves for competing risks and for illness and death.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._data.arguments import count_rows
from .._data.sample import counts_and_weights
from .._data.subjects import take_rows
from .._models.base.estimator import SurvivalEstimator
from .._models.fine_gray.estimator import FineGraySurvival
from .._models.imputation.estimator import MultipleImputation
from .._models.multistate.competing_risks import CompetingRisksSurvival
from .._models.multistate.illness_death import IllnessDeathSurvival
from .._models.turnbull import Turnbull
from .._typing import Array, Features, Target
from .._utils.parameters import check_choice
from ..exceptions import first_few
from ..target.causes import causes_of, code_of_cause
from ..target.episodes import has_field
from ..target.fields import DEATH_FIELDS
from ..target.imperfect_tests import TEST_FIELDS
from ..target.reordered import check_lined_up
from ..target.rules import TRUNCATED_FIELDS, USUAL_FIELDS, read_target
from ._at_risk import TimeDisplay
from ._display import PROBABILITY_LIMITS, Style, with_defaults
from ._estimators import times_to_draw, unwrap_to_draw
from ._labels import _N_COLOURS, read_groups
from ._state_fit import (
    CurvePair,
    Group,
    StateEstimator,
    incidence_curves,
    overall_curve,
    progression_free_curve,
)
from ._turnbull import TurnbullDisplay

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# To save time, the mean curve of a larger group is taken over evenly spaced rows of it.
_MAX_AVERAGED_ROWS = 2000

_STATE_ESTIMATORS = (
    CompetingRisksSurvival,
    FineGraySurvival,
    IllnessDeathSurvival,
    MultipleImputation,
)

# What makes each of an illness-death model's curves, by the value of `endpoint` that chooses it.
_ENDPOINTS = {"progression_free": progression_free_curve, "overall": overall_curve}


class FitDisplay(TimeDisplay):
    """Each group's mean fitted curve, dashed, over an estimate that assumes no model.

    For a single event that estimate is Turnbull's curve. For competing risks and Fine-Gray models,
    it is the nonparametric incidence of each cause. For an illness-death model, it is Kaplan and
    Meier's curve of overall survival, and a range for progression-free survival. The range allows
    for illnesses that no visit saw, and is not a confidence interval.

    Parameters
    ----------
    groups : list of (display, times, fitted)
        For each group, and each cause or endpoint, its observed curve and its fitted one.
    ylabel : str, optional
        The label of the y axis. By default that of the observed curves.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The fitted curves.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(self, groups: list[CurvePair], *, ylabel: str | None = None) -> None:
        self.groups = groups
        self.ylabel = ylabel

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Features,
        y: Target,
        groups: ArrayLike | None = None,
        *,
        cause: int | str | None = None,
        endpoint: str | None = None,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw a model's curves over nonparametric ones, for the span that those cover.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search.
        X : array-like or frame of shape (n_samples, n_features), or None
            The features.
        y : structured array or frame of shape (n_samples,)
            The times.
        groups : array-like of shape (n_samples,), optional
            Each row's group, of up to 10.
        cause : label, optional
            Under competing risks, the one cause to draw. By default all are drawn.
        endpoint : {"progression_free", "overall"}, optional
            For an illness-death model, the one survival curve to draw. By default both are drawn.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : FitDisplay
            What was drawn.
        """
        model, model_X = unwrap_to_draw(
            estimator, X, accepted=(SurvivalEstimator,), quantity="curves"
        )
        check_lined_up(model_X, y)
        target = read_target(y, _drawn_fields(model))
        row_groups = _split(_as_table(model_X, n_rows=len(target)), y, target, groups)
        has_causes = has_field(target, "cause") or isinstance(model, FineGraySurvival)
        has_deaths = has_field(target, "dead")
        if cause is not None and not has_causes:
            raise ValueError("cause= needs a model of competing risks, and a y with causes.")
        if endpoint is not None and not has_deaths:
            raise ValueError("endpoint= needs an illness-death model, and a y with deaths.")
        if not (has_causes or has_deaths):
            return cls([_survival_curve(model, group) for group in row_groups]).plot(ax, **style)

        assert isinstance(model, _STATE_ESTIMATORS)
        if has_causes:
            curves = _curves_by_cause(model, row_groups, target, cause)
        else:
            curves = _curves_by_endpoint(model, row_groups, endpoint)
        ylabel = "Cumulative incidence" if has_causes else "Survival"
        return cls(curves, ylabel=ylabel).plot(ax, **style)

    def _draw(self, ax: Axes, style: Style) -> None:
        self.lines_: list[Line2D] = []
        for observed, times, fitted in self.groups:
            observed.plot(ax, linewidth=1)
            line_style = with_defaults(style, color=observed.line_.get_color(), linestyle="--")
            self.lines_ += ax.plot(times, fitted, **line_style)
        # This empty line explains the dashes in the legend, once for all groups.
        ax.plot([], [], "--", color="grey", label="Fitted")
        if self.ylabel is not None:
            ax.set(xlabel="Time", ylabel=self.ylabel, ylim=PROBABILITY_LIMITS)
        if all(isinstance(each, TurnbullDisplay) and each.risk for each, _, _ in self.groups):
            # A rare cause would be a flat line on an axis that ran to 1.
            ax.set_autoscaley_on(True)
            ax.autoscale_view()


def _drawn_fields(model: SurvivalEstimator) -> tuple[str, ...]:
    """Return the optional fields of y that the plot of this model allows for."""
    fitted = model.estimator if isinstance(model, MultipleImputation) else model
    if isinstance(fitted, CompetingRisksSurvival | FineGraySurvival):
        return (*USUAL_FIELDS, "cause")
    if isinstance(fitted, IllnessDeathSurvival):
        return (*USUAL_FIELDS, *DEATH_FIELDS)
    return (*TRUNCATED_FIELDS, *TEST_FIELDS)


def _split(X: Features, y: Target, target: Array, groups: ArrayLike | None) -> list[Group]:
    """Return the user's groups of rows. `target` is the checked copy of `y`."""
    count, sampling_weight = counts_and_weights(target, None)
    weight = count if sampling_weight is None else count * sampling_weight
    row_groups = []
    for name, rows in read_groups(groups, y).items():
        weighted_rows = rows[weight[rows] > 0]
        averaged = weighted_rows[:: 1 + len(weighted_rows) // _MAX_AVERAGED_ROWS]
        row_groups.append(
            Group(
                name="" if groups is None else name,
                target=target[rows],
                averaged=target[averaged],
                X=take_rows(X, averaged),
                weight=weight[averaged],
            )
        )
    return row_groups


def _survival_curve(model: SurvivalEstimator, group: Group) -> CurvePair:
    """Return a group's Turnbull curve, and the mean of the fitted survival curves."""
    turnbull = Turnbull(variance=None).fit(None, group.target)
    (support,) = turnbull._drop_intervals()
    span = (turnbull.start_time_, turnbull.unique_times_[-1])
    observed = TurnbullDisplay(support, turnbull.probabilities_, span, label=group.name or "All")
    times = times_to_draw(turnbull, include_drops=False)
    fitted = _mean_conditional_survival(
        model, group.X, weight=group.weight, times=times, cutoff=turnbull.cutoff_
    )
    return observed, times, fitted


def _curves_by_cause(
    model: StateEstimator, groups: list[Group], target: Array, cause: int | str | None
) -> list[CurvePair]:
    """Return each group's incidences of the one `cause`, or of all the model's causes."""
    causes_in_y = causes_of(target)
    if not set(causes_in_y.tolist()) & set(model.causes_.tolist()):
        raise ValueError(
            f"y has no event of the model's causes, {first_few(model.causes_)}. Give y the causes "
            "that the model was fitted with."
        )
    has_late_entry = any(group.entry.any() for group in groups)
    if has_late_entry and len(causes_in_y) > len(model.causes_):
        raise ValueError(
            "With late entry, the plot needs a model of every cause in y. Use "
            "CompetingRisksSurvival."
        )
    positions = np.arange(len(model.causes_))
    if cause is not None:
        positions = positions[[code_of_cause(cause, model.causes_) - 1]]
    _check_number_of_curves(len(groups) * len(positions), "cause")
    return [curve for group in groups for curve in incidence_curves(model, group, positions)]


def _curves_by_endpoint(
    model: StateEstimator, groups: list[Group], endpoint: str | None
) -> list[CurvePair]:
    """Return each group's curve of the one `endpoint`, or of both."""
    if endpoint is not None:
        check_choice("endpoint", endpoint, tuple(_ENDPOINTS))
    endpoints = list(_ENDPOINTS) if endpoint is None else [endpoint]
    _check_number_of_curves(len(groups) * len(endpoints), "endpoint")
    return [_ENDPOINTS[name](model, group) for group in groups for name in endpoints]


def _check_number_of_curves(n_curves: int, parameter: str) -> None:
    """Refuse more curves than there are colours, and name the parameter that draws fewer."""
    if n_curves > _N_COLOURS:
        raise ValueError(
            f"That makes {n_curves} curves, and a picture takes {_N_COLOURS}. Draw one {parameter} "
            f"at a time, with {parameter}=."
        )


def _as_table(X: Features, n_rows: int) -> Features:
    """Return X as an array, a frame or a sparse matrix, and require a row for each row of y."""
    if X is None:
        return np.zeros((n_rows, 0))
    table = X if hasattr(X, "shape") else np.array(X)
    if count_rows(table) != n_rows:
        raise ValueError(f"X has {count_rows(table)} rows but y has {n_rows}.")
    return table


def _mean_conditional_survival(
    model: SurvivalEstimator, X: Features, *, weight: Array, times: Array, cutoff: float
) -> Array:
    """Return the rows' mean survival at each time, given no event by the first of the times.

    If `cutoff` is finite, the curve is also conditional on an event by then.
    """
    curves = model.predict_survival_function(X, times=np.append(times, cutoff))
    expected_survivors = weight @ curves
    survivors = expected_survivors[:-1]
    if cutoff < np.inf:
        survivors = survivors - expected_survivors[-1]
    return np.maximum(survivors / survivors[0], 0.0)
