"""Regression in which features add to the hazard."""

from typing import Any

import numpy as np
import pandas as pd

from ..._baselines.piecewise.sieve import PiecesMixin
from ..._core.estimator import SmoothCurvesMixin
from ..._core.regression import RegressionEstimator
from ..._core.sample import Sample
from ...exceptions import OutlierWarning, name_rows, warn
from .fit import AdditiveRecipe, AdditiveResult

# A row that binds is named if it is this many times further below the mean than all but a few.
_FAR_BELOW = 3.0
_FEW = 0.01
# An event's own likelihood keeps its hazard off zero, by up to this share of what it was lowered.
_NEARLY_BOUND = 0.25


class AdditiveHazardsSurvival(PiecesMixin, SmoothCurvesMixin, RegressionEstimator):
    """The model ``hazard(t | x) = baseline(t) + coef @ (x - reference)``.

    The baseline hazard is constant on pieces of time. No training row may have a negative hazard
    on any piece, and the hazard of a new row is cut at zero. Rows may be exact, left-, right- or
    interval-censored, with or without entry times.

    Parameters
    ----------
    n_pieces : "auto", int or list of int, default="auto"
        The number of pieces, or the candidates for it, from 1 to 256. The knots are quantiles of
        the ends of the events' intervals, so tied ends can give fewer pieces.
    knots : array-like, optional
        The interior knots, in place of ``n_pieces``. Those outside the data are left out.
    selection : {"aic", "bic", "cv"}, default="aic"
        "cv" is the log-likelihood in 5-fold cross-validation, with clusters kept whole.
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        "auto" is "hessian". None skips the work. A ``cluster`` field in ``y`` makes each method
        cluster-robust.
    n_bootstrap : int, default=200
    n_jobs : int, optional
        Workers for the search, the profile and the bootstrap. Results do not depend on it.
    random_state : int, RandomState or None
        Seeds the folds and the bootstrap.

    Attributes
    ----------
    coef_, standard_errors_ : ndarray of shape (n_features,)
        Hazard differences: extra events per subject and unit of time.
    covariance_ : ndarray of shape (n_features, n_features)
    n_pieces_ : int
    knots_ : ndarray of shape (n_pieces - 1,)
    baseline_hazards_ : ndarray of shape (n_pieces,)
        The hazard on each piece at ``reference_``, the weighted mean of the features.
    reference_ : ndarray of shape (n_features,)
    selection_path_ : DataFrame
    log_likelihood_, aic_, bic_ : float
    coef_names_ : ndarray
        The coefficients' names. A category has one for each level but the first.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share in the spread of the linear predictor.
    resolution_ : float
        The step in which exact times were recorded; 0 if they were taken as truly exact.
    rounding_ : {"up", "nearest", "down", None}
        Which way they were taken to be rounded.
    converged_ : bool
    n_iter_ : int
    start_time_ : float
    unique_times_ : ndarray

    Examples
    --------
    >>> from sksurv_ic import AdditiveHazardsSurvival
    >>> from sksurv_ic.datasets import make_additive_hazards
    >>> X, y = make_additive_hazards(20_000, coef=[0.5, -0.2], random_state=0)
    >>> AdditiveHazardsSurvival().fit(X, y).coef_.round(1)
    array([ 0.5, -0.2])
    """

    def __init__(
        self,
        n_pieces: Any = "auto",
        knots: Any = None,
        selection: str = "aic",
        *,
        variance: str | None = "auto",
        n_bootstrap: int = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_pieces = n_pieces
        self.knots = knots
        self.selection = selection
        self.variance = variance
        self.n_bootstrap = n_bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _recipe(self, sample: Sample) -> AdditiveRecipe:
        return AdditiveRecipe(self._sieve())

    def _report(self, result: AdditiveResult, sample: Sample) -> None:
        self.baseline_hazards_ = result.choice.fit.curves.rates
        self._report_pieces(result.choice, sample)
        eta = sample.X @ result.coef
        lowest = eta <= eta.min() * (1 - 1e-9)
        binds = self.baseline_hazards_.min() + eta.min() < -_NEARLY_BOUND * eta.min()
        if binds and eta.min() < _FAR_BELOW * np.quantile(eta, _FEW, method="higher") < 0:
            warn(
                f"No hazard may be negative, and the features of {name_rows(sample.row[lowest])} "
                "lie so far out that this holds the coefficients down. Correct or drop them, "
                "transform the feature, or use proportional hazards.",
                OutlierWarning,
            )

    def _report_left_out(self, result: AdditiveResult, rows: Sample) -> None:
        curves = result.choice.fit.curves
        negative = curves.rates.min() + self._transform(rows.X) @ curves.coef < 0
        if negative.any():
            warn(
                f"The features of {name_rows(rows.row[negative])} lie so far out that keeping the "
                "hazard positive there would bind the coefficients. It is cut at zero instead, as "
                "for a new row. Check for a code or a slip.",
                OutlierWarning,
            )

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The hazard differences by feature, with standard errors, intervals and p-values."""
        return super().summary(level).drop(columns="exp_coef")
