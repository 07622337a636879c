"""Cox models for competing risks, where costly covariates were measured on part of a cohort."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._core.coefficients import CoefficientEstimator, coefficient_table, covariance_from
from ..._core.inputs import check_choice, check_level, feature_names, read_columns
from ..._core.sample import Sample
from ..._core.whitening import Whitening
from ..._typing import Array
from ...exceptions import first_few, refuse_rows
from ...target.rules import USUAL_FIELDS, require_exact_times
from .design_parameters import SamplingDesignMixin
from .fit import CohortRecipe, CohortResult
from .intervals import IncidenceIntervals
from .likelihood import is_measured
from .strata import Levels, Strata, Tree

MAX_CAUSES = 20


class SampledCohortSurvival(SamplingDesignMixin, CoefficientEstimator):
    """Cause-specific Cox models for case-cohort and nested case-control studies.

    Pass the whole cohort, with NaN where the expensive covariates were not measured. Columns
    without NaN count as known for everyone. A row has all of the expensive covariates or none.
    Frames may hold categories, which get a coefficient for each level but the first.

    Times are exact or right-censored, with or without entry times. Predictions for a row with NaN
    average over the fitted distribution of the expensive covariates in its stratum.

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
    design : {"case_cohort", "nested_case_control"}, optional
        How the non-cases were drawn. Needed for "weighted", which refuses a sample that plainly
        does not fit it.
    n_controls : int, optional
        Controls per case of any cause. Needed for "weighted" with "nested_case_control".
    ties : {"auto", "breslow"}, default="auto"
        "auto" takes rounded times as the stretches that they stand for. "breslow" is the paper's
        form, which shrinks the coefficients if many events share a time.
    matching : dict, optional
        For "weighted": from each column on which controls were matched to its caliper, 0 for
        exact. Under "case_cohort", the columns that the subcohort was stratified on, each with 0.
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        The first three are the curvature of the profile likelihood; "weighted" adds the variance
        of the sampling. None skips the work. A ``cluster`` field in ``y`` makes them robust.
    n_bootstrap : int, default=200
    n_jobs : int, optional
        Workers for the bootstrap.
    random_state : int, RandomState or None
        Seeds the bootstrap.

    Attributes
    ----------
    causes_ : ndarray of shape (n_causes,)
        The causes that have events.
    coef_, standard_errors_ : ndarray of shape (n_causes, n_coefficients)
        Log cause-specific hazard ratios.
    covariance_ : ndarray
        Of ``coef_.ravel()``.
    n_strata_ : int
    log_likelihood_ : float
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
    >>> from sksurv_ic import SampledCohortSurvival
    >>> from sksurv_ic.datasets import load_wilms_tumour
    >>> X, y = load_wilms_tumour(case_cohort=True)
    >>> SampledCohortSurvival().fit(X, y).coef_.round(2)
    array([[1.52, 0.73, 0.77, 1.19]])
    """

    _fields = (*USUAL_FIELDS, "cause")
    _has_steps = True

    def __init__(
        self,
        strata: Any = "auto",
        method: str = "npmle",
        design: str | None = None,
        n_controls: int | None = None,
        *,
        ties: str = "auto",
        matching: Any = None,
        variance: str | None = "auto",
        n_bootstrap: int = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.strata = strata
        self.method = method
        self.design = design
        self.n_controls = n_controls
        self.ties = ties
        self.matching = matching
        self.variance = variance
        self.n_bootstrap = n_bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("method", self.method, ["npmle", "weighted"])
        check_choice("ties", self.ties, ["auto", "breslow"])
        self._check_design()

    def _read_target(self, y: Any) -> Array:
        return require_exact_times(super()._read_target(y))

    def _read_sample(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Sample:
        sample = super()._read_sample(X, y, sample_weight, reset)
        cause = sample.event.astype(int) if sample.cause is None else sample.cause
        at_one_time = sample.event & (reset | sample.pointlike)
        return replace(sample.between(at_one_time, sample.right, sample.right), cause=cause)

    def _read_matrix(self, X: Any, reset: bool) -> Array:
        matrix = super()._read_matrix(X, reset)
        missing = np.isnan(matrix)
        if reset:
            if missing.all(axis=0).any():
                raise ValueError(
                    f"Never measured: {first_few(self.coef_names_[missing.all(axis=0)])}."
                )
            self._expensive = missing.sum(axis=0) > 0
        refuse_rows(
            missing.any(axis=1) & (missing != self._expensive).any(axis=1),
            "X is partly measured",
            f"A row may lack all of {list(self.coef_names_[self._expensive])} or nothing. "
            "Impute the stray values.",
        )
        return matrix

    def _whiten(self, sample: Sample) -> Whitening:
        """The known columns, then the expensive ones, each on their own; and the strata."""
        d, measured = sample.X.shape[1], sample.take(is_measured(sample.X))
        self._expensive = self._expensive if d else np.zeros(0, dtype=bool)
        if not measured.event.any():
            raise ValueError("No case has its expensive covariates measured.")
        known, expensive = np.flatnonzero(~self._expensive), np.flatnonzero(self._expensive)
        joint = Whitening.fit(measured.X[:, [*known, *expensive]], measured.weight)
        own, centre, spread, matrices = (
            expensive[~joint.redundant[len(known) :]],
            np.zeros(d),
            np.zeros(d),
            [],
        )
        for columns, rows in [
            (known, measured if self.method == "weighted" else sample),
            (own, measured),
        ]:
            part = Whitening.fit(rows.X[:, columns], rows.weight)
            centre[columns], spread[columns] = part.centre, part.spread
            matrices.append(np.eye(d)[:, columns] @ part.matrix)
        matrix, self._n_known = np.hstack(matrices), matrices[0].shape[1]
        self._strata = self._fit_strata(sample, measured, (measured.X - centre) @ matrices[1])
        return Whitening(centre, matrix, np.count_nonzero(matrix, axis=1) == 0, spread)

    def _fit_strata(self, sample: Sample, measured: Sample, expensive: Array) -> Strata:
        known = self._known(sample.X)
        if self.strata is None or not (known.size and expensive.size):
            return Tree({})
        if isinstance(self.strata, str) and self.strata == "auto":
            # Non-cases stand for the unmeasured rows, unless those are mostly cases themselves.
            cases_hidden = sample.weight @ sample.event - measured.weight @ measured.event
            donors = ~measured.event | (
                cases_hidden > (sample.weight.sum() - measured.weight.sum()) / 2
            )
            if not donors.any():
                return Tree({})
            return Tree.fit(
                self._known(measured.X[donors]), expensive[donors], measured.weight[donors]
            )
        chosen = np.isin(np.arange(len(self._expensive)), read_columns(self, self.strata, "strata"))
        if (chosen & self._expensive).any():
            raise ValueError("strata must be columns that are known for everyone.")
        strata = Levels.fit(
            measured.X[:, ~self._expensive], np.flatnonzero(chosen[~self._expensive])
        )
        refuse_rows(
            np.bincount(sample.row, strata(known) < 0) > 0,
            "A stratum has no measured row",
            "Merge it with another, or use strata='auto'.",
        )
        return strata

    def _transform(self, X: Array) -> Array:
        Z = self._whitening.transform(np.nan_to_num(X))
        Z[~is_measured(X), self._n_known :] = np.nan
        return np.column_stack([Z, self._strata(self._known(X))])

    def _known(self, X: Array) -> Array:
        """The known columns, with the reference levels too, so that no level is special."""
        references = self._categories.reference_indicators(X, ~self._expensive)
        return np.hstack([X[:, ~self._expensive], references])

    def _recipe(self, sample: Sample) -> CohortRecipe:
        self.causes_ = np.unique(np.asarray(sample.cause)[sample.event])
        if len(self.causes_) > MAX_CAUSES:
            raise ValueError(f"y has {len(self.causes_)} causes; the most is {MAX_CAUSES}.")
        cells = self.ties == "auto" and bool(sample.rounded.any())
        return CohortRecipe(self._n_known, self._design(sample), cells)

    def _report_coefficients(self, coef: Array, root: Array) -> None:
        matrix = np.kron(np.eye(len(self.causes_)), self._whitening.matrix)
        self.covariance_, errors = covariance_from(matrix @ root)
        self.coef_, self.standard_errors_ = (
            v.reshape(len(self.causes_), -1) for v in (matrix @ coef, errors)
        )

    def _report(self, result: CohortResult, sample: Sample) -> None:
        self._cohort, self.start_time_ = result.curves, result.start
        self.n_strata_ = len(np.unique(self._cohort.support.stratum))

    def _row_scores(self, curves: Any, sample: Sample) -> Array:
        return curves.curves.row_log_likelihood(sample)

    def predict(self, X: Any) -> Array:
        """A risk score per row: minus the mean time to any event, capped at the last time."""
        Z, rows = np.unique(
            np.nan_to_num(self._read_new(X), nan=np.inf), axis=0, return_inverse=True
        )
        means = self._cohort.restricted_mean(
            np.where(np.isinf(Z), np.nan, Z), self.unique_times_[-1]
        )
        return -means[rows.ravel()]

    def predict_cumulative_incidence(self, X: Any, times: Any) -> Array:
        """The chance of each cause by each time, of shape (n_samples, n_causes, n_times)."""
        Z = self._read_new(X)
        return self._cohort.incidence(Z, self._read_times(times)[None])

    def predict_cumulative_incidence_interval(
        self, X: Any, times: Any, *, level: float = 0.95, band: bool = False
    ) -> tuple[Array, Array]:
        """Confidence bounds ``(lower, upper)``, each of shape (n_samples, n_causes, n_times).

        They hold at each time alone or, with ``band``, at all ``times`` of one row and cause.
        """
        Z = self._read_new(X)
        check_level(level)
        if not isinstance(self._intervals, IncidenceIntervals):
            raise ValueError("Intervals need a variance, but the model was fitted with None.")
        return self._intervals.incidence_bounds(Z, self._read_times(times), level, band)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients by cause and feature, with standard errors, intervals and p-values."""
        check_is_fitted(self)
        parts = zip(self.coef_, self.standard_errors_, strict=True)
        tables = [coefficient_table(feature_names(self), *part, level) for part in parts]
        return pd.concat(tables, keys=self.causes_, names=["cause"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
