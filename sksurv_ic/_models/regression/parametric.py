"""Regression with a standard distribution as the baseline.

The fit holds most families in one form, F(z) with z = slope * (log t - origin) - location. The
Gompertz and the generalized gamma have forms of their own. This module reads the estimator's
parameters, and translates those forms into each family's usual parameters.
"""

import re
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..._baselines.extended.fitter import ExtendedFitter
from ..._baselines.extended.generalized_gamma import GeneralizedGamma
from ..._baselines.extended.gompertz import Gompertz
from ..._baselines.smooth.baseline import SmoothBaseline
from ..._baselines.smooth.families import Family, Gamma, LogLogistic, LogNormal, Weibull
from ..._baselines.smooth.parametric import ParametricFitter
from ..._curves.conditional import ConditionalCurves
from ..._curves.paths import MarginalCurves
from ..._curves.strata import StratifiedCurves
from ..._curves.varying import VaryingCurves
from ..._data.sample import Sample
from ..._inference.intervals import CurveIntervals
from ..._inference.result import Result
from ..._likelihood.curves import Curves
from ..._likelihood.effects import EFFECTS
from ..._likelihood.model import Model
from ..._typing import Array
from ..._utils.parameters import check_choice
from ...target.fields import WINDOW_FIELDS
from ..base.mixins import SmoothCurvesMixin
from ..base.prediction_rows import CodedRows
from ..base.specification import FeatureValues, Specification
from .estimator import LinearPredictorEstimator

_FAMILIES: dict[str, Family] = {
    "exponential": Weibull(),
    "weibull": Weibull(),
    "lognormal": LogNormal(),
    "loglogistic": LogLogistic(),
    "gamma": Gamma(),
}
_DISTRIBUTIONS = (*_FAMILIES, "gompertz", "generalized_gamma")
# The parameters that can have either sign. All others are positive.
_SIGNED_PARAMETERS = {
    "lognormal": ["meanlog"],
    "gompertz": ["shape"],
    "generalized_gamma": ["mu", "Q"],
}


