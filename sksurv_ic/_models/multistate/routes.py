"""The ways in which a row can have come about, and the integrand of each.

Suppose that a subject leaves the first state at the time u, by the exit k. With h for a
transition's hazard and H for its cumulative hazard, that has the density

    f[k](u) = h[k](u) * exp(-sum over exits j of H[j](u)).

If the exit is the illness of an illness-death model, the density is multiplied by the chance of
what was seen of the death, given that the subject was ill from u on. Under a reset clock, the death
is timed from u. So, given k and u, the log-likelihood is a sum of ordinary censored terms, one or
two for each transition.

The data may leave both k and u open. A *route* is one exit together with a range for u, or else the
statement that the subject is still in the first state. A row's probability is the sum of the
integrals over its routes. With late entry, it is divided by the chance of still being in the first
state at entry, which is one more route. We number these *sums*: 2 * row for the row's outcome, and
2 * row + 1 for its entry.

If the features change over time, a route is cut into one for each episode that it meets. The
module `episodes.history` adds what the subject survived in its earlier episodes.

`Routes` lists the routes of a sample. `Nodes` holds the points at which their integrands are
evaluated; the module `quadrature` places them.

The illness-death likelihood is that of Joly, Commenges, Helmer and Letenneur, "A penalized
likelihood approach for an illness-death model with interval-censored data".
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._curves.conditional import log_probability
from ..._data.episodes import Episodes
from ..._data.sample import Sample
from ..._likelihood.curves import Curves
from ..._typing import Array
from ...target.causes import UNKNOWN_CAUSE
from .states import DEATH, DEATH_AFTER_ILLNESS, ILLNESS, States

# This takes the place of a route's transition if the subject is still in the first state.
STAYS = -1

# The curves of each transition that happens, by its number. They take all the columns of X.
type TransitionCurves = Mapping[int, Curves]


class _RouteKind(NamedTuple):
    """One kind of route, which the rows in `mask` have.

    The other fields are those of `Routes`, but the arrays have an entry for every row.
    """

    mask: Array
    transition: int
    low: Array
    high: Array
    is_entry: bool = False

    def sum_numbers(self) -> Array:
        """Return the number of the sum to which each of these routes belongs."""
        outcome_sums = 2 * np.flatnonzero(self.mask)
        return outcome_sums + 1 if self.is_entry else outcome_sums


@dataclass(frozen=True)
class Routes:
    """All routes of the rows of a sample.

    Attributes
    ----------
    sample : Sample
        The rows.
    states : States
        The model's transitions.
    sum_number : ndarray of shape (routes,)
        The sum to which each route belongs.
    transition : ndarray of shape (routes,)
        The exit that is taken, or `STAYS`.
    low, high : ndarray of shape (routes,)
        The exit is taken in (low, high], or at `low` if they are equal. For `STAYS`, both are the
        time until which the subject stays.
    episode : ndarray of shape (routes,)
        The row of ``sample.features`` that holds throughout the route.
    """

    sample: Sample
    states: States
    sum_number: Array
    transition: Array
    low: Array
    high: Array
    episode: Array

    @classmethod
    def of(cls, sample: Sample, states: States) -> Self:
        """List the routes of a sample, one kind after another."""
        if sample.death is None:
            kinds = _competing_risks_routes(sample, states.n_exits)
        else:
            kinds = _illness_death_routes(sample)
        kinds.append(_RouteKind(sample.entry > 0, STAYS, sample.entry, sample.entry, is_entry=True))
        sum_number = np.hstack([kind.sum_numbers() for kind in kinds])
        routes = cls(
            sample,
            states,
            sum_number=sum_number,
            transition=np.hstack([np.full(kind.mask.sum(), kind.transition) for kind in kinds]),
            low=np.hstack([kind.low[kind.mask] for kind in kinds]),
            high=np.hstack([kind.high[kind.mask] for kind in kinds]),
            episode=sum_number // 2,
        )
        return routes if sample.episodes is None else routes._cut_into(sample.episodes)

    def _cut_into(self, episodes: Episodes) -> Self:
        """Return a route for each episode that one of these meets."""
        # Each route gets a copy of its subject's path, with the episodes' numbers as features.
        numbered = replace(episodes, X=np.arange(len(episodes.X)))
        paths = numbered.take(self.sum_number // 2)
        low = np.clip(self.low[paths.owner], paths.start, paths.stop)
        high = np.clip(self.high[paths.owner], paths.start, paths.stop)

        # A single time belongs to the last episode that starts before it.
        is_kept = low < high
        latest = paths.latest(self.high[:, None])[:, 0]
        is_kept[latest[self.low == self.high]] = True
        route = paths.owner[is_kept]
        return replace(
            self,
            sum_number=self.sum_number[route],
            transition=self.transition[route],
            low=low[is_kept],
            high=high[is_kept],
            episode=paths.X[is_kept],
        )

    def is_possible(self, transitions: TransitionCurves) -> Array:
        """Return a mask of the routes that need no transition other than these."""
        is_possible = np.isin(self.transition, [STAYS, *transitions])
        if self.sample.death is not None and DEATH_AFTER_ILLNESS not in transitions:
            never_dies = self.sample.death[self.sum_number // 2, 1] == np.inf
            is_possible &= (self.transition != ILLNESS) | never_dies
        return is_possible


def _competing_risks_routes(sample: Sample, n_causes: int) -> list[_RouteKind]:
    """Return a route for each cause that an event may have had, and one for censored rows."""
    assert sample.cause is not None
    kinds = []
    for k in range(n_causes):
        may_have_cause = (sample.cause == k + 1) | (sample.cause == UNKNOWN_CAUSE)
        kinds.append(_RouteKind(may_have_cause, k, sample.left, sample.right))
    kinds.append(_RouteKind(~sample.event, STAYS, sample.left, sample.left))
    return kinds


def _illness_death_routes(sample: Sample) -> list[_RouteKind]:
    """Return the routes through illness, of dying healthy, and of staying healthy.

    Someone who was last seen healthy may have fallen ill at any time since, until the death or the
    last news.
    """
    assert sample.death is not None
    death_left, death_right = sample.death.T
    seen_ill = sample.event
    died = death_right < np.inf

    latest_onset = np.minimum(np.where(seen_ill | died, sample.right, death_left), death_right)
    earliest_onset = np.minimum(sample.left, latest_onset)
    # A rounded death lies in an interval. An onset inside it shortens the range that is left for
    # the death, which gives the integrand a kink. So the route is split there.
    kink = np.clip(death_left, earliest_onset, latest_onset)
    has_exact_onset = seen_ill & (earliest_onset == latest_onset)
    return [
        _RouteKind((earliest_onset < kink) | has_exact_onset, ILLNESS, earliest_onset, kink),
        _RouteKind(kink < latest_onset, ILLNESS, kink, latest_onset),
        _RouteKind(~seen_ill & died, DEATH, death_left, death_right),
        _RouteKind(~seen_ill & ~died, STAYS, death_left, death_left),
    ]


class Nodes(NamedTuple):
    """The quadrature nodes of some routes. A sum adds up weight * integrand over its nodes.

    Attributes
    ----------
    sum_number : ndarray of shape (nodes,)
        The sum to which each node belongs.
    transition : ndarray of shape (nodes,)
        The exit that is taken, or `STAYS`.
    time : ndarray of shape (nodes,)
        The time of that exit, or the time until which the subject stays.
    log_weight : ndarray of shape (nodes,)
        The log of the quadrature weight.
    route_end, time_to_end : ndarray of shape (nodes,)
        The end of the node's route, and the time that is left until then. They place a node that is
        too close to that end for `time` to tell the two apart.
    episode : ndarray of shape (nodes,)
        The row of ``sample.features`` that holds at the node.
    """

    sum_number: Array
    transition: Array
    time: Array
    log_weight: Array
    route_end: Array
    time_to_end: Array
    episode: Array

    @classmethod
    def joined(cls, pieces: list[Nodes]) -> Nodes:
        """Return the nodes of one piece after another."""
        return cls(*(np.hstack(field) for field in zip(*pieces, strict=True)))

    def take(self, index: Array | slice) -> Nodes:
        """Return the nodes that a mask, a slice or some positions select."""
        return Nodes(*(field[index] for field in self))

    def time_until(self, later: Array) -> Array:
        """Return the time from each node until its entry of `later`, or 0 if that has passed."""
        return np.maximum(later - self.route_end + self.time_to_end, 0.0)

    def terms(self, sample: Sample, states: States) -> Iterator[tuple[int, Sample]]:
        """Yield the ordinary censored terms of the log integrands, with the transition of each lot.

        The terms come as the rows of a sample. A term's `row` is the position of its node, and its
        `weight` is the sign with which its log probability counts.
        """
        row = self.sum_number // 2

        def censored_terms(mask: Array, left: Array, right: Array, sign: float) -> Sample:
            """Return a term for each node in the mask, unless its interval is all of time."""
            nodes = np.flatnonzero(mask & ((left > 0) | (right < np.inf)))
            return Sample(
                X=sample.features.take(self.episode[nodes], axis=0),
                left=left[nodes],
                right=right[nodes],
                entry=np.zeros(len(nodes)),
                weight=np.full(len(nodes), sign),
                row=nodes,
            )

        # The exit that is taken has an exact time, and all others are censored then.
        all_nodes = np.ones(len(row), dtype=bool)
        for k in range(states.n_exits):
            right = np.where(self.transition == k, self.time, np.inf)
            yield k, censored_terms(all_nodes, self.time, right, sign=1.0)

        if sample.death is None:
            return
        falls_ill = self.transition == ILLNESS
        death_left, death_right = sample.death[row].T
        if states.resets_clock:
            shortest = self.time_until(death_left)
            longest = self.time_until(death_right)
            yield DEATH_AFTER_ILLNESS, censored_terms(falls_ill, shortest, longest, 1.0)
        else:
            # The onset acts as a late entry, so the survival until then is divided out.
            earliest_death = np.maximum(self.time, death_left)
            never = np.full(len(row), np.inf)
            yield DEATH_AFTER_ILLNESS, censored_terms(falls_ill, earliest_death, death_right, 1.0)
            yield DEATH_AFTER_ILLNESS, censored_terms(falls_ill, self.time, never, -1.0)

    def log_values(self, sample: Sample, states: States, transitions: TransitionCurves) -> Array:
        """Return the log of each node's weight times its integrand, without any `History`.

        A transition without curves never happens, so a node that needs it gets -inf. So does a node
        whose value overflows or is undefined.
        """
        log_values = self.log_weight.copy()
        with np.errstate(all="ignore"):
            for k, terms in self.terms(sample, states):
                if k in transitions:
                    log_values[terms.row] += terms.weight * log_probability(transitions[k], terms)
                else:
                    log_values[terms.row[terms.event]] = -np.inf
        return np.where(log_values < np.inf, log_values, -np.inf)
