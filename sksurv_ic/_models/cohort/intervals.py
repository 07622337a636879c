"""The sampling error of the curves of cause-specific Cox models.

The exact covariance is known for the coefficients and for each cause's mean log jump over a few
stretches of time, with all other parameters moving along. Within a stretch, the jumps vary on
their own like Poisson counts.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.covariance import triangular_root
from ..._core.curves import Conditional
from ..._core.intervals import NUDGE, CurveIntervals, wilson_bounds
from ..._typing import Array
from .covariate_sums import cell_terms
from .curves import CohortCurves


@dataclass(frozen=True)
class IncidenceIntervals(CurveIntervals):
    """`events` and `stretch` have the shape of the jumps; `stretch` numbers them from 0."""

    fitted: CohortCurves
    nudged: list[CohortCurves]
    events: Array
    stretch: Array

    def deviations(self, curves: Conditional, X: Array, times: Array) -> Array:
        return np.array([-self._of_row(row, times).sum(axis=0) for row in X])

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
        broad = [(c.incidence(row[None], times[None])[0] - estimate) / NUDGE for c in self.nudged]
        slopes = self._slopes(row, times).reshape(estimate.size, -1)
        events, stretch = self.events.ravel(), self.stretch.ravel()
        member = np.eye(stretch.max() + 1)[stretch]
        slopes -= (slopes @ member / (events @ member))[:, stretch] * events
        local = triangular_root((slopes / np.sqrt(np.where(events > 0, events, np.inf))).T).T
        return np.dstack([np.stack(broad, axis=-1), local.reshape(*estimate.shape, -1)])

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
