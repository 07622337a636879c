"""The binomial likelihood of a life table, with a normal effect for each main unit.

A cell gathers the hazard link(interval + coef'x + deviation'x + sd·u), where u is its unit's
standard normal effect. The parameters are (coef, deviations, intervals, sd).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp, roots_hermitenorm

from ..._baselines.piecewise.pieces import Pieces
from ..._core.curves import row_slices
from ..._core.loss import log1mexp
from ..._core.sample import enumerate_copies
from ..._core.solvers.newton import Evaluation
from ..._typing import Array
from .life_table import LifeTable


@dataclass(frozen=True)
class GroupedForm:
    """`varying` (features, v) picks the features whose effects change with the interval.

    Their deviations are combinations of the columns of `contrasts` (intervals, intervals - 1).
    Under the "log" link the predictor is a hazard in units of `rate`, and its cut at zero is
    rounded off over the width `softness`.
    """

    link: str
    edges: Array
    varying: Array
    contrasts: Array
    rate: float
    softness: float = 0.0

    @property
    def widths(self) -> Array:
        return np.diff(self.edges)

    def design(self, table: LifeTable) -> sparse.csr_array:
        """A row per cell, and a column per parameter but the last."""
        X = table.X[table.pattern]
        varying = (X @ self.varying)[:, :, None] * self.contrasts[table.interval][:, None]
        intervals = sparse.eye_array(len(self.widths), format="csr")[table.interval]
        return sparse.hstack(
            [sparse.csr_array(np.hstack([X, varying.reshape(len(X), -1)])), intervals], format="csr"
        )

    def effects(self, params: Array) -> Array:
        """The coefficients in each interval, of shape (features, intervals)."""
        d, v = self.varying.shape
        deviations = params[d : -len(self.widths) - 1].reshape(v, self.contrasts.shape[1])
        return params[:d, None] + self.varying @ deviations @ self.contrasts.T

    def hazard(self, eta: Array, width: Array) -> tuple[Array, Array, Array]:
        """The hazard gathered in an interval, and its first two derivatives."""
        if self.link == "cloglog":
            hazard = np.exp(np.clip(eta, -150, 150))
            return hazard, hazard, hazard
        scale, softness = (width * self.rate, self.softness) if self.link == "log" else (1.0, 1.0)
        if softness == 0:
            return scale * np.maximum(eta, 0.0), scale * (eta > 0), 0 * eta
        sharp = np.maximum(eta / softness, -200.0)
        slope = expit(sharp)
        return (
            scale * softness * np.logaddexp(0.0, sharp),
            scale * slope,
            scale * slope * (1 - slope) / softness,
        )

    def predictor(self, hazard: Array, width: Array) -> Array:
        """The inverse of `hazard`."""
        if self.link == "log":
            return hazard / (width * self.rate)
        return np.log(hazard if self.link == "cloglog" else np.expm1(hazard))

    def normal_rule(self, n_nodes: int) -> tuple[Array, Array]:
        """Nodes and log weights. Gauss's rule needs smoothness, so the cut gets an even one."""
        if self.link == "log":
            nodes = np.linspace(-6, 6, 3 * n_nodes)
            return nodes, -(nodes**2) / 2 - logsumexp(-(nodes**2) / 2)
        nodes, weights = roots_hermitenorm(n_nodes)
        return nodes, np.log(weights / weights.sum())


class Nodes(NamedTuple):
    """Each unit's quadrature nodes for u, and their log weights; both (units, nodes)."""

    u: Array
    log_weight: Array


