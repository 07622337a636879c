"""The base of the estimators that maximise a likelihood and give confidence intervals.

A subclass's `_fit` calls a fitter, which returns a `Result`. The methods here report that result,
with or without strata. The subclass also sets `_intervals`, the sampling error of its curves, from
which `CurveBounds` makes every interval.
"""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from ..._baselines.fitters import StratifiableFitter
from ..._baselines.strata.fitter import StratifiedFitter, StratifiedResult
from ..._data.arguments import read_horizons, read_shares
from ..._data.sample import Sample
from ..._inference.intervals import CurveIntervals
from ..._inference.leverage import Correction, Leverage
from ..._inference.result import Fitter, Result
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array, EpisodeTable, Features, RandomState
from ..._utils.parameters import check_choice, check_flag, check_level, check_number, check_whole
from ..._utils.saving import Withheld
from .curve_bounds import CurveBounds
from .estimator import SurvivalEstimator
from .specification import Specification
from .strata import strata_table

NO_INFERENCE = "A penalised fit has no valid standard errors, intervals or tests"


def check_stopping(max_iter: int, tol: float) -> None:
    """Refuse invalid values of the two parameters that end a search."""
    check_whole("max_iter", max_iter, 1)
    check_number("tol", tol, 0, np.inf, "()")


