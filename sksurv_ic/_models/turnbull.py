"""The survival curve without covariates or assumptions.

The fit is the nonparametric maximum-likelihood estimate (NPMLE) in _baselines/step.
"""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._baselines.step.strata import StratifiableNpmleFitter
from .._data.arguments import read_weights
from .._data.risk_sets import RiskSet, risk_sets_by_group
from .._data.sample import Sample
from .._data.subjects import replace_unused_rows
from .._inference.curve_summary import curve_summary
from .._inference.result import Result
from .._likelihood.curves import Curves
from .._likelihood.effects import PH
from .._typing import Array, Columns, Features, Target
from .._utils.parameters import check_level
from ..target.episodes import Subjects
from ..target.imperfect_tests import TEST_FIELDS
from ..target.rules import REGRESSION_FIELDS
from .base.interval_estimator import IntervalEstimator
from .base.mixins import NoFeaturesMixin
from .base.prediction_rows import CodedRows
from .base.specification import Specification
from .base.step_results import describe_steps
from .base.strata import arrays_in

NO_SURVIVAL_CURVE = (
    "The model was fitted to recurrent events, so it has no survival curve to tabulate or draw. "
    "Use compare.expected_events, or build y from the time to each subject's first event."
)
# A model that is saved without its rows keeps the bounds on its medians at this level.
_SAVED_LEVEL = 0.95
# Each stratum's bounds take several refits, so with more strata they would make saving slow.
_MAX_STRATA_WITH_SAVED_BOUNDS = 20
# A share this little above one half is reached only where the curve leaves one half.
_JUST_OVER_HALF = 0.5 + 1e-8


