"""Maximise the likelihood of a smooth model of one degree, and find its information matrix.

A smooth baseline starts from a parametric curve, the *pilot*, which is a function of
z = slope * (log t - origin) - location. A Bernstein polynomial of some degree then reshapes it.

The parameters are the coefficients, the pilot's location and log slope, and the Bernstein weights,
which stay on the simplex. The base class `Problem` takes the Newton steps. This module supplies
the likelihood that they climb, in the cheapest form that has the derivatives they need:

- In general, each evaluation computes the basis anew, with derivatives in every parameter
  (`PilotIncrements`). Parametric fits and accelerated models need that.
- If the pilot is held, under PH or PO, the basis is computed once (`FixedPilotBlock`).
- For a high degree on a large sample, the curve can be interpolated in a table (`TabulatedBlock`).
  That is approximate, so `polish` ends on the exact basis.

A Bernstein fit usually holds its pilot, but an earlier fit estimated that pilot from the same data.
`information` allows for this; standard errors would otherwise be too small.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import null_space

from ..._inference.covariance import Directions, Information
from ..._inference.intervals import CurveIntervals, DeltaIntervals, ObservedSpan
from ..._inference.problem import InferenceProblem
from ..._likelihood.effects import AFT
from ..._likelihood.evaluation import Evaluation
from ..._likelihood.likelihood import Likelihood
from ..._likelihood.model import Model
from ..._likelihood.penalties import FirthPrior
from ..._likelihood.terms import Terms
from ..._optimize.problem import Fit
from ..._typing import Array
from ..step.sparse_visits import widen_to_npmle
from .baseline import PILOT_PARAMETERS, SmoothBaseline, SmoothModel, as_smooth, pilot_of
from .families import Gamma
from .gamma_likelihood import GammaLikelihood
from .increments import FixedPilotBlock
from .tabulated import TabulatedBlock

# The lowest degree that counts as flexible. Lower ones reshape the curve little more than the
# pilot's own parameters do.
FLEXIBLE_DEGREE = 4
# A weight lies in [0, 1], so its variance cannot exceed 1/4 however little the data say.
WEIGHT_PRECISION = 4.0
# The weights can nearly make up for a shift in the pilot, which leaves its parameters almost no
# information. The pilot was itself fitted, though, so their standard deviation is capped at 1.
_PILOT_PRECISION = 1.0

# The degree search finds log-likelihoods to this tolerance, far below the 1 that a parameter costs.
_SEARCH_TOLERANCE = 0.03
# Per subject, that tolerance is kept between these two.
_MIN_SEARCH_TOLERANCE_PER_SUBJECT = 2e-5
_MAX_SEARCH_TOLERANCE_PER_SUBJECT = 1e-3

# From this degree on, a term's four nodes in a table cost less than its weights.
_MIN_DEGREE_TO_TABULATE = 17
# From this many terms or subjects on, that saving pays for making the table.
_MIN_SIZE_TO_TABULATE = 5000
# A basis is kept if it has at most this many entries: 200 MB for each of the tail and the mass.
_MAX_BASIS_ENTRIES_KEPT = 25_000_000

# At this strength, the weak prior keeps a slope within a factor of about 20 of its centre.
_SLOPE_PRIOR_STRENGTH = 0.1
# A log slope that has risen by this much, which is 150-fold in the slope, is running to infinity.
_RUNAWAY_LOG_SLOPE = 5.0


@dataclass(frozen=True)
class SlopePrior:
    """A weak prior with the log density -2·strength·cosh(log_slope - centre).

    Where the slope runs off, the log-likelihood can rise linearly in the log slope, and would
    overpower a weak normal prior. This one falls exponentially.

    Attributes
    ----------
    centre : float
        The log slope at the prior's mode.
    """

    centre: float

    def add_to(self, evaluation: Evaluation, model: Model) -> Evaluation:
        """Return the evaluation plus this log density. Its arrays change in place."""
        deviation = model.params[model.slices["log_slope"].start] - self.centre
        factor = -2 * _SLOPE_PRIOR_STRENGTH
        log_density = factor * np.cosh(deviation)
        first_derivative = factor * np.sinh(deviation)
        second_derivative = log_density
        return evaluation.plus(
            log_density, first_derivative, second_derivative, model.slices["log_slope"]
        )


@dataclass(frozen=True)
class SmoothProblem(InferenceProblem):
    """The problem of fitting a smooth model. The starting model sets the degree and the family.

    Attributes
    ----------
    pilot : frozenset of str
        The held parameters that an earlier fit estimated. Unlike the other held parameters, they
        add to the variance.
    tables : list of TabulatedBlock, or None
        If given, these approximations stand in for the blocks of terms.
    keeps_basis : bool
        Whether the basis of a held pilot may be kept between evaluations.
    """

    pilot: frozenset[str] = frozenset()
    tables: list[TabulatedBlock] | None = None
    keeps_basis: bool = True

    def with_pilot_held(self) -> Self:
        """Return the problem with the pilot held, and its free parameters marked as estimated."""
        return replace(self.holding(*PILOT_PARAMETERS), pilot=PILOT_PARAMETERS - self.held)

    def with_pilot_free(self) -> Self:
        """Return the problem with `with_pilot_held` undone."""
        return replace(self, held=self.held - self.pilot, pilot=frozenset())

    def with_runaway_prior(self, start: Model, end: Model) -> Self:
        """Return the problem with a weak prior on the slope, if that ran off from start to end.

        It does so when the coefficients can place a few events exactly, so that the spread of the
        times shrinks to 0.
        """
        starting_log_slope = as_smooth(start).baseline.log_slope
        if as_smooth(end).baseline.log_slope < starting_log_slope + _RUNAWAY_LOG_SLOPE:
            return self
        return self.with_priors(log_slope=SlopePrior(starting_log_slope))

    def likelihood(self, model: Model) -> Likelihood:
        """Return the cheapest likelihood for models of this form, given what the problem holds."""
        if self.tables:
            return Likelihood(self.terms, self.tables)
        pilot_is_held = self.held >= PILOT_PARAMETERS
        if model.effect == AFT or not pilot_is_held:  # the parameters move z, and so the basis
            return full_likelihood(self.terms, model)
        baseline = as_smooth(model).baseline
        n_entries = len(baseline.weights) * self.terms.size
        keep = self.keeps_basis and n_entries <= _MAX_BASIS_ENTRIES_KEPT
        blocks = [FixedPilotBlock(block, baseline, keep=keep) for block in self.terms.blocks]
        return Likelihood(self.terms, blocks)

    def complete_likelihood(self, model: Model) -> Likelihood:
        return full_likelihood(self.terms, model)

    def for_search(self, model: SmoothModel) -> Self:
        """Return a cheaper problem, whose fits are good enough to compare degrees.

        It has a loose tolerance, and uses tables if they pay at the degree of `model`. Tables are
        made for that model's pilot, which must then stay fixed.
        """
        tolerance = np.clip(
            _SEARCH_TOLERANCE / self.sample.weight.sum(),
            _MIN_SEARCH_TOLERANCE_PER_SUBJECT,
            _MAX_SEARCH_TOLERANCE_PER_SUBJECT,
        )
        stopping = replace(self.stopping, tol=tolerance, hasty=True)
        return replace(self, tables=self.tables or self._tabulate(model), stopping=stopping)

    def _tabulate(self, model: SmoothModel) -> list[TabulatedBlock] | None:
        """Return tables on the model's pilot, or None if they cannot be used or would not pay."""
        is_large = max(self.terms.size, self.sample.weight.sum()) >= _MIN_SIZE_TO_TABULATE
        if model.effect == AFT or model.baseline.degree < _MIN_DEGREE_TO_TABULATE or not is_large:
            return None
        pilot = pilot_of(model).baseline
        return [TabulatedBlock(block, pilot) for block in self.terms.blocks]

    def polish(self, rough: SmoothModel) -> Fit[SmoothProblem, SmoothBaseline]:
        """Return the maximum at the problem's full tolerance, starting from a rough fit.

        Where tables pay, they do most of the work, and about one step on the exact basis is left.
        """
        tables = self._tabulate(rough) if self.held >= PILOT_PARAMETERS else None
        if not tables:
            return self.maximize_roughly(rough, tol=0.0)  # 0 leaves the problem's own tolerance
        # The tables are approximate, so their own maximum is not worth finding to full tolerance.
        tabulated_problem = replace(self, tables=tables)
        close = tabulated_problem.maximize_roughly(rough, tol=100 * self.stopping.tol).model
        # One step does not pay for the memory of a kept basis.
        exact_likelihood = replace(self, keeps_basis=False).likelihood(close)
        # What a Newton step leaves to gain is a small share of the square of its own gain. So the
        # last step may gain a few times the root of the tolerance.
        last_gain = 3 * np.sqrt(self.stopping.tol / self.sample.weight.sum())
        return self.maximize_roughly(close, last_gain, exact_likelihood)

    def information(self, fit: Fit) -> Information:
        """Return the information about every estimated parameter, the pilot's included.

        The parameters enter in stages, each of which adds to the variance:

        1. What this fit maximised over: the free parameters and the positive weights.
        2. The pilot. Above degree 0 it is no maximum of the likelihood, so it cannot join stage 1.
        3. For curves only, the weights at zero, which another sample could make positive.
        """
        model = fit.model
        if self.pilot and model.baseline.degree == 0:
            return self.with_pilot_free().information(fit)
        likelihood = self.complete_likelihood(model)
        evaluation, curvature = self._evaluate_for_information(likelihood, model)

        identity = np.eye(len(model.params))
        weights = model.baseline.weights
        weight_axes = identity[:, model.slices["weights"]]
        # The positive weights can move in any direction that keeps their sum.
        sum_preserving = null_space(np.ones((1, np.count_nonzero(weights))))
        contrasts = weight_axes[:, weights > 0] @ sum_preserving
        maximised_directions = np.hstack([identity[:, self.free_positions(model)], contrasts])
        pilot_directions = identity[:, model.positions(self.pilot)]
        stages: list[Directions] = [
            (maximised_directions, 0.0),
            (pilot_directions, _PILOT_PRECISION),
        ]

        # A weight leaves zero at the expense of all the others. If a slope g of the likelihood
        # holds it there, it is exponential with variance 1 / g**2. Without a slope, the second
        # term caps its variance at the mean weight, 1 / (degree + 1), and never above 1/4.
        zero_directions = weight_axes[:, weights == 0] - (weight_axes @ weights)[:, None]
        slopes_at_zero = evaluation.gradient @ zero_directions
        zero_precision = slopes_at_zero**2 + max(len(weights), WEIGHT_PRECISION)

        # The pilot and the weights can nearly stand in for each other. Their joint curvature is
        # then next to nothing by chance, and only their limited ranges bound the variance. Without
        # an estimated pilot, only the curves need that bound.
        range_precision = WEIGHT_PRECISION * contrasts @ contrasts.T
        return Information(
            matrix=-evaluation.hessian + range_precision if self.pilot else -evaluation.hessian,
            stages=stages,
            scores=self._scores(likelihood, model),
            curvature=curvature,
            ridge=0.0 if self.pilot else range_precision,
            curve_stages=[*stages, (zero_directions, zero_precision)],
            prior=self._prior_precision(model),
        )

    def _evaluate_for_information(
        self, likelihood: Likelihood, model: SmoothModel
    ) -> tuple[Evaluation, Array]:
        """Return the penalised likelihood's derivatives, and any part left out of that Hessian.

        That part is the baseline's own curvature in its parameters, and `Information` counts it in
        the first stage only. The pilot's parameters then enter as if the curve were linear in
        them, like two more weights.

        An accelerated model needs this. There a coefficient shifts log time, as the pilot's
        location does, so the two are correlated. The curvature would make the pilot look well
        determined, and the coefficients' variance would lack that correlation. Under PH and PO,
        an estimated pilot keeps its curvature.
        """
        evaluation, curvature = likelihood.split(model)
        if self.pilot and model.effect != AFT:
            evaluation = evaluation.plus(0.0, 0.0, curvature)
            curvature = np.zeros(())
        evaluation = self.penalised(evaluation, model)

        firth = self.priors.get("firth")
        if isinstance(firth, FirthPrior) and not self.sample.needs_sandwich:
            # With information I and prior precision P, a shrunken estimate has the variance
            # I / (I + P)², which is close to 1 / (I + 2P). So the precision counts once more.
            columns = firth.columns(model)
            coef = model.coef[columns]
            no_deviation = np.zeros_like(coef)
            evaluation = evaluation.with_normal_prior(no_deviation, firth.precision(coef), columns)
        return evaluation, curvature

    def intervals(self, model: Model, root: Array, chosen: Model) -> CurveIntervals:
        """Return delta-method intervals for the `chosen` curves, from a model no less flexible.

        A parametric model that the data determine is trusted at all times. Any other is trusted
        only over the observed span, and its intervals may widen to include the NPMLE's.
        """
        is_parametric = as_smooth(model).baseline.degree == 0 and "log_slope" not in self.priors
        if is_parametric:
            return DeltaIntervals(model, None, root, full_likelihood)
        intervals = DeltaIntervals(model, ObservedSpan.of(self.sample), root, full_likelihood)
        # A degree above the lowest flexible one is a sign that the data hold a sharp feature.
        is_detailed = as_smooth(chosen).baseline.degree > FLEXIBLE_DEGREE
        return widen_to_npmle(intervals, chosen, self.sample, is_detailed)


def full_likelihood(terms: Terms, model: Model) -> Likelihood:
    """Return the likelihood of these terms, with derivatives in every parameter of the model."""
    if isinstance(as_smooth(model).baseline.family, Gamma):
        return GammaLikelihood(terms)
    return Likelihood(terms)
