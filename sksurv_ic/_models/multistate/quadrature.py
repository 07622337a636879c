"""Adaptive Gauss-Legendre quadrature over the unseen time of an exit.

Each route (see `routes`) has an integral over the time u in (low, high]. We substitute

    u = high - (high - low) * (1 - v**start_power)**end_power,    for v in (0, 1].

A hazard may be infinite where its clock reads 0, and a power above 1 removes that pole. The start
power is 1 unless the route starts at time 0. The end power is 1 unless the clock is reset and the
route ends at the death or the last news, where the duration of the illness is 0.

The range of v is cut into *panels*, each of which gets Gauss's rule. A panel is halved until that
no longer changes the route's integral, so the nodes suit one given set of curves.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from ..._curves.conditional import floored
from ..._curves.crossings import invert_by_bisection
from ..._data.sample import Sample
from ..._likelihood.curves import Curves
from ..._typing import Array
from ..._utils.groups import split_by
from ..._utils.slices import row_slices
from ...target.round_off import NARROW_INTERVAL_WIDTH
from .episodes.history import History
from .routes import Nodes, Routes, TransitionCurves
from .states import DEATH_AFTER_ILLNESS, ILLNESS, States

# A panel is halved until that changes its route's probability by less than this share.
_RELATIVE_TOLERANCE = 1e-6
# Once so much cumulative hazard has passed, the remainder of a route is lost in round-off.
_EXHAUSTING_HAZARD = 60.0
# Only a hazard of millions after the illness needs more halvings.
_MAX_HALVINGS = 24
# A sharp integrand needs a few panels at each depth. More than this are chasing round-off.
_MAX_OPEN_PANELS = 32
# The substitution makes each cumulative hazard start from 0 as this power of v, or a higher one.
_STARTING_POWER = 3.0
# The substitution's power is at most this, however steep the pole is.
_MAX_SUBSTITUTION_POWER = 30.0
# Round-off may put a node at v = 1, where a pole is. It is kept this far short.
_LARGEST_BELOW_ONE = np.nextafter(1.0, 0.0)
# So many routes are refined together, which bounds the memory.
_ROUTES_AT_ONCE = 4096


def place_nodes(
    routes: Routes, transitions: TransitionCurves, n_nodes: int, knots: Mapping[int, Array]
) -> Nodes:
    """Return enough nodes to integrate the routes under these curves, sorted by their sums.

    Each panel has `n_nodes`. For any transition, `knots` may hold times on its clock at which the
    panels must end if they integrate its density. Routes that need a transition without curves are
    left out.
    """
    is_possible = routes.is_possible(transitions)

    # One node does for a route that is a single time, or too narrow for its integrand to vary.
    width = routes.high - routes.low
    is_point = width <= NARROW_INTERVAL_WIDTH * routes.low
    log_width = np.log(np.where(width > 0, width, 1.0))
    midpoints = Nodes(
        routes.sum_number,
        routes.transition,
        time=routes.low + width / 2,
        log_weight=log_width,
        route_end=routes.high,
        time_to_end=width / 2,
        episode=routes.episode,
    )
    pieces = [midpoints.take(is_point & is_possible)]

    wide = np.flatnonzero(~is_point & is_possible)
    powers = _Powers.of(routes, wide, transitions)
    for same_exit in split_by(routes.transition, wide):
        for batch in row_slices(len(same_exit), 1, _ROUTES_AT_ONCE):
            integrals = _RouteIntegrals(routes, same_exit[batch], transitions, n_nodes, powers)
            panels = _refine(integrals.first_panels(knots), integrals.log_integrals)
            pieces.append(integrals.nodes(panels))

    nodes = Nodes.joined(pieces)
    return nodes.take(np.argsort(nodes.sum_number, kind="stable"))


def row_log_likelihood(
    sample: Sample, states: States, transitions: TransitionCurves, n_nodes: int
) -> Array:
    """Return each row's log-likelihood under these curves, with the floor that any score has."""
    nodes = place_nodes(Routes.of(sample, states), transitions, n_nodes, knots={})
    # The columns are for the outcome and for the entry, so a sum's number is its flat position.
    log_sums = np.full((len(sample), 2), -np.inf)
    log_sums[sample.entry == 0, 1] = 0.0
    for batch in row_slices(len(nodes.sum_number), 1):
        batch_nodes = nodes.take(batch)
        log_values = batch_nodes.log_values(sample, states, transitions)
        if sample.episodes is not None:
            history = History.of(sample.episodes, batch_nodes.episode)
            with np.errstate(all="ignore"):
                log_values += history.log_values(sample.episodes, transitions)
            log_values[np.isnan(log_values)] = -np.inf  # as for any other overflow
        np.logaddexp.at(log_sums.ravel(), batch_nodes.sum_number, log_values)
    with np.errstate(invalid="ignore"):
        return floored(log_sums[:, 0] - log_sums[:, 1], sample)


