"""Pointwise confidence intervals and simultaneous bands for fitted survival curves.

A fitted estimator keeps one `CurveIntervals`, which describes the sampling error of its curves.
It does so in two forms, both of which avoid a covariance matrix over all rows and times.

*Deviations* are an array D of shape (rows, times, k), such that

    estimate(row, time) - truth(row, time) ≈ D[row, time] @ z,    z ~ N(0, I_k).

The norm of D over its last axis is the standard error, and D also gives the correlation between
times that a band needs. `bounds.py` turns deviations into bounds. By the delta method, D is the
gradient in the parameters times a *root* R of their covariance R @ R.T.

*Perturbations* are k copies of the curves, each moved a little along one column of R. Finite
differences between them give the delta method for any function of the curves, such as a
restricted mean.

`DeltaIntervals` gets the gradient from the likelihood, `DifferenceIntervals` gets it by finite
differences, and `BootstrapIntervals` uses the spread of resamples instead.

A `View` turns the fitted curves into those that a user asks for, such as the curves that are
marginal over a frailty, or those along a path of changing features.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._curves.conditional import ConditionalCurves
from .._curves.restricted_mean import RestrictedMean
from .._data.sample import Sample
from .._likelihood.curves import Curves, View
from .._likelihood.effects import AFT
from .._likelihood.likelihood import Likelihood
from .._likelihood.model import Model
from .._likelihood.terms import Terms
from .._typing import Array
from .._utils.groups import spread_indices
from .._utils.linalg import triangular_root
from .._utils.saving import Withheld
from .._utils.slices import ROWS_AT_ONCE, row_slices
from .._utils.special import LARGEST_EXPONENT
from .bounds import log_log_bounds, never_rising, wilson_bounds

# The step of a finite difference, in standard errors. A forward difference then has a relative
# error of about this size, and stays far above round-off.
DIFFERENCE_STEP = 1e-4

# The number of times in `ObservedSpan.grid`, whose bounds can tighten those at other times.
_N_GRID_TIMES = 40


class DeltaMethodPerturbations(NamedTuple):
    """Perturbed copies of some curves, which give the delta method for any function of them.

    The variance of a function f is the sum over `others` of ((f(other) - f(fitted)) / step)².

    Attributes
    ----------
    fitted : Curves
        The curves at the estimate.
    others : sequence of Curves
        The curves after a move in each of k independent directions.
    step : float
        The length of each move, in standard errors.
    n_shared : int
        How many of the first directions move the coefficients. These are the same in every
        stratum, whereas the other directions move only one stratum's baseline.
    """

    fitted: Curves
    others: Sequence[Curves]
    step: float = DIFFERENCE_STEP
    n_shared: int = 0

    def given(self, curves: ConditionalCurves) -> ConditionalCurves:
        """Return the `fitted` curves, conditional on the same span of time as `curves`."""
        return replace(curves, curves=self.fitted)

    def viewed(self, view: View, start: float) -> Self:
        """Return the perturbations of a view of the curves, which begin at the time `start`."""
        others = [view(perturbed, start) for perturbed in self.others]
        return self._replace(fitted=view(self.fitted, start), others=others)

    def errors(
        self,
        curves: ConditionalCurves,
        function: Callable[[ConditionalCurves, Array], Array],
        X: Array,
        share: Array | None = None,
    ) -> tuple[Array, Array]:
        """Apply the delta method to a function of the curves, and to its mean over the rows.

        Parameters
        ----------
        curves : ConditionalCurves
            They give the span of time on which all the perturbed curves are conditioned.
        function : callable
            It takes curves and some rows of X, and returns an array of shape (rows, m).
        X : ndarray of shape (rows, features)
            The rows at which the function is evaluated.
        share : ndarray of shape (rows,), optional
            Each row's weight in the mean. The default of zeros suits callers that need no mean.

        Returns
        -------
        mean_deviations : ndarray of shape (m, k)
            The deviations of the function's weighted mean over the rows.
        standard_errors : ndarray of shape (rows, m)
            The standard error of each value of the function.
        """
        if share is None:
            share = np.zeros(len(X))
        mean_deviations = np.zeros(())
        variances = []
        # Even without rows there is one slice, so that the results get their shapes.
        for rows in row_slices(max(len(X), 1), 1, ROWS_AT_ONCE):
            estimate = function(self.given(curves), X[rows])
            variance = np.zeros_like(estimate)
            weighted_sums = []
            for perturbed in self.others:
                with np.errstate(all="ignore"):
                    change = function(replace(curves, curves=perturbed), X[rows]) - estimate
                    deviation = np.nan_to_num(change / self.step)
                    variance += deviation**2
                    weighted_sums.append(share[rows] @ deviation)
            variances.append(variance)
            by_direction = np.reshape(weighted_sums, (len(self.others), estimate.shape[1]))
            mean_deviations = mean_deviations + by_direction.T
        return mean_deviations, np.sqrt(np.vstack(variances))


class CurveIntervals:
    """The sampling error of a fit's curves.

    A subclass defines either `deviations` or `bounds` for intervals of the survival, and
    `perturbations` for intervals of other quantities. In all methods, `curves` are the estimator's
    fitted curves, X has the shape (rows, features), `times` is flat, and `level` is the confidence
    level.
    """

    @property
    def adjustments(self) -> Sequence[str]:
        """Sentences for the user on what was done to these intervals beyond their usual method."""
        return ()

    def groups(
        self, curves: ConditionalCurves, X: Array
    ) -> Iterator[tuple[Array | slice, CurveIntervals, ConditionalCurves, Array]]:
        """Split the rows by stratum, so that a caller can work on one baseline at a time.

        For each stratum among the rows, yield the positions of its rows in X, its intervals, its
        curves, and its rows' features. Without strata there is one group.
        """
        yield slice(None), self, curves, X

    def perturbations(self, curves: ConditionalCurves, times: Array) -> DeltaMethodPerturbations:
        """Return enough perturbations for any function of the curves at these times.

        If `times` is empty, they must serve for all times.
        """
        raise NotImplementedError

    def perturbations_for_means(
        self, curves: ConditionalCurves, times: Array
    ) -> DeltaMethodPerturbations:
        """Return perturbations that need only show how much of the rows' errors cancels in a mean.

        The mean's interval starts from the rows' own, so these never give one by themselves.
        """
        return self.perturbations(curves, times)

    def error_of_area(
        self, curves: ConditionalCurves, X: Array, area: RestrictedMean
    ) -> tuple[Curves, Array]:
        """Return the curves on which an area's interval is centred, and its standard errors.

        The standard errors have the shape (rows, 1).
        """
        perturbations = self.perturbations(curves, area.times)
        _, standard_errors = perturbations.errors(curves, area, X)
        return perturbations.fitted, standard_errors

    def for_view(self, view: View, curves: ConditionalCurves) -> CurveIntervals:
        """Return the intervals for a view of the curves."""
        raise NotImplementedError

    def _without_rows(self) -> CurveIntervals | Withheld:
        """Return what is saved in place of these intervals. Most hold no training rows."""
        return self

    @property
    def last_visit(self) -> float:
        """The time after which the data say nothing of the curve; inf if it is parametric."""
        return np.inf

    def unseen(self, times: Array) -> Array:
        """Return a mask of the times at which the data say nothing of the curve."""
        return times > self.last_visit

    def undetermined_areas(
        self,
        curves: ConditionalCurves,
        X: Array,
        horizon: float,
        area: RestrictedMean,
        estimate: Array,
    ) -> tuple[Array | float, Array | float]:
        """Return how much smaller, and how much larger, an area could be without a visit seeing it.

        This is no sampling error: the data cannot tell such curves apart. `area` runs up to the
        `horizon`. Its `estimate` has the shape (rows, 1), and both results broadcast to that.
        """
        return 0.0, 0.0

    def unrefuted_loss(
        self,
        curves: ConditionalCurves,
        X: Array,
        horizon: float,
        area: RestrictedMean,
        level: float,
    ) -> Array | float:
        """Return the loss of area that the data could not rule out, even if they held no event.

        It matters for step curves, which have no variance before their first drop. The result
        broadcasts to the shape (rows, 1).
        """
        return 0.0

    def deviations(self, curves: ConditionalCurves, X: Array, times: Array) -> Array:
        """Return the deviations of the survival, of shape (rows, times, k)."""
        raise NotImplementedError

    def bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        """Return the lower and upper bounds on the survival, each of shape (rows, times).

        With `band`, they hold at all of a row's times together, and otherwise at each time alone.
        """
        lower, upper = np.empty((2, len(X), len(times)))
        for rows in row_slices(len(X), len(times)):
            lower[rows], upper[rows] = self._slice_bounds(curves, X[rows], times, level, band=band)
        return lower, upper

    def _slice_bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float, *, band: bool
    ) -> tuple[Array, Array]:
        """Return the bounds for a slice of rows that is short enough to hold its deviations."""
        deviations = self.deviations(curves, X, times)
        survival = curves.survival(X, times[None])
        return wilson_bounds(survival, deviations, times, level, band=band)


class ObservedSpan(NamedTuple):
    """The span of the visits, outside which the data say nothing of a curve of free shape.

    Attributes
    ----------
    first : float
        The time of the first visit.
    last : float
        The time of the last visit.
    grid : ndarray
        Some of the visits' times, sorted and spread over the span.
    n_subjects : float
        The total weight of the sample.
    """

    first: float
    last: float
    grid: Array
    n_subjects: float

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """Return the span of a sample's visits, or that of all times if it has no visits."""
        visit_times, _ = sample.visits()
        times = np.unique(visit_times)
        return cls(
            first=times[0] if times.size else 0.0,
            last=times[-1] if times.size else np.inf,
            grid=times[spread_indices(len(times), _N_GRID_TIMES)],
            n_subjects=sample.weight.sum(),
        )


