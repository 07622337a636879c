"""The common base of the Bernstein, parametric and semiparametric estimators.

In each of them one linear predictor acts on a baseline. They share three options, and each option
is a part that the estimator holds:

- `PenalisedRegression` puts an elastic net on the coefficients (``alpha``).
- `ChangingEffects` lets log hazard ratios change with time (``time_varying``).
- `ClusterFrailty` gives each cluster a random factor on its hazards (``frailty``).

The last two have parameters of their own. Those are fitted as the coefficients of further whitened
columns, so that whatever serves coefficients (strata, profiles, resamples) serves them too. The
whitened columns are, in order: the features, the functions of time, and the frailty's column.
"""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ..._baselines.fitters import PenalisableFitter
from ..._curves.conditional import ConditionalCurves
from ..._data.arguments import read_cluster_effects, read_times
from ..._data.sample import Sample
from ..._data.strata import within_strata
from ..._design.whitening import Whitening
from ..._inference.chi_squared import ChiSquaredTest
from ..._inference.few_frailties import MixedModelCorrection
from ..._inference.result import Fitter, Result
from ..._likelihood.curves import Curves, View
from ..._typing import Array, Columns, Features, Target
from ..._utils.parameters import check_choice, check_level, check_whole
from ...target.imperfect_tests import TEST_FIELDS
from ...target.rules import REGRESSION_FIELDS
from ..base.penalty.columns import DenseColumns, SparseColumns, row_numbers
from ..base.penalty.option import check_penalty, whitening_under, with_penalty
from ..base.predictions import curve_values
from ..base.regression import RegressionEstimator
from ..base.specification import (
    MAX_FEATURES,
    FrailtyOption,
    Specification,
    TimeVaryingOption,
)
from .frailty import (
    ClusterFrailty,
    marginal_curves,
    refuse_selected_frailties,
    within_cluster_curves,
)
from .time_varying import MAX_DF, ChangingEffects, varying_curves


