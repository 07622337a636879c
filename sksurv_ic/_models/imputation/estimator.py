"""The estimator that imputes missing features several times, and pools the fits.

Its curves are the mean of the fits' survival curves, from which the base class derives quantiles,
restricted means and conditional curves as for any model. Each fit reads a new row in its own way,
with its own value for whatever the row lacks. So the matrix of those curves holds the fits'
matrices side by side.
"""

from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import cycle
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logsumexp
from sklearn.callback import with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._curves.averaged import AveragedCurves
from ..._curves.conditional import ConditionalCurves
from ..._curves.restricted_mean import AreaRules
from ..._data.sample import Sample
from ..._design.columns import MISSING_VALUE_ADVICE
from ..._design.features import shape_of
from ..._design.formula.coding import Formulas
from ..._inference.chi_squared import ChiSquaredTest, HotellingTest
from ..._likelihood.curves import Curves
from ..._typing import Array, Columns, EpisodeTable, Features, RandomState, Target, TypedRows
from ..._utils.parameters import check_whole
from ..._utils.tasks import reporting
from ...exceptions import muted, warn
from ...target.episodes import has_field
from ..base.estimator import SurvivalEstimator
from ..base.mixins import SmoothCurvesMixin
from ..base.prediction_rows import PredictionRows
from ..base.regression import RegressionEstimator
from .new_rows import NewRowImputer
from .pooling import between_covariance, pool_tables, pool_test
from .predictions import pooled_interval, pooled_prediction, wraps_method
from .training import TrainingData

# A fit, with new rows as its imputation completes them.
type FitAndRows = tuple[RegressionEstimator, Features]

_if_smooth = available_if(partial(wraps_method, "predict_hazard_function"))


