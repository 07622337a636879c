"""The groups' log-rank scores U, and their covariance V under the null hypothesis.

Under that hypothesis all groups in a stratum have one survival curve S, which is estimated by
Turnbull's NPMLE from the pooled rows. With H its cumulative hazard, a row's score is

    c = [S(right) H(right) - S(left) H(left)] / [S(left) - S(right)].

Without truncation, a group's score is the weighted sum of c over its rows. It is like the observed
minus the expected number of events. Finkelstein's scores take H = -log S, which makes U the slope
of the proportional hazards log-likelihood in the groups' log hazard ratios, at zero. Sun's take H
as the sum of the discrete hazards, as the usual log-rank test does.

`permutation_moments` gives V over all relabellings of the rows. `score_test_moments` gives it from
the likelihood, which also covers truncation and groups that were inspected differently. In both, a
sample's X has an indicator column for each group, and the strata's U and V are summed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ..._baselines.step.problem import StepFit, fit_turnbull
from ..._data.sample import Sample
from ..._inference.covariance import sandwich_root
from ..._typing import Array
from .groups import strata_with_events

# Profile information below this share of the information with the baseline held fixed is round-off.
_INFORMATION_ROUND_OFF = 1e-8

# The information is indefinite if an eigenvalue is below minus this share of its largest entry.
_NEGATIVE_EIGENVALUE_TOLERANCE = 1e-6


class PooledStratum(NamedTuple):
    """One stratum under the null hypothesis.

    Attributes
    ----------
    sample : Sample
        Its rows. X has the shape (n_rows, n_groups), and indicates each row's group.
    fit : StepFit
        Turnbull's estimate from all those rows together.
    """

    sample: Sample
    fit: StepFit


class ScoreMoments(NamedTuple):
    """The groups' scores and their covariance.

    Attributes
    ----------
    scores : ndarray of shape (n_groups,)
        Each group's score. Positive means earlier events than in the other groups.
    covariance : ndarray of shape (n_groups, n_groups)
        Their covariance under the null hypothesis. It is singular, since the scores sum to zero.
    """

    scores: Array
    covariance: Array

    @classmethod
    def summed(cls, by_stratum: Sequence[Self]) -> Self:
        """Return the moments of the total over independent strata."""
        return cls(
            scores=np.sum([moments.scores for moments in by_stratum], axis=0),
            covariance=np.sum([moments.covariance for moments in by_stratum], axis=0),
        )

    @classmethod
    def with_sandwich(cls, scores: Array, row_scores: Array, rows: Sample) -> Self:
        """Return the scores with their robust covariance, for clusters or sampling weights.

        `row_scores` has the shape (n_groups, n_rows), and holds what each row adds to the scores.
        """
        centred_row_scores = row_scores - np.outer(scores, rows.weight) / rows.weight.sum()
        root = sandwich_root(centred_row_scores, rows)
        return cls(scores, root @ root.T)


def fit_pooled_curves(sample: Sample) -> list[PooledStratum]:
    """Fit Turnbull's curve in each stratum that has an event."""
    return [PooledStratum(rows, fit_turnbull(rows)) for rows in strata_with_events(sample)]


def permutation_moments(strata: Sequence[PooledStratum], kind: str) -> ScoreMoments:
    """Return the scores, and their covariance over all relabellings of the rows within strata.

    `kind` is "finkelstein" or "sun".
    """
    by_stratum = [_permute_stratum(sample, _row_scores(fit, kind)) for sample, fit in strata]
    return ScoreMoments.summed(by_stratum)


def _row_scores(pooled_fit: StepFit, kind: str) -> Array:
    """Return each row's score c, as the module defines it."""
    jumps = pooled_fit.every_jump
    if kind == "sun":
        hazard_increments = -np.expm1(-jumps)
    else:
        # After an infinite jump S is 0, and so is the limit of S H.
        hazard_increments = np.where(np.isinf(jumps), 0.0, jumps)
    # These have an entry for the time before the first jump, and one for the time after each jump.
    survival = np.exp(-np.append(0.0, np.cumsum(jumps)))
    survival_times_hazard = survival * np.append(0.0, np.cumsum(hazard_increments))

    # A right-censored row has the right end inf, where both are 0.
    intervals = pooled_fit.problem.everywhere
    has_event = pooled_fit.problem.sample.event
    survival_at_right = np.where(has_event, survival[intervals.high], 0.0)
    product_at_right = np.where(has_event, survival_times_hazard[intervals.high], 0.0)
    probability = survival[intervals.low] - survival_at_right
    return (product_at_right - survival_times_hazard[intervals.low]) / probability


def _permute_stratum(sample: Sample, row_scores: Array) -> ScoreMoments:
    """Return one stratum's scores and permutation covariance, given the score of each row."""
    is_truncated_unequally = np.ptp(sample.entry) > 0 or len(np.unique(sample.cutoffs)) > 1
    if is_truncated_unequally or sample.needs_sandwich:
        raise ValueError(
            "The permutation variance does not hold with entry times, cutoffs, clusters or "
            "sampling weights. Use scores='finkelstein' with method='score'."
        )
    weight = sample.weight
    n_subjects = weight.sum()
    if n_subjects < 2 and len(sample) > 1:
        raise ValueError(f"The counts are numbers of subjects, but they sum to {n_subjects:.3g}.")

    centred_scores = row_scores - weight @ row_scores / n_subjects
    score_variance = weight @ centred_scores**2 / max(n_subjects - 1, 1)
    group_sizes = weight @ sample.X
    indicator_scatter = np.diag(group_sizes) - np.outer(group_sizes, group_sizes) / n_subjects
    return ScoreMoments(
        scores=(weight * centred_scores) @ sample.X,
        covariance=score_variance * indicator_scatter,
    )


