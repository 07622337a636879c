"""The classical tests for one of several causes, where exact times show who is at risk.

At each event time, group g has Y[g] subjects at risk and d[g] events of the tested cause, which sum
to d. Both tests give the group the score

    U[g] = sum over times of  d[g] - d * R[g] / sum(R).

For the cause's hazard, R is Y. For its incidence F, Gray's R also counts those who have had another
cause and would still be followed. With S the chance of no event, both by Aalen and Johansen's
estimate for the group and both just before the time,

    R[g] = Y[g] * (1 - F[g]) / S[g].
"""

from typing import NamedTuple, Self

import numpy as np

from ..._data.sample import Sample
from ..._optimize.solvers.chain import covering_sums
from ..._typing import Array
from .groups import OTHER_CAUSE, TESTED_CAUSE, rows_by_group, strata_with_events
from .scores import ScoreMoments

# If a smaller share of a weighted risk set survives a time, that is round-off, and nobody does.
_ROUND_OFF = 1e-9


def has_exact_times(sample: Sample) -> bool:
    """Return whether the time of every event is exact."""
    return bool(sample.pointlike[sample.event].all())


def hypergeometric_moments(sample: Sample) -> ScoreMoments:
    """Return the usual log-rank scores of the tested cause, and their covariance."""
    tables = [_RiskSets.of(rows) for rows in strata_with_events(sample)]
    return ScoreMoments.summed([table.hypergeometric_moments() for table in tables])


def gray_moments(sample: Sample) -> ScoreMoments:
    """Return Gray's scores of the tested cause, and their covariance."""
    tables = [_RiskSets.of(rows) for rows in strata_with_events(sample)]
    return ScoreMoments.summed([table.gray_moments() for table in tables])


class _RiskSets(NamedTuple):
    """One stratum's weighted counts at its distinct event times, each as (n_times, n_groups).

    Attributes
    ----------
    at_risk : ndarray
        The subjects who have entered, and have had no event or censoring before the time.
    events : ndarray
        The events of the tested cause.
    other_events : ndarray
        The events of all other causes.
    """

    at_risk: Array
    events: Array
    other_events: Array

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """Count the rows of one stratum."""
        times = np.unique(sample.right[sample.event])
        n_times = len(times)
        # A row is at risk at the times from `first` to `last`, and so always at its own event.
        last = np.searchsorted(times, sample.last_seen, side="right") - 1
        first = np.searchsorted(times, sample.entry, side="right")
        first = np.where(sample.event, np.minimum(first, last), first)

        at_risk, events, other_events = np.zeros((3, n_times, sample.X.shape[1]))
        for group, rows in rows_by_group(sample).items():
            covered = (first[rows], last[rows] + 1)
            # The sums of weights leave round-off where nobody is at risk.
            has_rows = covering_sums(*covered, np.ones(len(rows)), n_times) > 0
            at_risk[:, group] = has_rows * covering_sums(*covered, sample.weight[rows], n_times)
            for cause, counts in [(TESTED_CAUSE, events), (OTHER_CAUSE, other_events)]:
                with_cause = rows[np.asarray(sample.cause)[rows] == cause]
                counts[:, group] = np.bincount(last[with_cause], sample.weight[with_cause], n_times)
        return cls(at_risk, events, other_events)

    def hypergeometric_moments(self) -> ScoreMoments:
        """Return the scores, and their covariance given the margins of each time's table."""
        n_events = self.events.sum(axis=1)
        n_at_risk = self.at_risk.sum(axis=1)
        shares = self.at_risk / n_at_risk[:, None]
        variance = n_events * _correction_for_ties(n_events, n_at_risk)
        covariance = np.diag(variance @ shares) - (variance * shares.T) @ shares
        return ScoreMoments(self._scores(self.at_risk), covariance)

    def gray_moments(self) -> ScoreMoments:
        """Return the scores, and their covariance by Gray's formula.

        Each group's events of either kind are independent counts. One more event changes the scores
        at once if it has the tested cause. It also changes the group's R at all later times.
        """
        # These are each group's S and F at each time, and just before it.
        surviving_share = 1 - _ratio(self.events + self.other_events, self.at_risk)
        survival = np.cumprod(np.where(surviving_share > _ROUND_OFF, surviving_share, 0.0), axis=0)
        survival_before = np.vstack([np.ones_like(survival[:1]), survival[:-1]])
        # So many subjects would be under observation if nobody had had an event.
        followed = _ratio(self.at_risk, survival_before)
        incidence_rise = _ratio(self.events, followed)
        incidence_before = np.cumsum(incidence_rise, axis=0) - incidence_rise
        scores = self._scores(followed * (1 - incidence_before))

        # Under the null hypothesis all groups have this pooled incidence.
        n_events = self.events.sum(axis=1)
        all_followed = followed.sum(axis=1)
        pooled_rise = n_events / all_followed
        pooled_remainder = 1 - np.cumsum(pooled_rise)
        pooled_hazard = _ratio(pooled_rise, pooled_remainder + pooled_rise)

        covariance = np.zeros((len(scores), len(scores)))
        for group, indicator in enumerate(np.eye(len(scores))):
            # The effects on the scores of a rise in the group's incidence, as (n_times, n_groups).
            at_once = followed[:, [group]] * (indicator - followed / all_followed[:, None])
            so_far = np.cumsum(at_once * pooled_hazard[:, None], axis=0)
            later = so_far[-1] - so_far
            other_effect = later * _ratio(pooled_remainder, survival[:, group])[:, None]
            effect = at_once + later - other_effect

            variance = _ratio(pooled_rise, followed[:, group])
            variance *= _correction_for_ties(n_events, all_followed * survival_before[:, group])
            other_events = self.other_events[:, group]
            other_variance = _ratio(other_events, followed[:, group] ** 2)
            other_variance *= _correction_for_ties(other_events, self.at_risk[:, group])
            covariance += (variance * effect.T) @ effect
            covariance += (other_variance * other_effect.T) @ other_effect
        return ScoreMoments(scores, covariance)

    def _scores(self, risk_sets: Array) -> Array:
        """Return each group's observed minus expected events, given the module's R."""
        expected = _ratio(self.events.sum(axis=1), risk_sets.sum(axis=1)) @ risk_sets
        return np.asarray(self.events.sum(axis=0) - expected)


def _correction_for_ties(n_events: Array, n_at_risk: Array) -> Array:
    """Return the factor by which tied events vary less than as many at distinct times.

    In Gray's variance a small group's `n_at_risk` may be below the pooled `n_events`. The factor is
    then 0, whereas R's cmprsk lets it be negative.
    """
    return np.clip(1 - _ratio(n_events - 1, n_at_risk - 1), 0.0, 1.0)


def _ratio(numerator: Array, denominator: Array) -> Array:
    """Divide two arrays of one shape, with the result 0 where the denominator is not positive."""
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
