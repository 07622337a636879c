"""The base of the estimators that have coefficients: their fit, their table and their tests.

Every regression is fitted on *whitened* features, Z = (X - reference) @ matrix, which have unit
variance and no correlation. No result then depends on the units of a feature. If the fitter finds
the coefficients gamma for Z, the user's coefficients are matrix @ gamma.

Covariances are held as *roots*: matrices R of shape (coefficients, any) with covariance R @ R.T.

A subclass writes `_fitter`, and `_describe_baseline` or `_report` for its own results. `_fit` shows
the order in which the steps are taken.
"""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..._baselines.fitters import PenalisableFitter
from ..._baselines.strata.fitter import StratifiedResult
from ..._baselines.strata.small_strata import (
    expected_inflation,
    refuse_biased_coefficients,
    refuse_tiny_strata,
)
from ..._curves.conditional import ConditionalCurves
from ..._curves.strata import curves_and_rows_by_stratum
from ..._data.arguments import count_rows
from ..._data.sample import Sample
from ..._data.strata import within_strata
from ..._design.whitening import Whitening
from ..._inference.bootstrap import bootstrap
from ..._inference.chi_squared import ChiSquaredTest, HotellingTest
from ..._inference.hypothesis_tables import tabulate_tests
from ..._inference.intervals import replicate_deviations
from ..._inference.profile import SAVED_LEVELS, Profile
from ..._inference.profile_variance import profile_root
from ..._inference.proportionality import SingleEventScores, proportionality_test, tested_features
from ..._inference.result import Fitter, ModelResult, Result
from ..._inference.summary import SCALES, Summary, coefficient_table, count_subjects, with_ratios
from ..._likelihood.curves import Curves, View
from ..._likelihood.model import Model
from ..._typing import Array, Columns, Features, Target, TypedRows
from ..._utils.linalg import triangular_root
from ..._utils.parameters import check_whole, is_whole
from ...exceptions import (
    IdentifiabilityWarning,
    OutlierWarning,
    first_few,
    name_rows,
    warn,
)
from .contrasts import (
    Contrasts,
    LinearPredictor,
    LinearPredictors,
    may_need_profile,
    read_compared_rows,
)
from .diagnostics import (
    feature_importances,
    warn_of_collinearity,
    warn_of_overfitting,
    warn_of_separation,
)
from .interval_estimator import IntervalEstimator
from .outliers import Outliers
from .penalty.columns import DenseColumns
from .penalty.strength import PenalisedRegression, path_multiples
from .penalty.working_set import PenalisedFitter
from .specification import PenaltyOption, Specification, single_formula


class SolvedSample(NamedTuple):
    """The rows that were fitted, as given and whitened, with their fitter and its result."""

    sample: Sample
    whitened: Sample
    fitter: Fitter
    result: Result


class PenaltyPath(NamedTuple):
    """Falling ``alphas``, the coefficients with a row for each, and the fitted estimators."""

    alphas: Array
    coefs: pd.DataFrame
    estimators: list[RegressionEstimator]


