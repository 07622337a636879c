"""The base of the models that have one linear predictor: coefficients and their uncertainty."""

import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._typing import Array
from ..curves import Curves
from ..exceptions import CollinearityWarning, IdentifiabilityWarning, SeparationWarning, first_few
from ..features import Whitening
from ..fitting.result import Recipe, Result
from ..inference.bands import CurveIntervals
from ..inference.bootstrap import BootstrapIntervals, bootstrap, replicate_deviations
from ..inference.profile import profile_root
from ..target import Sample
from ._base import SurvivalEstimator
from ._inputs import check_choice, check_level, feature_names, is_whole, read_times


class RegressionEstimator(SurvivalEstimator):
    """A subclass gives the recipe that fits whitened features, and reports its own results."""

    _models: tuple[str, ...] = ("po", "ph", "aft")
    model: str
    variance: str | None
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
        check_choice("model", self.model, self._models)
        check_choice("variance", self.variance, ["auto", "hessian", "profile", "bootstrap", None])
        if not is_whole(self.n_bootstrap) or self.n_bootstrap < 2:
            raise ValueError(f"n_bootstrap must be 2 or more; got {self.n_bootstrap!r}.")

    def _transform(self, X: Array) -> Array:
        return self._whitening.transform(X)

    def _fit(self, sample: Sample) -> Curves:
        if self.variance is not None and sample.cluster is not None and not sample.cluster.any():
            raise ValueError("y has a single cluster, and a cluster-robust variance needs many.")
        self._whitening = self._whiten(sample)
        sample = replace(sample, X=self._transform(sample.X))
        recipe = self._recipe(sample)
        result = recipe(sample)
        self.coef_ = self._whitening.matrix @ result.coef
        self._risk_coef = -result.coef if self.model == "aft" else result.coef
        self.log_likelihood_ = float(result.log_likelihood)
        self.converged_, self.n_iter_ = result.converged, result.n_iter
        self._warn_of_trouble(result)
        self._estimate_uncertainty(recipe, result, sample)
        self._report(result, sample)
        return result.curves

    def _warn_of_trouble(self, result: Result) -> None:
        names, whitening = feature_names(self), self._whitening
        if whitening.redundant.any():
            warnings.warn(
                f"Constant, or collinear with earlier columns: "
                f"{', '.join(map(repr, names[whitening.redundant]))}. "
                "Each gets coefficient 0 and no standard error.",
                CollinearityWarning,
                stacklevel=4,
            )
        if result.runaway.any():
            effect = np.abs(whitening.matrix @ result.runaway) * whitening.spread
            warnings.warn(
                f"Separation by {first_few(names[effect >= effect.max() / 4])}: the likelihood has "
                "no maximum at finite coefficients. A weak prior keeps them finite, so their size "
                "and their p-values are not findings.",
                SeparationWarning,
                stacklevel=4,
            )
        if result.caveat:
            warnings.warn(result.caveat, IdentifiabilityWarning, stacklevel=4)
        if not result.converged:
            warnings.warn(
                f"The fit stopped short of the maximum after {result.n_iter} steps.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _estimate_uncertainty(self, recipe: Recipe, result: Result, sample: Sample) -> None:
        self._intervals: CurveIntervals | None = None
        root = np.full((len(result.coef), 1), np.nan)
        if self.variance == "bootstrap":
            seeds = check_random_state(self.random_state).randint(2**31, size=self.n_bootstrap)
            coefs, curves = bootstrap(result.for_resamples(recipe), sample, seeds, self.n_jobs)
            root, self._intervals = replicate_deviations(coefs), BootstrapIntervals(curves)
        elif self.variance is not None:
            root, self._intervals = result.uncertainty(sample)
            if self.variance == "profile" and root.any():
                profile = result.profile(sample)
                root = profile_root(profile, result.coef, root, sample, self.n_jobs)
        root = self._whitening.matrix @ root
        root[~root.any(axis=1)] = np.nan  # redundant or fixed, so not estimated
        self.covariance_ = root @ root.T if root.size else np.full((len(root),) * 2, np.nan)
        self.standard_errors_ = np.sqrt(np.diag(self.covariance_))

    def predict(self, X: Any) -> Array:
        """A risk score per row: higher is earlier.

        It is the linear predictor, measured from the reference row, and negated for "aft".
        """
        return self._read_new(X) @ self._risk_coef

    def predict_survival_interval(
        self, X: Any, times: Any, *, level: float = 0.95, band: bool = False
    ) -> tuple[Array, Array]:
        """Confidence bounds ``(lower, upper)`` on survival, each of shape (n_samples, n_times).

        They hold at each time alone or, with ``band``, at all of a row's ``times`` together.
        """
        Z = self._read_new(X)
        check_level(level)
        if self._intervals is None:
            raise ValueError("Intervals need a variance, but the model was fitted with None.")
        return self._intervals.bounds(self._curves, Z, read_times(times), level, band)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients by feature, with standard errors, Wald intervals and p-values."""
        check_is_fitted(self)
        check_level(level)
        coef, se = self.coef_, self.standard_errors_
        margin = stats.norm.ppf((1 + level) / 2) * se
        with np.errstate(over="ignore"):
            ratio = np.exp(coef)
        columns = {"coef": coef, "exp_coef": ratio, "se": se}
        columns |= {"lower": coef - margin, "upper": coef + margin, "z": coef / se}
        columns["p_value"] = 2 * stats.norm.sf(np.abs(coef / se))
        return pd.DataFrame(columns, index=pd.Index(feature_names(self), name="feature"))
