"""The chance of being alive and ill, by an integral over the onset of the illness.

Let f[k](u) be the density of leaving the healthy state at the time u by the exit k, and let
S_ill(t | u) be the chance of living until t after an onset at u. With H for the cumulative hazard
of dying ill, that is exp(H(u) - H(t)) on a forward clock, and exp(-H(t - u)) on a reset clock.
Of those who have left the healthy state by t, the share who are alive and ill is

    integral of f[illness](u) * S_ill(t | u) du  /  integral of (f[illness](u) + f[death](u)) du,

for u from the start to t. Both integrals use the same nodes, so the share lies in [0, 1] whatever
their error. Each time t has nodes of its own, which makes the share a smooth function of t.

A hazard may have a pole at either end of the range. The tanh-sinh rule suits that, since its nodes
crowd towards both ends.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from ...._typing import Array
from ...._utils.slices import row_slices
from ...._utils.special import bounded_exp
from ..model import StateModel
from ..states import DEATH_AFTER_ILLNESS, ILLNESS

# The rule takes equal steps in a variable of its own. These reach to 1e-22 of either end of the
# range, and make a probability accurate to about 1e-7.
_STEPS = np.linspace(-3.5, 3.5, 101)
# These reach to 1e-9, and are enough for an interval, which takes many evaluations.
_ROUGH_STEPS = np.linspace(-2.6, 2.6, 27)
# Rows are taken in slices with at most this many values at the nodes, which bounds the memory.
_CELLS_AT_ONCE = 2**16


class Onsets:
    """The nodes of the integrals up to some times, with the baselines at those nodes.

    Arrays have the axes (rows, times, nodes), and the first has length 1 if rows share their times.

    Parameters
    ----------
    model : StateModel
        An illness-death model in which the illness happens.
    times : ndarray of shape (1, n_times) or (n_rows, n_times)
        The ends of the integrals. They are finite.
    start : float
        The time at which all are healthy.
    steps : ndarray of shape (n_nodes,)
        The steps of the tanh-sinh rule.
    """

    def __init__(self, model: StateModel, times: Array, start: float, steps: Array) -> None:
        """Place the nodes, and evaluate the baselines there."""
        share_before = expit(np.pi * np.sinh(steps))
        share_after = expit(-np.pi * np.sinh(steps))
        spans = np.maximum(times - start, 1e-200)[..., None]
        onsets = start + spans * share_before
        # Factors that are the same at all nodes cancel from the share, so they are left out.
        log_weights = np.log(np.cosh(steps) * share_before * share_after)

        self.exits = model.exits
        self.exit_hazards = {}
        log_rates = []
        for k, exit_model in self.exits.items():
            cumulative_hazard = exit_model.baseline.cumulative_hazard(onsets)
            self.exit_hazards[k] = np.maximum(cumulative_hazard - cumulative_hazard[..., :1], 0.0)
            log_rates.append(exit_model.baseline.log_hazard(onsets) + log_weights)
        # Each exit's baseline hazard times the node's weight, relative to the largest.
        rates = np.exp(log_rates - np.max(log_rates, axis=(0, 3), keepdims=True))
        self.rates = dict(zip(self.exits, rates, strict=True))

        self.dying_ill = model.transitions.get(DEATH_AFTER_ILLNESS)
        resets_clock = model.states.resets_clock
        # What the clock of dying ill reads at the end of each integral.
        self.clock = spans * share_after if resets_clock else start + spans
        self.death_hazard = np.zeros(())
        if self.dying_ill is not None:
            baseline = self.dying_ill.baseline
            at_onset = 0.0 if resets_clock else baseline.cumulative_hazard(onsets)
            self.death_hazard = np.maximum(baseline.cumulative_hazard(self.clock) - at_onset, 0.0)

    def share_ill(self, X: Array) -> Array:
        """Return the share who are alive and ill, of those who are no longer healthy."""
        return np.minimum(self._share(X, self.rates[ILLNESS]), 1.0)

    def share_dying_ill(self, X: Array) -> Array:
        """Return the share of the same subjects who die ill, per unit of time."""
        if self.dying_ill is None:
            return np.zeros((len(X), self.clock.shape[1]))
        baseline_hazard = bounded_exp(self.dying_ill.baseline.log_hazard(self.clock))
        hazard_ratio = bounded_exp(self.dying_ill.predictor(X))
        return hazard_ratio * self._share(X, self.rates[ILLNESS] * baseline_hazard)

    def _share(self, X: Array, illness_rates: Array) -> Array:
        """Return the module's ratio of integrals, with these rates in its numerator."""
        ratios = {k: bounded_exp(curves.predictor(X)) for k, curves in self.exits.items()}
        log_survival = np.zeros((len(X), *illness_rates.shape[1:]))
        for k, ratio in ratios.items():
            log_survival -= ratio[..., None] * self.exit_hazards[k]
        healthy = np.exp(log_survival)
        leaving = np.zeros(healthy.shape[:2])
        for k, ratio in ratios.items():
            leaving += ratio * np.vecdot(healthy, self.rates[k])

        if self.dying_ill is not None:
            log_survival -= bounded_exp(self.dying_ill.predictor(X))[..., None] * self.death_hazard
        alive_and_ill = ratios[ILLNESS] * np.vecdot(np.exp(log_survival), illness_rates)
        return alive_and_ill / np.maximum(leaving, 1e-300)


def integrate_onsets(
    share: Callable[[Onsets, Array], Array],
    model: StateModel,
    X: Array,
    times: Array,
    start: float,
    *,
    rough: bool,
) -> Array:
    """Evaluate a `share`, which is a method of `Onsets`. The result has the shape (rows, times).

    The other arguments are those of `Onsets`. `rough` values are quicker.
    """
    values = np.zeros((len(X), times.shape[1]))
    if ILLNESS not in model.transitions or not values.size:
        return values
    steps = _ROUGH_STEPS if rough else _STEPS
    shared = Onsets(model, times, start, steps) if len(times) == 1 else None
    for rows in row_slices(len(X), times.shape[1] * len(steps), _CELLS_AT_ONCE):
        onsets = shared or Onsets(model, times[rows], start, steps)
        values[rows] = share(onsets, X[rows])
    return values
