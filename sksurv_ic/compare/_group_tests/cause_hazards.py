"""The scores of the log-rank test for one cause's hazard, for interval-censored times.

Under the null hypothesis all groups have the same hazard of the tested cause, but each has its own
hazard of the other causes. That cannot be left out of the likelihood: where the other causes strike
fast, a subject spends less of an interval at risk of the tested one.

The hazards are constant on each of many short *pieces* of time. With a[j] for the tested cause's
hazard in piece j, the slope of the log-likelihood in group g's log hazard ratio is

    U[g] = events in g - sum over pieces of a[j] * (time at risk in g and j),

where both the events and the time at risk are expected values, given the data. Their covariance is
the observed information, with all the hazards profiled out. Louis's formula gives it as the
information of exact times, less the variance of their score within each row's interval.

Where subjects share a few visits, the data do not show which cause comes sooner within a gap. So
each log hazard f, as a function of u = log(time), has a weak normal prior of smoothness, with

    log density = -[integral of f''(u)² du + (mean of f')²] / 2.

A Weibull hazard has f'' = 0, and the hump of a log-logistic one has an integral of a few units.
What the prior leaves open counts in the covariance, so that it cannot pass for a group's effect.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve
from scipy.special import exprel, gammainc

from ..._data.sample import Sample
from ..._likelihood.evaluation import Evaluation
from ..._optimize.solvers.dense import DenseNewton, positive_root
from ..._optimize.solvers.newton import StoppingRule, maximize
from ..._typing import Array
from ..._utils.groups import weighted_quantile
from .groups import OTHER_CAUSE, TESTED_CAUSE, rows_by_group, strata_with_events
from .scores import ScoreMoments, is_indefinite

# The error from the pieces falls as the square of their number.
_N_PIECES = 24
# The pieces follow the events' times, for which these points within each interval stand.
_SHARES_OF_INTERVAL = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
# The first piece takes at least this share of the follow-up, even if events come at its very start.
_SHORTEST_SHARE = 1e-6
# Each group has pseudo-subjects of this weight, who spend one piece at risk and have an event
# there. They keep its log hazards finite, even if it has no event of some cause.
_PSEUDO_WEIGHT = 1e-3
# Below this cumulative hazard within a piece, an event's time there is uniform to round-off.
_LEAST_HAZARD = 1e-16


def cause_hazard_moments(sample: Sample) -> ScoreMoments:
    """Return the scores for the hazard of the tested cause, and their covariance."""
    strata = strata_with_events(sample)
    fits = [_NullModel(rows).fit() for rows in strata]
    moments = ScoreMoments.summed([fit.moments for fit in fits])
    if not sample.needs_sandwich:
        return moments
    row_scores = np.hstack([fit.row_scores for fit in fits])
    scores, sandwich = ScoreMoments.with_sandwich(moments.scores, row_scores, Sample.joined(strata))
    return ScoreMoments(scores, sandwich + sum(fit.prior_covariance for fit in fits))


def _piece_edges(sample: Sample) -> Array:
    """Return the edges of the pieces, from the first entry to the last time.

    In log time, they lie halfway between the quantiles of the events and an even grid. So no piece
    holds many of the events, and none is very short.
    """
    start = sample.entry.min()
    span = sample.last_seen.max() - start
    events = sample.take(sample.event)
    times = events.left + np.outer(_SHARES_OF_INTERVAL, events.right - events.left) - start
    weight = np.tile(events.weight, len(times))
    quantiles = weighted_quantile(times.ravel(), np.arange(1, _N_PIECES) / _N_PIECES, weight)
    quantiles = np.append(np.maximum(quantiles, _SHORTEST_SHARE * span), span)
    grid = np.geomspace(min(quantiles[0], span / _N_PIECES), span, _N_PIECES)
    inner_edges = start + np.sqrt(quantiles * grid)[:-1]
    return np.hstack([start, inner_edges, sample.last_seen.max()])


def _prior_precision(edges: Array) -> Array:
    """Return the precision of the prior on one log hazard, of shape (pieces, pieces)."""
    log_times = np.log((edges[:-1] + edges[1:]) / 2 - edges[0])
    steps = np.diff(log_times)
    slopes = np.diff(np.eye(len(log_times)), axis=0) / steps[:, None]
    bends = np.diff(slopes, axis=0) / np.sqrt((steps[:-1] + steps[1:]) / 2)[:, None]
    mean_slope = np.average(slopes, axis=0, weights=steps)
    return np.asarray(bends.T @ bends + np.outer(mean_slope, mean_slope))


def _overlaps(start: Array, stop: Array, edges: Array) -> Array:
    """Return how much of each span of time lies in each piece, of shape (spans, pieces)."""
    return np.diff(np.clip(edges, start[:, None], stop[:, None]), axis=1)


class _NullFit(NamedTuple):
    """One stratum's scores.

    Attributes
    ----------
    moments : ScoreMoments
        The scores and the profile information.
    row_scores : ndarray of shape (n_groups, n_rows)
        What each row adds to the scores, with its effect on the fitted hazards.
    prior_covariance : ndarray of shape (n_groups, n_groups)
        The part of the information that comes from the prior, and so from no row.
    """

    moments: ScoreMoments
    row_scores: Array
    prior_covariance: Array


class _NullModel:
    """One stratum's log-likelihood under the null hypothesis. Call it on parameters to evaluate it.

    The parameters are the log hazards in each piece: first the tested cause's, and then those of
    the other causes in one group after another.

    Attributes
    ----------
    sample : Sample
        The stratum's rows.
    widths : ndarray of shape (pieces,)
        The length of each piece.
    rows : dict of int to ndarray
        The positions of the rows of each group that has any, by the group's number.
    likelihoods : dict of int to _GroupLikelihood
        The likelihood of those rows.
    places : dict of int to ndarray of shape (2 * pieces,)
        The positions of that likelihood's parameters among all.
    precision : ndarray of shape (parameters, parameters)
        That of the prior.
    """

    def __init__(self, sample: Sample) -> None:
        """Cut time into pieces, and set up the likelihood of each group."""
        edges = _piece_edges(sample)
        self.sample = sample
        self.widths = np.diff(edges)
        self.rows = rows_by_group(sample)
        self.likelihoods = {
            group: _GroupLikelihood(sample.take(rows), edges) for group, rows in self.rows.items()
        }
        shared = np.arange(len(self.widths))
        self.places = {
            group: np.append(shared, shared + len(shared) * rank)
            for rank, group in enumerate(self.rows, start=1)
        }
        self.precision = np.kron(np.eye(1 + len(self.rows)), _prior_precision(edges))

    def __call__(self, params: Array) -> Evaluation:
        """Return the log-likelihood plus the log prior, with the derivatives."""
        prior_gradient = -self.precision @ params
        total = Evaluation(params @ prior_gradient / 2, prior_gradient, -self.precision)
        for group, places in self.places.items():
            evaluation, _ = self.likelihoods[group](params[places])
            total = total.plus(*evaluation, where=places)
        return total

    def fit(self) -> _NullFit:
        """Maximise the likelihood, and differentiate it there in each group's log hazard ratio."""
        n_pieces = len(self.widths)
        n_rows, n_groups = self.sample.X.shape
        start = np.tile(-np.log(2 * n_pieces * self.widths), 1 + len(self.rows))
        stopping = StoppingRule().for_total(self.sample.weight.sum())
        solution = maximize(self, start, DenseNewton(np.arange(len(start))), stopping)

        # A group's log hazard ratio raises all its log hazards of the tested cause alike.
        log_ratio = np.repeat([1.0, 0.0], n_pieces)
        scores = np.zeros(n_groups)
        cross_information = np.zeros((n_groups, len(start)))
        row_gradients = {}
        for group, places in self.places.items():
            evaluation, row_gradients[group] = self.likelihoods[group](solution.params[places])
            scores[group] = evaluation.gradient @ log_ratio
            cross_information[group, places] = -evaluation.hessian @ log_ratio

        # These moves keep the hazards at their maximum as each log hazard ratio rises.
        root = positive_root(-solution.point.hessian)
        moves = -cho_solve((root, False), cross_information.T).T
        row_scores = np.zeros((n_groups, n_rows))
        for group, rows in self.rows.items():
            directions = moves[:, self.places[group]]
            directions[group] += log_ratio
            row_scores[:, rows] = directions @ row_gradients[group].T

        # Raising all the log hazard ratios alike changes nothing, so each row sums to zero. Taking
        # the diagonal from that keeps the rank exact.
        information = moves @ cross_information.T
        information -= np.diag(information.sum(axis=1))
        prior_covariance = moves @ self.precision @ moves.T
        weighted_row_scores = row_scores * self.sample.weight
        if is_indefinite(information):  # as it may be for a few rows
            information = weighted_row_scores @ row_scores.T + prior_covariance
        return _NullFit(ScoreMoments(scores, information), weighted_row_scores, prior_covariance)


