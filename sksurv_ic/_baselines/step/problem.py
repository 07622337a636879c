"""Maximise the likelihood of a step model: the nonparametric maximum-likelihood estimate (NPMLE).

The baseline has one jump in each innermost interval. `StepProblem` first settles those that must
be zero or infinite. It then solves

    maximise  log-likelihood(coef, jumps)  subject to  jumps >= 0

over the others, by support reduction: Newton steps on the few jumps that are positive or promise
to be. The parameter vector holds the coefficients and then those *free* jumps, and `StepFit` is
the solution.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.linalg import LinAlgError

from ..._data.sample import Sample
from ..._inference.profile import ConstrainedMaximum
from ..._likelihood.effects import PH, PO, Effect
from ..._likelihood.model import Model
from ..._likelihood.penalties import ConstraintPenalty, ElasticNet
from ..._optimize.problem import ROUGH_TOLERANCE, Maximum
from ..._optimize.solvers.chain import ChainInformation
from ..._optimize.solvers.newton import Solution, StoppingRule, maximize
from ..._optimize.solvers.support_reduction import DAMPING, SupportReduction, information_in_logs
from ..._typing import Array
from .curves import StepBaseline, Steps
from .imperfect_tests import (
    INFINITE_JUMP,
    RESTARTING_JUMP,
    CautiousSupportReduction,
    with_infinite_jumps,
)
from .innermost import NO_CUTOFF, InnermostIntervals
from .likelihood import StepLikelihood, StepPoint

# This stands for an infinite jump before later entries, so that the later curve can be recovered.
CERTAIN_JUMP = 40.0
# So many rounds bring the start close enough for full Newton steps. Each costs far less than one.
_SELF_CONSISTENCY_ROUNDS = 4
# A smaller jump would be lost in the round-off of the level that it starts from.
_MIN_STARTING_JUMP = 1e-13
# Expected counts cap the cumulative hazard here, so that later intervals keep some probability.
_MAX_CUMULATIVE_HAZARD = 15.0
# A search stops on the net gain of a curve's tail, in which positive and negative results nearly
# cancel. So the tail is negligible once their gross stake is within this many tolerances.
_TAIL_TOLERANCES = 1e3
# A rough search has a wide tolerance, but may not give up more log-likelihood than this.
_MAX_TAIL_LOSS = 0.01

# A function that joins one stratum's problem to those of the strata that share its frailties.
type StratumLink = Callable[[StepProblem], StepProblem]


@dataclass(frozen=True)
class StepFit(Maximum):
    """The solution of a `StepProblem`.

    Attributes
    ----------
    problem : StepProblem
        What was solved.
    params : ndarray of shape (n_coef + n_free_jumps,)
        The coefficients, and then a jump for each interval of the problem's `support`.
    evaluation : StepPoint
        The likelihood and its derivatives at `params`.
    last_step : ndarray of shape (n_coef + n_free_jumps,)
        The solver's last Newton step. It stays large where the coefficients have no maximum.
    """

    problem: StepProblem
    params: Array
    evaluation: StepPoint
    last_step: Array
    # The information at each amount of damping that `solve` has tried. Each keeps its own factor.
    _damped_information: dict[float, ChainInformation] = field(default_factory=dict, init=False)

    @property
    def coef(self) -> Array:
        """The fitted coefficients. There are none if the problem holds them."""
        return self.params[: self.problem.likelihood.n_coef]

    @property
    def jumps(self) -> Array:
        """The free jumps, many of which are zero."""
        return self.params[len(self.coef) :]

    @property
    def precision(self) -> float:
        """The precision of the normal prior on the coefficients, or 0 if the fit had none."""
        return self.evaluation.likelihood.precision

    @cached_property
    def every_jump(self) -> Array:
        """The jump in each of the sample's innermost intervals, whether free or settled."""
        return self.problem.every_jump(self.jumps)

    @cached_property
    def steps(self) -> Steps:
        """The fitted baseline."""
        return self.problem.steps(self.jumps)

    def constrained_maximum(self, stopping: StoppingRule) -> ConstrainedMaximum:
        """Return a picklable function that maximises the objective under a given constraint."""
        return partial(_constrained_maximum, self.problem, self.params, stopping, self.precision)

    def influence(self, directions: Array) -> Array:
        """Return each row's weighted score along k directions, of shape (k, n_rows).

        `directions` has the shape (n_params, k). If those are columns of the inverse information,
        the result is what each row adds to the matching parameters.
        """
        n_rows = len(self.problem.sample)
        slopes = [self.evaluation.row_slopes(direction, n_rows) for direction in directions.T]
        return np.reshape(slopes, (-1, n_rows))

    def solve(self, target: Array) -> Array:
        """Return the inverse information times a vector, with the jumps at zero held there.

        The information is damped by the least amount that makes it positive definite. If no amount
        does, the result is zero.
        """
        is_positive = (self.jumps > 0) & (self.jumps != INFINITE_JUMP)
        is_moving = np.append(np.ones(len(self.coef), dtype=bool), is_positive)
        solution = np.zeros_like(self.params)
        for damping in DAMPING:
            with suppress(LinAlgError):
                if damping not in self._damped_information:
                    information = information_in_logs(self.evaluation, self.jumps, is_positive)
                    self._damped_information[damping] = information.damped(damping)
                solution[is_moving] = self._damped_information[damping].solve(target[is_moving])
                break
        return solution


