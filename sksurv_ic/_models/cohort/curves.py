"""Cumulative incidence and survival from cause-specific Cox models.

The columns of X are those of the cohort likelihood. An unmeasured row gets the average of its
stratum's curves.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from ..._baselines.step.curves import SplineHazard
from ..._core.curves import LOG_LIKELIHOOD_FLOOR, row_slices
from ..._core.sample import Sample
from ..._typing import Array
from .covariate_sums import case_sums, cell_terms, covariate_sums
from .likelihood import Support, is_measured

# An unmeasured row averages over at most this many values, and steps over this many runs of jumps.
_MOST_VALUES = 128
_MOST_RUNS = 128
_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True)
class CohortCurves:
    """`jumps` (causes, times) are the baseline's at `centres` (causes, features).

    With `cells` they are hazards over a stretch of time, and not chances.
    """

    causes: Array
    times: Array
    jumps: Array
    coef: Array
    centres: Array
    support: Support
    log_mass: Array
    smooth: list[SplineHazard]
    cells: bool

    @property
    def n_known(self) -> int:
        return self.coef.shape[1] - self.support.values.shape[1]

    def incidence(self, X: Array, times: Array) -> Array:
        """Shape (rows, causes, T), for times of shape (rows or 1, T)."""
        steps = np.broadcast_to(
            np.searchsorted(self.times, times, "right"), (len(X), times.shape[1])
        )
        result = np.empty((len(X), len(self.causes), times.shape[1]))
        for rows, paths in self._paths(X):
            result[rows] = np.take_along_axis(paths, steps[rows, None], axis=2)
        return result

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        with np.errstate(divide="ignore"):
            return -np.log1p(-np.minimum(self.incidence(X, times).sum(axis=1), 1.0))

    def restricted_mean(self, X: Array, horizon: float) -> Array:
        """The mean time to any event, capped at `horizon`."""
        lost, widths = (
            np.empty(len(X)),
            np.diff(np.minimum(np.append(self.times, horizon), horizon)),
        )
        for rows, paths in self._paths(X):
            lost[rows] = paths.sum(axis=1)[:, 1:] @ widths
        return horizon - lost

    def row_log_likelihood(self, sample: Sample) -> Array:
        """The rows' floored log-likelihoods given their features, with smoothed hazards."""
        assert sample.cause is not None
        time, start = sample.left, self.smooth[0].start
        outcome = np.where(
            np.isin(sample.cause, self.causes), np.searchsorted(self.causes, sample.cause), -1
        )
        log_risk = self.log_risk(sample.X)
        first = np.exp([hazard.log_hazard(np.array(start)) for hazard in self.smooth])

        def gathered(times: Array) -> Array:
            carried_back = np.outer(np.minimum(times - start, 0.0), first)
            return np.exp(log_risk) * (
                np.column_stack([h(times) for h in self.smooth]) + carried_back
            )

        at_exit, at_entry = gathered(time), gathered(sample.entry)
        values, wide = (at_entry - at_exit).sum(axis=1), sample.event & ~sample.pointlike
        within = np.maximum(gathered(np.where(wide, sample.right, time)) - at_exit, 1e-300)
        values += cell_terms(within.sum(axis=1))[0]
        log_rate = log_risk + np.column_stack([h.log_hazard(time) for h in self.smooth])
        log_rate = np.where(wide[:, None], np.log(within), log_rate)
        for rows, own in self._unmeasured(sample.X):
            ratios, mass, dying = self._ratios[own], self._mass(own), wide[rows]
            exits, entries = (
                covariate_sums(g[rows], 0.0 * rows, ratios, mass) for g in (at_exit, at_entry)
            )
            cases = case_sums(
                at_exit[rows[dying]], within[rows[dying]], 0.0 * rows[dying], ratios, mass
            )[0]
            exits.log_total[dying], exits.mean_ratio[dying] = cases.log_total, cases.mean_ratio
            values[rows] = exits.log_total - entries.log_total
            log_rate[rows] += np.log(np.maximum(exits.mean_ratio, 1e-300))
        values += np.where(outcome >= 0, log_rate[np.arange(len(time)), outcome], 0.0)
        values[sample.event & (outcome < 0)] = -np.inf  # a cause that the fit never saw
        floor = LOG_LIKELIHOOD_FLOOR - np.log(np.where(sample.pointlike, time, 1.0))
        return np.fmax(values, floor) - sample.log_resolution

    def log_risk(self, X: Array) -> Array:
        """Shape (rows, causes); without the expensive features' part where they are unmeasured."""
        eta = np.nan_to_num(X[:, :-1]) @ self.coef.T - (self.coef * self.centres).sum(axis=1)
        return np.clip(eta, -150, 150)

    def mixture(self, row: Array) -> tuple[Array, Array]:
        """The measured rows that one row stands for, and their shares."""
        if not np.isnan(row).any():
            return row[None], np.ones(1)
        values, shares = self._atoms(self.support.of(row[-1]))
        rows = np.tile(row, (len(shares), 1))
        rows[:, self.n_known : -1] = values
        return rows, shares

    @cached_property
    def _ratios(self) -> Array:
        return np.exp(self.support.values @ self.coef[:, self.n_known :].T)

    def _mass(self, own: slice) -> Array:
        return np.exp(self.log_mass[own] - logsumexp(self.log_mass[own]))

    def _unmeasured(self, X: Array) -> Iterator[tuple[Array, slice]]:
        unmeasured = ~is_measured(X)
        for stratum in np.unique(X[unmeasured, -1]):
            yield np.flatnonzero(unmeasured & (X[:, -1] == stratum)), self.support.of(stratum)

    def _atoms(self, own: slice) -> tuple[Array, Array]:
        """The values and their masses, with near neighbours merged if there are many."""
        values, mass = self.support.values[own], self._mass(own)
        if len(mass) <= _MOST_VALUES:
            return values, mass
        eta, group = np.log(self._ratios[own]), np.zeros(len(mass), dtype=int)
        for _ in range(_MOST_VALUES.bit_length() - 1):
            for rows in [np.flatnonzero(group == each) for each in np.unique(group)]:
                widest = eta[rows, np.ptp(eta[rows], axis=0).argmax()]
                group[rows] = 2 * group[rows] + (widest > widest.mean())
        group = np.unique(group, return_inverse=True)[1]
        total = np.bincount(group, mass)
        return np.column_stack([np.bincount(group, mass * v) / total for v in values.T]), total

    def _paths(self, X: Array) -> Iterator[tuple[Array, Array]]:
        """Runs of rows, with their incidences at the start and after every jump."""
        risk, measured = np.exp(self.log_risk(X)), np.flatnonzero(is_measured(X))
        for part in row_slices(len(measured), self.jumps.size, _CELLS_AT_ONCE):
            yield measured[part], self.product_limit(risk[measured[part], :, None] * self.jumps)
        levels = np.pad(np.cumsum(self.jumps, axis=1), [(0, 0), (1, 0)])
        ends = np.arange(levels.shape[1])
        if len(ends) > _MOST_RUNS:
            total = np.append(0.0, np.cumsum(np.minimum(self.jumps.sum(axis=0), 1.0)))
            ends = np.unique(np.searchsorted(total, np.linspace(0, total[-1], _MOST_RUNS)))
            # A jump that empties the cohort shares its run with no other.
            ends = np.union1d(ends, np.flatnonzero(self.jumps.sum(axis=0) >= 1)[:, None] + [0, 1])
        run = np.maximum(np.searchsorted(ends, np.arange(levels.shape[1])), 1).clip(
            max=len(ends) - 1
        )
        gains = np.diff(levels[:, ends])
        along = (levels - levels[:, ends[run - 1]]) / np.maximum(gains[:, run - 1], 1e-300)
        for rows, own in self._unmeasured(X):
            values, mass = self._atoms(own)
            hazards = np.exp(values @ self.coef[:, self.n_known :].T)[..., None] * gains
            for part in row_slices(len(rows), max(hazards.size, levels.size), _CELLS_AT_ONCE):
                each = self.product_limit(risk[rows[part], None, :, None] * hazards, np.diff(ends))
                mean = np.einsum("j,ijkt->ikt", mass, each)
                yield rows[part], mean[..., run - 1] + along * np.diff(mean)[..., run - 1]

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
        before = np.cumprod(
            np.concatenate([np.ones_like(kept[..., :1]), kept[..., :-1]], axis=-1), axis=-1
        )
        gains = hazards * (before * (1 - kept) / np.maximum(total, 1e-300))
        return np.concatenate([np.zeros_like(gains[..., :1]), np.cumsum(gains, axis=-1)], axis=-1)
