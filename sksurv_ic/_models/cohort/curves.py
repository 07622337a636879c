"""Cumulative incidence and survival from cause-specific Cox models.

Let a row's hazard of cause k jump by a_kj at the event time j, and let A_j be the sum over the
causes. The cumulative incidence is Aalen and Johansen's product limit,

    F_k(t) = sum over the times j up to t of  S_(j-1) * (1 - q_j) * a_kj / A_j,

where S_j = q_1 * ... * q_j is the survival. The chance q_j of outliving the time j is
max(1 - A_j, 0) for an exact time, and exp(-A_j) for a rounded one. So the incidences and the
survival always sum to 1. We call a row's incidences after each successive jump its *path*.

X is laid out as in `covariates.py`. An unmeasured row gets the average of the curves over the
values in its stratum. `pooling.py` keeps the numbers of jumps and of values bounded.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from ..._baselines.step.curves import SplineHazard
from ..._likelihood.curves import Curves
from ..._typing import Array
from ..._utils.groups import split_by, sum_by
from ..._utils.saving import Savable, Withheld
from ..._utils.slices import row_slices
from .covariate_sums import covariate_sums
from .covariates import Support, is_measured
from .pooling import MAX_HALVINGS, Runs
from .risk_sets import running_total

# The most entries in the hazards of a block of rows, which bounds the memory for their paths.
_BLOCK_SIZE = 2**16
# Paths that are kept are read many times, a block at a time, so fewer and larger blocks are faster.
_KEPT_BLOCK_SIZE = 2**22
# The most entries in a work array for one of the batches of `CohortCurves.batches`.
_BATCH_SIZE = 2**18
# Log hazard ratios are clipped to this size, so that their exponentials stay finite.
_MAX_LOG_RISK = 150


class RatioDistribution(NamedTuple):
    """The hazard ratios that a row's expensive covariates may give it.

    Attributes
    ----------
    ratios : ndarray of shape (n_values, n_causes)
        The hazard ratios of each value, or of each group of values.
    shares : ndarray of shape (n_values,)
        Their probabilities.
    """

    ratios: Array
    shares: Array


class _PathBlock(NamedTuple):
    """The paths of some rows.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
        The rows' positions in X.
    runs : Runs
        The runs into which the jumps were pooled.
    paths : ndarray of shape (n_rows, n_causes, n_runs + 1)
        The cumulative incidences at the ends of those runs.
    """

    rows: Array
    runs: Runs
    paths: Array


@dataclass(frozen=True)
class CohortCurves(Savable, Curves):
    """The fitted curves of a sampled cohort. As `Curves`, they describe an event of any cause.

    Attributes
    ----------
    causes : ndarray of shape (n_causes,)
        The causes.
    times : ndarray of shape (n_times,)
        The event times.
    centres : ndarray of shape (n_causes, n_features)
        The features at which each cause's hazard is its baseline.
    support : Support
        The values of the expensive covariates.
    coef : ndarray of shape (n_causes, n_features)
        The log hazard ratios.
    jumps : ndarray of shape (n_causes, n_times)
        The jumps of the baseline cumulative hazards.
    log_mass : ndarray of shape (n_values,)
        The values' log masses, up to a constant in each stratum.
    smooth_baselines : list of SplineHazard
        A smoothed baseline for each cause, which the score uses.
    repeats : float or ndarray of shape (n_times,)
        The number m of equal jumps that each jump stands for, so that q = (1 - A / m)^m. It is 1
        for an exact time, the length of the run after pooling, and inf for rounded times.
    measured_runs, unmeasured_runs : Runs
        How the jumps are pooled for either kind of row.
    value_codes : ndarray of shape (n_values,)
        The values' `halving_codes`.
    n_halvings : int
        How many leading bits of those codes define a group of values.
    """

    causes: Array
    times: Array
    centres: Array
    support: Support
    coef: Array
    jumps: Array
    log_mass: Array
    smooth_baselines: list[SplineHazard]
    repeats: Array | float
    measured_runs: Runs
    unmeasured_runs: Runs
    value_codes: Array
    n_halvings: int

    _is_stratified = True

    @cached_property
    def baseline(self) -> Array:
        """The baseline cumulative hazards from the start on, of shape (causes, times + 1)."""
        return running_total(self.jumps)

    def incidence(self, X: Array, times: Array) -> Array:
        """Return the cumulative incidences (rows, causes, T) at times of shape (rows or 1, T)."""
        return _RowPaths(self, self._path_blocks(X)).incidence(X, times)

    def incidence_since(self, X: Array, starts: Array, times: Array) -> Array:
        """Return the same given no event by the `starts`, of shape (rows or 1, 1)."""
        if not starts.any():
            return self.incidence(X, times)
        at_starts = self.incidence(X, starts)
        gained = self.incidence(X, np.maximum(times, starts)) - at_starts
        return np.clip(gained / (1 - at_starts.sum(axis=1, keepdims=True)), 0.0, 1.0)

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        return _RowPaths(self, self._path_blocks(X)).cumulative_hazard(X, times)

    def log_hazard(self, X: Array, times: Array) -> Array:
        return self.smoothed().log_hazard(X, times)

    def smoothed(self) -> Curves:
        return SmoothedCurves(self)

    def _for_rows(self, X: Array) -> Curves:
        return _RowPaths(self, list(self._path_blocks(X, _KEPT_BLOCK_SIZE)))

    # Changed copies

    def without_rows(self) -> Self:
        """Return the curves without the support's values, which are the measured rows' own."""
        values = self.support.values
        if isinstance(values, Withheld) or not values.size:
            return self
        withheld = Withheld("predictions for unmeasured rows")
        return replace(self, support=self.support._replace(values=withheld))

    def pooled(self, runs: Runs) -> Self:
        """Return the curves with each run's jumps merged into one, at the run's last time."""
        return replace(
            self,
            times=self.times[runs.ends[1:] - 1],
            jumps=runs.sums(self.jumps),
            repeats=self.repeats * np.diff(runs.ends),
        )

    def moved(self, coef_step: Array, log_jump_step: Array, log_mass_step: Array) -> Self:
        """Return the curves after a step in the coefficients, the log jumps and the log masses."""
        return replace(
            self,
            coef=self.coef + coef_step,
            jumps=self.jumps * np.exp(log_jump_step),
            log_mass=self.log_mass + log_mass_step,
        )

    # The rows' hazard ratios

    def log_risk(self, X: Array) -> Array:
        """Return the log hazard ratios (rows, causes), taking unmeasured covariates as zero."""
        offsets = (self.coef * self.centres).sum(axis=1)
        log_risk = np.nan_to_num(X[:, :-1]) @ self.coef.T - offsets
        return np.clip(log_risk, -_MAX_LOG_RISK, _MAX_LOG_RISK)

    def unmeasured_by_stratum(self, X: Array) -> list[tuple[Array, slice]]:
        """Return each stratum's unmeasured rows, with the positions of its values."""
        strata = split_by(X[:, -1], np.flatnonzero(~is_measured(X)))
        return [(rows, self.support.positions_of(X[rows[0], -1])) for rows in strata]

    def batches(self, X: Array, cells_per_row: int) -> Iterator[tuple[slice | None, list[Array]]]:
        """Yield the measured rows, and then the unmeasured rows of each stratum.

        Each item holds the positions of the stratum's values, or None for the measured rows, and a
        list of batches of the rows. A batch is small enough for `cells_per_row` numbers per row.
        """
        measured_rows = np.flatnonzero(is_measured(X))
        for rows, values in [(measured_rows, None), *self.unmeasured_by_stratum(X)]:
            parts = row_slices(len(rows), cells_per_row, _BATCH_SIZE)
            yield values, [rows[part] for part in parts]

    def exact_ratios(self, values: slice) -> RatioDistribution:
        """Return the distribution of the hazard ratios over these values of the support."""
        expensive = self.support.values[values]
        n_known = self.coef.shape[1] - expensive.shape[1]
        log_ratios = expensive @ self.coef[:, n_known:].T
        return RatioDistribution(np.exp(log_ratios), softmax(self.log_mass[values]))

    def grouped_ratios(self, values: slice | None) -> RatioDistribution:
        """Return that distribution with many values merged into groups, each at its mean ratios.

        None stands for a measured row, whose `log_risk` is complete and needs no further ratio.
        """
        if values is None:
            return RatioDistribution(np.ones((1, len(self.causes))), np.ones(1))
        ratios, shares = self.exact_ratios(values)
        if len(shares) <= 2**self.n_halvings:
            return RatioDistribution(ratios, shares)
        group = self.value_codes[values] >> (MAX_HALVINGS - self.n_halvings)
        group_shares = np.bincount(group, shares)
        has_mass = group_shares > 0
        mean_ratios = sum_by(group, shares * ratios.T)[:, has_mass] / group_shares[has_mass]
        return RatioDistribution(mean_ratios.T, group_shares[has_mass])

    # The product limit

    def hazard_jumps(self, X: Array, ratios: Array) -> Array:
        """Return the jumps a of each row under each value: (rows, values, causes, times)."""
        return np.exp(self.log_risk(X))[:, None, :, None] * (ratios[..., None] * self.jumps)

    def chance_to_outlive(self, total_jumps: Array) -> Array:
        """Return the chance q of outliving each time, from the jumps A of all causes together."""
        if np.isinf(self.repeats).all():
            return np.exp(-total_jumps)
        # The chance of an event is capped at 1, so that no curve becomes negative.
        per_repeat = np.maximum(1 - total_jumps / self.repeats, 0.0)
        return per_repeat if np.all(self.repeats == 1) else per_repeat**self.repeats

    def incidence_gains(self, hazard_jumps: Array) -> Array:
        """Return what each time adds to each incidence, from jumps (..., causes, times)."""
        total_jumps = hazard_jumps.sum(axis=-2, keepdims=True)
        outlives = self.chance_to_outlive(total_jumps)
        survival_before = np.ones_like(outlives)
        np.cumprod(outlives[..., :-1], axis=-1, out=survival_before[..., 1:])
        return hazard_jumps * (survival_before * (1 - outlives) / np.maximum(total_jumps, 1e-300))

    def _paths(self, X: Array, distribution: RatioDistribution) -> Array:
        """Return the paths, averaged over the values, of shape (rows, causes, times + 1)."""
        gains = self.incidence_gains(self.hazard_jumps(X, distribution.ratios))
        return running_total(np.einsum("j,ijkt->ikt", distribution.shares, gains))

    def _path_blocks(self, X: Array, block_size: int = _BLOCK_SIZE) -> Iterator[_PathBlock]:
        """Yield the pooled paths of all rows, in blocks whose hazards have `block_size` entries."""
        for values, batches in self.batches(X, cells_per_row=1):
            runs = self.measured_runs if values is None else self.unmeasured_runs
            pooled = self.pooled(runs)
            distribution = self.grouped_ratios(values)
            cells_per_row = len(distribution.shares) * pooled.jumps.size
            for batch in batches:
                for part in row_slices(len(batch), cells_per_row, block_size):
                    rows = batch[part]
                    yield _PathBlock(rows, runs, pooled._paths(X[rows], distribution))


