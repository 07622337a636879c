"""The likelihood of strata with smooth baselines, when a cluster's frailty spans several of them.

Under a frailty the log-likelihood is w @ l + f(A @ l), as in `sums`. Here l holds the values of
the terms, w their own weights, A sums their hazards by cluster, and f integrates over the
frailties. Nothing in that form needs the terms to have the same baseline. So the terms of all
strata are laid end to end under a single A and f, and each stratum evaluates its own terms.

Let J, of shape (sums, joint parameters), be the Jacobian of the sums A @ l. By the chain rule,

    gradient = sum over strata of the gradient of a plain likelihood with the weights w + A' f',
    Hessian  = sum over strata of that likelihood's Hessian + J' f'' J.

Only the last matrix joins one baseline to another. The joint parameter vector, and a stratum's
*places* in it, are described in `joint_maximum`. Step baselines need none of this, since one
`StepLikelihood` already holds the terms of all their strata.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._data.sample import Sample
from ..._inference.covariance import Information
from ..._inference.problem import InferenceProblem
from ..._likelihood.evaluation import Evaluation
from ..._likelihood.likelihood import Likelihood
from ..._likelihood.model import Model
from ..._likelihood.sums import OuterDerivatives, Sums
from ..._optimize.problem import Fit
from ..._typing import Array


class SharedFrailtyLikelihood:
    """The log-likelihood of all strata. Call it on a model for each to evaluate it.

    Parameters
    ----------
    problems : sequence of InferenceProblem
        Each stratum's problem. Their samples number the clusters in the same way.
    models : sequence of Model
        The form of each stratum's model.
    places : list of ndarray of int
        The positions of each stratum's parameters in the joint parameter vector.

    Attributes
    ----------
    sums : Sums
        The sums of the terms of all strata. Its sample has their rows, one stratum after another.
    """

    def __init__(
        self, problems: Sequence[InferenceProblem], models: Sequence[Model], places: list[Array]
    ) -> None:
        self._places = places
        self._n_params = int(np.hstack(places).max()) + 1
        rows = []
        signs = []
        n_earlier_rows = 0
        for problem in problems:
            assert problem.terms.sums is not None
            rows.append(n_earlier_rows + problem.terms.row)
            signs.append(problem.terms.sums.signs)
            n_earlier_rows += len(problem.sample)
        all_rows = Sample.joined([problem.sample for problem in problems])
        self.sums = Sums(all_rows, np.concatenate(rows), np.hstack(signs))

        self._own_weight = np.concatenate([problem.terms.weight for problem in problems])
        self._stratum_starts = np.cumsum([problem.terms.size for problem in problems])[:-1]
        positions = np.split(np.arange(len(self._own_weight)), self._stratum_starts)
        self._summing_matrices = [self.sums.matrix[:, terms] for terms in positions]

        # In these problems each term is a row of weight 1, so that the values and the scores of
        # the rows are those of the terms.
        self._term_problems = [
            problem.on(replace(problem.terms.nodes, weight=np.ones(problem.terms.size)))
            for problem in problems
        ]
        self._term_likelihoods = [
            problem.likelihood(model)
            for problem, model in zip(self._term_problems, models, strict=True)
        ]

    def __call__(self, models: Sequence[Model]) -> Evaluation:
        """Return the log-likelihood, with its derivatives in the joint parameter vector."""
        values = self._term_values(models)
        outer = self.sums.at(values, models[0].coef)
        total = Evaluation.zeros(self._n_params)
        weighted_problems = self._weighted_problems(outer)
        for problem, model, places in zip(weighted_problems, models, self._places, strict=True):
            _, gradient, hessian = problem.likelihood(model)(model)
            total = total.plus(0.0, gradient, hessian, places)

        # The last coefficient sets the standard deviation, which is the last argument of f.
        total.gradient[len(models[0].coef) - 1] = outer.gradient[-1]
        coupling = self._coupling(outer, self._term_likelihoods, models)
        return total.plus(float(self._own_weight @ values) + outer.value, 0.0, coupling)

    def outer(self, models: Sequence[Model]) -> OuterDerivatives:
        """Return f and its derivatives, with the posterior of the frailties."""
        return self.sums.at(self._term_values(models), models[0].coef)

    def information(self, fits: Sequence[Fit[InferenceProblem]]) -> Information:
        """Return the information about the joint parameter vector, at the strata's fits."""
        models = [fit.model for fit in fits]
        outer = self.outer(models)
        by_stratum = []
        for problem, fit in zip(self._weighted_problems(outer), fits, strict=True):
            likelihood = problem.likelihood(fit.model)
            evaluation = problem.penalised(likelihood(fit.model), fit.model)
            plain_fit = replace(fit, problem=problem, evaluation=evaluation, likelihood=likelihood)
            by_stratum.append(problem.information(plain_fit))
        n_shared = len(models[0].coef)
        information = Information.joined(by_stratum, self._places, n_shared, clustered=False)

        # Parameters that the search held, such as a pilot's, may still add to the variance.
        complete_likelihoods = [
            problem.complete_likelihood(model)
            for problem, model in zip(self._term_problems, models, strict=True)
        ]
        coupling = self._coupling(outer, complete_likelihoods, models)
        return replace(information, matrix=information.matrix - coupling)

    def _term_values(self, models: Sequence[Model]) -> Array:
        """Return l: the values of the terms of all strata."""
        pairs = zip(self._term_likelihoods, models, strict=True)
        return np.concatenate([likelihood.row_values(model) for likelihood, model in pairs])

    def _weighted_problems(self, outer: OuterDerivatives) -> list[InferenceProblem]:
        """Return for each stratum the plain problem whose terms have the weights w + A' f'."""
        weights = np.split(self._own_weight + self.sums.multipliers(outer), self._stratum_starts)
        return [
            problem.on(replace(problem.sample, weight=weight))
            for problem, weight in zip(self._term_problems, weights, strict=True)
        ]

    def _coupling(
        self, outer: OuterDerivatives, likelihoods: Sequence[Likelihood], models: Sequence[Model]
    ) -> Array:
        """Return J' f'' J, with the terms' scores from these likelihoods."""
        jacobian = np.zeros((len(outer.gradient), self._n_params))
        for likelihood, model, matrix, places in zip(
            likelihoods, models, self._summing_matrices, self._places, strict=True
        ):
            term_scores = likelihood.scores(model, np.arange(likelihood.terms.size))
            jacobian[:, places] += matrix @ term_scores.T
        jacobian[-1, len(models[0].coef) - 1] = 1.0
        return np.asarray(outer.gram(jacobian))
