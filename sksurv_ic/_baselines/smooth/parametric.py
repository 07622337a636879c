"""Fit a parametric regression model: a smooth model of degree 0.

The parameters are the coefficients, and the location and log slope in

    z = slope·(log t - origin) - location,

where z follows a `Family`. This is the whole fit of `ParametricSurvival`, but for the families in
`extended`. With the Weibull family it is also the first step of those fits, and of a Bernstein fit,
which makes its pilot from the result.

Most of the code deals with likelihoods that have no finite maximum. A fit goes in three steps:

1. Maximise the likelihood by Newton's method. The *cold start* for that has zero coefficients, and
   a baseline that matches the moments of the log times.
2. `diagnose` the end of the search. The coefficients may be running off (*separation*), or the
   times may not determine the shape of the curve.
3. If either is so, fit again under `weak_priors`, and say why in the result.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._data.sample import Sample
from ..._inference.result import ModelResult
from ..._likelihood.effects import AFT, PH, PO, Effect
from ..._likelihood.model import Model
from ..._likelihood.penalties import COEF_PRIOR_SD, ElasticNet, NormalPrior, Prior
from ..._likelihood.terms import Terms
from ..._optimize.problem import Fit
from ..._optimize.separation import STILL_MOVING, find_separation
from ..._optimize.solvers.dense import bounded_newton_step
from ..._optimize.solvers.newton import StoppingRule
from ..._typing import Array
from ..strata.joint import DenseFitter
from .baseline import SmoothBaseline, SmoothModel, as_smooth
from .families import Family, LogLogistic, Weibull
from .problem import SlopePrior, SmoothProblem

# The likelihood is flat in a direction that has less information than this per subject.
FLAT_INFORMATION_PER_SUBJECT = 1e-9
# A flat direction of unit length belongs to the coefficients if it moves the log slope less.
_NEGLIGIBLE_LOG_SLOPE_MOVE = 1e-4
# A log slope that has fallen by this much, to a thousandth of the slope, is running to zero.
_VANISHED_LOG_SLOPE = 7.0
# A Weibull's Hessian cancels terms of the size of the squared cumulative hazard. It keeps seven
# digits while the log of that hazard is below this.
_MAX_LOG_CUMULATIVE_HAZARD = 10.0
# The weak prior on the location, in units of z. It is far wider than any sample's times.
_LOCATION_PRIOR_SD = 10.0
# With this many columns per event, a penalty on time ratios does not stop the features from
# placing every time exactly.
_MANY_COLUMNS_PER_EVENT = 1 / 3
# We take that to have happened once the log slope has risen by this much. The spread of the times
# has then fallen to a twentieth.
_COLLAPSED_LOG_SLOPE = 3.0

_UNDETERMINED_SHAPE_CAVEAT = (
    "The times do not determine the shape of the curve, for example because all subjects were "
    "seen at one time or all intervals overlap. A weak prior settles it."
)
_NO_FINITE_SCALE_CAVEAT = (
    "The likelihood has no maximum at a finite scale: under this right truncation, the events may "
    "be the first few of many. A weak prior settles it, so do not report its parameters."
)
_COLLAPSED_SPREAD_CAVEAT = (
    "At this alpha the features can place every time exactly, so the spread of the times would "
    "shrink to zero. It is held at its value without features. Raise alpha, or use model='ph'."
)


@dataclass(frozen=True)
class ParametricFitter(DenseFitter):
    """A fitter of parametric models. Call it on a sample to get a `ModelResult`.

    Attributes
    ----------
    effect : Effect
        How the features act: PH, PO or AFT.
    family : Family
        The distribution of the standardised log time.
    stopping : StoppingRule
        When a Newton search ends.
    held : frozenset of str
        The baseline's parameters that are not fitted. Holding "log_slope" makes the Weibull family
        the exponential.
    fixed : ndarray of shape (features,), or None
        If given, the coefficients are held at these values, and only the baseline is fitted.
    warm_start : SmoothModel or None
        A well-determined fit to similar rows, from which to start.
    """

    effect: Effect
    family: Family
    stopping: StoppingRule
    held: frozenset[str] = frozenset()
    fixed: Array | None = None
    warm_start: SmoothModel | None = None

    # The result of `begin` is final.
    second_stage = None

    def __call__(self, sample: Sample) -> ModelResult:
        return self.begin(sample)

    @property
    def estimates_coef(self) -> bool:
        return self.fixed is None

    def holding(self, coef: Array) -> Self:
        return replace(self, fixed=coef, warm_start=None)

    def simplest(self) -> Self:
        """Return a fitter whose family can absorb a constant added to the linear predictor.

        Separation shows only in such a family: the Weibull under PH, the log-logistic under PO,
        and any family under AFT.
        """
        absorbing: dict[Effect, Family] = {PO: LogLogistic(), PH: Weibull(), AFT: self.family}
        family = absorbing[self.effect]
        return self if family == self.family else replace(self, family=family)

    def begin(
        self,
        sample: Sample,
        penalty: ElasticNet | None = None,
        start: Model | None = None,
        separation: Array | None = None,
    ) -> ModelResult:
        """Fit the model, under weak priors if its likelihood has no finite maximum.

        Parameters
        ----------
        sample : Sample
            The rows, with whitened features.
        penalty : ElasticNet or None
            The user's penalty on the coefficients.
        start : SmoothModel or None
            An earlier fit to the same columns, from which a penalised fit starts.
        separation : ndarray of shape (features,), or None
            A direction of separation that a more flexible model has found. An unpenalised fit then
            takes the weak priors at once.

        Returns
        -------
        ModelResult
            The fit, with any separation or caveat. If the data determine it, its curves hold past
            the last cutoff too.
        """
        cold_start = self.starting_model(sample)
        held = self.held if self.fixed is None else self.held | {"coef"}
        problem = SmoothProblem(Terms(sample), self.stopping, held=held, penalty=penalty)
        if penalty is not None:
            warm_start = None if start is None else as_smooth(start)
            return self._fit_penalised(problem, cold_start, warm_start)
        if separation is not None:
            return _fit_with_weak_priors(problem, cold_start, separation)
        return self._fit_unpenalised(problem, cold_start)

    def _fit_unpenalised(self, problem: SmoothProblem, cold_start: SmoothModel) -> ModelResult:
        """Return the maximum likelihood fit, or one under weak priors if there is no maximum."""
        has_free_coef = len(cold_start.coef) > 0 and self.fixed is None

        # After a well-determined fit to similar rows, a few steps are enough.
        if warm_start := self.warm_start or self._fit_to_subsample(problem.sample):
            fit = problem.maximize(warm_start, trust_last=True, hasty=True)
            separation, is_undetermined = diagnose(problem, fit, cold_start)
            if not is_undetermined:
                return ModelResult.of(fit, separation, end=np.inf)

        # Look for separation in a family that can show it, and only then fit the one asked for.
        probe_family = self.simplest().family if has_free_coef else self.family
        fit = _maximize(problem, cold_start.with_baseline(family=probe_family))
        separation, is_undetermined = diagnose(problem, fit, cold_start)
        if probe_family != self.family and not separation.any():
            start = cold_start if is_undetermined else cold_start.with_coef(fit.model.coef)
            fit = problem.maximize(start)
            separation, is_undetermined = diagnose(problem, fit, cold_start)
        if is_undetermined:
            return _fit_with_weak_priors(problem, cold_start, separation)
        return ModelResult.of(fit, separation, end=np.inf)

    def _fit_penalised(
        self, problem: SmoothProblem, cold_start: SmoothModel, warm_start: SmoothModel | None
    ) -> ModelResult:
        """Return the fit under the problem's elastic net.

        The penalty keeps the coefficients finite, so only the baseline can run off.
        """
        sample = problem.sample
        n_features = sample.X.shape[1]
        no_separation = np.zeros(n_features)
        max_log_slope = np.inf
        if can_place_every_time(sample, self.effect) and not self.held:
            max_log_slope = cold_start.baseline.log_slope + _COLLAPSED_LOG_SLOPE

        fit = _maximize(problem, warm_start or cold_start, max_log_slope=max_log_slope)
        if fit.model.baseline.log_slope > max_log_slope:
            without_features = self(sample.without_features()).fit.model
            start = without_features.with_coef(np.zeros(n_features))
            fit = problem.holding("log_slope").maximize(start)
            return ModelResult.of(fit, no_separation, caveat=_COLLAPSED_SPREAD_CAVEAT)
        _, is_undetermined = diagnose(problem.holding("coef"), fit, cold_start)
        if is_undetermined:
            return _fit_with_weak_priors(problem, cold_start, no_separation)
        return ModelResult.of(fit, no_separation, end=np.inf)

    def _fit_to_subsample(self, sample: Sample) -> SmoothModel | None:
        """Return a well-determined fit to a part of a large sample, or None if there is none."""
        subsample = sample.thinned()
        if subsample is None:
            return None
        result = self(subsample)
        return result.fit.model if result.is_determined else None

    def starting_model(self, sample: Sample) -> SmoothModel:
        """Return the cold start, whose baseline matches the mean and spread of the log times."""
        times = sample.typical_times
        log_times = np.log(times)
        shares = sample.weight / sample.weight.sum()
        if "log_slope" in self.held:
            origin = np.log(shares @ times)
            spread = 1.0
        else:
            origin = shares @ log_times
            deviations = log_times - origin
            spread = np.sqrt(shares @ deviations**2)
            # Start every row within four units of z, since Newton's method crawls in the tails.
            spread = max(spread, np.abs(deviations).max() / 4) if spread > 1e-6 else 1.0
        baseline = SmoothBaseline(
            self.family,
            origin=origin,
            # At the origin, a Weibull's cumulative hazard is then the share of rows with an event.
            location=-np.log(shares[sample.event].sum()),
            log_slope=-np.log(spread),
            weights=np.ones(1),
        )
        coef = np.zeros(sample.X.shape[1]) if self.fixed is None else self.fixed
        return Model(self.effect, coef, baseline)


def can_place_every_time(sample: Sample, effect: Effect) -> bool:
    """Return whether an accelerated model has enough columns to fit every event time exactly."""
    if effect != AFT:
        return False
    n_events = sample.weight[sample.event].sum()
    return bool(sample.X.shape[1] >= _MANY_COLUMNS_PER_EVENT * n_events)


def weak_priors(cold: SmoothModel, penalised: bool) -> dict[str, Prior | None]:
    """Return priors that keep every parameter finite, as keywords for `Problem.with_priors`.

    `cold` is the cold start, which sets the centre of the slope and the scale of accelerated
    coefficients. Coefficients that are `penalised` need no prior.
    """
    coef_precision = (_z_per_unit_of_predictor(cold) / COEF_PRIOR_SD) ** 2
    return {
        "coef": None if penalised else NormalPrior("coef", coef_precision),
        "location": NormalPrior("location", _LOCATION_PRIOR_SD**-2),
        "log_slope": SlopePrior(cold.baseline.log_slope),
    }


def _z_per_unit_of_predictor(model: SmoothModel) -> float:
    """Return the factor that puts coefficients on the scale of log hazard or log odds ratios."""
    return model.baseline.slope if model.effect == AFT else 1.0


def _fit_with_weak_priors(
    problem: SmoothProblem, cold_start: SmoothModel, separation: Array
) -> ModelResult:
    """Return the fit under weak priors, with a caveat unless separation is the reason for them."""
    priors = weak_priors(cold_start, penalised=problem.penalty is not None)
    fit = _maximize(problem.with_priors(**priors), cold_start)
    caveat = "" if separation.any() else undetermined_caveat(problem.sample)
    return ModelResult.of(fit, separation, caveat=caveat)


def undetermined_caveat(sample: Sample) -> str:
    """Return the sentence that says why these rows leave a baseline to its weak priors."""
    if sample.cutoffs.max() == np.inf:
        return _UNDETERMINED_SHAPE_CAVEAT
    return _NO_FINITE_SCALE_CAVEAT


def _maximize(
    problem: SmoothProblem, start: SmoothModel, *, max_log_slope: float = np.inf
) -> Fit[SmoothProblem, SmoothBaseline]:
    """Return the problem's maximum, or give up once the log slope passes `max_log_slope`."""
    log_slope_index = start.slices["log_slope"].start

    def is_too_steep(params: Array) -> bool:
        """Return whether the search should give up at these parameters."""
        return params[log_slope_index] > max_log_slope

    if problem.sample.frailty:
        # Steps without the frailty cost far less, so they go first.
        without_frailty = replace(problem.sample, frailty=None)
        start = problem.on(without_frailty).maximize_roughly(start).model
    fit = problem.maximize(start, hopeless=is_too_steep)

    if start.effect == PH and start.baseline.family == Weibull():
        # A row of very low risk can live to where the baseline's survival has lost its digits. The
        # same cumulative hazard exp(z) is then held as the odds of a log-logistic, which is slower.
        last_log_time = max(block.log_ends.max() for block in problem.terms.blocks)
        last_z = fit.model.baseline.basis(np.array([last_log_time])).z[0]
        if last_z > _MAX_LOG_CUMULATIVE_HAZARD:
            as_odds = start.with_baseline(family=LogLogistic(), hazard_scale=1.0)
            return problem.maximize(as_odds, hopeless=is_too_steep)
    return fit