class StepProblem:
    """The intervals where the baseline can jump, and the likelihood of the free jumps.

    Where no subject is seen to survive an interval, the best jump is infinite, and an event that
    may lie there says no more than that it is not earlier. Such jumps are settled beforehand. An
    event that came earlier than it had to, given its cutoff, bounds a jump as a survivor does.

    Parameters
    ----------
    sample : Sample
        The rows.
    effect : Effect
        PH or PO.
    complete : bool
        Whether the baseline falls to zero by the last cutoff, if every row has one. Without
        features that loses nothing, since only F(t) / F(last cutoff) is determined. The rows on
        either side of a deserted interval (see `InnermostIntervals.deserted`) are then fitted
        apart, which saves a long slide to the boundary. Under PO the later rows are left out,
        since odds have no ratio after a certain event.
    cox_form : bool
        Whether exact times count as in Cox's model, where their jumps are never infinite.

    Attributes
    ----------
    everywhere : InnermostIntervals
        All the innermost intervals of the sample.
    support : InnermostIntervals
        The intervals whose jumps are free, with the rows as the likelihood sees them.
    in_cox_form : ndarray of shape (n_rows,)
        A mask of the rows that take Cox's form.
    likelihood : StepLikelihood
        The likelihood of the coefficients and the free jumps.
    own_jumps : slice
        The free jumps that belong to the `support`. That is all, unless other strata are linked.
    """

    own_jumps = slice(None)

    def __init__(
        self, sample: Sample, effect: Effect = PH, complete: bool = True, cox_form: bool = False
    ) -> None:
        """Settle the jumps that are zero or infinite, and build the likelihood of the others."""
        self.sample = sample
        self.effect = effect
        self.complete = complete
        self.cox_form = cox_form
        self.everywhere = InnermostIntervals.of(sample)

        if sample.tests is None:
            self._settle_jumps()
        else:
            self._leave_jumps_free()
        self.likelihood = StepLikelihood.of(effect, sample, self.support, self.in_cox_form)

    def _settle_jumps(self) -> None:
        """Find the jumps that must be zero or infinite, and set the `support` of the others."""
        intervals = self.everywhere
        if self.complete and intervals.has_cutoff.all():
            intervals = intervals.for_complete_curve(keep_later_rows=self.effect != PO)
        self.in_cox_form = (
            self.cox_form & self.sample.pointlike & (intervals.high == intervals.low + 1)
        )

        is_finite = intervals.survivors() + intervals.earlier_events() > 0
        is_finite[intervals.low[self.in_cox_form]] = True
        if self.effect == PO:
            # Later entrants feel every jump before them, not only those that they survive.
            n_finite = intervals.low.max()
            if is_finite.any():
                n_finite = max(n_finite, np.flatnonzero(is_finite)[-1] + 1)
            is_finite = np.arange(len(intervals)) < n_finite
            self._is_free = is_finite
        else:
            self._is_free = is_finite & self.everywhere.may_hold_an_event()

        # Of the jumps that nothing bounds, the fewest that explain their events are infinite.
        unbounded = intervals.keeping(~is_finite)
        self._infinite_jumps = np.flatnonzero(~is_finite)[unbounded.piercing()]
        # Those events then count as censored at their left ends.
        is_explained = unbounded.low < unbounded.high
        intervals = replace(
            intervals,
            high=np.where(is_explained, intervals.low, intervals.high),
            cutoff=np.where(is_explained, NO_CUTOFF, intervals.cutoff),
        )
        self.support = intervals.keeping(self._is_free)

    def _leave_jumps_free(self) -> None:
        """Do the same for tests that err, none of which can settle a jump."""
        self.in_cox_form = np.zeros(len(self.sample), dtype=bool)
        self._infinite_jumps = np.zeros(0, dtype=int)
        # Under proportional hazards, what happens before the first entry cancels.
        self._is_free = (self.everywhere.right > self.sample.entry.min()) | (self.effect == PO)
        self.support = self.everywhere.keeping(self._is_free)

    def on(self, sample: Sample) -> StepProblem:
        """Return the same problem with other rows, and with its coefficients free."""
        return StepProblem(sample, self.effect, complete=self.complete, cox_form=self.cox_form)

    def without_frailty(self) -> StepProblem:
        """Return the same problem with independent rows."""
        return self.on(replace(self.sample, frailty=None))

    def holding(self, coef: Array) -> Self:
        """Return the problem of the baseline alone, with the coefficients held at these values."""
        problem = copy(self)
        problem.likelihood = self.likelihood.holding(coef)
        return problem

    def fit(
        self,
        start: Array | None = None,
        stopping: StoppingRule | None = None,
        *,
        precision: float = 0.0,
        constraint: ConstraintPenalty | None = None,
        penalty: ElasticNet | None = None,
        term_weight: Array | None = None,
    ) -> StepFit:
        """Maximise the likelihood, from the parameters `start` if they are given.

        The tolerance of `stopping` is per subject. `precision`, `constraint` and `penalty` are as
        in `StepLikelihood`, and `term_weight` replaces its `weight`.
        """
        likelihood = replace(
            self.likelihood,
            precision=precision,
            constraint=constraint,
            penalty=penalty,
            weight=self.likelihood.weight if term_weight is None else term_weight,
        )
        if start is None and self.sample.frailty:
            # Steps without the frailty cost far less.
            rough_fit = self.without_frailty().fit(
                stopping=StoppingRule(tol=ROUGH_TOLERANCE),
                precision=precision,
                constraint=constraint,
                penalty=penalty,
            )
            start = rough_fit.params
        elif start is None:
            start = np.concatenate([np.zeros(likelihood.n_coef), self.starting_jumps()])

        stopping = (stopping or StoppingRule()).for_total(self.sample.weight.sum())
        has_lasso = penalty.l1 > 0 if penalty else False
        if likelihood.tests:
            solution = _maximize_for_tests(likelihood, start, has_lasso, stopping)
        else:
            rule: SupportReduction[StepPoint] = SupportReduction(
                likelihood.n_coef, likelihood.needed, nonsmooth=has_lasso
            )
            solution = maximize(likelihood, start, rule, stopping)
        params, point, last_step, converged, n_iter = solution
        return StepFit(
            log_likelihood=point.log_likelihood,
            converged=converged,
            n_iter=n_iter,
            problem=self,
            params=params,
            evaluation=point,
            last_step=last_step,
        )

    def every_jump(self, jumps: Array) -> Array:
        """Return a jump for each innermost interval: these free ones, and the settled ones."""
        every_jump = np.zeros(len(self.everywhere))
        every_jump[self._is_free] = np.where(jumps == INFINITE_JUMP, np.inf, jumps)
        is_after_all_rows = self._infinite_jumps >= self.everywhere.low.max()
        every_jump[self._infinite_jumps] = np.where(is_after_all_rows, np.inf, CERTAIN_JUMP)
        return every_jump

    def steps(self, jumps: Array) -> Steps:
        """Return the baseline that has these free jumps."""
        every_jump = self.every_jump(jumps)
        is_positive = every_jump > 0
        return Steps(
            left=self.everywhere.left[is_positive],
            right=self.everywhere.right[is_positive],
            jumps=every_jump[is_positive],
        )

    def jumps_near(self, steps: Steps) -> Array:
        """Return free jumps that are close to a similar sample's baseline, as a valid start.

        Each step goes to the last interval of the support that lies inside its own, if there is
        one. Events that are left without any hazard then get small jumps.
        """
        support = self.support
        position = np.searchsorted(support.right, steps.right, side="right") - 1
        is_placed = position >= 0
        is_placed[is_placed] = support.left[position[is_placed]] >= steps.left[is_placed]
        finite_jumps = np.where(steps.jumps < CERTAIN_JUMP, steps.jumps, 1.0)
        jumps = np.bincount(position[is_placed], finite_jumps[is_placed], len(support))
        jumps = jumps.astype(float)
        jumps[jumps > 0] += _MIN_STARTING_JUMP

        n_positive_before = np.append(0, np.cumsum(jumps > 0))
        has_no_hazard = n_positive_before[support.low] == n_positive_before[support.high]
        unexplained = replace(support, high=np.where(has_no_hazard, support.high, support.low))
        jumps[unexplained.piercing()] += 1 / len(self.sample)
        return jumps

    def starting_jumps(self) -> Array:
        """Return free jumps from a few rounds of Turnbull's self-consistency (EM) iteration.

        It ignores the features and uses few intervals: those that the events need, and about
        2·n^(1/3) more at quantiles of the right ends, since the maximum has jumps of that order.
        """
        support = self.support
        is_chosen = support.piercing()
        has_event = support.low < support.high
        if has_event.any():
            n_quantiles = int(2 * has_event.sum() ** (1 / 3))
            last_intervals = np.sort(support.high[has_event]) - 1
            ranks = np.linspace(0, len(last_intervals) - 1, n_quantiles).astype(int)
            is_chosen[last_intervals[ranks]] = True
        chosen, weight = support.keeping(is_chosen).merged(self.sample.weight)

        # These first hazards give every interval about the same probability.
        chosen_jumps = 1 / (1.0 + np.arange(len(chosen), 0, -1))
        for _ in range(_SELF_CONSISTENCY_ROUNDS):
            events, at_risk = expected_counts(chosen, weight, chosen_jumps)
            chosen_jumps = -np.log1p(-np.clip(events / at_risk, 1e-12, 0.99))
        jumps = np.zeros(len(support))
        jumps[is_chosen] = chosen_jumps
        return jumps


