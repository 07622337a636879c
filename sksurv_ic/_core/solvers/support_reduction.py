"""Maximise over free coefficients and very many non-negative jumps, most of which stay zero.

Each round adds the most promising jump of every gap to the positive ones, takes a joint Newton
step under non-negativity, and drops the zeros. It ends when that step promises next to nothing:
the slope is then zero in every positive jump and not above zero in any other, which are the
optimality conditions.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import LinAlgError

from ..._typing import Array
from . import newton
from .chain import ChainInformation

# Two jumps may lie in exactly the same intervals, and then only their sum has any curvature.
DAMPING = (1e-10, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e4, 1e8)
_POOR_LENGTH = 0.05
_RELEASING_ROUNDS = 6


class Point(Protocol):
    """The objective at one vector of coefficients and jumps."""

    @property
    def value(self) -> float: ...

    @property
    def gradient(self) -> Array: ...

    def information(self, working: Array) -> ChainInformation:
        """Minus the Hessian in the coefficients and the `working` jumps."""


class JumpSolution(NamedTuple):
    """Where the search ended, and its last Newton step."""

    params: Array
    last_step: Array
    converged: bool
    n_iter: int


def maximize_jumps(
    objective: Callable[[Array], Point], start: Array, n_coef: int, tolerance: float, needed: Array
) -> JumpSolution:
    """The search ends with the first step that promises a gain below `tolerance`.

    The `needed` jumps can never be zero, and move on the log scale: a row with a huge hazard
    ratio makes its own jump that many times smaller than the others.
    """
    in_logs = np.append(np.zeros(n_coef, dtype=bool), needed)
    with np.errstate(all="ignore"):  # a trial point may be far too bold
        params, at, step, caution = start, objective(start), np.zeros_like(start), 0
        for n_iter in range(1, newton.MAX_ITERATIONS + 1):
            working = _working_set(params[n_coef:], at.gradient[n_coef:])
            moving = np.concatenate([np.ones(n_coef, dtype=bool), working])
            step = np.zeros_like(params)
            information = information_in_logs(at, params[n_coef:], working, needed)
            gradient = at.gradient[moving]
            room = np.where(in_logs, np.inf, params)[moving]
            step[moving] = _step(information, gradient, room, DAMPING[caution:])
            gain = float(at.gradient @ step)
            last = gain <= tolerance
            reach = 2 + np.abs(params[:n_coef]).max(initial=0.0)
            length = reach / max(np.abs(step[:n_coef]).max(initial=0.0), reach)
            for _ in range(1 if last else newton.MAX_HALVINGS):
                trial = params + length * step
                trial[n_coef:] = np.maximum(trial[n_coef:], 0.0)
                trial[in_logs] = params[in_logs] * np.exp(length * step[in_logs] / params[in_logs])
                there = objective(trial)
                if there.value - at.value >= (-tolerance if last else 1e-4 * length * gain):
                    params, at = trial, there
                    break
                length /= 2
            else:  # rounding hides gains this small; anything larger is a real stall
                if last or caution > 0:
                    return JumpSolution(params, step, gain <= 1e3 * tolerance, n_iter)
            if last and caution == 0:
                return JumpSolution(params, step, True, n_iter)
            caution = min(caution + 2, 6) if length < _POOR_LENGTH else max(caution - 1, 0)
    return JumpSolution(params, step, False, newton.MAX_ITERATIONS)


def information_in_logs(at: Point, jumps: Array, working: Array, needed: Array) -> ChainInformation:
    """The information, with the curvature that the log scale adds to a `needed` jump.

    That is nothing at the maximum, but a jump that makes its row certain has no other.
    """
    information = at.information(working)
    if not needed.any():
        return information
    slope = np.minimum(at.gradient[-len(jumps) :], 0.0)
    return information.stiffened(np.divide(-slope, jumps, 0 * jumps, where=needed)[working])


def _working_set(jumps: Array, slope: Array) -> Array:
    positive = jumps > 0
    if positive.all():
        return positive
    promise, starts = np.where(positive, 0.0, slope), positive.copy()
    starts[0] = True
    best = np.maximum.reduceat(promise, np.flatnonzero(starts))[np.cumsum(starts) - 1]
    return positive | ((promise == best) & (promise > 0))


def _step(
    information: ChainInformation, gradient: Array, params: Array, damping: Sequence[float]
) -> Array:
    if not gradient.any():
        return gradient
    for amount in damping:
        try:
            step = _bounded_step(information.damped(amount), gradient, params)
        except LinAlgError:
            continue
        if gradient @ step > 0:
            return step
    # Projected steepest ascent always climbs.
    d = len(information.corner)
    curvature = np.abs(np.diag(information.corner)) + 1e-100
    step = gradient / np.concatenate([curvature, information.jump_curvature])
    step[d:] = np.maximum(step[d:], -params[d:])
    return step


def _bounded_step(information: ChainInformation, gradient: Array, params: Array) -> Array:
    """Block pivoting: pin the jumps that go negative at zero, and release those that pull away."""
    d = len(information.corner)
    bounded, free = np.arange(len(params)) >= d, np.ones(len(params), dtype=bool)
    for attempt in range(len(params) + 1 + _RELEASING_ROUNDS):
        step = np.where(free, 0.0, -params)
        pull = gradient - information @ step if step.any() else gradient
        if free.any():
            step[free] = information.restricted(free[d:]).solve(pull[free])
        flipped = bounded & (params + step < 0)
        if attempt < _RELEASING_ROUNDS and not free.all():
            flipped |= ~free & (gradient > information @ step)
        if not flipped.any():
            break
        free ^= flipped
    return step
