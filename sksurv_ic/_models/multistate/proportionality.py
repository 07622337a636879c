"""The score test of proportional hazards, for each transition of a multistate model.

The test is that of `_inference.proportionality`. Its alternative adds to the log cumulative hazard
of each transition k

    g[k](t) · x @ gamma[k]  +  x @ beta[k]  +  a polynomial in g[k](t),

where g[k] is made from that transition's own hazard, on its own clock. This module supplies the
score and the information of all those parameters.

Given the exit and its time, a row's log-likelihood is a sum of ordinary terms (see `routes`), whose
derivatives the single-event test knows. Louis's formula averages them over the unseen exit. Only
the covariance in that formula ties the transitions together. So with exact times and known causes,
each cause gets the test of a single-event model in which the other causes are censored.

Louis's information is a difference, which is too noisy where little is left of it, as for the split
of deaths between the healthy and the unseen ill. `_steadied_information` deals with that.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._curves.conditional import ConditionalCurves
from ..._data.sample import Sample
from ..._inference.chi_squared import ChiSquaredTest
from ..._inference.hypothesis_tables import TermCoding, run_or_nan, tabulate_tests
from ..._inference.proportionality import (
    N_POLYNOMIALS,
    TermDerivatives,
    TimeScale,
    proportionality_test,
)
from ..._likelihood.latent.louis import missing_information
from ..._typing import Array
from ..._utils.groups import sum_by
from ..._utils.slices import row_slices
from .model import as_state_model
from .quadrature import place_nodes
from .routes import Routes
from .states import DEATH_AFTER_ILLNESS
from .terms import Batch

# The nodes of about this many rows times parameters are held at once.
_CELLS_AT_ONCE = 2**16
# A variance below this share of the largest one is round-off.
_ROUND_OFF = 1e-12


def transition_tests(
    strata: Sequence[tuple[ConditionalCurves, Sample]],
    sample: Sample,
    features: Array,
    *,
    is_estimated: Array,
    labels: pd.Index,
    coding: TermCoding,
    n_nodes: int,
) -> pd.DataFrame:
    """Stack the transitions' tables of tests, and add a last row that tests all of them together.

    Parameters
    ----------
    strata : sequence of (ConditionalCurves, Sample)
        Each stratum's fitted curves, and its rows with the features as those curves take them. The
        rows' `row` is their position in `sample`.
    sample : Sample
        All the rows.
    features : ndarray of shape (rows, features)
        Their coded features, centred and scaled.
    is_estimated : ndarray of shape (transitions, features)
        Whether each transition has a coefficient for each feature. One with none gets no rows.
    labels : Index
        The user's label of each transition.
    coding : TermCoding
        The term to which each feature belongs.
    n_nodes : int
        The number of nodes in a panel of the quadrature.
    """
    scores = [TransitionScores(*stratum, features, is_estimated, n_nodes) for stratum in strata]
    test = proportionality_test(scores, sample, len(labels))
    tables = {
        label: tabulate_tests(partial(_test_in, test, labels == label), coding, chosen)
        for label, chosen in zip(labels, is_estimated, strict=True)
        if chosen.any()
    }
    overall = run_or_nan(test, is_estimated.ravel())
    tables["global"] = pd.DataFrame([overall], index=pd.Index(["global"], name="feature"))
    return pd.concat(tables, names=[labels.name])


def _test_in(
    test: Callable[[Array], ChiSquaredTest], transition_mask: Array, feature_mask: Array
) -> ChiSquaredTest:
    """Test the effects of some features on some transitions."""
    return test(np.outer(transition_mask, feature_mask).ravel())


class _RowDerivatives(NamedTuple):
    """The derivatives of some rows' log-likelihood, in the parts of Louis's formula.

    Attributes
    ----------
    row_scores : ndarray of shape (parameters, rows)
        Each row's score, times its weight.
    complete_information : ndarray of shape (parameters, parameters)
        The posterior mean of the information that the rows would have if their exits were seen.
    missing_information : ndarray of shape (parameters, parameters)
        The posterior covariance of the scores that they would then have.
    """

    row_scores: Array
    complete_information: Array
    missing_information: Array


class TransitionScores:
    """The `StratumScores` of a multistate model. Its arguments are as in `transition_tests`."""

    def __init__(
        self,
        curves: ConditionalCurves,
        sample: Sample,
        features: Array,
        is_estimated: Array,
        n_nodes: int,
    ) -> None:
        """Sum over the stratum's rows, and keep the scores of each."""
        self._model = as_state_model(curves.curves)
        self._features = features
        self._is_estimated = is_estimated
        self._n_nodes = n_nodes
        self._row = sample.row
        self._positions = _parameter_positions(*is_estimated.shape)

        # A transition's approximate sample has the range of the times on that transition's clock.
        approximate_samples = self._model.states.approximate_samples(sample)
        self._time_scales = {}
        for k, transition in self._model.transitions.items():
            rows = replace(approximate_samples[k], X=sample.X)
            from_first_entry = ConditionalCurves(transition, float(rows.entry.min()))
            self._time_scales[k] = TimeScale.of(from_first_entry, rows)

        n_parameters = self._positions.size
        self._row_scores = np.empty((n_parameters, len(sample)))
        complete = np.zeros((n_parameters, n_parameters))
        missing = np.zeros((n_parameters, n_parameters))
        for chunk in row_slices(len(sample), n_parameters, _CELLS_AT_ONCE):
            derivatives = self._differentiate(sample.take(chunk))
            self._row_scores[:, chunk] = derivatives.row_scores
            complete += derivatives.complete_information
            missing += derivatives.missing_information
        self.score = self._row_scores.sum(axis=1)
        squared_scores = (self._row_scores / sample.weight) @ self._row_scores.T
        self.information = _steadied_information(complete, missing, squared_scores)
        self.variance = self.information
        if self._model.states.is_illness_death:
            # Everyone comes to the risk of dying ill late, at the onset. That makes even the
            # complete information a difference, too noisy for a variance. Squared scores stand in.
            positions = self._positions[DEATH_AFTER_ILLNESS]
            block = np.ix_(positions, positions)
            complete[block] = squared_scores[block] + missing[block]
            self.variance = _steadied_information(complete, missing, squared_scores)

    def add_row_scores(self, combinations: Array, *, out: Array) -> None:
        """Add to `out`, as `StratumScores` describes."""
        out[:, self._row] += combinations @ self._row_scores

    def _differentiate(self, rows: Sample) -> _RowDerivatives:
        """Return the derivatives of the log-likelihood of some of the stratum's rows."""
        states = self._model.states
        transitions = self._model.transitions
        nodes = place_nodes(Routes.of(rows, states), transitions, self._n_nodes, knots={})
        log_values = nodes.log_values(rows, states, transitions)
        is_possible = log_values > -np.inf
        nodes = nodes.take(is_possible)
        batch = Batch.of(nodes)
        if np.count_nonzero(batch.sign > 0) < len(rows):
            raise ValueError(
                "y has events that the fitted model cannot explain, such as those of a new cause. "
                "Run the test on the data that the model was fitted to."
            )
        _, share = batch.add_up(log_values[is_possible])
        sum_weight = batch.sign * rows.weight[batch.row]
        node_weight = sum_weight[batch.sum_of_node] * share
        row_of_node = batch.row[batch.sum_of_node]

        n_parameters = self._positions.size
        node_scores = np.zeros((n_parameters, len(share)))
        information = np.zeros((n_parameters, n_parameters))
        for k, terms in nodes.terms(rows, states):
            if k not in transitions or not len(terms):
                continue
            node = terms.row
            features = self._features[rows.row[row_of_node[node]]] * self._is_estimated[k]
            derivatives = TermDerivatives.of(self._time_scales[k], terms, features)
            positions = self._positions[k]
            node_scores[np.ix_(positions, node)] += derivatives.scores * terms.weight
            term_weight = node_weight[node] * terms.weight
            information[np.ix_(positions, positions)] += derivatives.information(term_weight)

        return _RowDerivatives(
            sum_by(row_of_node, node_scores * node_weight, len(rows)),
            information,
            missing_information([(node_scores, share, batch.sum_of_node)], sum_weight),
        )


