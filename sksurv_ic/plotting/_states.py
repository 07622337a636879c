"""The stacked plot of the chances of being in each state, which sum to 1 at every time.

The states of an illness-death model are healthy, ill and dead. Those of a competing-risks model are
"no event yet" and one for each cause, whose chance is that cause's cumulative incidence.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._data.arguments import count_rows
from .._models.fine_gray.estimator import FineGraySurvival
from .._models.multistate.illness_death import IllnessDeathSurvival
from .._typing import Array, Features
from ..compare._quantities import MODELS_WITH_CAUSES
from ._at_risk import TimeDisplay
from ._display import Style, with_defaults
from ._estimators import times_to_draw, unwrap_to_draw
from ._labels import as_plain_text, cause_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class StateProbabilityDisplay(TimeDisplay):
    """The chance of each state at each time, stacked to 1.

    Parameters
    ----------
    times : ndarray of shape (n_times,)
        The times, in rising order.
    probabilities : ndarray of shape (n_states, n_times)
        The chances, from the bottom up.
    states : list of str
        Their names.

    Attributes
    ----------
    areas_ : list of matplotlib PolyCollection
        One for each state.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(self, times: Array, probabilities: Array, states: Sequence[str]) -> None:
        if len(states) != len(probabilities):
            raise ValueError(f"states needs {len(probabilities)} names; got {states!r}.")
        self.times = times
        self.probabilities = probabilities
        self.states = states

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Features = None,
        *,
        times: ArrayLike | None = None,
        states: Sequence[str] | None = None,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw the chance of each state, averaged over the rows of ``X``.

        The states are healthy, ill and dead for an illness-death model. For competing risks they
        are no event yet, and each cause.

        Parameters
        ----------
        estimator : estimator
            A fitted illness-death or competing-risks estimator, pipeline or search.
        X : array-like of shape (n_samples, n_features), optional
            One row, or a population. A model without features needs none.
        times : array-like of shape (n_times,), optional
            By default a grid over the training times.
        states : list of str, optional
            The states' names.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``stackplot``.

        Returns
        -------
        display : StateProbabilityDisplay
            What was drawn.
        """
        model, model_X = unwrap_to_draw(
            estimator, X, accepted=MODELS_WITH_CAUSES, quantity="states"
        )
        if isinstance(model, FineGraySurvival):
            raise ValueError(
                "FineGraySurvival models one cause, so it does not say who is in the other states. "
                "Use CumulativeIncidenceDisplay, or fit CompetingRisksSurvival."
            )
        if model_X is not None and count_rows(model_X) == 0:
            raise ValueError("X has no row.")
        grid = times_to_draw(model, times)

        if isinstance(model, IllnessDeathSurvival):
            probabilities = model.predict_state_probabilities(model_X, grid).mean(axis=0)
            default_names = ["Healthy", "Ill", "Dead"]
        else:
            incidence = model.predict_cumulative_incidence(model_X, grid).mean(axis=0)
            event_free = 1 - incidence.sum(axis=0)
            probabilities = np.vstack([event_free, incidence])
            default_names = ["No event"] + [cause_name(cause) for cause in model.causes_]

        names = default_names if states is None else states
        return cls(grid, probabilities, names).plot(ax, **style)

    def _draw(self, ax: Axes, style: Style) -> None:
        labels = [as_plain_text(state) for state in self.states]
        area_style = with_defaults(style, labels=labels, alpha=0.8)
        self.areas_ = ax.stackplot(self.times, self.probabilities, **area_style)
        ax.set(xlabel="Time", ylabel="Probability", ylim=(0, 1))
        ax.margins(x=0)
