"""Likelihood-ratio intervals for the curves of the competing-risks NPMLE.

Let p be the probability of a given event by some time. Its interval holds the values for which

    deviance(p) = 2 * (highest log-likelihood - highest log-likelihood with that p)

is below a critical value. We find the constrained maxima by Lagrange's method. A *pseudo-subject*
who has the event by then is added to the sample, and pulls p up as its weight grows. Another, who
does not have it, pulls p down. Each weight is raised until the deviance of the real rows reaches
the critical value.

All bounds are on 1 - p, so that they have the form of bounds on a survival curve.

A mean over several strata also needs to know how much of their errors cancels. The delta method
tells that, with the masses at zero held there. It gives no interval by itself.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import stats
from scipy.linalg import block_diag

from ..._baselines.step.bound_search import weight_search
from ..._baselines.step.intervals import independent_moves, times_to_search
from ..._curves.conditional import ConditionalCurves
from ..._data.sample import Sample
from ..._inference.covariance import sandwich_root
from ..._inference.intervals import DIFFERENCE_STEP, CurveIntervals, DeltaMethodPerturbations
from ..._likelihood.curves import View
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array
from ..._utils.saving import Withheld
from ..._utils.tasks import in_parallel
from ...target.causes import UNKNOWN_CAUSE
from .masses import MassProblem
from .probabilities import IncidenceView
from .step_incidences import StepIncidences

# The bounds at one time take some ten refits. So at most this many times are searched, and the
# bounds at others are interpolated.
_MAX_SEARCHED_TIMES = 25
# A refit finds its log-likelihood to about this, which is far below any critical value.
_REFIT_TOLERANCE = 1e-3
# An estimated design effect may shrink the critical value to this share, but no further.
_MIN_DESIGN_EFFECT = 0.5


@dataclass(frozen=True)
class MassIntervals(CurveIntervals):
    """The intervals for the survival, or for 1 minus one cause's cumulative incidence.

    Attributes
    ----------
    sample : Sample
        The rows from which the curves were fitted.
    n_causes : int
        The number of causes.
    masses : ndarray
        The masses at the maximum of their `MassProblem`.
    max_log_likelihood : float
        The highest log-likelihood of those rows.
    n_jobs : int or None
        The number of workers, each of which takes some of the times.
    view : IncidenceView or None
        The cause, and the time from which its incidence counts. None stands for the survival.
    """

    sample: Sample
    n_causes: int
    masses: Array
    max_log_likelihood: float
    n_jobs: int | None
    view: IncidenceView | None = None

    def for_view(self, view: View, curves: ConditionalCurves) -> CurveIntervals:
        assert isinstance(view, IncidenceView)
        return replace(self, view=view)

    def _without_rows(self) -> Withheld:
        return Withheld("the intervals of step incidences")

    def perturbations(self, curves: ConditionalCurves, times: Array) -> DeltaMethodPerturbations:
        """Refuse, since the delta method misses that a mass may lie anywhere in its interval."""
        raise ValueError(
            "Step incidences have intervals only for curves. Use baseline='bernstein'."
        )

    def perturbations_for_means(
        self, curves: ConditionalCurves, times: Array
    ) -> DeltaMethodPerturbations:
        """Return perturbations that carry the error of every cause's incidence at these times."""
        fitted = curves.curves
        assert isinstance(fitted, StepIncidences)
        problem = MassProblem.of(self.sample, self.n_causes)
        maximum = problem.likelihood(self.sample.weight)(self.masses)

        # Each sum is the share of all the mass that one cause has in the intervals begun by a time.
        times = np.append(times, curves.start)
        begun = [intervals.left <= times[:, None] for intervals in problem.innermost]
        is_summed = block_diag(*begun, np.zeros((0, 1))) * (self.masses > 0)
        sums = np.unique(is_summed, axis=0)
        shares = sums - (sums @ self.masses / self.masses.sum())[:, None]
        moves = independent_moves(shares, np.array([maximum.solve(row) for row in shares]))
        if self.sample.needs_sandwich and len(moves):
            slopes = np.array([problem.row_slopes(self.masses, move) for move in moves])
            moves = sandwich_root(slopes * self.sample.weight, self.sample).T @ moves

        is_kept = np.append(self.masses[:-1] > 0, True)
        moved_masses = (self.masses + DIFFERENCE_STEP * moves)[:, is_kept]
        others = [fitted.with_masses(masses / masses.sum()) for masses in moved_masses]
        return DeltaMethodPerturbations(fitted, others)

    def bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        start = max(curves.start, self.view.start if self.view else 0.0)
        is_after_start = times > start
        bounds = np.ones((2, len(times)))
        if is_after_start.any():
            bounds[:, is_after_start] = self._search(times[is_after_start], start, level, band=band)
        estimate = curves.survival(X, times[None])
        return np.minimum(bounds[0], estimate), np.maximum(bounds[1], estimate)

    def _search(self, times: Array, start: float, level: float, *, band: bool) -> Array:
        """Return the lower and upper bounds at times after `start`, of shape (2, times)."""
        observed_times = self.sample.unique_times()
        # All times after the data have the same bounds, and a pseudo-subject needs a finite one.
        times = np.minimum(times, 2 * observed_times.max(initial=start))
        ranks, searched_ranks, searched = times_to_search(
            observed_times, times, _MAX_SEARCHED_TIMES
        )

        # A band holds at all the searched times together, by Šidák's correction.
        pointwise_level = level ** (1 / len(searched_ranks)) if band else level
        # The smaller quantile of a single cause under continuous visits covers only 92% here.
        critical = stats.chi2.ppf(pointwise_level, 1)
        bounds_at = partial(self._bounds_at, start=start, critical=critical)
        searched_bounds = in_parallel("intervals", bounds_at, list(times[searched]), self.n_jobs)
        return np.array(
            [np.interp(ranks, searched_ranks, side) for side in np.transpose(searched_bounds)]
        )

    def _bounds_at(self, time: float, *, start: float, critical: float) -> tuple[float, float]:
        """Return the lower and the upper bound at one time, given no event by `start`."""
        sample = self.sample
        has_event = sample.right <= time
        cause = UNKNOWN_CAUSE  # an event of any cause
        if self.view:
            cause = self.view.exit + 1
            has_event &= sample.cause == cause
        critical *= _design_effect(sample, has_event)

        problem = self._with_pseudo_subjects(start, time, cause)
        lower = self._bound(problem, critical, adds_event=True)
        upper = self._bound(problem, critical, adds_event=False)
        return lower, upper

    def _with_pseudo_subjects(self, start: float, time: float, cause: int) -> MassProblem:
        """Return the problem with three last rows, which all enter at `start`.

        The second has an event of the cause by `time`, and the third has any other outcome. The
        first is censored at `time`, and never gets any weight. It divides an innermost interval
        that holds this time, so that the interval's probability can go to either side.
        """
        pseudo_subjects = replace(
            Sample.censored(np.zeros((3, 0)), np.array([time, start, start]), entry=start),
            right=np.array([np.inf, time, np.inf]),
            cause=np.array([0, cause, 0]),
            cutoff=None,
        )
        # A joined sample has only the fields of its first part. So the pseudo-subjects, which have
        # the fewest, go first and are then moved to the end.
        joined = Sample.joined([pseudo_subjects, self.sample])
        order = np.roll(np.arange(len(joined)), -3)
        return MassProblem.of(joined.take(order), self.n_causes).with_complement()

    def _bound(self, problem: MassProblem, critical: float, *, adds_event: bool) -> float:
        """Return the lower bound on 1 - p if weight goes to the event, and else the upper."""
        # The row that only divides an interval counts as a real one of no weight.
        real_weight = np.append(self.sample.weight, 0.0)
        n_rows = len(real_weight)
        stopping = StoppingRule(tol=_REFIT_TOLERANCE / n_rows)
        real_likelihood = problem.likelihood(np.append(real_weight, [0.0, 0.0]))
        masses: Array | None = None  # each refit starts from the one before

        def refit(weight: float) -> tuple[float, float]:
            """Return the deviance and -log(1 - p) when the pseudo-subject has this weight."""
            nonlocal masses
            pseudo_weights = [weight, 0.0] if adds_event else [0.0, weight]
            masses = problem.fit(stopping, np.append(real_weight, pseudo_weights), masses).params
            deviance = 2 * (self.max_log_likelihood - real_likelihood(masses).log_likelihood)
            probabilities = problem.matrix @ problem.chains.levels(masses)
            event, no_event = probabilities[n_rows : n_rows + 2]
            return deviance, -np.log(max(no_event / (event + no_event), 1e-300))

        first_weight = np.sqrt(critical * real_weight.sum()) / 2
        cumulative_hazard = weight_search(refit, first_weight, critical, early=adds_event)
        return float(np.exp(-cumulative_hazard))


def _design_effect(sample: Sample, has_event: Array) -> float:
    """Return the factor by which clusters or sampling weights inflate the deviance.

    We take it from a simpler statistic: the weighted share of the rows in the mask `has_event`. It
    is that share's sandwich variance over its variance for independent subjects.
    """
    scores = sample.weight * (has_event - np.average(has_event, weights=sample.weight))
    if not sample.needs_sandwich or not scores.any():
        return 1.0
    sandwich_variance = sandwich_root(scores[None], sample).item() ** 2
    plain_variance = scores**2 @ (1 / sample.weight)
    return max(float(sandwich_variance / plain_variance), _MIN_DESIGN_EFFECT)
