"""The penalised likelihood of all transitions together, and of one with the others held fixed.

`StateProblem` has the objective

    log-likelihood + sum over transitions k of  log prior[k](the parameters of k) - penalty,

where the penalty is any elastic net on the coefficients of all transitions.

`TransitionProblem` is the same objective as a function of one transition alone. It is a
`SmoothProblem`, so the code that chooses the degree of an ordinary Bernstein baseline, or finds its
information, can do so for a transition.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..._baselines.smooth.problem import SmoothProblem
from ..._data.sample import Sample
from ..._inference.covariance import Directions, Information
from ..._inference.intervals import CurveIntervals, DeltaIntervals, ObservedSpan
from ..._inference.problem import InferenceProblem
from ..._likelihood.evaluation import Evaluation
from ..._likelihood.likelihood import Likelihood
from ..._likelihood.model import Model
from ..._likelihood.penalties import Prior, updated_priors
from ..._optimize.problem import Fit
from ..._optimize.solvers.dense import DenseNewton
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array
from .likelihood import StateLikelihood
from .model import StateModel, as_state_model
from .terms import StateTerms, TransitionTerms

# The roles of the joint problem's priors that each transition applies to its own coefficients.
_SHARED_PRIOR_ROLES = ("coef", "firth")


@dataclass(frozen=True)
class TransitionProblem(SmoothProblem):
    """The problem of fitting one transition, while the others are part of the nodes' weights."""

    terms: TransitionTerms

    def likelihood(self, model: Model) -> StateLikelihood:
        return StateLikelihood(self.terms, [self.term_likelihood(model)])

    def complete_likelihood(self, model: Model) -> StateLikelihood:
        return StateLikelihood(self.terms, [Likelihood(self.terms)])

    def term_likelihood(self, model: Model) -> Likelihood:
        """Return what evaluates this transition's terms, before they are summed over the nodes."""
        return super().likelihood(model)


@dataclass(frozen=True)
class TransitionSettings:
    """A `TransitionProblem` without its terms, which change whenever the nodes are placed anew.

    Attributes
    ----------
    stopping : StoppingRule
        When a search for this transition alone ends.
    priors : mapping of str to Prior
        The transition's own priors, by their roles.
    held : frozenset of str
        The names of the parameters that keep their values.
    pilot : frozenset of str
        The held parameters that an earlier fit estimated, as in `SmoothProblem`.
    """

    stopping: StoppingRule
    priors: Mapping[str, Prior] = field(default_factory=dict)
    held: frozenset[str] = frozenset()
    pilot: frozenset[str] = frozenset()

    @classmethod
    def of(cls, problem: SmoothProblem) -> Self:
        """Return a problem's settings, without Firth's prior, which the joint problem supplies."""
        priors = problem.with_priors(firth=None).priors
        return cls(problem.stopping, priors=priors, held=problem.held, pilot=problem.pilot)

    def with_priors(self, **priors: Prior | None) -> Self:
        """Return the settings with these priors in their roles. None removes a role's prior."""
        return replace(self, priors=updated_priors(self.priors, priors))