def _maximize_for_tests(
    likelihood: StepLikelihood, start: Array, has_lasso: Array | bool, stopping: StoppingRule
) -> Solution[StepPoint]:
    """Maximise the likelihood of tests that err, and then settle any jump that grew without end."""
    n_coef = likelihood.n_coef
    rule = CautiousSupportReduction(n_coef, likelihood.needed, nonsmooth=has_lasso)
    start = np.where(start == INFINITE_JUMP, RESTARTING_JUMP, start)
    solution = maximize(likelihood, start, rule, stopping)

    coef, jumps = np.split(solution.params, [n_coef])
    at_stake = solution.point.log_likelihood_at_stake()
    tolerance = min(_TAIL_TOLERANCES * stopping.tol, _MAX_TAIL_LOSS)
    settled = with_infinite_jumps(jumps, likelihood.chains, at_stake, tolerance)
    if np.array_equal(settled, jumps):
        return solution
    params = np.concatenate([coef, settled])
    return solution._replace(params=params, point=likelihood(params))


def _constrained_maximum(
    problem: StepProblem,
    start: Array,
    stopping: StoppingRule,
    precision: float,
    constraint: ConstraintPenalty | None,
) -> float:
    """Return the highest value of the objective under a constraint on the coefficients."""
    return problem.fit(start, stopping, precision=precision, constraint=constraint).evaluation.value