@dataclass(eq=False, repr=False)
class Turnbull(NoFeaturesMixin, IntervalEstimator):
    """The nonparametric maximum-likelihood curve: Kaplan-Meier for interval-censored data.

    Of ``X`` it reads only the ``strata``. Rows may be exact, left-, right- or interval-censored,
    and truncated on either side. The data place each drop only within an interval of ``support_``;
    predicted curves fall gradually across it. ``score`` uses a smoothed copy of the curve.
    :meth:`summary` gives the usual tables of medians and of survival at chosen times.

    Parameters
    ----------
    max_iter : int, default=200
        The maximum number of Newton steps in one maximisation.
    tol : float, default=1e-10
        The convergence tolerance. The maximisation stops when the next step is expected to gain
        less than this much log-likelihood per subject.
    random_state : int, RandomState or None
        Nothing is random; it lets one parameter grid serve every estimator.
    keep_data : bool, default=False
        Whether a saved model keeps its training data. Some confidence intervals need them.
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        Any method gives likelihood-ratio intervals, since neither the Hessian nor the bootstrap
        is valid for this curve. The model keeps the training times for them, unless this is None.
    adjust : bool, default=True
        Whether to make the default corrections, which ``adjustments_`` lists. If False, the fit is
        plain maximum likelihood. Tied times are then exact unless ``y`` says otherwise, and no row
        is changed or left out. A prior is used only if the likelihood has no maximum.
    strata : str, int or list of them, optional
        Columns of ``X``, by name or position, whose levels each get a curve of their own.
        Each attribute that describes the curve is then a dict by stratum.
    n_jobs : int, optional
        Workers for the intervals.

    Attributes
    ----------
    support_ : ndarray of shape (n_drops, 2)
        The intervals (left, right] in which the curve drops.
    probabilities_ : ndarray of shape (n_drops,)
        The drops. What they leave of 1 lies past the last observed time.
    trusted_from_ : float
        The end of any steep fall that rests on few subjects; else the earliest entry.
    log_likelihood_ : float
        An exact time counts with its drop, so this cannot be compared with a smooth model's.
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
        The earliest entry, or the end of a steep fall before most subjects entered. Predicted
        curves are conditional on reaching it.
    cutoff_ : float
        Predicted curves are conditional on an event by then; inf unless every row has a cutoff.
    strata_ : DataFrame
        With ``strata``: each one's ``n``, ``n_events``, ``start_time`` and ``cutoff``.
    unique_times_ : ndarray
        The finite, positive ends of the training intervals.

    Examples
    --------
    >>> from sksurv_ic import IntervalSurv, Turnbull
    >>> y = IntervalSurv.from_arrays([0, 1, 2, 3], [1, 2, 3, 4])
    >>> Turnbull().fit(None, y).predict_survival_function(None, times=[1, 2, 3, 4])
    array([[0.75, 0.5 , 0.25, 0.  ]])
    """

    _: KW_ONLY
    strata: Columns = None
    n_jobs: int | None = None

    _fields = (*REGRESSION_FIELDS, *TEST_FIELDS)

    def _specification(self) -> Specification:
        return replace(super()._specification(), strata=self.strata, has_steps=True)

    def _read_training_sample(
        self, X: Features, y: Target, sample_weight: ArrayLike | None
    ) -> Sample:
        """Return the training rows, and count the subjects of each stratum as they were given.

        The sample cannot serve for that, since it has rounded times moved and some rows left out.
        """
        sample = super()._read_training_sample(X, y, sample_weight)
        target = self._read_target(y)
        if subjects := Subjects.in_target(target):
            X = replace_unused_rows(X, target, subjects)
        weight = read_weights(sample_weight, len(target))
        risk_sets = risk_sets_by_group(target, weight, self._read_strata(X, reset=True))

        # These are the numbers of the strata that get a curve, in the order of `strata_`.
        self._fitted_strata = None if sample.stratum is None else np.unique(sample.stratum)
        numbers = [0] if self._fitted_strata is None else self._fitted_strata
        self._risk_sets: list[RiskSet] = [risk_sets[number] for number in numbers]
        self._saved_median_bounds: tuple[Array, Array] | None = None
        return sample

    def _fit(self, sample: Sample) -> Curves:
        self._prepare_small_sample_correction(sample)
        sample = sample.compacted()
        # Without features, every kind of effect gives the same fit.
        fitter = self._stratified(StratifiableNpmleFitter(PH, self._stopping, self.n_jobs))
        result = fitter(sample)
        self._report_maximum(result, sample)
        self._report_baselines(result, sample)
        if self.variance is not None:
            _, self._intervals = result.uncertainty(sample)
        return result.curves

    def _describe_baseline(self, result: Result, sample: Sample) -> dict[str, object]:
        return describe_steps(result, sample)

    def _drop_intervals(self) -> list[Array]:
        return list(arrays_in(self.support_))

    def predict(self, X: Features) -> Array:
        """Compute a risk score.

        It is zero without strata. Under strata it is minus the mean event time, capped at the last
        training time.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            Only its number of rows matters, and any ``strata``.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher is earlier.
        """
        return self._minus_mean_time(X) if self._strata else super().predict(X)

    # ---------------------------------------------------------------------------------------------
    # The summary tables

    def summary(
        self, times: ArrayLike | None = None, *, level: float | None = 0.95
    ) -> pd.DataFrame:
        """Tabulate each stratum's median or, at chosen times, its survival.

        A model that was saved without ``keep_data=True`` still gives every count and estimate, and
        the 95% bounds on the medians of up to 20 strata. Other bounds need the training rows.

        Parameters
        ----------
        times : float or array-like of shape (n_times,), optional
            The times at which to report the survival, in the unit of ``y``.
        level : float or None, default=0.95
            The confidence level. The bounds are NaN if it is None, or if ``variance`` was.

        Returns
        -------
        DataFrame
            Without ``times``, it has a row for each stratum, with the columns ``subjects``,
            ``events``, ``median``, ``lower`` and ``upper``. A median or bound that is never reached
            is inf. With ``times``, it has a row for each stratum and time, with the columns
            ``at_risk``, ``survival``, ``lower`` and ``upper``.

        Notes
        -----
        Those at risk have entered before the time, and are known to be free of the event until
        then. The counts ignore sampling weights. If tests can err, they take a subject's first
        positive result as its event.

        Where a curve stays at exactly one half between two drops, the median is the middle of that
        stretch, as in R's ``survfit``. :meth:`predict_quantile` gives its beginning.

        Examples
        --------
        >>> from sksurv_ic import IntervalSurv, Turnbull
        >>> y = IntervalSurv.from_arrays([0, 1, 2, 3], [1, 2, 3, 4])
        >>> Turnbull().fit(None, y).summary(times=[1, 3])["at_risk"].tolist()
        [3, 1]
        """
        check_is_fitted(self)
        if self._has_mean_function:
            raise ValueError(NO_SURVIVAL_CURVE)
        if level is not None:
            check_level(level)
        if self._intervals is None:
            level = None
        if times is None:
            return self._table_of_medians(level)
        return self._table_at_times(self._read_times(times), level)

    def _table_of_medians(self, level: float | None) -> pd.DataFrame:
        """Return each stratum's counts, and its median with bounds."""
        rows = self._row_per_stratum()
        reaches_half, leaves_half = self.predict_quantile(rows, [0.5, _JUST_OVER_HALF]).T
        rests_at_half = np.isfinite(leaves_half) & ~np.isclose(leaves_half, reaches_half, atol=0)
        median = np.where(rests_at_half, (reaches_half + leaves_half) / 2, reaches_half)

        if level is None:
            lower = upper = np.full(len(median), np.nan)
        elif level == _SAVED_LEVEL and self._saved_median_bounds is not None:
            lower, upper = self._saved_median_bounds
        else:
            lower, upper = self.predict_quantile_interval(rows, level=level)
        # A bound that lies just after time 0 would be printed as 5e-324.
        lower = np.where(lower < np.finfo(float).tiny, 0.0, lower)

        counts = {
            "subjects": np.array([each.n_subjects for each in self._risk_sets]),
            "events": np.array([each.n_events for each in self._risk_sets]),
        }
        estimates = {"median": median, "lower": lower, "upper": np.maximum(upper, median)}
        index = self.strata_.index if self._strata else pd.Index(["All"])
        return curve_summary(index, counts, estimates, self._heading("Median times", level))

    def _table_at_times(self, times: Array, level: float | None) -> pd.DataFrame:
        """Return each stratum's number at risk at each time, and its survival with bounds."""
        rows = self._row_per_stratum()
        survival = self.predict_survival_function(rows, times=times)
        if level is None:
            lower = upper = np.full(survival.shape, np.nan)
        else:
            lower, upper = self.predict_survival_interval(rows, times, level=level)

        index = pd.Index(times, name="time")
        if self._strata:
            labels = self.strata_.index.repeat(len(times))
            levels = [labels.get_level_values(column) for column in range(labels.nlevels)]
            index = pd.MultiIndex.from_arrays(
                [*levels, np.tile(times, len(survival))], names=[*labels.names, "time"]
            )
        counts = {"at_risk": np.array([each.at_risk(times) for each in self._risk_sets])}
        estimates = {"survival": survival, "lower": lower, "upper": upper}
        return curve_summary(index, counts, estimates, self._heading("Survival", level))

    def _heading(self, quantity: str, level: float | None) -> list[str]:
        """Return the lines above a table: what it shows, any conditions, and the adjustments."""
        intervals = "" if level is None else f", with {100 * level:g}% intervals"
        lines = [f"{quantity} by Turnbull's estimate{intervals}"]
        if self._strata:
            if (self.strata_["start_time"] > 0).any():
                lines.append("Given no event by each stratum's start_time in strata_")
            if (self.strata_["cutoff"] < np.inf).any():
                lines.append("Given an event by each stratum's cutoff in strata_")
        else:
            if self.start_time_ > 0:
                lines.append(f"Given no event by time {self.start_time_:g}")
            if self.cutoff_ < np.inf:
                lines.append(f"Given an event by time {self.cutoff_:g}")
        return lines + [f"Adjusted: {sentence}" for sentence in self.adjustments_]

    def _row_per_stratum(self) -> CodedRows:
        """Return a row for each curve, which the ``predict_`` methods take in place of X."""
        return CodedRows(np.zeros((len(self._risk_sets), 0)), self._fitted_strata)

    def _read_rows(self, X: Features) -> CodedRows:
        return X if isinstance(X, CodedRows) else super()._read_rows(X)

    def _saved_without_rows(self) -> dict[str, object]:
        saved = super()._saved_without_rows()
        has_few_strata = len(self._risk_sets) <= _MAX_STRATA_WITH_SAVED_BOUNDS
        has_bounds = self._intervals is not None and not self._has_mean_function
        if has_bounds and has_few_strata and self._saved_median_bounds is None:
            saved["_saved_median_bounds"] = self.predict_quantile_interval(
                self._row_per_stratum(), level=_SAVED_LEVEL
            )
        return saved
