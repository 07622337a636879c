"""The curves that a fitted grouped-time model predicts.

Given a unit's effect, the hazard is constant within each interval, and the last interval's goes on
without end. The effect of a new unit is unknown, so its survival curve is the mean

    S(t | x) = mean over u of exp(-H(t | x, sd * u)),    with u standard normal,

which is taken by quadrature. Its hazard is the mean hazard of those who are still alive.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._baselines.piecewise.pieces import Pieces
from ..._likelihood.curves import Curves
from ..._likelihood.latent.random_effect import NormalRule
from ..._typing import Array
from ..._utils.groups import number_rows
from ..._utils.slices import in_slices, row_slices
from .form import GroupedForm

# The nodes must cover the whole distribution of u, so they are more than those of a fit.
_PRIOR_NODES = 40
# A second difference in the unit's effect keeps eight digits at this step.
_DIFFERENCE_STEP = 1e-4
# Fewer rows cost less than finding the equal ones.
_FEWEST_TO_MERGE = 32
# Stands in for an infinite time, whose product with a hazard of zero would be NaN.
_LONGEST_TIME = 1e200


@dataclass(frozen=True)
class GroupedCurves(Curves):
    """The curves of a subject in a new unit.

    Attributes
    ----------
    form : GroupedForm
        The model. Predictions use its link without any softening.
    params : ndarray of shape (parameters,)
        The coefficients, the deviations, the intervals' effects and the units' standard deviation.
    """

    form: GroupedForm
    params: Array

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        return self._marginal(X, times, log_hazard=False)

    def log_hazard(self, X: Array, times: Array) -> Array:
        return self._marginal(X, times, log_hazard=True)

    def given(self, X: Array, times: Array, effect: Array) -> Array:
        """Return the cumulative hazard in units whose effects are known.

        `effect` has an entry for each row, on the scale of the predictor. `times` has the shape
        (1, times) or (rows, times), and the result has (rows, times).
        """
        pieces = self._pieces
        elapsed = self._elapsed(times)

        def cumulative_hazard(rows: Array) -> Array:
            """Return the curves of the rows at these positions."""
            rates = self._rates(X[rows], effect[rows, None])
            return pieces.cumulative(rates[:, 0], elapsed if len(elapsed) == 1 else elapsed[rows])

        return in_slices(cumulative_hazard, np.arange(len(X)), len(pieces))

    def taylor_survival(self, X: Array, times: Array) -> Array:
        """Return a new unit's survival curve to second order in its effect, cut to [0, 1].

        That is S + sd² * S'' / 2, where S and its derivative in the effect are taken at zero.
        """
        above, at_zero, below = (
            np.exp(-self.given(X, times, np.full(len(X), effect)))
            for effect in (_DIFFERENCE_STEP, 0.0, -_DIFFERENCE_STEP)
        )
        second_difference = above - 2 * at_zero + below
        correction = (self.params[-1] / _DIFFERENCE_STEP) ** 2 / 2 * second_difference
        return np.clip(at_zero + correction, 0.0, 1.0)

    @property
    def _pieces(self) -> Pieces:
        """The intervals, on a clock that starts at the first edge."""
        return Pieces(self.form.edges[1:-1] - self.form.edges[0])

    def _elapsed(self, times: Array) -> Array:
        """Return the times on the clock of `_pieces`."""
        return np.clip(times - self.form.edges[0], 0.0, _LONGEST_TIME)

    def _rates(self, X: Array, effects: Array) -> Array:
        """Return the hazard rates, of shape (rows, effects, intervals).

        The unit `effects` have the shape (rows, effects), or (1, effects) if all rows share them.
        """
        form = replace(self.form, softness=0.0)
        interval_effects = self.params[-len(form.widths) - 1 : -1]
        fixed_predictor = X @ form.effects(self.params) + interval_effects
        eta = fixed_predictor[:, None] + effects[..., None]
        return form.hazard(eta, form.widths).value / form.widths

    def _marginal(self, X: Array, times: Array, *, log_hazard: bool) -> Array:
        """Return the cumulative hazard of the mean survival curve, or else its `log_hazard`.

        A designed experiment has few distinct rows. Each costs a quadrature, so it is done once.
        """
        if len(X) < _FEWEST_TO_MERGE:
            return self._integrate(X, times, log_hazard=log_hazard)
        if len(times) == 1:
            distinct, number = number_rows(X)
            return self._integrate(X[distinct], times, log_hazard=log_hazard)[number]
        distinct, number = number_rows(X, times)
        return self._integrate(X[distinct], times[distinct], log_hazard=log_hazard)[number]

    @np.errstate(divide="ignore")  # the additive hazard may be 0
    def _integrate(self, X: Array, times: Array, *, log_hazard: bool) -> Array:
        """Do the work of `_marginal` for every row, in slices that bound the memory."""
        sd = self.params[-1]
        if sd == 0:
            rule = NormalRule(points=np.zeros(1), log_weight=np.zeros(1))
        else:
            rule = self.form.normal_rule(_PRIOR_NODES)
        node_weight = np.exp(rule.log_weight)
        n_nodes = len(rule.points)
        n_times = times.shape[1]
        pieces = self._pieces

        result = np.empty((len(X), n_times))
        for rows in row_slices(len(X), n_nodes * max(n_times, len(pieces))):
            elapsed = self._elapsed(times if len(times) == 1 else times[rows])
            elapsed_by_node = elapsed if len(elapsed) == 1 else elapsed.repeat(n_nodes, axis=0)
            rates = self._rates(X[rows], sd * rule.points[None])
            cumulative = pieces.cumulative(rates.reshape(-1, len(pieces)), elapsed_by_node)
            cumulative = cumulative.reshape(len(rates), n_nodes, n_times)

            # Each survival is taken relative to the highest, so that their mean cannot underflow.
            least = cumulative.min(axis=1)
            survival = np.exp(least[:, None] - cumulative)
            mean_survival = node_weight @ survival
            if log_hazard:
                hazard = np.take_along_axis(rates, pieces.index(elapsed)[:, None], axis=2)
                result[rows] = np.log(node_weight @ (survival * hazard) / mean_survival)
            else:
                result[rows] = least - np.log(mean_survival / node_weight.sum())
        return result
