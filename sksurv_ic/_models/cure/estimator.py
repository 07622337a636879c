"""Regression for a population in which some subjects never have the event."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..._baselines.piecewise.sieve import PiecesMixin
from ..._core.coefficients import CoefficientEstimator, coefficient_table, covariance_from
from ..._core.estimator import SmoothCurvesMixin
from ..._core.inputs import check_choice, check_whole, feature_names, read_columns, read_times
from ..._core.sample import Sample
from ..._core.whitening import Whitening
from ..._typing import Array
from ...exceptions import NoPlateauWarning, warn
from ...target.rules import USUAL_FIELDS, WINDOW_FIELDS
from .fit import CureRecipe, CureResult


class MixtureCureSurvival(PiecesMixin, SmoothCurvesMixin, CoefficientEstimator):
    """A logistic model for who is susceptible, and proportional hazards for when.

    ``S(t | x) = 1 - pi + pi * S0(t) ** exp(coef @ (x - reference))``, where
    ``pi = expit(incidence_intercept + incidence_coef @ x)`` and the hazard of ``S0`` is constant
    on pieces of time. ``S0`` ends at the last time at which an event can have happened, and weak
    priors keep the incidence and the hazards finite.

    ``y`` may be doubly censored, or exact, left-, right- or interval-censored with or without
    entry times. Predicted curves are the population's, in time since the origin.

    Parameters
    ----------
    n_pieces : "auto", int or list of int, default="auto"
        The number of pieces, or the candidates for it, from 1 to 256.
    knots : array-like, optional
        The interior knots, in place of ``n_pieces``.
    method : {"likelihood", "imputation"}, default="likelihood"
        Integrate over Turnbull's estimate for the origins, or draw from it and pool the fits by
        Rubin's rules. Imputation shrinks the latency coefficients when origin windows are long.
    n_imputations : int, default=20
    incidence_features, latency_features : list of names or positions, or a mask, optional
        The columns of each part; by default all. Others get coefficient 0 there.
    selection : {"aic", "bic", "cv"}, default="aic"
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        "auto" is "hessian". None skips the work. A ``cluster`` field in ``y`` makes each method
        cluster-robust.
    n_bootstrap : int, default=200
    n_jobs : int, optional
        Workers for the search, the imputations and the variance. Results do not depend on it.
    random_state : int, RandomState or None
        Seeds the imputations, the folds and the bootstrap.

    Attributes
    ----------
    coef_, standard_errors_ : ndarray of shape (n_features,)
        The latency part: log hazard ratios among the susceptible.
    covariance_ : ndarray of shape (n_features, n_features)
    incidence_coef_, incidence_standard_errors_ : ndarray of shape (n_features,)
        Log odds ratios of being susceptible.
    incidence_covariance_ : ndarray of shape (n_features, n_features)
    incidence_intercept_, incidence_intercept_standard_error_ : float
    n_pieces_ : int
    knots_ : ndarray of shape (n_pieces - 1,)
    baseline_hazards_ : ndarray of shape (n_pieces,)
        Of the susceptible at ``reference_``, the weighted mean of the features.
    end_time_ : float
        Whoever is free of the event until then counts as cured.
    reference_ : ndarray of shape (n_features,)
    selection_path_ : DataFrame
    log_likelihood_, aic_, bic_ : float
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
    unique_times_ : ndarray

    Examples
    --------
    >>> from sksurv_ic import MixtureCureSurvival
    >>> from sksurv_ic.datasets import make_cure
    >>> X, y = make_cure(2000, cured=0.3, random_state=0)
    >>> MixtureCureSurvival().fit(X, y).predict_cure_probability([[0, 0]]).round(1)
    array([0.3])
    """

    _fields = (*USUAL_FIELDS, *WINDOW_FIELDS)

    def __init__(
        self,
        n_pieces: Any = "auto",
        knots: Any = None,
        method: str = "likelihood",
        n_imputations: int = 20,
        incidence_features: Any = None,
        latency_features: Any = None,
        *,
        selection: str = "aic",
        variance: str | None = "auto",
        n_bootstrap: int = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_pieces = n_pieces
        self.knots = knots
        self.method = method
        self.n_imputations = n_imputations
        self.incidence_features = incidence_features
        self.latency_features = latency_features
        self.selection = selection
        self.variance = variance
        self.n_bootstrap = n_bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("method", self.method, ["likelihood", "imputation"])
        check_whole("n_imputations", self.n_imputations, 2)
        if self.method == "imputation" and self.variance == "profile":
            raise ValueError("Imputations are pooled by Rubin's rules, not by variance='profile'.")

    def _whiten(self, sample: Sample) -> Whitening:
        """The latency's columns, then the incidence's."""
        whole, matrices = Whitening.fit(sample.X, sample.weight), []
        redundant = np.zeros(sample.X.shape[1], dtype=bool)
        for name in ("latency_features", "incidence_features"):
            columns = np.sort(read_columns(self, getattr(self, name), name))
            part = Whitening.fit(sample.X[:, columns], sample.weight)
            matrices.append(np.eye(len(redundant))[:, columns] @ part.matrix)
            redundant[columns] |= part.redundant
        self._n_latency = matrices[0].shape[1]
        return replace(whole, matrix=np.hstack(matrices), redundant=redundant)

    def _recipe(self, sample: Sample) -> CureRecipe:
        n_imputations = self.n_imputations if self.method == "imputation" else 0
        return CureRecipe(self._sieve(), self._n_latency, n_imputations)

    def _report_coefficients(self, coef: Array, root: Array) -> None:
        d, matrix = self._n_latency, self._whitening.matrix
        self.coef_, self.incidence_coef_ = matrix[:, :d] @ coef[:d], matrix[:, d:] @ coef[d + 1 :]
        self.covariance_, self.standard_errors_ = covariance_from(matrix[:, :d] @ root[:d])
        incidence = covariance_from(matrix[:, d:] @ root[d + 1 :])
        self.incidence_covariance_, self.incidence_standard_errors_ = incidence
        at_zero = np.append(1.0, -self.reference_ @ matrix[:, d:])
        self.incidence_intercept_ = float(at_zero @ coef[d:])
        self.incidence_intercept_standard_error_ = float(np.linalg.norm(at_zero @ root[d:]))

    def _report(self, result: CureResult, sample: Sample) -> None:
        self._population = result.curves
        self.baseline_hazards_, self.end_time_ = result.curves.rates, float(result.curves.end)
        self._report_pieces(result.choice, sample)
        if not result.fitter.plateau:
            warn(
                "Follow-up shows no plateau: events still come at the end of it, so the cured "
                "cannot be told from those with a late event. The cure probabilities and the "
                "split into incidence and latency rest on assumptions.",
                NoPlateauWarning,
            )

    def _effects(self) -> Array:
        return np.array([self.coef_, self.incidence_coef_])

    def _row_scores(self, curves: Any, sample: Sample) -> Array:
        """The fit rules out events after its end. For those, the last hazard goes on."""
        endless = replace(curves, curves=replace(curves.curves, end=1e300))
        values, unruled = (each.row_log_likelihood(sample) for each in (curves, endless))
        late = sample.event & (sample.left >= curves.curves.end)
        return np.where(late, np.fmax(values, unruled), values)

    def predict(self, X: Any) -> Array:
        """A risk score per row: minus the mean event time, capped at the last training time."""
        Z = self._read_new(X)
        return -self._population.restricted_mean(Z, self.unique_times_[-1])

    def predict_cure_probability(self, X: Any) -> Array:
        """The chance of never having the event, given none by ``start_time_``."""
        return self.predict_survival_function(X, times=[np.inf])[:, 0]

    def predict_susceptible_survival(self, X: Any, times: Any) -> Array:
        """The curves of those who will have the event, of shape (n_samples, n_times)."""
        Z, times = self._read_new(X), np.maximum(read_times(times), self.start_time_)
        hazard = self._population.susceptible_hazard(Z, np.append(self.start_time_, times)[None])
        return np.exp(hazard[:, :1] - hazard[:, 1:])

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients by part and feature, with standard errors, intervals and p-values."""
        latency, names = super().summary(level), feature_names(self)
        incidence = coefficient_table(
            np.append("intercept", names),
            np.append(self.incidence_intercept_, self.incidence_coef_),
            np.append(self.incidence_intercept_standard_error_, self.incidence_standard_errors_),
            level,
        )
        parts = {
            "incidence": incidence.iloc[
                [0, *1 + np.sort(read_columns(self, self._fitted.incidence_features))]
            ],
            "latency": latency.iloc[np.sort(read_columns(self, self._fitted.latency_features))],
        }
        return pd.concat(parts, names=["part"])
