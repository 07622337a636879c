"""Cumulative incidence and survival from cause-specific Cox models, and their sampling error.

The columns of X are those of the cohort likelihood. An unmeasured row gets the average of its
stratum's curves.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from ..._baselines.step.curves import SplineHazard
from ..._core.bounds import wilson_bounds
from ..._core.covariance import triangular_root
from ..._core.curves import LOG_LIKELIHOOD_FLOOR, Conditional, Curves, row_slices
from ..._core.intervals import DIFFERENCE_STEP, CurveIntervals, Moved
from ..._core.sample import Sample, split_by, sum_by
from ..._typing import Array
from .covariate_sums import case_sums, cell_terms, covariate_sums
from .likelihood import Support, is_measured, running_total

# An unmeasured row costs values times jumps, so both are pooled into at most this many.
_MOST_VALUES, _MOST_RUNS = 128, 128
# Bounds the memory for the paths of a block of rows.
_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True)
class CohortCurves:
    """`jumps` (causes, times) are the baseline's at `centres` (causes, features).

    With `cells` they are hazards over a stretch of time, and not chances.
    """

    causes: Array
    times: Array
    centres: Array
    support: Support
    coef: Array
    jumps: Array
    log_mass: Array
    smooth: list[SplineHazard]
    cells: bool

    def incidence(self, X: Array, times: Array) -> Array:
        """Shape (rows, causes, T), for times of shape (rows or 1, T)."""
        steps = np.searchsorted(self.times, times, "right")
        steps = np.broadcast_to(steps, (len(X), times.shape[1]))
        result = np.empty((len(X), len(self.causes), times.shape[1]))
        for rows, paths in self._paths(X):
            result[rows] = np.take_along_axis(paths, steps[rows, None], axis=2)
        return result

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        with np.errstate(divide="ignore"):
            return -np.log1p(-np.minimum(self.incidence(X, times).sum(axis=1), 1.0))

    def restricted_mean(self, X: Array, horizon: float) -> Array:
        """The mean time to any event, capped at `horizon`."""
        lost = np.empty(len(X))
        widths = np.diff(np.minimum(np.append(self.times, horizon), horizon))
        for rows, paths in self._paths(X):
            lost[rows] = paths.sum(axis=1)[:, 1:] @ widths
        return horizon - lost

    def row_log_likelihood(self, sample: Sample) -> Array:
        """The rows' floored log-likelihoods given their features, with smoothed hazards."""
        time, start, log_risk = sample.left, self.smooth[0].start, self.log_risk(sample.X)
        first = np.exp([hazard.log_hazard(np.array(start)) for hazard in self.smooth])

        def cumulative(times: Array) -> Array:
            baseline = np.column_stack([hazard.cumulative_hazard(times) for hazard in self.smooth])
            carried_back = np.outer(np.minimum(times - start, 0.0), first)
            return np.exp(log_risk) * (baseline + carried_back)

        at_exit, at_entry = cumulative(time), cumulative(sample.entry)
        values, wide = (at_entry - at_exit).sum(axis=1), sample.event & ~sample.pointlike
        within = np.maximum(cumulative(np.where(wide, sample.right, time)) - at_exit, 1e-300)
        values += cell_terms(within.sum(axis=1))[0]
        log_rate = log_risk + np.column_stack([h.log_hazard(time) for h in self.smooth])
        log_rate = np.where(wide[:, None], np.log(within), log_rate)
        for rows, own in self._unmeasured(sample.X):
            mixing, in_cell, dying = self._ratios_and_masses(own), wide[rows], rows[wide[rows]]
            exits = covariate_sums(at_exit[rows], np.zeros(len(rows)), *mixing)
            entries = covariate_sums(at_entry[rows], np.zeros(len(rows)), *mixing)
            cases, _ = case_sums(at_exit[dying], within[dying], np.zeros(len(dying)), *mixing)
            exits.log_total[in_cell], exits.mean_ratio[in_cell] = cases.log_total, cases.mean_ratio
            values[rows] = exits.log_total - entries.log_total
            log_rate[rows] += np.log(np.maximum(exits.mean_ratio, 1e-300))
        # A cause that the fit never saw has no chance.
        own_rate = np.where(self.causes[:, None] == sample.cause, log_rate.T, -np.inf).max(axis=0)
        values += np.where(sample.event, own_rate, 0.0)
        floor = LOG_LIKELIHOOD_FLOOR - np.log(np.where(sample.pointlike, time, 1.0))
        return np.fmax(values, floor) - sample.log_resolution

    def smoothed(self) -> Curves:
        return SmoothedCurves(self)

    def log_risk(self, X: Array) -> Array:
        """Shape (rows, causes); without the expensive features' part where they are unmeasured."""
        eta = np.nan_to_num(X[:, :-1]) @ self.coef.T - (self.coef * self.centres).sum(axis=1)
        return np.clip(eta, -150, 150)

    def mixture(self, row: Array) -> tuple[Array, Array]:
        """The measured rows that one row stands for, and their shares."""
        if not np.isnan(row).any():
            return row[None], np.ones(1)
        values, shares = self._pooled_values(self.support.of(row[-1]))
        rows = np.tile(row, (len(shares), 1))
        rows[:, np.isnan(row)] = values
        return rows, shares

    def _log_ratios(self, values: Array) -> Array:
        """Shape (values, causes): the expensive features' part of the linear predictor."""
        return values @ self.coef[:, self.coef.shape[1] - values.shape[1] :].T

    def _ratios_and_masses(self, own: slice) -> tuple[Array, Array]:
        return np.exp(self._log_ratios(self.support.values[own])), softmax(self.log_mass[own])

    def _unmeasured(self, X: Array) -> list[tuple[Array, slice]]:
        """The unmeasured rows of each stratum, with its values."""
        strata = split_by(X[:, -1], np.flatnonzero(~is_measured(X)))
        return [(rows, self.support.of(X[rows[0], -1])) for rows in strata]

    def _pooled_values(self, own: slice) -> tuple[Array, Array]:
        """The values and their masses, with near neighbours merged if there are many."""
        values, mass = self.support.values[own], softmax(self.log_mass[own])
        if len(mass) <= _MOST_VALUES:
            return values, mass
        eta, group = self._log_ratios(values), np.zeros(len(mass), dtype=int)
        for _ in range(_MOST_VALUES.bit_length() - 1):
            for rows in split_by(group, np.arange(len(group))):
                widest = eta[rows, np.ptp(eta[rows], axis=0).argmax()]
                group[rows] = 2 * group[rows] + (widest > widest.mean())
        group = np.unique(group, return_inverse=True)[1]
        total = np.bincount(group, mass)
        return (sum_by(group, mass * values.T) / total).T, total

    def _paths(self, X: Array) -> Iterator[tuple[Array, Array]]:
        """Runs of rows, with their incidences at the start and after every jump."""
        risk, measured = np.exp(self.log_risk(X)), np.flatnonzero(is_measured(X))
        for part in row_slices(len(measured), self.jumps.size, _CELLS_AT_ONCE):
            yield measured[part], self.product_limit(risk[measured[part], :, None] * self.jumps)
        levels, total = running_total(self.jumps), self.jumps.sum(axis=0)
        ends = steps = np.arange(levels.shape[1])
        if len(steps) > _MOST_RUNS:
            overall = running_total(np.minimum(total, 1.0))
            ends = np.searchsorted(overall, np.linspace(0, overall[-1], _MOST_RUNS))
            # A jump that empties the cohort shares its run with no other.
            ends = np.union1d(ends, np.flatnonzero(total >= 1)[:, None] + [0, 1])
        run = np.searchsorted(ends, steps).clip(1, len(ends) - 1) - 1
        gains = np.diff(levels[:, ends])
        along = (levels - levels[:, ends[run]]) / np.maximum(gains[:, run], 1e-300)
        for rows, own in self._unmeasured(X):
            values, mass = self._pooled_values(own)
            hazards = np.exp(self._log_ratios(values))[..., None] * gains
            for part in row_slices(len(rows), max(hazards.size, levels.size), _CELLS_AT_ONCE):
                each = self.product_limit(risk[rows[part], None, :, None] * hazards, np.diff(ends))
                mean = np.einsum("j,ijkt->ikt", mass, each)
                yield rows[part], mean[..., run] + along * np.diff(mean)[..., run]

    def moved(self, coef: Array, log_factors: Array, log_mass: Array) -> "CohortCurves":
        """The curves after a change of the coefficients, the log jumps and the log masses."""
        jumps = self.jumps * np.exp(log_factors)
        return replace(self, coef=self.coef + coef, jumps=jumps, log_mass=self.log_mass + log_mass)

    def product_limit(self, hazards: Array, repeats: Array | int = 1) -> Array:
        """The incidences, from hazards (..., causes, steps) that come in so many equal jumps.

        A jump's total is capped at 1, so the incidences and the survival always sum to 1.
        """
        total = hazards.sum(axis=-2, keepdims=True)
        kept = np.exp(-total) if self.cells else (1 - np.minimum(total / repeats, 1.0)) ** repeats
        before = np.ones_like(kept)
        np.cumprod(kept[..., :-1], axis=-1, out=before[..., 1:])
        return running_total(hazards * (before * (1 - kept) / np.maximum(total, 1e-300)))


