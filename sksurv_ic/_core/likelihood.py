"""The log-likelihood of a smooth model for exact, censored and truncated rows.

A row adds log[S(left | x) - S(right | x)] - log S(entry | x), with the density in place of the
difference for an exact time. The link differentiates that with respect to three numbers per row,
and the chain rule here carries the result to (gamma, mu, kappa, p).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._baselines.smooth.baseline import SmoothModel, link_of
from .._baselines.smooth.families import Gamma
from .._baselines.smooth.increments import ClockDerivatives, Piece, build_pieces
from .._typing import Array
from .effects import Link, RowTerms
from .solvers.newton import Evaluation
from .terms import Block, Kind

_SHAPE_STEP = 2e-4
_MOST_CELLS_KEPT = 25_000_000


class _Channel(NamedTuple):
    """How one of a row's three numbers depends on a run of the parameters: jacobian * scale."""

    term: int
    params: slice
    jacobian: Array
    scale: Array | float = 1.0
    clock: ClockDerivatives | None = None


class SmoothLikelihood:
    """The likelihood of these blocks for models of one form.

    With `fixed_clock`, mu and kappa stay at the values in `model` and their derivatives are not
    needed, so the basis is computed once (unless gamma moves it, or it is too large to keep).
    """

    def __init__(self, blocks: list[Block], model: SmoothModel, fixed_clock: bool = False) -> None:
        self.blocks, self.model = blocks, model
        self._fixed_clock, self._pieces = fixed_clock and not model.accelerated, None
        cells = len(model.weights) * sum(len(block.weight) for block in blocks)
        if self._fixed_clock and cells <= _MOST_CELLS_KEPT:
            self._pieces = [self._build(model, block, block.weight * 0) for block in blocks]

    def _build(self, model: SmoothModel, block: Block, eta: Array) -> list[Piece]:
        pieces = build_pieces(model, block, eta)
        return [replace(piece, ends=()) for piece in pieces] if self._fixed_clock else pieces

    def __call__(self, params: Array) -> Evaluation:
        """The value, gradient and Hessian."""
        linear, curvature = self.split(params)
        return linear._replace(hessian=linear.hessian + curvature)

    def split(self, params: Array) -> tuple[Evaluation, Array]:
        """The evaluation as if the baseline were linear in all parameters, and what that omits.

        The omitted part of the Hessian has mean zero.
        """
        size = len(params)
        value, gradient, (half, curvature) = 0.0, np.zeros(size), np.zeros((2, size, size))
        for block, terms, channels in self._differentiate(params):
            value += block.weight @ terms.value
            for number, one in enumerate(channels):
                multiplier = block.weight * terms.gradient[one.term] * one.scale
                gradient[one.params] += one.jacobian @ multiplier
                if one.clock is not None:
                    curvature[one.params, one.params] += one.clock.curvature(multiplier)
                bend = terms.hessian[one.term] * (block.weight * one.scale)
                weighted = one.jacobian * (bend[one.term] * one.scale / 2)
                for other in channels[number + 1 :]:
                    cross = bend[other.term] * other.scale
                    if other.params == one.params:  # one product serves both
                        weighted += other.jacobian * cross
                    else:
                        half[one.params, other.params] += (one.jacobian * cross) @ other.jacobian.T
                half[one.params, one.params] += weighted @ one.jacobian.T
        return Evaluation(value, gradient, half + half.T), curvature

    def scores(self, params: Array) -> Iterator[tuple[Block, Array]]:
        """Each block with its rows' weighted gradients, of shape (parameters, rows)."""
        for block, terms, channels in self._differentiate(params):
            scores = np.zeros((len(params), len(block.weight)))
            for one in channels:
                multiplier = block.weight * terms.gradient[one.term] * one.scale
                scores[one.params] += one.jacobian * multiplier
            yield block, scores

    def _differentiate(self, params: Array) -> Iterator[tuple[Block, RowTerms, list[_Channel]]]:
        model = self.model.at(params)
        weights, n_features = model.weights, model.n_features
        for number, block in enumerate(self.blocks):
            eta = model.coef @ block.X
            pieces = self._pieces[number] if self._pieces else self._build(model, block, eta)
            totals, logs = zip(*(piece.at(weights) for piece in pieces), strict=True)
            channels = []
            if model.accelerated:
                eta = np.zeros_like(eta)
            elif n_features:
                channels.append(_Channel(0, slice(0, n_features), block.X))
            for term, (piece, total) in enumerate(zip(pieces, totals, strict=True), start=1):
                channels.append(_piece_channel(model, block, term, piece, total))
            yield block, row_terms(link_of(model), block.kind, eta, *logs), channels