@dataclass(frozen=True)
class FlexibleIntervals(CurveIntervals):
    """Delta-method intervals around a fit that may be more flexible than the chosen one.

    A parametric curve gets bounds on the scale of the log cumulative hazard. A curve of free shape
    gets Wilson's bounds, which are widened to hold the chosen curve and where the visits say
    little. A subclass defines `hazard_deviations` and `perturbations`.

    Attributes
    ----------
    flexible : Curves
        The curves on which the intervals are centred.
    seen : ObservedSpan or None
        The span of the visits, or None for a parametric curve, which speaks for all times.
    """

    flexible: Curves
    seen: ObservedSpan | None

    def hazard_deviations(self, curves: ConditionalCurves, X: Array, times: Array) -> Array:
        """Return the deviations of the cumulative hazard, of shape (rows, times, k)."""
        raise NotImplementedError

    def bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float, band: bool
    ) -> tuple[Array, Array]:
        flexible_curves = replace(curves, curves=self.flexible)
        span = self.seen
        if span is None:
            return self._delta_bounds(flexible_curves, X, times, level, band=band)

        # At the other times, the span on which the curve is conditioned makes it exactly 1 or 0.
        is_estimated = curves.is_estimated_at(times)
        nearest_seen = np.where(is_estimated, np.clip(times, span.first, span.last), times)
        lower, upper = self._delta_bounds(flexible_curves, X, nearest_seen, level, band=band)

        # A curve that has all but reached 0 or 1 may miss it by a share of subjects that the sample
        # cannot rule out. That is the exact binomial bound for no case among all the subjects.
        undetectable_share = -np.expm1(np.log((1 - level) / 2) / span.n_subjects)
        least_margin = np.where(is_estimated, undetectable_share, 0.0)
        lower = np.minimum(lower, 1 - least_margin)
        upper = np.maximum(upper, least_margin)

        # Outside the span of the visits, all that is known is that the curve does not rise.
        upper[:, times < nearest_seen] = 1.0
        lower[:, times > nearest_seen] = 0.0

        if 0 < curves.landmark < span.first:
            # The events by the first visit may all have come before the landmark, or all after it.
            from_first_visit = replace(curves, start=span.first)
            from_model_start = replace(curves, start=curves.model_start, moved_from=None)
            _, highest = self.bounds(from_first_visit, X, times, level, band)
            lowest, _ = self.bounds(from_model_start, X, times, level, band)
            lower = np.where(is_estimated, np.minimum(lower, lowest), lower)
            upper = np.maximum(upper, highest)

        estimate = curves.survival(X, times[None])
        return np.minimum(lower, estimate), np.maximum(upper, estimate)

    def for_view(self, view: View, curves: ConditionalCurves) -> CurveIntervals:
        perturbations = self.perturbations(curves, np.zeros(0))
        return self._from_perturbations(perturbations.viewed(view, curves.model_start))

    def _from_perturbations(self, perturbations: DeltaMethodPerturbations) -> CurveIntervals:
        """Return intervals over the same span that take differences of these perturbations."""
        return DifferenceIntervals(
            flexible=perturbations.fitted,
            seen=self.seen,
            perturbed=list(perturbations.others),
            n_shared=perturbations.n_shared,
        )

    @property
    def last_visit(self) -> float:
        return np.inf if self.seen is None else self.seen.last

    def unseen(self, times: Array) -> Array:
        first_visit = -np.inf if self.seen is None else self.seen.first
        return (times < first_visit) | (times > self.last_visit)

    def undetermined_areas(
        self,
        curves: ConditionalCurves,
        X: Array,
        horizon: float,
        area: RestrictedMean,
        estimate: Array,
    ) -> tuple[Array | float, Array | float]:
        """Allow for a curve that drops to zero at the last visit, or stays level from then on."""
        if self.seen is None or horizon <= self.seen.last:
            return 0.0, 0.0
        last_visit = max(self.seen.last, curves.landmark)
        tail = replace(area, weights=np.where(area.times > last_visit, area.weights, 0.0))
        fitted_tail_area = tail(curves, X)
        level_tail_area = curves.survival(X, np.array([[last_visit]])) * tail.weights.sum()
        return fitted_tail_area, level_tail_area - fitted_tail_area

    def _delta_bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float, *, band: bool
    ) -> tuple[Array, Array]:
        """Return the delta method's bounds. A band always holds the pointwise bounds."""
        lower, upper = self._pointwise_bounds(curves, X, times, level)
        if not band:
            return lower, upper
        band_lower, band_upper = super().bounds(curves, X, times, level, band=True)
        return np.minimum(band_lower, lower), np.maximum(band_upper, upper)

    def _pointwise_bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float
    ) -> tuple[Array, Array]:
        """Return pointwise bounds, tightened next to 0 and 1 because a curve never rises.

        Where the curve is next to 1, the Hessian can miss what later times rule out. So where the
        upper bound is 1, the lower bound is raised to the highest one at a later time of the grid.
        Likewise, where the lower bound is 0, the upper bound is at most that of any earlier time.
        """
        lower, upper = super().bounds(curves, X, times, level, band=False)
        touches_one = (upper == 1) & (lower < 1)
        touches_zero = (lower == 0) & (upper > 0)
        rows = np.flatnonzero((touches_one | touches_zero).any(axis=1))
        if self.seen is None or not rows.size:
            return lower, upper

        grid = self.seen.grid
        grid_lower, grid_upper = super().bounds(curves, X[rows], grid, level, band=False)
        grid_lower, grid_upper = never_rising(grid_lower, grid_upper, grid)
        # After the grid the lower bound is 0, and before it the upper bound is 1.
        padded_lower = np.pad(grid_lower, [(0, 0), (0, 1)])
        padded_upper = np.insert(grid_upper, 0, 1.0, axis=1)
        later_lower = padded_lower[:, np.searchsorted(grid, times)]
        earlier_upper = padded_upper[:, np.searchsorted(grid, times, side="right")]

        raised_lower = np.maximum(lower[rows], later_lower)
        lowered_upper = np.minimum(upper[rows], earlier_upper)
        lower[rows] = np.where(touches_one[rows], raised_lower, lower[rows])
        upper[rows] = np.where(touches_zero[rows], lowered_upper, upper[rows])
        return lower, upper

    def _slice_bounds(
        self, curves: ConditionalCurves, X: Array, times: Array, level: float, *, band: bool
    ) -> tuple[Array, Array]:
        is_parametric = self.seen is None
        with np.errstate(all="ignore"):
            cumulative_hazard = curves.cumulative_hazard(X, times[None])
            deviations = self.hazard_deviations(curves, X, times)
            survival = np.exp(-cumulative_hazard)
            # The chain rule turns the deviations of H into those of log H, or of the survival.
            # Their sign does not matter.
            slope = 1 / cumulative_hazard if is_parametric else survival
            deviations *= slope[..., None]
        deviations[~np.isfinite(deviations) | (cumulative_hazard[..., None] == 0)] = 0.0
        deviations = np.clip(deviations, -1e100, 1e100)  # so that their squares stay finite
        if is_parametric:
            log_cumulative = _uncapped_log(cumulative_hazard, curves, X, times)
            return log_log_bounds(log_cumulative, deviations, times, level, band=band)
        return wilson_bounds(survival, deviations, times, level, band=band)