class GroupedLikelihood:
    def __init__(self, table: LifeTable, form: GroupedForm) -> None:
        self.table, self.form, self.design = table, form, form.design(table)
        self.width = form.widths[table.interval]
        self.by_unit = sparse.eye_array(table.n_units, format="csc")[:, table.unit].tocsr()
        self._death_unit = table.unit[table.spans.indices[table.spans.indptr[:-1]]]
        self._deaths_by_unit = sparse.eye_array(table.n_units, format="csc")[:, self._death_unit]

    def without_units(self) -> Nodes:
        return Nodes(*np.zeros((2, self.table.n_units, 1)))

    def adapt(
        self, params: Array, mean: Array, sd: Array, n_nodes: int
    ) -> tuple[Nodes, Array, Array]:
        """Move each unit's nodes until they sit on its posterior; also its mean and sd."""
        standard, log_weight = self.form.normal_rule(n_nodes)
        for _ in range(40):
            u = mean[:, None] + sd[:, None] * standard
            nodes = Nodes(u, log_weight + np.log(sd)[:, None] + (standard**2 - u**2) / 2)
            share = self._posterior(params, nodes)[1]
            last_mean, last_sd, mean = mean, sd, (share * u).sum(axis=1)
            sd = np.maximum(np.sqrt((share * (u - mean[:, None]) ** 2).sum(axis=1)), last_sd / 2)
            # A mean at the rim of the nodes is still on its way, and must not shrink them.
            sd = np.where(np.abs(mean - last_mean) > 3 * last_sd, last_sd, sd)
            if np.maximum(np.abs(mean - last_mean), np.abs(sd - last_sd)).max() < 0.1 * sd.min():
                break
        return nodes, mean, sd

    def __call__(self, params: Array, nodes: Nodes) -> Evaluation:
        """Louis's identity: the nodes' mean Hessian, plus the covariance of their gradients."""
        table, design, spans = self.table, self.design, self.table.spans
        value, share, (_, slope, bend), within = self._posterior(params, nodes)
        odds = 1 / np.expm1(np.minimum(within, 300.0))
        pull = spans.T @ (table.deaths[:, None] * odds) - table.survivors[:, None]
        u, posterior = nodes.u[table.unit], share[table.unit]
        own, joint = (
            pull * bend * posterior,
            table.deaths[:, None] * odds * (1 + odds) * share[self._death_unit],
        )
        # The Hessian in the cells' predictors, weighted with 1, u and u².
        curvature = [sparse.diags_array((own * u**power).sum(axis=1)) for power in range(3)]
        death, first, second, parts = self._pairs
        pairs, u = joint[death] * parts[:, None] * slope[first] * slope[second], u[first]
        for power in range(3):
            entries = (pairs * u**power).sum(axis=1), (first, second)
            curvature[power] = curvature[power] - sparse.csr_array(entries, curvature[0].shape)
        cross = design.T @ curvature[1].sum(axis=1)
        hessian = np.block(
            [
                [(design.T @ (curvature[0] @ design)).toarray(), cross[:, None]],
                [cross, curvature[2].sum()],
            ]
        )
        by_cell = pull * slope
        scores = (self._unit_columns @ by_cell).reshape(table.n_units, design.shape[1], -1)
        scores = np.concatenate([scores, ((self.by_unit @ by_cell) * nodes.u)[:, None]], axis=1)
        means = np.einsum("jpq,jq->jp", scores, share)
        scores = (
            ((scores - means[..., None]) * np.sqrt(share)[:, None])
            .transpose(1, 0, 2)
            .reshape(len(params), -1)
        )
        return Evaluation(value, means.sum(axis=0), hessian + scores @ scores.T)

    @cached_property
    def _pairs(self) -> tuple[Array, ...]:
        """Every two cells that one group of deaths spans, and the product of its shares of them."""
        spans, lengths = self.table.spans, np.diff(self.table.spans.indptr)
        death, number = enumerate_copies(lengths**2)
        one, other = (spans.indptr[death] + step for step in np.divmod(number, lengths[death]))
        return death, spans.indices[one], spans.indices[other], spans.data[one] * spans.data[other]

    @cached_property
    def _unit_columns(self) -> sparse.csr_array:
        """The design, transposed, with a set of rows for each unit."""
        entries, (n_cells, size) = self.design.tocoo(), self.design.shape
        places = self.table.unit[entries.row] * size + entries.col, entries.row
        return sparse.csr_array((entries.data, places), (self.table.n_units * size, n_cells))

    def _posterior(
        self, params: Array, nodes: Nodes
    ) -> tuple[float, Array, tuple[Array, ...], Array]:
        table = self.table
        eta = (self.design @ params[:-1])[:, None] + params[-1] * nodes.u[table.unit]
        hazards = self.form.hazard(eta, self.width[:, None])
        within = table.spans @ hazards[0]
        logs = nodes.log_weight - self.by_unit @ (table.survivors[:, None] * hazards[0])
        logs += self._deaths_by_unit @ (table.deaths[:, None] * log1mexp(within))
        totals = logsumexp(logs, axis=1, keepdims=True)
        return float(totals.sum() - table.log_instants), np.exp(logs - totals), hazards, within


@dataclass(frozen=True)
class GroupedCurves:
    """See `Curves`. They are a new unit's. The hazard is constant within an interval."""

    form: GroupedForm
    params: Array

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        return self._average(X, times)[0]

    def log_hazard(self, X: Array, times: Array) -> Array:
        return self._average(X, times)[1]

    def smoothed(self) -> Self:
        return self

    def given(self, X: Array, times: Array, effect: Array) -> tuple[Array, Array]:
        """The cumulative hazard and the hazard of units with these effects, one per row."""
        form, k = replace(self.form, softness=0.0), len(self.form.widths)
        eta = X @ form.effects(self.params) + self.params[-k - 1 : -1] + effect[:, None]
        rates = form.hazard(eta, form.widths)[0] / form.widths
        pieces, elapsed = (
            Pieces(form.edges[1:-1] - form.edges[0]),
            np.maximum(times - form.edges[0], 0.0),
        )
        return pieces.cumulative(rates, elapsed), np.take_along_axis(
            rates, pieces.index(elapsed), axis=1
        )

    def _average(self, X: Array, times: Array) -> Array:
        nodes, log_weight = self.form.normal_rule(40) if self.params[-1] else np.zeros((2, 1))
        result, times = (
            np.empty((2, len(X), times.shape[1])),
            np.broadcast_to(times, (len(X), times.shape[1])),
        )
        for rows in row_slices(
            len(X), len(nodes) * max(times.shape[1], len(self.form.widths)), 2**19
        ):
            given = self.given(
                np.tile(X[rows], (len(nodes), 1)),
                np.tile(times[rows], (len(nodes), 1)),
                np.repeat(self.params[-1] * nodes, len(X[rows])),
            )
            gathered, rate = (each.reshape(len(nodes), *times[rows].shape) for each in given)
            least = gathered.min(axis=0)
            weight = np.exp(log_weight)[:, None, None] * np.exp(least - gathered)
            result[0, rows] = least - np.log(weight.sum(axis=0) / np.exp(log_weight).sum())
            with np.errstate(divide="ignore"):
                result[1, rows] = np.log((weight * rate).sum(axis=0) / weight.sum(axis=0))
        return result
