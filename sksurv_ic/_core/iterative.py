"""The bases of estimators that search for a maximum, and of those that give intervals too."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..exceptions import IdentifiabilityWarning, warn
from .bounds import widened
from .estimator import SurvivalEstimator
from .inputs import (
    check_choice,
    check_level,
    check_number,
    check_whole,
)
from .leverage import Correction, Leverage
from .result import Fitter, Result
from .sample import Sample
from .solvers.newton import Stopping

_CONDITIONAL = (
    "Every row has a cutoff, so the data do not say how many have the event after time {:g}. "
    "Predicted curves are conditional on an event by then (cutoff_)."
)


@dataclass(eq=False, repr=False)
class IterativeEstimator(SurvivalEstimator):
    """The base of the models that search for a maximum."""

    _: KW_ONLY
    max_iter: int = Stopping.max_iter
    tol: float = Stopping.tol
    random_state: Any = None

    def _check_parameters(self) -> None:
        check_whole("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, 0, np.inf, "()")

    @property
    def _stopping(self) -> Stopping:
        return Stopping(self.max_iter, self.tol)

    def _report_maximum(self, result: Result, sample: Sample) -> None:
        self.log_likelihood_ = float(result.fit.log_likelihood + self._log_likelihood_offset)
        self.converged_, self.n_iter_ = result.fit.converged, result.fit.n_iter
        self.start_time_ = max(self.start_time_, result.start)
        self._end = result.conditional(sample).end
        if "cutoff" in self._fields:
            self.cutoff_ = self._end
        if self._end < np.inf:
            warn(_CONDITIONAL.format(self._end), IdentifiabilityWarning)
        if result.caveat:
            warn(result.caveat, IdentifiabilityWarning)
        if not self.converged_:
            warn(
                f"The fit stopped short of the maximum after {self.n_iter_} steps.",
                ConvergenceWarning,
            )


@dataclass(eq=False, repr=False)
class IntervalEstimator(IterativeEstimator):
    """The base of the models that give intervals. A subclass sets `_intervals` when it fits."""

    _: KW_ONLY
    variance: str | None = "auto"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("variance", self.variance, ["auto", "hessian", "profile", "bootstrap", None])

    def _read_design(self, sample: Sample) -> None:
        """Allow for the clusters and the sampling weights."""
        if sample.robust and self.variance is not None:
            sample.require_several_clusters()
            self._leverage = Leverage.of(sample)

    def _curve_correction(self, X: Array, stratum: Array | None) -> Correction | None:
        return self._leverage and self._leverage.of_curves(X, stratum)

    def _stratified(self, fitter: Fitter) -> Fitter:
        return fitter

    def _report_baselines(self, result: Any, sample: Sample) -> None:
        self._report(result, sample)

    def _report(self, result: Any, sample: Sample) -> None:
        """Set the results that are particular to the model."""

    def _check_inference(self) -> None:
        """Refuse tests and intervals, if the settings make them invalid."""

    def _report_criteria(self, n_parameters: float, sample: Sample, maximum: Any = None) -> None:
        """`maximum` is the highest log-likelihood, if that is not `log_likelihood_`."""
        deviance = -2 * (self.log_likelihood_ if maximum is None else maximum)
        self.aic_ = float(2 * n_parameters + deviance)
        self.bic_ = float(np.log(sample.weight.sum()) * n_parameters + deviance)

    def _report_path(self, path: pd.DataFrame) -> None:
        factors, offset = {"log_likelihood": 1, "aic": -2, "bic": -2}, self._log_likelihood_offset
        self.selection_path_ = path.assign(**{k: path[k] + v * offset for k, v in factors.items()})

    def predict_survival_interval(
        self, X: Any, times: Any, *, level: float = 0.95, band: bool = False
    ) -> tuple[Array, Array]:
        """Compute confidence bounds on the survival curves.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,)
            In the unit of ``y``.
        level : float, default=0.95
            The confidence level.
        band : bool, default=False
            Make the bounds hold at all of a row's ``times`` together, not at each alone.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples, n_times)
            The bounds.
        """
        rows, intervals = self._read_rows(X), self._intervals_at(level)
        Z, times = self._as_curves_take(*rows), self._read_times(times)
        if not times.size:
            return np.zeros((len(Z), 0)), np.zeros((len(Z), 0))
        bounds = intervals.bounds(self._curves, Z, times, level, band)
        if (correction := self._curve_correction(*rows)) is None:
            return bounds
        estimate = self._curves.survival(Z, times[None])
        return widened(estimate, bounds, correction.stretch(level, len(times) if band else 1))

    def _intervals_at(self, level: float) -> Any:
        check_level(level)
        self._check_inference()
        if self._intervals is None:
            raise ValueError("Intervals need a variance, but the model was fitted with None.")
        return self._intervals
