"""The log-likelihood of a multistate model on fixed quadrature nodes, with its derivatives.

Let l[k, j] be the total of transition k's terms at node j, with those of any earlier changes of
episode. Let c[j] be the node's weight. Then

    log-likelihood = sum over s of  w[s] * log(sum over the nodes j of s of  value[j]),
    value[j]       = c[j] * exp(sum over k of l[k, j]).

Here s runs over the sums of `routes`. The factor w[s] is the row's weight, negated if s is the
probability of entering.

The node is a latent variable, so the derivatives follow Louis's formula (see `latent.louis`). The
posterior mean of the nodes' Hessians has a block for each transition. Only the covariance of their
gradients ties the transitions together.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ..._likelihood.chain_rule import EvaluatedBlock, chain_rule
from ..._likelihood.evaluation import Evaluation
from ..._likelihood.latent.louis import missing_information
from ..._likelihood.likelihood import Likelihood
from ..._likelihood.loss import ETA
from ..._likelihood.model import Model
from ..._typing import Array
from ..._utils.groups import sum_by
from .model import StateModel
from .terms import Batch, StateTerms, TransitionTerms


class _EvaluatedTransition(NamedTuple):
    """One transition's terms in one batch, evaluated at a model.

    Attributes
    ----------
    model : Model
        The transition's model.
    positions : ndarray of int
        The positions of its parameters among all those of the likelihood.
    parts : list of EvaluatedBlock
        Its blocks of terms, with their values and derivatives.
    """

    model: Model
    positions: Array
    parts: list[EvaluatedBlock]


class _EvaluatedBatch(NamedTuple):
    """A batch, evaluated at a model.

    Attributes
    ----------
    batch : Batch
        The nodes.
    transitions : list of _EvaluatedTransition
        The terms of each transition.
    log_values : ndarray of shape (nodes,)
        The log of each node's weight times its integrand.
    share : ndarray of shape (nodes,)
        Each node's share in its sum, which is its posterior probability.
    log_sums : ndarray of shape (sums,)
        The log of each sum.
    sum_weight : ndarray of shape (sums,)
        The factor w of each of those in the log-likelihood.
    """

    batch: Batch
    transitions: list[_EvaluatedTransition]
    log_values: Array
    share: Array
    log_sums: Array
    sum_weight: Array

    def node_weight(self) -> Array:
        """Return the derivative of the log-likelihood in each node's log value."""
        return self.sum_weight[self.batch.sum_of_node] * self.share

    def weighted_parts(
        self, transition: _EvaluatedTransition
    ) -> Iterator[tuple[EvaluatedBlock, Array]]:
        """Yield a transition's blocks, each with the log-likelihood's slopes in its terms."""
        slot_weight = self.batch.slot_totals(self.node_weight())
        for part in transition.parts:
            yield part, part.block.weight * slot_weight[part.block.index]

    def node_scores(self, n_parameters: int) -> Array:
        """Return the gradient of each node's log value, of shape (parameters, nodes)."""
        scores = np.zeros((n_parameters, self.batch.n_slots))
        for model, positions, parts in self.transitions:
            for part in parts:
                term_scores = part.scores(model) * part.block.weight
                for position, slopes in zip(positions, term_scores, strict=True):
                    np.add.at(scores[position], part.block.index, slopes)
        return self.batch.node_totals(scores)


