"""Fit the grouped-time model, by its likelihood or by least squares."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag, null_space

from .._typing import Array
from ..inference.bands import CurveIntervals, NudgedIntervals
from ..inference.covariance import flat_direction, inverse_root
from ..inference.split_plot import FTest, SplitPlot
from ..likelihoods.grouped import GroupedCurves, GroupedForm
from ..target import Sample
from ..target.grid import LifeTable
from .grouped_model import SOFTNESS, GroupedModel
from .late_entry import curve_start, turnbull_trusted_from
from .result import Result
from .smooth import COEF_PRIOR_SD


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
