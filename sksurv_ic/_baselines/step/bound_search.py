"""Find the likelihood-ratio bounds on a step baseline at one time.

A bound is the most extreme value of the curve at time t among the baselines with

    deviance = 2 · (highest log-likelihood - log-likelihood) <= critical value.

No constrained solver is needed for that. Add one *pseudo-subject* whose event lies before t (or
after it), and refit. Its log-likelihood is monotone in the curve at t, so its weight is the
Lagrange multiplier of the fit that is constrained there. The deviance of the real rows grows with
that weight, and `weight_search` finds the weight at which it reaches the critical value.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._curves.conditional import ConditionalCurves, conditional_cumulative_hazard
from ..._data.imperfect_tests import certain_tests
from ..._data.sample import Sample
from ..._inference.covariance import sandwich_root
from ..._likelihood.latent.frailty import on_predictor
from ..._likelihood.model import Model
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array
from .curves import StepBaseline, Steps
from .problem import StratumLink, baseline_fit

# A bound's deviance is within this share of the critical value. That takes three or four refits.
_DEVIANCE_TOLERANCE = 0.01
# The search gives up after so many refits, since the deviance may never reach the critical value.
_MAX_REFITS = 30
# Above this cumulative hazard the survival is 0 for all purposes, so a bound can go no further.
_HAZARD_OF_NO_SURVIVAL = 20
# Below this one the survival is 1 for all purposes.
_HAZARD_OF_FULL_SURVIVAL = 1e-9
# The deviance is about quadratic in the weight, so this is its slope if both are on a log scale.
_EXPECTED_SLOPE = 2.0
# A secant's slope counts as at least this, since the deviance can be flat over a range of weights.
_MIN_SLOPE = 0.3
# One step changes the log of the weight by at most this, so each refit starts near its solution.
_MAX_STEP = 2.0


class BoundRequest(NamedTuple):
    """One time at which bounds are wanted.

    Attributes
    ----------
    time : float
        The time.
    critical_values : ndarray of shape (2,)
        The deviances at the survival's lower and upper bound, if the rows are independent.
    """

    time: float
    critical_values: Array


class BoundSearch:
    """A picklable function from a `BoundRequest` to the bounds on the baseline there.

    The coefficients are held at their estimates.

    Parameters
    ----------
    sample : Sample
        The training rows.
    fitted : Model
        The model that was fitted to them.
    span : ConditionalCurves
        The bounds are for subjects who reach its `start`, and have the event by its `end`.
    link : StratumLink, optional
        What adds the other strata, if they share frailties with these rows.
    """

    def __init__(
        self,
        sample: Sample,
        fitted: Model[StepBaseline],
        span: ConditionalCurves,
        link: StratumLink | None = None,
    ) -> None:
        """Recover the unconstrained maximum, with which every refit is compared."""
        # With the coefficients held, the linear predictor can stand for all the features.
        # Linked strata bring their own features, so those of all strata must then stay.
        reduced = (sample, fitted.coef) if link else on_predictor(sample, fitted.coef)
        self._sample, self._coef = reduced
        self._steps = fitted.baseline.steps
        self._start = span.start
        self._end = span.end
        self._maximum = baseline_fit(sample, fitted, link)

    def __call__(self, request: BoundRequest) -> tuple[float, float]:
        """Return the largest and the smallest cumulative hazard that the data allow."""
        time = request.time
        for_largest, for_smallest = self._design_effect(time) * request.critical_values
        largest = self._bound(time, for_largest, raise_hazard=True)
        smallest = self._bound(time, for_smallest, raise_hazard=False)
        return largest, smallest

    def _design_effect(self, time: float) -> float:
        """Return the sandwich variance of the cumulative hazard over that for independent rows.

        Under clusters or sampling weights, the likelihood ratio is too large by this factor.
        """
        sample = self._sample
        if not sample.needs_sandwich or not np.ptp(sample.unit):
            return 1.0
        jump_times = self._maximum.problem.support.right
        is_summed = (self._start < jump_times) & (jump_times <= time)
        direction = self._maximum.solve(is_summed.astype(float))
        influence = self._maximum.evaluation.row_slopes(direction, len(sample))
        robust_variance = sandwich_root(influence[None], sample).item() ** 2
        plain_variance = influence**2 @ (1 / sample.weight)
        # Before the first jump there is no score to go by, so the whole curve's stands in.
        if plain_variance == 0 and time < jump_times.max(initial=0.0):
            return self._design_effect(jump_times.max())
        if min(plain_variance, robust_variance) > 0:
            return float(robust_variance / plain_variance)
        return 1.0

    def _bound(self, time: float, critical: float, *, raise_hazard: bool) -> float:
        """Return the largest cumulative hazard if `raise_hazard`, and otherwise the smallest."""
        # These are the real rows, with those of any linked strata. The pseudo-subject comes last.
        sample = self._maximum.problem.sample
        n_rows = len(sample)
        if raise_hazard:
            augmented = self._with_pseudo_subject(left=self._start, right=time)
        else:
            augmented = self._with_pseudo_subject(left=time, right=self._end)
        problem = self._maximum.problem.on(augmented).holding(self._coef)
        is_pseudo_term = problem.likelihood.row == n_rows
        stopping = StoppingRule(tol=_DEVIANCE_TOLERANCE * critical / (sample.weight.sum() + 1))
        jumps = problem.jumps_near(self._steps)

        def refit(pseudo_weight: float) -> tuple[float, float]:
            """Refit from the last solution. Return the real rows' deviance, and the hazard."""
            nonlocal jumps
            term_weight = problem.likelihood.weight * np.where(is_pseudo_term, pseudo_weight, 1.0)
            fit = problem.fit(jumps, stopping, term_weight=term_weight)
            jumps = fit.params
            log_likelihood = sample.weight @ fit.evaluation.row_values(n_rows + 1)[:n_rows]
            deviance = 2 * (self._maximum.evaluation.value - log_likelihood)
            return deviance, self._conditional_hazard(fit.steps, time)

        # Start from the weight that would move a binomial share of n / 4 subjects to its bound.
        survival = np.clip(np.exp(-self._conditional_hazard(self._steps, time)), 0.02, 0.98)
        odds = (1 - survival) / survival if raise_hazard else survival / (1 - survival)
        first_weight = np.sqrt(critical * odds * self._sample.weight.sum() / 4)
        return weight_search(refit, first_weight, critical, early=raise_hazard)

    def _with_pseudo_subject(self, left: float, right: float) -> Sample:
        """Return the rows and one more, at the baseline, whose event lies in (left, right]."""
        sample = self._sample
        pseudo_subject = replace(
            Sample.censored(np.zeros_like(sample.X[:1]), np.array([left]), self._start, self._end),
            right=np.array([right]),
            # This cluster has no frailty.
            cluster=np.array([-1]),
            cell=np.zeros((1, 2)),
            sampling=np.ones(1),
            subject=np.array([-1]),
        )
        if sample.tests is not None:
            tests = certain_tests(pseudo_subject.left, pseudo_subject.right, sample.tests.shape[1])
            pseudo_subject = replace(pseudo_subject, tests=tests)
        # The joined sample has the columns of the first, which must include these two.
        rows = replace(sample, cutoff=sample.cutoffs, cluster=sample.unit)
        return Sample.joined([rows, pseudo_subject])

    def _conditional_hazard(self, steps: Steps, time: float) -> float:
        """Return the cumulative hazard at a time, given an event within the span."""
        times = np.array([self._start, time, self._end])
        at_start, at_time, at_end = steps.cumulative_hazard(times)
        return float(
            conditional_cumulative_hazard(at_start, at_time, at_end if self._end < np.inf else None)
        )


