"""Regression for deaths that are counted at fixed times, in tanks, litters or plots."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import orth
from sklearn.utils.validation import check_is_fitted

from ..._core.coefficients import CoefficientEstimator
from ..._core.inputs import check_choice, read_columns, read_times
from ..._core.sample import Sample
from ..._typing import Array
from ...exceptions import first_few
from ...target.columns import to_labels, to_numbers
from .fit import GroupedRecipe, GroupedResult
from .life_table import MAX_INTERVALS, grid_edges
from .split_plot import FTest


class GroupedTimeSurvival(CoefficientEstimator):
    """A binomial model for the chance q of surviving each interval, with an effect of the unit.

    With ``eta = interval + coef @ (x - reference) + unit effect``:

    - "cloglog": ``-log q = exp(eta)``, proportional hazards
    - "log": ``-log q = width * max(eta, 0)``, additive hazards
    - "logit": ``(1 - q) / q = exp(eta)``

    If ``y`` has a ``cluster``, each is a main unit with a normal effect. Predicted curves are then
    those of a new unit, with a constant hazard within each interval.

    Parameters
    ----------
    grid : array-like, optional
        The ends of up to 200 intervals. By default the times in ``y``. Visits may fall between
        them.
    link : {"cloglog", "log", "logit"}, default="cloglog"
    time_varying : True, or list of names or positions, optional
        The features whose effects differ between intervals.
    method : {"likelihood", "least_squares"}, default="likelihood"
        The exact likelihood, or generalised least squares on the link of each share of survivors.
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        For ``standard_errors_``. The first three are the curvature of the profile likelihood.
    n_bootstrap : int, default=200
    n_jobs : int, optional
        Workers for the bootstrap.
    random_state : int, RandomState or None
        Seeds the bootstrap, which resamples whole units.

    Attributes
    ----------
    coef_, standard_errors_ : ndarray of shape (n_features,)
        Under "log", hazard differences per unit of time. A time-varying effect is averaged over
        the deaths. With few units these standard errors are too small; ``summary`` adjusts them.
    covariance_ : ndarray of shape (n_features, n_features)
    interval_coef_ : ndarray of shape (n_features, n_intervals)
        The coefficients in each interval.
    grid_ : ndarray of shape (n_intervals,)
        The right ends of the intervals.
    cluster_sd_ : float
        The standard deviation of the units' effects; 0 without clusters.
    cluster_effects_ : Series
        Each unit's posterior mean effect.
    reference_ : ndarray of shape (n_features,)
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
        The earliest entry, or the end of a steep fall before most subjects entered. Predicted
        curves are conditional on reaching it.
    unique_times_ : ndarray

    Examples
    --------
    >>> from sksurv_ic import GroupedTimeSurvival
    >>> from sksurv_ic.datasets import make_split_plot
    >>> X, y = make_split_plot(n_units=100, coef=[0.5], unit_sd=0.4, random_state=0)
    >>> round(GroupedTimeSurvival().fit(X, y).cluster_sd_, 1)
    0.4
    """

    def __init__(
        self,
        grid: Any = None,
        link: str = "cloglog",
        time_varying: Any = None,
        method: str = "likelihood",
        *,
        variance: str | None = "auto",
        n_bootstrap: int = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.grid = grid
        self.link = link
        self.time_varying = time_varying
        self.method = method
        self.variance = variance
        self.n_bootstrap = n_bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("link", self.link, ["cloglog", "log", "logit"])
        check_choice("method", self.method, ["likelihood", "least_squares"])

    def _check_clusters(self, sample: Sample) -> None:
        """A single unit is no error here; the fit says that it cannot test."""

    def _read_training_sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        sample = super()._read_training_sample(X, y, sample_weight)
        self._units = np.zeros(0)
        if sample.cluster is not None:
            self._units = np.unique(self._read_target(y)["cluster"][sample.row])
        return sample

    def _recipe(self, sample: Sample) -> GroupedRecipe:
        grid = None if self.grid is None else to_numbers(self.grid, "grid")
        if grid is not None and not (
            np.isfinite(grid).all()
            and 0 < np.count_nonzero(grid) <= MAX_INTERVALS
            and grid.min() >= 0
        ):
            raise ValueError(f"grid must hold 1 to {MAX_INTERVALS} positive times.")
        matrix, chosen = self._whitening.matrix, self.time_varying
        if chosen is None or isinstance(chosen, bool | np.bool_):
            chosen = None if chosen else []
        columns = np.isin(np.arange(len(matrix)), read_columns(self, chosen, "time_varying"))
        # These directions give the chosen features back from the whitened ones.
        varying = np.linalg.pinv(matrix * self._whitening.spread[:, None])[
            :, columns & ~self._whitening.redundant
        ]
        varying = orth(varying) if varying.size else np.zeros((matrix.shape[1], 0))
        edges, overhang = grid_edges(sample, grid)
        self._n_intervals = len(edges) - 1 - overhang
        return GroupedRecipe(self.link, edges, varying, self.method == "least_squares")

    def _report(self, result: GroupedResult, sample: Sample) -> None:
        form, params = result.curves.form, result.curves.params
        self.start_time_ = result.start
        self._scale = form.rate if self.link == "log" else 1.0
        self.coef_, self.standard_errors_ = (
            self._scale * self.coef_,
            self._scale * self.standard_errors_,
        )
        self.covariance_ = self._scale**2 * self.covariance_
        self.interval_coef_ = (
            self._scale * self._whitening.matrix @ form.effects(params)[:, : self._n_intervals]
        )
        self.grid_, self.cluster_sd_ = (
            form.edges[1:][: self._n_intervals],
            float(self._scale * params[-1]),
        )
        self._grouped, self._split_plot, self._tests = (
            result.curves,
            result.split_plot,
            result.tests,
        )
        effects = np.pad(result.effects, (0, len(self._units)))[: len(self._units)]
        self.cluster_effects_ = pd.Series(self._scale * effects, index=self._units, name="effect")
        self._report_criteria(len(params) - (sample.cluster is None), sample)

    def predict(self, X: Any) -> Array:
        """A risk score per row: the linear predictor.

        With time-varying effects it is minus the mean event time, capped at the end of the grid.
        """
        Z, form = self._read_new(X), self._grouped.form
        if not form.varying.size:
            return self._scale * Z @ self._whitened_coef
        times = np.linspace(form.edges[:-1], form.edges[1:], 9)[1::2]
        return -self._curves.survival(Z, times.reshape(1, -1)) @ np.tile(form.widths / 4, 4)

    def predict_cluster_survival(self, X: Any, cluster: Any, times: Any) -> Array:
        """The curves in known units, one label for all rows or for each: (n_samples, n_times)."""
        Z = self._read_new(X)
        labels = to_labels(np.broadcast_to(np.asarray(cluster, dtype=object), len(Z)), "cluster")
        unknown = ~pd.Index(labels).isin(self.cluster_effects_.index)
        if unknown.any():
            raise ValueError(f"The fit saw no cluster {first_few(np.unique(labels[unknown]))}.")
        effects = self.cluster_effects_.loc[labels].to_numpy() / self._scale
        return np.exp(-self._grouped.given(Z, read_times(times)[None], effects)[0])

    def split_plot_table(self) -> pd.DataFrame:
        """F tests of no treatment effect, of a constant hazard, and of no interaction."""
        check_is_fitted(self)
        return pd.DataFrame(
            list(self._tests.values()), index=list(self._tests), columns=FTest._fields
        )

    def _wald(self, contrast: Array, deviation: Array) -> Any:
        return self._split_plot.test(contrast @ self._whitening.matrix * self._scale, deviation)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients by feature. With units, intervals and p-values allow for their number.

        They then come from ``adjusted_se`` and Student's t on ``df`` degrees of freedom.
        """
        table = super().summary(level)
        table = table.drop(columns="exp_coef") if self._fitted.link == "log" else table
        if not len(self._units):
            return table
        matrix, plot = self._scale * self._whitening.matrix, self._split_plot
        se = np.sqrt(np.einsum("ij,jk,ik->i", matrix, plot.covariance, matrix)) + 0 * table["se"]
        df, ratio = np.array([plot.df_of(row) for row in matrix]), self.coef_ / se
        margin = stats.t.ppf((1 + level) / 2, df) * se
        table = table.assign(lower=self.coef_ - margin, upper=self.coef_ + margin, z=ratio)
        return table.assign(p_value=2 * stats.t.sf(np.abs(ratio), df), adjusted_se=se, df=df)
