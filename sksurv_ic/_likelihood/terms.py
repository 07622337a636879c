"""Turn the rows of a sample into the terms of the likelihood.

A *term* is the log probability of an event in one interval (left, right] under one row of features.
In the simplest case each row is one term, and

    log-likelihood = sum over terms of weight * log[S(left | x) - S(right | x)].

Everything else is expressed through further terms of that same form, so that a baseline or an
effect never needs to know how a row was observed:

- A truncated row is divided by its chance of being observed, which is a term of negative weight.
- A row that is censored at an unknown time has a term for each possible time, and these share its
  weight.
- With a latent variable, a term's probability is a weighted sum over *nodes*, each of which is an
  ordinary term (see `latent.mixture`). Without one, each term is its own single node.
- With changing features or a frailty, some terms are summed first (see `signed_terms` and `sums`).

The nodes are evaluated in *blocks* that have one kind of censoring, so the formulas need no masks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from .._data.sample import Sample
from .._typing import Array
from .latent.imperfect_tests import ImperfectTests
from .latent.mixture import Latent
from .latent.origins import OriginQuadrature
from .signed_terms import signed_terms
from .sums import Sums

# The work arrays of this many terms stay in the processor's cache.
BLOCK_SIZE = 8192

# The kinds of censoring. An "exact" term may also be an interval so narrow that the density is flat
# in it.
type Censoring = Literal["right", "left", "interval", "exact"]


def spread_over_last_visits(sample: Sample) -> Sample:
    """Return the sample with a row for each of the `last_visits`, weighted by its chance."""
    if sample.last_visits is None:
        return sample
    times = sample.last_visits[:, 0]
    chances = np.where(sample.event[:, None], 0.0, sample.last_visits[:, 1])
    rows, visits = np.nonzero(chances)
    plain = replace(sample, last_visits=None)
    spread = replace(
        plain.take(rows),
        left=times[rows, visits],
        weight=sample.weight[rows] * chances[rows, visits],
    )
    return Sample.joined([plain.take(~chances.any(axis=1)), spread])


def likelihood_terms(sample: Sample) -> Sample:
    """Return a term for each row, followed by one more for each truncated row.

    The further term is the chance that the row was observed at all, which is that of an event in
    (entry, cutoff]. It has minus the row's weight. A term's `row` is its row's place in `sample`.
    """
    rows = spread_over_last_visits(replace(sample, row=np.arange(len(sample))))
    truncated = np.flatnonzero((rows.entry > 0) | (rows.cutoffs < np.inf))
    if not truncated.size:
        return rows

    terms = rows.take(np.append(np.arange(len(rows)), truncated))
    added = slice(len(rows), None)
    cutoff = rows.cutoffs[truncated]
    if terms.windows is not None:
        # The last two columns are the event's interval on the calendar's clock.
        terms.windows[added, 2] = 0.0
        terms.windows[added, 3] += cutoff - terms.right[added]
    terms.left[added] = rows.entry[truncated]
    terms.right[added] = cutoff
    terms.weight[added] *= -1
    return terms.with_certain_intervals(added)


@dataclass(frozen=True)
class Block:
    """Up to `BLOCK_SIZE` terms that have the same kind of censoring.

    Attributes
    ----------
    kind : {"right", "left", "interval", "exact"}
        The kind of censoring.
    index : ndarray of shape (terms,)
        The terms' positions in `Terms.nodes`.
    X : ndarray of shape (features, terms)
        The features, with a column for each term.
    weight : ndarray of shape (terms,)
        The terms' weights.
    left, right : ndarray of shape (terms,)
        The ends of the intervals.
    """

    kind: Censoring
    index: Array
    X: Array
    weight: Array
    left: Array
    right: Array

    @cached_property
    def log_ends(self) -> Array:
        """The logs of the times at which the curve is needed, of shape (1 or 2, terms)."""
        if self.kind == "exact":
            return np.log([self.left + (self.right - self.left) / 2])
        if self.kind == "right":
            return np.log([self.left])
        if self.kind == "left":
            return np.log([self.right])
        return np.log([self.left, self.right])

    @cached_property
    def log_width(self) -> Array:
        """What turns an "exact" term's log density into a narrow interval's log probability.

        It is 0 where the two ends are equal, since such a term stays a density.
        """
        return np.log(np.where(self.right > self.left, self.right - self.left, 1.0))


class Terms:
    """The terms of a sample's likelihood, which stay the same while the parameters change.

    Parameters
    ----------
    sample : Sample
        The rows.
    left_apart : bool, default=True
        Whether left-censored terms get blocks of their own. Otherwise they are intervals from 0.
    quadrature : callable, default=None
        Makes the `Latent` of terms with unknown origins, in place of the default one.

    Attributes
    ----------
    row : ndarray of shape (terms,)
        The row of `sample` that each term belongs to.
    weight : ndarray of shape (terms,)
        The factor of each term's value in the log-likelihood, outside any of the `sums`.
    latent : Latent or None
        The latent variable that each term is averaged over, if there is one.
    nodes : Sample
        The ordinary terms that the model is evaluated on: the latent variable's nodes, or else the
        terms themselves.
    source : ndarray of shape (nodes,)
        The row of ``sample.features`` behind each node.
    sums : Sums or None
        The sums of terms that episodes or a frailty make necessary. They never come together with
        a `latent`.
    """

    def __init__(
        self,
        sample: Sample,
        left_apart: bool = True,
        quadrature: Callable[[Sample], Latent] | None = None,
    ) -> None:
        self.sample = sample
        self.left_apart = left_apart
        self.sums: Sums | None = None
        if sample.episodes or sample.frailty:
            terms, signs, source = signed_terms(sample, sample.pointlike)
            self.sums = Sums.where_needed(sample, terms.row, signs)
        else:
            terms = likelihood_terms(sample)
            source = terms.row
        self.row = terms.row
        self.weight = terms.weight

        self.latent = _latent_variable(terms, quadrature)
        self.nodes = terms if self.latent is None else self.latent.nodes
        self.source = source if self.latent is None else source[self.nodes.row]

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.nodes)

    @cached_property
    def is_only_node(self) -> Array:
        """A mask of the nodes whose term has no other node."""
        return np.bincount(self.nodes.row)[self.nodes.row] == 1

    @cached_property
    def blocks(self) -> list[Block]:
        """The nodes in blocks. Those that enter the `sums` come first."""
        nodes = self.nodes
        blocks = []
        for kind, mask in self._masks_by_kind():
            positions = np.flatnonzero(mask)
            for start in range(0, len(positions), BLOCK_SIZE):
                index = positions[start : start + BLOCK_SIZE]
                block = Block(
                    kind=kind,
                    index=index,
                    X=np.ascontiguousarray(nodes.X[index].T),
                    weight=nodes.weight[index],
                    left=nodes.left[index],
                    right=nodes.right[index],
                )
                blocks.append(block)
        return blocks

    def _masks_by_kind(self) -> list[tuple[Censoring, Array]]:
        """Return the masks of the nodes that may share a block, in the order of the blocks."""
        is_exact = self.nodes.pointlike
        has_event = self.nodes.event
        is_left_censored = has_event & (self.nodes.left == 0) & self.left_apart
        masks: list[tuple[Censoring, Array]] = []
        if self.sums is None:
            masks.append(("right", ~has_event))
        else:
            # Only the summed terms must stay in memory until the sums are known, so they go apart.
            masks.append(("right", ~has_event & self.sums.summed))
            masks.append(("right", ~has_event & ~self.sums.summed))
        masks.append(("left", is_left_censored))
        masks.append(("interval", has_event & ~is_left_censored & ~is_exact))
        masks.append(("exact", is_exact))
        return masks

    @cached_property
    def summands(self) -> list[tuple[Array, sparse.csr_array]]:
        """For each block that enters the `sums`: which sums it enters, and its part of the matrix.

        That part has a row for each of those sums, and a column for each of the block's terms.
        """
        assert self.sums is not None
        matrix = self.sums.matrix.tocsc()
        summands = []
        for block in self.blocks:
            if not self.sums.summed[block.index[0]]:
                break
            block_matrix = matrix[:, block.index].tocsr()
            sums_entered = np.flatnonzero(np.diff(block_matrix.indptr))
            summands.append((sums_entered, block_matrix[sums_entered]))
        return summands

    def by_row(self, values: Array) -> Array:
        """Return each row's log-likelihood, without its weight, given the nodes' `values`.

        What the row adds through the `sums` is not included.
        """
        if self.latent is not None:
            values, _ = self.latent.combine(values)
        if self.sample.last_visits is None:
            factors = np.sign(self.weight)
        else:
            factors = self.weight / self.sample.weight[self.row]
        return np.bincount(self.row, factors * values, len(self.sample))


def _latent_variable(terms: Sample, quadrature: Callable[[Sample], Latent] | None) -> Latent | None:
    """Return the latent variable that these terms must be averaged over, if there is one.

    This is the one place that decides it, from how the rows were observed.
    """
    if terms.tests is not None:
        return ImperfectTests.of(terms)
    if terms.windows is not None:
        return OriginQuadrature.of(terms) if quadrature is None else quadrature(terms)
    return None
