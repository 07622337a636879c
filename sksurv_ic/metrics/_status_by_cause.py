"""Estimate each subject's status at a horizon, where other events compete with the scored one.

This extends `_status.py`. The rows are again cut into groups by the rank of the prediction. Each
group's reference fit is now a multistate model: of the scored cause and all others together, or of
illness and death. Every transition has a Bernstein baseline and a slope in the rank's normal score
of its own, so a competing event may depend on the prediction in any direction.

Under that fit, the chance of a status is a ratio of two likelihoods:

    P(the cause by t | the row) = P(the row, and the cause by t) / P(the row).

The numerator is the likelihood of the same row with a narrower interval. So one formula covers an
interval that holds t, a censoring, an unknown cause, and an illness that nobody saw before a death.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._curves.survivors import MAX_SUBJECTS_PER_ENTRANT
from .._data.sample import Sample
from .._design.whitening import Whitening
from .._models.multistate.fit import StateFitter
from .._models.multistate.quadrature import row_log_likelihood
from .._models.multistate.routes import TransitionCurves
from .._models.multistate.states import DEATH, ILLNESS, States
from .._typing import Array
from .._utils.groups import split_by
from ._status import (
    STOPPING,
    ExpectedStatus,
    horizons_by_ranking,
    late_entry_discount,
    normal_scores,
    rank_groups,
    reference_degree,
)

# The values of `Sample.cause` for the scored cause, and for all that compete with it.
SCORED_CAUSE = 1
OTHER_CAUSES = 2

# Incidences rank the rows a little differently at every horizon, and each ranking costs its fits.
# Horizons share those of the middle one if their normal scores differ by no more than this.
_SAME_RANKING_TOLERANCE = 0.15

# The number of nodes in a panel of the quadrature. Panels are halved as needed.
_N_NODES = 3


def expected_status_by_cause(
    sample: Sample,
    risks: Array,
    start: float,
    horizons: Array,
    *,
    exits: tuple[int, ...],
    scored_rows: Sample,
) -> ExpectedStatus:
    """Return the rows' weights as cases and as controls, among those free of events at `start`.

    `risks` has the shape (n_rows, n_horizons). A case leaves the first state by one of the `exits`.
    `scored_rows` are the same rows with only those exits as events, which the groups share evenly.
    """
    # Clusters and sampling weights would change only the variance, which is not needed.
    rows = _without_deaths_at_zero(replace(sample, cluster=None, sampling=None))
    cases = np.empty(risks.shape)
    subjects = np.empty(risks.shape)
    for _, columns in horizons_by_ranking(risks, sample.weight, _SAME_RANKING_TOLERANCE):
        run = risks[:, columns]
        scores = normal_scores(run[:, run.shape[1] // 2], sample.weight)
        for members in split_by(rank_groups(scores, scored_rows), np.arange(len(rows))):
            group = _Group.of(rows.take(members), scores[members], exits)
            cases[members, columns], subjects[members, columns] = group.status(
                start, horizons[columns]
            )

    discount = late_entry_discount(_first_exits(rows), start)
    row_weight = (sample.weight * discount)[:, None]
    cases = np.clip(cases, 0.0, subjects)  # against the error of the quadrature
    return ExpectedStatus(cases * row_weight, (subjects - cases) * row_weight)


def _without_deaths_at_zero(rows: Sample) -> Sample:
    """Read a death at time 0, where no density is defined, as one by the first positive time."""
    if rows.death is None:
        return rows
    earliest, latest = rows.death.T
    latest = np.where(latest == 0, rows.unique_times()[0], latest)
    return replace(rows, death=np.column_stack([earliest, latest]))


def _first_exits(rows: Sample) -> Sample:
    """Return ordinary rows whose event is the first of any kind."""
    first_exits = replace(rows, cause=None, death=None)
    if rows.death is None:
        return first_exits
    return first_exits.between(rows.any_event & ~rows.event, rows.left, rows.death[:, 1])


@dataclass(frozen=True)
class _Group:
    """The rows of one rank group, whose reference fit is made only if some status is hidden.

    Attributes
    ----------
    rows : Sample
        The rows. X has a copy of the whitened normal score for each transition.
    states : States
        The transitions of the reference fit.
    exits : tuple of int
        The exits that make a case.
    """

    rows: Sample
    states: States
    exits: tuple[int, ...]

    @classmethod
    def of(cls, rows: Sample, scores: Array, exits: tuple[int, ...]) -> _Group:
        """Return the group of these rows, with their normal scores."""
        is_illness_death = rows.death is not None
        n_transitions = 3 if is_illness_death else 2
        score_column = scores[:, None]
        # If all the scores are tied, whitening leaves no column.
        feature = Whitening.fit(score_column, rows.weight).transform(score_column)
        width = feature.shape[1]
        states = States(
            names=tuple(f"transition {k}" for k in range(n_transitions)),
            columns=tuple(slice(k * width, (k + 1) * width) for k in range(n_transitions)),
            is_illness_death=is_illness_death,
        )
        return cls(replace(rows, X=np.tile(feature, n_transitions)), states, exits)

    @cached_property
    def _transitions(self) -> TransitionCurves:
        """The curves of the reference fit, for each transition that some row shows."""
        degrees = {
            k: [reference_degree(transition_rows)]
            for k, transition_rows in enumerate(self.states.approximate_samples(self.rows))
            if transition_rows.event.any()
        }
        if not degrees:
            return {}
        fitter = StateFitter(
            self.states, degrees, reduce_bias=False, n_nodes=_N_NODES, stopping=STOPPING
        )
        return fitter(self.rows.compacted()).curves.transitions

    def status(self, start: float, horizons: Array) -> tuple[Array, Array]:
        """Return how many cases, and how many subjects in all, each row stands for from `start`.

        The shapes are (n_rows, n_horizons) and (n_rows, 1). The rows' weights are not included.
        """
        times = np.tile(np.append(start, horizons), (len(self.rows), 1))
        cases_by_time = self._chance_of_case(self.rows, times)
        cases = cases_by_time[:, 1:] - cases_by_time[:, :1]
        subjects = self._chance_of_no_event(self.rows, times[:, :1])

        is_late = self.rows.entry > start
        if is_late.any():
            unseen_cases, unseen = self._unseen_subjects(self.rows.take(is_late), start, horizons)
            cases[is_late] += unseen_cases
            subjects[is_late] += unseen
        return cases, subjects

    def _unseen_subjects(
        self, entrants: Sample, start: float, horizons: Array
    ) -> tuple[Array, Array]:
        """Return `status` for those who were like the entrants, but had an event before entry."""
        at_start = np.full(len(entrants), start)
        never = np.full(len(entrants), np.inf)
        # Of these subjects it is known only that they were free of events at the start.
        alike = replace(entrants, entry=at_start, left=at_start, right=never, cell=None)
        if entrants.death is None:
            alike = replace(alike, cause=np.zeros(len(entrants), dtype=int))
        else:
            alike = replace(alike, death=np.column_stack([at_start, never]))

        entry = entrants.entry[:, None]
        chance_of_entry = self._chance_of_no_event(alike, entry)
        per_entrant = 1 / np.maximum(chance_of_entry, 1 / MAX_SUBJECTS_PER_ENTRANT)
        cases = per_entrant * self._chance_of_case(alike, np.minimum(horizons, entry))
        return cases, per_entrant * (1 - chance_of_entry)

    def _chance_of_case(self, rows: Sample, times: Array) -> Array:
        """Return the chance that each row is a case by its `times`, of shape (n_rows, n_times)."""
        if DEATH not in self.exits:
            return self._chance_of_first_exit(rows, times)
        of_any_exit = 1 - self._chance_of_no_event(rows, times)
        if ILLNESS in self.exits:
            return of_any_exit
        return of_any_exit - self._chance_of_first_exit(rows, times)

    def _chance_of_first_exit(self, rows: Sample, times: Array) -> Array:
        """Return the chance of exit 0 by the `times`. That is the scored cause, or the illness."""
        if rows.death is None:
            is_shown = np.asarray(rows.cause) == SCORED_CAUSE
            is_ruled_out = np.asarray(rows.cause) == OTHER_CAUSES
        else:
            is_shown = rows.event
            is_ruled_out = ~rows.event & (rows.death[:, 1] <= rows.left)
        has_ended = rows.right[:, None] <= times
        is_certain = is_shown[:, None] & has_ended
        is_possible = ~is_ruled_out[:, None] & (has_ended | (rows.left[:, None] < times))

        is_hidden = is_possible & ~is_certain
        positions, _ = np.nonzero(is_hidden)
        narrowed = rows.take(positions)
        narrowed = replace(narrowed, right=np.minimum(narrowed.right, times[is_hidden]))
        if rows.death is None:
            narrowed = replace(narrowed, cause=np.full(len(narrowed), SCORED_CAUSE))
        chance = is_certain.astype(float)
        chance[is_hidden] = self._likelihood_ratio(narrowed, rows, positions)
        return chance

    def _chance_of_no_event(self, rows: Sample, times: Array) -> Array:
        """Return the chance that each row is still in the first state at its `times`."""
        latest_exit = rows.right if rows.death is None else np.minimum(rows.right, rows.death[:, 1])
        is_possible = times < latest_exit[:, None]
        is_hidden = is_possible & (rows.left[:, None] < times)

        positions, _ = np.nonzero(is_hidden)
        narrowed = replace(rows.take(positions), left=times[is_hidden])
        if narrowed.death is not None:
            narrowed = replace(narrowed, death=np.maximum(narrowed.death, narrowed.left[:, None]))
        chance = is_possible.astype(float)
        chance[is_hidden] = self._likelihood_ratio(narrowed, rows, positions)
        return chance

    def _likelihood_ratio(self, narrowed: Sample, rows: Sample, positions: Array) -> Array:
        """Return the chance of each `narrowed` row, given the one of `rows` at its position."""
        if not positions.size:
            return np.zeros(0)
        # A rounded time is an interval like any other here, with a probability and no density.
        both = replace(Sample.joined([rows, narrowed]), cell=None)
        values = row_log_likelihood(both, self.states, self._transitions, _N_NODES)
        return np.exp(np.minimum(values[len(rows) :] - values[positions], 0.0))