@dataclass(frozen=True)
class _RowPaths(Curves):
    """The curves of one fixed X, read from its paths. Every method must be given that same X.

    Attributes
    ----------
    fitted : CohortCurves
        The curves from which the paths came.
    blocks : iterable of _PathBlock
        The paths. A list can be read many times; an iterator saves memory, but serves only once.
    """

    fitted: CohortCurves
    blocks: Iterable[_PathBlock]

    def incidence(self, X: Array, times: Array) -> Array:
        """Return the cumulative incidences (rows, causes, T) at times of shape (rows or 1, T)."""
        n_passed = np.searchsorted(self.fitted.times, times, "right")
        incidence = np.empty((len(X), len(self.fitted.causes), times.shape[1]))
        for rows, runs, paths in self.blocks:
            block_passed = n_passed if len(n_passed) == 1 else n_passed[rows]
            incidence[rows] = runs.interpolate(paths, self.fitted.baseline, block_passed)
        return incidence

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        any_cause = np.minimum(self.incidence(X, times).sum(axis=1), 1.0)
        with np.errstate(divide="ignore"):
            return -np.log1p(-any_cause)

    def log_hazard(self, X: Array, times: Array) -> Array:
        return self.fitted.log_hazard(X, times)

    def smoothed(self) -> Curves:
        return self.fitted.smoothed()


