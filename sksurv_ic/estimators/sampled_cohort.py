"""Cox models for competing risks, where costly covariates were measured on part of a cohort."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._typing import Array
from ..exceptions import first_few, refuse_rows
from ..features import Whitening
from ..fitting.cohort import CohortRecipe, CohortResult
from ..fitting.designs import CaseCohort, Design, NestedCaseControl
from ..fitting.strata import Levels, Strata, Tree
from ..inference.cohort import IncidenceIntervals
from ..likelihoods.cohort import is_measured
from ..target import Sample
from ..target.rules import USUAL_FIELDS, require_exact_times
from ._categories import Categories
from ._coefficients import CoefficientEstimator, coefficient_table, covariance_from
from ._inputs import check_choice, check_level, feature_names, is_whole, read_columns, read_times

MAX_CAUSES = 20


class SampledCohortSurvival(CoefficientEstimator):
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
        How the non-cases were drawn. Needed for "weighted".
    n_controls : int, optional
        Controls per case of any cause. Needed for "weighted" with "nested_case_control".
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
    coef_names_ : ndarray of shape (n_coefficients,)
    covariance_ : ndarray
        Of ``coef_.ravel()``.
    n_strata_ : int
    log_likelihood_ : float
    converged_ : bool
    n_iter_ : int
    start_time_ : float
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

    def __init__(
        self,
        strata: Any = "auto",
        method: str = "npmle",
        design: str | None = None,
        n_controls: int | None = None,
        *,
        variance: str | None = "auto",
        n_bootstrap: int = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.strata = strata
        self.method = method
        self.design = design
        self.n_controls = n_controls
        self.variance = variance
        self.n_bootstrap = n_bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("method", self.method, ["npmle", "weighted"])
        self._design()

    def _design(self) -> Design | None:
        name = self.design.replace("-", "_") if isinstance(self.design, str) else self.design
        check_choice("design", name, ["case_cohort", "nested_case_control", None])
        if self.method == "npmle":
            return None
        if name is None:
            raise ValueError("Weighting needs design='case_cohort' or 'nested_case_control'.")
        if self.variance == "bootstrap":
            raise ValueError("Resampled rows do not follow the design. Use variance='auto'.")
        if name == "case_cohort":
            return CaseCohort()
        if self.n_controls is None or not is_whole(self.n_controls) or self.n_controls < 1:
            raise ValueError(f"This design needs n_controls of 1 or more; got {self.n_controls!r}.")
        return NestedCaseControl(self.n_controls)

    def _read_target(self, y: Any) -> Array:
        return require_exact_times(super()._read_target(y))

    def _read_sample(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Sample:
        sample = super()._read_sample(X, y, sample_weight, reset)
        cause = sample.event.astype(int) if sample.cause is None else sample.cause
        return replace(sample, left=np.where(sample.event, sample.right, sample.left), cause=cause)

    def _read_matrix(self, X: Any, reset: bool) -> Array:
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = [X.iloc[:, j] if hasattr(X, "iloc") else X[:, j] for j in range(X.shape[1])]
        else:
            X = validate_data(
                self,
                X,
                reset=reset,
                accept_sparse="csr",
                dtype=float,
                ensure_all_finite="allow-nan",
            )
            columns = list((X.toarray() if sparse.issparse(X) else X).T)
        if reset:
            self._categories = Categories.fit(list(feature_names(self)), columns)
            self.coef_names_ = np.array(self._categories.encoded_names, dtype=object)
        matrix = self._categories.encode(columns)
        refuse_rows(np.isinf(matrix).sum(axis=1) > 0, "X holds inf")
        missing = np.isnan(matrix)
        if reset:
            if missing.all(axis=0).any():
                raise ValueError(
                    f"Never measured: {first_few(self.coef_names_[missing.all(axis=0)])}."
                )
            self._expensive = missing.any(axis=0)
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
        for columns, rows in [(known, measured if self._design() else sample), (own, measured)]:
            part = Whitening.fit(rows.X[:, columns], rows.weight)
            centre[columns], spread[columns] = part.centre, part.spread
            matrices.append(np.eye(d)[:, columns] @ part.matrix)
        matrix, self._n_known = np.hstack(matrices), matrices[0].shape[1]
        self._strata = self._fit_strata(sample, measured, (measured.X - centre) @ matrices[1])
        return Whitening(centre, matrix, np.count_nonzero(matrix, axis=1) == 0, spread)

    def _fit_strata(self, sample: Sample, measured: Sample, expensive: Array) -> Strata:
        known = sample.X[:, ~self._expensive]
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
                measured.X[donors][:, ~self._expensive], expensive[donors], measured.weight[donors]
            )
        chosen = np.isin(
            self._categories.source,
            read_columns(self, self.strata, "strata", self._categories.names),
        )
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
        return np.column_stack([Z, self._strata(X[:, ~self._expensive])])

    def _recipe(self, sample: Sample) -> CohortRecipe:
        self.causes_ = np.unique(np.asarray(sample.cause)[sample.event])
        if len(self.causes_) > MAX_CAUSES:
            raise ValueError(f"y has {len(self.causes_)} causes; the most is {MAX_CAUSES}.")
        return CohortRecipe(self._n_known, None if is_measured(sample.X).all() else self._design())

    def _report_coefficients(self, coef: Array, root: Array) -> None:
        matrix = np.kron(np.eye(len(self.causes_)), self._whitening.matrix)
        self.covariance_, errors = covariance_from(matrix @ root)
        self.coef_, self.standard_errors_ = (
            v.reshape(len(self.causes_), -1) for v in (matrix @ coef, errors)
        )

    def _report(self, result: CohortResult, sample: Sample) -> None:
        self._cohort = result.curves
        self.n_strata_ = len(np.unique(self._cohort.support.stratum))

    def _row_scores(self, sample: Sample) -> Array:
        return self._cohort.row_log_likelihood(sample)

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
        return self._cohort.incidence(Z, read_times(times)[None])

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
        return self._intervals.incidence_bounds(Z, read_times(times), level, band)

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
