"""Likelihood-ratio intervals for the curves of a step model.

Under interval censoring the curve converges as n^(-1/3) and not to a normal distribution, so
neither the delta method nor the ordinary bootstrap holds for it. The baseline is bounded by its
likelihood ratio instead, with the coefficients held (see `bound_search` and `critical_values`).
The coefficients are normal, so their part comes from the delta method. On each side of a row's
survival curve the two margins are combined as

    margin = sqrt(baseline's margin² + coefficients' margin²).

A smooth function of the curve, such as its area, is normal too. `perturbations` serves those.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from ..._curves.conditional import ConditionalCurves, conditional_cumulative_hazard
from ..._curves.restricted_mean import RestrictedMean
from ..._data.sample import Sample
from ..._inference.covariance import sandwich_root
from ..._inference.intervals import (
    DIFFERENCE_STEP,
    CurveIntervals,
    DeltaMethodPerturbations,
    difference_deviations,
)
from ..._likelihood.curves import Curves, View
from ..._likelihood.effects import PO, ProportionalHazards
from ..._likelihood.model import Model
from ..._typing import Array
from ..._utils.groups import spread_indices
from ..._utils.saving import Savable, Withheld
from ..._utils.slices import in_slices
from ..._utils.special import bounded_exp
from ..._utils.tasks import in_parallel
from .bound_search import BoundRequest, BoundSearch
from .carried import carried_bounds
from .critical_values import CriticalValues
from .curves import StepBaseline, Steps
from .problem import CERTAIN_JUMP, StratumLink, baseline_fit
from .visits import Visits

# Each time takes several refits, so the bounds at further times are interpolated.
_MAX_SEARCHED_TIMES = 50


@dataclass(frozen=True)
class LikelihoodRatioIntervals(Savable, CurveIntervals):
    """The sampling error of a step model's curves.

    Attributes
    ----------
    sample : Sample
        The training rows, with their earliest entries pooled.
    true_entry : ndarray of shape (n_rows,)
        The entry times before that pooling.
    fitted : Model
        The fitted model.
    perturbed : list of Model
        The fit with the coefficients moved by `DIFFERENCE_STEP` standard errors, in one independent
        direction each, and with the baseline that goes with them.
    regularity : float
        From 0 for inspections at continuous times, to 1 for exact times or a few fixed inspection
        times, where the likelihood ratio is chi-squared.
    n_jobs : int or None
        The number of workers among which the times are shared.
    link : StratumLink or None
        What adds the other strata to a refit, if they share frailties with these rows.
    views : tuple of View
        The functions that turn the model into the curves that users see, one after another.
    """

    sample: Sample
    true_entry: Array
    fitted: Model[StepBaseline]
    perturbed: list[Model[StepBaseline]]
    regularity: float
    n_jobs: int | None
    link: StratumLink | None = None
    views: tuple[View, ...] = ()
    # The baseline's bounds by (time, start, end, level). Once found, they serve any rows.
    _known_bounds: dict[tuple[float, float, float, float], tuple[float, float]] = field(
        default_factory=dict
    )

    def for_view(self, view: View, curves: ConditionalCurves) -> CurveIntervals:
        return replace(self, views=(*self.views, view))

    def _without_rows(self) -> Withheld:
        return Withheld("the intervals of a step curve")

    @property
    def last_visit(self) -> float:
        return float(self._visits.times[-1])

    @cached_property
    def _visits(self) -> Visits:
        """The visits of the training rows."""
        return Visits.of(self.sample)

    @cached_property
    def _critical_values(self) -> CriticalValues:
        """The critical values for this fit's baseline."""
        return CriticalValues(self.fitted.baseline.steps, self._visits, self.regularity)

    @cached_property
    def _observed_times(self) -> Array:
        """The sorted entry times and interval ends of the training rows."""
        return np.union1d(self.sample.entry, self.sample.unique_times())

    def _apply_views(self, curves: Curves, start: float) -> Curves:
        """Return what users would see of these curves, which begin at `start`."""
        for view in self.views:
            curves = view(curves, start)
        return curves

    # Bounds on the curves.

    def deviations(self, curves: ConditionalCurves, X: Array, times: Array) -> Array:
        """Return only the deviations that come from the coefficients."""
        perturbed = [self._apply_views(model, curves.model_start) for model in self.perturbed]
        return difference_deviations(curves, perturbed, X, times)

    def bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        survival = curves.survival(X, times[None])
        coef_lower, coef_upper = super().bounds(curves, X, times, level, band)
        baseline_bounds = self._baseline_bounds(curves, times, level, band=band)
        largest_hazard, smallest_hazard = self._hazard_bounds(curves, X, times, baseline_bounds)

        baseline_below = np.maximum(survival - np.exp(-largest_hazard), 0.0)
        baseline_above = np.maximum(np.exp(-smallest_hazard) - survival, 0.0)
        lower = survival - np.hypot(baseline_below, coef_lower - survival)
        upper = survival + np.hypot(baseline_above, coef_upper - survival)
        return np.clip(lower, 0.0, 1.0), np.clip(upper, 0.0, 1.0)

    def _baseline_bounds(
        self, span: ConditionalCurves, times: Array, level: float, *, band: bool
    ) -> Array:
        """Return the baseline's largest and smallest cumulative hazard, of shape (2, n_times).

        They are conditional on an event within the `span`, and zero for times outside it.
        """
        bounds = np.zeros((2, len(times)))
        is_in_span = span.is_estimated_at(times)
        if not is_in_span.any():
            return bounds
        # All times past the data have the same bounds, and a finite one can be searched.
        times = np.minimum(times[is_in_span], 2 * max(self._observed_times[-1], span.start))
        ranks, searched_ranks, searched = times_to_search(
            self._observed_times, times, _MAX_SEARCHED_TIMES
        )
        if band:
            # This is Šidák's correction.
            level = level ** (1 / len(searched))
        largest, smallest = np.transpose(self._search(span, times[searched], level))
        with np.errstate(all="ignore"):
            largest = self._widen_for_pooling(largest, span, times[searched])
            lower_survival = np.interp(ranks, searched_ranks, np.exp(-largest))
            upper_survival = np.interp(ranks, searched_ranks, np.exp(-smallest))
            bounds[:, is_in_span] = -np.log([lower_survival, upper_survival])
        return bounds

    def _search(
        self, span: ConditionalCurves, times: Array, level: float
    ) -> list[tuple[float, float]]:
        """Return the baseline's two bounds at each time, searching only for the new ones."""
        keys = {time: (time, span.start, span.end, level) for time in times}
        new_times = [time for time in times if keys[time] not in self._known_bounds]
        if new_times:
            critical = self._critical_values.at_level(level)
            requests = [
                BoundRequest(time, critical * self._critical_values.corner_factors(time))
                for time in new_times
            ]
            search = BoundSearch(self.sample, self.fitted, span, self.link)
            new_bounds = in_parallel("intervals", search, requests, self.n_jobs)
            for time, bounds in zip(new_times, new_bounds, strict=True):
                self._known_bounds[keys[time]] = bounds
        return [self._known_bounds[keys[time]] for time in times]

    def _widen_for_pooling(self, largest: Array, span: ConditionalCurves, times: Array) -> Array:
        """Return the `largest` cumulative hazards, with margins for the true time at risk.

        Pooling credits the early entrants with time before they entered, in which no event could be
        seen. A margin on a hazard is in inverse proportion to the time at risk.
        """
        was_moved = self.true_entry > np.maximum(self.sample.entry, span.start)
        if not was_moved.any() or span.end < np.inf:
            return largest
        ends = np.maximum(times, self.true_entry[was_moved].max())
        credited_exposure = np.array(
            [self._exposure(self.sample.entry, span.start, end) for end in ends]
        )
        true_exposure = np.array([self._exposure(self.true_entry, span.start, end) for end in ends])
        hazards = self.fitted.baseline.cumulative_hazard(np.append(span.start, times))
        estimate = hazards[1:] - hazards[0]
        margin = np.maximum(largest - estimate, 0.0)
        return largest + np.nan_to_num(margin * (credited_exposure / true_exposure - 1))

    def _exposure(self, entry: Array, start: float, end: float) -> float:
        """Return the rows' time at risk between two times, if they entered at `entry`.

        Each row counts by its weight times its hazard ratio. The result is always positive.
        """
        sample = self.sample
        time_at_risk = np.minimum(sample.typical_times, end) - np.maximum(entry, start)
        time_at_risk = np.maximum(time_at_risk, 0.0)
        hazard_ratio = bounded_exp(self.fitted.predictor(sample.X)[:, 0])
        return max(float(sample.weight @ (hazard_ratio * time_at_risk)), 1e-100)

    def _hazard_bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, baseline_bounds: Array
    ) -> Array:
        """Turn the baseline's bounds into the rows', of shape (2, n_rows, n_times)."""
        # Under proportional odds, a curve from a landmark also depends on the jumps before it.
        has_earlier_jumps = curves.landmark > 0 and self.fitted.effect == PO
        if not self.views and not has_earlier_jumps:
            return np.array([self._row_hazards(curves, X, times, b) for b in baseline_bounds])
        plain = self._plain_perturbations(curves, self._times_for_views(times))
        return carried_bounds(
            curves,
            X,
            times,
            baseline_bounds=baseline_bounds,
            baseline_row=np.zeros((1, len(self.fitted.coef))),
            plain=plain,
            viewed=plain.viewed(self._apply_views, curves.model_start),
        )

    def _row_hazards(
        self, span: ConditionalCurves, X: Array, times: Array, baseline_hazard: Array
    ) -> Array:
        """Return the rows' cumulative hazards, if the baseline's were `baseline_hazard`.

        Both are conditional on an event within the `span`.
        """
        effect = self.fitted.effect
        # PO is a subclass of PH. Both transform the baseline's cumulative hazard.
        assert isinstance(effect, ProportionalHazards)
        apply_effect = partial(effect.transform, eta=self.fitted.predictor(X))
        at_start, at_end = self.fitted.baseline.cumulative_hazard(np.array([span.start, span.end]))
        if span.end == np.inf:
            return apply_effect(at_start + baseline_hazard) - apply_effect(at_start)
        # The effect acts on the baseline without the condition of an event by the end.
        with np.errstate(divide="ignore"):
            since_start = -np.log1p(-np.expm1(-baseline_hazard) * np.expm1(at_start - at_end))
        hazard = conditional_cumulative_hazard(
            apply_effect(at_start), apply_effect(at_start + since_start), apply_effect(at_end)
        )
        return np.where(times < span.end, hazard, np.inf)

    # The delta method, for smooth functions of the curves.

    def perturbations(self, curves: ConditionalCurves, times: Array) -> DeltaMethodPerturbations:
        if self.views:
            times = self._times_for_views(times)
        plain = self._plain_perturbations(curves, times)
        return plain.viewed(self._apply_views, curves.model_start)

    def _times_for_views(self, times: Array) -> Array:
        """Return some of these times, and some of the times of the jumps.

        A view weighs the jumps unequally, so it needs the errors of their partial sums too.
        """
        times = np.unique(times)
        jump_times = self.fitted.baseline.steps.right
        return np.append(
            times[spread_indices(len(times), _MAX_SEARCHED_TIMES)],
            jump_times[spread_indices(len(jump_times), _MAX_SEARCHED_TIMES)],
        )

    def _plain_perturbations(
        self, span: ConditionalCurves, times: Array
    ) -> DeltaMethodPerturbations:
        """Return perturbations of the model, without views, that carry its error at these times.

        There are no more of them than times, however many jumps there are.
        """
        maximum = baseline_fit(self.sample, self.fitted, self.link)
        own_jumps = maximum.problem.own_jumps
        jump_times = maximum.problem.support.right
        if span.landmark:
            times = np.append(times, span.landmark)
        is_summed = np.zeros((len(times), len(maximum.jumps)), dtype=bool)
        is_summed[:, own_jumps] = (span.model_start < jump_times) & (jump_times <= times[:, None])
        sums = np.unique(is_summed & (maximum.jumps > 0), axis=0)
        covariance_with_jumps = np.array([maximum.solve(row.astype(float)) for row in sums])
        moves = independent_moves(sums, covariance_with_jumps)
        if self.sample.needs_sandwich and len(moves):
            moves = sandwich_root(maximum.influence(moves.T), self.sample).T @ moves

        # The refit may have other intervals than the fitted steps. Each moves the next step.
        steps = self.fitted.baseline.steps
        step_index = np.minimum(np.searchsorted(steps.right, jump_times), len(steps.right) - 1)
        moved_baselines = []
        for move in DIFFERENCE_STEP * moves[:, own_jumps]:
            jumps = steps.jumps + np.bincount(step_index, move, len(steps.jumps))
            moved_baselines.append(self.fitted.with_baseline(steps=replace(steps, jumps=jumps)))
        return DeltaMethodPerturbations(
            self.fitted, [*self.perturbed, *moved_baselines], n_shared=len(self.perturbed)
        )

    # What the delta method misses of the area under a curve.

    def undetermined_areas(
        self,
        curves: ConditionalCurves,
        X: Array,
        horizon: float,
        area: RestrictedMean,
        estimate: Array,
    ) -> tuple[Array, Array]:
        """Return how far below and above its `estimate` the area could be, unseen by any visit.

        Each drop may come at either end of its interval, and all that is left may drop just after
        the last visit. A drop whose interval holds a landmark may have come before that.
        """
        steps = self.fitted.baseline.steps

        def area_with_jumps_at(times: Array, jumps: Array) -> Array:
            """Return the rows' areas if the baseline had these jumps at these exact times."""
            model = self.fitted.with_baseline(steps=Steps(times, times, jumps))
            viewed = replace(curves, curves=self._apply_views(model, curves.model_start))
            return area.up_to(horizon, seen=times, kinks=times, steps=True)(viewed, X)

        just_after_start = np.nextafter(curves.start, np.inf)
        earliest_times = np.minimum(np.maximum(steps.left, just_after_start), steps.right)
        # Given an event by the end, a late drop raises the area by counting at all. So one that may
        # come after the end is left out of the smallest area, and counts in the largest.
        earliest_times = np.where(steps.right > curves.end, steps.right, earliest_times)
        spans_end = (steps.left < curves.end) & (curves.end < steps.right)
        latest_times = np.where(spans_end, curves.end, steps.right)
        last_jump = CERTAIN_JUMP if curves.end == np.inf else 0.0
        smallest_area = area_with_jumps_at(
            np.append(earliest_times, max(self.last_visit, just_after_start)),
            np.append(steps.jumps, last_jump),
        )
        may_be_past = steps.left < curves.landmark
        largest_area = area_with_jumps_at(
            np.where(may_be_past, np.minimum(latest_times, curves.landmark), latest_times),
            np.where(may_be_past, np.minimum(steps.jumps, CERTAIN_JUMP), steps.jumps),
        )
        return estimate - smallest_area, np.maximum(largest_area - estimate, 0.0)

    def unrefuted_loss(
        self,
        curves: ConditionalCurves,
        X: Array,
        horizon: float,
        area: RestrictedMean,
        level: float,
    ) -> Array:
        """Return the area lost to the highest constant hazard that could have shown no event.

        This is needed because a step curve has no variance before its first drop, and too little
        just after it.
        """
        exposure = self._exposure(self.true_entry, curves.start, horizon)
        highest_rate = -np.log((1 - level) / 2) / exposure
        hazard = highest_rate * np.maximum(area.times - curves.start, 0.0)

        def lost_area(rows: Array) -> Array:
            """Return the loss for some rows of X, as a column."""
            share_lost = -np.expm1(-bounded_exp(self.fitted.predictor(rows)) * hazard)
            return (curves.survival(rows, area.times[None]) * share_lost) @ area.weights[:, None]

        return in_slices(lost_area, X, len(area.times))


