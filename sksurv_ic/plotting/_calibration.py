"""The calibration plot: whether predicted risks come true.

For each horizon, `calibration_table` sorts the subjects into groups by their predicted risk of the
event by that time. The plot has a point for each group: its mean predicted risk, against the risk
that is observed in the group.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._typing import Features, Target
from ..metrics import calibration_table
from ..metrics._causes import Cause, is_one_cause
from ..metrics._incidences import CausePrediction, cause_to_score
from ..metrics._predictions import PredictedSurvival
from ..pipelines import unwrap
from ._display import Display, Style, with_defaults
from ._labels import as_plain_text, cause_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


class CalibrationDisplay(Display):
    """Observed against predicted risk, per risk group. A calibrated model lies on the diagonal.

    Parameters
    ----------
    table : DataFrame
        As from :func:`~sksurv_ic.metrics.calibration_table`.
    label : str, optional
        The name in the legend.
    cause : int, str or None, default=None
        The cause that the table is for, which the axes name.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One per horizon.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(
        self, table: pd.DataFrame, *, label: str | None = None, cause: Cause = None
    ) -> None:
        self.table = table
        self.label = label
        self.cause = cause

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Features,
        y: Target,
        *,
        cause: Cause = None,
        start: float | None = None,
        sample_weight: ArrayLike | None = None,
        ax: Axes | None = None,
        **options: object,
    ) -> Self:
        """Draw a model's calibration, best on rows that it has not seen.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search.
        X : array-like of shape (n_samples, n_features)
            The features.
        y : structured array or frame of shape (n_samples,)
            The target, as from :class:`~sksurv_ic.IntervalSurv`.
        cause : int, str or None, default=None
            The label of one cause, to draw the calibration of its cumulative incidence. By default
            it is that of the model's own survival curves.
        start : float, optional
            As in :func:`~sksurv_ic.metrics.calibration_table`.
        sample_weight : array-like of shape (n_samples,), optional
            How many subjects each row stands for.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **options : dict
            Passed to :meth:`from_predictions`.

        Returns
        -------
        display : CalibrationDisplay
            What was drawn.
        """
        model, model_X = unwrap(estimator, X)
        cause = cause_to_score(model, cause)
        if is_one_cause(cause):
            curves: PredictedSurvival = CausePrediction.of(
                model, model_X, y, cause, sample_weight=sample_weight, start=start
            ).survival_functions(len(y))
        else:
            curves = model.predict_survival_function(model_X)
        settings = with_defaults(options, cause=cause, start=start, sample_weight=sample_weight)
        return cls.from_predictions(y, curves, ax=ax, **settings)

    @classmethod
    def from_predictions(
        cls,
        y: Target,
        survival: PredictedSurvival,
        times: ArrayLike | None = None,
        *,
        horizons: ArrayLike | None = None,
        n_groups: int = 5,
        sample_weight: ArrayLike | None = None,
        cause: Cause = None,
        start: float | None = None,
        label: str | None = None,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw the calibration of curves from any library.

        Parameters
        ----------
        y : structured array or frame of shape (n_samples,)
            The target, as from :class:`~sksurv_ic.IntervalSurv`.
        survival : array-like, sequence of callables, or frame
            The curves, as in :func:`~sksurv_ic.metrics.log_likelihood`.
        times, horizons : array-like, optional
            As in :func:`~sksurv_ic.metrics.calibration_table`.
        n_groups : int, default=5
            The number of risk groups.
        sample_weight : array-like of shape (n_samples,), optional
            How many subjects each row stands for.
        cause : int, str or None, default=None
            Where ``y`` has several causes, the label of the one that the curves are for, or "any".
        start : float, optional
            As in :func:`~sksurv_ic.metrics.calibration_table`.
        label : str, optional
            The name in the legend.
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.
        **style : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : CalibrationDisplay
            What was drawn.
        """
        table = calibration_table(
            y,
            survival,
            times,
            horizons=horizons,
            n_groups=n_groups,
            sample_weight=sample_weight,
            cause=cause,
            start=start,
        )
        return cls(table, label=label, cause=cause).plot(ax, **style)

    def _draw(self, ax: Axes, style: Style) -> None:
        self.lines_: list[Line2D] = []
        for horizon, risk_groups in self.table.groupby("horizon"):
            label = f"{self.label}, by {horizon:.4g}" if self.label else f"By time {horizon:.4g}"
            line_style = with_defaults(style, marker="o", label=as_plain_text(label))
            self.lines_ += ax.plot(risk_groups["predicted"], risk_groups["observed"], **line_style)
        ax.axline((0, 0), slope=1, color="grey", linestyle=":", zorder=0)
        risk = f"risk ({cause_name(self.cause)})" if is_one_cause(self.cause) else "risk"
        ax.set(xlabel=as_plain_text(f"Predicted {risk}"), ylabel=as_plain_text(f"Observed {risk}"))
