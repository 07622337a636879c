"""The score test of proportional hazards or odds: do the effects stay the same at all times?

The *link* is a row's log cumulative hazard under proportional hazards, and its log odds of the
event under proportional odds. The alternative hypothesis adds to the link

    g(t) · x @ gamma  +  x @ beta  +  a polynomial in g(t),

where g(t) is the reference row's share with the event by time t, rescaled to [-1, 1]. That is the
Kaplan-Meier scale of Grambsch and Therneau's test. The null hypothesis is gamma = 0.

The other two parts are nuisance parameters: beta stands for a change of the coefficients, and the
polynomial for any smooth change of the baseline, whichever baseline was fitted. Each stratum has
its own polynomial. The test uses the *efficient score* of gamma, which is its score less the part
that the scores of the nuisance parameters predict. It needs the fitted curves, but no refit.

A model with several transitions has a link, a g and all three parts for each of them. It supplies
its own `StratumScores`, which it builds from the `TermDerivatives` of each transition.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.polynomial.legendre import legvander

from .._curves.conditional import ConditionalCurves
from .._data.sample import Sample
from .._likelihood.effects import PO
from .._likelihood.model import Model
from .._likelihood.terms import likelihood_terms
from .._typing import Array
from .._utils.groups import sum_by
from .._utils.slices import row_slices
from .chi_squared import ChiSquaredTest, HotellingTest
from .covariance import sandwich_root
from .leverage import Leverage

# Polynomials in g up to this degree stand in for every change of the baseline.
_BASELINE_DEGREE = 4
N_POLYNOMIALS = _BASELINE_DEGREE + 1

# An exact time is read as an interval that ends there, and whose width is this share of the time.
_EXACT_TIME_WIDTH = 1e-5

# Information up to this size, per subject, is round-off.
_NEGLIGIBLE_INFORMATION = 1e-8

# The scores of about this many terms times parameters are held at once.
_CELLS_AT_ONCE = 2**16


class StratumScores(Protocol):
    """One stratum's score and information for the alternative, at the fitted model.

    The parameters are gamma, beta and the polynomial's coefficients, in that order. Within each of
    those parts, any transitions come one after another.

    Attributes
    ----------
    score : ndarray of shape (parameters,)
        The gradient of the stratum's log-likelihood.
    information : ndarray of shape (parameters, parameters)
        Minus its Hessian, or a steadier estimate of the same.
    variance : ndarray of shape (parameters, parameters)
        The covariance of the score among independent subjects. It estimates the same matrix.
    """

    score: Array
    information: Array
    variance: Array

    def add_row_scores(self, combinations: Array, *, out: Array) -> None:
        """Add linear combinations of each row's weighted scores to that row's column of `out`.

        `combinations` has the shape (m, parameters), and `out` has (m, rows of all strata).
        """


def tested_features(sample: Sample, spread: Array, is_estimated: Array) -> Array:
    """Return the features centred and divided by their spread, with 0 for those not estimated."""
    centred = sample.X - np.average(sample.X, axis=0, weights=sample.weight)
    return centred / np.where(is_estimated, spread, np.inf)


def proportionality_test(
    strata: Sequence[StratumScores], sample: Sample, n_transitions: int = 1
) -> Callable[[Array], ChiSquaredTest]:
    """Return a function that tests the effects in any mask for a change with time.

    The mask has an entry for each feature, for one transition after another.

    Parameters
    ----------
    strata : sequence of StratumScores
        The scores of each stratum.
    sample : Sample
        All the rows, with the features that are to be tested.
    n_transitions : int
        The number of hazards on which each feature has an effect.
    """
    # Each row of this matrix marks the feature to which one effect belongs.
    feature_of_effect = np.tile(np.eye(sample.X.shape[1]), (n_transitions, 1))
    n_effects = len(feature_of_effect)

    # Remove each stratum's own polynomial, and then beta, which all strata share.
    without_baseline = [_efficient_map(stratum.information, 2 * n_effects) for stratum in strata]
    pooled_score = np.zeros(2 * n_effects)
    pooled_information = np.zeros((2 * n_effects, 2 * n_effects))
    pooled_variance = np.zeros((2 * n_effects, 2 * n_effects))
    for stratum, projection in zip(strata, without_baseline, strict=True):
        pooled_score += projection @ stratum.score
        pooled_information += projection @ stratum.information @ projection.T
        pooled_variance += projection @ stratum.variance @ projection.T
    without_beta = _efficient_map(pooled_information, n_effects)
    score = without_beta @ pooled_score
    information = without_beta @ pooled_variance @ without_beta.T

    leverage = Leverage.of(sample) if sample.needs_sandwich else None
    negligible = _NEGLIGIBLE_INFORMATION * sample.weight.sum()
    # Under right truncation the observed information may be negative.
    is_usable = sample.cutoff is None and np.linalg.eigvalsh(information)[0] > -negligible
    if is_usable and leverage is None:
        covariance = information
    else:
        row_scores = np.zeros((n_effects, len(sample)))
        for stratum, projection in zip(strata, without_baseline, strict=True):
            stratum.add_row_scores(without_beta @ projection, out=row_scores)
        root = sandwich_root(row_scores, sample)
        if is_usable:
            # Squared scores alone reject too often. So they give only the design effect, by which
            # the information is multiplied.
            plain_variance = row_scores**2 @ (1 / sample.weight) + negligible
            root *= np.sqrt(np.abs(np.diag(information)) / plain_variance)[:, None]
        if leverage is not None:
            root *= leverage.of_coefficients(feature_of_effect).factor[:, None]
        covariance = root @ root.T

    is_testable = np.diag(covariance) > negligible
    return _ScoreTest(
        score=np.where(is_testable, score, 0.0),
        covariance=np.where(np.outer(is_testable, is_testable), covariance, 0.0),
        is_testable=is_testable,
        feature_of_effect=feature_of_effect,
        leverage=leverage,
    )


@dataclass(frozen=True)
class _ScoreTest:
    """The efficient score of gamma, from which any subset of the effects can be tested.

    Attributes
    ----------
    score : ndarray of shape (effects,)
        The efficient score.
    covariance : ndarray of shape (effects, effects)
        Its covariance under the null hypothesis.
    is_testable : ndarray of shape (effects,)
        Whether the data inform each effect's test. The others have zeros in both arrays.
    feature_of_effect : ndarray of shape (effects, features)
        A 1 at the feature to which each effect belongs.
    leverage : Leverage or None
        The correction for few clusters or heavy weights, if the sample has clusters or weights.
    """

    score: Array
    covariance: Array
    is_testable: Array
    feature_of_effect: Array
    leverage: Leverage | None

    def __call__(self, mask: Array) -> ChiSquaredTest:
        """Test that all the effects in the mask are constant."""
        test = ChiSquaredTest.of_normal(self.score[mask], self.covariance[np.ix_(mask, mask)])
        if self.leverage is None:
            return test
        contrasts = self.feature_of_effect[mask & self.is_testable]
        return HotellingTest.of_test(test, self.leverage.joint_df(contrasts))


def _efficient_map(information: Array, n_kept: int) -> Array:
    """Return the matrix that turns all the scores into the efficient scores of the first `n_kept`.

    It subtracts their regression on the other scores, and has the shape (n_kept, parameters).
    """
    nuisance_information = information[n_kept:, n_kept:]
    cross_information = information[n_kept:, :n_kept]
    regression = np.linalg.lstsq(nuisance_information, cross_information, rcond=1e-9)[0]
    return np.hstack([np.eye(n_kept), -regression.T])


@dataclass(frozen=True)
class TimeScale:
    """The function g of one link.

    Attributes
    ----------
    curves : ConditionalCurves
        The curves of the link's `Model`, from the first time at which anyone is at risk.
    reference : ndarray of shape (1, columns)
        The reference row, as those curves take it.
    last_share : float
        That row's share with the event by the last time, where g is 1.
    """

    curves: ConditionalCurves
    reference: Array
    last_share: float

    @classmethod
    def of(cls, curves: ConditionalCurves, sample: Sample) -> Self:
        """Return the scale that runs until the last time in the sample."""
        reference = np.zeros_like(sample.X[:1])
        last_time = sample.last_seen.max(keepdims=True)
        last_share = 1 - curves.survival(reference, last_time[:, None]).item()
        return cls(curves, reference, last_share or 1.0)

    def __call__(self, times: Array) -> Array:
        """Return g at times of the shape (terms, 2)."""
        share = 1 - self.curves.survival(self.reference.repeat(len(times), axis=0), times)
        return 2 * share / self.last_share - 1


class TermDerivatives(NamedTuple):
    """The derivatives of some terms of one link, in its gamma, beta and polynomial.

    A *term* is the log of P = S(left) - S(right), which depends on the link at those two ends.

    Attributes
    ----------
    scores : ndarray of shape (parameters, terms)
        The gradient of each term.
    design : ndarray of shape (terms, 2, parameters)
        The gradient of the link at both ends.
    link_curvatures : ndarray of shape (terms, 2)
        The second derivatives of P in the link at both ends, divided by P.
    """

    scores: Array
    design: Array
    link_curvatures: Array

    @classmethod
    def of(cls, time_scale: TimeScale, terms: Sample, features: Array) -> Self:
        """Differentiate the terms. `features` holds the tested features, with a row for each."""
        model = time_scale.curves.curves
        assert isinstance(model, Model)
        left = np.where(terms.pointlike, terms.right * (1 - _EXACT_TIME_WIDTH), terms.left)
        ends = np.column_stack([left, terms.last_seen])
        link_slopes, link_curvatures = _link_derivatives(model, terms, ends)

        # The first two of Legendre's polynomials are 1 and g.
        polynomials = legvander(time_scale(ends), _BASELINE_DEGREE)
        gamma_columns = features[:, None] * polynomials[..., 1:2]
        beta_columns = features[:, None] * polynomials[..., :1]
        design = np.dstack([gamma_columns, beta_columns, polynomials])
        return cls(np.einsum("te,tek->kt", link_slopes, design), design, link_curvatures)

    def information(self, weight: Array) -> Array:
        """Return minus the Hessian of the weighted sum of the terms."""
        design_by_end = self.design.reshape(-1, len(self.scores))
        curvature_by_end = (self.link_curvatures * weight[:, None]).ravel()
        # Minus the Hessian of log P is the score's outer product, less P's Hessian over P.
        outer_products = (self.scores * weight) @ self.scores.T
        return outer_products - (design_by_end.T * curvature_by_end) @ design_by_end


class SingleEventScores:
    """The `StratumScores` of a model with one link.

    A row has a term for its own interval. A truncated row has another, with a negative weight, for
    its chance of being observed.

    Parameters
    ----------
    curves : ConditionalCurves
        The stratum's fitted curves, which must be those of a `Model`.
    sample : Sample
        Its rows, with the features as those curves take them.
    features : ndarray of shape (rows of all strata, features)
        The tested features, at the positions `sample.row`.
    """

    def __init__(self, curves: ConditionalCurves, sample: Sample, features: Array) -> None:
        """Sum over the stratum's terms."""
        self._terms = likelihood_terms(sample)
        self._row = sample.row[self._terms.row]
        self._features = features
        self._time_scale = TimeScale.of(curves, self._terms)
        self._n_parameters = 2 * features.shape[1] + N_POLYNOMIALS

        self.score = np.zeros(self._n_parameters)
        self.information = np.zeros((self._n_parameters, self._n_parameters))
        for _, weight, derivatives in self._chunks():
            self.score += derivatives.scores @ weight
            self.information += derivatives.information(weight)
        self.variance = self.information

    def add_row_scores(self, combinations: Array, *, out: Array) -> None:
        """Add to `out`, as `StratumScores` describes."""
        for row, weight, derivatives in self._chunks():
            sum_by(row, combinations @ derivatives.scores * weight, out=out)

    def _chunks(self) -> Iterator[tuple[Array, Array, TermDerivatives]]:
        """Yield the rows, the weights and the derivatives of some terms at a time."""
        for chunk in row_slices(len(self._row), self._n_parameters, _CELLS_AT_ONCE):
            terms = self._terms.take(chunk)
            row = self._row[chunk]
            derivatives = TermDerivatives.of(self._time_scale, terms, self._features[row])
            yield row, terms.weight, derivatives


