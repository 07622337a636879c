"""The base of the models that maximise a likelihood and give intervals for their curves."""

from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array
from ..inference.bands import CurveIntervals
from ..target import Sample
from ._base import SurvivalEstimator
from ._inputs import check_choice, check_level


class IntervalEstimator(SurvivalEstimator):
    """A subclass sets `_intervals` when it fits."""

    variance: str | None
    _intervals: CurveIntervals | None

    def _check_parameters(self) -> None:
        check_choice("variance", self.variance, ["auto", "hessian", "profile", "bootstrap", None])

    def _check_clusters(self, sample: Sample) -> None:
        if self.variance is not None:
            sample.require_several_clusters()

    def _check_inference(self) -> None:
        """Refuse tests and intervals, if the settings make them invalid."""

    def _report_criteria(
        self, n_parameters: float, sample: Sample, maximum: float | None = None
    ) -> None:
        """`maximum` is the highest log-likelihood, if that is not `log_likelihood_`."""
        deviance = -2 * (self.log_likelihood_ if maximum is None else maximum)
        self.aic_ = float(2 * n_parameters + deviance)
        self.bic_ = float(np.log(sample.weight.sum()) * n_parameters + deviance)

    def _report_path(self, path: pd.DataFrame) -> None:
        offset = self._log_likelihood_offset
        self.selection_path_ = path.assign(
            log_likelihood=path["log_likelihood"] + offset,
            aic=path["aic"] - 2 * offset,
            bic=path["bic"] - 2 * offset,
        )

    def predict_survival_interval(
        self, X: Any, times: Any, *, level: float = 0.95, band: bool = False
    ) -> tuple[Array, Array]:
        """Confidence bounds ``(lower, upper)`` on survival, each of shape (n_samples, n_times).

        They hold at each time alone or, with ``band``, at all of a row's ``times`` together.
        """
        Z = self._read_new(X)
        check_level(level)
        self._check_inference()
        if self._intervals is None:
            raise ValueError("Intervals need a variance, but the model was fitted with None.")
        times = self._read_times(times)
        if not times.size:
            return np.zeros((len(Z), 0)), np.zeros((len(Z), 0))
        return self._intervals.bounds(self._curves, Z, times, level, band)
