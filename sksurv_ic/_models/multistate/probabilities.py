"""The predicted probability of each state, and of having taken each exit, by given times.

For a subject who is in the first state at the start, let S(t) be the chance of still being there,
h[k] the hazard of transition k, and H the cumulative hazard of dying ill. Then

    cumulative incidence of exit k by t = integral to t of S(u) * h[k](u) du,
    chance of being ill at t            = integral to t of S(u) * h[illness](u)
                                                           * exp(H(u) - H(t)) du.

Under a reset clock, the last factor is exp(-H(t - u)), and `deaths.onsets` takes that integral.

For a smooth model, time is cut into short *segments*. The probability of leaving the first state in
a segment is the fall of S over it, which is exact. Quadrature only shares that out among the exits.
So the probabilities lie in [0, 1] and sum to 1, whatever its error.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from ..._likelihood.curves import Curves
from ..._typing import Array
from ..._utils.groups import spread_indices
from ..._utils.slices import row_slices
from ..._utils.special import bounded_exp
from .deaths.onsets import Onsets, integrate_onsets
from .model import StateModel, as_state_model
from .states import DEATH_AFTER_ILLNESS, ILLNESS
from .step_incidences import StepIncidences

# So many of the training times end a segment, and as many more ends are spread over their range.
_N_SEGMENTS = 32
# Each segment gets Gauss's rule with this many nodes, on the scale of log time.
_N_NODES = 5
_GAUSS_NODES, _GAUSS_WEIGHTS = roots_legendre(_N_NODES)
# Before the data, segments end at these multiples of the first time, to follow a pole at 0.
_EARLY_MULTIPLES = 4.0 ** -np.arange(1, 40)
# After the data, they end at these multiples of the last time, ever further apart.
_LATE_MULTIPLES = 2.0 ** np.r_[0.125, 0.25, 0.5, 0.75, 1:8:0.5, 8:41:2]
# Rows are taken in slices with at most this many values at the nodes, which bounds the memory.
_CELLS_AT_ONCE = 2**17


class StateProbabilities(NamedTuple):
    """The probabilities for some rows at some times.

    Attributes
    ----------
    first_state : ndarray of shape (rows, times)
        The probability of still being in the first state.
    ill : ndarray of shape (rows, times)
        The probability of being alive and ill. It has no meaning under competing risks.
    incidences : ndarray of shape (rows, exits, times)
        The cumulative incidence of each exit.
    """

    first_state: Array
    ill: Array
    incidences: Array


def integration_grid(training_times: Array, *, rough: bool = False) -> Array:
    """Return the ends of segments over which any fitted hazard is close to a polynomial.

    `training_times` are sorted and positive. A `rough` grid has far fewer segments, which is enough
    for the differences from which a standard error comes.
    """
    first = training_times[0]
    last = training_times[-1]
    if rough:
        early = first * _EARLY_MULTIPLES[1:12:5]
        within = [training_times[spread_indices(len(training_times), _N_SEGMENTS // 4)]]
    else:
        early = first * _EARLY_MULTIPLES
        within = [
            training_times[spread_indices(len(training_times), _N_SEGMENTS)],
            np.linspace(first, last, _N_SEGMENTS // 2),
            np.geomspace(first, last, _N_SEGMENTS // 2),
        ]
    return np.unique(np.hstack([early, *within, last * _LATE_MULTIPLES]))


def state_probabilities(
    curves: Curves, X: Array, times: Array, start: float, grid: Array
) -> StateProbabilities:
    """Return the probabilities at flat `times`, for rows that are in the first state at `start`.

    `curves` are a `StateModel` or `StepIncidences`, and `grid` is an `integration_grid`. Times
    before the start count as the start. For a smooth model, those after the grid count as its end.
    """
    if isinstance(curves, StepIncidences):
        return _step_probabilities(curves, len(X), times, start)

    model = as_state_model(curves)
    times = np.clip(times, start, max(grid[-1], start))
    inner_ends = grid[(start < grid) & (grid < times.max(initial=0))]
    ends = np.union1d(times, np.append(start, inner_ends))
    # Without rows there is still one slice, which gives the empty results their shapes.
    slices = row_slices(max(len(X), 1), _N_NODES * len(ends), _CELLS_AT_ONCE)
    pieces = [_smooth_probabilities(model, X[rows], ends) for rows in slices]
    wanted = np.searchsorted(ends, times)
    probabilities = StateProbabilities(
        first_state=np.concatenate([piece.first_state[..., wanted] for piece in pieces]),
        ill=np.concatenate([piece.ill[..., wanted] for piece in pieces]),
        incidences=np.concatenate([piece.incidences[..., wanted] for piece in pieces]),
    )
    if model.states.resets_clock:
        share_ill = integrate_onsets(Onsets.share_ill, model, X, times[None], start, rough=False)
        ill = (1 - probabilities.first_state) * share_ill
        return probabilities._replace(ill=np.minimum(ill, probabilities.incidences[:, ILLNESS]))
    return probabilities


def _step_probabilities(
    curves: StepIncidences, n_rows: int, times: Array, start: float
) -> StateProbabilities:
    """Return the probabilities under the NPMLE, which are the same for all rows."""
    to_come = curves.mass_to_come(np.append(start, np.maximum(times, start)))
    survival = to_come.sum(axis=0) + curves.mass_beyond
    incidences = to_come[:, :1] - to_come[:, 1:]
    if survival[0] == 0:  # no mass is left at the start, so nothing happens after it
        first_state = np.ones(len(times))
    else:
        first_state = survival[1:] / survival[0]
        incidences /= survival[0]
    return StateProbabilities(
        first_state=np.repeat(first_state[None], n_rows, axis=0),
        ill=np.zeros((n_rows, len(times))),
        incidences=np.repeat(incidences[None], n_rows, axis=0),
    )


def _smooth_probabilities(model: StateModel, X: Array, ends: Array) -> StateProbabilities:
    """Return the probabilities at the sorted `ends` of segments, of which the start is first."""
    cumulative_hazard = model.cumulative_hazard(X, ends[None])
    if ends[0] > 0:
        cumulative_hazard = cumulative_hazard - cumulative_hazard[:, :1]
    else:
        cumulative_hazard[:, 0] = 0.0
    cumulative_hazard = np.maximum.accumulate(cumulative_hazard, axis=1)  # against round-off
    first_state = np.exp(-cumulative_hazard)
    leaving = first_state[:, :-1] * -np.expm1(-np.diff(cumulative_hazard))

    # In the subscripts, i is the row, k the exit, s the segment, and n the node within it.
    nodes = _segment_nodes(ends)
    hazard_ratios, rates, survival = _density_factors(model, X, nodes)
    flows = np.einsum("ins,kns->iks", survival, rates) * hazard_ratios[..., None]
    scale = leaving / np.maximum(flows.sum(axis=1), 1e-300)
    incidences = np.cumulative_sum(flows * scale[:, None], axis=2, include_initial=True)

    # If nobody dies ill, the chance of being ill is the incidence of the illness.
    ill = incidences[:, ILLNESS].copy()
    states = model.states
    dies_ill = states.is_illness_death and DEATH_AFTER_ILLNESS in model.transitions
    if dies_ill and not states.resets_clock:
        dying_ill = model.transitions[DEATH_AFTER_ILLNESS]
        death_ratio = bounded_exp(dying_ill.predictor(X))
        hazard_at_ends = dying_ill.baseline.cumulative_hazard(ends)
        hazard_at_nodes = dying_ill.baseline.cumulative_hazard(nodes)

        # Those who fall ill at a node must also live to the end of its segment.
        log_baseline_survival = np.minimum(hazard_at_nodes - hazard_at_ends[1:], 0.0)
        survival *= np.exp(death_ratio[..., None] * log_baseline_survival)
        baseline_flow = np.einsum("ins,ns->is", survival, rates[ILLNESS])
        newly_ill = baseline_flow * hazard_ratios[:, [ILLNESS]] * scale

        # Those who were ill already must live through the whole segment.
        stays_alive = np.exp(-death_ratio * np.maximum(np.diff(hazard_at_ends), 0.0))
        for segment in range(len(ends) - 1):
            ill[:, segment + 1] = ill[:, segment] * stays_alive[:, segment] + newly_ill[:, segment]
    return StateProbabilities(first_state, ill, np.minimum(incidences, 1.0))


def _segment_nodes(ends: Array) -> Array:
    """Return the times of Gauss's nodes in log time, of shape (nodes, segments)."""
    positive_ends = np.maximum(ends, 1e-300)
    if ends[0] == 0 and len(ends) > 1:
        # Log time has no beginning, so the first segment's nodes start at a hundredth of its end.
        positive_ends[0] = ends[1] / 100 + 1e-300
    log_ends = np.log(positive_ends)
    return np.exp(log_ends[:-1] + np.diff(log_ends) * (_GAUSS_NODES[:, None] + 1) / 2)