def independent_moves(sums: Array, covariance_with_jumps: Array) -> Array:
    """Return moves of the jumps, one in each row, that give some sums of them their covariance.

    Let V be the jumps' covariance, and let the rows of A be the `sums`, so that the second argument
    is A V. With A V A' = U D U', the moves are the rows of D^(-1/2) U' A V.
    """
    variances, axes = np.linalg.eigh(covariance_with_jumps @ sums.T)
    has_variance = variances > 1e-12 * variances.max(initial=0.0)
    scaled_axes = axes[:, has_variance] / np.sqrt(variances[has_variance])
    return np.asarray(scaled_axes.T @ covariance_with_jumps)


def times_to_search(ends: Array, times: Array, most: int) -> tuple[Array, Array, Array]:
    """Choose at `most` so many of the `times` to search, so that the others can be interpolated.

    Times that none of the data's sorted `ends` separates have the same bounds, and the same rank.

    Returns
    -------
    ranks : ndarray of shape (n_times,)
        Each time's rank among the ends. It is odd at an end, and even between two.
    searched_ranks : ndarray of shape (n_searched,)
        The distinct ranks that were chosen, in order.
    searched : ndarray of shape (n_searched,)
        The position in `times` of the first time with each of those ranks.
    """
    ranks = np.searchsorted(ends, times) + np.searchsorted(ends, times, side="right")
    distinct_ranks, first_positions = np.unique(ranks, return_index=True)
    chosen = spread_indices(len(distinct_ranks), most)
    return ranks, distinct_ranks[chosen], first_positions[chosen]