@np.errstate(all="ignore")
def _uncapped_log(
    cumulative_hazard: Array, curves: ConditionalCurves, X: Array, times: Array
) -> Array:
    """Return the log of the curves' cumulative hazard, also where that is capped against overflow.

    A Gompertz curve reaches the cap while the margin of error goes on growing. So far out, the log
    hazard differs from the log cumulative hazard only by a constant that is small beside them both.
    """
    logarithm = np.log(cumulative_hazard)
    is_near_cap = np.isfinite(logarithm) & (logarithm > LARGEST_EXPONENT / 2)
    if not is_near_cap.any():
        return logarithm
    return np.where(is_near_cap, np.fmax(logarithm, curves.log_hazard(X, times[None])), logarithm)


@dataclass(frozen=True)
class DeltaIntervals(FlexibleIntervals):
    """Delta-method intervals with exact derivatives, which come from the model's likelihood.

    The log-likelihood of a subject who is censored at time t is -H(t | x). So the score of such a
    row is minus the gradient of the cumulative hazard, and a model needs no further derivatives.

    Attributes
    ----------
    flexible : Model
        The model on which the intervals are centred.
    root : ndarray of shape (parameters, k)
        A root of the covariance of all the model's parameters.
    likelihood : callable or None
        It builds the likelihood of any terms under the model. None stands for `Likelihood.of`.
    """

    flexible: Model
    root: Array
    likelihood: Callable[[Terms, Model], Likelihood] | None = None

    def by_differences(self) -> CurveIntervals:
        """Return intervals by finite differences, for curves that are not terms of a likelihood."""
        curves = ConditionalCurves(self.flexible, 0.0)
        return self._from_perturbations(self.perturbations(curves, np.zeros(0)))

    def perturbations(self, curves: ConditionalCurves, times: Array) -> DeltaMethodPerturbations:
        model = replace(self.flexible, baseline=self.flexible.baseline._inside())
        n_coef = len(model.coef)

        # In a lower triangular root, only the first columns move the coefficients. With a positive
        # diagonal, those moves are the same in every stratum.
        root = triangular_root(self.root.T).T
        root *= np.where(np.diag(root) < 0, -1.0, 1.0)
        n_shared = min(n_coef, root.shape[1]) if root[:n_coef].any() else 0

        # A few times need few directions: one each for the hazard and the cumulative hazard, at
        # those times and at both ends of the span. That fails under an accelerated failure time,
        # where each row reads the baseline at times of its own.
        n_needed = 2 * (len(times) + 2)
        n_baseline_moves = root.shape[1] - n_shared
        if len(times) and n_needed < n_baseline_moves and model.effect != AFT:
            needed_times = np.append(times, [curves.start, min(curves.end, 1e300)])
            baseline_moves = _moves_that_matter(model, root[:, n_shared:], needed_times)
            root = np.hstack([root[:, :n_shared], baseline_moves])

        others = [model.at(model.params + DIFFERENCE_STEP * move) for move in root.T]
        return DeltaMethodPerturbations(model, others, n_shared=n_shared)

    def hazard_deviations(self, curves: ConditionalCurves, X: Array, times: Array) -> Array:
        model = self.flexible
        # Make one censored subject for each pair of a row and a time.
        censoring_times = np.tile(np.clip(times, 1e-300, 1e300), len(X))
        features = np.repeat(X, len(times), axis=0)
        subjects = Sample.censored(features, censoring_times, curves.start, curves.end)
        build_likelihood = self.likelihood or Likelihood.of
        scores = build_likelihood(Terms(subjects), model).scores(model, subjects.row)
        return -(scores.T @ self.root).reshape(len(X), len(times), -1)