def _steadied_information(complete: Array, missing: Array, squared_scores: Array) -> Array:
    """Estimate the information as a share of what complete data would hold, not as a difference.

    Both `complete - missing` and `squared_scores`, the sum of the outer products of the rows'
    scores, estimate the information. The first keeps all the noise of `complete` even in directions
    where nearly all is missing, and the test then rejects too often. The second is never negative,
    and so gives a steady estimate of the share that is observed:

        share = squared_scores @ inverse(squared_scores + missing).

    The result is B @ complete @ B.T, where B is the square root of that share. It estimates the
    same information, and it is `complete` itself if nothing is missing.
    """
    variances, axes = np.linalg.eigh(squared_scores + missing)
    has_variance = variances > _ROUND_OFF * variances.max()
    root = axes[:, has_variance] * np.sqrt(variances[has_variance])
    inverse_root = (root / variances[has_variance]).T
    missing_shares, directions = np.linalg.eigh(inverse_root @ missing @ inverse_root.T)
    shrinkage = 1 - np.sqrt(np.clip(1 - missing_shares, 0.0, 1.0))
    reduction = (root @ directions * shrinkage) @ (directions.T @ inverse_root)
    root_of_share = np.eye(len(complete)) - reduction
    return root_of_share @ complete @ root_of_share.T


def _parameter_positions(n_transitions: int, n_features: int) -> Array:
    """Return a row for each transition, with the positions of its gamma, beta and polynomial."""
    gamma = np.arange(n_transitions * n_features).reshape(n_transitions, -1)
    beta = gamma.size + gamma
    polynomial = 2 * gamma.size + np.arange(n_transitions * N_POLYNOMIALS)
    return np.hstack([gamma, beta, polynomial.reshape(n_transitions, -1)])
