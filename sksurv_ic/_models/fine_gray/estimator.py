"""The estimator for Fine-Gray regression, whose times may be known only to an interval.

Once `last_visits` has censored the competing events, this is the Bernstein model with proportional
hazards. Its "survival curve" is 1 minus the cumulative incidence of the cause of interest.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..._baselines.smooth.bernstein import MAX_DEGREE, BernsteinFitter, BernsteinResult
from ..._baselines.smooth.families import Weibull
from ..._baselines.smooth.parametric import ParametricFitter
from ..._curves.conditional import ConditionalCurves
from ..._data.sample import Sample
from ..._inference.result import Fitter, Result
from ..._inference.summary import count_subjects
from ..._likelihood.curves import Curves
from ..._likelihood.effects import PH
from ..._typing import Array, Columns, EpisodeTable, Features, Target
from ..._utils.parameters import check_flag, read_sizes
from ...exceptions import refuse_rows
from ...target.causes import UNKNOWN_CAUSE, code_of_cause
from ...target.rules import USUAL_FIELDS
from ..base.mixins import SmoothCurvesMixin
from ..base.prediction_rows import PredictionRows
from ..base.regression import RegressionEstimator, SolvedSample
from ..base.specification import Specification
from .last_visits import (
    censor_competing_events,
    censored_at_typical_visit,
    censored_when_found,
    has_single_visits,
    is_competing,
    last_visit_quantiles,
)

# Competing events make the incidence level off, which the Weibull curve under a Bernstein baseline
# cannot do. AIC seldom pays to correct that, and on wide intervals its choice is then off by 4%.
# This degree removes most of the bias, and adds little to the variance.
_LEAST_DEGREE = 11

_NO_LIKELIHOOD = (
    "FineGraySurvival models the incidence of one cause alone, so it gives no probability to a "
    "competing event or to being free of all events. It therefore has no log-likelihood, score or "
    "residuals. In a search, pass scoring=sksurv_ic.metrics.brier_scorer, which scores that "
    "incidence. For a likelihood, use CompetingRisksSurvival."
)
_ESTIMATED_VISITS_NOTE = (
    "Subjects with a competing event stay at risk until a last visit whose distribution was "
    "estimated, so the standard errors are robust ones."
)
_SINGLE_VISITS_NOTE = (
    "No event follows a visit that found none, so each subject was taken to have a single visit."
)


@dataclass(eq=False, repr=False)
class FineGraySurvival(SmoothCurvesMixin, RegressionEstimator):
    """Fine-Gray regression for one cause, on exact, interval-censored and current-status rows.

    The cause has the cumulative incidence ``1 - exp(-H(t) * exp(coef @ (x - reference)))``, with a
    smooth baseline ``H`` as in :class:`BernsteinSurvival`. A positive coefficient means that more
    subjects have had this cause by any time. The other causes need no model. The end of follow-up
    may depend on the features and the strata.

    The survival curve is 1 minus this incidence, so it includes those who had a competing event.
    Quantiles and restricted means belong to that curve, and the hazard is the subdistribution
    hazard. With competing events there is no likelihood, and ``score`` raises an error. In a
    search, pass ``scoring=sksurv_ic.metrics.brier_scorer``.

    Parameters
    ----------
    cause : int or str, default=1
        The cause of interest, as ``y`` names it. All other causes compete with it.
    degree : "auto", int or list of int, default="auto"
        The degree of the Bernstein baseline, or the candidates for it. 0 is a Weibull baseline.
        With competing events, "auto" takes at least 11, so that the incidence can level off.
    max_iter : int, default=200
        The maximum number of Newton steps in one maximisation.
    tol : float, default=1e-10
        The convergence tolerance. The maximisation stops when the next step is expected to gain
        less than this much log-likelihood per subject.
    random_state : int, RandomState or None
        Seeds the bootstrap. Nothing else is random.
    keep_data : bool, default=False
        Whether a saved model keeps its training data. Some confidence intervals need them.
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        How the standard errors are computed. Where the end of follow-up is estimated, every method
        gives robust ones, and takes that estimate as known. None computes no standard errors.
    adjust : bool, default=True
        Whether to make the default corrections, which ``adjustments_`` lists. If False, tied times
        are exact unless ``y`` says otherwise, no row is left out, and a prior on the coefficients
        is used only if they would be infinite.
    n_bootstrap : int, default=200
        The number of resamples for ``variance="bootstrap"``.
    n_jobs : int, optional
        Workers for the degree search, the profile and the bootstrap. Results do not depend on it.
    formula : str, optional
        The right-hand side of an R-style formula, such as ``"arm * sex + bs(age, df=4)"``. Columns
        of ``X`` that it does not name are ignored.
    strata : str, int or list of them, optional
        Columns of ``X``, by name or position, whose levels each get a baseline of their own, and
        their own model for the end of follow-up.
    bias_reduction : bool, default=True
        Whether a Firth-type prior takes out the coefficients' small-sample bias away from zero.

    Attributes
    ----------
    causes_ : ndarray of shape (1,)
        The cause of interest.
    coef_, standard_errors_ : ndarray of shape (n_features,)
        Log subdistribution hazard ratios.
    covariance_ : ndarray of shape (n_features, n_features)
        Of ``coef_``.
    degree_ : int
        The chosen degree. Under strata it is a dict by stratum.
    reference_ : ndarray of shape (n_features,)
        The weighted mean of the features, whose curve is the baseline.
    log_likelihood_, aic_, bic_ : float
        Only if ``y`` has no competing event: the log-likelihood and the information criteria.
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
        Newton steps at the chosen degree.
    start_time_ : float
        The earliest entry. With competing events, all subjects must enter at this time.
    strata_ : DataFrame
        With ``strata``: each one's ``n``, ``n_events``, ``start_time`` and ``cutoff``.
    unique_times_ : ndarray
        The finite, positive times in ``y``.

    See Also
    --------
    CompetingRisksSurvival : Cause-specific hazards, which also take late entry and unknown causes.

    Examples
    --------
    >>> from sksurv_ic import FineGraySurvival
    >>> from sksurv_ic.datasets import make_competing_visits
    >>> X, y = make_competing_visits(300, random_state=0)
    >>> model = FineGraySurvival(cause=1).fit(X, y)
    >>> model.predict_cumulative_incidence(X[:5], [1, 2]).shape
    (5, 1, 2)
    """

    cause: int | str = 1
    degree: int | str | Sequence[int] = "auto"
    _: KW_ONLY
    strata: Columns = None
    bias_reduction: bool = True

    _fields = (*USUAL_FIELDS, "cause")
    _remedy_for_overfitting = "Use fewer features"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("bias_reduction", self.bias_reduction)

    def _specification(self) -> Specification:
        return replace(
            super()._specification(),
            strata=self.strata,
            effect="ph",
            merges_rows=True,
            label={"cause": self.cause, "strata": self.strata},
        )

    # ---------------------------------------------------------------------------------------------
    # Reading the data

    def _choose_cause(self, sample: Sample) -> None:
        """Set ``causes_`` from the training rows, and refuse those that cannot be fitted."""
        _refuse_unknown_causes(sample)
        causes = sample.observed_causes()
        # Without any event there is no cause to choose, and the base class says so.
        self.causes_ = causes[[code_of_cause(self.cause, causes) - 1]] if causes.size else causes
        self._has_competing_events = len(causes) > 1
        if self._has_competing_events:
            _refuse_late_entry(sample)

    def _read_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None, reset: bool
    ) -> Sample:
        """Return the rows with the cause of interest coded 1, and all other causes coded 2.

        New rows are read only for their likelihood, so they are refused where there is none.
        """
        sample = super()._read_sample(X, y, sample_weight, reset)
        if reset:
            self._choose_cause(sample)
        sample = sample.coded_by(self.causes_)
        if not reset and (self._has_competing_events or is_competing(sample).any()):
            raise ValueError(_NO_LIKELIHOOD)
        return sample

    # ---------------------------------------------------------------------------------------------
    # Fitting

    def _fit(self, sample: Sample) -> Curves:
        curves = super()._fit(sample)
        if not self._has_competing_events:
            return curves
        is_known = has_single_visits(sample)
        self.adjustments_.append(_SINGLE_VISITS_NOTE if is_known else _ESTIMATED_VISITS_NOTE)

        # The heading of the summary counts the competing events apart.
        facts = count_subjects(censored_when_found(sample))
        counts = facts["censoring"]
        assert isinstance(counts, dict)
        counts["right-censored"] = float(sample.count @ ~sample.event)
        counts["with a competing event"] = float(sample.count @ is_competing(sample))
        self._sample_facts = facts
        return curves

    def _fitter(self, sample: Sample) -> Fitter:
        fitter = BernsteinFitter(
            ParametricFitter(PH, Weibull(), self._stopping),
            degrees=read_sizes("degree", self.degree, 0, MAX_DEGREE),
            n_jobs=self.n_jobs,
            reduce_bias=self.bias_reduction and self.adjust,
            least_degree=_LEAST_DEGREE if self._has_competing_events else 0,
        )
        return self._stratified(fitter)

    def _whitened(self, sample: Sample) -> Sample:
        return censor_competing_events(super()._whitened(sample))

    def _solve(self, sample: Sample) -> SolvedSample:
        """Fit the rows, and return them so that later checks count only the cause of interest."""
        solved = super()._solve(sample)
        self._last_visits = last_visit_quantiles(solved.whitened)
        return solved._replace(sample=censored_when_found(sample))

    def _row_scores(self, curves: ConditionalCurves, sample: Sample) -> Array:
        """Return each row's log-likelihood or, with competing events, about its term in the fit.

        Those terms serve to judge outliers and to impute missing features.
        """
        return super()._row_scores(curves, censored_at_typical_visit(sample, self._last_visits))

    def _inflation_by_strata(self, sample: Sample) -> float:
        return super()._inflation_by_strata(censored_when_found(sample))

    def _scale(self) -> str:
        return "log subdistribution hazard ratio"

    def _describe_baseline(self, result: Result, sample: Sample) -> dict[str, object]:
        assert isinstance(result, BernsteinResult)
        return {"degree_": result.curves.baseline.degree}

    def _report_criteria(self, log_likelihood: float, n_parameters: float, sample: Sample) -> None:
        if self._has_competing_events:  # what was maximised is not comparable with any likelihood
            del self.log_likelihood_
        else:
            super()._report_criteria(log_likelihood, n_parameters, sample)

    # ---------------------------------------------------------------------------------------------
    # Predictions

    def _read_prediction_rows(
        self, X: Features, episodes: EpisodeTable | None = None, start: ArrayLike | None = None
    ) -> PredictionRows:
        rows = super()._read_prediction_rows(X, episodes, start)
        is_late = start is not None and (np.asarray(start, dtype=float) > self.start_time_).any()
        if is_late and self._has_competing_events:
            raise ValueError(
                "FineGraySurvival does not say who is free of the competing events, so it cannot "
                "predict from a later start. Use CompetingRisksSurvival, or refit to those who are "
                "free of any event at that time, with it as their entry."
            )
        return rows

    def _incidences(self, curves: ConditionalCurves, Z: Array, times: Array) -> Array:
        """Return the cumulative incidence under these curves, of shape (rows, 1, times)."""
        return 1 - curves.survival(Z, times[None])[:, None]

    def predict_cumulative_incidence(
        self, X: Features, times: ArrayLike, *, start: ArrayLike | None = None
    ) -> Array:
        """Predict the chance that the cause of interest has come first by each time.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, in the unit of ``y``. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those who are free of any event at this time. If the fit had competing events, it
            cannot be later than ``start_time_``.

        Returns
        -------
        ndarray of shape (n_samples, 1, n_times)
            The middle axis is that of ``causes_``, as in the other models with causes.
        """
        return 1 - self.predict_survival_function(X, times=times, start=start)[:, None]

    def predict_cumulative_incidence_interval(
        self,
        X: Features,
        times: ArrayLike,
        *,
        start: ArrayLike | None = None,
        level: float = 0.95,
        band: bool = False,
    ) -> tuple[Array, Array]:
        """Compute confidence bounds on :meth:`predict_cumulative_incidence`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, in the unit of ``y``. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            As in :meth:`predict_cumulative_incidence`.
        level : float, default=0.95
            The confidence level.
        band : bool, default=False
            Make the bounds hold at all of a row's ``times`` together, not at each alone.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples, 1, n_times)
            The bounds.
        """
        lower, upper = self.predict_survival_interval(X, times, start=start, level=level, band=band)
        return 1 - upper[:, None], 1 - lower[:, None]


def _refuse_unknown_causes(sample: Sample) -> None:
    """Raise a ValueError if the cause of some event was not recorded."""
    if sample.cause is not None:
        refuse_rows(
            np.bincount(sample.row, sample.cause == UNKNOWN_CAUSE) > 0,
            "FineGraySurvival needs the cause of every event, but it is unknown",
            "Use CompetingRisksSurvival, which allows for unknown causes.",
        )


def _refuse_late_entry(sample: Sample) -> None:
    """Raise a ValueError unless all rows enter at the same time."""
    refuse_rows(
        np.bincount(sample.row, sample.entry > sample.entry.min()) > 0,
        "FineGraySurvival takes no late entry, but entry is later than the earliest one",
        "Those who had a competing event before their entry would belong to its risk sets, and are "
        "never seen. Use CompetingRisksSurvival, which allows for late entry.",
    )