@np.errstate(all="ignore")
def _moves_that_matter(model: Model, moves: Array, times: Array) -> Array:
    """Reduce a baseline's independent moves to the combinations that change it at these times.

    `moves` has the shape (parameters, k). The result has at most two columns for each time, and
    gives the hazard and the cumulative hazard at these times the same covariance as `moves` does.
    """
    reference_row = np.zeros((1, len(model.coef)))

    def log_hazards(params: Array) -> Array:
        """Return the log cumulative hazard and then the log hazard, at these parameters."""
        moved = model.at(params)
        log_cumulative_hazard = np.log(moved.cumulative_hazard(reference_row, times[None]))
        return np.append(log_cumulative_hazard, moved.log_hazard(reference_row, times[None]))

    at_estimate = log_hazards(model.params)
    after_moves = np.array([log_hazards(model.params + DIFFERENCE_STEP * move) for move in moves.T])
    changes = np.nan_to_num(after_moves - at_estimate, posinf=0.0, neginf=0.0)
    orthonormal_basis, _ = np.linalg.qr(changes[:, changes.any(axis=0)])
    return moves @ orthonormal_basis


@dataclass(frozen=True)
class DifferenceIntervals(FlexibleIntervals):
    """Delta-method intervals with derivatives by forward differences, which suit any curves.

    Attributes
    ----------
    perturbed : list of Curves
        The curves after a move of `DIFFERENCE_STEP` standard errors in each independent direction.
    n_shared : int
        How many of the first directions move the coefficients, and are the same in every stratum.
    """

    perturbed: list[Curves]
    n_shared: int = 0

    @classmethod
    def of(
        cls,
        curves_at: Callable[[Array], Curves],
        params: Array,
        root: Array,
        seen: ObservedSpan | None,
    ) -> Self:
        """Return the intervals of ``curves_at(params)``, given a root of the params' covariance."""
        perturbed = [curves_at(params + DIFFERENCE_STEP * direction) for direction in root.T]
        return cls(curves_at(params), seen, perturbed)

    def perturbations(self, curves: ConditionalCurves, times: Array) -> DeltaMethodPerturbations:
        return DeltaMethodPerturbations(self.flexible, self.perturbed, n_shared=self.n_shared)

    def hazard_deviations(self, curves: ConditionalCurves, X: Array, times: Array) -> Array:
        return _forward_differences(
            lambda version: version.cumulative_hazard(X, times[None]), curves, self.perturbed
        )


