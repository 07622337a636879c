"""The base of the smooth regression models, which may have an elastic-net penalty."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..._baselines.smooth.bernstein import BernsteinFitter
from ..._baselines.smooth.parametric import ParametricFitter
from ..._baselines.strata_parameter import StratifiedEstimator
from ..._core.inputs import check_number, check_whole, feature_names, is_whole, read_per_feature
from ..._core.interval_estimator import HazardIntervalMixin
from ..._core.penalties import ElasticNet
from ..._core.reading import MAX_WIDE_FEATURES
from ..._core.regression import RegressionEstimator
from ..._core.result import Fitter, Result
from ..._core.sample import Sample
from ..._core.strata import split_strata, within_strata
from ..._core.whitening import Whitening
from ..._typing import Array
from .working_set import PenalisedFitter, coefficient_slopes

# Ridge never reaches zero, so its path starts as if this share were a lasso.
_LEAST_L1_RATIO = 1e-3
_NO_INFERENCE = "A penalised fit has no valid standard errors, intervals or tests"


class PenaltyPath(NamedTuple):
    """Falling ``alphas``, the coefficients with a row for each, and the fitted estimators."""

    alphas: Array
    coefs: pd.DataFrame
    estimators: list[Any]


@dataclass(eq=False, repr=False)
class PenalisedEstimator(HazardIntervalMixin, StratifiedEstimator, RegressionEstimator):
    """A subclass gives its fitter without the penalty."""

    _: KW_ONLY
    alpha: float = 0.0
    l1_ratio: float = 0.0

    # The parametric stage of the fit before this one on a path.
    _warm_start = None

    @abstractmethod
    def _plain_fitter(self, sample: Sample) -> ParametricFitter | BernsteinFitter: ...

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, 0, np.inf, "[)")
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        if self.alpha and self.variance not in ("auto", None):
            raise ValueError(f"{_NO_INFERENCE}, so variance={self.variance!r} needs alpha=0.")

    def _most_features(self) -> int:
        return MAX_WIDE_FEATURES if self.alpha and not self._strata else super()._most_features()

    def _whiten(self, sample: Sample) -> Whitening:
        whiten = Whitening.fit
        if self.alpha:  # the penalty is on the user's coefficients, and must stay a plain sum
            whiten = Whitening.scaling if self.l1_ratio else Whitening.rotation
        reference = read_per_feature(self, "reference", vars(self)["reference"])
        rows = sample.by_episode()
        return whiten(within_strata(rows.X, rows), rows.weight, reference)

    def _fitter(self, sample: Sample) -> Fitter:
        if not self.alpha:
            return self._plain_fitter(sample)
        strength, units = self.alpha * sample.weight.sum(), self._whitening.units
        l1, l2 = self.l1_ratio * units, (1 - self.l1_ratio) * units**2
        penalty = ElasticNet(strength * l1, strength * l2)
        return PenalisedFitter(self._plain_fitter(sample), penalty, self._warm_start)

    def _uncertainty(self, fitter: Fitter, result: Result, sample: Sample) -> Array:
        if not self.alpha:
            return super()._uncertainty(fitter, result, sample)
        self._parametric_stage = getattr(fitter, "start", None)  # strata start cold
        return np.zeros((len(result.coef), 0))

    def _report_coefficients(self, coef: Array, root: Array) -> None:
        if not self.alpha:
            return super()._report_coefficients(coef, root)
        self._whitened_coef, self.coef_ = coef, self._whitening.matrix @ coef
        self.standard_errors_ = np.full(len(self.coef_), np.nan)

    def _report_criteria(self, n_parameters: float, sample: Sample, maximum: Any = None) -> None:
        if not self.alpha:
            super()._report_criteria(n_parameters, sample, maximum)

    def _check_inference(self) -> None:
        if self._fitted.alpha:
            raise ValueError(f"{_NO_INFERENCE}. Fit with alpha=0, on rows that chose no feature.")

    def penalty_path(
        self, X: Any, y: Any, sample_weight: Any = None, *, alphas: Any = 20, eps: float = 0.05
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
        """
        if is_whole(alphas):
            check_whole("alphas", alphas, 1)
            check_number("eps", eps, 0, 1, "(]")
            check_number("l1_ratio", self.l1_ratio, 0, 1)
            first = 1 / max(self.l1_ratio, _LEAST_L1_RATIO)
            alphas = self._lasso_limit(X, y, sample_weight) * np.geomspace(first, eps, alphas)
        alphas = np.unique(np.asarray(alphas, dtype=float))[::-1]
        if len(alphas) == 0 or not (alphas > 0).all():
            raise ValueError(f"alphas must be a number of values, or positive ones; got {alphas}.")
        fits: list[Any] = []
        for alpha in alphas:
            model = clone(self).set_params(alpha=float(alpha))
            model._warm_start = fits[-1]._parametric_stage if fits else None
            fits.append(model.fit(X, y, sample_weight))
            del model._warm_start
        index, columns = pd.Index(alphas, name="alpha"), feature_names(fits[0])
        return PenaltyPath(alphas, pd.DataFrame([m.coef_ for m in fits], index, columns), fits)

    def _lasso_limit(self, X: Any, y: Any, sample_weight: Any) -> float:
        null = clone(self).set_params(alpha=1e100, l1_ratio=1.0).fit(X, y, sample_weight)
        sample, curves = (
            null._whitened(null._read_sample(X, y, sample_weight, False)),
            null._curves.curves,
        )
        parts = [(sample, curves)]
        if null._strata:
            parts = [(rows, curves.parts[k].curves) for k, rows in split_strata(sample).items()]
        slopes = np.abs(sum(coefficient_slopes(*part) for part in parts)) / null._whitening.units
        if not slopes.any():
            raise ValueError("No feature varies, so there is no path.")
        # Another degree has slightly other slopes, hence the margin.
        return 1.05 * slopes.max() / sample.weight.sum()
