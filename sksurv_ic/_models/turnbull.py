"""The survival curve without covariates or assumptions."""

from typing import Any

from .._baselines.step.npmle import StepResultsMixin, fit_npmle
from .._core.curves import Curves
from .._core.estimator import IntervalEstimator, NoFeaturesMixin
from .._core.sample import Sample


class Turnbull(NoFeaturesMixin, StepResultsMixin, IntervalEstimator):
    """The nonparametric maximum-likelihood curve: Kaplan-Meier for interval-censored data.

    It ignores ``X``. Rows may be exact, left-, right- or interval-censored, with or without entry
    times. The data place each drop only within an interval of ``support_``; predicted curves
    drop at its right end. ``score`` uses a smoothed copy of the curve.

    Parameters
    ----------
    variance : {"auto", "hessian", "profile", "bootstrap", None}, default="auto"
        Any method gives likelihood-ratio intervals, since neither the Hessian nor the bootstrap
        is valid for this curve. The model keeps the training times for them, unless this is None.
    n_jobs : int, optional
        Workers for the intervals.
    random_state : int, RandomState or None
        Nothing is random; it lets one parameter grid serve every estimator.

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
    resolution_ : float
        The step in which exact times were recorded; 0 if they were taken as truly exact.
    rounding_ : {"up", "nearest", "down", None}
        Which way they were taken to be rounded.
    converged_ : bool
    n_iter_ : int
    start_time_ : float
        The earliest entry, or the end of a steep fall before most subjects entered. Predicted
        curves are conditional on reaching it.
    unique_times_ : ndarray

    Examples
    --------
    >>> from sksurv_ic import IntervalSurv, Turnbull
    >>> y = IntervalSurv.from_arrays([0, 1, 2, 3], [1, 2, 3, 4])
    >>> Turnbull().fit(None, y).predict_survival_function(None, times=[1, 2, 3, 4])
    array([[0.75, 0.5 , 0.25, 0.  ]])
    """

    def __init__(
        self, *, variance: str | None = "auto", n_jobs: int | None = None, random_state: Any = None
    ) -> None:
        self.variance = variance
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, sample: Sample) -> Curves:
        self._check_clusters(sample)
        sample = sample.compacted()
        result = fit_npmle("ph", self.n_jobs, sample)
        self._report_maximum(result)
        self._report_steps(result)
        self._intervals = None if self.variance is None else result.uncertainty(sample)[1]
        return result.curves
