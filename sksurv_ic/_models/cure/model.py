"""The curves of the mixture cure model: S(t | x) = 1 - pi + pi·exp(-Lambda(t)·exp(theta'x)).

pi = expit(alpha + beta'x) is the chance of being susceptible. Lambda is piecewise linear, and
infinite from the time `end` on. The parameters are (theta, alpha, beta, log rates); the first
`n_latency` columns of X go with theta and the others with beta.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, exprel, log_expit

from ..._baselines.piecewise.pieces import Pieces, Spans
from ..._core.effects import LINKS, log_event_terms
from ..._core.origins import OriginLaw, Spread
from ..._core.sample import Sample
from ..._core.solvers.newton import Evaluation
from ..._typing import Array


@dataclass(frozen=True)
class CureCurves:
    """See `Curves`. These are the population's curves."""

    pieces: Pieces
    n_latency: int
    end: float
    law: OriginLaw | None
    params: Array

    @property
    def rates(self) -> Array:
        return np.exp(self.params[-len(self.pieces) :])

    def log_odds(self, X: Array) -> Array:
        """Of being susceptible."""
        d = self.n_latency
        return self.params[d] + X[:, d:] @ self.params[d + 1 : -len(self.pieces)]

    def susceptible_hazard(self, X: Array, times: Array) -> Array:
        """The cumulative hazard of the susceptible."""
        baseline = np.where(
            times < self.end, self.pieces.cumulative(self.rates[None], times), np.inf
        )
        return LINKS["ph"].cumulative_hazard(self._eta(X), baseline)

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        odds, own = self.log_odds(X)[:, None], self.susceptible_hazard(X, times)
        share = expit(odds) * -np.expm1(-own)
        late = np.logaddexp(0.0, odds) - np.logaddexp(0.0, odds - own)
        return np.where(share < 0.5, -np.log1p(-np.minimum(share, 0.5)), late)

    def log_hazard(self, X: Array, times: Array) -> Array:
        own = self.susceptible_hazard(X, self._just_before_end(times))
        log_rate = np.log(self.rates)[self.pieces.index(times)] + self._eta(X)
        return log_rate + log_expit(self.log_odds(X)[:, None] - own)

    def smoothed(self) -> Self:
        return self

    def spread(self, sample: Sample) -> Spread:
        return Spread.of(sample, self.law, np.sort(np.append(self.pieces.knots, self.end)))

    def restricted_mean(self, X: Array, horizon: float) -> Array:
        """The mean of the event time, capped at `horizon`."""
        widths = self.pieces.exposure(0.0, np.array([min(horizon, self.end)]))
        at_start = np.exp(-self.susceptible_hazard(X, self.pieces.starts[None]))
        lived = at_start * widths * exprel(-np.exp(self._eta(X)) * self.rates * widths)
        return horizon - expit(self.log_odds(X)) * (horizon - lived.sum(axis=1))

    def _just_before_end(self, times: Array) -> Array:
        return np.where(times == self.end, np.nextafter(self.end, 0.0), times)

    def _eta(self, X: Array) -> Array:
        return np.clip(X[:, : self.n_latency] @ self.params[: self.n_latency], -150, 150)[:, None]


class CureTerms:
    """One term per row, and one of negative weight per entry, spread over the origins.

    `row` is the term's place in the sample. The first `n_timed` nodes have a right end before
    `end`; the others say only that the event comes after their left end.
    """

    def __init__(self, sample: Sample, form: CureCurves) -> None:
        n_latency, end = form.n_latency, form.end
        n, late = len(sample.row), np.flatnonzero(sample.entry > 0)
        self.row = np.concatenate([np.arange(n), late])
        terms = sample.take(self.row)
        terms.left[n:], terms.right[n:], terms.weight[n:] = (
            sample.entry[late],
            np.inf,
            -sample.weight[late],
        )
        self.weight, self.event, self.latency = terms.weight, terms.event, terms.X[:, :n_latency]
        self.incidence = np.column_stack([np.ones(len(self.row)), terms.X[:, n_latency:]])
        spread = form.spread(replace(terms, X=terms.X[:, :0]))
        nodes = spread.nodes
        timed = (nodes.right < end) | (nodes.pointlike & (nodes.right <= end))
        order = np.concatenate([np.flatnonzero(timed), np.flatnonzero(~timed & (nodes.left < end))])
        self.spread, self.n_timed = replace(spread, nodes=nodes.take(order)), int(timed.sum())


