"""What a subject's earlier episodes add to the log integrand at a node.

Let a subject have the features x[e] in the episode (start[e], stop[e]], and let H be the sum of the
exits' cumulative hazards. A node at the time u lies in one episode e. Its own terms hold
-H(u | x[e]), as if those features had always applied. The true log survival to u is

    -H(u | x[e]) + sum over the subject's episodes j <= e, but for the first, of  change[j],

    change[j] = H(start[j] | x[j]) - H(stop[j - 1] | x[j - 1]).

That also leaves out any gap between two episodes, in which the subject is not at risk. A *change*
is two right-censored terms for each exit. It is evaluated once, however many nodes come after it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ...._curves.conditional import log_probability
from ...._data.episodes import Episodes
from ...._data.sample import Sample
from ...._likelihood.curves import Curves
from ...._typing import Array
from ...._utils.groups import enumerate_copies


@dataclass(frozen=True)
class History:
    """The changes of episode that come before each of some nodes.

    Attributes
    ----------
    changes : ndarray of shape (changes,)
        The episode that begins at each change.
    precedes : sparse array of shape (episodes with nodes, changes)
        It is 1 where the change is of the same subject, and no later than the episode's start.
    row_of_node : ndarray of shape (nodes,)
        The row of `precedes` for each node's episode.
    """

    changes: Array
    precedes: sparse.csr_array
    row_of_node: Array

    @classmethod
    def of(cls, paths: Episodes, episode_of_node: Array) -> Self:
        """Return the history of nodes that lie in these episodes of the paths."""
        episodes, row_of_node = np.unique(episode_of_node, return_inverse=True)
        first_episodes = paths.first[paths.owner[episodes]]
        rows, n_back = enumerate_copies(episodes - first_episodes)
        changes, columns = np.unique(episodes[rows] - n_back, return_inverse=True)
        shape = (len(episodes), len(changes))
        return cls(
            changes, sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape), row_of_node
        )

    def terms(self, paths: Episodes) -> Iterator[Sample]:
        """Yield the two lots of right-censored terms that make up the changes, for any exit.

        A term's `row` is the position of its change, and its `weight` is its sign.
        """
        n_changes = len(self.changes)
        previous = self.changes - 1
        lots = [
            (self.changes, paths.start[self.changes], -1.0),
            (previous, paths.stop[previous], 1.0),
        ]
        for episodes, times, sign in lots:
            yield Sample(
                X=paths.X.take(episodes, axis=0),
                left=times,
                right=np.full(n_changes, np.inf),
                entry=np.zeros(n_changes),
                weight=np.full(n_changes, sign),
                row=np.arange(n_changes),
            )

    def before_nodes(self, by_change: Array) -> Array:
        """Add up values whose last axis is for the changes, over the changes before each node."""
        return (self.precedes @ by_change.T).T.take(self.row_of_node, axis=-1)

    def after_changes(self, by_node: Array) -> Array:
        """Add up a value for each node, over the nodes after each change."""
        return np.bincount(self.row_of_node, by_node) @ self.precedes

    def log_values(self, paths: Episodes, exits: Mapping[int, Curves]) -> Array:
        """Return what the changes add to the log integrand at each node, under these curves."""
        by_change = np.zeros(len(self.changes))
        for terms in self.terms(paths):
            for curves in exits.values():
                by_change += terms.weight * log_probability(curves, terms)
        return self.before_nodes(by_change)
