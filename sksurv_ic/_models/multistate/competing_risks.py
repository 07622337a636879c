"""The estimator for competing risks, whose times may be known only to an interval.

With h[k] for the hazard of cause k, and S for the chance of no event of any cause, an event of
cause k in (left, right] has the probability

    integral from left to right of  S(u) * h[k](u) du.

That involves the hazards of all causes. So they are fitted together: fitting each alone, with the
others as censoring, is right only for exact times. The module `fit` does so for smooth baselines,
and `npmle` for steps.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._data.arguments import MAX_CAUSES
from ..._data.sample import Sample
from ..._inference.result import Fitter, Result
from ..._typing import Array, EpisodeTable, Features, Target
from ...target.episodes import EPISODE_FIELDS
from ...target.rules import USUAL_FIELDS
from ..base.prediction_rows import CodedRows, PredictionRows
from ..base.strata import arrays_in
from .estimator import MultistateEstimator
from .npmle import MassFitter
from .step_incidences import StepIncidences


@dataclass(eq=False, repr=False)
class CompetingRisksSurvival(MultistateEstimator):
    """Cause-specific proportional hazards, for exact, interval-censored and current-status rows.

    Cause k has the hazard ``baseline_k(t) * exp(coef[k] @ (x - reference))``. An event of that
    cause in (left, right] has the probability of coming first, by that cause, somewhere in there.
    The ``cause`` in ``y`` may be -1 for unknown. The survival curves, hazards and quantiles are
    those of the first event of any cause. The features may change over time: build ``y`` with
    :meth:`IntervalSurv.from_start_stop` or :meth:`IntervalSurv.from_episodes`.

    Parameters
    ----------
    baseline : {"bernstein", "weibull", "step"}, default="bernstein"
        The form of each cause's baseline. "step" is the NPMLE, and takes no features.
    degree : "auto", int or list of int, default="auto"
        The degree of each Bernstein baseline, or the candidates for it. Each is chosen in turn, as
        in :class:`BernsteinSurvival`; "auto" goes up to 90.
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
        Workers for the profile, the bootstrap and step intervals. Results do not depend on it.
    formula : str, optional
        The right-hand side of an R-style formula, such as ``"arm * sex + bs(age, df=4)"``. Columns
        of ``X`` that it does not name are ignored.
    strata : str, int or list of them, optional
        Columns of ``X``, by name or position, whose levels each get baselines of their own.
        Each attribute that describes those is then a dict by stratum.
    bias_reduction : bool, default=True
        Whether, with Bernstein baselines, a Firth-type prior takes out the coefficients'
        small-sample bias away from zero.
    n_nodes : int, default=5
        The nodes in each panel of the quadrature over unseen times. Panels are halved as needed.
    alpha : float or "cv", default=0.0
        The strength of a penalty that is added to the mean negative log-likelihood, as in
        scikit-learn's ``ElasticNet``: ``alpha * (l1_ratio * |coef|_1 + (1 - l1_ratio) * |coef|^2
        / 2)``, over the coefficients of all causes. "cv" chooses it by five folds. Standardise the
        features first. A penalised fit has no standard errors, intervals or tests.
    l1_ratio : float, default=0.0
        From ridge (0) to the lasso (1).

    Attributes
    ----------
    causes_ : ndarray of shape (n_causes,)
        The names or numbers of the causes that have events: sorted, or in a category's order.
    coef_, standard_errors_ : ndarray of shape (n_causes, n_features)
        Log cause-specific hazard ratios.
    support_ : dict
        With steps: for each cause, the intervals (left, right] in which its incidence rises.
    covariance_ : ndarray
        Of ``coef_.ravel()``.
    degree_ : dict
        With Bernstein baselines, the degree of each.
    baseline_params_ : DataFrame
        With Weibull baselines, the ``shape`` and ``scale`` of each at ``reference_``.
    reference_ : ndarray of shape (n_features,)
        The weighted mean of the features, whose hazards are the baselines.
    log_likelihood_, aic_, bic_ : float
        The log-likelihood without any prior and, unless it has steps, the information criteria.
    alpha_ : float
        With a penalty: its strength.
    alpha_scores_ : Series
        With ``alpha="cv"``: the mean held-out log-likelihood at each strength that was tried.
    coef_names_ : ndarray
        The coefficients' names. A category has one for each level but the first.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share in the spread of the linear predictors.
    adjustments_ : list of str
        A sentence for each way in which this fit departed from plain maximum likelihood.
    resolution_ : float
        The step in which exact times were recorded; 0 if they were taken as truly exact.
    rounding_ : {"up", "nearest", "down", None}
        The direction in which exact times were taken to be rounded.
    converged_ : bool
        Whether the maximisation converged.
    n_iter_ : int
        The Newton steps of the last joint search.
    start_time_ : float
        The earliest entry. Predictions are for those who reach it without an event.
    strata_ : DataFrame
        With ``strata``: each one's ``n``, ``n_events``, ``start_time`` and ``cutoff``.
    unique_times_ : ndarray
        The finite, positive times in ``y``.

    Examples
    --------
    >>> from sksurv_ic import CompetingRisksSurvival, IntervalSurv
    >>> y = IntervalSurv.from_arrays([0, 1, 1, 2], [1, 2, 2, None], cause=[1, 1, 2, 0])
    >>> model = CompetingRisksSurvival("step").fit(None, y)
    >>> model.predict_cumulative_incidence(None, [1, 2]).round(2).tolist()
    [[[0.25, 0.5], [0.0, 0.25]]]
    """

    _fields = (*USUAL_FIELDS, *EPISODE_FIELDS, "cause")
    _baseline_choices = ("bernstein", "weibull", "step")

    def _transition_labels(self) -> pd.Index:
        return pd.Index(self.causes_, name="cause")

    def _read_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None, reset: bool
    ) -> Sample:
        """Return the rows with their causes numbered from 1, in the order of ``causes_``.

        A cause that the fit never saw gets the next number. Censored rows keep their 0, and events
        of an unknown cause their -1. If y has no causes, all events have the same one.
        """
        sample = super()._read_sample(X, y, sample_weight, reset)
        if sample.cause is not None:
            # Weights that change cut a subject into periods, and only the last can have its event.
            sample = replace(sample, cause=np.where(sample.event, sample.cause, 0))
        if reset:
            self.causes_ = sample.observed_causes()
            if len(self.causes_) > MAX_CAUSES:
                raise ValueError(f"y has {len(self.causes_)} causes; the most is {MAX_CAUSES}.")
            if sample.event.any() and not len(self.causes_):
                raise ValueError("No event has a known cause. Leave cause out of y.")
        return sample.coded_by(self.causes_)

    def _read_paths(self, coded: CodedRows, episodes: EpisodeTable) -> PredictionRows:
        if self._spec.has_steps:
            raise ValueError(
                "baseline='step' has no features that could follow episodes. Pass a row for each "
                "subject, with any start=."
            )
        return super()._read_paths(coded, episodes)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.alpha and self.baseline == "step":
            raise ValueError(
                "baseline='step' has no coefficients to penalise. Pass alpha=0, or use "
                "baseline='bernstein'."
            )

    def _fitter(self, sample: Sample) -> Fitter:
        if not self._spec.has_steps:
            return super()._fitter(sample)
        if sample.X.shape[1]:
            raise ValueError(
                "baseline='step' takes no features, so X may hold only the columns that strata= "
                "names. Leave the others out, pass X=None, or use baseline='bernstein'."
            )
        if sample.episodes is not None:
            raise ValueError(
                "baseline='step' cannot allow for gaps between a subject's episodes. Use "
                "baseline='bernstein'."
            )
        return self._stratified(MassFitter(self._states.n_exits, self._stopping, self.n_jobs))

    def _describe_baseline(self, result: Result, sample: Sample) -> dict[str, object]:
        if not self._spec.has_steps:
            return super()._describe_baseline(result, sample)
        assert isinstance(result.curves, StepIncidences)
        supports = [np.column_stack([steps.left, steps.right]) for steps in result.curves.masses]
        return {"support_": dict(zip(self.causes_.tolist(), supports, strict=True))}

    def _drop_intervals(self) -> list[Array]:
        return list(arrays_in(self.support_)) if self._spec.has_steps else []
