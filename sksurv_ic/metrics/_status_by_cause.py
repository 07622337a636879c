"""Estimate each subject's status at a horizon, where other events compete with the scored one.

As in `_status.py`, a status comes from a reference fit of y on the rank of the prediction. That fit
is now a multistate model: of the scored cause and all others together, or of illness and death.
Every transition depends on the rank in its own way; see `_reference_hazards.py`.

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
from .._models.multistate.states import DEATH, ILLNESS
from .._typing import Array
from ._reference_hazards import OTHER_CAUSES, SCORED_CAUSE, ReferenceHazards, spline_basis
from ._status import ExpectedStatus, horizons_by_ranking, late_entry_discount, normal_scores

# Incidences rank the rows a little differently at every horizon, and each ranking costs a fit.
# Horizons share that of the middle one if their normal scores differ by no more than this.
_SAME_RANKING_TOLERANCE = 0.1


def expected_status_by_cause(
    sample: Sample, risks: Array, start: float, horizons: Array, exits: tuple[int, ...]
) -> ExpectedStatus:
    """Return the rows' weights as cases and as controls, among those free of events at `start`.

    `risks` has the shape (n_rows, n_horizons). A case leaves the first state by one of the `exits`.
    """
    rows = _without_deaths_at_zero(sample)
    cases = np.empty(risks.shape)
    subjects = np.empty(risks.shape)
    for _, columns in horizons_by_ranking(risks, sample.weight, _SAME_RANKING_TOLERANCE):
        run = risks[:, columns]
        scores = normal_scores(run[:, run.shape[1] // 2], sample.weight)
        reference = _Reference(replace(rows, X=spline_basis(scores)), exits, horizons.max())
        cases[:, columns], subjects[:, columns] = reference.status(start, horizons[columns])

    discount = late_entry_discount(_first_exits(rows), start)
    row_weight = (sample.weight * discount)[:, None]
    cases = np.clip(cases, 0.0, subjects)  # against round-off
    return ExpectedStatus(cases * row_weight, (subjects - cases) * row_weight)


def _without_deaths_at_zero(rows: Sample) -> Sample:
    """Move a death at time 0, where no hazard acts, to halfway to the first positive time."""
    if rows.death is None:
        return rows
    is_at_zero = rows.death[:, 1:] == 0
    return replace(rows, death=np.where(is_at_zero, rows.unique_times()[0] / 2, rows.death))


def _first_exits(rows: Sample) -> Sample:
    """Return ordinary rows whose event is the first of any kind."""
    first_exits = replace(rows, cause=None, death=None)
    if rows.death is None:
        return first_exits
    return first_exits.between(rows.any_event & ~rows.event, rows.left, rows.death[:, 1])


@dataclass(frozen=True)
class _Reference:
    """The reference fit for one ranking, which is made only if some status is hidden.

    Attributes
    ----------
    rows : Sample
        The rows, with the spline basis of their normal scores as X.
    exits : tuple of int
        The exits that make a case.
    last_horizon : float
        The last time at which a status may be asked for.
    """

    rows: Sample
    exits: tuple[int, ...]
    last_horizon: float

    @cached_property
    def _hazards(self) -> ReferenceHazards:
        """The fitted hazards."""
        return ReferenceHazards.fit(self.rows, _first_exits(self.rows), self.last_horizon)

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
        alike = replace(entrants, entry=at_start, left=at_start, right=never)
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
        chance = is_certain.astype(float)
        latest = np.minimum(rows.right[:, None], times)
        if rows.death is None:
            of_cause = replace(rows, cause=np.full(len(rows), SCORED_CAUSE))
            return chance + self._chance_by_end(rows, of_cause, is_hidden, right=latest)

        # An onset before the last news must have been survived until then, unlike a later one.
        last_news, latest_death = rows.death.T
        can_be_earlier = is_hidden & (rows.left < last_news)[:, None]
        before_last_news = np.minimum(latest, last_news[:, None])
        chance += self._chance_by_end(rows, rows, can_be_earlier, right=before_last_news)
        can_be_later = is_hidden & (latest_death == np.inf)[:, None] & (last_news[:, None] < latest)
        healthy_then = replace(rows, left=np.maximum(rows.left, last_news))
        return chance + self._chance_by_end(rows, healthy_then, can_be_later, right=latest)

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

    def _chance_by_end(
        self, rows: Sample, changed: Sample, is_wanted: Array, *, right: Array
    ) -> Array:
        """Return the chance of the `changed` rows with each `right` end, given the `rows`.

        The result has the shape of the mask `is_wanted`, and is 0 outside it.
        """
        positions, _ = np.nonzero(is_wanted)
        narrowed = replace(changed.take(positions), right=right[is_wanted])
        chance = np.zeros(is_wanted.shape)
        chance[is_wanted] = self._likelihood_ratio(narrowed, rows, positions)
        return chance

    def _likelihood_ratio(self, narrowed: Sample, rows: Sample, positions: Array) -> Array:
        """Return the chance of each `narrowed` row, given the one of `rows` at its position."""
        if not positions.size:
            return np.zeros(0)
        of_rows = self._hazards.log_likelihood(rows)[positions]
        return np.exp(np.minimum(self._hazards.log_likelihood(narrowed) - of_rows, 0.0))
