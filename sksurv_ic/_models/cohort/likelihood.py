"""Cause-specific Cox models for a cohort in which some covariates were measured on a sample.

Cause k has the hazard dLambda_k(t)·exp(coef_k'x). Within a stratum the expensive covariates have
masses on the values seen there. A measured row adds its Cox likelihood and the log of its value's
mass; an unmeasured row adds the log of the sum of that over the values. Each is divided by the
chance of reaching its entry. The parameters are (coefficients, log jumps, log masses).

With `cells`, a jump is the hazard over the whole stretch that its rounded time stands for. Jumps
a_k then give cause k the chance (1 - exp(-sum a))·a_k / sum a, and not Breslow's a_k·exp(-sum a).

The columns of X are the known covariates, the expensive ones (NaN if unmeasured), and the stratum.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.sample import Sample, number_rows, split_by
from ..._core.solvers.chain import covering_sums
from ..._typing import Array
from .covariate_sums import case_sums, cell_terms, covariate_sums

# Where nobody survives a cell, its jumps are infinite. This share of a survivor keeps them finite.
_SURVIVORS_PER_EVENT = 1e-8


def is_measured(X: Array) -> Array:
    return np.count_nonzero(np.isnan(X), axis=1) == 0


class Support(NamedTuple):
    """The distinct expensive values of each stratum, sorted by stratum."""

    stratum: Array
    values: Array

    def of(self, stratum: float) -> slice:
        """A stratum that was not seen gets every value."""
        first, last = np.searchsorted(self.stratum, [stratum, stratum + 0.5])
        return slice(first, last) if first < last else slice(None)


class CohortPoint(NamedTuple):
    value: float
    gradient: Array
    row_values: Array


class _Joining(NamedTuple):
    """The rows that enter within a cell: the share of it that they miss, and if they die in it."""

    rows: Array
    time: Array
    missed: Array
    dies: Array

    @classmethod
    def of(cls, sample: Sample, cells: bool) -> "_Joining":
        if not (cells and sample.cell is not None and sample.entry.any()):
            return cls(np.zeros(0, dtype=int), *np.zeros((3, 0)))
        times, which = np.unique(sample.right[sample.event], return_inverse=True)
        starts = times.copy()
        np.minimum.at(starts, which[sample.rounded[sample.event]], sample.cell[sample.rounded, 0])
        starts = np.where(starts < np.append(0.0, times[:-1]), times, starts)  # a heap is no cell
        cell = np.minimum(np.searchsorted(times, sample.entry, side="right"), len(times) - 1)
        start, time, entry = starts[cell], times[cell], sample.entry
        rows = np.flatnonzero((start < entry) & (entry < time) & (time <= sample.left))
        missed = (entry - start)[rows] / (time - start)[rows]
        return cls(rows, time[rows], missed, (sample.right == time)[rows])

    def at(self, times: Array) -> "_Joining":
        return _Joining(*(part[np.isin(self.time, times)] for part in self))


class CohortLikelihood:
    """With `ignore_entry_selection`, the masses describe the entrants themselves.

    Coefficients act on features measured from their mean among the cause's cases, which keeps
    them nearly independent of the jumps.
    """

    def __init__(
        self,
        sample: Sample,
        n_known: int,
        ignore_entry_selection: bool = False,
        cells: bool = False,
    ) -> None:
        assert sample.cause is not None
        X, stratum, weight = sample.X[:, :-1], sample.X[:, -1], sample.weight
        self.sample, self.n_known, self.cells = sample, n_known, cells
        self.causes = np.unique(sample.cause[sample.event])
        measured = is_measured(X)
        pairs = np.column_stack([stratum, X[:, n_known:]])[measured]
        first, self._value = number_rows(pairs)
        self.support = Support(pairs[first, 0], pairs[first, 1:])
        self._measured = slice(None) if measured.all() else np.flatnonzero(measured)
        self.counts = np.bincount(self._value, weight[measured])

        self.times, self._cases, self._exits, self._entries = [], [], [], []
        self._jumps, self._in_cell, events, centres, unsurvived = [], [], [], [], []
        for cause in self.causes:
            cases = np.flatnonzero(sample.cause == cause)
            times, jump = np.unique(sample.right[cases], return_inverse=True)
            exits = np.searchsorted(times, sample.left, side="right")
            entries = np.searchsorted(times, sample.entry, side="right")
            entries[cases] = np.minimum(entries[cases], jump)  # at risk for an event at entry
            in_cell = np.flatnonzero(cells & sample.event & (times[exits - 1] == sample.right))
            exits[in_cell] -= 1
            entries = np.minimum(entries, exits)
            unsurvived.append(covering_sums(entries, exits, np.ones(len(X)), len(times)) == 0)
            self._jumps.append(jump)
            self._in_cell.append(in_cell)
            self.times.append(times)
            events.append(np.bincount(jump, weight[cases]))
            self._cases.append(cases)
            self._exits.append(exits)
            self._entries.append(entries)
            centres.append(weight[cases] @ np.nan_to_num(X[cases]) / weight[cases].sum())
        self.events, self.centres = np.concatenate(events), np.array(centres)
        self.certain = np.concatenate(unsurvived)
        self._jump_starts = np.cumsum([0, *map(len, self.times)])
        self._known = np.ascontiguousarray(X[:, :n_known])

        joining = _Joining.of(sample, cells)
        self._joining = [joining.at(times) for times in self.times]
        selected = np.any(self._entries, axis=0) | np.isin(np.arange(len(X)), joining.rows)
        selected &= not ignore_entry_selection
        self._selected: Any = selected & (X.shape[1] > n_known)
        self._unmeasured = self._groups(~measured, stratum, sample.cause)
        self._entrants = self._groups(self._selected, stratum, 0 * sample.cause)
        self._stratum = np.unique(self.support.stratum, return_inverse=True)[1]
        self._row_stratum = np.searchsorted(np.unique(self.support.stratum), stratum)
        self._from_start = np.bincount(self._row_stratum, weight * ~self._selected)

    def _groups(self, rows: Array, stratum: Array, cause: Array) -> list[tuple[Array, slice, int]]:
        """The rows, the values and the cause (-1 for none) of each stratum and outcome."""
        key = stratum * (len(self.causes) + 1) + np.searchsorted(self.causes, cause, side="right")
        parts = split_by(key, np.flatnonzero(rows))
        outcomes = (int(key[part[0]] % (len(self.causes) + 1)) - 1 for part in parts)
        return [
            (p, self.support.of(stratum[p[0]]), k) for p, k in zip(parts, outcomes, strict=True)
        ]

    def by_cause(self, values: Array) -> list[Array]:
        """Split a value per jump into one array per cause."""
        return np.split(values, self._jump_starts[1:-1])

    def unpack(self, params: Array) -> tuple[Array, list[Array], Array]:
        """The coefficients (causes, features), each cause's log jumps, and the log masses."""
        coef, *log_jumps, log_mass = np.split(params, self.centres.size + self._jump_starts)
        return coef.reshape(self.centres.shape), log_jumps, log_mass

    def __call__(self, params: Array) -> CohortPoint:
        coef, log_jumps, log_mass = self.unpack(params)
        weight, d = self.sample.weight, self.n_known
        # Arrays of rows by causes lie in memory cause by cause, which is several times faster.
        known = (coef[:, :d] @ self._known.T).T - (coef * self.centres).sum(axis=1)
        expensive = self.support.values @ coef[:, d:].T
        risk, ratios, mass = np.exp(known), np.exp(expensive), np.exp(log_mass)
        levels = [np.append(0.0, np.cumsum(np.exp(each))) for each in log_jumps]
        at_exit, at_entry = (
            risk * np.array([level[i] for level, i in zip(levels, ends, strict=True)]).T
            for ends in (self._exits, self._entries)
        )
        # `exiting` and `entering` hold each row's mean ratio, given that it reached that time.
        values, exiting, entering = np.zeros(len(weight)), np.zeros_like(risk), np.zeros_like(risk)
        by_mass, by_ratio = 1.0 * self.counts, np.zeros_like(ratios)
        # `inside` holds its mean of the ratio times the share that it lived of its event's cell.
        within, inside = np.zeros_like(risk), np.zeros_like(risk)
        for k, dying in enumerate(self._in_cell):
            within[dying, k] = risk[dying, k] * np.exp(log_jumps[k][self._exits[k][dying]])
            late, _, missed, dies = self._joining[k]
            before = risk[late, k] * missed * np.exp(log_jumps[k][self._entries[k][late]])
            at_entry[late, k] += before
            at_exit[late, k] += before * dies
            within[late, k] -= before * dies

        rows: Any = self._measured
        value = self._value
        exiting[rows] = own_ratios = ratios.T.take(value, axis=1).T
        entering[rows] = own_ratios * ~self._selected[rows, None]
        lost = at_exit[rows] * exiting[rows] - at_entry[rows] * entering[rows]
        values[rows] = log_mass[value] - lost.sum(axis=1)
        if self.cells:
            log_factor, lived = cell_terms((within[rows] * own_ratios).sum(axis=1))
            values[rows] += log_factor
            inside[rows] = own_ratios * lived[:, None]
            lost += within[rows] * inside[rows]
        for k, cause in enumerate(self.causes):
            case = self.sample.cause[rows] == cause  # type: ignore[index]
            values[rows] += case * expensive[value, k]
            by_ratio[:, k] = np.bincount(value, weight[rows] * (case - lost[:, k]))
        for groups, gathered, means, sign in [
            (self._unmeasured, at_exit, exiting, 1.0),
            (self._entrants, at_entry, entering, -1.0),
        ]:
            for rows, own, k in groups:
                tilted = mass[own] * (ratios[own, k] if k >= 0 else 1.0)
                of_values = sign * weight[rows], ratios[own], tilted
                if self.cells and k >= 0:
                    sums, inside[rows] = case_sums(gathered[rows], within[rows], *of_values)
                else:
                    sums = covariate_sums(gathered[rows], *of_values)
                values[rows] += sign * sums.log_total
                means[rows] = sums.mean_ratio
                by_mass[own] += sums.by_value[:, 0]
                by_ratio[own] -= ratios[own] * sums.by_value[:, 1:]
                by_ratio[own, k] += sums.by_value[:, 0] * (k >= 0)
        totals = np.bincount(self._stratum, mass)
        values -= np.log(totals)[self._row_stratum] * ~self._selected
        by_mass -= mass * (self._from_start / totals)[self._stratum]

        by_known, by_jump = (
            -weight[:, None] * (at_exit * exiting - at_entry * entering + within * inside),
            [],
        )
        for k, (cases, exits, entries) in enumerate(
            zip(self._cases, self._exits, self._entries, strict=True)
        ):
            values[cases] += log_jumps[k][self._jumps[k]] + known[cases, k]
            by_known[cases, k] += weight[cases]
            size, exposed = len(levels[k]), weight * risk[:, k]
            at_risk = np.bincount(exits, exposed * exiting[:, k], size)
            at_risk = at_risk - np.bincount(entries, exposed * entering[:, k], size)
            dying = self._in_cell[k]
            at_risk = np.cumsum(at_risk[:0:-1])[::-1]
            at_risk += np.bincount(exits[dying], exposed[dying] * inside[dying, k], size - 1)
            late, _, missed, dies = self._joining[k]
            before = dies * (exiting[late, k] - inside[late, k]) - entering[late, k]
            at_risk += np.bincount(entries[late], exposed[late] * missed * before, size - 1)
            values[late] += np.log1p(-missed) * dies * np.isin(late, cases)
            by_jump.append(-np.exp(log_jumps[k]) * at_risk)
        prior = (
            _SURVIVORS_PER_EVENT * self.events * self.certain * np.exp(np.concatenate(log_jumps))
        )
        by_coef = np.hstack([by_known.T @ self._known, by_ratio.T @ self.support.values])
        by_coef -= by_known.sum(axis=0)[:, None] * self.centres
        gradient = np.concatenate(
            [by_coef.ravel(), self.events - prior + np.concatenate(by_jump), by_mass]
        )
        return CohortPoint(float(weight @ values - prior.sum()), gradient, values)

    def curvature(self) -> Array:
        """About the diagonal of the information: the counts in the self-consistency equations."""
        cases = np.add.reduceat(self.events, self._jump_starts[:-1])
        return np.concatenate([np.repeat(cases, self.centres.shape[1]), self.events, self.counts])

    def gauge(self, direction: Array) -> Array:
        """Curvature for the one direction per stratum that only rescales its masses."""
        shift = np.bincount(self._stratum, self.counts * direction[-len(self.counts) :])
        mean = (shift / np.bincount(self._stratum, self.counts))[self._stratum]
        return np.concatenate([np.zeros(len(direction) - len(mean)), self.counts * mean])

    def start(self) -> Array:
        """No effects, Nelson-Aalen jumps, and the measured non-cases standing for the rest."""
        weight, measured = self.sample.weight, is_measured(self.sample.X)
        size = len(self._from_start)
        stands_for = np.bincount(self._row_stratum, weight * ~measured, size)
        donor = weight * measured * np.where(self.sample.event, 1e-3, 1.0)
        share = donor / np.bincount(self._row_stratum, donor)[self._row_stratum]
        mass = np.bincount(self._value, (weight + share * stands_for[self._row_stratum])[measured])
        params = np.concatenate(
            [np.zeros(self.centres.size), np.zeros(len(self.events)), np.log(mass)]
        )
        jumps = slice(self.centres.size, -len(mass))
        params[jumps] = np.log(self.events / (self.events - self(params).gradient[jumps]))
        params[jumps] += self.certain * np.log(-np.log(_SURVIVORS_PER_EVENT))
        return params
