"""The estimator for case-cohort and nested case-control studies, with competing risks.

It fits a Cox model for each cause, when the *expensive* covariates were measured on only part of
the cohort and the *known* ones on everyone. This module reads the user's data: it tells the two
kinds of columns apart by their NaN, lays them out as `covariates.py` describes, and checks any
sampling design against the sample. The model itself is in `likelihood.py`.
"""

from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from ..._curves.conditional import ConditionalCurves
from ..._data.arguments import MAX_CAUSES
from ..._data.sample import Sample
from ..._design.whitening import Whitening
from ..._inference.bounds import widened
from ..._inference.result import Result
from ..._typing import Array, Columns, Features, Target
from ..._utils.parameters import check_choice, check_number, is_whole
from ...exceptions import first_few, refuse_rows
from ...target.rules import USUAL_FIELDS, require_exact_times
from ..base.contrasts import LinearPredictor, LinearPredictors
from ..base.prediction_rows import PredictionRows
from ..base.regression import RegressionEstimator
from ..base.specification import Specification
from .covariates import is_measured
from .curves import CohortCurves
from .designs import CaseCohort, Design, NestedCaseControl
from .fit import CohortFitter
from .intervals import IncidenceIntervals
from .score import row_log_likelihood
from .strata import LevelStrata, TreeStrata