def difference_deviations(
    curves: ConditionalCurves, perturbed: Sequence[Curves], X: Array, times: Array
) -> Array:
    """Return the deviations of the survival, of shape (rows, times, 1 + len(perturbed)).

    Each of the `perturbed` curves lies `DIFFERENCE_STEP` standard errors from `curves`, in an
    independent direction.
    """
    return _forward_differences(lambda version: version.survival(X, times[None]), curves, perturbed)


def _forward_differences(
    function: Callable[[ConditionalCurves], Array],
    curves: ConditionalCurves,
    perturbed: Sequence[Curves],
) -> Array:
    """Return a function's change per standard error, with a last axis for the perturbed curves.

    That axis begins with the change of zero for `curves` themselves, so it is never empty.
    """
    versions = [curves, *(replace(curves, curves=moved) for moved in perturbed)]
    values = np.stack([function(version) for version in versions], axis=-1)
    return (values - values[..., :1]) / DIFFERENCE_STEP


def replicate_deviations(replicates: Array) -> Array:
    """Return the deviations of an estimate whose replicates lie along the last axis.

    Their squares, summed over that axis, are the replicates' sample variance.
    """
    centred = replicates - replicates.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(replicates.shape[-1] - 1)


@dataclass(frozen=True)
class BootstrapIntervals(CurveIntervals):
    """Intervals from the spread of the curves that were fitted to bootstrap resamples.

    Attributes
    ----------
    replicates : list of Curves
        The curves of each resample.
    """

    replicates: list[Curves]

    def perturbations(self, curves: ConditionalCurves, times: Array) -> DeltaMethodPerturbations:
        """Use the replicates, with the step that makes a variance their mean squared change."""
        step = np.sqrt(len(self.replicates))
        return DeltaMethodPerturbations(curves.curves, self.replicates, step=step)

    def for_view(self, view: View, curves: ConditionalCurves) -> CurveIntervals:
        start = curves.model_start
        return BootstrapIntervals([view(replicate, start) for replicate in self.replicates])

    def deviations(self, curves: ConditionalCurves, X: Array, times: Array) -> Array:
        survivals = [
            replace(curves, curves=replicate).survival(X, times[None])
            for replicate in self.replicates
        ]
        return replicate_deviations(np.stack(survivals, axis=-1))