def _density_factors(model: StateModel, X: Array, nodes: Array) -> tuple[Array, Array, Array]:
    """Return three factors whose product is each exit's density at the nodes, times their weights.

    The product is right only up to a constant for each row and segment. Leaving that out keeps the
    factors from underflowing under a huge hazard.

    Returns
    -------
    hazard_ratios : ndarray of shape (rows, exits)
        Each row's hazard ratio, or 0 for an exit that never happens.
    rates : ndarray of shape (exits, nodes, segments)
        The baseline hazard times the node's weight, relative to the largest in the segment.
    survival : ndarray of shape (rows, nodes, segments)
        The chance of being in the first state, relative to that at the segment's first node.
    """
    n_exits = model.states.n_exits
    hazard_ratios = np.zeros((len(X), n_exits))
    cumulative_hazards = np.zeros((n_exits, *nodes.shape))
    log_rates = np.full((n_exits, *nodes.shape), -1e300)  # finite, so that it can be subtracted
    # The nodes lie in log time, so their weights in time have the factor t.
    log_weights = np.log(_GAUSS_WEIGHTS[:, None] * nodes)
    for k, exit_model in model.exits.items():
        hazard_ratios[:, k] = bounded_exp(exit_model.predictor(X)[:, 0])
        cumulative_hazards[k] = exit_model.baseline.cumulative_hazard(nodes)
        log_rates[k] = exit_model.baseline.log_hazard(nodes) + log_weights

    rates = np.maximum(np.exp(log_rates - log_rates.max(axis=(0, 1))), 1e-100)
    log_baseline_survival = np.minimum(cumulative_hazards[:, :1] - cumulative_hazards, 0.0)
    survival = np.exp(np.tensordot(hazard_ratios, log_baseline_survival, axes=1))
    return hazard_ratios, rates, survival