class _GammaLikelihood(SmoothLikelihood):
    """Kappa is the gamma family's shape too. SciPy has no derivative in that, so differences do."""

    def split(self, params: Array) -> tuple[Evaluation, Array]:
        at, curvature = super().split(params)
        up, down = (each(params) for each in self._reshaped())
        kappa, cross = self.model.n_features + 1, (up.gradient - down.gradient) / (2 * _SHAPE_STEP)
        at.gradient[kappa] += (up.value - down.value) / (2 * _SHAPE_STEP)
        at.hessian[kappa] += cross
        at.hessian[:, kappa] += cross
        at.hessian[kappa, kappa] += (up.value - 2 * at.value + down.value) / _SHAPE_STEP**2
        return at, curvature

    def scores(self, params: Array) -> Iterator[tuple[Block, Array]]:
        reshaped = [each._differentiate(params) for each in self._reshaped()]
        for (block, scores), up, down in zip(super().scores(params), *reshaped, strict=True):
            slope = (up[1].value - down[1].value) / (2 * _SHAPE_STEP)
            scores[self.model.n_features + 1] += block.weight * slope
            yield block, scores

    def _reshaped(self) -> list[SmoothLikelihood]:
        models = (replace(self.model, family=Gamma(step)) for step in (_SHAPE_STEP, -_SHAPE_STEP))
        return [SmoothLikelihood(self.blocks, model) for model in models]


def smooth_likelihood(
    blocks: list[Block], model: SmoothModel, fixed_clock: bool = False
) -> SmoothLikelihood:
    """The likelihood that suits the model's family."""
    kind = _GammaLikelihood if isinstance(model.family, Gamma) else SmoothLikelihood
    return kind(blocks, model, fixed_clock)


def _piece_channel(
    model: SmoothModel, block: Block, term: int, piece: Piece, total: Array
) -> _Channel:
    if not piece.ends:
        return _Channel(term, slice(model.n_features + 2, None), piece.matrix, 1 / total)
    clock = ClockDerivatives(model, block, piece, total)
    return _Channel(term, slice(-len(clock.jacobian), None), clock.jacobian, 1.0, clock)


def row_terms(
    link: Link, kind: Kind, eta: Array, log_tail: Array, log_mass: Array | None = None
) -> RowTerms:
    """The link's terms, differentiated in eta and in relative changes of the tail and the mass."""
    if log_mass is None:
        _, gradient, hessian = terms = link.rows(eta, np.maximum(-log_tail, 0.0), None, False)
        hessian[1, 1] += gradient[1]
        for odd in (gradient[1], hessian[0, 1], hessian[1, 0]):
            odd *= -1
        return terms

    # `inside` and `beyond` are the shares of the probability past the left end. An exact time is
    # the limit of a shrinking interval.
    log_ratio = log_mass - log_tail
    inside: Array | float = 0.0
    beyond: Array | float = 1.0
    stretch: Array | float = 1.0
    before, log_within = -log_tail, log_ratio
    if kind is not Kind.AT:
        excess = np.log1p(np.exp(-np.minimum(np.abs(log_ratio), 700.0)))
        within = np.maximum(log_ratio, 0.0) + excess
        before = -np.maximum(log_tail, log_mass) - excess
        log_within = np.where(log_ratio < -40, log_ratio, np.log(within))
        inside, beyond = -np.expm1(-within), np.exp(-within)
        stretch = inside / within
    before = np.zeros_like(eta) if kind is Kind.BEFORE else np.maximum(before, 0.0)
    _, gradient, hessian = terms = link.rows(eta, before, log_within, kind is Kind.AT)
    if kind is Kind.BEFORE:  # no hazard gathers before time 0, whatever the parameters
        gradient[1] = hessian[1] = hessian[:, 1] = 0.0

    def pull_back(by_before: Array, by_within: Array) -> tuple[Array, Array]:
        spread = stretch * by_within
        return -beyond * by_before - spread, spread - inside * by_before

    by_before, spread = gradient[1], stretch * gradient[2]
    tail_row, mass_row = pull_back(hessian[1, 1:], hessian[2, 1:])
    tail_tail, tail_mass = pull_back(*tail_row)
    mass_mass = pull_back(*mass_row)[1]
    hessian[1, 1] = tail_tail + by_before * beyond**2 + spread * (1 + beyond - stretch)
    hessian[1, 2] = tail_mass + by_before * beyond * inside + spread * (stretch - beyond)
    hessian[2, 1] = hessian[1, 2]
    hessian[2, 2] = mass_mass + by_before * inside**2 - spread * (inside + stretch)
    hessian[0, 1:] = hessian[1:, 0] = pull_back(hessian[0, 1], hessian[0, 2])
    gradient[1:] = pull_back(gradient[1], gradient[2])
    return terms
