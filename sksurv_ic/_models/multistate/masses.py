"""The likelihood of competing risks as a function of probability masses, and its maximum.

The nonparametric maximum likelihood estimate (NPMLE) puts a mass on each innermost interval of each
cause, and one last mass *beyond* them all, for those who never have an event. It is that of
Hudgens, Satten and Longini, "Nonparametric maximum likelihood estimation for competing risks
survival data subject to interval censoring and truncation".

The masses of one cause form a *chain*, and their running sums are its *levels*. Level 0 is zero,
and level i + 1 is the sum of mass i and those before it in its chain. Every probability is a signed
sum of a few levels. For n rows there are 2n + 1 of them, which we call *terms*: each row's outcome,
each row's being free of events at entry, and the total M of the masses. With row weights w that sum
to W, the log-likelihood is

    sum over rows of  w * log[(outcome / M) / (entry / M)].

That does not depend on the scale of the masses. We add W * (log M - M), as for a Poisson count,
which is highest at M = 1. The solver then needs no constraint other than that no mass is negative.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError

from ..._baselines.step.coupling import coupled
from ..._baselines.step.innermost import InnermostIntervals
from ..._data.sample import Sample
from ..._likelihood.sums import OuterDerivatives
from ..._optimize.solvers.chain import ChainInformation, Chains
from ..._optimize.solvers.newton import Solution, StoppingRule, maximize
from ..._optimize.solvers.support_reduction import DAMPING, SupportReduction
from ..._typing import Array
from ...target.causes import UNKNOWN_CAUSE

# So many EM steps bring the start close enough for full Newton steps. Each costs far less than one.
_SELF_CONSISTENCY_ROUNDS = 10


@dataclass(frozen=True)
class MassProblem:
    """The places where a sample can have mass, and how its terms depend on the masses.

    Attributes
    ----------
    sample : Sample
        The n rows.
    innermost : list of InnermostIntervals
        For each cause, the intervals that may hold one of its events.
    chains : Chains
        A chain for each cause, and a last one that holds only the mass beyond.
    matrix : sparse array of shape (2n + 1, levels)
        The terms are this matrix times the levels.
    event_levels : ndarray of shape (2, n)
        For an event of a known cause, the lower and the upper level whose difference is its
        probability. Other rows have zeros.
    """

    sample: Sample
    innermost: list[InnermostIntervals]
    chains: Chains
    matrix: sparse.sparray
    event_levels: Array

    @classmethod
    def of(cls, sample: Sample, n_causes: int) -> Self:
        """Set up the problem for a sample whose causes are numbered from 1."""
        n_rows = len(sample)
        innermost = [_innermost_intervals(sample, cause) for cause in range(1, n_causes + 1)]
        chain_starts = np.cumsum([0, *map(len, innermost), 1])
        beyond_level = chain_starts[-1]
        # Indexing this by levels gives the rows of a matrix that picks those levels.
        identity = sparse.eye_array(beyond_level + 1, format="csr")

        # A censored row, an entry and the total each take all the mass after some time.
        is_open_ended = np.concatenate([~sample.event, np.ones(n_rows + 1, dtype=bool)])
        matrix = identity[np.where(is_open_ended, beyond_level, 0)]
        event_levels = np.zeros((2, n_rows), dtype=int)
        for k, intervals in enumerate(innermost):
            low = np.concatenate([intervals.low, intervals.entered, [0]])
            high = np.concatenate([intervals.high, intervals.entered, [0]])
            high[is_open_ended] = len(intervals)
            # Number these levels among those of all chains, which share level 0.
            levels = np.array([low, high])
            levels[levels > 0] += chain_starts[k]
            matrix += identity[levels[1]] - identity[levels[0]]
            has_cause = np.flatnonzero(sample.cause == k + 1)
            event_levels[:, has_cause] = levels[:, has_cause]
        return cls(sample, innermost, Chains(chain_starts), matrix, event_levels)

    def fit(
        self, stopping: StoppingRule, weight: Array | None = None, start: Array | None = None
    ) -> Solution[MassPoint]:
        """Maximise the likelihood by support reduction.

        `weight` takes the place of the rows' weights, and `start` holds masses to start from.
        """
        if weight is None:
            weight = self.sample.weight
        likelihood = self.likelihood(weight)
        if start is None:
            # Begin on the fewest intervals that give every event some probability.
            start = np.hstack([*(intervals.piercing() for intervals in self.innermost), 1.0])
            for _ in range(_SELF_CONSISTENCY_ROUNDS):
                start = likelihood(start).expected_counts(weight > 0) / likelihood.total_weight
        rule: SupportReduction[MassPoint] = SupportReduction(0, likelihood.needed)
        return maximize(likelihood, start, rule, stopping.for_total(self.sample.weight.sum()))

    def likelihood(self, weight: Array) -> MassLikelihood:
        """Return the likelihood in which the rows have these weights, of which some may be zero."""
        # A row that enters at time 0 has entry = M. Any other divides by its entry in place of M.
        late_weight = np.where(self.sample.entry > 0, weight, 0.0)
        term_weight = np.concatenate([weight, -late_weight, [late_weight.sum()]])
        event_levels = np.pad(self.event_levels, [(0, 0), (0, len(weight) + 1)])
        kept = np.flatnonzero(term_weight)
        return MassLikelihood(
            chains=self.chains,
            matrix=self.matrix[kept],
            weight=term_weight[kept],
            event_levels=event_levels[:, kept],
            term_number=kept,
            total_weight=float(weight.sum()),
        )

    def row_slopes(self, masses: Array, direction: Array) -> Array:
        """Return the slope of each row's unweighted log-likelihood along a change in the masses."""
        changes = self.matrix @ self.chains.levels(direction)
        log_changes = changes / (self.matrix @ self.chains.levels(masses))
        outcomes, entries = log_changes[:-1].reshape(2, -1)
        return np.asarray(outcomes - entries)

    def with_complement(self) -> Self:
        """Return the problem whose last row's outcome excludes the outcome of the row before it."""
        last_row = len(self.sample) - 1
        combination = sparse.eye_array(self.matrix.shape[0], format="csr")
        combination -= sparse.csr_array(([1.0], ([last_row], [last_row - 1])), combination.shape)
        return replace(self, matrix=combination @ self.matrix)


