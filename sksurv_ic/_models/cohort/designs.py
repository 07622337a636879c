"""The chance that a sampling design measures a non-case, and the variance that it adds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from ..._core.sample import Sample, number_rows, split_by
from ..._core.solvers.chain import covering_sums
from ..._typing import Array

# A sample plainly misses its design if it is off by this many standard errors, and by this share
# of its size or of a feature's spread. The second spares a large study that lost a few samples.
_PLAIN_Z = 4.5
_PLAIN_SHARE = 0.15


@dataclass(frozen=True)
class Matching:
    """The matched columns, by the user's rows, and how far a control may be from its case."""

    values: Array
    calipers: Array

    def strata(self, cohort: Sample) -> list[Array]:
        """The rows of each group that agrees in the exactly matched columns."""
        number = number_rows(self.values[cohort.row][:, self.calipers == 0])[1]
        return split_by(number, np.arange(len(number)))


@dataclass(frozen=True)
class CaseCohort:
    """In each stratum, the measured non-cases are a simple random sample of all non-cases."""

    matching: Matching

    def inclusion(self, cohort: Sample, measured: Array) -> Array:
        weight, chance = cohort.weight * ~cohort.event, np.empty(len(measured))
        for rows in self.matching.strata(cohort):
            chance[rows] = (weight[rows] @ measured[rows]) / (weight[rows].sum() or 1.0)
        return np.where(cohort.event, 1.0, chance)

    def dependence(self, cohort: Sample, measured: Array, terms: Array) -> Array:
        """What the sample's fixed size takes off the variance of independent draws.

        `terms` holds (1 - chance) / chance² times the influence, and zeros if unmeasured.
        """
        weight, chance = cohort.weight * ~cohort.event * measured, self.inclusion(cohort, measured)
        result = np.zeros((terms.shape[1],) * 2)
        for rows in self.matching.strata(cohort):
            total, share = weight[rows] @ terms[rows], chance[rows].min()
            result += (
                np.outer(total, total) * share**2 / max(weight[rows].sum() * (1 - share), 1e-300)
            )
        return result


@dataclass(frozen=True)
class NestedCaseControl:
    """For each case, `n_controls` of its matches at risk are drawn (Samuelsen's weights)."""

    matching: Matching
    n_controls: int

    def inclusion(self, cohort: Sample, measured: Array) -> Array:
        log_missed = np.zeros(len(measured))
        for rows, cases, share, entries, exits in self._draws(cohort):
            missed = np.append(0.0, np.cumsum(cases * np.log1p(-np.minimum(share, 1 - 1e-12))))
            log_missed[rows] += missed[exits] - missed[entries]
        return np.where(cohort.event, 1.0, -np.expm1(log_missed))

    def dependence(self, cohort: Sample, measured: Array, terms: Array) -> Array:
        """Two rows at risk together compete for the same few places; see `CaseCohort`."""
        result = np.zeros((terms.shape[1],) * 2)
        for rows, cases, share, entries, exits in self._draws(cohort):
            own, totals = measured[rows], np.zeros((len(cases) + 1, terms.shape[1]))
            weighted = cohort.weight[rows[own], None] * terms[rows[own]]
            np.add.at(totals, entries[own], weighted)
            np.subtract.at(totals, exits[own], weighted)
            totals = np.cumsum(totals, axis=0)[:-1]
            rivalry = (
                cases * share**2 / self.n_controls / np.maximum(1 - share, 1e-12) * (share < 1)
            )
            result += (totals.T * rivalry) @ totals
        return result

    def _draws(self, cohort: Sample) -> Iterator[tuple[Array, ...]]:
        """For each pool: its rows, the cases and share drawn by time, and each row's span."""
        for rows, cases in self._pools(cohort):
            times, index = np.unique(cohort.right[cases], return_inverse=True)
            entries, exits = (
                np.searchsorted(times, t[rows], "right") for t in (cohort.entry, cohort.left)
            )
            at_risk = covering_sums(entries, exits, cohort.weight[rows], len(times))
            share = self.n_controls / np.maximum(at_risk - 1, self.n_controls)
            yield rows, np.bincount(index, cohort.weight[cases]), share, entries, exits

    def _pools(self, cohort: Sample) -> Iterator[tuple[Array, Array]]:
        """Rows, and the cases that they all match."""
        loose = self.matching.calipers > 0
        # A distance of just the caliper is a match, whatever its round-off.
        values = (
            self.matching.values[cohort.row][:, loose] / self.matching.calipers[loose] / (1 + 1e-9)
        )
        for rows in self.matching.strata(cohort):
            cases = rows[cohort.event[rows]]
            if not cases.size:
                continue
            if not loose.any():
                yield rows, cases
                continue
            rows = rows[np.argsort(values[rows, 0])]
            sorted_values, (first, alike) = values[rows], number_rows(values[cases])
            for number, centre in enumerate(values[cases[first]]):
                near = slice(*np.searchsorted(sorted_values[:, 0], centre[0] + np.array([-1, 1])))
                matches = (np.abs(sorted_values[near] - centre) <= 1).all(axis=1)
                yield rows[near][matches], cases[alike == number]


Design = CaseCohort | NestedCaseControl


def misfit(design: Design, cohort: Sample, measured: Array, known: dict[str, Array]) -> str:
    """How the measured non-cases plainly differ from what the design draws, if they do."""
    others = ~cohort.event
    chance, weight = design.inclusion(cohort, measured)[others], cohort.weight[others]
    expected, surplus = weight @ chance, weight * (measured[others] - chance)

    def is_plain(score: Array) -> bool:
        variance = (weight * score) ** 2 @ (chance * (1 - chance))
        if cohort.cluster is not None:  # whole clusters may have been drawn
            variance = max(
                variance, (np.bincount(cohort.cluster[others], surplus * score) ** 2).sum()
            )
        return abs(surplus @ score) > max(_PLAIN_Z * np.sqrt(variance), _PLAIN_SHARE * expected)

    for name, column in ({"their time": cohort.left} | known).items():
        ranks = rankdata(column[others])
        ranks = ranks - weight * chance @ ranks / expected
        spread = np.sqrt(weight * chance @ ranks**2 / expected)
        if spread > 1e-6 and is_plain(ranks / spread):
            return f"differ in {name} from those that it draws"
    if is_plain(np.ones(len(chance))):
        return f"number {weight @ measured[others]:.0f}, where it draws about {expected:.0f}"
    return ""
