"""The terms of a multistate likelihood, arranged once for a given set of quadrature nodes.

A node's log integrand adds up ordinary censored terms of the transitions (see `routes`). Here those
terms are sorted into the blocks that the package's `Likelihood` evaluates.

The nodes are cut into *batches* of about `BLOCK_SIZE`, and no sum is split between two batches. The
likelihood works through one batch at a time, so its temporary arrays do not grow with the sample.

Each term has a *slot* in its batch, in which it is added up with others. The slots are the nodes,
followed by any changes of episode, each of which counts at all the subject's later nodes.

The two subclasses of `Terms` let a `Problem` hold these terms. They have only the attributes that
are listed for them, and only a `StateLikelihood` can add them up.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from ..._data.sample import Sample
from ..._likelihood.terms import BLOCK_SIZE, Block, Terms
from ..._typing import Array
from .episodes.history import History
from .routes import Nodes
from .states import States


class Batch(NamedTuple):
    """The nodes of some consecutive sums, each of which is a row's probability or its entry's.

    Attributes
    ----------
    log_weight : ndarray of shape (nodes,)
        The log of each node's weight.
    sum_of_node : ndarray of shape (nodes,)
        The position of each node's sum in this batch. It never decreases.
    first_node : ndarray of shape (sums,)
        The position of each sum's first node.
    row : ndarray of shape (sums,)
        The row of the sample to which each sum belongs.
    sign : ndarray of shape (sums,)
        It is 1 for the probability of the outcome, and -1 for that of entering, which divides it.
    history : History or None
        The changes of episode before each node, if the features change over time.
    """

    log_weight: Array
    sum_of_node: Array
    first_node: Array
    row: Array
    sign: Array
    history: History | None

    @classmethod
    def of(cls, nodes: Nodes, history: History | None = None) -> Self:
        """Return the batch of these nodes, which must be sorted by their sums."""
        sum_numbers, first_node, sum_of_node = np.unique(
            nodes.sum_number, return_index=True, return_inverse=True
        )
        sign = np.where(sum_numbers % 2 == 0, 1, -1)
        return cls(
            nodes.log_weight,
            sum_of_node,
            first_node,
            row=sum_numbers // 2,
            sign=sign,
            history=history,
        )

    @property
    def n_slots(self) -> int:
        """The number of nodes and changes of episode."""
        n_changes = 0 if self.history is None else len(self.history.changes)
        return len(self.log_weight) + n_changes

    def node_totals(self, by_slot: Array) -> Array:
        """Add up the slots that count at each node. Both are on the last axis of their arrays."""
        if self.history is None:
            return by_slot
        by_node, by_change = np.split(by_slot, [len(self.log_weight)], axis=-1)
        return by_node + self.history.before_nodes(by_change)

    def slot_totals(self, by_node: Array) -> Array:
        """Add up a value for each node, over the nodes at which each slot counts."""
        if self.history is None:
            return by_node
        return np.append(by_node, self.history.after_changes(by_node))

    def add_up(self, log_values: Array) -> tuple[Array, Array]:
        """Return the log of each sum and each node's share in its sum, from the nodes' logs."""
        largest = np.maximum.reduceat(log_values, self.first_node)
        scaled_values = np.exp(log_values - largest[self.sum_of_node])
        scaled_sums = np.add.reduceat(scaled_values, self.first_node)
        return largest + np.log(scaled_sums), scaled_values / scaled_sums[self.sum_of_node]


class TransitionTerms(Terms):
    """The terms of one transition.

    Attributes
    ----------
    sample : Sample
        The transition's approximate sample (see `States.approximate_samples`), which guides the
        choice of a baseline. Its rows and weights are those of the whole sample.
    batches : list of Batch
        The nodes of all transitions.
    blocks : list of Block
        This transition's terms, for one batch after another. A block's `index` holds its terms'
        slots within their batch.
    n_blocks : list of int
        The number of blocks for each batch.
    """

    def __init__(
        self, sample: Sample, batches: list[Batch], blocks: list[Block], n_blocks: list[int]
    ) -> None:
        """Store terms that have been arranged already."""
        self.sample = sample
        self.batches = batches
        self.blocks = blocks
        self.n_blocks = n_blocks

    @property
    def size(self) -> int:
        """The number of terms."""
        return sum(len(block.index) for block in self.blocks)

    def with_batches(self, batches: list[Batch]) -> TransitionTerms:
        """Return the same terms on batches that have the same nodes, but other weights."""
        return TransitionTerms(self.sample, batches, self.blocks, self.n_blocks)


class StateTerms(Terms):
    """The terms of all transitions.

    Attributes
    ----------
    sample : Sample
        The rows.
    batches : list of Batch
        The nodes.
    by_transition : dict of int to TransitionTerms
        The terms of each transition that happens.
    """

    def __init__(
        self, sample: Sample, batches: list[Batch], by_transition: dict[int, TransitionTerms]
    ) -> None:
        """Store terms that have been arranged already."""
        self.sample = sample
        self.batches = batches
        self.by_transition = by_transition

    @classmethod
    def of(
        cls, sample: Sample, states: States, nodes: Nodes, approximate_samples: dict[int, Sample]
    ) -> Self:
        """Arrange the terms at sorted nodes, for the transitions in `approximate_samples`."""
        # A batch starts at the first node of each sum that holds a multiple of the block size.
        starts = np.unique(np.searchsorted(nodes.sum_number, nodes.sum_number[::BLOCK_SIZE]))
        batches = []
        blocks: dict[int, list[Block]] = {k: [] for k in approximate_samples}
        n_blocks: dict[int, list[int]] = {k: [] for k in approximate_samples}
        for start, stop in pairwise([*starts, len(nodes.sum_number)]):
            batch_nodes = nodes.take(slice(start, stop))
            history = None
            if sample.episodes is not None:
                history = History.of(sample.episodes, batch_nodes.episode)
            batches.append(Batch.of(batch_nodes, history))
            lots = _terms_by_slot(batch_nodes, history, sample, states)
            batch_blocks = _blocks_by_transition(lots, states)
            for k in approximate_samples:
                blocks[k] += batch_blocks[k]
                n_blocks[k].append(len(batch_blocks[k]))

        by_transition = {
            k: TransitionTerms(rows, batches, blocks[k], n_blocks[k])
            for k, rows in approximate_samples.items()
        }
        return cls(sample, batches, by_transition)


def _terms_by_slot(
    nodes: Nodes, history: History | None, sample: Sample, states: States
) -> Iterator[tuple[int, Sample]]:
    """Yield the lots of `Nodes.terms` and then those of any history. A term's `row` is its slot."""
    yield from nodes.terms(sample, states)
    if history is None:
        return
    for terms in history.terms(sample.path):
        for k in range(states.n_exits):
            yield k, replace(terms, row=len(nodes.time) + terms.row)


def _blocks_by_transition(lots: Iterator[tuple[int, Sample]], states: States) -> list[list[Block]]:
    """Return each transition's blocks of these lots of terms, with only its own columns."""
    blocks: list[list[Block]] = [[] for _ in states.names]
    for k, terms in lots:
        for block in Terms(replace(terms, X=terms.X[:, states.columns[k]])).blocks:
            blocks[k].append(replace(block, index=terms.row[block.index]))
    return blocks
