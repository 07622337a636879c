"""Priors and penalties, which are added to the log-likelihood before it is maximised.

    objective = log-likelihood + sum of log priors - penalty

They keep estimates finite where the likelihood has no maximum, reduce the bias of small samples,
hold a coefficient in place for a profile likelihood, or select features. All of them follow the
protocol `Prior`. Constants that do not depend on the parameters are left out.

The coefficients here belong to *whitened* features, which are centred and scaled, so that one
prior suits any data.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from .._data.sample import Sample
from .._typing import Array
from .evaluation import Evaluation
from .likelihood import Likelihood
from .model import Model
from .terms import Terms

# On a whitened feature: Gelman, Jakulin, Pittau and Su's scale for a weakly informative prior.
COEF_PRIOR_SD = 2.5
# How fast a row's mean information falls with the variance of the predictor; about pi / 8.
_INFORMATION_DECAY = 0.4


class Prior(Protocol):
    """A function of a model's parameters that is added to the log-likelihood."""

    def add_to(self, evaluation: Evaluation, model: Model, /) -> Evaluation:
        """Return the evaluation with this function and its derivatives at `model` added.

        The evaluation's arrays change in place.
        """


def updated_priors(
    priors: Mapping[str, Prior], changes: Mapping[str, Prior | None]
) -> dict[str, Prior]:
    """Return the priors by role, with the `changes` made. None removes a role's prior."""
    merged = {**priors, **changes}
    return {role: prior for role, prior in merged.items() if prior}


@dataclass(frozen=True)
class NormalPrior:
    """A normal prior on one named parameter of a model, which may be a vector.

    Attributes
    ----------
    name : str
        A key of `Model.slices`.
    precision : float or ndarray
        The inverse of the variance: one number for all entries, one for each, or a matrix.
    centre : float or ndarray
        The mean.
    """

    name: str
    precision: Array | float
    centre: Array | float = 0.0

    def add_to(self, evaluation: Evaluation, model: Model) -> Evaluation:
        """Add the log of the normal density."""
        where = model.slices[self.name]
        deviation = model.params[where] - self.centre
        return evaluation.with_normal_prior(deviation, self.precision, where)


WEAK_COEF_PRIOR = NormalPrior("coef", COEF_PRIOR_SD**-2)


@dataclass(frozen=True)
class ConstraintPenalty:
    """The function -|direction @ coef - value|² / 2, which stands in for a linear constraint.

    Attributes
    ----------
    direction : ndarray of shape (features,) or (constraints, features)
        The combinations of the coefficients to hold. The longer one is, the more firmly it is held.
    value : float or ndarray of shape (constraints,)
        What each combination should equal.
    """

    direction: Array
    value: Array | float

    def at(self, coef: Array) -> Evaluation:
        """Return the function and its derivatives in the coefficients alone."""
        directions = np.atleast_2d(self.direction)
        residual = directions @ coef - self.value
        return Evaluation(
            value=-(residual @ residual) / 2,
            gradient=-residual @ directions,
            hessian=-directions.T @ directions,
        )

    def add_to(self, evaluation: Evaluation, model: Model) -> Evaluation:
        """Add the function at the model's coefficients."""
        value, gradient, hessian = self.at(model.coef)
        return evaluation.plus(value, gradient, hessian, model.slices["coef"])


