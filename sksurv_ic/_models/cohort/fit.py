"""Fit cause-specific Cox models to a sampled cohort, by the NPMLE or by weighting."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._baselines.smooth.parametric import STILL_MOVING
from ..._baselines.smooth.problem import COEF_PRIOR_SD, TOLERANCE_PER_ROW
from ..._baselines.step.curves import Steps
from ..._baselines.step.late_entry import curve_start, turnbull_trusted_from
from ..._baselines.step.smoothing import smooth_jumps
from ..._core.curves import Curves
from ..._core.intervals import NUDGE, CurveIntervals
from ..._core.result import Result
from ..._core.sample import Sample
from ..._typing import Array
from .curves import CohortCurves
from .designs import Design
from .intervals import IncidenceIntervals
from .likelihood import CohortLikelihood, CohortPoint, is_measured
from .self_consistency import SelfConsistency

# Stretches of time per cause. Weights make the jumps depend on each other more, and cost less.
_STRETCHES = {False: 3, True: 10}
_SOLVE_TOLERANCE = 1e-3
# Up to here, a cell's information is within 1% of a Poisson count's.
_LARGE_JUMP = 0.3
# The factor that takes the finite stand-in for an infinite jump past any row's hazard ratio.
_CERTAINTY = 1e6


@dataclass(frozen=True)
class CohortResult(Result):
    """`coef` runs through the features for one cause after another."""

    curves: Any
    likelihood: CohortLikelihood
    solver: SelfConsistency
    params: Array
    design: Design | None
    start: float

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        """The coefficients' block of the inverse information is that of the profile likelihood."""
        likelihood, n_coef = self.likelihood, len(self.coef)
        stretch, at = self._stretches(), self.solver.objective(self.params)
        summaries = np.zeros((n_coef + stretch.max() + 1, len(self.params)))
        summaries[:n_coef, :n_coef] = np.eye(n_coef)
        share = likelihood.events / np.bincount(stretch, likelihood.events)[stretch]
        summaries[n_coef + stretch, n_coef + np.arange(len(stretch))] = share
        with np.errstate(all="ignore"):
            solved = np.array(
                [
                    self.solver.solve(self.params, at.gradient, s, _SOLVE_TOLERANCE)
                    for s in summaries
                ]
            )
        inverse = summaries @ solved.T
        values, vectors = np.linalg.eigh(
            self._covariance((inverse + inverse.T) / 2, solved, sample)
        )
        root = vectors * np.sqrt(np.maximum(values, 0.0))
        nudged = []
        for move in NUDGE * np.linalg.solve(inverse, root).T @ solved:
            coef, log_jumps, log_mass = likelihood.unpack(move)
            nudged.append(
                self.curves.moved(
                    coef, _on_all_times(likelihood, np.concatenate(log_jumps)), log_mass
                )
            )
        events, stretches = (
            _on_all_times(likelihood, each) for each in (likelihood.events, stretch)
        )
        return root[:n_coef], IncidenceIntervals(self.curves, nudged, events, stretches.astype(int))

    def resampled_intervals(self, replicates: list[Curves], sample: Sample) -> CurveIntervals:
        return self.uncertainty(sample)[1]

    def _stretches(self) -> Array:
        """For each jump, the number of its stretch; a cause's stretches have equal events.

        A cell's large jump is no Poisson count, and gets a stretch of its own.
        """
        n, labels = _STRETCHES[self.design is not None], []
        for k, events in enumerate(self.likelihood.by_cause(self.likelihood.events)):
            labels.append(k * n + (n * (np.cumsum(events) - events / 2) / events.sum()).astype(int))
        label, large = (
            np.concatenate(labels),
            _per_jump(self.likelihood, self.curves.jumps.sum(axis=0)) > _LARGE_JUMP,
        )
        label = np.where(large & self.likelihood.cells, -1 - np.arange(len(label)), label)
        return np.unique(label, return_inverse=True)[1]

    def _covariance(self, inverse: Array, solved: Array, cohort: Sample) -> Array:
        """Of the summaries, given the inverse information and its columns for them."""
        if self.design is None and cohort.cluster is None:
            return inverse
        rows, steps = self.likelihood.sample, NUDGE / np.abs(solved).max(axis=1)
        changes = [
            self.likelihood(self.params + move).row_values
            - self.likelihood(self.params - move).row_values
            for move in solved * steps[:, None]
        ]
        influence = np.transpose(changes) / (2 * steps)
        if rows.cluster is not None:  # this holds the sampling too, a little generously
            totals = np.array(
                [np.bincount(rows.cluster, rows.weight * each) for each in influence.T]
            )
            return totals @ totals.T * totals.shape[1] / (totals.shape[1] - 1)
        assert self.design is not None
        measured = is_measured(cohort.X)
        chance = self.design.inclusion(cohort, measured)[measured]
        terms = influence * ((1 - chance) / chance**2)[:, None]
        independent = (terms.T * cohort.weight[measured]) @ influence
        by_row = np.zeros((len(measured), terms.shape[1]))
        by_row[measured] = terms
        return inverse + independent - self.design.dependence(cohort, measured, by_row)


