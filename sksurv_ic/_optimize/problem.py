"""State a penalised maximum-likelihood problem, and solve it by Newton's method.

For a model with the parameter vector theta, of shape (parameters,), the objective is

    log-likelihood(theta) + sum of log prior(theta) - penalty(theta).

The priors are the package's own: they keep estimates finite or reduce their bias. The penalty is
the user's elastic net. Some parameters may be held at their starting values, as in a profile
likelihood.

`Problem` serves the models whose Hessian is small enough to be stored. A family of models
subclasses it to supply its own likelihood, priors or constraints. The solution is a `Fit`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._data.sample import Sample
from .._likelihood.evaluation import Evaluation
from .._likelihood.likelihood import Likelihood
from .._likelihood.model import Baseline, Model
from .._likelihood.penalties import ElasticNet, Prior, updated_priors
from .._likelihood.terms import Terms
from .._typing import Array
from .solvers.dense import DenseNewton
from .solvers.newton import StoppingRule, maximize

# A tolerance per subject at which the log-likelihood is accurate, though the parameters are less
# so. That is enough to compare fits, or to start another search.
ROUGH_TOLERANCE = 2e-6
# What `adjustments_` tells the user about the prior in each role.
_PRIOR_DESCRIPTIONS = {
    "firth": "A prior like Firth's shrinks the coefficients, against their small-sample bias.",
    "log_slope": "A weak prior keeps the shape of a baseline finite.",
    "shape": "A weak prior keeps the shape of a baseline finite.",
    "survivor": "To bound the odds at the first entry, one subject who lives until then was added, "
    "and the search favours little hazard before it.",
    "case": "One subject with an event by the last cutoff was added, to bound the odds there.",
    "anchor": "A hundredth of an event was added, to keep the hazards from all falling to zero.",
}


@dataclass(frozen=True)
class Maximum:
    """The outcome of a search for the maximum, in the terms that all models share.

    Attributes
    ----------
    log_likelihood : float
        The log-likelihood where the search ended, without any prior or penalty.
    converged : bool
        Whether the search met its tolerance.
    n_iter : int
        The number of iterations.
    """

    log_likelihood: float
    converged: bool
    n_iter: int


@dataclass(frozen=True)
class Fit[P: Problem = Problem, B: Baseline = Any](Maximum):
    """The solution of a problem of type P, whose model has a baseline of type B.

    A bare `Fit` leaves the kind of baseline open, as a bare `Model` does.

    Attributes
    ----------
    problem : Problem
        The problem that was solved.
    model : Model
        The model with the estimated parameters.
    evaluation : Evaluation
        The value, gradient and Hessian of the objective at the estimate, with priors and penalty.
    likelihood : Likelihood
        The likelihood function, without priors. It can be reused for models of the same form.
    """

    problem: P
    model: Model[B]
    evaluation: Evaluation
    likelihood: Likelihood


@dataclass(frozen=True)
class Problem:
    """A likelihood to be maximised, with its priors and its fixed parameters.

    The form of the model is no part of the problem. It comes with the starting values.

    Attributes
    ----------
    terms : Terms
        The sample, arranged as the terms of the log-likelihood.
    stopping : StoppingRule
        When a search ends. Its tolerance is per subject.
    held : frozenset of str
        The names of the parameters that keep their starting values, such as "coef".
    priors : mapping of str to Prior
        The priors, each under the name of its role, by which it can be replaced or removed. For
        example, the prior in the role "coef" keeps the coefficients finite.
    penalty : ElasticNet or None
        The user's penalty on the coefficients.
    """

    terms: Terms
    stopping: StoppingRule
    held: frozenset[str] = frozenset()
    priors: Mapping[str, Prior] = field(default_factory=dict)
    penalty: ElasticNet | None = None

    @property
    def sample(self) -> Sample:
        """The data whose likelihood is maximised."""
        return self.terms.sample

    def on(self, sample: Sample) -> Self:
        """Return the same problem for other data."""
        return replace(self, terms=Terms(sample, self.terms.left_apart))

    def holding(self, *names: str) -> Self:
        """Return the problem in which the parameters with these names are fixed too."""
        return replace(self, held=self.held.union(names))

    def with_priors(self, **priors: Prior | None) -> Self:
        """Return the problem with these priors in their roles. None removes a role's prior."""
        return replace(self, priors=updated_priors(self.priors, priors))

    def adjustments(self) -> list[str]:
        """Return sentences that tell the user what the priors do.

        The weak prior on the coefficients is not listed, since it comes with a caveat of its own.
        """
        roles = set(self.priors)
        if not self.sample.X.size:  # there is no coefficient to shrink
            roles.discard("firth")
        sentences = [sentence for role, sentence in _PRIOR_DESCRIPTIONS.items() if role in roles]
        return list(dict.fromkeys(sentences))  # two roles may share a sentence

    def with_runaway_prior(self, start: Model, end: Model) -> Self:
        """Return the problem with a weak prior on any parameter that diverged in a search.

        The search went from `start` to `end`. If no prior is needed, the result is this very
        object. Only subclasses know of parameters that can diverge.
        """
        return self

    def free_positions(self, model: Model) -> Array:
        """Return the positions in `model.params` of the parameters that move without bounds."""
        return model.positions(model.slices.keys() - self.held - {"weights"})

    def likelihood(self, model: Model) -> Likelihood:
        """Return the likelihood function for models of the same form as `model`."""
        return Likelihood.of(self.terms, model)

    def penalised(self, evaluation: Evaluation, model: Model) -> Evaluation:
        """Return the evaluation with the log priors added and the penalty subtracted.

        The gradient and Hessian that were passed in change in place.
        """
        for prior in self.priors.values():
            evaluation = prior.add_to(evaluation, model)
        # The penalty comes last, because its slope at zero depends on the gradient so far.
        if self.penalty:
            evaluation = self.penalty.add_to(evaluation, model)
        return evaluation

    @property
    def lasso_positions(self) -> Array | None:
        """The positions of the coefficients at whose zeros any penalty has a kink."""
        return np.flatnonzero(self.penalty.l1) if self.penalty else None

    def step_rule(self, model: Model) -> DenseNewton:
        """Return the step rule. It keeps a parameter named "weights" on the simplex."""
        return DenseNewton(
            self.free_positions(model),
            simplexes=[model.positions({"weights"})],
            nonsmooth=self.lasso_positions,
        )

    def maximize[B: Baseline](
        self,
        start: Model[B],
        tol: float = 0.0,
        likelihood: Likelihood | None = None,
        *,
        hopeless: Callable[[Array], bool] | None = None,
        trust_last: bool = False,
        hasty: bool = False,
    ) -> Fit[Self, B]:
        """Maximise the objective.

        Parameters
        ----------
        start : Model
            The form of the model, and its starting values.
        tol : float
            A tolerance per subject. It is used if it is looser than the problem's.
        likelihood : Likelihood, optional
            The likelihood function, if it has been prepared already for a model of this form.
        hopeless, trust_last, hasty
            Turn on these options of `StoppingRule` for this search.

        Returns
        -------
        Fit
            The fit where the search ended, whether or not it converged.
        """
        likelihood = likelihood or self.likelihood(start)
        rule = self.step_rule(start)

        def objective(params: Array) -> Evaluation:
            """Evaluate the penalised log-likelihood."""
            trial_model = start.at(params)
            return self.penalised(likelihood(trial_model), trial_model)

        stopping = replace(
            self.stopping,
            tol=max(tol, self.stopping.tol) * self.sample.weight.sum(),
            hopeless=hopeless or self.stopping.hopeless,
            trust_last=trust_last or self.stopping.trust_last,
            hasty=hasty or self.stopping.hasty,
        )
        solution = maximize(objective, start.params, rule, stopping)
        model = start.at(solution.params)
        log_prior = self.penalised(Evaluation.zeros(len(solution.params)), model).value
        return Fit(
            log_likelihood=solution.point.value - log_prior,
            converged=solution.converged,
            n_iter=solution.n_iter,
            problem=self,
            model=model,
            evaluation=solution.point,
            likelihood=likelihood,
        )

    def maximize_roughly[B: Baseline](
        self, start: Model[B], tol: float = ROUGH_TOLERANCE, likelihood: Likelihood | None = None
    ) -> Fit[Self, B]:
        """Maximise as `maximize` does, but stop a step or two sooner.

        The last step is not evaluated, so the fit's gradient and Hessian are from before it.
        """
        return self.maximize(start, tol, likelihood, trust_last=True)