def score_test_moments(strata: Sequence[PooledStratum]) -> ScoreMoments:
    """Return Finkelstein's scores, and their covariance with each baseline profiled out.

    The covariance is the observed information, except in two cases that use the rows' own scores.
    Clusters and sampling weights need a sandwich. And under right truncation the observed
    information may be negative.
    """
    all_rows = Sample.joined([stratum.sample for stratum in strata])
    likelihoods = [NullLikelihood(stratum) for stratum in strata]
    scores = np.sum([likelihood.scores for likelihood in likelihoods], axis=0)
    if not all_rows.needs_sandwich and all_rows.cutoff is None:
        informations = [likelihood.profile_information() for likelihood in likelihoods]
        return ScoreMoments(scores, np.sum(informations, axis=0))

    row_scores = np.hstack([likelihood.efficient_row_scores() for likelihood in likelihoods])
    if all_rows.needs_sandwich:
        return ScoreMoments.with_sandwich(scores, row_scores, all_rows)
    weight = all_rows.weight
    covariance_per_subject = np.cov(row_scores / weight, aweights=weight, ddof=0)
    return ScoreMoments(scores, weight.sum() * covariance_per_subject)


def is_indefinite(information: Array) -> bool:
    """Return whether an observed information has a negative eigenvalue beyond round-off."""
    lowest_eigenvalue = np.linalg.eigvalsh(information)[0]
    return bool(lowest_eigenvalue < -_NEGATIVE_EIGENVALUE_TOLERANCE * np.abs(information).max())


class NullLikelihood:
    """One stratum's proportional hazards likelihood, at hazard ratios of 1 and the pooled curve.

    Its parameters are a log hazard ratio for each group, and then the jumps of the baseline. A
    group's *efficient direction* raises its log hazard ratio by 1, and moves the jumps so that they
    stay at their maximum. Derivatives along it are those of the profile likelihood.

    Attributes
    ----------
    sample : Sample
        The stratum's rows.
    fit : StepFit
        The pooled fit.
    n_groups : int
        The number of groups.
    point : StepPoint
        The likelihood's derivatives.
    is_free : ndarray of shape (n_groups + n_jumps,)
        A mask of the parameters that can move: all but the jumps that are zero.
    information : ChainInformation
        Minus the Hessian in the free parameters.
    """

    def __init__(self, stratum: PooledStratum) -> None:
        """Add the group indicators to the pooled fit's likelihood, and differentiate it."""
        self.sample = stratum.sample
        self.fit = stratum.fit
        self.n_groups = self.sample.X.shape[1]

        pooled_likelihood = self.fit.problem.likelihood
        likelihood = replace(pooled_likelihood, X=self.sample.X[pooled_likelihood.row])
        self.point = likelihood(np.concatenate([np.zeros(self.n_groups), self.fit.jumps]))
        is_positive_jump = self.fit.jumps > 0
        self.is_free = np.append(np.ones(self.n_groups, dtype=bool), is_positive_jump)
        self.information = self.point.information(is_positive_jump)

    @property
    def scores(self) -> Array:
        """The log-likelihood's slope in each group's log hazard ratio."""
        return self.point.gradient[: self.n_groups]

    def efficient_row_scores(self) -> Array:
        """Return each row's weighted slope in each efficient direction, as (n_groups, n_rows)."""
        return self._row_slopes(self._efficient_directions())

    def profile_information(self) -> Array:
        """Return the information on the log hazard ratios, of shape (n_groups, n_groups)."""
        products = [
            self.information @ direction[self.is_free] for direction in self._efficient_directions()
        ]
        profile = np.array([product[: self.n_groups] for product in products])
        round_off = _INFORMATION_ROUND_OFF * np.abs(self.information.corner).max()
        profile[np.abs(profile) < round_off] = 0.0

        if is_indefinite(profile):
            return self._covariance_of_centred_scores()
        return profile

    def _efficient_directions(self) -> Array:
        """Return each group's efficient direction, of shape (n_groups, n_groups + n_jumps)."""
        n_parameters = len(self.is_free)
        directions = np.eye(self.n_groups, n_parameters)
        for direction in directions:
            information_column = np.zeros(n_parameters)
            information_column[self.is_free] = self.information @ direction[self.is_free]
            direction[self.n_groups :] = -self.fit.solve(information_column[self.n_groups :])
        return directions

    def _covariance_of_centred_scores(self) -> Array:
        """Return a conservative covariance, for a few rows whose likelihood is not concave.

        In place of the efficient directions, the whole baseline is scaled down by the group's share
        of the subjects, which centres the group's indicator. Scores that are only centred vary no
        less than the efficient ones.
        """
        weight = self.sample.weight
        group_shares = np.average(self.sample.X, axis=0, weights=weight)
        directions = np.hstack([np.eye(self.n_groups), -np.outer(group_shares, self.fit.jumps)])
        slopes = self._row_slopes(directions)
        return (slopes / weight) @ slopes.T

    def _row_slopes(self, directions: Array) -> Array:
        """Return each row's weighted slope in each direction, of shape (n_directions, n_rows)."""
        n_rows = len(self.sample)
        return np.array([self.point.row_slopes(direction, n_rows) for direction in directions])