class _Powers(NamedTuple):
    """The substitution's powers, for the routes that have a pole at their `start` or `end`."""

    start: float
    end: float

    @classmethod
    def of(cls, routes: Routes, wide: Array, transitions: TransitionCurves) -> _Powers:
        """Return the powers that suit these curves, on the routes at the positions `wide`."""
        follows_duration = routes.states.follows_duration
        by_time = [curves for k, curves in transitions.items() if not follows_duration(k)]
        by_duration = [curves for k, curves in transitions.items() if follows_duration(k)]
        width = (routes.high - routes.low)[wide]
        return cls(
            start=_substitution_power(by_time, routes.sample, width[routes.low[wide] == 0]),
            end=_substitution_power(by_duration, routes.sample, width),
        )


def _substitution_power(transitions: list[Curves], sample: Sample, widths: Array) -> float:
    """Return the power that removes these hazards' poles at 0, on routes of these widths.

    Near 0, a cumulative hazard grows as t**shape, and so as v**(power * shape). The smallest shape
    decides. It is 1 plus the slope of the log hazard in log t, which we read at two early times.
    """
    if not (transitions and widths.size):
        return 1.0
    early_times = np.median(widths) * np.exp([[-8.0, -7.0]])
    reference_row = np.zeros_like(sample.X[:1])
    lowest_slope = min(
        np.diff(curves.log_hazard(reference_row, early_times)).item() for curves in transitions
    )
    lowest_shape = max(1 + lowest_slope, 1e-3)
    return float(np.clip(_STARTING_POWER / lowest_shape, 1.0, _MAX_SUBSTITUTION_POWER))


class _Panels(NamedTuple):
    """Ranges (start, end] of v, each with the position of its `route` among those being refined."""

    route: Array
    start: Array
    end: Array

    def take(self, mask: Array) -> _Panels:
        """Return the panels in the mask."""
        return _Panels(self.route[mask], self.start[mask], self.end[mask])

    def halves(self) -> _Panels:
        """Return all the first halves, followed by all the second halves."""
        middle = (self.start + self.end) / 2
        return _Panels(
            route=np.tile(self.route, 2),
            start=np.append(self.start, middle),
            end=np.append(middle, self.end),
        )


