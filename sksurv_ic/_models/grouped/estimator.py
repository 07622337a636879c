"""Regression for deaths that are counted at fixed times, in tanks, litters or plots.

Each cluster of ``y`` is a *main unit*, such as a tank, which is treated as a whole and has a normal
random effect. `form` states the model, and `fit` estimates it for whitened features. This module
turns the result into the user's features and, under the additive link, the user's unit of time.

Experiments have few units, and maximum likelihood then underestimates the variance between them.
So with units, the summary, the Wald test and the curves' intervals come from the split-plot
analysis in `analysis`. Without units they are those of any regression.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from ..._curves.varying import spans_of_comparison
from ..._data.arguments import read_cluster_effects, read_times
from ..._data.sample import Sample
from ..._inference.leverage import Correction
from ..._inference.result import Result
from ..._inference.summary import SCALES
from ..._typing import Array, Columns, Features, Target
from ..._utils.parameters import check_choice
from ..base.contrasts import Contrasts
from ..base.regression import RegressionEstimator
from ..base.specification import Specification
from .binomials import Binomials
from .fit import GroupedFitter, GroupedResult
from .life_table import LifeTable, grid_edges
from .split_plot import FTest

# What a coefficient is under each link.
_SCALE_BY_LINK = {"cloglog": SCALES["ph"], "log": "hazard difference", "logit": SCALES["po"]}
# A mean event time integrates the curve by the midpoint rule, on this many parts of each interval.
_PARTS_PER_INTERVAL = 4


@dataclass(eq=False, repr=False)
class GroupedTimeSurvival(RegressionEstimator):
    """A binomial model for grouped times, with a random effect of the main unit.

    Let q be the chance of surviving an interval. With
    ``eta = interval + coef @ (x - reference) + unit effect``:

    - "cloglog": ``-log q = exp(eta)``, proportional hazards
    - "log": ``-log q = width * max(eta, 0)``, additive hazards
    - "logit": ``(1 - q) / q = exp(eta)``

    If ``y`` has a ``cluster``, each is a main unit with a normal effect. Predicted curves are then
    those of a new unit, with a constant hazard within each interval, and ``wald_test`` is an F
    test, ``(statistic, df, unit_df, p_value)``. The intervals and p-values in ``summary`` then come
    from its further columns ``adjusted_se`` and ``df``, by Student's t.

    Parameters
    ----------
    grid : array-like, default=None
        The ends of up to 200 intervals. By default the times in ``y``. Visits may fall between
        them. If nobody enters or is censored between them, events are grouped into their
        intervals, except in one that nobody outlives.
    link : {"cloglog", "log", "logit"}, default="cloglog"
        How q depends on the linear predictor, as above.
    time_varying : True, or list of names or positions, default=None
        The features whose effects differ between intervals.
    method : {"likelihood", "least_squares"}, default="likelihood"
        The exact likelihood, or generalised least squares on the link of each share of survivors.
    max_iter : int, default=200
        The most Newton steps in one search. With units, a fit makes several searches.
    tol : float, default=1e-10
        The convergence tolerance. The maximisation stops when the next step is expected to gain
        less than this much log-likelihood per subject.
    random_state : int, RandomState or None, default=None
        Seeds the bootstrap, which resamples whole units.
    keep_data : bool, default=False
        Whether a saved model keeps its training data. Some confidence intervals need them.
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        For ``standard_errors_``. The first three are the curvature of the profile likelihood.
    adjust : bool, default=True
        Whether to make the default corrections, which ``adjustments_`` lists. If False, the fit is
        plain maximum likelihood. Tied times are then exact unless ``y`` says otherwise, and no row
        is changed or left out. A prior is used only if the likelihood has no maximum.
    n_bootstrap : int, default=200
        The number of resamples.
    n_jobs : int, default=None
        Workers for the bootstrap.
    formula : str, optional
        The right-hand side of an R-style formula, such as ``"arm * sex + bs(age, df=4)"``. Columns
        of ``X`` that it does not name are ignored.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The effects on the scale of the link; under "log", hazard differences per unit of time. A
        time-varying effect is averaged over the deaths.
    standard_errors_ : ndarray of shape (n_features,)
        Those of ``coef_``. With few units they are too small; ``summary`` adjusts them.
    covariance_ : ndarray of shape (n_features, n_features)
        The covariance of ``coef_``.
    interval_coef_ : ndarray of shape (n_features, n_intervals)
        The coefficients in each interval.
    grid_ : ndarray of shape (n_intervals,)
        The right ends of the intervals.
    cluster_sd_ : float
        The standard deviation of the units' effects; 0 without clusters.
    cluster_effects_ : Series
        Each unit's posterior mean effect.
    reference_ : ndarray of shape (n_features,)
        The features at which the linear predictor is 0.
    log_likelihood_ : float
        The log-likelihood at the estimate, with the units' effects integrated out.
    aic_, bic_ : float
        Akaike's and the Bayesian information criterion.
    coef_names_ : ndarray
        The coefficients' names. A category has one for each level but the first.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the variation in the linear predictor.
    adjustments_ : list of str
        A sentence for each way in which this fit departed from plain maximum likelihood.
    resolution_ : float
        The step in which exact times were recorded; 0 if they were taken as truly exact.
    rounding_ : {"up", "nearest", "down", None}
        The direction in which exact times were taken to be rounded.
    converged_ : bool
        Whether the maximisation converged.
    n_iter_ : int
        The number of Newton steps; 1 for least squares.
    start_time_ : float
        The earliest entry, or the end of a steep fall before most subjects entered. Predicted
        curves are conditional on reaching it.
    unique_times_ : ndarray
        The distinct positive, finite times in ``y``.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_columns,)
        Their names, if ``X`` was a frame.

    Examples
    --------
    >>> from sksurv_ic import GroupedTimeSurvival
    >>> from sksurv_ic.datasets import make_split_plot
    >>> X, y = make_split_plot(n_units=100, coef=[0.5], unit_sd=0.4, random_state=0)
    >>> round(GroupedTimeSurvival().fit(X, y).cluster_sd_, 1)
    0.4
    """

    grid: ArrayLike | None = None
    link: str = "cloglog"
    time_varying: Columns = None
    method: str = "likelihood"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("link", self.link, ["cloglog", "log", "logit"])
        check_choice("method", self.method, ["likelihood", "least_squares"])

    def _specification(self) -> Specification:
        label = {"link": self.link, "method": self.method, "time_varying": self.time_varying}
        return replace(super()._specification(), label=label)

    # ---------------------------------------------------------------------------------------------
    # Fitting

    def _read_training_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None
    ) -> Sample:
        """Also record the labels of any units, and refuse units with sampling weights."""
        sample = super()._read_training_sample(X, y, sample_weight)
        self._has_units = sample.cluster is not None
        if self._has_units and sample.sampling is not None:
            raise ValueError(
                "A random effect for each cluster does not allow for sampling weights (weight=, or "
                "a sample_weight that is not whole). Pass frequencies as count=, or use "
                "SemiparametricSurvival, whose errors allow for both."
            )
        self._unit_labels = self._labels_of_units(y, sample)
        return sample

    def _labels_of_units(self, y: Target, sample: Sample) -> Array:
        """Return the user's label for each of the sample's units, in the order of their numbers."""
        if sample.cluster is None:
            return np.zeros(0)
        return np.unique(self._read_target(y)["cluster"][sample.row])

    def _fitter(self, sample: Sample) -> GroupedFitter:
        """Return the fitter, and record the grid's size and when any varying effects are known."""
        edges, has_added_interval = grid_edges(sample, self.grid)
        # An interval that was added beyond the user's grid is fitted, but not reported.
        n_intervals = len(edges) - 1
        self._n_reported_intervals = n_intervals - 1 if has_added_interval else n_intervals

        is_varying = self._features.find_time_varying(self.time_varying)
        is_varying_and_estimated = is_varying & ~self._whitening.redundant
        if is_varying_and_estimated.any():
            self._effect_spans = spans_of_comparison(
                sample, is_varying_and_estimated, self._features.coding.source
            )
        return GroupedFitter(
            link=self.link,
            edges=edges,
            varying=self._whitening.directions(is_varying),
            least_squares=self.method == "least_squares",
            stopping=self._stopping,
        )

    def _report_maximum(self, result: Result, sample: Sample) -> None:
        """Also record the unit of the coefficients, which the additive link takes from the data."""
        assert isinstance(result, GroupedResult)
        super()._report_maximum(result, sample)
        form = result.curves.form
        self._coefficient_unit = form.rate if form.link == "log" else 1.0

    def _report(self, result: Result, sample: Sample) -> None:
        """Set the attributes of the intervals and of the units."""
        assert isinstance(result, GroupedResult)
        self._grouped_curves = result.curves
        self._split_plot = result.split_plot
        form = result.curves.form
        params = result.curves.params

        n_intervals = self._n_reported_intervals
        self.grid_ = form.edges[1 : n_intervals + 1]
        self.interval_coef_ = self._coefficient_matrix() @ form.effects(params)[:, :n_intervals]

        self.cluster_sd_ = float(self._coefficient_unit * params[-1])
        # Without clusters the fit has one unit, which is not reported. With them it lacks any last
        # units that are never at risk within the grid, whose effects keep their prior mean of 0.
        n_units = len(self._unit_labels)
        unit_effects = np.pad(result.effects, (0, n_units))[:n_units]
        self.cluster_effects_ = pd.Series(
            self._coefficient_unit * unit_effects, index=self._unit_labels, name="effect"
        )

    def _n_parameters(self, result: Result) -> float:
        assert isinstance(result, GroupedResult)
        n_params = len(result.curves.params)
        # Without units, their standard deviation is no parameter.
        return n_params if self._has_units else n_params - 1

    def _knots(self) -> list[Array]:
        return [self.grid_]

    # ---------------------------------------------------------------------------------------------
    # Predictions

    def predict(self, X: Features) -> Array:
        """Predict a risk score for each row: higher is earlier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            The linear predictor. With time-varying effects it is minus the mean event time,
            capped at the end of the grid.
        """
        Z = self._read_new(X)
        form = self._grouped_curves.form
        if form.varying.size == 0:
            return Z @ self._whitened_coef

        # Of these evenly spaced times in each interval, every second is the middle of a part.
        times = np.linspace(form.edges[:-1], form.edges[1:], 2 * _PARTS_PER_INTERVAL + 1)
        midpoints = times[1::2].reshape(1, -1)
        part_widths = np.tile(form.widths / _PARTS_PER_INTERVAL, _PARTS_PER_INTERVAL)
        return -self._curves.survival(Z, midpoints) @ part_widths

    def predict_cluster_survival(
        self, X: Features, cluster: ArrayLike, times: ArrayLike, *, start: ArrayLike | None = None
    ) -> Array:
        """Predict the survival curves in units that the fit saw.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.
        cluster : label or array-like of shape (n_samples,)
            The unit of all rows, or of each.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            Where to evaluate the curves. The times may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            The chance of no event by each time, at the unit's posterior mean effect.
        """
        rows = self._read_prediction_rows(X, start=start)
        reported_effects = read_cluster_effects(self.cluster_effects_, cluster, len(rows.Z))
        effects = reported_effects / self._coefficient_unit
        row_times = np.atleast_2d(self._read_row_times(times, rows))
        at_times = self._grouped_curves.given(rows.Z, row_times, effects)
        at_starts = self._grouped_curves.given(rows.Z, rows.starts[:, None], effects)
        return np.exp(np.minimum(at_starts - at_times, 0.0))

    def predict_taylor_survival(self, X: Features, times: ArrayLike) -> Array:
        """Predict a new unit's curve by Sadiq's second-order expansion in the unit's effect.

        Under "cloglog" it is ``S * (1 + sd**2 * H * (H - 1) / 2)``, for the curve ``S = exp(-H)``
        of a unit without an effect. It holds for a small ``cluster_sd_``, and is cut to [0, 1].
        :meth:`predict_survival_function` is exact.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.
        times : array-like of shape (n_times,)
            Where to evaluate the curves.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            The chance of no event by each time, from the first entry.
        """
        Z = self._read_new(X)
        return self._grouped_curves.taylor_survival(Z, read_times(times)[None])

    # ---------------------------------------------------------------------------------------------
    # Tables, tests and intervals

    def binomial_table(
        self, X: Features, y: Target, sample_weight: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Tabulate each unit's share of survivors in each interval, with its binomial variance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.
        y : structured array or frame of shape (n_samples,)
            The target, as for :meth:`fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' frequencies.

        Returns
        -------
        DataFrame
            Indexed by any ``cluster`` and the features, with a row for each interval: its end
            ``time``, ``at_risk``, ``deaths``, the share ``survival`` and its ``variance``. ``link``
            is the link of that share, with half a subject added to each side. ``link_variance`` is
            by the delta method, at the mean of all units with these features.
        """
        check_is_fitted(self)
        sample = self._read_sample(X, y, sample_weight, reset=False)
        if sample.sampling is not None:
            raise ValueError("Counts with sampling weights are not binomial.")
        form = self._grouped_curves.form
        table = LifeTable.of(sample, form.edges)
        frame = Binomials(table, replace(form, softness=0.0)).frame(self._coefficient_unit)

        index_levels = dict(zip(self.coef_names_, table.X.T, strict=True))
        if sample.cluster is not None:
            unit_of_cell = self._labels_of_units(y, sample)[table.unit]
            index_levels = {"cluster": unit_of_cell} | index_levels
        if not index_levels:
            return frame
        index = [pd.Index(values, name=name) for name, values in index_levels.items()]
        return frame.set_index(index)

    def split_plot_table(self) -> pd.DataFrame:
        """Test for no treatment effect, for a constant hazard, and for no interaction.

        Returns
        -------
        DataFrame
            The rows "treatment", "interval" and "interaction", where the design has them. The
            columns are the F ``statistic``, its degrees of freedom ``df`` and ``unit_df`` (inf
            for a comparison within units), and ``p_value``.
        """
        check_is_fitted(self)
        tests = self._split_plot.table
        return pd.DataFrame(list(tests.values()), index=list(tests), columns=FTest._fields)

    def _prepare_small_sample_correction(self, sample: Sample) -> None:
        """Skip the sandwich's correction for few clusters if the model has an effect for each.

        A single unit is then no error either.
        """
        if sample.cluster is None:
            super()._prepare_small_sample_correction(sample)

    def _curve_correction(self, X: Array, stratum: Array | None) -> Correction | None:
        """With units, ask for Student's t on their degrees of freedom.

        The split-plot analysis has already corrected the curves' errors, so their factor is 1.
        """
        if not self._has_units:
            return super()._curve_correction(X, stratum)
        df = max(self._split_plot.unit_df, 1)
        return Correction(factor=np.ones(len(X)), df=np.full(len(X), df))

    def _test_contrast(self, contrast: Array, deviation: Array) -> Any:
        """Return an `FTest` if there are units, and otherwise the usual `ChiSquaredTest`.

        The two are tuples of different lengths, so the base class's type cannot cover both.
        """
        if not self._has_units:
            return super()._test_contrast(contrast, deviation)
        whitened_contrast = contrast @ self._whitening.matrix * self._coefficient_unit
        return self._split_plot.test(whitened_contrast, deviation)

    def _scale(self) -> str:
        return _SCALE_BY_LINK[self._grouped_curves.form.link]

    def _coefficient_table(self, level: float) -> pd.DataFrame:
        """Return the usual table, with intervals and tests that allow for few units if any."""
        table = super()._coefficient_table(level)
        return self._allowing_for_units(table, self._coefficient_matrix(), level)

    def _wald_table(
        self, contrasts: Contrasts, coef: Array, se: Array, level: float
    ) -> pd.DataFrame:
        table = super()._wald_table(contrasts, coef, se, level)
        return self._allowing_for_units(table, contrasts.whitened, level)

    def _allowing_for_units(self, table: pd.DataFrame, matrix: Array, level: float) -> pd.DataFrame:
        """Correct a table for few units. Its rows are `matrix` times the fitter's coefficients."""
        if not self._has_units:
            return table

        coef = table["coef"].to_numpy()
        variances = np.einsum("ij,jk,ik->i", matrix, self._split_plot.covariance, matrix)
        # A coefficient without a standard error gets no adjusted one either.
        adjusted_se = np.where(np.isfinite(table["se"]), np.sqrt(variances), np.nan)
        df = np.array([self._split_plot.df_of(contrast) for contrast in matrix])
        t_statistic = coef / adjusted_se
        margin = stats.t.ppf((1 + level) / 2, df) * adjusted_se
        return table.assign(
            lower=coef - margin,
            upper=coef + margin,
            z=t_statistic,
            p_value=2 * stats.t.sf(np.abs(t_statistic), df),
            adjusted_se=adjusted_se,
            df=df,
        )