def _link_derivatives(model: Model, terms: Sample, ends: Array) -> tuple[Array, Array]:
    """Return the first and second derivatives of each term's probability P, divided by P.

    They are with respect to the link at each of the term's two `ends`. All three arrays have the
    shape (terms, 2).
    """
    cumulative_hazard = np.minimum(model.cumulative_hazard(terms.X, ends), 1e100)
    # Where the hazard is nearly zero, the difference between the ends may be lost in round-off.
    smallest_difference = np.maximum(np.spacing(cumulative_hazard[:, 0]), 1e-100)
    hazard_within = np.clip(np.diff(cumulative_hazard)[:, 0], smallest_difference, 700.0)
    # These are S(right) / P and S(left) / P, with S(right) = 0 for a term without an event.
    right_ratio = np.where(terms.event, 1 / np.expm1(hazard_within), 0.0)
    left_ratio = 1 + right_ratio
    signed_ratios = np.column_stack([left_ratio, -np.where(right_ratio > 1e-15, right_ratio, 0.0)])

    # As a function of the link, the survival has S' = -S · decay and S'' = S · curvature.
    if model.effect == PO:
        decay = -np.expm1(-cumulative_hazard)
        curvature = decay * (2 * decay - 1)
    else:
        decay = cumulative_hazard
        curvature = decay * (decay - 1)
    return -signed_ratios * decay, signed_ratios * curvature