@dataclass(eq=False, repr=False)
class ParametricSurvival(SmoothCurvesMixin, LinearPredictorEstimator):
    """Survival regression with a baseline from a standard family.

    With ``eta = coef @ (x - reference)``:

    - "aft": ``S(t | x) = S0(t * exp(-eta))``
    - "ph": ``S(t | x) = S0(t) ** exp(eta)``
    - "po": ``logit F(t | x) = logit F0(t) + eta``

    Rows may be exact, left-, right- or interval-censored, and truncated on either side. They may
    also be doubly censored, with each origin taken as uniform in its window.

    Parameters
    ----------
    model : {"aft", "ph", "po"}, default="aft"
        Coefficients are log time ratios (positive is later), log hazard ratios, or log odds
        ratios of having had the event.
    distribution : str, default="weibull"
        The baseline's family: "weibull", "exponential", "lognormal", "loglogistic", "gamma",
        "gompertz" or "generalized_gamma". A Gompertz curve with a negative shape levels off, so
        its later quantiles are infinite. The generalized gamma is in Prentice's form.
    max_iter : int, default=200
        The maximum number of Newton steps in one maximisation.
    tol : float, default=1e-10
        The convergence tolerance. The maximisation stops when the next step is expected to gain
        less than this much log-likelihood per subject.
    random_state : int, RandomState or None
        Seeds the bootstrap, and the folds of ``alpha="cv"``.
    keep_data : bool, default=False
        Whether a saved model keeps its training data. Some confidence intervals need them.
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        How the standard errors are computed. "auto" gives those of "hessian", but ``summary`` then
        uses the profile likelihood where Wald's intervals would mislead. None computes no standard
        errors. With clusters or sampling weights, every method gives robust ones.
    adjust : bool, default=True
        Whether to make the default corrections, which ``adjustments_`` lists. If False, the fit is
        plain maximum likelihood. Tied times are then exact unless ``y`` says otherwise, and no row
        is changed or left out. A prior is used only if the likelihood has no maximum.
    n_bootstrap : int, default=200
        The number of resamples for ``variance="bootstrap"``.
    n_jobs : int, optional
        Workers for the profile and the bootstrap.
    formula : str, optional
        The right-hand side of an R-style formula, such as ``"arm * sex + bs(age, df=4)"``. Columns
        of ``X`` that it does not name are ignored.
    strata : str, int or list of them, optional
        Columns of ``X``, by name or position, whose levels each get a baseline of their own.
        Each attribute that describes the baseline is then a dict by stratum.
    alpha : float or "cv", default=0.0
        The strength of a penalty that is added to the mean negative log-likelihood, as in
        scikit-learn's ``ElasticNet``: ``alpha * (l1_ratio * |coef|_1 + (1 - l1_ratio) * |coef|^2
        / 2)``. "cv" chooses it by five folds. Standardise the features first. A penalised fit has
        no standard errors, intervals or tests.
    l1_ratio : float, default=0.0
        From ridge (0) to the lasso (1).
    time_varying : True, or list of names or positions, optional
        Under "ph", the features whose log hazard ratio is a smooth function of time. ``coef_`` is
        then its mean over the events; see ``effect_over_time`` and ``constancy_test``.
    time_varying_df : int, default=5
        The parameters of each such function, a natural cubic spline. 2 is a straight line.
    frailty : {"normal", "gamma"}, optional
        Under "ph", a random factor on the hazards of each ``cluster`` in ``y``: the exponential of
        a normal effect, or gamma with mean 1. Coefficients then compare subjects of one cluster,
        and curves are for a new cluster.
    frailty_entry : {"cluster", "subject"}, optional
        Needed for a frailty with late entry: whether whole clusters had to be free of the event to
        be seen (twin pairs), or their members entered one by one (herds, centres).
    reference : array-like of shape (n_features,) or dict, optional
        The row whose curve is the baseline. By default the weighted mean. It changes the fit
        where other rows leave the family, as under "ph" with a log-normal baseline.

    Attributes
    ----------
    coef_, standard_errors_ : ndarray of shape (n_features,)
        On the scale that ``model`` gives.
    covariance_ : ndarray of shape (n_features, n_features)
        Of ``coef_``.
    baseline_params_ : dict
        The distribution at ``reference_``, with R's names: ``rate`` (exponential), ``meanlog``
        and ``sdlog`` (log-normal), ``shape`` and ``rate`` (Gompertz), ``mu``, ``sigma`` and ``Q``
        (generalized gamma), or ``shape`` and ``scale``.
    reference_ : ndarray of shape (n_features,)
        The row whose curve is the baseline.
    log_likelihood_, aic_, bic_ : float
        The log-likelihood without any prior, and the information criteria.
    frailty_variance_ : float
        With ``frailty``: the variance of the normal effect, or of the gamma factor.
    cluster_effects_ : Series
        With ``frailty``: the posterior mean of the log of each cluster's factor.
    alpha_ : float
        With a penalty: its strength.
    alpha_scores_ : Series
        With ``alpha="cv"``: the mean held-out log-likelihood at each strength that was tried.
    coef_names_ : ndarray
        The coefficients' names. A category has one for each level but the first.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the variation in the linear predictor.
    adjustments_ : list of str
        A sentence for each way in which this fit departed from plain maximum likelihood.
    resolution_ : float
        The step in which exact times were recorded; 0 if they were taken as truly exact.
    rounding_ : {"up", "nearest", "down", None}
        The direction in which exact times were taken to be rounded.
    converged_ : bool
        Whether the maximisation converged.
    n_iter_ : int
        The number of Newton steps that the fit took.
    start_time_ : float
        The earliest entry time. Predicted curves are conditional on no event by then.
    cutoff_ : float
        Predicted curves are conditional on an event by then; inf where the scale is determined.
    strata_ : DataFrame
        With ``strata``: each one's ``n``, ``n_events``, ``start_time`` and ``cutoff``.
    unique_times_ : ndarray
        The finite, positive ends of the training intervals.

    Examples
    --------
    >>> from sksurv_ic import ParametricSurvival
    >>> from sksurv_ic.datasets import load_hiv_denmark
    >>> ParametricSurvival().fit(*load_hiv_denmark()).coef_.round(3)
    array([-0.802,  0.04 , -0.02 ])
    """

    model: str = "aft"
    distribution: str = "weibull"
    _: KW_ONLY
    reference: FeatureValues | None = None

    _models = ("aft", "ph", "po")
    _fields = (*LinearPredictorEstimator._fields, *WINDOW_FIELDS)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("model", self.model, self._models)
        check_choice("distribution", _standard_spelling(self.distribution), _DISTRIBUTIONS)

    def _specification(self) -> Specification:
        label = {
            "model": self.model,
            "distribution": self.distribution,
            "strata": self.strata,
            "time_varying": self.time_varying,
        }
        shared = super()._specification()
        return replace(shared, effect=self.model, reference=self.reference, label=label)

    def _baseline_fitter(self, sample: Sample) -> ParametricFitter | ExtendedFitter:
        self._family_name = _standard_spelling(self.distribution)
        if self._family_name not in _FAMILIES:
            return ExtendedFitter(EFFECTS[self.model], self._family_name, self._stopping)
        # The exponential distribution is the Weibull with its shape held at 1.
        held = frozenset(["log_slope"] if self._family_name == "exponential" else [])
        family = _FAMILIES[self._family_name]
        return ParametricFitter(EFFECTS[self.model], family, self._stopping, held)

    def _describe_baseline(self, result: Result, sample: Sample) -> dict[str, object]:
        return {"baseline_params_": _usual_parameters(self._family_name, result.curves)}

    def baseline_summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate ``baseline_params_`` with Wald's intervals.

        A parameter that must be positive has its interval computed on the log scale.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper`` by parameter, and under strata by stratum too.
        """
        check_is_fitted(self)
        bounds = self._bounds(level)
        fitted = self._curves.curves
        strata = np.sort(list(fitted.parts)) if isinstance(fitted, StratifiedCurves) else None
        n_baselines = 1 if strata is None else len(strata)
        references = CodedRows(np.tile(self.reference_, (n_baselines, 1)), strata)
        critical = bounds.critical_values(references)

        tables = []
        groups = bounds.intervals.groups(self._curves, self._as_curves_take(*references))
        for row, intervals, curves, _ in groups:
            tables.append(self._baseline_table(curves, intervals, critical[row].item()))
        if self._strata is None:
            return tables[0]
        return pd.concat(tables, keys=self._strata.labels[strata])

    def _baseline_table(
        self, curves: ConditionalCurves, intervals: CurveIntervals, critical: float
    ) -> pd.DataFrame:
        """Return one baseline's parameters, with Wald's intervals by the delta method."""

        def parameters_as_row(perturbed: ConditionalCurves, X: Array) -> Array:
            return np.array([list(_usual_parameters(self._family_name, perturbed.curves).values())])

        perturbations = intervals.perturbations(curves, np.zeros(0))
        _, errors = perturbations.errors(curves, parameters_as_row, np.zeros((1, 0)))

        parameters = _usual_parameters(self._family_name, curves.curves)
        estimate = np.array(list(parameters.values()))
        signed = _SIGNED_PARAMETERS.get(self._family_name, [])
        is_positive = np.array([name not in signed for name in parameters])
        margins = np.outer([-1, 1], critical * errors[0] / np.where(is_positive, estimate, 1.0))
        on_log_scale = estimate * np.exp(np.minimum(margins, 300))
        lower, upper = np.where(is_positive, on_log_scale, estimate + margins)
        index = pd.Index(list(parameters), name="parameter")
        return pd.DataFrame({"estimate": estimate, "lower": lower, "upper": upper}, index)


def _usual_parameters(family_name: str, curves: Curves) -> dict[str, float]:
    """Return the parameters of the baseline behind these curves, under the names that R uses."""
    assert isinstance(curves, Model | VaryingCurves | MarginalCurves)
    baseline = curves.baseline
    if isinstance(baseline, Gompertz):
        return {"shape": baseline.shape, "rate": baseline.rate}
    if isinstance(baseline, GeneralizedGamma):
        return {"mu": baseline.mu, "sigma": 1 / baseline.slope, "Q": baseline.q}
    assert isinstance(baseline, SmoothBaseline)
    slope = baseline.slope
    log_scale = baseline.origin + baseline.location / slope
    scale = float(np.exp(np.clip(log_scale, -700, 700)))
    match family_name:
        case "exponential":
            return {"rate": 1 / scale}
        case "lognormal":
            return {"meanlog": float(log_scale), "sdlog": 1 / slope}
        case "gamma":
            return {"shape": slope**2, "scale": scale / slope**2}
    return {"shape": slope, "scale": scale}


def _standard_spelling(distribution: object) -> str:
    """Return the name of a family as we spell it, since papers write "Weibull" and "log-normal"."""
    name = re.sub("[-_ ]", "", str(distribution).lower())
    is_generalized_gamma = name in ("generalizedgamma", "generalisedgamma", "gengamma")
    return "generalized_gamma" if is_generalized_gamma else name
