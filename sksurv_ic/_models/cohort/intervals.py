"""Confidence intervals for a cohort's cumulative incidences and survival, by the delta method.

The covariance of all the jumps is too large to compute, so the error has two independent parts:

- The *shared* part comes from the exact covariance of the coefficients and of each cause's mean log
  jump over a few *stretches* of time. All other parameters move along with those (`result.py`).
- The *local* part lets the jumps vary about their stretch's mean like independent Poisson counts.

As in `_inference/intervals.py`, *deviations* are an array whose last axis runs over independent
sources of error, so that its norm over that axis is the standard error. Here they are the analytic
slopes of the incidences, times the change in the parameters per standard error of each source.

A *cause sum* is a sum of the incidences of some causes. The matrix `cause_sums` has the shape
(sums, causes): the identity gives each cause alone, and a row of ones gives 1 minus the survival.

Given no event by a landmark s, a cause sum is G(t) = (F(t) - F(s)) / S(s). Its deviations follow
from those of F and of the sum A = 1 - S over all causes, as (dF(t) - dF(s) + G(t) * dA(s)) / S(s).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._curves.conditional import ConditionalCurves
from ..._curves.restricted_mean import RestrictedMean
from ..._inference.bounds import wilson_bounds
from ..._inference.intervals import DIFFERENCE_STEP, CurveIntervals, DeltaMethodPerturbations
from ..._likelihood.curves import Curves
from ..._typing import Array
from .curves import CohortCurves, RatioDistribution
from .pooling import Runs, RunSizes
from .risk_sets import running_total

# A standard error needs only two digits, so it takes fewer runs of jumps than a curve does.
_ROUGH_RUNS = RunSizes(max_unpooled=40, first_hazard=0.03, min_runs=12, max_runs=32)
# For the same reason, the values are halved this many times fewer.
_HALVINGS_SAVED = 2


@dataclass(frozen=True)
class IncidenceIntervals(CurveIntervals):
    """The sampling error of a cohort's curves.

    Attributes
    ----------
    fitted : CohortCurves
        The curves at the estimate.
    perturbed : list of CohortCurves
        The curves after a move of `DIFFERENCE_STEP` standard errors in each shared source of error.
    events : ndarray of shape (n_causes, n_times)
        The weighted number of events at each jump.
    stretch : ndarray of shape (n_causes, n_times)
        The number of each jump's stretch, and 0 where the cause has no event.
    end_of_follow_up : float
        The last time at which any subject was seen.
    """

    fitted: CohortCurves
    perturbed: list[CohortCurves]
    events: Array
    stretch: Array
    end_of_follow_up: float

    @property
    def last_visit(self) -> float:
        return self.end_of_follow_up

    def _without_rows(self) -> CurveIntervals:
        perturbed = [curves.without_rows() for curves in self.perturbed]
        return replace(self, fitted=self.fitted.without_rows(), perturbed=perturbed)

    def bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        survival = curves.survival(X, times[None])
        lower, upper = np.empty((2, len(X), len(times)))
        for rows, deviations in self._survival_deviations(curves, X, times):
            lower[rows], upper[rows] = wilson_bounds(
                survival[rows], deviations[:, 0], times, level, band=band
            )
        return lower, upper

    def incidence_bounds(
        self, X: Array, times: Array, level: float, *, band: bool, landmark: float = 0.0
    ) -> tuple[Array, Array]:
        """Return lower and upper bounds on the incidences, each of shape (rows, causes, times).

        With `band`, they hold at all the times of one row and cause together. They are for those
        who have had no event by any `landmark`.
        """
        incidence = self.fitted.incidence_since(X, np.array([[landmark]]), times[None])
        n_causes = len(self.events)
        # `wilson_bounds` is for falling curves, so we bound 1 minus the incidence.
        lower_complement, upper_complement = np.empty((2, *incidence.shape))
        if times.size:
            for rows, deviations in self._deviations_since(landmark, X, times, np.eye(n_causes)):
                for cause in range(n_causes):
                    lower_complement[rows, cause], upper_complement[rows, cause] = wilson_bounds(
                        1 - incidence[rows, cause], deviations[:, cause], times, level, band=band
                    )
        lower = np.minimum(1 - upper_complement, incidence)
        upper = np.maximum(1 - lower_complement, incidence)
        return lower, upper

    def error_of_area(
        self, curves: ConditionalCurves, X: Array, area: RestrictedMean
    ) -> tuple[Curves, Array]:
        standard_errors = np.empty((len(X), 1))
        for rows, deviations in self._survival_deviations(curves, X, area.times):
            standard_errors[rows] = np.linalg.norm(area.weights @ deviations, axis=-1)
        return self.fitted, standard_errors

    def perturbations(self, curves: ConditionalCurves, times: Array) -> DeltaMethodPerturbations:
        """Return the shared perturbations followed by the local ones, all coarsely pooled."""
        if curves.landmark:
            times = np.append(times, curves.landmark)
        runs = self._rough_runs(times)
        fitted, *others = (
            replace(_with_fewer_groups(version), measured_runs=runs, unmeasured_runs=runs)
            for version in (self.fitted, *self.perturbed, *self._local_perturbations(times))
        )
        return DeltaMethodPerturbations(fitted, others)

    def _local_perturbations(self, times: Array) -> Iterator[CohortCurves]:
        """Yield curves in which a part of a stretch moves, while the stretch's mean stays.

        A part holds the stretch's jumps between two successive `times`, which can move together.
        """
        n_gaps = len(times) + 1
        gap = np.searchsorted(np.sort(times), self.fitted.times)
        part_of_jump = self.stretch * n_gaps + gap
        for part in np.unique(part_of_jump[self.events > 0]):
            in_part = part_of_jump == part
            in_stretch = self.stretch == part // n_gaps
            part_events = self.events[in_part].sum()
            share = part_events / self.events[in_stretch].sum()
            log_jump_step = DIFFERENCE_STEP * (in_part - share * in_stretch) / np.sqrt(part_events)
            yield replace(self.fitted, jumps=self.fitted.jumps * np.exp(log_jump_step))

    def _rough_runs(self, times: Array) -> Runs:
        """Return a few runs, none of which reaches past one of the times or a stretch's end."""
        cuts = [np.searchsorted(self.fitted.times, times, "right")]
        for events, stretch in zip(self.events, self.stretch, strict=True):
            event_times = np.flatnonzero(events)
            starts_stretch = np.diff(stretch[event_times]) != 0
            cuts.append(event_times[1:][starts_stretch])
        return Runs.of(self.fitted.jumps, _ROUGH_RUNS).cut_at(np.hstack(cuts))

    def _survival_deviations(
        self, curves: ConditionalCurves, X: Array, times: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Yield `_deviations` for the one sum over all causes. Their sign does not matter."""
        return self._deviations_since(curves.landmark, X, times, np.ones((1, len(self.events))))

    def _deviations_since(
        self, landmark: float, X: Array, times: Array, cause_sums: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Yield `_deviations` given no event by the landmark. The `cause_sums` split the causes."""
        if not landmark:
            yield from self._deviations(X, times, cause_sums)
            return
        at_landmark = np.array([[landmark]])
        sums = cause_sums @ self.fitted.incidence_since(X, at_landmark, times[None])
        survival = 1 - self.fitted.incidence(X, at_landmark).sum(axis=1)
        all_times = np.append(landmark, np.maximum(times, landmark))
        for rows, deviations in self._deviations(X, all_times, cause_sums):
            by_landmark = deviations[:, :, :1]
            of_any_cause = by_landmark.sum(axis=1, keepdims=True)
            scaled = deviations[:, :, 1:] - by_landmark + sums[rows, ..., None] * of_any_cause
            yield rows, scaled / survival[rows, ..., None, None]

    def _deviations(
        self, X: Array, times: Array, cause_sums: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Yield batches of rows, with deviations of shape (rows, sums, times, sources of error).

        The shared sources come first, in the order of `perturbed`.
        """
        runs = self._rough_runs(times)
        fitted = _with_fewer_groups(self.fitted).pooled(runs)
        perturbed = [_with_fewer_groups(curves).pooled(runs) for curves in self.perturbed]
        versions = [fitted, *perturbed]
        n_passed = np.searchsorted(fitted.times, times, "right")

        # The changes in the parameters, per standard error of each source. Of the pooled jumps,
        # only those with events can change; `active` holds their flat positions.
        active = np.flatnonzero(runs.sums(self.events))
        active_jumps = np.maximum(fitted.jumps.ravel()[active], 1e-300)
        local_changes = self._local_changes(runs, active, active_jumps)
        log_jump_changes = _changes([curves.jumps.ravel()[active] for curves in versions])
        log_jump_changes /= active_jumps[:, None]
        coef_changes = _changes([curves.coef for curves in versions])

        n_outputs = len(cause_sums) * len(times)
        cells_per_row = (n_outputs + 2**fitted.n_halvings) * fitted.jumps.size
        for values, batches in fitted.batches(X, cells_per_row):
            distribution = fitted.grouped_ratios(values)
            value_changes = _changes([_value_parameters(curves, values) for curves in versions])
            for rows in batches:
                jump_slopes, value_slopes = _incidence_slopes(
                    fitted, X[rows], distribution, n_passed, cause_sums
                )
                # A change in a row's log risk acts like that change in all the cause's log jumps.
                centred = np.nan_to_num(X[rows, None, None, :-1]) - fitted.centres[:, None]
                log_risk_changes = (centred @ coef_changes)[:, :, 0]
                through_coef = jump_slopes.sum(axis=3) @ log_risk_changes

                active_slopes = jump_slopes.reshape(-1, fitted.jumps.size)[:, active]
                shared = (
                    through_coef.reshape(len(active_slopes), -1)
                    + active_slopes @ log_jump_changes
                    + value_slopes @ value_changes
                )
                deviations = np.hstack([shared, active_slopes @ local_changes])
                yield rows, deviations.reshape(len(rows), len(cause_sums), len(times), -1)

    def _local_changes(self, runs: Runs, active: Array, active_jumps: Array) -> Array:
        """Return the change in each pooled log jump per standard error of each local source.

        `active` holds the flat positions of the pooled jumps that have events, and `active_jumps`
        their sizes. There is one source for each, so the result is square.
        """
        events = runs.sums(self.events).ravel()[active]
        stretch = np.maximum.reduceat(self.stretch, runs.ends[:-1], axis=1).ravel()[active]
        membership = np.eye(self.stretch.max() + 1)[stretch]

        # Unequal risk sets make a run's sum vary more than its number of events says.
        jump_variances = self.fitted.jumps**2 / np.maximum(self.events, 1e-300)
        run_variances = runs.sums(jump_variances).ravel()[active]
        log_jump_sd = np.maximum(np.sqrt(run_variances) / active_jumps, events**-0.5)

        # Take out what a source does to its stretch's mean, which the shared part holds already.
        mean_changes = membership / (events @ membership) @ membership.T * np.sqrt(events)
        return np.diag(log_jump_sd) - mean_changes


def _with_fewer_groups(curves: CohortCurves) -> CohortCurves:
    """Return the curves with their values grouped as coarsely as a standard error allows."""
    return replace(curves, n_halvings=curves.n_halvings - _HALVINGS_SAVED)


def _changes(versions: Sequence[Array]) -> Array:
    """Return an array's change per standard error, with a last axis for the shared sources.

    `versions` holds the array as the fitted curves have it, and then as each perturbed copy does.
    """
    stacked = np.stack(versions, axis=-1)
    return (stacked[..., 1:] - stacked[..., :1]) / DIFFERENCE_STEP


def _value_parameters(curves: CohortCurves, values: slice | None) -> Array:
    """Return one vector with, for each group of these values, its log hazard ratios and share."""
    ratios, shares = curves.grouped_ratios(values)
    return np.column_stack([np.log(ratios), shares]).ravel()


def _incidence_slopes(
    curves: CohortCurves,
    X: Array,
    distribution: RatioDistribution,
    n_passed: Array,
    cause_sums: Array,
) -> tuple[Array, Array]:
    """Differentiate the cause sums at some times, by which `n_passed` jumps have passed.

    A jump adds to its own cause, and takes a share from all that comes after it. In the notation of
    `curves.py`, let g_cj be the gain of the incidence F_c at the time j. For one value, and j ≤ t,

        dF_c(t) / d log a_kj = [c = k] * g_cj + odds_kj * (F_c(j) - lived_j * g_cj - F_c(t)).

    Here odds_kj = -d log q_j / d log a_kj. The term in `lived` is there because a pooled or rounded
    jump also takes from the rest of its own run or cell.

    Returns
    -------
    jump_slopes : ndarray of shape (n_rows, n_sums * n_times, n_causes, n_jumps)
        The slopes in the log jumps.
    value_slopes : ndarray of shape (n_rows * n_sums * n_times, n_values * (n_causes + 1))
        The slopes in the `_value_parameters`.
    """
    # These arrays have the shape (rows, values, causes or 1, jumps), and `paths` has one jump more.
    hazard_jumps = curves.hazard_jumps(X, distribution.ratios)
    n_rows, n_values, n_causes, n_jumps = hazard_jumps.shape
    shares = distribution.shares[:, None, None]
    paths = running_total(curves.incidence_gains(hazard_jumps))
    total_jumps = hazard_jumps.sum(axis=2, keepdims=True)
    outlives = curves.chance_to_outlive(total_jumps)
    outlives_repeat = 1 - total_jumps / curves.repeats
    # A jump whose chance is capped at 1 is given no slope.
    is_uncapped = outlives_repeat > 0
    odds = shares * hazard_jumps * is_uncapped / np.maximum(outlives_repeat, 1e-12)
    gains = np.diff(paths) * is_uncapped
    survivors_per_event = outlives / np.maximum(1 - outlives, 1e-300)
    lived = outlives_repeat / np.maximum(total_jumps, 1e-300) - survivors_per_event
    # For a small jump that difference would cancel, so take its limit.
    lived = np.where(total_jumps > 1e-4, lived, (1 - 1 / curves.repeats) / 2)

    # The terms that do not depend on t, of shape (rows, values, sums, causes, jumps).
    fixed_terms = (cause_sums @ (paths[..., 1:] - gains * lived))[:, :, :, None] * odds[:, :, None]
    fixed_terms += cause_sums[..., None] * (shares * gains)[:, :, None]
    # F(t) for each value, of shape (rows, values, sums, times).
    incidence = cause_sums @ paths[..., n_passed]
    is_passed = np.arange(n_jumps) < n_passed[:, None]

    # A jump acts on all values, so its slope is a sum over them.
    losses = incidence.reshape(n_rows, n_values, -1).mT @ odds.reshape(n_rows, n_values, -1)
    losses = losses.reshape(n_rows, len(cause_sums), len(n_passed), n_causes, n_jumps)
    jump_slopes = fixed_terms.sum(axis=1)[:, :, None] - losses
    jump_slopes *= is_passed[:, None]

    # A value's log ratio acts on all jumps up to t, so its slope is a sum over those.
    passed_terms = np.tensordot(fixed_terms, is_passed.T, 1)
    passed_odds = np.tensordot(odds, is_passed.T, 1)
    share_slopes = incidence[:, :, :, None]
    ratio_slopes = passed_terms - share_slopes * passed_odds[:, :, None]
    value_slopes = np.concatenate([ratio_slopes, share_slopes], axis=3).transpose(0, 2, 4, 1, 3)
    return (
        jump_slopes.reshape(n_rows, -1, n_causes, n_jumps),
        value_slopes.reshape(n_rows * len(cause_sums) * len(n_passed), -1),
    )