@dataclass(frozen=True)
class SmoothedCurves(Curves):
    """The time to an event of any cause, under the smoothed baselines that the score uses.

    Attributes
    ----------
    fitted : CohortCurves
        The step curves, which hold the coefficients and those baselines.
    """

    fitted: CohortCurves

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        cumulative_hazard, _ = self._evaluate(X, times)
        return cumulative_hazard

    def log_hazard(self, X: Array, times: Array) -> Array:
        _, log_hazard = self._evaluate(X, times)
        return log_hazard

    def _evaluate(self, X: Array, times: Array) -> tuple[Array, Array]:
        """Return the cumulative hazard and the log hazard, each of shape (rows, times)."""
        fitted = self.fitted
        baselines = fitted.smooth_baselines
        # These arrays have the shape (rows, times, causes).
        log_risk = fitted.log_risk(X)[:, None]
        cumulative = np.exp(log_risk) * np.dstack([b.cumulative_hazard(times) for b in baselines])
        log_hazards = log_risk + np.dstack([b.log_hazard(times) for b in baselines])

        total = cumulative.sum(axis=2)
        # An unmeasured row has the mean survival over the values, and its survivors' mean hazard.
        for rows, values in fitted.unmeasured_by_stratum(X):
            ratios, shares = fitted.exact_ratios(values)
            flat = cumulative[rows].reshape(-1, len(fitted.causes))
            sums = covariate_sums(flat, np.zeros(len(flat)), ratios, shares)
            total[rows] = -sums.log_total.reshape(total[rows].shape)
            log_hazards[rows] += np.log(sums.mean_ratio + 1e-300).reshape(log_hazards[rows].shape)
        return total, np.logaddexp.reduce(log_hazards, axis=2)