class _GroupLikelihood:
    """The log-likelihood of one group's n rows, of which m have an event.

    Attributes
    ----------
    weight : ndarray of shape (n,)
        The rows' weights.
    event : ndarray of shape (n,)
        A mask of the rows with an event.
    survived : ndarray of shape (n, pieces)
        The time that each row is known to have spent at risk in each piece.
    exposure : ndarray of shape (pieces,)
        The weighted total of those times, with the pseudo-subjects'.
    overlaps : ndarray of shape (m, pieces)
        How much of each event's interval lies in each piece.
    lengths : ndarray of shape (m, pieces)
        The same, save that an exact time has 1 in its piece, which gives its density.
    may_have_cause : ndarray of shape (m, 2, 1)
        Whether each event may have the tested cause, and whether it may have another.
    """

    def __init__(self, sample: Sample, edges: Array) -> None:
        """Divide each row's times among the pieces with these edges."""
        self.weight = sample.weight
        self.event = sample.event
        self.survived = _overlaps(sample.entry, sample.left, edges)
        self.exposure = sample.weight @ self.survived + _PSEUDO_WEIGHT * np.diff(edges)

        events = sample.take(sample.event)
        self.overlaps = _overlaps(events.left, events.right, edges)
        self.lengths = self.overlaps.copy()
        exact_rows = np.flatnonzero(events.left == events.right)
        self.lengths[exact_rows, np.searchsorted(edges[1:], events.right[exact_rows])] = 1.0
        ruled_out_by = np.array([[OTHER_CAUSE], [TESTED_CAUSE]])
        self.may_have_cause = np.asarray(events.cause)[:, None, None] != ruled_out_by

    def __call__(self, log_hazards: Array) -> tuple[Evaluation, Array]:
        """Return the log-likelihood with its derivatives, and each row's unweighted gradient.

        `log_hazards` has the shape (2 * pieces,), and the rows' gradients (n, 2 * pieces).
        """
        hazards = np.exp(log_hazards)
        by_cause = hazards.reshape(2, -1)
        total_hazard = by_cause.sum(axis=0)
        weight = self.weight[self.event]

        # Given survival to its left end, this is each event's chance by cause and piece.
        within = self.overlaps * total_hazard
        earlier = np.cumulative_sum(within[:, :-1], axis=1, include_initial=True)
        time_alive = np.exp(-earlier) * self.lengths * exprel(-within)
        chances = self.may_have_cause * by_cause * time_alive[:, None]
        probability = chances.sum(axis=(1, 2))
        value = weight @ np.log(probability) - total_hazard @ self.exposure
        value += _PSEUDO_WEIGHT * log_hazards.sum()

        counts = chances / probability[:, None, None]
        times = _TimesAtRisk.of(self.overlaps, within, counts, weight)
        counts = counts.reshape(len(weight), len(hazards))
        event_gradients = counts - hazards * np.tile(times.mean, 2)
        row_gradients = -hazards * np.tile(self.survived, 2)
        row_gradients[self.event] += event_gradients
        expected_events = hazards * np.tile(self.exposure + weight @ times.mean, 2)
        gradient = weight @ counts + _PSEUDO_WEIGHT - expected_events

        # Within its interval, an exact time would have the score: counts - hazards * times.
        counts_by_hazards = np.tile(times.with_counts, 2) * hazards
        score_products = np.diag(weight @ counts) - counts_by_hazards - counts_by_hazards.T
        score_products += np.tile(times.products, (2, 2)) * np.outer(hazards, hazards)
        score_variance = score_products - (weight * event_gradients.T) @ event_gradients
        hessian = score_variance - np.diag(expected_events)
        return Evaluation(float(value), gradient, hessian), row_gradients