@dataclass(eq=False, repr=False)
class IntervalEstimator(SurvivalEstimator):
    """The base of the estimators that give confidence intervals."""

    _: KW_ONLY
    max_iter: int = StoppingRule.max_iter
    tol: float = StoppingRule.tol
    random_state: RandomState = None
    keep_data: bool = False
    variance: str | None = "auto"
    adjust: bool = True

    # The values that `variance` may take.
    _variances: ClassVar[tuple[str | None, ...]] = ("auto", "hessian", "profile", "bootstrap", None)
    # Whether different rows can have different curves within a stratum.
    _has_coefficients: ClassVar[bool] = False

    def _check_parameters(self) -> None:
        check_stopping(self.max_iter, self.tol)
        check_flag("adjust", self.adjust)
        check_choice("variance", self.variance, self._variances)

    def _specification(self) -> Specification:
        return Specification(adjust=self.adjust, variance=self.variance)

    # ---------------------------------------------------------------------------------------------
    # Fitting and reporting

    @property
    def _stopping(self) -> StoppingRule:
        return StoppingRule(self.max_iter, self.tol)

    def _stratified(self, fitter: StratifiableFitter) -> Fitter:
        """Return a fitter that gives each stratum a baseline, or this one without strata."""
        return StratifiedFitter(fitter, self._strata) if self._strata else fitter

    def _prepare_small_sample_correction(self, sample: Sample) -> None:
        """Measure how far a few clusters or heavy sampling weights decide the estimates."""
        if sample.needs_sandwich and self.variance is not None:
            sample.require_several_clusters()
            self._leverage = Leverage.of(sample)

    def _describe_baseline(self, result: Result, sample: Sample) -> dict[str, object]:
        """Return the fitted attributes that describe one baseline, by their names."""
        return {}

    def _report_baselines(self, result: Result, sample: Sample) -> None:
        """Set the attributes that describe the baseline. Under strata, each is a dict."""
        if not isinstance(result, StratifiedResult):
            self.__dict__.update(self._describe_baseline(result, sample))
            return

        assert self._strata is not None
        labels = self._strata.labels[list(result.samples)]
        by_stratum: dict[str, dict[object, object]] = {}
        for label, (number, rows) in zip(labels, result.samples.items(), strict=True):
            for name, value in self._describe_baseline(result.parts[number], rows).items():
                by_stratum.setdefault(name, {})[label] = value
        self.__dict__.update(by_stratum)

        self.strata_ = strata_table(result, labels)
        self.start_time_ = self.strata_["start_time"].min()
        self.cutoff_ = self.strata_["cutoff"].max()

    def _report_criteria(self, log_likelihood: float, n_parameters: float, sample: Sample) -> None:
        """Set ``aic_`` and ``bic_`` from the highest log-likelihood."""
        self.aic_ = float(2 * n_parameters - 2 * log_likelihood)
        n_subjects = sample.first_periods().weight.sum()
        self.bic_ = float(np.log(n_subjects) * n_parameters - 2 * log_likelihood)

    def _as_reported(self, path: pd.DataFrame) -> pd.DataFrame:
        """Return a table of candidate models on the same scale as ``log_likelihood_``."""
        offset = self._log_likelihood_offset
        return path.assign(
            log_likelihood=path["log_likelihood"] + offset,
            aic=path["aic"] - 2 * offset,
            bic=path["bic"] - 2 * offset,
        )

    def _saved_without_rows(self) -> dict[str, object]:
        saved = super()._saved_without_rows()
        if self._intervals is not None:
            saved["_intervals"] = self._intervals._without_rows()
        if isinstance(self._leverage, Leverage):
            purpose = "curve intervals and tests under clusters or sampling weights"
            saved["_leverage"] = Withheld(purpose)
        return saved

    # ---------------------------------------------------------------------------------------------
    # Intervals

    def _check_inference(self) -> None:
        """Refuse tests and intervals for a penalised fit."""
        if self._spec.penalty:
            raise ValueError(f"{NO_INFERENCE}. Fit with alpha=0, on rows that chose no feature.")

    def _intervals_at(self, level: float) -> CurveIntervals:
        """Return the sampling error of the curves, or refuse if the fit cannot give intervals."""
        check_level(level)
        self._check_inference()
        if self._intervals is None:
            raise ValueError("Intervals need a variance, but the model was fitted with None.")
        return self._intervals

    def _curve_correction(self, X: Array, stratum: Array | None) -> Correction | None:
        """Return the small-sample correction for the curves of these coded rows, if any."""
        return None if self._leverage is None else self._leverage.of_curves(X, stratum)

    def _bounds(self, level: float) -> CurveBounds:
        """Return what makes this model's bounds at a confidence level."""
        return CurveBounds(
            curves=self._curves,
            intervals=self._intervals_at(level),
            training_times=self.unique_times_,
            correction=self._curve_correction,
            level=level,
        )

    def predict_survival_interval(
        self,
        X: Features,
        times: ArrayLike,
        *,
        start: ArrayLike | None = None,
        level: float = 0.95,
        band: bool = False,
        episodes: EpisodeTable | None = None,
    ) -> tuple[Array, Array]:
        """Compute confidence bounds on the survival curves.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, in the unit of ``y``. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.
        level : float, default=0.95
            The confidence level.
        band : bool, default=False
            Make the bounds hold at all of a row's ``times`` together, not at each alone.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            For time-varying features, the subject and the start of each row of ``X``. A row applies
            until that subject's next row starts. The result has one row per subject, in order of
            first appearance. It is conditional on no event by the subject's first start.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples, n_times)
            The bounds.
        """
        rows = self._read_prediction_rows(X, episodes, start)
        return self._bounds(level).survival(rows, self._read_row_times(times, rows), band=band)

    def predict_quantile_interval(
        self,
        X: Features,
        q: ArrayLike = 0.5,
        *,
        start: ArrayLike | None = None,
        level: float = 0.95,
        episodes: EpisodeTable | None = None,
    ) -> tuple[Array, Array]:
        """Compute confidence bounds on quantiles: the times at which the curve's bounds reach them.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        q : float or array-like of shape (n_shares,), default=0.5
            The share that has had the event, from 0 to 1.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.
        level : float, default=0.95
            The confidence level.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            For time-varying features, the subject and the start of each row of ``X``. A row applies
            until that subject's next row starts. The result has one row per subject, in order of
            first appearance. It is conditional on no event by the subject's first start.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_shares)
            The bounds; inf where the curve's bound never gets so far.
        """
        rows = self._read_prediction_rows(X, episodes, start)
        shares = read_shares(q)
        lower, upper = self._bounds(level).quantiles(
            rows,
            shares.ravel(),
            has_steps=self._spec.has_steps,
            is_flat=self._is_flat_between_drops(),
            has_features=self._has_coefficients,
        )
        shape = (len(rows.Z), *shares.shape)
        return lower.reshape(shape), upper.reshape(shape)

    def predict_restricted_mean_interval(
        self,
        X: Features,
        horizon: ArrayLike,
        *,
        start: ArrayLike | None = None,
        level: float = 0.95,
    ) -> tuple[Array, Array]:
        """Compute confidence bounds on :meth:`predict_restricted_mean`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        horizon : float or array-like of shape (n_horizons,) or (n_samples, n_horizons)
            The times, in the unit of ``y``. A column gives each row its own.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_horizons)
            The bounds.
        """
        rows = self._read_prediction_rows(X, start=start)
        horizons = read_horizons(horizon, len(rows.Z))
        lower, upper = self._bounds(level).restricted_means(rows, horizons, self._area_rules())
        shape = (len(rows.Z), *np.shape(horizon)[-1:])
        return lower.reshape(shape), upper.reshape(shape)

    @available_if(lambda self: self._has_hazard)
    def predict_hazard_interval(
        self, X: Features, times: ArrayLike, *, start: ArrayLike | None = None, level: float = 0.95
    ) -> tuple[Array, Array]:
        """Compute pointwise confidence bounds on the hazard.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, in the unit of ``y``. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples, n_times)
            The bounds. Outside the visits they are 0 and inf, unless the model is parametric.
        """
        rows = self._read_prediction_rows(X, start=start)
        return self._bounds(level).hazard(rows, self._read_row_times(times, rows))
