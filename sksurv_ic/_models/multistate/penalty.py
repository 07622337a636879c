"""What an elastic net needs to know of a multistate model.

The penalty is a sum over the coefficients of all transitions, which the fitter sees as one vector.
So the working set of `base.penalty` serves as it is. But a column belongs to one transition, and
that layout changes with the working set.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._baselines.fitters import PenalisableFitter
from ..._data.sample import Sample
from ..._likelihood.model import Model
from ..._typing import Array
from ..base.penalty.columns import DenseColumns
from .fit import StateFitter, problem_at
from .model import StateModel, as_state_model
from .states import States


@dataclass(frozen=True)
class StateColumns(DenseColumns):
    """The whitened columns of all transitions, side by side.

    Attributes
    ----------
    states : States
        The transitions, with their places among all the columns.
    n_nodes : int
        The number of nodes in a panel of the quadrature.
    """

    states: States
    n_nodes: int

    def fitter_on(self, fitter: PenalisableFitter, chosen: Array) -> StateFitter:
        assert isinstance(fitter, StateFitter)
        return replace(fitter, states=self._states_on(chosen))

    def model_on(self, model: Model, chosen: Array) -> StateModel:
        narrowed = as_state_model(super().model_on(model, chosen))
        return replace(narrowed, states=self._states_on(chosen))

    def model_on_all(self, model: Model, chosen: Array) -> StateModel:
        widened = as_state_model(super().model_on_all(model, chosen))
        return replace(widened, states=self.states)

    def _states_on(self, chosen: Array) -> States:
        """Return the transitions with their places among the columns in the mask `chosen`."""
        n_before = np.cumulative_sum(chosen, include_initial=True).tolist()
        columns = [slice(n_before[old.start], n_before[old.stop]) for old in self.states.columns]
        return replace(self.states, columns=tuple(columns))

    def slopes(self, sample: Sample, model: Model) -> Array:
        """Return the slopes, from those of each row in each transition's linear predictor.

        The likelihood is evaluated with two columns for each transition. The second is its linear
        predictor. The first has the coefficient 0, and says which row of the features a term has.
        """
        model = as_state_model(model)
        features = sample.features
        n_transitions = len(self.states.columns)
        pairs = np.empty((len(features), 2 * n_transitions))
        pairs[:, 0::2] = np.arange(len(features))[:, None]
        pairs[:, 1::2] = model.predictors(features)
        pair_columns = tuple(slice(2 * k, 2 * k + 2) for k in range(n_transitions))
        on_pairs = replace(
            model,
            coef=np.tile([0.0, 1.0], n_transitions),
            states=replace(self.states, columns=pair_columns),
        )

        problem = problem_at(on_pairs, sample.with_features(pairs), self.n_nodes)
        with np.errstate(all="ignore"):
            by_transition = problem.likelihood(on_pairs).predictor_slopes(on_pairs)
        slopes = np.zeros(len(model.coef))
        for k, row_slopes in by_transition.items():
            columns = self.states.columns[k]
            slopes[columns] = row_slopes @ features[:, columns]
        return slopes
