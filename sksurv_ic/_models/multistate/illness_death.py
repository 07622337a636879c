"""The estimator for an illness that is seen only at visits, and that competes with death.

Subjects go from healthy to ill, from healthy to dead, and from ill to dead. Someone who dies after
a healthy visit may have taken either way, so the likelihood adds up both (see `routes`). Treating
death as censoring ignores that, and also that the dead can no longer fall ill.

To what `MultistateEstimator` does, this module adds features that differ between the transitions,
the choice of a clock, and predictions for the three states. Those have the shape (rows, 3, times),
in the order healthy, ill, dead. Rounded times of death, overall survival and the survival of the
ill are in the folder `deaths`.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..._curves.conditional import ConditionalCurves
from ..._curves.strata import by_stratum
from ..._data.arguments import check_same_order, read_horizons, read_starts
from ..._data.recording import Recording
from ..._data.sample import Sample
from ..._design.formula.coding import Formulas
from ..._design.whitening import Whitening
from ..._inference.bounds import widened, wilson_bounds
from ..._typing import Array, Columns, Features, Target
from ..._utils.parameters import check_choice, check_number
from ...exceptions import refuse_rows
from ...target.fields import DEATH_FIELDS
from ...target.rules import USUAL_FIELDS
from ..base.prediction_rows import PredictionRows
from ..base.specification import Specification, single_formula
from .deaths.after_illness import survival_after_illness, with_times
from .deaths.overall import OverallSurvival
from .deaths.recording import death_sample, with_positive_durations
from .estimator import MultistateEstimator

# The user's labels of the transitions, in the order of their numbers in `states`.
TRANSITIONS = ("healthy_ill", "healthy_dead", "ill_dead")
# A subject is healthy, ill or dead.
_N_STATES = 3


class _StateShares(Protocol):
    """A prediction of three shares that sum to 1, such as the probabilities of the states."""

    def __call__(
        self,
        curves: ConditionalCurves,
        Z: Array,
        /,
        *,
        times: Array,
        start: float,
        rough: bool = False,
    ) -> Array:
        """Return the shares for rows of one stratum, of shape (rows, 3, times).

        `Z` is the matrix that the curves take. `rough` values are quicker, and serve for standard
        errors.
        """


class _Probabilities(Protocol):
    """A prediction of probabilities, or of other shares, whose times have been settled."""

    def __call__(self, curves: ConditionalCurves, Z: Array, /, *, rough: bool = False) -> Array:
        """Return the values for rows of one stratum, with the rows on the first axis."""


@dataclass(eq=False, repr=False)
class IllnessDeathSurvival(MultistateEstimator):
    """The illness-death model, with proportional hazards for each of its three transitions.

    Someone who dies, or is lost, after a healthy visit may have fallen ill unseen, and the
    likelihood allows for that. Build ``y`` with :meth:`IntervalSurv.from_illness_death`, or with
    :meth:`IntervalSurv.from_visits` and its ``death``. The transitions are "healthy_ill",
    "healthy_dead" and "ill_dead". The survival curves, hazards and quantiles are those of staying
    both alive and healthy, which in a trial is progression-free survival. :meth:`overall_survival`
    gives those of staying alive.

    Parameters
    ----------
    baseline : {"bernstein", "weibull"}, default="bernstein"
        The form of each transition's baseline.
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
        Workers for the profile and the bootstrap. Results do not depend on it.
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
        / 2)``, over the coefficients of all transitions. "cv" chooses it by five folds. Standardise
        the features first. A penalised fit has no standard errors, intervals or tests.
    l1_ratio : float, default=0.0
        From ridge (0) to the lasso (1).
    clock : {"forward", "reset"}, default="forward"
        What the hazard of dying ill follows. With "forward" it is the time in ``y``, as for the
        other hazards (a Markov model). With "reset" it is the time since the illness began (a
        semi-Markov model). The AIC and the score can be compared between the two.
    transition_features : dict, optional
        For some transitions, their own features: a list of names or positions, or a formula as
        text that begins with "~". The others keep all features, or ``formula``.

    Attributes
    ----------
    coef_, standard_errors_ : ndarray of shape (3, n_features)
        Log hazard ratios, with a row for each transition. They are 0 and NaN where a feature does
        not act on it.
    causes_ : ndarray of shape (2,)
        "illness" and "death without illness", the order of the cumulative incidences.
    covariance_ : ndarray
        Of ``coef_.ravel()``.
    degree_ : dict
        With Bernstein baselines, the degree of each.
    baseline_params_ : DataFrame
        With Weibull baselines, the ``shape`` and ``scale`` of each at ``reference_``. Under a reset
        clock, those of "ill_dead" are for the time since the illness began.
    reference_ : ndarray of shape (n_features,)
        The weighted mean of the features, whose hazards are the baselines.
    log_likelihood_, aic_, bic_ : float
        The log-likelihood without any prior, and the information criteria.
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

    References
    ----------
    Joly, Commenges, Helmer and Letenneur, "A penalized likelihood approach for an illness-death
    model with interval-censored data: application to age-specific incidence of dementia".

    Examples
    --------
    >>> from sksurv_ic import IllnessDeathSurvival
    >>> from sksurv_ic.datasets import make_illness_death
    >>> X, y = make_illness_death(random_state=0)
    >>> IllnessDeathSurvival().fit(X, y).predict_state_probabilities(X[:2], [1, 2, 3, 4]).shape
    (2, 3, 4)
    """

    _: KW_ONLY
    clock: str = "forward"
    transition_features: Mapping[str, Columns] | None = None

    _fields = (*USUAL_FIELDS, *DEATH_FIELDS)

    # ---------------------------------------------------------------------------------------------
    # The transitions and their features

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("clock", self.clock, ("forward", "reset"))
        features = self.transition_features
        if features is None:
            return
        if not isinstance(features, Mapping) or features.keys() - set(TRANSITIONS):
            raise ValueError(f"transition_features must be a dict with keys in {TRANSITIONS}.")

    def _transition_labels(self) -> pd.Index:
        return pd.Index(TRANSITIONS, name="transition")

    def _specification(self) -> Specification:
        specification = super()._specification()
        label = {**specification.label, "clock": "reset" if self.clock == "reset" else None}
        return replace(specification, formulas=self._formulas(), label=label)

    def _start_fit(self) -> None:
        super()._start_fit()
        # The results use the fit's choices, whatever `set_params` does later.
        self._transition_features = dict(self.transition_features or {})
        self._resets_clock = self.clock == "reset"

    def _whiten(self, sample: Sample) -> Whitening:
        """Whiten the features, and note the clock in the layout of the transitions."""
        whitening = super()._whiten(sample)
        self._states = replace(self._states, resets_clock=self._resets_clock)
        return whitening

    def _formulas(self) -> dict[str, str]:
        """Return a formula for each transition if any has its own, and else the common one."""
        transition_formulas = {
            transition: features
            for transition, features in (self.transition_features or {}).items()
            if isinstance(features, str) and features.startswith("~")
        }
        if not transition_formulas:
            return single_formula(self.formula)
        common_formula = "." if self.formula is None else self.formula  # "." is every column
        return dict.fromkeys(TRANSITIONS, common_formula) | transition_formulas

    def _columns_of(self, transition: Hashable) -> Array:
        label = str(transition)
        features = self._transition_features.get(label)
        formulas = self._spec.formulas
        if label in formulas and (features is None or features == formulas[label]):
            coding = self._features.coding
            assert isinstance(coding, Formulas)
            return coding.parts[label]
        return np.sort(self._features.find_columns(features, "transition_features"))

    # ---------------------------------------------------------------------------------------------
    # The times of death

    def _read_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None, reset: bool
    ) -> Sample:
        """Return the rows, with tied times of death read as rounded, as any exact times are.

        If y has no fields for death, everyone is alive when last seen.
        """
        sample = super()._read_sample(X, y, sample_weight, reset)
        if sample.death is None:
            never = np.full(len(sample), np.inf)
            sample = replace(sample, death=np.column_stack([sample.last_seen, never]))

        deaths = death_sample(sample)
        target = self._read_target(y)
        if reset:
            self.causes_ = np.array(["illness", "death without illness"])
            self._death_recording = Recording.of(deaths, target)
        deaths = self._death_recording.read(deaths, target, for_steps=False)
        sample = replace(sample, death=np.column_stack([deaths.left, deaths.right]))
        return with_positive_durations(sample) if self._resets_clock else sample

    def _report_rounding(self, sample: Sample, recording: Recording) -> None:
        """Report how the deaths were rounded if any was, and otherwise how the illnesses were."""
        deaths = death_sample(sample)
        is_rounded = deaths.event & (deaths.left < deaths.right)
        if is_rounded.any():
            cell = np.where(is_rounded[:, None], np.column_stack([deaths.left, deaths.right]), 0.0)
            super()._report_rounding(replace(deaths, cell=cell), self._death_recording)
        else:
            super()._report_rounding(sample, recording)
        # Rounded times of both kinds are reported as densities.
        self._log_likelihood_offset = -float(sample.weight @ sample.log_resolution)

    def _residuals(self, X: Features, y: Target, kind: str) -> Array:
        """Refuse the residuals that rest on a single event time."""
        raise ValueError("An illness-death model has only dfbeta residuals.")

    # ---------------------------------------------------------------------------------------------
    # Predictions

    def predict_state_probabilities(
        self, X: Features, times: ArrayLike, *, start: ArrayLike | None = None
    ) -> Array:
        """Predict the chance of being healthy, ill and dead at each time.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, in the unit of ``y``. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those who are healthy at this time, such as an age. By default ``start_time_``.

        Returns
        -------
        ndarray of shape (n_samples, 3, n_times)
            The three sum to 1.
        """
        rows = self._read_state_rows(X, start)
        from_start = partial(self._predict_shares, self._occupancy)
        return rows.by_start(from_start, self._read_row_times(times, rows))

    def predict_state_probabilities_interval(
        self, X: Features, times: ArrayLike, *, start: ArrayLike | None = None, level: float = 0.95
    ) -> tuple[Array, Array]:
        """Compute pointwise confidence bounds on :meth:`predict_state_probabilities`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, in the unit of ``y``. They may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those who are healthy at this time, such as an age. By default ``start_time_``.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples, 3, n_times)
            The bounds. Past the last time in ``y`` they trust the fitted hazards to go on.
        """
        rows = self._read_state_rows(X, start)
        from_start = partial(self._share_bounds, self._occupancy, level=level)
        bounds = rows.by_start(from_start, self._read_row_times(times, rows))
        return bounds[:, 0], bounds[:, 1]

    def predict_time_in_states(
        self, X: Features, horizon: ArrayLike, *, start: ArrayLike | None = None
    ) -> Array:
        """Predict the mean time spent healthy, ill and dead, up to a horizon.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        horizon : float or array-like of shape (n_horizons,) or (n_samples, n_horizons)
            A time on the clock of ``y``, such as the age 90. A column gives each row its own.
        start : float or array-like of shape (n_samples,), optional
            From this time on, for those who are healthy then. By default ``start_time_``.

        Returns
        -------
        ndarray of shape (n_samples, 3) or (n_samples, 3, n_horizons)
            The three sum to ``horizon - start``.
        """
        return self._durations(partial(self._predict_shares, self._time_shares), X, horizon, start)

    def predict_time_in_states_interval(
        self,
        X: Features,
        horizon: ArrayLike,
        *,
        start: ArrayLike | None = None,
        level: float = 0.95,
    ) -> tuple[Array, Array]:
        """Compute confidence bounds on :meth:`predict_time_in_states`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        horizon : float or array-like of shape (n_horizons,) or (n_samples, n_horizons)
            A time on the clock of ``y``, such as the age 90. A column gives each row its own.
        start : float or array-like of shape (n_samples,), optional
            From this time on, for those who are healthy then. By default ``start_time_``.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples, 3) or (n_samples, 3, n_horizons)
            The bounds.
        """
        share_bounds = partial(self._share_bounds, self._time_shares, level=level)
        bounds = self._durations(share_bounds, X, horizon, start)
        return bounds[:, 0], bounds[:, 1]

    def overall_survival(self, *, start: float | None = None) -> OverallSurvival:
        """Return a fitted estimator whose curves are those of being alive, whether healthy or ill.

        Its ``predict_`` methods give curves, hazards, quantiles and restricted means with their
        intervals. Pass it in place of this model to a display of curves, or compare arms by
        :func:`~sksurv_ic.compare.standardized_survival` and
        :func:`~sksurv_ic.compare.standardized_restricted_mean`.

        Parameters
        ----------
        start : float, optional
            For those who are healthy at this time. By default ``start_time_``. A later ``start``
            in one of the result's predictions is a time at which the subject is known to be alive.

        Returns
        -------
        estimator
            It takes the same ``X`` as this model. It only predicts, and has no fit of its own.
        """
        check_is_fitted(self)
        if start is None:
            start = self.start_time_
        check_number("start", start, self.start_time_, np.inf, "[)")
        return OverallSurvival._of(self, float(start))

    def predict_survival_after_illness(
        self, X: Features, times: ArrayLike, *, onset: ArrayLike, start: ArrayLike | None = None
    ) -> Array:
        """Predict the chance of being alive at each time, for those who fell ill at ``onset``.

        With ``clock="forward"`` the result depends on ``start`` alone, and not on an earlier onset.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, on the clock of ``y`` and not since the onset. They may differ by row.
        onset : float or array-like of shape (n_samples,)
            The time at which the illness began.
        start : float or array-like of shape (n_samples,), optional
            A time at which the subject is known to be alive and ill. By default ``onset``.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            It is 1 until ``start``.
        """
        rows = self._read_ill_rows(X, times, onset, start)
        return by_stratum(survival_after_illness, self._curves, rows.Z)

    def predict_survival_after_illness_interval(
        self,
        X: Features,
        times: ArrayLike,
        *,
        onset: ArrayLike,
        start: ArrayLike | None = None,
        level: float = 0.95,
    ) -> tuple[Array, Array]:
        """Compute pointwise confidence bounds on :meth:`predict_survival_after_illness`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        times : array-like of shape (n_times,) or (n_samples, n_times)
            The times, on the clock of ``y`` and not since the onset. They may differ by row.
        onset : float or array-like of shape (n_samples,)
            The time at which the illness began.
        start : float or array-like of shape (n_samples,), optional
            A time at which the subject is known to be alive and ill. By default ``onset``.
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples, n_times)
            The bounds. Past what ``y`` has seen, they trust the fitted hazard to go on.
        """
        rows = self._read_ill_rows(X, times, onset, start)
        bounds = self._probability_bounds(survival_after_illness, rows, level)
        return bounds[:, 0], bounds[:, 1]

    def _read_ill_rows(
        self, X: Features, times: ArrayLike, onset: ArrayLike, start: ArrayLike | None
    ) -> PredictionRows:
        """Return new rows of ill subjects, with their times in Z as `with_times` puts them."""
        coded = self._read_rows(X)
        if X is None:  # the one curve serves every onset and start
            n_starts = 1 if start is None else np.size(start)
            coded = coded.take(np.zeros(max(np.size(onset), n_starts), dtype=int))
        rows = PredictionRows(self._curves, self._as_curves_take(*coded), coded)
        check_same_order(X, onset, "onset")
        check_same_order(X, start, "start")
        onsets = read_starts(onset, len(rows.Z), self.unique_times_, name="onset")
        starts = onsets if start is None else read_starts(start, len(rows.Z), self.unique_times_)
        refuse_rows(
            starts < onsets,
            "start comes before onset",
            "Both are times on the clock of y, and the subject must be ill at start.",
        )
        if not self._resets_clock:
            refuse_rows(
                starts < self.start_time_,
                f"The prediction starts before the first entry, at {self.start_time_:g},",
                "The data say nothing of the hazard before then. Pass a later start.",
            )
        row_times = self._read_row_times(times, rows)
        return rows._replace(Z=with_times(rows.Z, onsets, starts, row_times))

    def _occupancy(
        self,
        curves: ConditionalCurves,
        Z: Array,
        *,
        times: Array,
        start: float,
        rough: bool = False,
    ) -> Array:
        """Return the probability of each state at each time, as `_StateShares` describes."""
        healthy, ill, _ = self._stratum_probabilities(curves, Z, times, start, rough=rough)
        dead = np.maximum(1 - healthy - ill, 0.0)
        return np.stack([healthy, ill, dead], axis=1)

    def _time_shares(
        self,
        curves: ConditionalCurves,
        Z: Array,
        *,
        times: Array,
        start: float,
        rough: bool = False,
    ) -> Array:
        """Return the expected share of the time until each of `times` that is spent in each state.

        That is the mean of the state's probability between the start and that horizon.
        """
        first_time = max(start, self.start_time_)
        shares = np.empty((len(Z), _N_STATES, len(times)))
        for i, horizon in enumerate(times):
            nodes, weights = self._averaging_rule(first_time, horizon, rough=rough)
            occupancy = self._occupancy(curves, Z, times=nodes, start=start, rough=rough)
            shares[..., i : i + 1] = occupancy @ weights[:, None] / weights.sum()
        return shares

    def _averaging_rule(self, start: float, horizon: float, *, rough: bool) -> tuple[Array, Array]:
        """Return the times and weights of a quadrature rule from `start` to `horizon`."""
        if not horizon > start:
            raise ValueError(f"horizon must lie after the start, {start:g}; got {horizon:g}.")
        accurate_rule, quick_rule = self._restricted_means(horizon, start)
        # The rules may begin before the start. The quick one will do only if most of it is left.
        use_quick_rule = rough and np.mean(quick_rule.times > start) > 0.5
        rule = quick_rule if use_quick_rule else accurate_rule
        is_after_start = rule.times > start
        return rule.times[is_after_start], rule.weights[is_after_start]

    def _durations(
        self,
        shares_of: Callable[[PredictionRows, float, Array], Array],
        X: Features,
        horizon: ArrayLike,
        start: ArrayLike | None,
    ) -> Array:
        """Turn shares of time into times. A single number as `horizon` gets no last axis."""

        def from_start(chosen: PredictionRows, start_time: float, horizons: Array) -> Array:
            """Return the times for rows that share a start and horizons."""
            spans = horizons - max(start_time, self.start_time_)
            return shares_of(chosen, start_time, horizons) * spans

        rows = self._read_state_rows(X, start)
        durations = rows.by_start(from_start, read_horizons(horizon, len(rows.Z)))
        return durations if np.ndim(horizon) else durations[..., 0]

    def _predict_shares(
        self, kind: _StateShares, rows: PredictionRows, start: float, times: Array
    ) -> Array:
        """Return the shares for rows with one start, each under the curves of its stratum."""
        return by_stratum(partial(kind, times=times, start=start), self._curves, rows.Z)

    def _share_bounds(
        self, kind: _StateShares, rows: PredictionRows, start: float, times: Array, *, level: float
    ) -> Array:
        """Return bounds on the shares for rows with one start, of shape (rows, 2, 3, times)."""
        return self._probability_bounds(partial(kind, times=times, start=start), rows, level)

    def _probability_bounds(
        self, shares: _Probabilities, rows: PredictionRows, level: float
    ) -> Array:
        """Return Wilson's pointwise bounds on any shares, with a second axis for the two bounds.

        Their standard errors come from the delta method.
        """
        estimate = by_stratum(shares, self._curves, rows.Z)

        def flat_rough_shares(curves: ConditionalCurves, Z: Array) -> Array:
            """Return rough shares for some rows of Z, with all of a row's values on one axis."""
            return shares(curves, Z, rough=True).reshape(len(Z), -1)

        lower = np.empty(estimate.shape)
        upper = np.empty(estimate.shape)
        # These shares depend on the hazards over a range, so they belong to no particular times.
        no_times = np.zeros(0)
        strata = self._intervals_at(level).groups(self._curves, rows.Z)
        for positions, intervals, curves, stratum_Z in strata:
            perturbations = intervals.perturbations(curves, no_times)
            _, standard_errors = perturbations.errors(curves, flat_rough_shares, stratum_Z)
            # The errors come from a fit of at least degree 4, whose bias is negligible. The bounds
            # are centred on that fit too.
            centre = np.minimum(shares(perturbations.given(curves), stratum_Z), 1.0)
            deviations = standard_errors.reshape(*centre.shape, 1)
            lower[positions], upper[positions] = wilson_bounds(
                centre, deviations, no_times, level, band=False
            )

        bounds = (np.minimum(lower, estimate), np.maximum(upper, estimate))
        if correction := self._curve_correction(*rows.coded):
            bounds = widened(estimate, bounds, correction.critical_value_ratio(level, 1))
        return np.stack(bounds, axis=1)