@dataclass(eq=False, repr=False)
class LinearPredictorEstimator(RegressionEstimator):
    """The base of the estimators that take a penalty, changing effects and a frailty."""

    _: KW_ONLY
    strata: Columns = None
    alpha: float | str = 0.0
    l1_ratio: float = 0.0
    time_varying: Columns = None
    time_varying_df: int = 5
    frailty: str | None = None
    frailty_entry: str | None = None

    _fields: ClassVar[tuple[str, ...]] = (*REGRESSION_FIELDS, *TEST_FIELDS)
    _has_model_checks = True
    _takes_penalty = True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_penalty(self.alpha, self.l1_ratio, self.variance)
        check_whole("time_varying_df", self.time_varying_df, 2, MAX_DF)
        check_choice("frailty", self.frailty, ["normal", "gamma", None])
        check_choice("frailty_entry", self.frailty_entry, ["cluster", "subject", None])

    def _specification(self) -> Specification:
        time_varying = None
        if self.time_varying is not None:
            time_varying = TimeVaryingOption(self.time_varying, self.time_varying_df)
        spec = replace(
            super()._specification(),
            strata=self.strata,
            time_varying=time_varying,
            frailty=FrailtyOption(self.frailty, self.frailty_entry) if self.frailty else None,
            merges_rows=True,
        )
        spec = with_penalty(spec, self.alpha, self.l1_ratio)
        is_wide = spec.max_features > MAX_FEATURES
        return replace(spec, keeps_sparse=is_wide and self.l1_ratio > 0 and not self.formula)

    @abstractmethod
    def _baseline_fitter(self, sample: Sample) -> PenalisableFitter:
        """Return the fitter of the subclass's baseline, without strata or a penalty."""

    # ---------------------------------------------------------------------------------------------
    # Reading the data

    def _start_fit(self) -> None:
        super()._start_fit()
        self._frailty: ClusterFrailty | None = None
        self._changing: ChangingEffects | None = None
        self._sparse_X: sparse.csr_array | None = None

    def _read_matrix(self, X: Features, reset: bool, weights: Array | None) -> Array:
        """Return the coded columns or, for a lasso on a sparse X, a single column in their place.

        For the training rows that column is their number in the sparse matrix. For new rows it is
        their linear predictor.
        """
        matrix = super()._read_matrix(X, reset, weights)
        if not self._features.is_sparse:
            return matrix
        if not reset:
            return (matrix @ self.coef_ - self.reference_ @ self.coef_)[:, None]
        self._sparse_X = sparse.csr_array(matrix)
        return np.arange(matrix.shape[0], dtype=float)[:, None]

    def _read_training_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None
    ) -> Sample:
        sample = super()._read_training_sample(X, y, sample_weight)
        if self._spec.frailty is None:
            return sample
        self._require_plain_hazards("frailty", sample)
        self._frailty = ClusterFrailty.of(self._spec.frailty, sample, y)
        return replace(sample, frailty=self._frailty.distribution)

    def _require_plain_hazards(self, option: str, sample: Sample) -> None:
        """Refuse an option that needs proportional hazards with nothing else added."""
        if self._spec.effect != "ph":
            raise ValueError(f"{option} needs model='ph'; got {self._spec.effect!r}.")
        conflicts = {
            "alpha": self._spec.penalty is not None,
            "fixed_coef": self._spec.fixed_coef is not None,
            "a cutoff in y": sample.cutoffs.min() < np.inf,
            "a doubly censored y": sample.windows is not None,
            "sensitivity and specificity": sample.tests is not None,
        }
        for name, is_present in conflicts.items():
            if is_present:
                raise ValueError(f"{option} cannot be combined with {name}.")

    # ---------------------------------------------------------------------------------------------
    # Fitting

    def _fit(self, sample: Sample) -> Curves:
        curves = super()._fit(sample)
        self._sparse_X = None  # a fitted model holds no training rows
        return curves

    def _reference(self) -> Array | None:
        """Return the coded features of the baseline's subject, or None for the mean."""
        reference = self._spec.reference
        return None if reference is None else self._features.read_reference(reference)

    def _whiten(self, sample: Sample) -> Whitening:
        whitening = self._whiten_features(sample)
        self._changing = self._plan_changing_effects(sample, whitening)
        if self._changing:
            self._effect_spans = self._changing.spans
            whitening = whitening.padded(self._changing.basis.size)
        if self._frailty:
            whitening = whitening.padded(1)
        if self._spec.fixed_coef is not None:
            coef = self._features.read_per_coefficient(self._spec.fixed_coef, "fixed_coef")
            whitening = whitening.with_fixed_coef(coef)
        return whitening

    def _whiten_features(self, sample: Sample) -> Whitening:
        """Whiten the features themselves, in a way that keeps any penalty a sum over columns."""
        rows = sample.by_episode()
        if self._sparse_X is None:
            X = within_strata(rows.X, rows)
        else:
            X = self._sparse_X[row_numbers(rows)]
        return whitening_under(self._spec.penalty, X, rows.weight, self._reference())

    def _plan_changing_effects(
        self, sample: Sample, whitening: Whitening
    ) -> ChangingEffects | None:
        """Return the functions of time, or None if no estimated effect changes."""
        option = self._spec.time_varying
        if option is None:
            return None
        is_chosen = self._features.find_time_varying(option.features)
        if is_chosen.any():
            self._require_plain_hazards("time_varying", sample)
        is_varying = is_chosen & ~whitening.redundant
        if not is_varying.any():
            return None
        return ChangingEffects.of(sample, whitening, is_varying, self._features.coding, option.df)

    def _transform(self, X: Array) -> Array:
        return X if self._features.is_sparse else super()._transform(X)

    def _whitened(self, sample: Sample) -> Sample:
        whitened = super()._whitened(sample)
        return self._changing.basis.expanded(whitened) if self._changing else whitened

    def _fitter(self, sample: Sample) -> Fitter:
        penalty = self._spec.penalty
        if penalty is None:
            return self._stratified(self._baseline_fitter(sample))
        return self._penalised_fitter(sample, penalty)

    def _penalisable(self, sample: Sample) -> tuple[PenalisableFitter, DenseColumns]:
        if self._sparse_X is None:
            return self._baseline_fitter(sample), DenseColumns()
        return self._baseline_fitter(sample), SparseColumns.of(self._sparse_X, self._whitening)

    def _view(self) -> View | None:
        view = partial(varying_curves, self._changing.basis) if self._changing else None
        return partial(marginal_curves, self._frailty.distribution, view) if self._frailty else view

    # ---------------------------------------------------------------------------------------------
    # Reporting

    def _estimate_uncertainty(self, fitter: Fitter, result: Result, sample: Sample) -> Array:
        root = super()._estimate_uncertainty(fitter, result, sample)
        if self._frailty:
            self._profile = None  # a frailty has its own correction to Wald's intervals
            if self.variance is not None:
                self._frailty = self._frailty.with_profile(result, root, sample)
        return root

    def _report_coefficients(self, coef: Array, root: Array) -> None:
        if self._spec.penalty:
            self.coef_ = self._whitening.matrix @ coef
            self._whitened_coef = np.ones(1) if self._features.is_sparse else coef
            self.standard_errors_ = np.full(len(self.coef_), np.nan)
            return
        super()._report_coefficients(coef, root)
        if self._changing:
            self._changing = self._changing.with_estimates(coef, root, self._whitening)

    def _report(self, result: Result, sample: Sample) -> None:
        if self._frailty is None:
            return
        self.frailty_variance_ = self._frailty.variance(result)
        self.cluster_effects_ = self._frailty.cluster_effects(result)
        self._sample_facts["frailty"] = self.frailty, self.frailty_variance_
        if self.variance is None:
            return
        # The standard errors stay the model's. Only intervals and tests allow for few clusters.
        self._leverage = MixedModelCorrection.of(sample, self.frailty_variance_)
        self._correction = self._leverage.of_coefficients(np.eye(sample.X.shape[1]))
        has_late_entry = sample.entry.max() > 0 and not sample.recurrent
        if self.frailty_entry == "subject" and has_late_entry and self.adjust:
            selected = self._frailty.as_selected_by_entry(sample)
            refit = self._fitter(selected)(self._whitened(selected))
            shifts = np.abs(self._coefficient_matrix() @ refit.coef - self.coef_)
            cluster_size = sample.weight.sum() / len(self.cluster_effects_)
            refuse_selected_frailties(
                shifts / self.standard_errors_, cluster_size, self.coef_names_
            )

    def _coefficient_table(self, level: float) -> pd.DataFrame:
        if self._frailty is None or self._correction is None:
            return super()._coefficient_table(level)
        adjusted = self._correction.factor * self.standard_errors_
        table = self._table_of(self.coef_, adjusted, level)
        return table.assign(se=self.standard_errors_, adjusted_se=adjusted)

    def _test_contrast(self, contrast: Array, deviation: Array) -> ChiSquaredTest:
        if self._frailty and self._leverage:
            contrast = contrast * self._leverage.of_coefficients(contrast).factor[:, None]
        return super()._test_contrast(contrast, deviation)

    def _saved_without_rows(self) -> dict[str, object]:
        saved = super()._saved_without_rows()
        if self._frailty:
            saved["_frailty"] = self._frailty.without_rows()
        return saved

    # ---------------------------------------------------------------------------------------------
    # The methods of changing effects and of a frailty

    def effect_over_time(self, times: ArrayLike, *, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the log hazard ratios that change with time.

        Parameters
        ----------
        times : array-like of shape (n_times,)
            The times, in the unit of ``y``.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        DataFrame
            ``feature``, ``time``, ``coef``, and its pointwise bounds ``lower`` and ``upper``. Those
            are infinite before the first entry and after the last time in ``y``.
        """
        effects = self._fitted_changing_effects()
        return effects.table(
            read_times(times),
            names=self.coef_names_,
            observed=(self.start_time_, self.unique_times_[-1]),
            correction=self._correction,
            level=level,
        )

    def constancy_test(self) -> pd.DataFrame:
        """Test that the effects in ``time_varying`` are constant after all, by Wald's method.

        Returns
        -------
        DataFrame
            ``statistic``, ``df`` and ``p_value`` for each feature or term, and in the row "global"
            for all together. They are NaN where there are too few clusters for the test.
        """
        effects = self._fitted_changing_effects()
        if self._spec.variance is None:
            raise ValueError("A Wald test needs a variance, but the model was fitted with None.")
        # Changes over time are compared within clusters, so a frailty costs no degrees of freedom.
        leverage = None if self._frailty else self._leverage
        return effects.constancy_tests(self._features.coding, self._correction, leverage)

    def _fitted_changing_effects(self) -> ChangingEffects:
        """Return the fitted functions of time, or refuse if there are none."""
        check_is_fitted(self)
        if self._changing is None:
            raise ValueError("No effect changes with time. Fit with time_varying=.")
        return self._changing

    def frailty_summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate ``frailty_variance_`` with its interval, from the profile likelihood.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``, in the rows "variance" and "sd".
        """
        check_level(level)
        return self._fitted_frailty().summary(level)

    def frailty_test(self) -> ChiSquaredTest:
        """Test that the frailty's variance is zero, by the likelihood ratio.

        Returns
        -------
        statistic, df, p_value : named tuple
            Zero is the edge of a variance's range, so the p-value is half the chi-squared one.
        """
        return self._fitted_frailty().test()

    def predict_cluster_survival(
        self, X: Features, cluster: ArrayLike, times: ArrayLike, *, start: ArrayLike | None = None
    ) -> Array:
        """Predict the survival curves in clusters that the fit saw.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        cluster : label or array-like of shape (n_samples,)
            The cluster of all rows, or of each.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, in the unit of ``y``. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            The chance of no event by each time, at the cluster's value in ``cluster_effects_``.
        """
        self._fitted_frailty()
        rows = self._read_prediction_rows(X, start=start)
        factors = np.exp(read_cluster_effects(self.cluster_effects_, cluster, len(rows.Z)))
        rows = rows._replace(curves=self._curves.viewed(within_cluster_curves))
        row_times = self._read_row_times(times, rows)
        hazard = curve_values(ConditionalCurves.cumulative_hazard, rows, row_times)
        return np.exp(-factors[:, None] * hazard)

    def _fitted_frailty(self) -> ClusterFrailty:
        """Return the fitted frailty, or refuse if there is none."""
        check_is_fitted(self)
        if self._frailty is None:
            raise ValueError("The model has no frailty. Fit with frailty='normal' or 'gamma'.")
        return self._frailty