def _innermost_intervals(sample: Sample, cause: int) -> InnermostIntervals:
    """Return the innermost intervals in which an event of this cause may lie."""
    assert sample.cause is not None
    has_other_cause = sample.event & (sample.cause != cause) & (sample.cause != UNKNOWN_CAUSE)
    # Such a row takes no mass of this cause. Censoring it on entry leaves it out of the search.
    intervals = InnermostIntervals.of(sample.between(has_other_cause, sample.entry, np.inf))
    return intervals.keeping(intervals.covering(intervals.low, intervals.high) > 0)


@dataclass(frozen=True)
class MassLikelihood:
    """The terms of a `MassProblem` that have a weight. Call it on masses to get a `MassPoint`.

    Attributes
    ----------
    chains : Chains
        How the masses add up to the levels.
    matrix : sparse array of shape (terms, levels)
        The terms are this matrix times the levels.
    weight : ndarray of shape (terms,)
        The factor of each term's log. It is negative for an entry.
    event_levels : ndarray of shape (2, terms)
        The two levels of each event of a known cause, and zeros for other terms.
    term_number : ndarray of shape (terms,)
        Each term's position among all the problem's. For an outcome, that is its row.
    total_weight : float
        The sum W of the rows' weights.
    """

    chains: Chains
    matrix: sparse.sparray
    weight: Array
    event_levels: Array
    term_number: Array
    total_weight: float

    @cached_property
    def needed(self) -> Array:
        """A mask of the masses that cannot be zero, since some event has no other."""
        low, high = self.event_levels[:, self.event_levels[1] > 0]
        last_mass = high - 1
        is_only_mass = self.chains.below[last_mass] == low
        n_masses = self.chains.firsts[-1]
        return np.bincount(last_mass[is_only_mass], minlength=n_masses) > 0

    def __call__(self, masses: Array) -> MassPoint:
        """Evaluate the likelihood at these masses."""
        return MassPoint(self, masses)