@dataclass(frozen=True)
class IncidenceView:
    """A `View` of a model as curves whose survival is 1 minus the incidence of one exit.

    The intervals for a survival curve then serve for a cumulative incidence.

    Attributes
    ----------
    exit : int
        The number of the exit.
    start : float
        The incidence is for those who are in the first state at this time.
    grid : ndarray
        An `integration_grid`.
    """

    exit: int
    start: float
    grid: Array

    def __call__(self, curves: Curves, start: float) -> Curves:
        """Return the view of one stratum's curves, which begin no earlier than `start`."""
        return _IncidenceCurves(curves, self, max(start, self.start))

    def incidences(self, curves: Curves, X: Array, times: Array, start: float) -> Array:
        """Return every exit's incidence from `start`, of shape (rows, exits, times)."""
        return state_probabilities(curves, X, times, start, self.grid).incidences


@dataclass(frozen=True)
class _IncidenceCurves(Curves):
    """What a `view` makes of the curves of a `model`, from the time `start`."""

    model: Curves
    view: IncidenceView
    start: float

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        """Return -log(1 - incidence). All rows must have the same times."""
        incidences = self.view.incidences(self.model, X, times[0], self.start)
        with np.errstate(divide="ignore"):
            return -np.log1p(-incidences[:, self.view.exit])

    def log_hazard(self, X: Array, times: Array) -> Array:
        """Refuse, since the intervals for an incidence need no hazard."""
        raise NotImplementedError
