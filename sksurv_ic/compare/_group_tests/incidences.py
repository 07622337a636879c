"""The scores of Gray's test for interval-censored times.

Let F be the incidence of the tested cause. Then 1 - F is the survival curve of a time that is
infinite if another cause comes first. Its log-rank test would need the last visit that a subject
with another cause would have had, which is unseen. So those subjects are left out, and the ones who
were free of any event at a last visit C stand in for them, each with the weight

    (1 - F(C)) / S(C) = 1 + G(C) / S(C).

S is the chance of no event and G the incidence of the other causes, both from the group's own
competing-risks NPMLE. No model of the visits or of dropout is needed. By the NPMLE's
self-consistency, the added weights sum to the number who were left out, and Turnbull's curve for
the group's weighted rows is its 1 - F. On exact times those rows have Gray's risk sets.

One case needs more. If S falls to zero, nobody is left to stand in for some subjects with another
cause. That remainder stays at risk until the group's last time.

The weighted rows get the score test of `scores.py`. Its information is the variance that the scores
would have if every last visit were known. Clusters and sampling weights need each subject's effect
on the scores instead, which includes its effect on the weights.
"""

from dataclasses import replace

import numpy as np

from ..._baselines.step.problem import fit_turnbull
from ..._data.sample import Sample
from ..._models.multistate.masses import MassProblem
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array
from .groups import OTHER_CAUSE, rows_by_group, strata_with_events
from .scores import NullLikelihood, PooledStratum, ScoreMoments


def incidence_moments(sample: Sample) -> ScoreMoments:
    """Return the scores for the incidence of the tested cause, and their covariance."""
    strata = [_WeightedStratum(rows) for rows in strata_with_events(sample)]
    scores = np.sum([stratum.likelihood.scores for stratum in strata], axis=0)
    if not sample.needs_sandwich:
        informations = [stratum.likelihood.profile_information() for stratum in strata]
        return ScoreMoments(scores, np.sum(informations, axis=0))
    row_scores = np.hstack([stratum.row_scores() for stratum in strata])
    all_rows = Sample.joined([stratum.sample for stratum in strata])
    return ScoreMoments.with_sandwich(scores, row_scores, all_rows)


class _WeightedStratum:
    """One stratum, with the likelihood of its weighted rows under the null hypothesis.

    Attributes
    ----------
    sample : Sample
        The n rows as they were observed.
    groups : list of (ndarray, _StandIns)
        For each group in which another cause occurs, the positions of its rows and their weights.
    factors : ndarray of shape (n,)
        The factor of each row's weight. The likelihood has only the rows where it is positive.
    likelihood : NullLikelihood
        That of the weighted rows.
    """

    def __init__(self, sample: Sample) -> None:
        """Weight the rows of each group, and fit one curve to them all."""
        self.sample = sample
        self.groups = []
        self.factors = np.ones(len(sample))
        has_other_cause = np.asarray(sample.cause) == OTHER_CAUSE
        last_time_of_group = np.zeros(len(sample))
        for rows in rows_by_group(sample).values():
            if has_other_cause[rows].any():
                stand_ins = _StandIns(sample.take(rows))
                self.groups.append((rows, stand_ins))
                self.factors[rows] = stand_ins.factors
                last_time_of_group[rows] = sample.last_seen[rows].max()

        censored = replace(sample.between(has_other_cause, last_time_of_group, np.inf), cause=None)
        weighted = censored.weighted_by(self.factors)
        self.likelihood = NullLikelihood(PooledStratum(weighted, fit_turnbull(weighted)))

    def row_scores(self) -> Array:
        """Return what each observed row adds to each group's score, as (n_groups, n)."""
        weight = self.sample.weight
        is_kept = self.factors > 0
        slopes = np.zeros(self.sample.X.T.shape)
        slopes[:, is_kept] = self.likelihood.efficient_row_scores() / self.likelihood.sample.weight
        for rows, stand_ins in self.groups:
            slopes[:, rows] = [stand_ins.observed_slopes(by_row) for by_row in slopes[:, rows]]
        return slopes * weight


class _StandIns:
    """The weights with which one group's event-free rows stand in for those with another cause.

    Attributes
    ----------
    sample : Sample
        The group's n rows.
    problem : MassProblem
        The problem of their NPMLE.
    maximum : MassPoint
        Its solution.
    is_censored, has_other_cause : ndarray of shape (n,)
        Masks of the rows.
    other_levels : ndarray of shape (n_censored,)
        The position of G(C) among the problem's levels, for each censored row.
    survival, odds : ndarray of shape (n_censored,)
        S(C), and G(C) / S(C).
    factors : ndarray of shape (n,)
        The factor of each row's weight. The rows with another cause share any remainder.
    """

    def __init__(self, sample: Sample) -> None:
        """Fit the group's NPMLE, and compute the weights from it."""
        self.sample = sample
        self.problem = MassProblem.of(sample, n_causes=2)
        self.maximum = self.problem.fit(StoppingRule()).point
        self.is_censored = ~sample.event
        self.has_other_cause = np.asarray(sample.cause) == OTHER_CAUSE

        masses = self.maximum.masses
        chains = self.problem.chains
        n_passed = self.problem.innermost[OTHER_CAUSE - 1].low[self.is_censored]
        self.other_levels = np.where(n_passed > 0, chains.firsts[OTHER_CAUSE - 1] + n_passed, 0)
        self.survival = self.maximum.probabilities[: len(sample)][self.is_censored]
        self.odds = chains.levels(masses)[self.other_levels] / self.survival

        self.factors = np.where(self.has_other_cause, 0.0, 1.0)
        self.factors[self.is_censored] += self.odds
        mass_beyond = masses[-1]
        if mass_beyond == 0:
            n_left_out = sample.weight[self.has_other_cause].sum()
            n_replaced = sample.weight[self.is_censored] @ self.odds
            self.factors[self.has_other_cause] = max(1 - n_replaced / n_left_out, 0.0)

    def observed_slopes(self, weighted_slopes: Array) -> Array:
        """Turn a score's slopes in the weights of the weighted rows into those in the observed.

        Both have the shape (n,). This is the chain rule through the NPMLE.
        """
        # Whatever weight the censored rows gain, the remainder loses.
        remainder_slope = weighted_slopes[self.has_other_cause][0]
        odds_slopes = weighted_slopes[self.is_censored] - remainder_slope
        direct_slopes = weighted_slopes.copy()
        direct_slopes[self.is_censored] += odds_slopes * self.odds

        # The gradient of the score in the levels, through the odds G(C) / S(C).
        by_incidence = odds_slopes * self.sample.weight[self.is_censored] / self.survival
        survival_matrix = self.problem.matrix[np.flatnonzero(self.is_censored)]
        n_levels = survival_matrix.shape[1]
        level_gradient = np.bincount(self.other_levels, by_incidence, n_levels)
        level_gradient = level_gradient - (by_incidence * self.odds) @ survival_matrix
        direction = self.maximum.solve(self.problem.chains.tail_sums(level_gradient))
        return direct_slopes + self.problem.row_slopes(self.maximum.masses, direction)
