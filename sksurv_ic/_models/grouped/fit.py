"""Fit the grouped-time model, by its likelihood or by least squares."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag, null_space
from scipy.stats import norm, t

from ..._baselines.smooth.problem import COEF_PRIOR_SD, TOLERANCE_PER_ROW
from ..._baselines.step.late_entry import curve_start, turnbull_trusted_from
from ..._core.covariance import flat_direction, inverse_root
from ..._core.inference import ChiSquaredTest
from ..._core.intervals import CurveIntervals, NudgedIntervals
from ..._core.result import Result
from ..._core.sample import Sample
from ..._core.solvers.newton import Solution, maximize
from ..._typing import Array
from .life_table import LifeTable
from .likelihood import GroupedCurves, GroupedForm, GroupedLikelihood, Nodes
from .split_plot import FTest, SplitPlot, WorkingModel, f_test


@dataclass(frozen=True)
class GroupedResult(Result):
    """`effects` are the units' posterior means, and `root` belongs to all parameters."""

    curves: GroupedCurves
    effects: Array
    root: Array
    curve_root: Array
    split_plot: SplitPlot
    tests: dict[str, FTest]
    start: float

    has_unit_effects = True

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        curves_at = partial(GroupedCurves, self.curves.form)
        intervals = NudgedIntervals.of(curves_at, self.curves.params, self.curve_root, sample)
        return self.root[: len(self.coef)], intervals


@dataclass(frozen=True)
class GroupedRecipe:
    link: str
    edges: Array
    varying: Array
    least_squares: bool

    def __call__(self, sample: Sample) -> GroupedResult:
        table, d = LifeTable.of(sample, self.edges), sample.X.shape[1]
        model = GroupedModel(table, self._form(table), sample.cluster is not None)
        runaway = np.zeros(d)
        if self.least_squares:
            working = model.observed_responses()
            variance = working.unit_variance(model.unit_df)[0]
            estimate, information, _ = working.solve(variance)
            params = np.append(estimate + model.centre[:-1], np.sqrt(variance))
            root, converged, n_iter = block_diag(inverse_root(information, 0.0), 0.0), True, 1
        else:
            fit = model.maximize()
            if model.steady_deviations(fit):
                fit = model.maximize()
            runaway = flat_direction(model.root(fit)[:d], sample.X)
            runaway = runaway if fit.converged or runaway.any() else fit.params[:d]
            if runaway.any():
                model.prior[:d] = COEF_PRIOR_SD**-2
                fit = model.maximize()
            params, root, converged, n_iter = fit.params, model.root(fit), fit.converged, fit.n_iter
        nodes, effects = model.posterior(params)
        split_plot, tests, curve_root = model.tests(params, effects, self.least_squares)
        if (
            sample.cluster is None
            and not self.least_squares
            and table.spans.nnz > len(table.deaths)
        ):
            curve_root = root[:-1, :-1]  # the linear model would take each death's cell as known
        start, caveat = curve_start(sample, turnbull_trusted_from(sample))
        if model.unit_df <= 0:
            untested = (
                "No treatment has two units, so treatments cannot be told from units or tested."
            )
            caveat = f"{untested} {caveat}".strip()
        common = model.likelihood(params, nodes).value, converged, n_iter, runaway, caveat
        curves, curve_root = (
            GroupedCurves(model.likelihood.form, params),
            block_diag(curve_root, np.linalg.norm(root[-1])),
        )
        return GroupedResult(
            params[:d], curves, *common, effects, root, curve_root, split_plot, tests, start
        )

    def _form(self, table: LifeTable) -> GroupedForm:
        """Deviations average to zero over the deaths, so that `coef` is the typical effect."""
        widths = np.diff(self.edges)
        deaths, at_risk = table.binomial_counts(widths[table.interval])
        rate = deaths.sum() / ((at_risk - deaths / 2) @ widths[table.interval])
        contrasts = null_space(np.bincount(table.interval, deaths, len(widths))[None])
        return GroupedForm(self.link, self.edges, self.varying, contrasts, rate, SOFTNESS[1])


_NODES = 15
_MAX_ADAPTATIONS = 60
# These only keep intervals without deaths or survivors finite.
_INTERVAL_PRIOR_SD = 1e3
_DEVIATION_PRIOR_SD = 30.0
_STEADYING_PRIOR_SD = 0.5
# The cut of the additive link is sharpened in steps. Quadrature cannot follow the last two.
SOFTNESS = (0.1, 0.01, 1e-3, 1e-4)
_MOST_INTERACTIONS = 1000
_SMALLEST_MEAN_CELL = 3


