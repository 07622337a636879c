"""The base of the models that have coefficients: their uncertainty, table and Wald test."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._typing import Array
from ..curves import Curves
from ..exceptions import CollinearityWarning, SeparationWarning, first_few, warn
from ..features import Whitening
from ..fitting.result import Recipe, Result
from ..inference.bands import replicate_deviations
from ..inference.bootstrap import bootstrap
from ..inference.chi_squared import ChiSquaredTest
from ..inference.profile import profile_root
from ..target import Sample
from ._inputs import check_level, check_whole, feature_names, read_columns
from ._intervals import IntervalEstimator


class CoefficientEstimator(IntervalEstimator):
    """A subclass gives the recipe that fits whitened features, and reports its own results."""

    n_bootstrap: int
    n_jobs: int | None
    random_state: Any

    @abstractmethod
    def _recipe(self, sample: Sample) -> Recipe:
        """How to fit this sample, and its resamples."""

    @abstractmethod
    def _report(self, result: Any, sample: Sample) -> None:
        """Set the results that are particular to the model."""

    def _whiten(self, sample: Sample) -> Whitening:
        return Whitening.fit(sample.X, sample.weight)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_whole("n_bootstrap", self.n_bootstrap, 2)

    def _transform(self, X: Array) -> Array:
        return self._whitening.transform(X)

    def _whitened(self, sample: Sample) -> Sample:
        return replace(sample, X=self._transform(sample.X))

    def _fit(self, sample: Sample) -> Curves:
        self._check_clusters(sample)
        self._whitening = self._whiten(sample)
        self.reference_ = self._whitening.centre
        recipe = self._recipe(sample)
        sample = self._whitened(sample)
        result = recipe(sample)
        self._warn_of_columns(result)
        self._report_maximum(result)
        self._report_coefficients(result.coef, self._uncertainty(recipe, result, sample))
        self._report(result, sample)
        return result.curves

    def _warn_of_columns(self, result: Result) -> None:
        names, whitening = feature_names(self), self._whitening
        if whitening.redundant.any():
            warn(
                f"Constant, or collinear with earlier columns: "
                f"{', '.join(map(repr, names[whitening.redundant]))}. "
                "Each gets coefficient 0 and no standard error.",
                CollinearityWarning,
            )
        if result.runaway.any():
            effect = np.abs(whitening.matrix @ result.runaway) * whitening.spread
            warn(
                f"Separation by {first_few(names[effect >= effect.max() / 4])}: the likelihood has "
                "no maximum at finite coefficients. A weak prior keeps them finite, so their size "
                "and their p-values are not findings.",
                SeparationWarning,
            )

    def _uncertainty(self, recipe: Recipe, result: Result, sample: Sample) -> Array:
        """Set the curves' intervals, and return the root of the coefficients' covariance."""
        self._intervals = None
        root = np.full((len(result.coef), 1), np.nan)
        if self.variance == "bootstrap":
            seeds = check_random_state(self.random_state).randint(2**31, size=self.n_bootstrap)
            coefs, curves = bootstrap(
                result.for_resamples(recipe), sample, seeds, self.n_jobs, result.has_unit_effects
            )
            root = replicate_deviations(coefs)
            self._intervals = result.resampled_intervals(curves, sample)
        elif self.variance is not None:
            root, self._intervals = result.uncertainty(sample)
            if self.variance == "profile" and root.any() and (profile := result.profile(sample)):
                root = profile_root(profile, result.coef, root, sample, self.n_jobs)
        return root

    def _report_coefficients(self, coef: Array, root: Array) -> None:
        self._whitened_coef, self.coef_ = coef, self._whitening.matrix @ coef
        self.covariance_, self.standard_errors_ = covariance_from(self._whitening.matrix @ root)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients by feature, with standard errors, Wald intervals and p-values."""
        check_is_fitted(self)
        return coefficient_table(feature_names(self), self.coef_, self.standard_errors_, level)

    def wald_test(
        self, features: Any = None, *, contrast: Any = None, value: Any = 0.0
    ) -> ChiSquaredTest:
        """Test that some coefficients, or ``contrast @ coef_``, equal ``value``.

        Parameters
        ----------
        features : name, position or list of them, optional
            By default all. Pass every column of a category to test it as a whole.
        contrast : array-like of shape (n_features,) or (n_hypotheses, n_features), optional
        value : float or array-like, default=0

        Returns
        -------
        A named tuple ``(statistic, df, p_value)``.
        """
        check_is_fitted(self)
        self._check_inference()
        d, known = self.coef_.size, np.isfinite(self.standard_errors_)
        if not known.any():
            raise ValueError("A Wald test needs a variance, but the model estimated none.")
        if contrast is None:
            matrix = (
                np.eye(d)
                .reshape(*self.coef_.shape, d)[..., read_columns(self, features), :]
                .reshape(-1, d)
            )
        else:
            matrix = np.atleast_2d(np.asarray(contrast, dtype=float))
            if features is not None or matrix.shape[1:] != (d,) or not np.isfinite(matrix).all():
                raise ValueError(f"Pass either features or a finite contrast with {d} columns.")
        return self._wald(matrix, matrix @ self.coef_.ravel() - value)

    def _wald(self, contrast: Array, deviation: Array) -> Any:
        covariance = contrast @ np.nan_to_num(self.covariance_) @ contrast.T
        return ChiSquaredTest.of_normal(deviation, covariance)


def covariance_from(root: Array) -> tuple[Array, Array]:
    """The covariance and the standard errors; NaN where a coefficient was not estimated."""
    root = np.column_stack([root, np.where(root.any(axis=1), 0.0, np.nan)])
    covariance = root @ root.T
    return covariance, np.sqrt(np.diag(covariance))


def coefficient_table(names: Array, coef: Array, se: Array, level: float) -> pd.DataFrame:
    check_level(level)
    margin = stats.norm.ppf((1 + level) / 2) * se
    with np.errstate(over="ignore"):
        ratio = np.exp(coef)
    columns = {"coef": coef, "exp_coef": ratio, "se": se}
    columns |= {"lower": coef - margin, "upper": coef + margin, "z": coef / se}
    columns["p_value"] = 2 * stats.norm.sf(np.abs(coef / se))
    return pd.DataFrame(columns, index=pd.Index(names, name="feature"))
