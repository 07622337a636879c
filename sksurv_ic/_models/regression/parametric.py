"""Regression with a standard distribution as the baseline."""

from typing import Any

import numpy as np

from ..._baselines.smooth.families import Family, Gamma, LogLogistic, LogNormal, Weibull
from ..._baselines.smooth.result import ParametricRecipe, SmoothResult
from ..._core.inputs import check_choice
from ..._core.sample import Sample
from ...target.rules import USUAL_FIELDS, WINDOW_FIELDS
from .penalised import PenalisedEstimator

_FAMILIES: dict[str, Family] = {
    "exponential": Weibull(),
    "weibull": Weibull(),
    "lognormal": LogNormal(),
    "loglogistic": LogLogistic(),
    "gamma": Gamma(),
}


class ParametricSurvival(PenalisedEstimator):
    """Survival regression with a baseline from a standard family.

    With ``eta = coef @ (x - reference)``:

    - "aft": ``S(t | x) = S0(t * exp(-eta))``
    - "ph": ``S(t | x) = S0(t) ** exp(eta)``
    - "po": ``logit F(t | x) = logit F0(t) + eta``

    Rows may be exact, left-, right- or interval-censored, with or without entry times. They may
    also be doubly censored, with each origin taken as uniform in its window.

    Parameters
    ----------
    model : {"aft", "ph", "po"}, default="aft"
        Coefficients are log time ratios (positive is later), log hazard ratios, or log odds
        ratios of having had the event.
    distribution : {"weibull", "exponential", "lognormal", "loglogistic", "gamma"}
    reference : array-like of shape (n_features,) or dict, optional
        The row whose curve is the baseline. By default the weighted mean. It changes the fit
        where other rows leave the family, as under "ph" with a log-normal baseline.
    alpha : float, default=0.0
        The strength of a penalty that is added to the mean negative log-likelihood, as in
        scikit-learn's ``ElasticNet``: ``alpha * (l1_ratio * |coef|_1 + (1 - l1_ratio) * |coef|^2
        / 2)``. Standardise the features first. A penalised fit has no standard errors,
        ``covariance_``, ``aic_`` or ``bic_``.
    l1_ratio : float, default=0.0
        From ridge (0) to the lasso (1).
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        "auto" is "hessian". None skips the work. A ``cluster`` field in ``y`` makes each method
        cluster-robust.
    n_bootstrap : int, default=200
    n_jobs : int, optional
        Workers for the profile and the bootstrap.
    random_state : int, RandomState or None
        Seeds the bootstrap.

    Attributes
    ----------
    coef_, standard_errors_ : ndarray of shape (n_features,)
    covariance_ : ndarray of shape (n_features, n_features)
    baseline_params_ : dict
        The distribution at ``reference_``, with R's names: ``rate`` (exponential), ``meanlog``
        and ``sdlog`` (log-normal), or ``shape`` and ``scale``.
    reference_ : ndarray of shape (n_features,)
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
    >>> from sksurv_ic import ParametricSurvival
    >>> from sksurv_ic.datasets import load_hiv_denmark
    >>> ParametricSurvival().fit(*load_hiv_denmark()).coef_.round(3)
    array([-0.802,  0.04 , -0.02 ])
    """

    _models = ("aft", "ph", "po")
    _fields = (*USUAL_FIELDS, *WINDOW_FIELDS)

    def __init__(
        self,
        model: str = "aft",
        distribution: str = "weibull",
        *,
        reference: Any = None,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        variance: str | None = "auto",
        n_bootstrap: int = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.distribution = distribution
        self.reference = reference
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.variance = variance
        self.n_bootstrap = n_bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("distribution", self._distribution(), _FAMILIES)

    def _distribution(self) -> str:
        """Papers write "Weibull" and "log-normal"."""
        return str(self.distribution).lower().replace("-", "").replace("_", "")

    def _plain_recipe(self, sample: Sample) -> ParametricRecipe:
        name = self._distribution()
        return ParametricRecipe(self.model, _FAMILIES[name], unit_slope=name == "exponential")

    def _report(self, result: SmoothResult, sample: Sample) -> None:
        model = result.model
        log_scale, shape = model.origin + model.mu / model.slope, model.slope
        scale = float(np.exp(np.clip(log_scale, -700, 700)))
        self.baseline_params_ = {
            "exponential": {"rate": 1 / scale},
            "lognormal": {"meanlog": float(log_scale), "sdlog": 1 / shape},
            "gamma": {"shape": shape**2, "scale": scale / shape**2},
        }.get(self._distribution(), {"shape": shape, "scale": scale})
        self._report_criteria(len(result.problem.free), sample)
