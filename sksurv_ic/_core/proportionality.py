"""The score test of effects that stay the same at all times.

The alternative adds gamma·x·g(t) to a row's log cumulative hazard or log odds, where g is the
reference row's share with the event, as in Grambsch and Therneau's test on the Kaplan-Meier scale.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from .._typing import Array
from .covariance import sandwich_root
from .curves import Conditional, row_slices
from .effects import PO
from .inference import ChiSquaredTest, HotellingTest
from .leverage import Leverage
from .sample import Sample, sum_by
from .terms import likelihood_terms

# Polynomials in g up to this degree stand in for every change of the baseline.
_BASELINE_DEGREE = 4
# An exact time is read as an interval this much shorter than itself.
_INSTANT = 1e-5


def proportionality_test(
    parts: list[tuple[Conditional, Sample]], sample: Sample, spread: Array
) -> Callable[[Array], ChiSquaredTest]:
    """Of any mask over the features. The `parts` are the strata, whose `row` is in `sample`."""
    d, X = len(spread), (sample.X - np.average(sample.X, 0, sample.weight)) / spread
    scores, information = np.zeros((2 * d, len(sample))), np.zeros((2 * d, 2 * d))
    for curves, rows in parts:
        scores[:, rows.row], own = _beside_the_rest(*_derivatives(curves, rows, X[rows.row]), 2 * d)
        information += own
    scores, information = _beside_the_rest(scores, information, d)
    leverage, floor = Leverage.of(sample) if sample.robust else None, 1e-8 * sample.weight.sum()
    # Under right truncation the observed information may be negative.
    usable = sample.cutoff is None and np.linalg.eigvalsh(information)[0] > -floor
    if leverage or not usable:
        root = sandwich_root(scores, sample)
        if usable:  # squared scores alone reject too often, so they give only the design effect
            root *= np.sqrt(
                np.abs(np.diag(information)) / (scores**2 @ (1 / sample.weight) + floor)
            )[:, None]
        root *= leverage.of_coefficients(np.eye(d)).factor[:, None] if leverage else 1.0
        information = root @ root.T
    known = np.diag(information) > floor
    information = np.where(np.outer(known, known), information, 0.0)
    total = np.where(known, scores.sum(axis=1), 0.0)

    def test(subset: Array) -> ChiSquaredTest:
        plain = ChiSquaredTest.of_normal(total[subset], information[np.ix_(subset, subset)])
        if not leverage:
            return plain
        return HotellingTest.of_test(plain, leverage.joint_df(np.eye(d)[subset & known]))

    return test


def _beside_the_rest(scores: Array, information: Array, size: int) -> tuple[Array, Array]:
    """The efficient scores and the information of the first parameters."""
    taken = np.linalg.lstsq(information[size:, size:], information[size:, :size], 1e-9)[0].T
    own = information[:size, :size] - taken @ information[size:, :size]
    return scores[:size] - taken @ scores[size:], own


def _derivatives(curves: Any, sample: Sample, X: Array) -> tuple[Array, Array]:
    """The rows' weighted scores and the information, of x·g, x and polynomials in g."""
    terms, model = likelihood_terms(sample), curves.curves
    left = np.where(terms.pointlike, terms.right * (1 - _INSTANT), terms.left)
    ends = np.column_stack([left, terms.last_seen])
    hazard = np.minimum(model.cumulative_hazard(terms.X, ends), 1e100)
    odds = terms.event / np.expm1(np.clip(np.diff(hazard)[:, 0], 1e-100, 700.0))
    # The curve at each end over the term's probability, and its relative derivatives in the link.
    shares = np.column_stack([1 + odds, -np.where(odds > 1e-15, odds, 0.0)])
    fall = -np.expm1(-hazard) if model.effect == PO else hazard
    bend = fall * (2 * fall - 1) if model.effect == PO else fall * (fall - 1)
    g = 1 - curves.survival(0 * terms.X, ends)
    basis, size = (
        legvander(2 * g / (g.max() or 1.0) - 1, _BASELINE_DEGREE),
        2 * X.shape[1] + _BASELINE_DEGREE + 1,
    )
    by_row, information = np.zeros((size, len(sample))), np.zeros((size, size))
    for run in row_slices(len(terms), size, 2**17):
        own, weight = X[terms.row[run], None], terms.weight[run]
        design = np.dstack([own * basis[run, :, 1:2], own * basis[run, :, :1], basis[run]])
        scores, flat = (
            np.einsum("te,tek->kt", -(shares[run] * fall[run]), design),
            design.reshape(-1, size),
        )
        information += (scores * weight) @ scores.T
        information -= (flat.T * (shares[run] * bend[run] * weight[:, None]).ravel()) @ flat
        sum_by(terms.row[run], scores * weight, out=by_row)
    return by_row, information