@dataclass(frozen=True)
class CohortRecipe:
    """With a `design`, the measured rows are weighted and the others left out.

    With `cells`, tied times are rounded ones; without, they get Breslow's form.
    """

    n_known: int
    design: Design | None
    cells: bool

    def __call__(self, cohort: Sample) -> CohortResult:
        likelihood = CohortLikelihood(
            self._rows(cohort), self.n_known, self.design is not None, self.cells
        )
        start, n_coef = likelihood.start(), likelihood.centres.size
        tolerance = TOLERANCE_PER_ROW * cohort.weight.sum()
        solver = SelfConsistency(likelihood, likelihood.curvature(), likelihood.gauge)
        solution = solver.maximize(start, tolerance)
        steps = likelihood.unpack(solution.last_step)[0]
        moving = np.ptp(np.nan_to_num(cohort.X[:, :-1]) @ steps.T, axis=0) > 10 * STILL_MOVING
        runaway = steps[moving.argmax()] * moving.any()
        if runaway.any():
            prior = COEF_PRIOR_SD**-2 * (np.arange(len(start)) < n_coef)

            def penalised(params: Array) -> CohortPoint:
                value, gradient, rows = likelihood(params)
                return CohortPoint(value - prior @ params**2 / 2, gradient - prior * params, rows)

            solver = replace(solver, objective=penalised)
            solution = solver.maximize(start, tolerance)
        params = solution.params
        value = float(likelihood.sample.weight @ likelihood(params).row_values)
        first, caveat = curve_start(cohort, turnbull_trusted_from(cohort))
        common = value, solution.converged, solution.n_iter, runaway, caveat
        curves: Any = _curves(likelihood, params, first if first > cohort.entry.min() else -1.0)
        return CohortResult(
            params[:n_coef], curves, *common, likelihood, solver, params, self.design, first
        )

    def _rows(self, cohort: Sample) -> Sample:
        measured = is_measured(cohort.X)
        if self.design is None:
            # A resample can leave a stratum without measured rows. Its rows then say nothing.
            return cohort.take(np.isin(cohort.X[:, -1], cohort.X[measured, -1]))
        chance = self.design.inclusion(cohort, measured)
        weight = cohort.weight / np.where(chance > 0, chance, 1.0)
        return replace(cohort, weight=weight).take(measured)


def _on_all_times(likelihood: CohortLikelihood, values: Array) -> Array:
    """From a value per jump to (causes, all event times), with zeros where a cause has none."""
    times = np.unique(np.concatenate(likelihood.times))
    table = np.zeros((len(likelihood.times), len(times)))
    for row, own, part in zip(table, likelihood.times, likelihood.by_cause(values), strict=True):
        row[np.searchsorted(times, own)] = part
    return table


def _per_jump(likelihood: CohortLikelihood, values: Array) -> Array:
    """From a value per event time to one per jump."""
    return values[np.unique(np.concatenate(likelihood.times), return_inverse=True)[1]]


def _curves(likelihood: CohortLikelihood, params: Array, after: float) -> CohortCurves:
    """The curves of those who are free of any event until `after`."""
    (coef, log_jumps, log_mass), sample = likelihood.unpack(params), likelihood.sample
    jumps, times = np.exp(np.concatenate(log_jumps)), np.concatenate(likelihood.times)
    total, events = (
        _per_jump(likelihood, _on_all_times(likelihood, each).sum(axis=0))
        for each in (jumps, likelihood.events)
    )
    # Where the curve drops to zero, the smooth one leaves half a subject.
    finite = np.where(likelihood.certain, jumps / total * np.log1p(2 * events), jumps)
    parts = zip(
        likelihood.times, *map(likelihood.by_cause, (finite, likelihood.events)), strict=True
    )
    span = sample.entry.min(), sample.left.max()
    smooth = [smooth_jumps(Steps(t, t, own).over_cells(sample), n, *span) for t, own, n in parts]
    jumps *= np.where(likelihood.certain, _CERTAINTY, 1.0) * (times > after)
    return CohortCurves(
        likelihood.causes,
        np.unique(times),
        _on_all_times(likelihood, jumps),
        coef,
        likelihood.centres,
        likelihood.support,
        log_mass,
        smooth,
        likelihood.cells,
    )