def allows_cox_form(sample: Sample, effect: Effect) -> bool:
    """Return whether exact times can take Cox's form.

    That needs proportional hazards, and no integral over a frailty or up to a cutoff.
    """
    return bool(effect == PH and not sample.frailty and sample.cutoffs.min() == np.inf)


def baseline_fit(
    sample: Sample, fitted: Model[StepBaseline], link: StratumLink | None = None
) -> StepFit:
    """Refit a model's baseline to a sample, from its steps and with its coefficients held.

    A fitted model keeps no likelihood, so this is how its derivatives are recovered. With a
    `link`, the baselines of the other strata are refitted too.
    """
    steps = fitted.baseline.steps
    reaches_zero = len(steps.jumps) > 0 and steps.jumps[-1] == np.inf
    is_turnbull = len(fitted.coef) == 0 and not sample.recurrent
    cox_form = not is_turnbull and allows_cox_form(sample, fitted.effect)
    problem = StepProblem(sample, fitted.effect, complete=reaches_zero, cox_form=cox_form)
    problem = (link(problem) if link else problem).holding(fitted.coef)
    return problem.fit(problem.jumps_near(steps))


def fit_turnbull(sample: Sample) -> StepFit:
    """Return Turnbull's estimate: the fit without the sample's features."""
    return StepProblem(sample.without_features()).fit()


def expected_counts(
    intervals: InnermostIntervals, weight: Array, jumps: Array
) -> tuple[Array, Array]:
    """Return the expected number of events in each interval, and the expected number at risk.

    This is the E-step of Turnbull's iteration, without features: each event is shared among its
    intervals in proportion to their probabilities under the `jumps`. `weight` is that of the rows.
    """
    n_levels = len(intervals) + 1
    has_event = intervals.low < intervals.high
    low = intervals.low[has_event]
    high = intervals.high[has_event]

    hazard_before = np.minimum(np.cumsum(jumps) - jumps, _MAX_CUMULATIVE_HAZARD)
    probability = np.exp(-hazard_before) * -np.expm1(-jumps)
    probability_after = np.append(np.cumsum(probability[::-1])[::-1], 0.0)
    event_probability = np.maximum(probability_after[low] - probability_after[high], 1e-14)
    events = probability * intervals.covering(low, high, weight[has_event] / event_probability)
    events = np.maximum(events, 1e-14 * weight.min())

    entries = np.bincount(intervals.entered, weight, n_levels)
    censorings = np.bincount(intervals.low[~has_event], weight[~has_event], n_levels)
    earlier_events = np.cumsum(events) - events
    at_risk = np.cumsum(entries - censorings)[:-1] - earlier_events
    return events, np.maximum(at_risk, events)