def diagnose(problem: SmoothProblem, fit: Fit, cold: SmoothModel) -> tuple[Array, bool]:
    """Check whether a search has ended at a finite maximum.

    At such a maximum, a further Newton step is tiny and the likelihood curves in every direction.

    Parameters
    ----------
    problem : SmoothProblem
        The problem, which says which parameters are free.
    fit : Fit
        Where the search ended.
    cold : SmoothModel
        The cold start, against which the fitted slope is measured.

    Returns
    -------
    separation : ndarray of shape (features,)
        The direction in which the coefficients would grow without end, or zeros.
    is_undetermined : bool
        Whether there is separation, or anything else that the data leave open.
    """
    model = fit.model
    step, is_flat = _next_step(problem, fit)
    location_moves = abs(step.baseline.location) > STILL_MOVING
    slope_moves = abs(step.baseline.log_slope) > STILL_MOVING
    is_unsettled = is_flat or not fit.converged

    separation = np.zeros(len(model.coef))
    # Accelerated coefficients are ratios to the slope, and drift whenever that does.
    follows_slope = model.effect == AFT and slope_moves
    if "coef" not in problem.held and not follows_slope:
        scale = _z_per_unit_of_predictor(model)
        drift = scale * model.coef if is_unsettled else None
        separation = find_separation(problem.sample, step=scale * step.coef, drift=drift)

    slope_vanished = model.baseline.log_slope < cold.baseline.log_slope - _VANISHED_LOG_SLOPE
    baseline_is_open = location_moves or slope_moves or slope_vanished or is_unsettled
    return separation, bool(separation.any() or baseline_is_open)


def _next_step(problem: SmoothProblem, fit: Fit) -> tuple[SmoothModel, bool]:
    """Return the step that the search would take next, and whether the likelihood is flat.

    The step comes as a model whose parameters are the changes, so that they can be read by name.
    """
    model = fit.model
    free = problem.free_positions(model)
    information = -fit.evaluation.hessian[np.ix_(free, free)]
    step = np.zeros(len(model.params))
    step[free] = bounded_newton_step(fit.evaluation.gradient[free], information, np.zeros(0))

    eigenvalues, eigenvectors = np.linalg.eigh(information)
    is_flat = bool(eigenvalues[0] < FLAT_INFORMATION_PER_SUBJECT * problem.sample.weight.sum())
    if is_flat:
        # Rows whose events have become certain leave no gradient to step along. So add a unit step
        # in the flat direction, pointing away from zero coefficients.
        flat_direction = np.zeros(len(step))
        flat_direction[free] = eigenvectors[:, 0]
        flat_move = model.at(flat_direction)
        if abs(flat_move.baseline.log_slope) < _NEGLIGIBLE_LOG_SLOPE_MOVE:
            step += flat_direction * np.sign(flat_move.coef @ model.coef)
    return model.at(step), is_flat