@dataclass(frozen=True)
class SmoothedCurves(Curves):
    """The time to an event of any cause, under the smoothed hazards that the score uses."""

    fitted: CohortCurves

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        return self._evaluate(X, times)[0]

    def log_hazard(self, X: Array, times: Array) -> Array:
        return self._evaluate(X, times)[1]

    def _evaluate(self, X: Array, times: Array) -> tuple[Array, Array]:
        fitted, log_risk = self.fitted, self.fitted.log_risk(X)[:, None]
        by_cause = np.exp(log_risk) * np.dstack([h.cumulative_hazard(times) for h in fitted.smooth])
        log_rates = log_risk + np.dstack([h.log_hazard(times) for h in fitted.smooth])
        total = by_cause.sum(axis=2)
        for rows, own in fitted._unmeasured(X):
            flat = by_cause[rows].reshape(-1, len(fitted.causes))
            sums = covariate_sums(flat, np.zeros(len(flat)), *fitted._ratios_and_masses(own))
            total[rows] = -sums.log_total.reshape(total[rows].shape)
            log_rates[rows] += np.log(sums.mean_ratio + 1e-300).reshape(log_rates[rows].shape)
        return total, np.logaddexp.reduce(log_rates, axis=2)


@dataclass(frozen=True)
class IncidenceIntervals(CurveIntervals):
    """The delta method, with an approximate covariance of the jumps.

    The exact covariance is known for the coefficients and for each cause's mean log jump over a few
    stretches of time, with all other parameters moving along. Within a stretch, the jumps vary on
    their own like Poisson counts. `events` and `stretch` have the shape of the jumps.
    """

    fitted: CohortCurves
    perturbed: list[CohortCurves]
    events: Array
    stretch: Array

    def deviations(self, curves: Conditional, X: Array, times: Array) -> Array:
        return np.array([-self._of_row(row, times).sum(axis=0) for row in X])

    def moved(self, curves: Conditional, times: Array) -> Moved:
        """Within a stretch, the jumps between two of the times move together."""
        fitted, events, others = self.fitted, self.events, list(self.perturbed)
        runs = self.stretch * (len(times) + 1) + np.searchsorted(np.sort(times), fitted.times)
        for run in np.unique(runs[events > 0]):
            own, stretch = runs == run, self.stretch == run // (len(times) + 1)
            share = events[own].sum() / events[stretch].sum()
            move = DIFFERENCE_STEP * (own - share * stretch) / np.sqrt(events[own].sum())
            others.append(replace(fitted, jumps=fitted.jumps * np.exp(move)))
        return Moved(fitted, others)  # type: ignore[arg-type]

    def incidence_bounds(
        self, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        """Each of shape (rows, causes, times). A band holds for one row and cause."""
        incidence = self.fitted.incidence(X, times[None])
        lower, upper = np.empty((2, *incidence.shape))
        for i, row in enumerate(X if times.size else []):
            free = wilson_bounds(1 - incidence[i], self._of_row(row, times), times, level, band)
            upper[i], lower[i] = 1 - free[0], 1 - free[1]
        return np.minimum(lower, incidence), np.maximum(upper, incidence)

    def _of_row(self, row: Array, times: Array) -> Array:
        """The incidences' deviations, of shape (causes, times, k)."""
        estimate = self.fitted.incidence(row[None], times[None])[0]
        moved = np.stack([c.incidence(row[None], times[None])[0] for c in self.perturbed], axis=-1)
        broad = (moved - estimate[..., None]) / DIFFERENCE_STEP
        slopes = self._slopes(row, times).reshape(estimate.size, -1)
        events, stretch = self.events.ravel(), self.stretch.ravel()
        member = np.eye(stretch.max() + 1)[stretch]
        slopes -= (slopes @ member / (events @ member))[:, stretch] * events
        local = triangular_root((slopes / np.sqrt(np.where(events > 0, events, np.inf))).T).T
        return np.dstack([broad, local.reshape(*estimate.shape, -1)])

    def _slopes(self, row: Array, times: Array) -> Array:
        """In the log jumps, of shape (causes, times, causes, jumps)."""
        fitted = self.fitted
        steps, n_causes = np.searchsorted(fitted.times, times, side="right"), len(fitted.causes)
        passed = np.arange(len(fitted.times)) < steps[:, None]
        rows, shares = fitted.mixture(row)
        hazards = np.exp(fitted.log_risk(rows))[:, :, None] * fitted.jumps
        paths, total = fitted.product_limit(hazards), hazards.sum(axis=1, keepdims=True)
        # A jump adds to its own cause, and takes its share from all that come later.
        odds, gains, reached = shares[:, None, None] * hazards, np.diff(paths), paths[..., 1:]
        if fitted.cells:  # it takes from the rest of its own cell too
            reached = reached - gains * cell_terms(total)[1]
        else:
            odds, gains = odds * (total < 1) / np.maximum(1 - total, 1e-12), gains * (total < 1)
        slopes = np.einsum("jkm,jlm->klm", reached, odds)[:, None]
        slopes = slopes - np.tensordot(paths[..., steps], odds, axes=(0, 0))
        own = np.tensordot(shares, gains, axes=1)
        slopes += np.eye(n_causes)[:, None, :, None] * own
        return slopes * passed[:, None]
