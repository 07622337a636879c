"""Proportional hazards for each of several transitions.

Transition k has the hazard

    h[k](t | x) = baseline[k](t) * exp(coef[columns[k]] @ x[columns[k]]),

where x holds the whitened features of all transitions side by side. Under a reset clock, the t of
dying ill is the duration of the illness. A transition that no row shows has no baseline, and its
hazard is zero.

`StateModel` presents all this as one `Model`, so that the package's solvers and intervals apply to
it. Its parameter vector holds all coefficients, and then the parameters of each baseline in turn.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp

from ..._baselines.smooth.baseline import SmoothBaseline, SmoothModel
from ..._likelihood.curves import Curves
from ..._likelihood.effects import PH
from ..._likelihood.model import Baseline, Model
from ..._typing import Array
from .states import States

_NO_SINGLE_HAZARD = "Each transition has a hazard of its own."


@dataclass(frozen=True)
class TransitionBaselines(Baseline):
    """The baselines of all transitions, packed as one baseline with one vector of parameters.

    Attributes
    ----------
    by_transition : dict of int to SmoothBaseline
        The baseline of each transition that happens, by the transition's number.
    """

    by_transition: dict[int, SmoothBaseline]

    parameters = ("stacked_params",)

    @cached_property
    def _featureless_models(self) -> dict[int, SmoothModel]:
        """Each baseline as a model without features, which can pack and unpack its parameters."""
        return {k: Model(PH, np.zeros(0), baseline) for k, baseline in self.by_transition.items()}

    @cached_property
    def stacked_params(self) -> Array:
        """The parameters of one baseline after another."""
        params = [model.params for model in self._featureless_models.values()]
        return np.hstack([np.zeros(0), *params])

    @cached_property
    def slices(self) -> dict[int, slice]:
        """Where each transition's parameters lie in `stacked_params`."""
        slices = {}
        start = 0
        for k, model in self._featureless_models.items():
            slices[k] = slice(start, start + len(model.params))
            start += len(model.params)
        return slices

    def cumulative_hazard(self, times: Array) -> Array:
        """Refuse, since the baselines cannot be added before each has its hazard ratio."""
        raise TypeError(_NO_SINGLE_HAZARD)

    def log_hazard(self, times: Array) -> Array:
        """Refuse, as `cumulative_hazard` does."""
        raise TypeError(_NO_SINGLE_HAZARD)

    def _replace(self, **changes: object) -> Self:
        """Return the baselines at a new value of `stacked_params`."""
        params = np.asarray(changes["stacked_params"])
        models = self._featureless_models
        return type(self)({k: models[k].at(params[self.slices[k]]).baseline for k in models})

    def _inside(self) -> Self:
        return type(self)({k: baseline._inside() for k, baseline in self.by_transition.items()})


@dataclass(frozen=True)
class StateModel(Model[TransitionBaselines]):
    """The hazards of all transitions. As `Curves`, it describes the time of the first exit.

    Attributes
    ----------
    states : States
        The transitions, and the columns of each.
    """

    states: States

    @classmethod
    def of(cls, states: States, coef: Array, parts: dict[int, SmoothModel]) -> Self:
        """Join the models of single transitions.

        A transition that is not among the `parts` has no hazard, and keeps its entries of `coef`.
        """
        coef = coef.copy()
        for k, part in parts.items():
            coef[states.columns[k]] = part.coef
        baselines = TransitionBaselines({k: part.baseline for k, part in parts.items()})
        return cls(PH, coef, baselines, states)

    def with_parts(self, parts: dict[int, SmoothModel]) -> Self:
        """Return the model in which these transitions have new models."""
        return self.of(self.states, self.coef, self.parts | parts)

    @cached_property
    def parts(self) -> dict[int, SmoothModel]:
        """The model of each transition that happens. Each takes only its own columns of X."""
        return {
            k: Model(PH, self.coef[self.states.columns[k]], baseline)
            for k, baseline in self.baseline.by_transition.items()
        }

    @cached_property
    def places(self) -> dict[int, Array]:
        """The positions in `params` of each part's parameters, in the part's own order."""
        positions = np.arange(len(self.params))
        baseline_positions = positions[len(self.coef) :]
        return {
            k: np.append(positions[self.states.columns[k]], baseline_positions[baseline_slice])
            for k, baseline_slice in self.baseline.slices.items()
        }

    @cached_property
    def transitions(self) -> dict[int, SmoothModel]:
        """The `parts` as models of all columns, with zeros as the other columns' coefficients."""
        transitions = {}
        for k, part in self.parts.items():
            coef = np.zeros(len(self.coef))
            coef[self.states.columns[k]] = part.coef
            transitions[k] = part.with_coef(coef)
        return transitions

    @property
    def exits(self) -> dict[int, SmoothModel]:
        """Those of the `transitions` that leave the first state."""
        return {k: model for k, model in self.transitions.items() if k < self.states.n_exits}

    def predictors(self, X: Array) -> Array:
        """Return each transition's linear predictor, of shape (rows, transitions)."""
        return np.column_stack(
            [X[:, columns] @ self.coef[columns] for columns in self.states.columns]
        )

    def on_predictors(self) -> Self:
        """Return the same hazards as a model whose features are the `predictors`."""
        columns = tuple(slice(k, k + 1) for k in range(len(self.states.columns)))
        states = replace(self.states, columns=columns)
        return replace(self, coef=np.ones(len(columns)), states=states)

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        """Return the sum of the exits' cumulative hazards, which is zero if there is no exit."""
        no_hazard = np.zeros((len(X), times.shape[1]))
        by_exit = [model.cumulative_hazard(X, times) for model in self.exits.values()]
        return np.sum([no_hazard, *by_exit], axis=0)

    def log_hazard(self, X: Array, times: Array) -> Array:
        """Return the log of the sum of the exits' hazards."""
        no_hazard = np.full((len(X), times.shape[1]), -np.inf)
        by_exit = [model.log_hazard(X, times) for model in self.exits.values()]
        return logsumexp([no_hazard, *by_exit], axis=0)

    def smoothed(self) -> Self:
        """Return this model, whose baselines are smooth already."""
        return self


def as_state_model(curves: Curves) -> StateModel:
    """Return the same curves, typed as a `StateModel`, for overrides whose base takes any."""
    assert isinstance(curves, StateModel)
    return curves