@dataclass(frozen=True)
class FirthPrior:
    """A prior that removes most of the coefficients' small-sample bias away from zero.

    For d whitened coefficients, and with c = `_INFORMATION_DECAY`, its log density is

        -strength * (d + 3) * log(1 + c * |coef|²) / (8 * c).

    At zero it curves as Jeffreys's prior does in a logistic regression on normal features, and that
    prior is Firth's correction of the bias. Like it, this one hardly shrinks large effects.

    Attributes
    ----------
    strength : float
        The weight that counts as one subject.
    has_frailty : bool
        Whether the last coefficient sets a frailty's variance. The prior then leaves it alone.
    """

    strength: float
    has_frailty: bool = False

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """Return the prior that suits this sample's weights and frailty."""
        return cls(sample.subject_weight, has_frailty=bool(sample.frailty))

    def columns(self, model: Model) -> slice:
        """Return the positions of the coefficients that the prior acts on."""
        n_coef = len(model.coef)
        return slice(0, n_coef - 1 if self.has_frailty else n_coef)

    def precision(self, coef: Array) -> float:
        """Return the precision of the centred normal prior that has the same gradient at `coef`."""
        return self.strength * (len(coef) + 3) / 4 / (1 + _INFORMATION_DECAY * float(coef @ coef))

    def add_to(self, evaluation: Evaluation, model: Model) -> Evaluation:
        """Add the log density above."""
        where = self.columns(model)
        coef = model.coef[where]
        precision = self.precision(coef)
        growth = 1 + _INFORMATION_DECAY * float(coef @ coef)
        value = -precision * growth * np.log(growth) / (2 * _INFORMATION_DECAY)
        curvature = np.eye(len(coef)) - 2 * _INFORMATION_DECAY * np.outer(coef, coef) / growth
        return evaluation.plus(value, -precision * coef, -precision * curvature, where)


@dataclass(frozen=True)
class ElasticNet:
    """The penalty l1 @ |coef| + l2 @ coef² / 2.

    It is subtracted from the sum of the rows' log-likelihoods, not from their mean.

    Attributes
    ----------
    l1 : ndarray of shape (features,)
        The lasso's weight on each coefficient.
    l2 : ndarray of shape (features,)
        The ridge's weight on each coefficient.
    """

    l1: Array
    l2: Array

    def __call__(self, coef: Array) -> float:
        """Return the value of the penalty."""
        return float(self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2)

    def of_columns(self, columns: Array | slice) -> Self:
        """Return the penalty of a model that has only these features."""
        return type(self)(self.l1[columns], self.l2[columns])

    def times(self, factor: float) -> Self:
        """Return the penalty multiplied by a number."""
        return type(self)(factor * self.l1, factor * self.l2)

    def slope(self, coef: Array, gradient: Array) -> Array:
        """Return the penalty's gradient, given the `gradient` of the rest of the objective.

        Where a coefficient is zero the lasso has no derivative. We take the subgradient that
        cancels as much of `gradient` as it can, so the two add up to zero exactly at the optimum.
        """
        at_zero = np.clip(gradient, -self.l1, self.l1)
        lasso_slope = np.where(coef != 0, self.l1 * np.sign(coef), at_zero)
        return lasso_slope + self.l2 * coef

    def add_to(self, evaluation: Evaluation, model: Model) -> Evaluation:
        """Subtract the penalty. This must come after every prior, since it reads the gradient."""
        where = model.slices["coef"]
        slope = self.slope(model.coef, evaluation.gradient[where])
        return evaluation.plus(-self(model.coef), -slope, -np.diag(self.l2), where)


@dataclass(frozen=True)
class PseudoObservationPrior:
    """A prior on the baseline: the likelihood of one invented subject whose features are zero.

    Attributes
    ----------
    left, right : float
        The subject's event lies in (left, right].
    weight : float
        How many subjects it counts for.
    """

    left: float
    right: float
    weight: float = 1.0

    def add_to(self, evaluation: Evaluation, model: Model) -> Evaluation:
        """Add the subject's log-likelihood, which depends on the baseline's parameters alone."""
        likelihood = Likelihood.of(self._terms, model)
        value, gradient, hessian = likelihood(model.with_coef(np.zeros(0)))
        return evaluation.plus(value, gradient, hessian, slice(len(model.coef), None))

    @cached_property
    def _terms(self) -> Terms:
        """The subject's single term."""
        subject = Sample(
            X=np.zeros((1, 0)),
            left=np.array([self.left], dtype=float),
            right=np.array([self.right], dtype=float),
            entry=np.zeros(1),
            weight=np.array([self.weight], dtype=float),
            row=np.zeros(1, dtype=int),
        )
        return Terms(subject)