@dataclass(eq=False, repr=False)
class RegressionEstimator(IntervalEstimator):
    """The base of the estimators that have coefficients."""

    _: KW_ONLY
    n_bootstrap: int = 200
    n_jobs: int | None = None
    formula: str | None = None

    _has_coefficients = True
    # Whether the model has likelihood ratio tests, dfbeta residuals and the proportionality test.
    _has_model_checks: ClassVar[bool] = False
    # Whether the model has the parameters `alpha` and `l1_ratio`. It then writes `_penalisable`.
    _takes_penalty: ClassVar[bool] = False
    # While `penalty_path` runs, the first stage of the fit before this one.
    _warm_start = None
    # Why `proportionality_test` refuses features or effects that change, and what to do instead.
    _proportionality_refusal: ClassVar[str] = (
        "This test takes no episodes, frailty or time_varying. Fit with time_varying=True, "
        "and call constancy_test."
    )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_whole("n_bootstrap", self.n_bootstrap, 2)

    def _specification(self) -> Specification:
        return replace(super()._specification(), formulas=single_formula(self.formula))

    # ---------------------------------------------------------------------------------------------
    # What a subclass writes

    @abstractmethod
    def _fitter(self, sample: Sample) -> Fitter:
        """Return what fits the whitened form of this sample, and of its resamples."""

    def _whiten(self, sample: Sample) -> Whitening:
        """Return the map from the coded features to the columns that are fitted."""
        rows = sample.by_episode()
        return Whitening.fit(within_strata(rows.X, rows), rows.weight)

    def _penalisable(self, sample: Sample) -> tuple[PenalisableFitter, DenseColumns]:
        """Return the fitter to put under a penalty, and what gives it the whitened columns."""
        raise NotImplementedError

    def _view(self) -> View | None:
        """Return what makes the curves that users see from the fitted ones, if they differ."""
        return None

    def _report(self, result: Result, sample: Sample) -> None:
        """Set the model's own results, other than those of `_describe_baseline`.

        The coefficients have been reported by now. The features of `sample` are not whitened.
        """

    def _report_left_out(self, result: Result, rows: Sample) -> None:
        """Warn of anything particular to the model about outliers that the fit left out."""

    def _dispersion(self, result: Result, sample: Sample) -> float:
        """Return the factor by which the coefficients' variance exceeds the inverse information."""
        return 1.0

    def _in_cox_form(self, sample: Sample) -> Array:
        """Return a mask of the rows in Cox's partial likelihood, which small strata do not bias."""
        return np.zeros(len(sample), dtype=bool)

    def _n_parameters(self, result: Result) -> float:
        """Return the number of estimated parameters, for AIC and BIC."""
        assert isinstance(result, ModelResult | StratifiedResult)
        return result.n_parameters

    def _scale(self) -> str:
        """Return what a coefficient is, such as a log hazard ratio."""
        return SCALES[self._spec.effect or "ph"]

    def _effects(self) -> Array:
        """Return a row of coefficients for each linear predictor."""
        return np.atleast_2d(self.coef_)

    def _coefficient_matrix(self) -> Array:
        """Return the matrix that makes the flattened ``coef_`` from the fitter's coefficients."""
        return self._coefficient_unit * self._whitening.matrix

    def _linear_predictors(self) -> LinearPredictors:
        """Return the linear predictors, in the order of `summary`."""
        all_columns = np.arange(len(self.coef_names_))
        return LinearPredictors([LinearPredictor(self._coefficient_matrix(), all_columns)])

    # ---------------------------------------------------------------------------------------------
    # Fitting

    def _start_fit(self) -> None:
        super()._start_fit()
        # The unit of the fitter's coefficients. An additive model measures them in typical hazards.
        self._coefficient_unit = 1.0
        # The profile likelihood, if some Wald interval may mislead.
        self._profile: Profile | None = None
        # The first stage of a penalised fit, from which the next fit on a path starts.
        self._first_stage: Model | None = None

    def _read_training_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None
    ) -> Sample:
        sample = super()._read_training_sample(X, y, sample_weight)
        if self._has_mean_function and self._spec.effect == "po" and sample.X.size:
            raise ValueError(
                "model='po' compares the odds of a single event, so it does not suit recurrent "
                "events. Pass model='ph' for ratios of their rates."
            )
        if self._strata and (inflation := self._inflation_by_strata(sample)):
            refuse_tiny_strata(inflation, len(self._strata.labels), self._spec.effect == "aft")
        return sample

    def _fit(self, sample: Sample) -> Curves:
        self._sample_facts = count_subjects(sample)
        sample, whitened, fitter, result = self._solve_beside_outliers(sample)
        self.reference_ = self._whitening.centre

        self._prepare_small_sample_correction(sample)
        self._warn_of_columns(result)
        if self._spec.has_free_coef:
            n_coefficients = int(np.count_nonzero(~self._whitening.redundant))
            remedy = "Pass alpha='cv'" if self._takes_penalty else "Use a model with a penalty"
            warn_of_overfitting(sample, n_coefficients, remedy)

        self._report_maximum(result, sample)
        root = self._estimate_uncertainty(fitter, result, whitened)
        self._report_coefficients(result.coef, root)
        self._report(result, sample)
        self._prepare_contrasts(result.coef, root, sample)
        self._refuse_bias_from_strata(whitened)
        self._report_baselines(result, whitened)
        if not (self._spec.has_steps or self._spec.penalty):  # else no parameters can be counted
            self._report_criteria(self.log_likelihood_, self._n_parameters(result), whitened)
        self.feature_importances_ = feature_importances(
            self._effects(), self._features.coding, self._whitening.spread, sample.by_episode()
        )

        view = self._view()
        curves = ConditionalCurves(result.curves, self.start_time_, self._end_time)
        if view and self._intervals:
            self._intervals = self._intervals.for_view(view, curves)
        return curves.viewed(view).curves

    def _transform(self, X: Array) -> Array:
        return self._whitening.transform(X)

    def _whitened(self, sample: Sample) -> Sample:
        """Return the sample as the fitter takes it."""
        if self._spec.merges_rows:
            sample = sample.compacted()
        return sample.with_features(self._transform(sample.features))

    def _solve(self, sample: Sample) -> SolvedSample:
        """Whiten these rows and fit them. From now on, `_transform` follows this fit."""
        self._whitening = self._whiten(sample)
        fitter = self._fitter(sample)
        whitened = self._whitened(sample)
        return SolvedSample(sample, whitened, fitter, fitter(whitened))

    def _solve_beside_outliers(self, sample: Sample) -> SolvedSample:
        """Fit the sample, without any outlier whose outcome the other rows already make certain."""
        outliers = Outliers.find(sample) if sample.adjust else None
        if outliers is None:
            return self._solve(sample)

        def scores(solved: SolvedSample, rows: Sample) -> Array:
            curves = ConditionalCurves(solved.result.curves, float(sample.entry.min()))
            return self._row_scores(curves.viewed(self._view()), self._transformed(rows))

        without_outliers = self._solve(outliers.others)
        first_scores = partial(scores, without_outliers)
        is_certain, values = outliers.find_certain(first_scores, has_steps=self._spec.has_steps)
        left_out = outliers.rows.take(is_certain)
        self._leave_out(left_out, values[is_certain], without_outliers.result)
        if is_certain.all():
            return without_outliers

        columns = outliers.far_columns(~is_certain)
        least_score = outliers.least_tolerable_score(first_scores, columns, self._whitening.centre)
        solved = self._solve(sample.take(~np.isin(sample.row, left_out.row)))
        if outliers.others.weight @ scores(solved, outliers.others) < least_score:
            warn(
                f"{first_few(self.coef_names_[columns])} lies far out in "
                f"{name_rows(outliers.rows.row[~is_certain])}, against the trend of all other "
                "rows, and that decides the fit. If the value is a code or a slip, correct it; if "
                "not, transform the feature.",
                OutlierWarning,
            )
        return solved

    def _leave_out(self, rows: Sample, scores: Array, result: Result) -> None:
        """Tell the user of outliers that the fit leaves out, and count their log-likelihood."""
        self._report_left_out(result, rows)
        if not len(rows):
            return
        self.adjustments_.append(
            f"The fit leaves out {name_rows(rows.row)}, whose features lie so far "
            "out that the other rows already make the outcome certain."
        )
        if not self._spec.has_steps:
            self._log_likelihood_offset += rows.weight @ (scores + rows.log_resolution)

    def _warn_of_columns(self, result: Result) -> None:
        """Warn of coefficients that the data do not determine."""
        warn_of_collinearity(self.coef_names_, self._whitening)
        warn_of_separation(self.coef_names_, self._whitening, result.separation)

    def _inflation_by_strata(self, sample: Sample) -> float:
        """Return the share by which fitting a baseline per stratum inflates the coefficients."""
        is_estimated = sample.X.size > 0 and self._spec.fixed_coef is None
        if not (self._strata and is_estimated and sample.adjust):
            return 0.0
        return expected_inflation(sample, self._spec.has_steps, self._in_cox_form(sample))

    def _refuse_bias_from_strata(self, sample: Sample) -> None:
        """Refuse a fit in which that inflation is large beside the standard errors."""
        if self._spec.effect != "aft" and (inflation := self._inflation_by_strata(sample)):
            refuse_biased_coefficients(inflation, np.abs(self.coef_ / self.standard_errors_))

    # ---------------------------------------------------------------------------------------------
    # A penalty

    def _penalised(self, sample: Sample, penalty: PenaltyOption) -> PenalisedRegression:
        """Return the penalised fits to this sample, for any strength of the penalty."""
        fitter, columns = self._penalisable(sample)
        return PenalisedRegression(
            fitter=fitter,
            columns=columns,
            units=self._whitening.units,
            l1_ratio=penalty.l1_ratio,
            n_subjects=sample.weight.sum(),
            stratified=self._stratified,
            row_scores=self._row_scores,
        )

    def _penalised_fitter(self, sample: Sample, penalty: PenaltyOption) -> Fitter:
        """Set ``alpha_``, by cross-validation if so asked, and return the fitter under it."""
        regression = self._penalised(sample, penalty)
        if penalty.alpha != "cv":
            self.alpha_ = penalty.alpha
        elif not self._whitening.units.size:  # there is nothing to penalise
            self.alpha_ = 1.0
        else:
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
            self.alpha_scores_ = regression.cross_validate(self._whitened(sample), rng)
            self.alpha_ = float(self.alpha_scores_.idxmax())
        return self._stratified(regression.fitter_at(self.alpha_, start=self._warm_start))

    @available_if(lambda self: self._takes_penalty)
    def penalty_path(
        self,
        X: Features,
        y: Target,
        sample_weight: ArrayLike | None = None,
        *,
        alphas: int | ArrayLike = 20,
        eps: float = 0.05,
    ) -> PenaltyPath:
        """Fit at one ``alpha`` after another, each from the last. The estimator is left as it is.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        y : structured array or frame of shape (n_samples,)
            The times, as in :meth:`fit`.
        sample_weight : array-like of shape (n_samples,), optional
            As in ``fit``.
        alphas : int or array-like, default=20
            The positive values, or how many. They then fall evenly in logs, from just above the
            least that makes every coefficient zero.
        eps : float, default=0.05
            The last of those, as a share of the lasso's first.

        Returns
        -------
        alphas, coefs, estimators : named tuple
            The falling values, a frame with the coefficients at each, and the fitted estimators.
            With several causes or transitions, the frame has a column for each and each feature.
        """
        if isinstance(alphas, int | np.integer) and is_whole(alphas):
            multiples = path_multiples(int(alphas), eps, self.get_params()["l1_ratio"])
            alphas = self._lasso_limit(X, y, sample_weight) * multiples
        falling = np.unique(np.asarray(alphas, dtype=float))[::-1]
        if len(falling) == 0 or not (falling > 0).all():
            raise ValueError(f"alphas must be a number of values, or positive ones; got {falling}.")

        fits: list[RegressionEstimator] = []
        start = None
        for alpha in falling:
            model = clone(self).set_params(alpha=float(alpha))
            model._warm_start = start
            fits.append(model.fit(X, y, sample_weight))
            del model._warm_start
            start = model._first_stage
        index = pd.Index(falling, name="alpha")
        coefs = pd.DataFrame(
            [model.coef_.ravel() for model in fits], index, fits[0]._coefficient_labels()
        )
        return PenaltyPath(falling, coefs, fits)

    def _lasso_limit(self, X: Features, y: Target, sample_weight: ArrayLike | None) -> float:
        """Return about the least alpha at which a lasso on these data keeps no feature."""
        lasso = clone(self).set_params(alpha=1.0, l1_ratio=1.0)
        lasso._start_fit()
        sample = lasso._read_training_sample(X, y, sample_weight)
        lasso._whitening = lasso._whiten(sample)
        return lasso._penalised(sample, lasso._spec.penalty).lasso_limit(lasso._whitened(sample))

    def _coefficient_labels(self) -> pd.Index:
        """Return a label for each entry of the flattened ``coef_``."""
        return pd.Index(self.coef_names_)

    # ---------------------------------------------------------------------------------------------
    # Standard errors

    def _prepare_small_sample_correction(self, sample: Sample) -> None:
        if not self._spec.has_free_coef:
            super()._prepare_small_sample_correction(sample.without_features())
            return
        super()._prepare_small_sample_correction(sample)
        if self._leverage is None:
            return
        self._correction = self._leverage.of_coefficients(np.eye(sample.X.shape[1]))
        has_no_error = np.isnan(self._correction.df) & ~self._whitening.redundant
        if has_no_error.any():
            unit = "subject" if sample.cluster is None else "cluster"
            warn(
                f"One {unit} alone determines the effect of "
                f"{first_few(self.coef_names_[has_no_error])}, so the two cannot be told apart. "
                "There is no standard error.",
                IdentifiabilityWarning,
            )

    def _estimate_uncertainty(self, fitter: Fitter, result: Result, sample: Sample) -> Array:
        """Set the curves' intervals, and return a root of the whitened coefficients' covariance."""
        if self._spec.penalty:
            if isinstance(fitter, PenalisedFitter):  # under strata, each fit starts afresh
                self._first_stage = fitter.start
            return np.zeros((len(result.coef), 0))
        if self.variance is None:
            return np.full((len(result.coef), 1), np.nan)
        if self.variance == "bootstrap":
            return self._bootstrap(fitter, result, sample)

        root, self._intervals = result.uncertainty(sample)
        if self.variance == "profile" and root.any() and (profile := result.profile(sample)):
            root = profile_root(profile, result.coef, root, sample, self.n_jobs)
        dispersion = self._dispersion(result, sample)
        root = np.sqrt(dispersion) * root

        if self.variance != "hessian" and not sample.needs_sandwich and root.any():
            # Under truncation, odds ratios can trade off against the odds outside the data.
            has_a_ridge = self._spec.effect == "po" and sample.truncated
            self._profile = Profile.where_needed(result, root, sample, has_a_ridge, dispersion)
        return root

    def _bootstrap(self, fitter: Fitter, result: Result, sample: Sample) -> Array:
        """Do the same by refitting resamples of the subjects or clusters."""
        seeds = check_random_state(self.random_state).randint(2**31, size=self.n_bootstrap)
        has_cluster_effects = result.has_unit_effects or bool(sample.frailty)
        refit = result.for_resamples(fitter)
        coefs, curves = bootstrap(refit, sample, seeds, self.n_jobs, has_cluster_effects)
        self._intervals = result.resampled_intervals(curves, sample)
        return replicate_deviations(coefs)

    def _report_coefficients(self, coef: Array, root: Array) -> None:
        """Set ``coef_`` and its errors, from the whitened coefficients and their root."""
        matrix = self._coefficient_matrix()
        self._whitened_coef = self._coefficient_unit * coef
        self.coef_: Array = matrix @ coef
        self.covariance_, self.standard_errors_ = self._covariance(matrix @ root)

    def _covariance(self, root: Array) -> tuple[Array, Array]:
        """Return the covariance and the standard errors, with the correction for few clusters.

        `root` has a row for each coded column, or several runs of such rows. The results are NaN
        where a coefficient was not estimated, or where one cluster decides it.
        """
        nan_if_not_estimated = np.where(root.any(axis=1), 0.0, np.nan)
        corrected = np.column_stack([root, nan_if_not_estimated])
        if self._correction:
            corrected = corrected * np.resize(self._correction.factor, len(root))[:, None]
        covariance = corrected @ corrected.T
        return covariance, np.sqrt(np.diag(covariance))

    def _saved_without_rows(self) -> dict[str, object]:
        if self._profile is None:
            return super()._saved_without_rows()
        # The profile remembers its refits, so tables that are made now outlive the rows.
        for level in SAVED_LEVELS:
            self._coefficient_table(level)
        if np.isfinite(self.standard_errors_).any():
            self.wald_test()
        return super()._saved_without_rows() | {"_profile": self._profile.without_rows()}

    # ---------------------------------------------------------------------------------------------
    # The risk score and the table of coefficients

    def predict(self, X: Features) -> Array:
        """Compute a risk score.

        It is the linear predictor from the reference row, negated for "aft", and zero without
        features. Under strata or ``time_varying`` it is minus the mean event time, capped at the
        last training time.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is earlier.
        """
        check_is_fitted(self)
        if self._strata or self._effect_spans is not None:  # then curves can cross
            return self._minus_mean_time(X)
        linear_predictor = self._read_new(X) @ self._whitened_coef
        return -linear_predictor if self._spec.effect == "aft" else linear_predictor

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the coefficients, with standard errors, intervals and p-values.

        They are Wald's or, where the likelihood is far from quadratic, the profile likelihood's.
        The table's ``attrs["profile"]`` then names those rows.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        DataFrame
            A row per coefficient: coef, se, lower, upper, z and p_value; and, unless coef is a
            difference, the ratio exp_coef with exp_lower and exp_upper. Clusters or sampling
            weights add df, the degrees of freedom of Student's t. It prints with its ``attrs``:
            model, scale, level, n_subjects, n_events, the counts by kind of censoring, and the
            sentences of ``adjustments_``. In print, each estimate stands beside its interval, and
            the ratio has its name, such as "hazard ratio". ``to_string()`` shows the frame itself.
        """
        check_is_fitted(self)
        return self._as_summary(self._coefficient_table(level), level)

    def _as_summary(self, table: pd.DataFrame, level: float) -> Summary:
        """Return a table of estimates with its ratios, and with the facts for its heading."""
        scale = self._scale()
        summary = Summary(with_ratios(table) if scale.startswith("log") else table)
        label = self._spec.label
        shown = [f"{name}={value!r}" for name, value in label.items() if value is not None]
        summary.attrs = {
            "profile": [],
            **table.attrs,
            "model": f"{type(self).__name__}({', '.join(shown)})",
            "scale": scale,
            "level": level,
            **self._sample_facts,
            "adjustments": list(self.adjustments_),
        }
        if self._spec.penalty:
            summary.attrs["penalised"] = True
        return summary

    def _coefficient_table(self, level: float) -> pd.DataFrame:
        """Return the rows of `summary`. Several linear predictors have a table each."""
        return self._table_of(self.coef_, self.standard_errors_, level)

    def _table_of(
        self, coef: Array, se: Array, level: float, whitened_columns: Array | None = None
    ) -> pd.DataFrame:
        """Return the table of one linear predictor, with a row for each coded column.

        `whitened_columns` is a mask of the fitter's coefficients that belong to this predictor.
        """
        df = None
        if self._correction:
            df = np.where(np.isfinite(se), self._correction.df, np.nan)
        table = coefficient_table(self.coef_names_, coef, se, level, df)
        if self._profile is None:
            return table
        matrix = self._coefficient_unit * self._whitening.matrix
        if whitened_columns is not None:
            matrix = matrix * whitened_columns
        return self._profile.amend(table, matrix, level)

    # ---------------------------------------------------------------------------------------------
    # Contrasts

    def contrast(self, X: TypedRows, reference: TypedRows, *, level: float = 0.95) -> pd.DataFrame:
        """Compare each row of ``X`` with a reference, as by the hazard ratio between them.

        Each result is the row of :meth:`summary` that one would get by recoding the features, so
        that the comparison is a single coefficient. That includes any correction for few clusters,
        and the profile likelihood where Wald's interval would mislead. Under ``time_varying`` it is
        an average over time, as the coefficients are.

        Parameters
        ----------
        X : frame, array-like or dict
            The features, as in :meth:`fit`. A Series or a flat list is one row. A dict holds a
            value, or a list of values, for each feature.
        reference : frame, array-like or dict
            One row for all of ``X``, or one for each, matched by position. A dict or a Series may
            leave out features, which then keep each row's own values: ``{"arm": "control"}``
            compares each row with itself in the control arm. Under strata, a row and its reference
            must share a stratum.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        DataFrame
            The columns of :meth:`summary`, and a row for each row of ``X``, with its index. With
            several linear predictors, a first level of the index names the part, cause or
            transition. A row that equals its reference has coef 0, se 0 and no p-value. A
            comparison that collinear features leave undetermined is NaN.
        """
        table = self._contrast_table(X, reference, level)
        return self._as_summary(table, level)

    def _prepare_contrasts(self, coef: Array, root: Array, sample: Sample) -> None:
        """Keep the fitter's coefficients, their root, and the relations among collinear columns."""
        self._fitted_coef = coef
        # A wide root can have a column for each subject, which a fitted model should not hold.
        is_wide = root.shape[1] > len(root) > 0
        self._fitted_root = triangular_root(root.T).T if is_wide else root
        self._relations = None
        if self._spec.has_free_coef:
            self._relations = [part.relations(sample) for part in self._linear_predictors().parts]

    def _contrast_table(self, X: TypedRows, reference: TypedRows, level: float) -> pd.DataFrame:
        """Return the rows of `contrast`."""
        rows, references, labels = read_compared_rows(self, X, reference)
        if self._spec.penalty:
            estimates = self._penalised_contrasts(rows, references, labels)
            no_errors = np.full(len(estimates), np.nan)
            numbers = np.arange(len(estimates))
            table = coefficient_table(numbers, estimates.to_numpy(), no_errors, level, df=None)
            return table.set_axis(estimates.index)

        predictors = self._linear_predictors()
        contrasts = Contrasts.of(rows - references, predictors, self._relations, self._whitening)
        if not contrasts.is_estimable.all():
            is_undetermined = ~contrasts.is_estimable.reshape(-1, len(rows)).all(axis=0)
            named = name_rows(np.flatnonzero(is_undetermined))
            warn(
                f"The data do not determine the contrast of {named}, so it is NaN. It involves a "
                "coefficient that could not be estimated, as for collinear features or a "
                "combination of levels that no training row has.",
                IdentifiabilityWarning,
            )

        coef = np.where(contrasts.is_estimable, contrasts.whitened @ self._fitted_coef, np.nan)
        se = np.linalg.norm(contrasts.whitened @ self._fitted_root, axis=1)
        se = np.where(contrasts.is_estimable & (se > 0), se, np.nan)
        table = self._wald_table(contrasts, coef, se, level)
        table.index = predictors.stacked_index(labels)
        if self._profile is not None:
            is_checked = may_need_profile(self._profile, contrasts, predictors)
            table = self._profile.amend_contrasts(table, contrasts.whitened, level, is_checked)
        # A row that equals its reference differs from it by exactly nothing.
        is_same = ~contrasts.coded.any(axis=1)
        table.loc[is_same, table.columns.intersection(["se", "adjusted_se", "lower", "upper"])] = 0
        return table

    def _penalised_contrasts(self, rows: Array, references: Array, labels: pd.Index) -> pd.Series:
        """Return the contrasts of coded rows under a penalty, with the index of their table."""
        differences = self._transform(rows) - self._transform(references)
        return pd.Series(differences @ self._whitened_coef, labels)

    def _wald_table(
        self, contrasts: Contrasts, coef: Array, se: Array, level: float
    ) -> pd.DataFrame:
        """Return Wald's table of contrasts, given errors that do not yet allow for few clusters."""
        numbers = np.arange(len(coef))
        if self._leverage is None or self._correction is None:
            return coefficient_table(numbers, coef, se, level, df=None)
        factor, df = self._leverage.of_coefficients(contrasts.coded)
        adjusted = factor * se
        df = np.where(np.isfinite(adjusted), df, np.nan)
        table = coefficient_table(numbers, coef, adjusted, level, df)
        # Under a frailty the standard errors stay the model's, beside the adjusted ones.
        return table.assign(se=se, adjusted_se=adjusted) if self._spec.frailty else table

    # ---------------------------------------------------------------------------------------------
    # Tests

    def wald_test(
        self, features: Columns = None, *, contrast: ArrayLike | None = None, value: ArrayLike = 0.0
    ) -> ChiSquaredTest:
        """Test that some coefficients, or ``contrast @ coef_``, equal ``value``.

        It agrees with :meth:`summary`. So it is the likelihood ratio test if that table takes any
        of the tested coefficients from the profile likelihood.

        Parameters
        ----------
        features : name, position or list of them, optional
            By default all. A category's name tests it as a whole. Positions are those of ``coef_``.
        contrast : array-like of shape (n_features,) or (n_hypotheses, n_features), optional
            In place of ``features``.
        value : float or array-like, default=0
            What they equal under the null hypothesis.

        Returns
        -------
        statistic, df, p_value : named tuple
            The chi-squared test. Under clusters or sampling weights the p-value is Hotelling's, on
            the degrees of freedom in the further attribute ``unit_df``.
        """
        matrix = self._hypothesis_matrix(features, contrast)
        return self._test_contrast(matrix, matrix @ self.coef_.ravel() - np.asarray(value))

    def _hypothesis_matrix(self, features: Columns, contrast: ArrayLike | None) -> Array:
        """Return the matrix that makes the tested quantities from the flattened ``coef_``."""
        check_is_fitted(self)
        self._check_inference()
        if not np.isfinite(self.standard_errors_).any():
            raise ValueError("A Wald test needs a variance, but the model estimated none.")

        size = self.coef_.size
        if contrast is None:
            positions = np.arange(size).reshape(self.coef_.shape)
            tested = positions[..., self._features.find_columns(features, coded=True)]
            return np.eye(size)[tested.ravel()]
        matrix = np.atleast_2d(np.asarray(contrast, dtype=float))
        if features is not None or matrix.shape[1:] != (size,) or not np.isfinite(matrix).all():
            raise ValueError(f"Pass either features or a finite contrast with {size} columns.")
        return matrix

    def _test_contrast(self, contrast: Array, deviation: Array) -> ChiSquaredTest:
        """Test a hypothesis about ``contrast @ coef_``, which misses it by `deviation`."""
        matrix = self._coefficient_matrix()
        return self._test_estimates(contrast, deviation, self.covariance_, matrix)

    def _test_estimates(
        self, contrast: Array, deviation: Array, estimates_covariance: Array, matrix: Array
    ) -> ChiSquaredTest:
        """Do the same for the estimates that `matrix` makes from the fitter's coefficients."""
        covariance = contrast @ np.nan_to_num(estimates_covariance) @ contrast.T
        is_involved = contrast.any(axis=0)
        if self._profile is not None:
            errors = np.sqrt(np.diag(estimates_covariance))
            if self._profile.misleads_wald(matrix[is_involved], errors[is_involved]):
                return self._profile.test(contrast @ matrix, deviation, covariance)
        if self._correction is None or self._leverage is None:
            return ChiSquaredTest.of_normal(deviation, covariance)

        # The degrees of freedom depend on the features alone, and not on their linear predictor.
        by_feature = contrast.reshape(-1, len(self._correction.df))
        has_no_error = np.isnan(self._correction.df) & ~self._whitening.redundant
        is_untestable = has_no_error & by_feature.any(axis=0)
        if is_untestable.any():
            names = first_few(self.coef_names_[is_untestable])
            raise ValueError(f"There is no standard error for {names}, so no test.")
        tested_directions = by_feature[by_feature.any(axis=1)]
        if self._leverage.clustered and len(contrast) == len(tested_directions) == 1:
            # One combination gets the correction for its own direction, as in `contrast`.
            factor = self._leverage.of_coefficients(tested_directions).factor
            corrected_root = factor * (contrast @ matrix @ self._fitted_root)
            covariance = corrected_root @ corrected_root.T
        test = ChiSquaredTest.of_normal(deviation, covariance)
        return HotellingTest.of_test(test, self._leverage.joint_df(by_feature))

    @available_if(lambda self: self._has_model_checks)
    def likelihood_ratio_test(
        self,
        X: Features,
        y: Target,
        features: Columns = None,
        sample_weight: ArrayLike | None = None,
    ) -> ChiSquaredTest:
        """Test that some coefficients are zero, by fitting these data with and without them.

        Both fits have the same form of baseline, and the settings of the estimator's last fit. The
        estimator itself is left as it is.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        y : structured array or frame of shape (n_samples,)
            The times, as in :meth:`fit`.
        features : name, position or list of them, optional
            By default all. A category's name tests it as a whole. Positions are those of ``coef_``.
        sample_weight : array-like of shape (n_samples,), optional
            As in ``fit``. For the training rows, the default is the fit's own.

        Returns
        -------
        statistic, df, p_value : named tuple
            The chi-squared test.
        """
        model = self._unfitted_copy()
        model._start_fit()
        sample = model._read_training_sample(X, y, self._weights_to_refit(y, sample_weight))
        model._check_inference()
        if sample.needs_sandwich:
            raise ValueError(
                "A likelihood ratio does not allow for clusters or sampling weights. Use wald_test."
            )
        if model._spec.fixed_coef is not None:
            raise ValueError("With fixed_coef there is no estimated coefficient to test.")
        if not sample.X.size:
            raise ValueError("The model has no features, so there is no test.")

        tested = model._features.find_columns(features, coded=True)
        solved = model._solve_beside_outliers(sample)
        model._warn_of_columns(solved.result)
        gain, df = model._gain_from_columns(tested, solved)
        if df == 0:
            raise ValueError("Those features add nothing to the others, so there is no test.")
        return ChiSquaredTest.of(max(2 * gain, 0.0), df)

    def _gain_from_columns(self, tested: Array, solved: SolvedSample) -> tuple[float, int]:
        """Return what the tested coded columns add to the log-likelihood, and to its parameters."""
        rows = solved.sample.by_episode()
        kept = np.delete(rows.X, tested, axis=1)
        centre = np.delete(self._whitening.centre, tested)
        kept_whitened = Whitening.fit(within_strata(kept, rows), rows.weight, centre).transform(
            kept
        )

        # The smaller model's columns are the full model's times `reduction`. Parameters that are
        # fitted as the coefficients of no feature, such as a frailty's, belong to both models.
        coef = solved.result.coef
        of_features = np.linalg.lstsq(self._transform(rows.X), kept_whitened)[0]
        of_no_feature = np.eye(len(coef))[:, ~self._whitening.matrix.any(axis=0)]
        reduction = np.hstack([of_features, of_no_feature])

        reduced = solved.whitened.with_features(solved.whitened.features @ reduction)
        full_maximum = solved.result.nested_maximum(solved.whitened, coef)
        reduced_maximum = solved.result.nested_maximum(reduced, np.linalg.lstsq(reduction, coef)[0])
        return full_maximum - reduced_maximum, reduction.shape[0] - reduction.shape[1]

    @available_if(lambda self: self._has_model_checks)
    def proportionality_test(
        self, X: Features, y: Target, sample_weight: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Test that each feature's hazard ratio, or odds ratio, is the same at all times.

        It is a score test against a log ratio that changes in step with the share of events.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        y : structured array or frame of shape (n_samples,)
            The times, as in :meth:`fit`.
        sample_weight : array-like of shape (n_samples,), optional
            As in ``fit``. For the training rows, the default is the fit's own.

        Returns
        -------
        DataFrame
            ``statistic``, ``df`` and ``p_value`` for each feature or term, and in the row "global"
            for all together. They are NaN where the data hold no information. With causes or
            transitions, each has such a table under its label, and the last row tests them all.
        """
        check_is_fitted(self)
        self._check_inference()
        if self._spec.effect not in ("ph", "po"):
            raise ValueError("The test needs a model that is 'ph' or 'po'.")
        if not self.coef_.size:
            raise ValueError("The test needs features, and this model has none.")
        sample = self._read_sample(X, y, self._weights_to_refit(y, sample_weight), reset=False)
        if sample.windows is not None:
            raise ValueError(
                "The test needs each subject's origin, so y must not be doubly censored."
            )
        if sample.tests is not None:
            raise ValueError("The test cannot allow for sensitivity and specificity.")
        if sample.episodes or self._view():
            raise ValueError(self._proportionality_refusal)

        renumbered = replace(self._transformed(sample), row=np.arange(len(sample)))
        strata = curves_and_rows_by_stratum(self._curves, renumbered)
        return self._proportionality_table(strata, sample)

    def _proportionality_table(
        self, strata: list[tuple[ConditionalCurves, Sample]], sample: Sample
    ) -> pd.DataFrame:
        """Run the test, given each stratum's curves and rows. Their `row` is that in `sample`."""
        is_estimated = ~self._whitening.redundant
        features = tested_features(sample, self._whitening.spread, is_estimated)
        scores = [SingleEventScores(curves, rows, features) for curves, rows in strata]
        test = proportionality_test(scores, sample)
        return tabulate_tests(test, self._features.coding, is_estimated)

    def _dfbeta(self, X: Features, y: Target, sample_weight: ArrayLike | None) -> Array:
        if not self._has_model_checks:
            return super()._dfbeta(X, y, sample_weight)
        if self._spec.frailty:
            raise ValueError("Under a frailty a row has no influence of its own, so no dfbeta.")
        model = self._unfitted_copy()
        model._start_fit()
        model._spec = replace(model._spec, merges_rows=False)
        sample = model._read_training_sample(X, y, self._weights_to_refit(y, sample_weight))
        model._check_inference()
        result = model._solve_beside_outliers(sample).result

        matrix = model._coefficient_matrix()
        values = np.zeros((count_rows(y), len(matrix)))
        if len(matrix):
            for rows, influence in result.influence():
                values[rows.row] = (matrix @ influence).T
        return values