@dataclass(eq=False, repr=False)
class SampledCohortSurvival(RegressionEstimator):
    """Cause-specific Cox models for case-cohort and nested case-control studies.

    Pass the whole cohort, with NaN where the expensive covariates were not measured. Columns
    without NaN count as known for everyone. A row has all of the expensive covariates or none.
    Frames may hold categories, which get a coefficient for each level but the first.

    Times are exact or right-censored, with or without entry times. Predictions for a row with NaN
    average over the fitted distribution of the expensive covariates in its stratum. ``summary``
    has a row per cause and feature.

    Parameters
    ----------
    strata : "auto", None, or list of names or positions, default="auto"
        Within a stratum, the expensive covariates are taken to be independent of the known ones.
        "auto" cuts the known columns as finely as the measured rows allow. A list takes the levels
        of those columns, and None has one stratum.
    method : {"npmle", "weighted"}, default="npmle"
        The NPMLE uses every row and needs no design. It assumes that, within a stratum, censoring
        and entry do not depend on the expensive covariates. "weighted" is the partial likelihood
        of the measured rows, with inverse sampling probabilities as weights.
    design : {"case_cohort", "nested_case_control"}, default=None
        How the non-cases were drawn. Needed for "weighted", which refuses a sample that plainly
        does not fit it.
    n_controls : int, default=None
        Controls per case of any cause. Needed for "weighted" with "nested_case_control".
    max_iter : int, default=200
        The maximum number of Newton steps in one maximisation.
    tol : float, default=1e-10
        The convergence tolerance. The maximisation stops when the next step is expected to gain
        less than this much log-likelihood per subject.
    random_state : int, RandomState or None, default=None
        Seeds the bootstrap.
    keep_data : bool, default=False
        Whether a saved model holds its training rows, which some intervals and the predictions
        for unmeasured rows need.
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        The first three are the curvature of the profile likelihood; "weighted" adds the variance
        of the sampling. None skips the work. Clusters or sampling weights make them robust.
    adjust : bool, default=True
        Whether to make the default corrections, which ``adjustments_`` lists. If False, the fit is
        plain maximum likelihood. Tied times are then exact unless ``y`` says otherwise, and no row
        is changed or left out. A prior is used only if the likelihood has no maximum.
    n_bootstrap : int, default=200
        The number of resamples for ``variance="bootstrap"``.
    n_jobs : int, default=None
        Workers for the bootstrap.
    formula : str, optional
        The right-hand side of an R-style formula, such as ``"arm * sex + bs(age, df=4)"``. Columns
        of ``X`` that it does not name are ignored.
    ties : {"auto", "breslow"}, default="auto"
        "auto" takes rounded times as the stretches that they stand for. "breslow" is the paper's
        form, which shrinks the coefficients if many events share a time.
    matching : dict, default=None
        For "weighted": from each column on which controls were matched to its caliper, 0 for
        exact. Under "case_cohort", the columns that the subcohort was stratified on, each with 0.

    Attributes
    ----------
    causes_ : ndarray of shape (n_causes,)
        The causes that have events.
    coef_ : ndarray of shape (n_causes, n_coefficients)
        Log cause-specific hazard ratios.
    standard_errors_ : ndarray of shape (n_causes, n_coefficients)
        Their standard errors; NaN where none was estimated.
    covariance_ : ndarray of shape (n_causes * n_coefficients, n_causes * n_coefficients)
        The covariance of ``coef_.ravel()``.
    reference_ : ndarray of shape (n_coefficients,)
        The means at which the features are centred.
    n_strata_ : int
        The number of strata.
    log_likelihood_ : float
        The log-likelihood at the estimates; for "weighted", the weighted one of the measured rows.
    coef_names_ : ndarray of shape (n_coefficients,)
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
        The number of Newton steps.
    start_time_ : float
        The earliest entry, or the end of a steep fall before most subjects entered. Predicted
        curves are conditional on reaching it.
    unique_times_ : ndarray of shape (n_times,)
        The distinct training times, at which curves are given by default.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_columns,)
        Their names, if ``X`` was a frame whose column names are all strings.

    Examples
    --------
    >>> from sksurv_ic import SampledCohortSurvival
    >>> from sksurv_ic.datasets import load_wilms_tumour
    >>> X, y = load_wilms_tumour(case_cohort=True)
    >>> SampledCohortSurvival().fit(X, y).coef_.round(2)
    array([[1.52, 0.73, 0.77, 1.19]])
    """

    _fields = (*USUAL_FIELDS, "cause")

    strata: Columns = "auto"
    method: str = "npmle"
    design: str | None = None
    n_controls: int | None = None
    _: KW_ONLY
    ties: str = "auto"
    matching: Mapping[Hashable, float] | None = None

    # ---------------------------------------------------------------------------------------------
    # The parameters

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("method", self.method, ["npmle", "weighted"])
        check_choice("ties", self.ties, ["auto", "breslow"])
        check_choice("design", self._design_name(), ["case_cohort", "nested_case_control", None])
        self._check_matching(self.matching)
        if self.method == "weighted":
            self._check_weighting()

    def _check_matching(self, matching: object) -> None:
        """Require None, or a mapping to calipers that suit the design."""
        if matching is None:
            return
        if not isinstance(matching, Mapping):
            raise ValueError(f"matching must map columns to calipers; got {matching!r}.")
        # A subcohort can be stratified on a column, but not matched within a distance.
        max_caliper = 0 if self._design_name() == "case_cohort" else np.inf
        for column, caliper in matching.items():
            check_number(f"matching's caliper for {column!r}", caliper, 0, max_caliper)

    def _check_weighting(self) -> None:
        """Require what ``method="weighted"`` needs of the other parameters."""
        if self.design is None:
            raise ValueError("Weighting needs design='case_cohort' or 'nested_case_control'.")
        if self.variance == "bootstrap":
            raise ValueError("Resampled rows do not follow the design. Use variance='auto'.")
        has_controls = is_whole(self.n_controls) and self.n_controls >= 1
        if self._design_name() == "nested_case_control" and not has_controls:
            raise ValueError(f"This design needs n_controls of 1 or more; got {self.n_controls!r}.")

    def _design_name(self) -> str | None:
        """Return the parameter `design`, in which hyphens may stand for underscores."""
        return self.design.replace("-", "_") if isinstance(self.design, str) else self.design

    def _specification(self) -> Specification:
        # Our `strata` are those of the covariates' distribution, so they get no baselines.
        label: dict[str, object] = {"method": self.method, "strata": self.strata}
        return replace(super()._specification(), has_steps=True, label=label)

    # ---------------------------------------------------------------------------------------------
    # Reading X and y

    def _read_target(self, y: Target) -> Array:
        return require_exact_times(super()._read_target(y))

    def _read_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None, reset: bool
    ) -> Sample:
        """Return the rows, each with a cause. For the fit, every event lies at a single time.

        That time is the end of a rounded time's interval. New rows keep such intervals, by whose
        probability they are scored.
        """
        sample = super()._read_sample(X, y, sample_weight, reset)
        if reset:
            self.causes_ = sample.observed_causes()
            if len(self.causes_) > MAX_CAUSES:
                raise ValueError(f"y has {len(self.causes_)} causes; the most is {MAX_CAUSES}.")
        at_one_time = sample.event if reset else sample.event & sample.pointlike
        return sample.between(at_one_time, sample.right, sample.right).coded_by(self.causes_)

    def _read_matrix(self, X: Features, reset: bool, weights: Array | None) -> Array:
        """Return the coded columns. Those with any NaN in training are the expensive ones."""
        matrix = super()._read_matrix(X, reset, weights)
        is_missing = np.isnan(matrix)
        if reset:
            is_never_measured = is_missing.all(axis=0)
            if is_never_measured.any():
                names = first_few(self.coef_names_[is_never_measured])
                raise ValueError(f"Never measured: {names}.")
            self._is_expensive: Array = is_missing.sum(axis=0) > 0
        is_partly_measured = is_missing.any(axis=1) & (is_missing != self._is_expensive).any(axis=1)
        rule = f"A row may lack all of {list(self.coef_names_[self._is_expensive])} or nothing."
        refuse_rows(is_partly_measured, "X is partly measured", f"{rule} Impute the stray values.")
        return matrix

    def _whiten(self, sample: Sample) -> Whitening:
        """Whiten the known columns and then the expensive ones, and learn the strata.

        The two kinds are whitened separately, so that an unmeasured row keeps its known columns.
        """
        n_columns = sample.X.shape[1]
        if n_columns == 0:  # then `_read_matrix` was not called
            self._is_expensive = np.zeros(0, dtype=bool)
        measured = sample.take(is_measured(sample.X))
        if not measured.event.any():
            raise ValueError("No case has its expensive covariates measured.")

        known = np.flatnonzero(~self._is_expensive)
        expensive = np.flatnonzero(self._is_expensive)
        # Leave out any expensive column that the columns before it determine.
        joint = Whitening.fit(measured.X[:, [*known, *expensive]], measured.weight)
        expensive = expensive[~joint.redundant[len(known) :]]

        fitted_rows = measured if self.method == "weighted" else sample
        centre = np.zeros(n_columns)
        spread = np.zeros(n_columns)
        blocks = []
        for columns, rows in [(known, fitted_rows), (expensive, measured)]:
            whitening = Whitening.fit(rows.X[:, columns], rows.weight)
            centre[columns] = whitening.centre
            spread[columns] = whitening.spread
            blocks.append(np.eye(n_columns)[:, columns] @ whitening.matrix)
        known_block, expensive_block = blocks

        self._n_known = known_block.shape[1]
        whitened_expensive = (measured.X - centre) @ expensive_block
        self._covariate_strata = self._fit_strata(sample, measured, whitened_expensive)

        matrix = np.hstack(blocks)
        is_redundant = np.count_nonzero(matrix, axis=1) == 0
        return Whitening(centre, matrix, is_redundant, spread)

    def _transform(self, X: Array) -> Array:
        """Return the whitened known and expensive columns, followed by the stratum."""
        Z = self._whitening.transform(np.nan_to_num(X))
        Z[~is_measured(X), self._n_known :] = np.nan
        return np.column_stack([Z, self._covariate_strata(self._stratifying_columns(X))])

    # ---------------------------------------------------------------------------------------------
    # The strata of the expensive covariates' distribution

    def _stratifying_columns(self, X: Array) -> Array:
        """Return the known columns, and indicators of their reference levels.

        With those indicators, no level of a category is special when the strata are cut.
        """
        is_known = ~self._is_expensive
        references = self._features.coding.reference_indicators(X, is_known)
        return np.hstack([X[:, is_known], references])

    def _fit_strata(
        self, cohort: Sample, measured: Sample, expensive: Array
    ) -> LevelStrata | TreeStrata:
        """Return the strata. `expensive` holds the `measured` rows' whitened expensive columns."""
        known = self._stratifying_columns(cohort.X)
        if self.strata is None or not (known.size and expensive.size):
            return TreeStrata(cuts={})
        if isinstance(self.strata, str) and self.strata == "auto":
            return self._fit_automatic_strata(cohort, measured, expensive)

        chosen_columns = self._features.find_columns(self.strata, "strata")
        is_chosen = np.isin(np.arange(len(self._is_expensive)), chosen_columns)
        if (is_chosen & self._is_expensive).any():
            raise ValueError("strata must be columns that are known for everyone.")
        is_known = ~self._is_expensive
        strata = LevelStrata(measured.X[:, is_known], np.flatnonzero(is_chosen[is_known]))
        is_unseen = np.bincount(cohort.row, strata(known) < 0) > 0
        advice = "Merge it with another, or use strata='auto'."
        refuse_rows(is_unseen, "A stratum has no measured row", advice)
        return strata

    def _fit_automatic_strata(
        self, cohort: Sample, measured: Sample, expensive: Array
    ) -> TreeStrata:
        """Grow the strata on the donors, the measured rows that stand for the unmeasured ones."""
        # The donors are the non-cases, unless the unmeasured rows are mostly cases themselves.
        n_unmeasured_cases = cohort.weight @ cohort.event - measured.weight @ measured.event
        n_unmeasured = cohort.weight.sum() - measured.weight.sum()
        is_donor = ~measured.event
        if n_unmeasured_cases > n_unmeasured / 2:
            is_donor = np.ones(len(measured), dtype=bool)
        if not is_donor.any():
            return TreeStrata(cuts={})
        donors = measured.take(is_donor)
        known = self._stratifying_columns(donors.X)
        return TreeStrata.fit(known, expensive[is_donor], donors.weight)

    # ---------------------------------------------------------------------------------------------
    # The fitter and the sampling design

    def _fitter(self, sample: Sample) -> CohortFitter:
        return CohortFitter(
            n_known=self._n_known,
            design=self._weighting_design(sample),
            cells=self.ties == "auto" and bool(sample.rounded.any()),
            stopping=self._stopping,
        )

    def _weighting_design(self, cohort: Sample) -> Design | None:
        """Return the design that weights the measured rows, or None if the fit needs no weights."""
        calipers = self._calipers()
        measured = is_measured(cohort.X)
        if measured.all():
            self._refuse_sample_without_cohort(cohort)
            return None
        if self.method == "npmle":
            return None

        is_unmeasured_case = np.bincount(cohort.row, cohort.event & ~measured) > 0
        advice = "Weighting needs every case. Use method='npmle'."
        refuse_rows(is_unmeasured_case, "A case is unmeasured", advice)
        if not (measured & ~cohort.event).any():
            raise ValueError("Weighting needs measured non-cases, and there are none.")

        design: Design
        if self._design_name() == "nested_case_control":
            assert self.n_controls is not None
            design = NestedCaseControl(cohort, calipers, self.n_controls)
        else:
            design = CaseCohort(cohort, calipers)

        known_columns = {
            repr(self.coef_names_[column]): cohort.X[:, column]
            for column in np.flatnonzero(~self._is_expensive)
        }
        if misfit := design.describe_misfit(known_columns):
            raise ValueError(
                f"The sample does not fit design={self.design!r}: the measured non-cases {misfit}. "
                "If they were matched or stratified, pass matching=; check design and n_controls; "
                "or use method='npmle', which needs no design."
            )
        return design

    def _refuse_sample_without_cohort(self, sample: Sample) -> None:
        """Refuse fully measured rows under a design, since they may be only the sampled ones."""
        if self.design is None:
            return
        if self._design_name() == "nested_case_control" and self.n_controls:
            n_cases = sample.weight @ sample.event
            n_non_cases = sample.weight @ ~sample.event
            if n_non_cases > self.n_controls * n_cases:  # more than the design could have drawn
                return
        raise ValueError(
            f"design={self.design!r} is declared, but every row is measured. The sampled "
            "rows alone would overstate the risks: pass the whole cohort, with NaN where "
            "a covariate was not measured. If this is the whole cohort, leave design out."
        )

    def _calipers(self) -> Array:
        """Return the caliper of each coded column, or NaN for one that was not matched on."""
        calipers = np.full(len(self._is_expensive), np.nan)
        for name, caliper in (self.matching or {}).items():
            columns = self._features.find_columns(name, "matching")
            if self._is_expensive[columns].any():
                raise ValueError(
                    f"matching needs columns that are known for everyone, not {name!r}."
                )
            coding = self._features.coding
            if caliper and coding.levels[coding.source[columns[0]]]:
                raise ValueError(
                    f"matching on the category {name!r} must be exact, with caliper 0."
                )
            calipers[columns] = caliper
        return calipers

    # ---------------------------------------------------------------------------------------------
    # Results

    def _coefficient_matrix(self) -> Array:
        return np.kron(np.eye(len(self.causes_)), self._whitening.matrix)

    def _linear_predictors(self) -> LinearPredictors:
        all_columns = np.arange(len(self.coef_names_))
        matrices = np.split(self._coefficient_matrix(), len(self.causes_))
        parts = [LinearPredictor(matrix, all_columns) for matrix in matrices]
        return LinearPredictors(parts, pd.Index(self.causes_, name="cause"))

    def _report_coefficients(self, coef: Array, root: Array) -> None:
        """Set ``coef_`` and its errors, with a row for each cause."""
        n_causes = len(self.causes_)
        matrix = self._coefficient_matrix()
        self.covariance_, standard_errors = self._covariance(matrix @ root)
        self.coef_ = (matrix @ coef).reshape(n_causes, -1)
        self.standard_errors_ = standard_errors.reshape(self.coef_.shape)

    def _report(self, result: Result, sample: Sample) -> None:
        assert isinstance(result.curves, CohortCurves)
        self.n_strata_ = len(np.unique(result.curves.support.stratum))

    def _coefficient_table(self, level: float) -> pd.DataFrame:
        tables = [
            self._table_of(coef, standard_errors, level)
            for coef, standard_errors in zip(self.coef_, self.standard_errors_, strict=True)
        ]
        return pd.concat(tables, keys=self.causes_, names=["cause"])

    def _curves_without_rows(self) -> ConditionalCurves:
        return replace(self._curves, curves=_cohort_curves(self._curves).without_rows())

    def _row_scores(self, curves: ConditionalCurves, sample: Sample) -> Array:
        return row_log_likelihood(_cohort_curves(curves), sample)

    def _residuals(self, X: Features, y: Target, kind: str) -> Array:
        """Return residuals that stay finite where a subject outlived its predicted curve.

        A high risk can take the product limit to zero. Such a row gets Cox's cumulative hazard
        instead, which is the plain sum of its jumps.
        """
        with np.errstate(all="ignore"):
            residuals = super()._residuals(X, y, kind)
        is_finite = np.isfinite(residuals)
        if is_finite.all():
            return residuals
        summed_jumps = replace(_cohort_curves(self._curves), repeats=np.inf)
        cox_model = copy(self)
        cox_model._curves = replace(self._curves, curves=summed_jumps)
        cox_residuals = RegressionEstimator._residuals(cox_model, X, y, kind)
        return np.where(is_finite, residuals, cox_residuals)

    # ---------------------------------------------------------------------------------------------
    # Predictions

    def predict(self, X: Features) -> Array:
        """Compute a risk score: minus the mean time to any event, capped at the last time.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The features, with NaN where the expensive ones were not measured.

        Returns
        -------
        risk : ndarray of shape (n_samples,)
            Higher is earlier.
        """
        return self._minus_mean_time(X)

    def _incidences(self, curves: ConditionalCurves, Z: Array, times: Array) -> Array:
        """Return the incidences (rows, causes, times) of transformed rows under these curves."""
        return _cohort_curves(curves).incidence(Z, times[None])

    def predict_cumulative_incidence(
        self, X: Features, times: ArrayLike, *, start: ArrayLike | None = None
    ) -> Array:
        """Predict the chance of each cause by each time, given no event by ``start``.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The features, with NaN where the expensive ones were not measured.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times at which to evaluate the curves. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those who are free of any event at this time. By default ``start_time_``.

        Returns
        -------
        incidence : ndarray of shape (n_samples, n_causes, n_times)
            In the order of ``causes_``. With the survival, the causes sum to 1.
        """
        rows = self._read_prediction_rows(X, start=start)
        row_times = np.atleast_2d(self._read_row_times(times, rows))
        return _cohort_curves(self._curves).incidence_since(rows.Z, rows.starts[:, None], row_times)

    def predict_cumulative_incidence_interval(
        self,
        X: Features,
        times: ArrayLike,
        *,
        start: ArrayLike | None = None,
        level: float = 0.95,
        band: bool = False,
    ) -> tuple[Array, Array]:
        """Compute confidence bounds on the cumulative incidence.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The features, with NaN where the expensive ones were not measured.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times at which to evaluate the curves. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those who are free of any event at this time. By default ``start_time_``.
        level : float, default=0.95
            The confidence level.
        band : bool, default=False
            Whether the bounds hold at all ``times`` of one row and cause together, and not only at
            each time alone.

        Returns
        -------
        lower : ndarray of shape (n_samples, n_causes, n_times)
            The lower bounds.
        upper : ndarray of shape (n_samples, n_causes, n_times)
            The upper bounds.
        """
        rows = self._read_prediction_rows(X, start=start)
        from_start = partial(self._incidence_bounds, level=level, band=band)
        bounds = rows.by_start(from_start, self._read_row_times(times, rows))
        return bounds[:, 0], bounds[:, 1]

    def _incidence_bounds(
        self, rows: PredictionRows, start: float, times: Array, *, level: float, band: bool
    ) -> Array:
        """Return both bounds for rows with one start, of shape (rows, 2, causes, times)."""
        intervals = self._intervals_at(level)
        assert isinstance(intervals, IncidenceIntervals)
        bounds = intervals.incidence_bounds(rows.Z, times, level, band=band, landmark=start)

        # Few clusters or heavy weights call for wider bounds.
        correction = self._curve_correction(*rows.coded)
        if correction is not None and times.size:
            estimate = intervals.fitted.incidence_since(rows.Z, np.array([[start]]), times[None])
            stretch = correction.critical_value_ratio(level, len(times) if band else 1)
            bounds = widened(estimate, bounds, stretch)
        return np.stack(bounds, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _cohort_curves(conditional: ConditionalCurves) -> CohortCurves:
    """Return the cause-specific curves inside this estimator's conditional ones."""
    assert isinstance(conditional.curves, CohortCurves)
    return conditional.curves
