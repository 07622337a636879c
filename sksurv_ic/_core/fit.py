"""Maximise a model's likelihood under its priors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._typing import Array
from .covariance import LEAST_PRECISION, Information
from .intervals import CurveIntervals, DifferenceIntervals
from .likelihood import Likelihood
from .model import Model
from .penalties import ElasticNet, Prior
from .sample import Sample
from .solvers.dense import DenseNewton
from .solvers.newton import Evaluation, Stopping, maximize
from .terms import Terms

# Per subject. A fit to this tolerance has a good likelihood, though its parameters are less so.
_ROUGH_TOLERANCE = 2e-6


@dataclass(frozen=True)
class Maximum:
    """How a search ended. The log-likelihood is without any prior."""

    log_likelihood: float
    converged: bool
    n_iter: int


@dataclass(frozen=True)
class Fit(Maximum):
    """The model that solves a problem. `at` holds the penalised likelihood's derivatives there."""

    problem: Any
    model: Model[Any]
    at: Evaluation
    likelihood: Any


@dataclass(frozen=True)
class Problem:
    """The terms, the names of the parameters that are `held` fixed, and the priors by their role.

    The prior in the role "coef" keeps coefficients finite. `penalty` is the user's.
    """

    terms: Terms
    stopping: Stopping
    held: frozenset[str] = frozenset()
    priors: Mapping[str, Any] = field(default_factory=dict)
    penalty: ElasticNet | None = None

    @property
    def sample(self) -> Sample:
        return self.terms.sample

    def on(self, sample: Sample) -> Self:
        """The same problem with other data."""
        return replace(self, terms=Terms(sample, self.terms.left_apart))

    def holding(self, *names: str) -> Self:
        return replace(self, held=self.held.union(names))

    def with_priors(self, **priors: Prior | None) -> Self:
        """None takes a prior away."""
        return replace(self, priors={k: v for k, v in {**self.priors, **priors}.items() if v})

    def steadied(self, start: Model[Any], end: Model[Any]) -> Self:
        """With a weak prior on whatever ran off in a search from `start` to `end`; else itself."""
        return self

    def free(self, model: Model[Any]) -> Array:
        """The positions of the parameters that move without bounds."""
        return model.positions(model.slices.keys() - self.held - {"weights"})

    def likelihood(self, model: Model[Any]) -> Likelihood:
        return Likelihood(self.terms, [model.baseline._prepare(b) for b in self.terms.blocks])

    def penalised(self, at: Evaluation, model: Model[Any]) -> Evaluation:
        for prior in self.priors.values():
            at = prior.add_to(at, model)
        return self.penalty.add_to(at, model) if self.penalty else at

    def rule(self, model: Model[Any]) -> DenseNewton:
        """A parameter named "weights" stays on the simplex."""
        nonsmooth = np.flatnonzero(self.penalty.l1) if self.penalty else None
        return DenseNewton(self.free(model), [model.positions({"weights"})], nonsmooth)

    def maximize(self, start: Model[Any], tol: float = 0.0, like: Any = None, **rest: Any) -> Fit:
        """To the problem's tolerance, or a looser `tol`. The `rest` is as in `Stopping`.

        Starts of one form can share the likelihood `like`.
        """
        likelihood, rule = like or self.likelihood(start), self.rule(start)

        def objective(params: Array) -> Evaluation:
            model = start.at(params)
            return self.penalised(likelihood(model), model)

        tol = max(tol, self.stopping.tol) * self.sample.weight.sum()
        found = maximize(objective, start.params, rule, replace(self.stopping, tol=tol, **rest))
        model = start.at(found.params)
        log_prior = self.penalised(Evaluation.zeros(len(found.params)), model).value
        ending = found.at.value - log_prior, found.converged, found.n_iter
        return Fit(*ending, self, model, found.at, likelihood)

    def rough(self, start: Model[Any], tol: float = _ROUGH_TOLERANCE) -> Fit:
        """A fit that stops a step or two sooner."""
        return self.maximize(start, tol, trust_last=True)

    def information(self, fit: Fit) -> Information:
        """About the parameters that were estimated; cluster-robust if the sample has clusters."""
        maximised = np.eye(len(fit.model.params))[:, self.free(fit.model)]
        stages = [(maximised, self._least_precision(fit.model) @ maximised)]
        cluster = self.sample.cluster
        scores = None if cluster is None else fit.likelihood.scores(fit.model, cluster)
        return Information(-fit.at.hessian, stages, scores)

    def intervals(self, model: Model[Any], root: Array) -> CurveIntervals:
        """The error of the model's curves, from the root of its parameters' covariance."""
        return DifferenceIntervals.of(model.at, model.params, root, self.sample)

    def _least_precision(self, model: Model[Any]) -> Array:
        return np.full(len(model.params), LEAST_PRECISION)
