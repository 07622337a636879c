"""Overall survival under an illness-death model: the chance of being alive, healthy or ill.

For those who are healthy at a start, let S(t) be the chance of still being healthy. Let q(t) be the
share who are alive and ill, of those who are not healthy at t (see `onsets`). Then

    overall survival = S(t) + (1 - S(t)) * q(t).

`OverallCurves` presents this as ordinary curves, and `OverallSurvival` as an estimator that has
been fitted. So every prediction, interval, standardised mean and plot of a survival curve serves
for overall survival too.
"""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._curves.conditional import ConditionalCurves
from ...._curves.landmarks import at_landmark
from ...._data.sample import Sample
from ...._design.whitening import Whitening
from ...._inference.intervals import CurveIntervals
from ...._likelihood.curves import Curves
from ...._typing import Array, Features, Target
from ...._utils.special import bounded_exp
from ...base.interval_estimator import IntervalEstimator
from ...base.mixins import SmoothCurvesMixin
from ..model import StateModel, as_state_model
from ..states import DEATH
from .onsets import Onsets, integrate_onsets

# Overall survival is followed until this multiple of the last training time, and is level after it.
_LATEST_MULTIPLE = 2.0**40
# The fitted attributes by which an estimator reads new rows and times, and corrects its intervals.
_SHARED_ATTRIBUTES = (
    "n_features_in_",
    "feature_names_in_",
    "unique_times_",
    "start_time_",
    "strata_",
    "_spec",
    "_features",
    "_strata",
    "_whitening",
    "_recording",
    "_end_time",
    "_leverage",
)

_ONLY_PREDICTS = (
    "The result of overall_survival only predicts. Fit, score and check the IllnessDeathSurvival "
    "that it came from."
)


@dataclass(frozen=True)
class OverallView:
    """A `View` of an illness-death model as the curves of the time of death.

    Attributes
    ----------
    start : float
        The curves are for those who are healthy at this time.
    latest : float
        The time after which the curves are level.
    rough : bool
        Whether to compute quicker values, which serve for intervals.
    """

    start: float
    latest: float
    rough: bool

    def __call__(self, curves: Curves, start: float) -> Curves:
        """Return the view of one stratum's curves, which begin no earlier than `start`."""
        return OverallCurves(as_state_model(curves), self, max(start, self.start))


@dataclass(frozen=True)
class OverallCurves(Curves):
    """What a `view` makes of a `model`, for those who are healthy at `start`."""

    model: StateModel
    view: OverallView
    start: float

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        _, alive, dead = self._probabilities(X, self._followed(times))
        # Each formula is accurate where its probability is small.
        with np.errstate(divide="ignore"):
            return np.where(dead < alive, -np.log1p(-dead), -np.log(alive))

    def log_hazard(self, X: Array, times: Array) -> Array:
        """Return the log of the rate at which the healthy and the ill die, per survivor."""
        times = self._followed(times)
        healthy, alive, _ = self._probabilities(X, times)
        dying_ill = integrate_onsets(
            Onsets.share_dying_ill, self.model, X, times, self.start, rough=self.view.rough
        )
        density = (1 - healthy) * dying_ill
        if DEATH in self.model.exits:
            density += healthy * bounded_exp(self.model.exits[DEATH].log_hazard(X, times))
        with np.errstate(all="ignore"):
            return np.where(alive > 0, np.log(density / alive), np.inf)

    def _followed(self, times: Array) -> Array:
        """Return the times, each moved into the range over which the curves change."""
        return np.clip(times, self.start, max(self.view.latest, self.start))

    def _probabilities(self, X: Array, times: Array) -> tuple[Array, Array, Array]:
        """Return the chances of being healthy, alive and dead, each of shape (rows, times)."""
        exit_hazard = ConditionalCurves(self.model, self.start).cumulative_hazard(X, times)
        healthy = np.exp(-exit_hazard)
        not_healthy = -np.expm1(-exit_hazard)
        share_ill = integrate_onsets(
            Onsets.share_ill, self.model, X, times, self.start, rough=self.view.rough
        )
        return healthy, healthy + not_healthy * share_ill, not_healthy * (1 - share_ill)


class OverallSurvival(SmoothCurvesMixin, IntervalEstimator):
    """The overall survival under a fitted illness-death model.

    :meth:`IllnessDeathSurvival.overall_survival` returns it. It has the ``predict_`` methods of any
    fitted estimator, with death as the event. It cannot be fitted or scored.
    """

    _has_coefficients = True

    _whitening: Whitening
    # The curves of the illness-death model, and their sampling error.
    _state_curves: ConditionalCurves
    _state_intervals: CurveIntervals | None

    @classmethod
    def _of(cls, model: IntervalEstimator, start: float) -> Self:
        """Return the overall survival under a fitted model, of those who are healthy at `start`."""
        overall = cls(keep_data=model.keep_data)
        for name, value in vars(model).items():
            if name in _SHARED_ATTRIBUTES:
                setattr(overall, name, value)
        overall._state_curves = model._curves
        overall._state_intervals = model._intervals
        return overall._healthy_at(start)

    def _healthy_at(self, start: float) -> Self:
        """Return a copy for those who are healthy at `start`, or at this one's start if later."""
        overall = copy(self)
        overall.start_time_ = start = max(start, self.start_time_)
        latest = _LATEST_MULTIPLE * self.unique_times_[-1]
        curves = self._state_curves
        overall._curves = at_landmark(curves.viewed(OverallView(start, latest, rough=False)), start)
        if self._state_intervals is not None:
            rough_view = OverallView(start, latest, rough=True)
            overall._intervals = self._state_intervals.for_view(rough_view, curves)
        return overall

    def _transform(self, X: Array) -> Array:
        return self._whitening.transform(X)

    def _start_fit(self) -> None:
        raise ValueError(_ONLY_PREDICTS)

    def _fit(self, sample: Sample) -> Curves:
        raise ValueError(_ONLY_PREDICTS)

    def _read_target(self, y: Target) -> Array:
        raise ValueError(_ONLY_PREDICTS)

    def predict(self, X: Features) -> Array:
        """Compute a risk score: minus the mean time to death, capped at the last training time.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as the illness-death model takes them.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is earlier.
        """
        return self._minus_mean_time(X)