def weight_search(
    refit: Callable[[float], tuple[float, float]], weight: float, critical: float, early: bool
) -> float:
    """Return the cumulative hazard of the refit whose deviance is the critical value.

    The search also ends if the survival reaches 0 or 1 at a smaller deviance.

    Parameters
    ----------
    refit : callable
        Takes the pseudo-subject's weight, and returns the deviance and the cumulative hazard.
    weight : float
        The first weight to try.
    critical : float
        The deviance to reach.
    early : bool
        Whether the pseudo-subject has an early event, so that its weight raises the hazard.
    """
    root_finder = _RootOnLogScale()
    log_weight = float(np.log(weight))
    for _ in range(_MAX_REFITS):
        deviance, hazard = refit(np.exp(log_weight))
        log_excess = np.log(max(deviance / critical, 1e-6))
        if early:
            is_at_limit = hazard > _HAZARD_OF_NO_SURVIVAL
        else:
            is_at_limit = hazard < _HAZARD_OF_FULL_SURVIVAL
        if abs(log_excess) < _DEVIANCE_TOLERANCE or (is_at_limit and log_excess < 0):
            break
        log_weight = root_finder.next_guess(log_weight, log_excess)
    return hazard


class _RootOnLogScale:
    """Secant steps towards the root of a rising function, inside the bracket found so far.

    Each value costs a refit, and this search knows the slope to expect and needs no bracket to
    start from. SciPy's `brentq` and `toms748` need one, and take a quarter more refits. Its secant
    method takes about as many, but has no limit on its steps and keeps no bracket, which matters
    where the deviance is flat. All three also stop at other points within the tolerance, which
    moves a bound on the survival by up to 0.001.
    """

    def __init__(self) -> None:
        """Start without a bracket."""
        self._below_root = -np.inf
        self._above_root = np.inf
        self._previous: tuple[float, float] | None = None

    def next_guess(self, x: float, value: float) -> float:
        """Record the function's value at x, and return the point to try next."""
        if value < 0:
            self._below_root = x
        else:
            self._above_root = x

        slope = _EXPECTED_SLOPE
        if self._previous is not None:
            previous_x, previous_value = self._previous
            if x != previous_x:
                slope = max((value - previous_value) / (x - previous_x), _MIN_SLOPE)
        self._previous = (x, value)

        guess = x - float(np.clip(value / slope, -_MAX_STEP, _MAX_STEP))
        if self._below_root < guess < self._above_root:
            return guess
        return (self._below_root + self._above_root) / 2