class _Susceptible(NamedTuple):
    """Each term's log-likelihood given susceptibility, and what its derivatives are made of."""

    value: Array
    share: Array
    by_eta: Array
    by_rates: Array
    gathered: Array
    inside: Array
    slope: Array
    bend: Array


class CureLikelihood:
    """For models of the same form as these curves, whatever their parameters."""

    def __init__(self, sample: Sample, form: CureCurves) -> None:
        self.terms = terms = CureTerms(sample, form)
        nodes, pieces = terms.spread.nodes, form.pieces
        timed = nodes.take(slice(terms.n_timed))
        self._point, self._log_width = timed.pointlike, timed.log_narrow_width
        self._node_latency = terms.latency[nodes.row]
        self._to_left = Spans(pieces, 0.0, nodes.left)
        self._inside = Spans(pieces, timed.left, timed.right, self._point)
        self._n_pieces, self._known_origins = len(pieces), sample.windows is None

    @cached_property
    def _before(self) -> Array:
        return self._to_left.dense()

    @cached_property
    def _within(self) -> Array:
        return self._inside.dense()

    def __call__(self, params: Array) -> Evaluation:
        return self._by_terms(params) if self._known_origins else self._by_nodes(params)

    def _by_terms(self, params: Array) -> Evaluation:
        """With one node to a term, no matrix of terms by pieces is needed.

        An event's hazard before its interval and inside it then make separate summands, and other
        terms have only the first.
        """
        terms, row, k = self.terms, self.terms.spread.nodes.row, self.terms.n_timed
        X, V, rates = self._node_latency, terms.incidence, np.exp(params[-self._n_pieces :])
        eta = X @ params[: X.shape[1]]
        ratio, within = np.exp(eta), self._inside @ rates
        lost = ratio * (self._to_left @ rates)
        log_event, slope, bend = self._event_terms(np.log(within) + eta[:k])
        given = np.full(len(terms.row), -np.inf)
        given[row] = np.append(log_event, np.zeros(len(row) - k)) - lost
        value, susceptible, chance = self._mix(params, given)
        weight = terms.weight * susceptible
        doubt, by_odds = weight * (1 - susceptible), weight - terms.weight * chance
        odds_odds = (V.T * (doubt - terms.weight * chance * (1 - chance))) @ V

        weight, doubt, V_nodes = weight[row], doubt[row], V.take(row, axis=0)
        slope, bend = weight[:k] * slope, weight[:k] * bend
        by_eta, eta_eta = -weight * lost, (doubt * lost - weight) * lost
        by_eta[:k] += slope
        eta_eta[:k] += bend
        by_rates = rates * (self._inside.sums(slope / within) - self._to_left.sums(weight * ratio))
        rates_eta = self._to_left.sums(X * ((doubt * lost - weight) * ratio)[:, None])
        rates_eta += self._inside.sums(X[:k] * (bend / within)[:, None])
        rates_odds = -self._to_left.sums(V_nodes * (doubt * ratio)[:, None])
        gram = self._to_left.gram(doubt * ratio**2) + self._inside.gram((bend - slope) / within**2)
        cross = -(X.T * (doubt * lost)) @ V_nodes, rates_eta.T * rates, rates_odds.T * rates
        own = (X.T * eta_eta) @ X, odds_odds, gram * np.outer(rates, rates) + np.diag(by_rates)
        gradient = np.concatenate([by_eta @ X, by_odds @ V, by_rates])
        return Evaluation(float(terms.weight @ value), gradient, _symmetric(own, cross))

    def _by_nodes(self, params: Array) -> Evaluation:
        terms, row, k = self.terms, self.terms.spread.nodes.row, self.terms.n_timed
        X, V, weight = terms.latency, terms.incidence, terms.weight
        nodes = self._susceptible(params)
        value, susceptible, chance = self._mix(params, nodes.value)
        mean = self._averager(nodes.share)
        by_eta, by_rates = mean @ nodes.by_eta, mean @ nodes.by_rates

        # Given susceptibility, the Hessian is the nodes' mean plus their gradients' covariance.
        eta_eta, eta_rates = nodes.by_eta**2 - nodes.gathered.sum(axis=1), -nodes.gathered
        eta_eta[:k] += nodes.bend
        eta_rates[:k] += nodes.bend[:, None] * nodes.inside
        eta_rates += nodes.by_eta[:, None] * nodes.by_rates
        given = weight * susceptible
        node_weight = given[row] * nodes.share
        rates_rates = (nodes.by_rates.T * node_weight) @ nodes.by_rates
        rates_rates += (
            nodes.inside.T * (node_weight[:k] * (nodes.bend - nodes.slope))
        ) @ nodes.inside
        rates_rates += np.diag(given @ by_rates) - (by_rates.T * (given * susceptible)) @ by_rates
        eta_eta = given * (mean @ eta_eta - susceptible * by_eta**2)
        eta_rates = given[:, None] * (mean @ eta_rates - (susceptible * by_eta)[:, None] * by_rates)

        doubt = given * (1 - susceptible)
        cross = (X.T * (doubt * by_eta)) @ V, X.T @ eta_rates, (V.T * doubt) @ by_rates
        odds_odds = (V.T * (doubt - weight * chance * (1 - chance))) @ V
        hessian = _symmetric(((X.T * eta_eta) @ X, odds_odds, rates_rates), cross)
        gradient = (given * by_eta) @ X, (given - weight * chance) @ V, given @ by_rates
        return Evaluation(float(weight @ value), np.concatenate(gradient), hessian)

    def row_values(self, params: Array) -> Array:
        value = self._mix(params, self._susceptible(params).value)[0]
        return np.bincount(self.terms.row, np.sign(self.terms.weight) * value)

    def term_scores(self, params: Array) -> Array:
        """The terms' weighted gradients, of shape (terms, parameters)."""
        terms, nodes = self.terms, self._susceptible(params)
        _, susceptible, chance = self._mix(params, nodes.value)
        mean = self._averager(nodes.share * susceptible[terms.spread.nodes.row])
        latency = terms.latency * (mean @ nodes.by_eta)[:, None]
        incidence = terms.incidence * (susceptible - chance)[:, None]
        return np.hstack([latency, incidence, mean @ nodes.by_rates]) * terms.weight[:, None]

    def _susceptible(self, params: Array) -> _Susceptible:
        terms, k = self.terms, self.terms.n_timed
        rates = np.exp(params[-self._n_pieces :])
        eta = self._node_latency @ params[: terms.latency.shape[1]]
        gathered, inside = self._before * rates, self._within * rates
        gathered *= np.exp(eta)[:, None]
        within = self._within @ rates
        inside /= within[:, None]
        log_event, slope, bend = self._event_terms(np.log(within) + eta[:k])
        value = -np.exp(eta) * (self._before @ rates)
        by_eta, by_rates = value.copy(), -gathered
        value[:k] += log_event
        by_eta[:k] += slope
        by_rates[:k] += slope[:, None] * inside
        value, share = terms.spread.combine(value)
        return _Susceptible(value, share, by_eta, by_rates, gathered, inside, slope, bend)

    def _event_terms(self, log_hazard: Array) -> tuple[Array, Array, Array]:
        log_event, slope, bend = log_event_terms(log_hazard, False)
        log_event = np.where(self._point, log_hazard + self._log_width, log_event)
        return log_event, np.where(self._point, 1.0, slope), np.where(self._point, 0.0, bend)

    def _mix(self, params: Array, given: Array) -> tuple[Array, Array, Array]:
        """The terms' values, and the chance of being susceptible after and before the data."""
        terms = self.terms
        odds = terms.incidence @ params[terms.latency.shape[1] : -self._n_pieces]
        after, before = _log1p_exp(odds + given), _log1p_exp(odds)
        value = np.where(terms.event, odds + given, after) - before
        susceptible = np.where(terms.event, 1.0, np.exp(odds + given - after))
        return value, susceptible, np.exp(odds - before)

    def _averager(self, share: Array) -> sparse.csc_array:
        shape = len(self.terms.row), len(share)
        return sparse.csc_array(
            (share, self.terms.spread.nodes.row, np.arange(len(share) + 1)), shape
        )


def _log1p_exp(x: Array) -> Array:
    # Several times faster than logaddexp.
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def _symmetric(own: tuple[Array, ...], cross: tuple[Array, ...]) -> Array:
    """From three blocks on the diagonal and the three above it, row by row."""
    return np.block(
        [
            [own[0], cross[0], cross[1]],
            [cross[0].T, own[1], cross[2]],
            [cross[1].T, cross[2].T, own[2]],
        ]
    )