class GroupedModel:
    def __init__(self, table: LifeTable, form: GroupedForm, has_units: bool) -> None:
        self.table, self.likelihood = table, GroupedLikelihood(table, form)
        (d, _), k, size = form.varying.shape, len(form.widths), self.likelihood.design.shape[1] + 1
        self._intervals = slice(size - k - 1, size - 1)
        self.centre, self.prior = np.zeros((2, size))
        self.centre[self._intervals] = form.predictor(
            np.minimum(form.rate * form.widths, 5), form.widths
        )
        self.prior[d:-1], self.prior[self._intervals] = (
            _DEVIATION_PRIOR_SD**-2,
            _INTERVAL_PRIOR_SD**-2,
        )
        self.between, self.unit_df = np.zeros((d, 0)), np.inf
        if has_units:
            X = table.X[table.pattern]
            within = X - X[np.searchsorted(table.unit, table.unit)]
            values, vectors = np.linalg.eigh(within.T @ within / len(X))
            self.between = vectors[:, values < 1e-12]
            self.unit_df = float(len(np.unique(table.unit)) - 1 - self.between.shape[1])

    def maximize(self) -> Solution:
        form, params, has_units = self.likelihood.form, self.centre, 0 < self.unit_df < np.inf
        for softness in SOFTNESS[: 2 if has_units else 4] if form.link == "log" else [0.0]:
            self.likelihood.form = replace(form, softness=softness)
            fit = self._climb(params, self.likelihood.without_units(), len(params) - 1)
            params = fit.params
        if not has_units:
            return fit
        plain, n_iter, params = fit, fit.n_iter, np.append(params[:-1], 0.4)
        mean, sd = np.zeros(self.table.n_units), np.ones(self.table.n_units)
        for _ in range(_MAX_ADAPTATIONS):
            nodes, mean, sd = self.likelihood.adapt(params, mean, sd, _NODES)
            fit = self._climb(params, nodes, len(params))
            move, params, n_iter = fit.params - params, fit.params, n_iter + fit.n_iter
            if abs(move @ fit.at.hessian @ move) < 0.1:  # well within a standard error
                break
        else:
            fit = fit._replace(converged=False)
        if fit.at.value < plain.at.value + 1e-7:
            return plain._replace(n_iter=n_iter)
        return fit._replace(params=np.append(params[:-1], abs(params[-1])), n_iter=n_iter)

    def steady_deviations(self, fit: Solution) -> bool:
        """Tighten the prior on the time-varying effects if some interval leaves one open."""
        deviations = slice(len(self.between), self._intervals.start)
        is_open = (np.linalg.norm(self.root(fit)[deviations], axis=1) > 2).any()
        if is_open:
            self.prior[deviations] = _STEADYING_PRIOR_SD**-2
        return bool(is_open)

    def _climb(self, start: Array, nodes: Nodes, n_free: int) -> Solution:
        free, prior = np.arange(n_free), np.diag(self.prior)
        return maximize(
            lambda params: self.likelihood(params, nodes).with_normal_prior(
                params - self.centre, prior
            ),
            start,
            free,
            free[:0],
            TOLERANCE_PER_ROW * (self.table.deaths.sum() + self.table.survivors.max()),
        )

    def root(self, fit: Solution) -> Array:
        """The Hessian leaves an interval without deaths open. Its hazard is not far from zero."""
        floor = np.full(len(self.prior), 1e-12)
        floor[self._intervals] += np.abs(np.diag(fit.at.hessian))[self._intervals] < 0.01
        floor[-1] = 1e-12 if fit.params[-1] else 1e30
        return inverse_root(-fit.at.hessian, floor)

    def posterior(self, params: Array) -> tuple[Nodes, Array]:
        """Nodes that suit these parameters, and the units' effects."""
        zeros = np.zeros(self.table.n_units)
        if params[-1] == 0:
            return self.likelihood.without_units(), zeros
        nodes, mean, _ = self.likelihood.adapt(params, zeros, zeros + 1, _NODES)
        return nodes, params[-1] * mean

    def observed_responses(self, design: Any = None) -> WorkingModel:
        """The link of each cell's share of survivors, with the variance of its treatment's mean."""
        table, form, width = (
            self.table,
            replace(self.likelihood.form, softness=0.0),
            self.likelihood.width,
        )
        deaths, at_risk = table.binomial_counts(width)
        if at_risk.mean() < _SMALLEST_MEAN_CELL:
            raise ValueError(
                "Least squares needs several subjects with the same features in each unit. "
                "Use method='likelihood'."
            )

        def predictor(deaths: Array, at_risk: Array) -> Array:
            return form.predictor(-np.log1p(-(deaths + 0.5) / (at_risk + 1)), width)

        same = table.pattern * len(form.widths) + table.interval
        pooled = predictor(*(np.bincount(same, counts)[same] for counts in (deaths, at_risk)))
        weight, score = self._tangent(form, pooled, deaths, at_risk)
        centre = self.likelihood.design @ self.centre[:-1]
        if np.minimum(deaths, at_risk - deaths).min() >= 1:
            return self._working(design, weight, weight * (predictor(deaths, at_risk) - centre))
        # A share of 0 or 1 has no link, and any stand-in for it shrinks the effects. The link's
        # tangent at the treatment's mean does not.
        return self._working(design, weight, weight * (pooled - centre) + score)

    def _tangent(
        self, form: GroupedForm, eta: Array, deaths: Array, at_risk: Array
    ) -> tuple[Array, Array]:
        """Each cell's information about its predictor, and the slope of its log-likelihood."""
        hazard, slope, _ = form.hazard(eta, self.likelihood.width)
        odds = 1 / np.expm1(np.minimum(hazard, 300.0))
        return at_risk * slope**2 * odds, slope * (deaths * (1 + odds) - at_risk)

    def _linearised(self, params: Array, effects: Array, design: Any = None) -> WorkingModel:
        form, effect = self.likelihood.form, effects[self.table.unit]
        eta = self.likelihood.design @ params[:-1] + effect
        counts = self.table.binomial_counts(form.hazard(eta, self.likelihood.width)[0])
        weight, score = self._tangent(form, eta, *counts)
        return self._working(design, weight, weight * effect + score)

    def _working(self, design: Any, weight: Array, weighted: Array) -> WorkingModel:
        design = self.likelihood.design if design is None else design
        prior = np.pad(self.prior[:-1], (design.shape[1] - len(self.prior) + 1, 0)) + 1e-9
        return WorkingModel(design, self.likelihood.by_unit, weight, weighted, prior)

    def tests(
        self, params: Array, effects: Array, observed: bool
    ) -> tuple[SplitPlot, dict[str, FTest], Array]:
        """What the coefficients are tested with, the table of tests, and the curves' root."""
        form, d = self.likelihood.form, len(self.between)
        linear = self.observed_responses if observed else partial(self._linearised, params, effects)
        working = linear()
        variance, scatter = working.unit_variance(self.unit_df)
        _, information, explained = working.solve(variance)
        root = inverse_root(information, 0.0)
        covariance, between = root @ root.T, self.between
        own = covariance[:d, :d]
        # As in a plain split-plot analysis, units that agree closely make the test sharper.
        own = own - (1 - scatter) * between @ np.linalg.solve(
            between.T @ np.linalg.solve(own, between), between.T
        )
        split_plot, tests = SplitPlot(own, between, self.unit_df), {}
        if d:
            tests["treatment"] = split_plot.test(np.eye(d), params[:d])
        if len(form.widths) > 1:
            steps = np.diff(np.eye(len(root))[self._intervals], axis=0)
            test = ChiSquaredTest.of_normal(
                steps @ (params - self.centre)[:-1], steps @ covariance @ steps.T
            )
            tests["interval"] = f_test(test, np.inf)
        deviations, size = slice(d, self._intervals.start), d * form.contrasts.shape[1]
        if form.varying.size and size:
            test = ChiSquaredTest.of_normal(params[deviations], covariance[deviations, deviations])
            tests["interaction"] = f_test(test, np.inf)
        elif 0 < size <= _MOST_INTERACTIONS:  # a score test, since the fit has no such terms
            wider = linear(replace(form, varying=np.eye(d)).design(self.table))
            tests["interaction"] = f_test(
                ChiSquaredTest.of(wider.solve(variance)[2] - explained, size), np.inf
            )
        floor = np.diag(information) < 0.01
        widen = t.ppf(0.975, max(self.unit_df, 1)) / norm.ppf(0.975)
        return split_plot, tests, widen * inverse_root(information, 1.0 * floor)
