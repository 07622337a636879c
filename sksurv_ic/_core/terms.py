"""The terms of the likelihood: each is an interval of time under one row of X, with a weight."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from .._typing import Array
from .origins import OriginQuadrature
from .sample import Sample
from .sums import Sums, signed_terms

# The work arrays of this many terms stay in the processor's cache.
BLOCK_SIZE = 8192


def likelihood_terms(sample: Sample) -> Sample:
    """The rows and then, with a negative weight, the chance that each truncated row was observed.

    That is the chance of an event in (entry, cutoff]. A term's `row` is its place in the sample.
    """
    n, truncated = len(sample), np.flatnonzero((sample.entry > 0) | (sample.cutoffs < np.inf))
    terms = replace(sample, row=np.arange(n))
    if truncated.size:
        terms = terms.take(np.append(terms.row, truncated))
        entry, cutoff = sample.entry[truncated], sample.cutoffs[truncated]
        if terms.windows is not None:
            terms.windows[n:, 2] = 0.0
            terms.windows[n:, 3] += cutoff - terms.right[n:]
        terms.left[n:], terms.right[n:] = entry, cutoff
        terms.weight[n:] *= -1
    return terms


@dataclass(frozen=True)
class Block:
    """Terms with one kind of censoring: "right", "left", "interval" or "exact".

    `X` has a column per term, and `index` is their place among all terms.
    """

    kind: str
    index: Array
    X: Array
    weight: Array
    left: Array
    right: Array

    @cached_property
    def log_ends(self) -> Array:
        """Of the ends that are positive and finite; for "exact" terms, of their middles."""
        if self.kind == "exact":
            return np.log([self.left + (self.right - self.left) / 2])
        return np.log([self.left] * (self.kind != "left") + [self.right] * (self.kind != "right"))

    @cached_property
    def log_width(self) -> Array:
        """What turns an "exact" term's log density into a narrow interval's log probability."""
        return np.log(np.where(self.right > self.left, self.right - self.left, 1.0))


class Terms:
    """A sample's terms. With unknown `origins`, each is a sum over `nodes`; else it is its own.

    Without `left_apart`, left-censored terms are intervals from 0. Under episodes or a frailty,
    the likelihood also has a function of some `sums` of the terms.
    """

    def __init__(self, sample: Sample, left_apart: bool = True, quadrature: Any = None) -> None:
        self.sums = None
        if sample.episodes or sample.frailty:
            terms, signs, source = signed_terms(sample, sample.pointlike)
            self.sums = Sums.where_needed(sample, terms.row, signs)
        else:
            source = (terms := likelihood_terms(sample)).row
        self.sample, self.row, self.weight = sample, terms.row, terms.weight
        self.left_apart = left_apart
        self.origins = None if terms.windows is None else (quadrature or OriginQuadrature.of)(terms)
        self.nodes = self.origins.nodes if self.origins else terms
        # The row of the sample's `features` behind each node.
        self.source = source[self.nodes.row] if self.origins else source

    @property
    def size(self) -> int:
        return len(self.nodes)

    @cached_property
    def blocks(self) -> list[Block]:
        nodes, blocks = self.nodes, []
        exact, event = nodes.pointlike, nodes.event
        left = event & (nodes.left == 0) & self.left_apart
        kinds = {"right": ~event, "left": left, "interval": event & ~left & ~exact, "exact": exact}
        masks = list(kinds.items())
        if self.sums:  # apart, since only these must be kept until the sums are known
            masks[:1] = [("right", ~event & own) for own in (self.sums.summed, ~self.sums.summed)]
        for kind, mask in masks:
            chosen = np.flatnonzero(mask)
            for start in range(0, len(chosen), BLOCK_SIZE):
                i = chosen[start : start + BLOCK_SIZE]
                X = np.ascontiguousarray(nodes.X[i].T)
                blocks.append(Block(kind, i, X, nodes.weight[i], nodes.left[i], nodes.right[i]))
        return blocks

    @cached_property
    def summands(self) -> list[tuple[Array, Any]]:
        """For the first blocks: the sums that each enters, and its part of their matrix."""
        assert self.sums is not None
        matrix, summed, found = self.sums.matrix.tocsc(), self.sums.summed, []
        for block in takewhile(lambda block: summed[block.index[0]], self.blocks):
            part = matrix[:, block.index].tocsr()
            sums = np.flatnonzero(np.diff(part.indptr))
            found.append((sums, part[sums]))
        return found

    def by_row(self, values: Array) -> Array:
        """The rows' log-likelihoods from the nodes', without their weights."""
        values = self.origins.combine(values)[0] if self.origins else values
        return np.bincount(self.row, np.sign(self.weight) * values, len(self.sample))