class StateLikelihood(Likelihood):
    """The log-likelihood as a function of a `StateModel`, or of one transition's model.

    Parameters
    ----------
    terms : StateTerms or TransitionTerms
        The terms of all transitions, or of one. In the second case, the other transitions are held
        fixed as a factor in the nodes' weights; see `absorbed_batches`.
    by_transition : sequence of Likelihood
        For each of the model's transitions in order, what evaluates its `TransitionTerms`.
    """

    def __init__(
        self, terms: StateTerms | TransitionTerms, by_transition: Sequence[Likelihood]
    ) -> None:
        """Store the terms, and note how many blocks each transition has in each batch."""
        self.terms = terms
        self._batches = terms.batches
        self._by_transition = by_transition
        self._n_blocks = []
        for likelihood in by_transition:
            assert isinstance(likelihood.terms, TransitionTerms)
            self._n_blocks.append(likelihood.terms.n_blocks)

    def split(self, model: Model) -> tuple[Evaluation, Array]:
        n_parameters = len(model.params)
        value = 0.0
        derivatives = Evaluation.zeros(n_parameters)  # `plus` changes its arrays in place
        baseline_curvature = np.zeros((n_parameters, n_parameters))
        for evaluated in self._evaluate_batches(model):
            value += float(evaluated.sum_weight @ evaluated.log_sums)

            # The posterior mean of the nodes' gradients and Hessians.
            for transition in evaluated.transitions:
                if not transition.parts:
                    continue
                positions = transition.positions
                mean, curvature = chain_rule(transition.model, evaluated.weighted_parts(transition))
                derivatives.plus(0.0, mean.gradient, mean.hessian, positions)
                baseline_curvature[np.ix_(positions, positions)] += curvature

            # The posterior covariance of the gradients, which is zero if each sum has one node.
            if len(evaluated.log_sums) < len(evaluated.share):
                scores = evaluated.node_scores(n_parameters)
                nodes = [(scores, evaluated.share, evaluated.batch.sum_of_node)]
                derivatives.plus(0.0, 0.0, missing_information(nodes, evaluated.sum_weight))
        return derivatives._replace(value=value), baseline_curvature

    def row_values(self, model: Model) -> Array:
        values = np.zeros(len(self.terms.sample))
        for evaluated in self._evaluate_batches(model):
            np.add.at(values, evaluated.batch.row, evaluated.batch.sign * evaluated.log_sums)
        return values

    def scores(self, model: Model, group: Array) -> Array:
        n_parameters = len(model.params)
        totals = np.zeros((n_parameters, group.max() + 1))
        for evaluated in self._evaluate_batches(model):
            group_of_node = group[evaluated.batch.row][evaluated.batch.sum_of_node]
            weighted_scores = evaluated.node_scores(n_parameters) * evaluated.node_weight()
            sum_by(group_of_node, weighted_scores, out=totals)
        return totals

    def predictor_slopes(self, model: StateModel) -> dict[int, Array]:
        """Return for each transition the slopes in the linear predictors of the rows of `features`.

        The first column of each transition must hold the number of the row, and have no effect.
        """
        n_rows = len(self.terms.sample.features)
        slopes = {k: np.zeros(n_rows) for k in model.parts}
        for evaluated in self._evaluate_batches(model):
            for k, transition in zip(model.parts, evaluated.transitions, strict=True):
                for part, weight in evaluated.weighted_parts(transition):
                    row = part.block.X[0].astype(int)
                    np.add.at(slopes[k], row, weight * part.derivatives.gradient[ETA])
        return slopes

    def absorbed_batches(self, model: Model) -> list[Batch]:
        """Return the batches with the terms of this model's transitions in the nodes' weights.

        A likelihood of the remaining transition on those batches holds these transitions fixed.
        """
        return [
            evaluated.batch._replace(log_weight=evaluated.log_values)
            for evaluated in self._evaluate_batches(model)
        ]

    def _evaluate_batches(self, model: Model) -> Iterator[_EvaluatedBatch]:
        """Evaluate the batches one at a time, and yield each."""
        if isinstance(model, StateModel):
            models: list[Model] = list(model.parts.values())
            positions = list(model.places.values())
        else:
            models = [model]
            positions = [np.arange(len(model.params))]
        # Each of these evaluates its transition's blocks only as they are asked for.
        streams = [
            likelihood.parts(transition_model)
            for likelihood, transition_model in zip(self._by_transition, models, strict=True)
        ]

        for batch_number, batch in enumerate(self._batches):
            transitions = []
            for i, stream in enumerate(streams):
                parts = list(islice(stream, self._n_blocks[i][batch_number]))
                transitions.append(_EvaluatedTransition(models[i], positions[i], parts))

            slot_values = np.zeros(batch.n_slots)
            slot_values[: len(batch.log_weight)] = batch.log_weight
            for part in chain.from_iterable(transition.parts for transition in transitions):
                slot_values[part.block.index] += part.block.weight * part.derivatives.value
            log_values = batch.node_totals(slot_values)
            log_sums, share = batch.add_up(log_values)
            sum_weight = batch.sign * self.terms.sample.weight[batch.row]
            yield _EvaluatedBatch(batch, transitions, log_values, share, log_sums, sum_weight)