class MassPoint:
    """The objective at one vector of masses, with the derivatives that support reduction needs.

    Attributes
    ----------
    likelihood : MassLikelihood
        The terms.
    masses : ndarray of shape (masses,)
        The masses, which sum to 1 only at the maximum.
    needed : ndarray of shape (masses,)
        A mask of the masses that cannot be zero.
    probabilities : ndarray of shape (terms,)
        The value of each term.
    log_likelihood : float
        The log-likelihood.
    value : float
        The objective, which adds the Poisson term.
    """

    def __init__(self, likelihood: MassLikelihood, masses: Array) -> None:
        """Compute the values. The derivatives wait until they are asked for."""
        self.likelihood = likelihood
        self.masses = masses
        self.needed = likelihood.needed
        self.probabilities = likelihood.matrix @ likelihood.chains.levels(masses)

        total_mass = masses.sum()
        unnormalised = likelihood.weight @ np.log(self.probabilities)
        self.log_likelihood = unnormalised - likelihood.total_weight * np.log(total_mass)
        poisson_term = likelihood.total_weight * (np.log(total_mass) - total_mass)
        self.value = self.log_likelihood + poisson_term

    def _gradient_of_logs(self, weight: Array) -> Array:
        """Return the gradient in the masses of ``weight @ log(probabilities)``."""
        level_gradient = (weight / self.probabilities) @ self.likelihood.matrix
        return self.likelihood.chains.tail_sums(level_gradient)

    @cached_property
    def gradient(self) -> Array:
        """The gradient of the objective in the masses."""
        return self._gradient_of_logs(self.likelihood.weight) - self.likelihood.total_weight

    def expected_counts(self, rows: Array) -> Array:
        """Return how many subjects of the rows in this mask are expected at each mass."""
        is_counted = np.isin(self.likelihood.term_number, np.flatnonzero(rows))
        weight = np.where(is_counted, self.likelihood.weight, 0.0)
        return self.masses * self._gradient_of_logs(weight)

    @cached_property
    def _support_information(self) -> ChainInformation:
        """The information in the positive masses, damped just enough to be positive definite."""
        information = self.information(self.masses > 0)
        for damping in DAMPING:
            damped = information.damped(damping)
            with suppress(LinAlgError):
                damped.solve(np.ones(damped.n_jumps))
                break
        return damped

    def solve(self, target: Array) -> Array:
        """Return the inverse information times a vector, with the masses at zero held there."""
        has_mass = self.masses > 0
        solution = np.zeros(len(target))
        solution[has_mass] = self._support_information.solve(target[has_mass])
        return solution

    def information(self, working: Array, rough: bool = False) -> ChainInformation:
        """Return minus the Hessian in the masses of the mask `working`. It is never `rough`.

        In the levels, that is J' diag(weight / probabilities**2) J, with J the terms' matrix. The
        solver also wants an approximation by *edges*, each of which is a curvature in the
        difference of two levels. An event of a known cause is exactly such an edge.
        """
        likelihood = self.likelihood
        chains, new_level = likelihood.chains.keeping(working)
        n_levels = working.sum() + 1
        jacobian = likelihood.matrix @ sparse.eye_array(n_levels, format="csr")[new_level]
        curvature = likelihood.weight / self.probabilities**2

        # For any other term, an edge from level 0 to the mass beyond stands in.
        low, high = new_level[likelihood.event_levels]
        high = np.where(high > 0, high, new_level[-1])
        is_edge = (high > 0) & (curvature > 0)
        edges = (low[is_edge], high[is_edge], curvature[is_edge])

        empty = np.zeros(0)
        no_information = ChainInformation(
            chains=chains,
            corner=np.zeros((0, 0)),
            cross=np.zeros((n_levels, 0)),
            diagonal=np.zeros(n_levels),
            low=low[:0],
            high=high[:0],
            curvature=empty,
        )
        log_derivatives = OuterDerivatives(
            self.value, by_row=empty, within=empty, gradient=empty, diagonal=-curvature
        )
        return coupled(no_information, log_derivatives, jacobian, edges)