@dataclass(frozen=True)
class StateProblem(InferenceProblem):
    """The problem of fitting all transitions together. Its models are `StateModel`s.

    Attributes
    ----------
    terms : StateTerms
        The terms of all transitions, at the present nodes.
    settings : dict of int to TransitionSettings
        For each transition that happens, its priors and the parameters that it holds.
    """

    terms: StateTerms
    settings: dict[int, TransitionSettings] = field(default_factory=dict)

    def on(self, sample: Sample) -> Self:
        """Return this problem with the nodes that it has, so `sample` must be its own rows."""
        return self

    def with_settings(self, settings: dict[int, TransitionSettings]) -> Self:
        """Return the problem in which these transitions have new settings."""
        return replace(self, settings=self.settings | settings)

    def without_nodes(self) -> Self:
        """Return the problem with no terms, to free their memory until new ones are made."""
        return replace(self, terms=StateTerms(self.sample, batches=[], by_transition={}))

    def transition(self, k: int) -> TransitionProblem:
        """Return the terms, priors and held parameters of transition k, as a problem.

        Its likelihood ignores the other transitions, and it has no penalty. To fit it, use
        `given_others`.
        """
        settings = self.settings[k]
        # The joint problem alone says whether the coefficients are held.
        held = (settings.held - {"coef"}) | self.held
        shared = {role: self.priors[role] for role in _SHARED_PRIOR_ROLES if role in self.priors}
        return TransitionProblem(
            terms=self.terms.by_transition[k],
            stopping=settings.stopping,
            held=held,
            priors={**settings.priors, **shared},
            pilot=settings.pilot,
        )

    def given_others(self, k: int, model: StateModel) -> TransitionProblem:
        """Return the problem of transition k, with the other transitions held as in the model."""
        other_parts = {j: part for j, part in model.parts.items() if j != k}
        others = StateModel.of(model.states, model.coef, other_parts)
        batches = self.likelihood(others).absorbed_batches(others)
        problem = self.transition(k)
        penalty = self.penalty and self.penalty.of_columns(model.states.columns[k])
        return replace(problem, terms=problem.terms.with_batches(batches), penalty=penalty)

    def adjustments(self) -> list[str]:
        """Return the sentences on the priors of all transitions, each sentence once."""
        sentences = [line for k in self.settings for line in self.transition(k).adjustments()]
        return list(dict.fromkeys(sentences))

    def free_positions(self, model: Model) -> Array:
        model = as_state_model(model)
        positions = [self._free_coefficients(model)]
        for k, part in model.parts.items():
            positions.append(model.places[k][self.transition(k).free_positions(part)])
        return np.unique(np.hstack(positions))

    def _free_coefficients(self, model: Model) -> Array:
        """Return the positions of all coefficients, or of none if they are held."""
        return model.positions({"coef"} - self.held)

    def likelihood(self, model: Model) -> StateLikelihood:
        parts = as_state_model(model).parts
        by_transition = [self.transition(k).term_likelihood(part) for k, part in parts.items()]
        return StateLikelihood(self.terms, by_transition)

    def complete_likelihood(self, model: Model) -> StateLikelihood:
        parts = as_state_model(model).parts
        return StateLikelihood(self.terms, [Likelihood(self.terms.by_transition[k]) for k in parts])

    def penalised(self, evaluation: Evaluation, model: Model) -> Evaluation:
        """Add each transition's priors, and any constraint or penalty on all coefficients."""
        model = as_state_model(model)
        for k, part in model.parts.items():
            prior = self.transition(k).penalised(Evaluation.zeros(len(part.params)), part)
            evaluation = evaluation.plus(
                prior.value, prior.gradient, prior.hessian, model.places[k]
            )
        if "pin" in self.priors:
            evaluation = self.priors["pin"].add_to(evaluation, model)
        # The penalty comes last, because its slope at zero depends on the gradient so far.
        if self.penalty:
            evaluation = self.penalty.add_to(evaluation, model)
        return evaluation

    def step_rule(self, model: Model) -> DenseNewton:
        """Return the step rule, which keeps each baseline's weights on a simplex of their own."""
        model = as_state_model(model)
        simplexes = [model.places[k][part.slices["weights"]] for k, part in model.parts.items()]
        return DenseNewton(self.free_positions(model), simplexes, self.lasso_positions)

    def information(self, fit: Fit) -> Information:
        """Return the information, in the stages that `SmoothProblem.information` describes.

        Each transition's block is its information with the others held. The blocks between
        transitions, which arise because the times are unseen, come from the joint Hessian.
        """
        model = as_state_model(fit.model)
        likelihood = self.complete_likelihood(model)
        evaluation, _ = likelihood.split(model)
        between_transitions = -evaluation.hessian

        pieces = [self._coefficient_directions(model)]
        places = [model.positions({"coef"})]
        for k, part in model.parts.items():
            information = self.given_others(k, model).information(replace(fit, model=part))
            pieces.append(_without_coefficient_directions(information, len(part.coef)))
            places.append(model.places[k])
            between_transitions[np.ix_(model.places[k], model.places[k])] = 0.0

        joined = Information.joined(pieces, places, shared=0, clustered=False)
        matrix = joined.matrix + between_transitions
        return replace(joined, matrix=matrix, scores=self._scores(likelihood, model))

    def _coefficient_directions(self, model: Model) -> Information:
        """Return an information of zero, whose only directions are all the free coefficients.

        It is joined first, since a stratified fit needs the directions that the strata share to
        come first. It has as many stages as a transition: two, and a third for curves.
        """
        n_coef = len(model.coef)
        directions = np.eye(n_coef)[:, self._free_coefficients(model)]
        first_stage: Directions = (directions, 0.0)
        empty_stage: Directions = (np.zeros((n_coef, 0)), 0.0)
        return Information(
            matrix=np.zeros(()),
            stages=[first_stage, empty_stage],
            scores=None,
            curve_stages=[first_stage, empty_stage, empty_stage],
        )

    def intervals(self, model: Model, root: Array, chosen: Model) -> CurveIntervals:
        """Return delta-method intervals, with derivatives taken by differences.

        If every baseline is a Weibull, they are trusted at all times. Otherwise, or if nothing ever
        happens, they are trusted only over the span in which some transition was observed.
        """
        parts = as_state_model(model).parts
        is_parametric = all(part.baseline.degree == 0 for part in parts.values())
        # The span is on the clock of y, even if a hazard follows the duration of the illness.
        on_one_clock = replace(as_state_model(model).states, resets_clock=False)
        approximate_samples = on_one_clock.approximate_samples(self.sample)
        samples = [approximate_samples[k].without_features() for k in parts]
        span = None
        if not (is_parametric and samples):
            span = ObservedSpan.of(Sample.joined(samples or [self.sample]))
        return DeltaIntervals(model, span, root).by_differences()


def _without_coefficient_directions(information: Information, n_coef: int) -> Information:
    """Return a transition's information without its scores or its coefficients' directions."""

    def trimmed(stages: list[Directions]) -> list[Directions]:
        """Drop the directions that move a coefficient, all of which are in the first stage."""
        directions, floor = stages[0]
        moves_coefficient = directions[:n_coef].any(axis=0)
        return [(directions[:, ~moves_coefficient], floor), *stages[1:]]

    assert information.curve_stages is not None
    return replace(
        information,
        stages=trimmed(list(information.stages)),
        curve_stages=trimmed(information.curve_stages),
        scores=None,
    )