class _TimesAtRisk(NamedTuple):
    """The moments of the time that m events spent at risk in each piece of their intervals.

    Attributes
    ----------
    mean : ndarray of shape (m, pieces)
        Each event's expected times.
    products : ndarray of shape (pieces, pieces)
        The expected product of the times in two pieces, summed over the weighted events.
    with_counts : ndarray of shape (2 * pieces, pieces)
        Likewise, that of the indicator of the event's cause and piece with the time in a piece.
    """

    mean: Array
    products: Array
    with_counts: Array

    @classmethod
    def of(cls, overlaps: Array, within: Array, counts: Array, weight: Array) -> _TimesAtRisk:
        """Compute the moments.

        `within` is the cumulative hazard over each of the `overlaps`. `counts` has the shape
        (m, 2, pieces), and holds the chance of each cause and piece, given the event's interval.
        """
        # In the piece of its event, the time is a truncated exponential with these two moments.
        has_overlap = overlaps > 0
        hazard = np.maximum(within[has_overlap], _LEAST_HAZARD)
        scale = overlaps[has_overlap] / hazard
        chance_of_event = -np.expm1(-hazard)
        first_moment, second_moment = np.zeros((2, *overlaps.shape))
        first_moment[has_overlap] = scale * gammainc(2, hazard) / chance_of_event
        second_moment[has_overlap] = 2 * scale**2 * gammainc(3, hazard) / chance_of_event

        # In every earlier piece, it is the whole overlap.
        ends_here = counts.sum(axis=1)
        ends_later = np.cumsum(ends_here[:, ::-1], axis=1)[:, ::-1] - ends_here
        mean = ends_later * overlaps + ends_here * first_moment
        squares = ends_later * overlaps**2 + ends_here * second_moment

        weighted_overlaps = weight[:, None] * overlaps
        upper = np.triu(weighted_overlaps.T @ mean, 1)
        with_counts = [
            np.tril(of_cause.T @ weighted_overlaps, -1)
            + np.diag(weight @ (of_cause * first_moment))
            for of_cause in counts.transpose(1, 0, 2)
        ]
        return cls(mean, upper + upper.T + np.diag(weight @ squares), np.vstack(with_counts))