@dataclass(eq=False, repr=False)
class MultipleImputation(SurvivalEstimator):
    """Fit a regression to features with missing values, by multiple imputation.

    Each missing value is drawn from a model for that feature given the others, in proportion to
    the row's likelihood under ``estimator``. So the draws agree with its censoring, interactions
    and splines. The estimator is fitted to each completed data set, and the results are pooled by
    Rubin's rules. They are valid if values are *missing at random*: whether one is missing may
    depend on the outcome and on the other features in the model, but not on the value itself.

    New rows may have missing values too. Those are imputed from the row's other features alone,
    so ``predict`` and ``score`` never use an outcome. With nothing missing, this is the plain fit.

    Parameters
    ----------
    estimator : estimator
        Any of this package's estimators that has coefficients, without a frailty. Only the columns
        that it uses are imputed, and help to impute. To scale features, put this class last in a
        pipeline.
    n_imputations : int, default=20
        The number of completed data sets. Use about as many as the percentage of missing
        information.
    random_state : int, RandomState or None
        Seeds the draws.
    n_rounds : int, default=3
        The rounds of the sampler that each imputation runs, after a shared warm-up that is three
        times as long. Raise it if more than 60% of the information on a coefficient is missing.
    n_jobs : int, optional
        Workers for the imputations. Results do not depend on it.

    Attributes
    ----------
    coef_, standard_errors_ : ndarray
        The pooled coefficients and their errors, with the estimator's shape and scale.
    covariance_ : ndarray
        Of ``coef_.ravel()``.
    missing_information_ : ndarray of the shape of ``coef_``
        The share of each coefficient's variance that is due to the missing values.
    missing_shares_ : dict
        For each feature that was imputed, the share of subjects who lack it.
    estimators_ : list of estimators
        The fit to each completed data set. If nothing was missing, there is only one.
    coef_names_ : ndarray
        The coefficients' names. A category has one for each level but the first.
    adjustments_ : list of str
        A sentence on the imputation, followed by the adjustments of the fit to the first data set.
    converged_ : bool
        Whether every fit converged.
    start_time_ : float
        Predicted curves are conditional on no event by this time.
    unique_times_ : ndarray
        The finite, positive ends of the training intervals.

    References
    ----------
    Bartlett, Seaman, White and Carpenter, "Multiple imputation of covariates by fully conditional
    specification: accommodating the substantive model".

    Examples
    --------
    >>> from sksurv_ic import MultipleImputation, ParametricSurvival
    >>> from sksurv_ic.datasets import make_interval_censored
    >>> X, y = make_interval_censored(200, random_state=0)
    >>> X[::4, 1] = float("nan")
    >>> model = MultipleImputation(ParametricSurvival(), 2, random_state=0).fit(X, y)
    >>> model.missing_shares_
    {'x1': 0.25}
    """

    estimator: RegressionEstimator
    n_imputations: int = 20
    random_state: RandomState = None
    _: KW_ONLY
    n_rounds: int = 3
    n_jobs: int | None = None

    # ---------------------------------------------------------------------------------------------
    # Fitting

    def _check_parameters(self) -> None:
        check_whole("n_imputations", self.n_imputations, 2)
        check_whole("n_rounds", self.n_rounds, 1)
        name = type(self.estimator).__name__
        if isinstance(self.estimator, Pipeline):
            raise ValueError(
                "MultipleImputation takes no pipeline. Make it the pipeline's last step, as in "
                "make_pipeline(StandardScaler(), MultipleImputation(model)), or use a formula."
            )
        if not isinstance(self.estimator, RegressionEstimator):
            raise ValueError(
                f"MultipleImputation needs an estimator with coefficients, such as "
                f"BernsteinSurvival(); got {name}. The tree models take missing values as they are."
            )
        if get_tags(self.estimator).input_tags.allow_nan:
            raise ValueError(
                f"{name} allows for its unmeasured features itself. Fit it without "
                "MultipleImputation."
            )

    @with_callbacks
    def fit(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> Self:
        """Impute the missing features, and fit the estimator to each completed data set.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Numbers and categories. NaN, None, ``pandas.NA`` and blank text are missing.
        y : structured array or frame of shape (n_samples,)
            As the estimator takes it, but with one row for each subject.
        sample_weight : array-like of shape (n_samples,), optional
            As in the estimator's ``fit``. Each subject that a row counts gets draws of its own.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._start_fit()
        self._read_target(y)
        if sparse.issparse(X):
            raise ValueError("MultipleImputation takes no sparse matrix. Pass X.toarray().")
        if X is not None:
            if len(shape_of(X)) != 2:
                raise ValueError(f"X must be a table of rows by features; got {shape_of(X)}.")
            validate_data(self, X, skip_check_array=True)

        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        data = TrainingData.read(self.estimator, X, y, sample_weight, rng)
        with reporting(self, X, y, sample_weight):
            self.estimators_, donors = data.impute_and_fit(
                self.estimator,
                n_imputations=self.n_imputations,
                n_rounds=self.n_rounds,
                n_jobs=self.n_jobs,
                rng=rng,
            )
        self._imputer = NewRowImputer.fit(
            variables=[each.variable for each in data.observed],
            bins=[each.bins[each.sources(donors, data.sample.row)] for each in data.observed],
            weight=data.sample.weight,
            n_imputations=len(self.estimators_) if data.incomplete.any() else self.n_imputations,
        )
        self._report_fits(data)
        self._report_coefficients()
        width = self._first._transformed(data.sample.take(slice(1))).X.shape[1]
        self._curves = ConditionalCurves(self._averaged_curves(width), self.start_time_)
        return self

    def _fit(self, sample: Sample) -> Curves:
        raise NotImplementedError("`fit` needs the rows before they are coded as a sample.")

    def _read_target(self, y: Target) -> Array:
        target = self.estimator._read_target(y)
        if has_field(target, "subject"):
            raise ValueError(
                "MultipleImputation takes no episodes or recurrent events, since it has no model "
                "for a feature's course over time. Give y one row for each subject, or keep only "
                "the subjects whose rows are all complete."
            )
        return target

    @property
    def _first(self) -> RegressionEstimator:
        """The first fit, which speaks for what all of them share."""
        return self.estimators_[0]

    @property
    def causes_(self) -> Array:
        """The causes that ``y`` has, if the estimator tells causes apart."""
        return self.estimators_[0].causes_

    def _report_fits(self, data: TrainingData) -> None:
        """Set the attributes that describe the data and the fits."""
        first = self._first
        self._spec = first._spec
        self._features = first._features
        self._recording = first._recording
        self._training_rows = first._training_rows
        self.n_features_in_ = first.n_features_in_
        self.coef_names_ = first.coef_names_
        self.unique_times_ = first.unique_times_
        self.start_time_ = max(fit.start_time_ for fit in self.estimators_)
        self.converged_ = all(fit.converged_ for fit in self.estimators_)
        if first.converged_ and not self.converged_:
            warn("The fits to some imputations stopped short of the maximum.", ConvergenceWarning)

        count = data.sample.count
        self.missing_shares_ = {
            each.variable.column.name: float(count[each.missing].sum() / count.sum())
            for each in data.observed
            if len(each.missing)
        }
        if self.missing_shares_:
            shares = [f"{name} ({share:.1%})" for name, share in self.missing_shares_.items()]
            self.adjustments_.append(
                f"Missing values were imputed {len(self.estimators_)} times: {', '.join(shares)}."
            )
        self.adjustments_ += first.adjustments_
        # The information in survival data grows with the events, and not with the subjects.
        n_events = count @ data.sample.any_event
        self._complete_df = max(float(n_events - first.coef_.size), 1.0)

    def _report_coefficients(self) -> None:
        """Set the pooled coefficients and their errors."""
        fits = self.estimators_
        shape = self._first.coef_.shape
        estimates = np.array([fit.coef_.ravel() for fit in fits])
        self.coef_ = estimates.mean(axis=0).reshape(shape)
        if self._spec.penalty:
            self.standard_errors_ = self._first.standard_errors_
            return
        within = np.mean([fit.covariance_ for fit in fits], axis=0)
        between = between_covariance(estimates) if len(fits) > 1 else np.zeros_like(within)
        self.covariance_ = within + between
        variances = np.diag(self.covariance_).reshape(shape)
        self.standard_errors_ = np.sqrt(variances)
        self.missing_information_ = np.diag(between).reshape(shape) / variances

    def _averaged_curves(self, width: int) -> AveragedCurves:
        """Return the mean of the imputations' curves, each of which takes `width` columns."""
        n_imputations = self._imputer.n_imputations
        fits = [fit for fit, _ in zip(cycle(self.estimators_), range(n_imputations))]
        return AveragedCurves(
            members=[fit._curves for fit in fits],
            columns=[slice(k * width, (k + 1) * width) for k in range(n_imputations)],
            weights=np.full(n_imputations, 1 / n_imputations),
        )

    def _curves_without_rows(self) -> ConditionalCurves:
        averaged = self._curves.curves
        assert isinstance(averaged, AveragedCurves)
        saved = cycle([fit._curves_without_rows() for fit in self.estimators_])
        members: list[Curves] = [next(saved) for _ in averaged.members]
        return replace(self._curves, curves=replace(averaged, members=members))

    # ---------------------------------------------------------------------------------------------
    # Tables and tests

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the pooled coefficients, with standard errors, intervals and p-values.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        DataFrame
            The rows and columns of the estimator's ``summary``. The intervals use Student's t on
            Barnard and Rubin's degrees of freedom, df. The column missing_information is the share
            of each coefficient's variance that is due to the missing values.
        """
        return self._pooled([fit.summary(level) for fit in self._named_fits()], level)

    def contrast(self, X: TypedRows, reference: TypedRows, *, level: float = 0.95) -> pd.DataFrame:
        """Compare each row of ``X`` with a reference, as by the hazard ratio between them.

        Parameters
        ----------
        X : frame, array-like or dict
            The features, as in the estimator's ``contrast``. None may be missing.
        reference : frame, array-like or dict
            One row for all of ``X``, or one for each.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        DataFrame
            The estimator's table, pooled as in :meth:`summary`.
        """
        fits = self._named_fits()
        try:
            tables = [fit.contrast(X, reference, level=level) for fit in fits]
        except ValueError as error:
            if MISSING_VALUE_ADVICE not in str(error):
                raise
            advice = "A contrast needs every feature, even after imputation."
            raise ValueError(str(error).replace(MISSING_VALUE_ADVICE, advice)) from None
        return self._pooled(tables, level)

    def _named_fits(self) -> list[RegressionEstimator]:
        """Return the fits with this model's names for the features, which `unwrap` may have set."""
        check_is_fitted(self)
        fits = [copy(fit) for fit in self.estimators_]
        for fit in fits:
            fit.coef_names_ = self.coef_names_
        return fits

    def _pooled(self, tables: list[pd.DataFrame], level: float) -> pd.DataFrame:
        """Return the fits' tables as one."""
        if len(tables) == 1:
            return tables[0].assign(missing_information=0.0)
        table = pool_tables(tables, level, self._complete_df)
        table.attrs["adjustments"] = list(self.adjustments_)
        return table

    def wald_test(
        self, features: Columns = None, *, contrast: ArrayLike | None = None, value: ArrayLike = 0.0
    ) -> ChiSquaredTest:
        """Test that some coefficients, or ``contrast @ coef_``, equal ``value``.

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
            The pooled test. Its p-value comes from an F distribution, and for one coefficient it is
            that of :meth:`summary`.
        """
        check_is_fitted(self)
        fits = self.estimators_
        tests = [fit.wald_test(features, contrast=contrast, value=value) for fit in fits]
        if len(fits) == 1:
            return tests[0]
        matrix = self._first._hypothesis_matrix(features, contrast)
        deviations = np.array([matrix @ fit.coef_.ravel() - np.asarray(value) for fit in fits])
        within = np.mean([np.nan_to_num(fit.covariance_) for fit in fits], axis=0)
        dfs = [
            test.unit_df if isinstance(test, HotellingTest) else self._complete_df for test in tests
        ]
        return pool_test(deviations, matrix @ within @ matrix.T, float(np.mean(dfs)))

    # ---------------------------------------------------------------------------------------------
    # New rows

    def _fits_and_rows(self, X: Features) -> list[FitAndRows]:
        """Return each imputation's fit, with X as that imputation completes it.

        There is only one pair if neither the training rows nor these lack anything.
        """
        check_is_fitted(self)
        completions = []
        if self._imputer.variables and X is not None and len(shape_of(X)) == 2:
            completions = self._imputer.completions(X, self._positions_of_variables(X))
        if not completions:
            return [(fit, X) for fit in self.estimators_]
        return list(zip(cycle(self.estimators_), completions))

    def _positions_of_variables(self, X: Features) -> list[int]:
        """Return where each variable is among the columns of new rows."""
        columns = [variable.column for variable in self._imputer.variables]
        coding = self._features.coding
        if not isinstance(coding, Formulas):
            validate_data(self, X, reset=False, skip_check_array=True)
            return [column.position for column in columns]
        # A formula finds its columns by name, so new rows need not have the others.
        self._features._require_strata_columns(X)
        names = coding._match_names(X)
        return [names.index(column.name) for column in columns]

    def _read_features(
        self, X: Features, n_rows: int, reset: bool, weights: Array | None = None
    ) -> Array:
        matrices = [fit._read_new(rows) for fit, rows in self._fits_and_rows(X)]
        return np.hstack(matrices)

    def _read_prediction_rows(
        self, X: Features, episodes: EpisodeTable | None = None, start: ArrayLike | None = None
    ) -> PredictionRows:
        if episodes is None and len(self.estimators_) == 1 and len(self._fits_and_rows(X)) == 1:
            return self._first._read_prediction_rows(X, start=start)
        return super()._read_prediction_rows(X, episodes, start)

    def _knots(self) -> list[Array]:
        return [knots for fit in self.estimators_ for knots in fit._knots()]

    def _drop_intervals(self) -> list[Array]:
        drops = [intervals for fit in self.estimators_ for intervals in fit._drop_intervals()]
        return [np.unique(np.vstack(drops), axis=0)] if drops else []

    def _area_rules(self, *further_kinks: float) -> AreaRules:
        kinks = np.concatenate([further_kinks, *self._knots(), *self._drop_intervals()], axis=None)
        return self._first._area_rules(*np.unique(kinks))

    # ---------------------------------------------------------------------------------------------
    # Scores and predictions

    def score(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> float:
        """Compute the mean log-likelihood per subject, on the time scale of ``y``.

        A row's likelihood is averaged over the imputations, which do not see its outcome.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The features, which may have missing values.
        y : structured array or frame of shape (n_samples,)
            The times, as in :meth:`fit`.
        sample_weight : array-like of shape (n_samples,), optional
            As in ``fit``.

        Returns
        -------
        float
            Higher is better.
        """
        pairs = self._fits_and_rows(X)
        values = self._log_likelihoods(pairs, y)
        sample = self._first._read_sample(pairs[0][1], y, sample_weight, reset=False)
        return float(np.average(values[sample.row], weights=sample.weight)) if len(sample) else 0.0

    def log_likelihood_samples(self, X: Features, y: Target) -> Array:
        """Compute the log-likelihood of each subject, of which :meth:`score` is the mean.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The features, which may have missing values.
        y : structured array or frame of shape (n_samples,)
            The times, as in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            For one subject of each row, or 0 if the row says nothing or has no weight.
        """
        return self._log_likelihoods(self._fits_and_rows(X), y)

    def _log_likelihoods(self, pairs: list[FitAndRows], y: Target) -> Array:
        """Return the log of each row's mean likelihood under the fits."""
        self._read_target(y)
        self._warn_of_seen_clusters(y)
        with muted():
            values = [fit.log_likelihood_samples(rows, y) for fit, rows in pairs]
        return logsumexp(values, axis=0) - np.log(len(pairs))

    def _residuals(self, X: Features, y: Target, kind: str) -> Array:
        self._read_target(y)
        return np.mean([fit._residuals(rows, y, kind) for fit, rows in self._fits_and_rows(X)], 0)

    def predict(self, X: Features) -> Array:
        """Compute a risk score: the mean of the fits' own.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The features, which may have missing values.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is earlier.
        """
        return np.mean([fit.predict(rows) for fit, rows in self._fits_and_rows(X)], axis=0)

    predict_hazard_function = _if_smooth(SmoothCurvesMixin.predict_hazard_function)
    predict_density_function = _if_smooth(SmoothCurvesMixin.predict_density_function)
    predict_cure_probability = pooled_prediction("predict_cure_probability")
    predict_susceptible_survival = pooled_prediction("predict_susceptible_survival")
    predict_cumulative_incidence = pooled_prediction("predict_cumulative_incidence")
    predict_state_probabilities = pooled_prediction("predict_state_probabilities")
    predict_time_in_states = pooled_prediction("predict_time_in_states")
    predict_survival_after_illness = pooled_prediction("predict_survival_after_illness")

    predict_survival_interval = pooled_interval(
        "predict_survival_interval", "predict_survival_function", "times", highest=1.0
    )
    predict_hazard_interval = pooled_interval(
        "predict_hazard_interval", "predict_hazard_function", "times"
    )
    predict_quantile_interval = pooled_interval(
        "predict_quantile_interval", "predict_quantile", "q"
    )
    predict_restricted_mean_interval = pooled_interval(
        "predict_restricted_mean_interval", "predict_restricted_mean", "horizon"
    )
    predict_cumulative_incidence_interval = pooled_interval(
        "predict_cumulative_incidence_interval",
        "predict_cumulative_incidence",
        "times",
        highest=1.0,
    )
    predict_state_probabilities_interval = pooled_interval(
        "predict_state_probabilities_interval", "predict_state_probabilities", "times", highest=1.0
    )
    predict_time_in_states_interval = pooled_interval(
        "predict_time_in_states_interval", "predict_time_in_states", "horizon"
    )
    predict_survival_after_illness_interval = pooled_interval(
        "predict_survival_after_illness_interval",
        "predict_survival_after_illness",
        "times",
        highest=1.0,
    )

    @available_if(partial(wraps_method, "overall_survival"))
    def overall_survival(self, *, start: float | None = None) -> None:
        """Refuse, since the estimators that this method gives are not pooled.

        Parameters
        ----------
        start : float, optional
            As for the wrapped estimator.
        """
        raise ValueError(
            "overall_survival is not pooled over the fits of MultipleImputation. It is 1 minus the "
            "last state of predict_state_probabilities, which is pooled, and so is its interval."
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = False
        return tags