class _RouteIntegrals:
    """Gauss's rule on any panels of some routes.

    Parameters
    ----------
    routes : Routes
        All the routes of a sample.
    selected : ndarray of int
        The positions of the routes to integrate, all of which take the same exit.
    transitions : mapping of int to Curves
        The curves that make the integrand.
    n_nodes : int
        The number of nodes in a panel.
    powers : _Powers
        The substitution's powers.
    """

    def __init__(
        self,
        routes: Routes,
        selected: Array,
        transitions: TransitionCurves,
        n_nodes: int,
        powers: _Powers,
    ) -> None:
        """Find the range and the substitution of each selected route."""
        self.sample = routes.sample
        self.states = routes.states
        self.transitions = transitions
        self.n_nodes = n_nodes
        self.gauss_nodes, self.gauss_weights = roots_legendre(n_nodes)

        self.sum_number = routes.sum_number[selected]
        self.transition = routes.transition[selected]
        self.episode = routes.episode[selected]
        self.low = routes.low[selected]
        # Under a reset clock, these are the two ends of the interval of each route's death.
        self.death = None
        if self.states.resets_clock and self.transition[0] == ILLNESS:
            assert self.sample.death is not None
            self.death = self.sample.death[self.sum_number // 2]
        self.high = self._effective_ends(routes.high[selected])
        self.width = self.high - self.low

        self.start_power = np.where(self.low == 0, powers.start, 1.0)
        self.end_power = np.ones(len(selected))
        if self.death is not None:
            self.end_power[(self.death == self.high[:, None]).any(axis=1)] = powers.end

    def _effective_ends(self, high: Array) -> Array:
        """Return the routes' ends `high`, or any earlier time at which a huge hazard exhausts one.

        Otherwise every node could lie where the integrand has vanished. A later onset of illness
        spares the subject some hazard of dying ill, so the exits must outweigh all of that too.
        """
        X = self.sample.features[self.episode]
        n_exits = self.states.n_exits
        exits = [curves for k, curves in self.transitions.items() if k < n_exits]
        after_illness = [curves for k, curves in self.transitions.items() if k >= n_exits]

        if self.death is None:
            spared_hazard = _hazard_between(after_illness, X, self.low, high)
        else:
            shortest, longest = np.maximum(self.death[:, 0] - [high, self.low], 0.0)
            spared_hazard = _hazard_between(after_illness, X, shortest, longest)
        enough_hazard = _EXHAUSTING_HAZARD + spared_hazard
        ends_early = _hazard_between(exits, X, self.low, high) > enough_hazard
        if not ends_early.any():
            return high
        low = self.low[ends_early]
        exit_hazard_until = partial(_hazard_between, exits, X[ends_early], low)
        exhausted_at = invert_by_bisection(exit_hazard_until, enough_hazard[ends_early])
        just_after_low = low * (1 + NARROW_INTERVAL_WIDTH) + 1e-200
        ends = high.copy()
        ends[ends_early] = np.clip(exhausted_at, just_after_low, high[ends_early])
        return ends

    def first_panels(self, knots: Mapping[int, Array]) -> _Panels:
        """Return the panels that cut each route at the `knots`, which `place_nodes` describes."""
        no_knots = np.zeros(0)
        cuts = np.tile(knots.get(self.transition[0], no_knots), (len(self.low), 1))
        if self.death is not None:
            onsets = self.death[:, 1:] - knots.get(DEATH_AFTER_ILLNESS, no_knots)
            cuts = np.hstack([cuts, onsets])
        cuts = np.column_stack([self.low, np.sort(cuts), self.high])

        # Invert the substitution.
        share = np.clip((cuts - self.low[:, None]) / self.width[:, None], 0.0, 1.0)
        with np.errstate(divide="ignore"):
            powered = -np.expm1(np.log1p(-share) / self.end_power[:, None])
        v = powered ** (1 / self.start_power[:, None])
        route, position = np.nonzero(v[:, :-1] < v[:, 1:])
        return _Panels(route, start=v[route, position], end=v[route, position + 1])

    def nodes(self, panels: _Panels) -> Nodes:
        """Return the nodes of one panel after another."""
        half_length = (panels.end - panels.start)[:, None] / 2
        start_power = self.start_power[panels.route, None]
        end_power = self.end_power[panels.route, None]
        width = self.width[panels.route, None]
        v = panels.start[:, None] + half_length * (self.gauss_nodes + 1)

        # The distances from both ends are found apart, so that each is accurate when it is tiny.
        log_complement = np.log1p(-np.minimum(v**start_power, _LARGEST_BELOW_ONE))
        elapsed = np.maximum(-width * np.expm1(end_power * log_complement), 1e-300)
        time_to_end = np.maximum(width * np.exp(end_power * log_complement), 1e-300)
        log_derivative = (
            np.log(width * start_power * end_power)
            + (start_power - 1) * np.log(v)
            + (end_power - 1) * log_complement
        )
        route = panels.route.repeat(self.n_nodes)
        return Nodes(
            sum_number=self.sum_number[route],
            transition=self.transition[route],
            time=self.low[route] + elapsed.ravel(),
            log_weight=(np.log(half_length * self.gauss_weights) + log_derivative).ravel(),
            route_end=self.high[route],
            time_to_end=time_to_end.ravel(),
            episode=self.episode[route],
        )

    def log_integrals(self, panels: _Panels) -> Array:
        """Return the log of the integral over each panel."""
        log_values = self.nodes(panels).log_values(self.sample, self.states, self.transitions)
        return np.logaddexp.reduce(log_values.reshape(-1, self.n_nodes), axis=1)


def _hazard_between(transitions: list[Curves], X: Array, start: Array, end: Array) -> Array:
    """Return the transitions' total cumulative hazard between each row's `start` and `end`."""
    times = np.column_stack([start, end])
    total = np.zeros(len(end))
    for curves in transitions:
        total += np.diff(curves.cumulative_hazard(X, times))[:, 0]
    return total


def _refine(panels: _Panels, log_integrals: Callable[[_Panels], Array]) -> _Panels:
    """Halve the panels until each is accurate enough, and return those that were accepted.

    A panel's error is taken to be the difference between its integral and the sum over its halves,
    as a share of the whole route's integral.
    """
    accepted = []
    log_accepted_total = np.full(panels.route.max() + 1, -np.inf)
    log_whole = log_integrals(panels)
    for depth in range(_MAX_HALVINGS + 1):
        halves = panels.halves()
        log_halves = log_integrals(halves)
        log_route_total = log_accepted_total.copy()
        np.logaddexp.at(log_route_total, halves.route, log_halves)
        with np.errstate(all="ignore"):
            log_first_half, log_second_half = log_halves.reshape(2, -1)
            log_refined = np.logaddexp(log_first_half, log_second_half)
            log_total = log_route_total[panels.route]
            error = np.abs(np.exp(log_whole - log_total) - np.exp(log_refined - log_total))

        n_open_in_route = np.bincount(panels.route)[panels.route]
        may_halve = (n_open_in_route <= _MAX_OPEN_PANELS) & (depth < _MAX_HALVINGS)
        is_halved = (error > _RELATIVE_TOLERANCE) & may_halve
        accepted.append(panels.take(~is_halved))
        np.logaddexp.at(log_accepted_total, panels.route[~is_halved], log_refined[~is_halved])
        if not is_halved.any():
            break
        is_open = np.tile(is_halved, 2)
        panels = halves.take(is_open)
        log_whole = log_halves[is_open]
    return _Panels(*(np.hstack(field) for field in zip(*accepted, strict=True)))
