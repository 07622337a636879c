"""The chance that a sampling design measures a non-case, and the variance that it adds."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array
from ..solvers.chain import covering_sums
from ..target import Sample


@dataclass(frozen=True)
class CaseCohort:
    """The measured non-cases are a simple random sample of all non-cases."""

    def inclusion(self, cohort: Sample, measured: Array) -> Array:
        weight = cohort.weight * ~cohort.event
        return np.where(cohort.event, 1.0, (weight @ measured) / (weight.sum() or 1.0))

    def dependence(self, cohort: Sample, measured: Array, terms: Array) -> Array:
        """What the sample's fixed size takes off the variance of independent draws.

        `terms` holds (1 - chance) / chance² times the influence, for each measured row.
        """
        weight, chance = (
            (cohort.weight * ~cohort.event)[measured],
            self.inclusion(cohort, measured).min(),
        )
        total = weight @ terms
        return np.outer(total, total) * chance**2 / max(weight.sum() * (1 - chance), 1e-300)


@dataclass(frozen=True)
class NestedCaseControl:
    """For each case, `n_controls` of the others at risk are drawn (Samuelsen's weights)."""

    n_controls: int

    def inclusion(self, cohort: Sample, measured: Array) -> Array:
        cases, share, entries, exits = self._draws(cohort)
        missed = np.append(0.0, np.cumsum(cases * np.log1p(-np.minimum(share, 1 - 1e-12))))
        return np.where(cohort.event, 1.0, -np.expm1(missed[exits] - missed[entries]))

    def dependence(self, cohort: Sample, measured: Array, terms: Array) -> Array:
        """Two rows at risk together compete for the same few places; see `CaseCohort`."""
        cases, share, entries, exits = self._draws(cohort)
        totals = np.zeros((len(cases) + 1, terms.shape[1]))
        np.add.at(totals, entries[measured], cohort.weight[measured, None] * terms)
        np.subtract.at(totals, exits[measured], cohort.weight[measured, None] * terms)
        totals = np.cumsum(totals, axis=0)[:-1]
        rivalry = cases * share**2 / self.n_controls / np.maximum(1 - share, 1e-12) * (share < 1)
        return (totals.T * rivalry) @ totals

    def _draws(self, cohort: Sample) -> tuple[Array, Array, Array, Array]:
        """Per event time the cases and the share drawn, and per row its first and last draw."""
        times, index = np.unique(cohort.right[cohort.event], return_inverse=True)
        entries, exits = (np.searchsorted(times, t, "right") for t in (cohort.entry, cohort.left))
        at_risk = covering_sums(entries, exits, cohort.weight, len(times))
        share = self.n_controls / np.maximum(at_risk - 1, self.n_controls)
        return np.bincount(index, cohort.weight[cohort.event]), share, entries, exits


Design = CaseCohort | NestedCaseControl
