"""Fit a parametric model, with a weak prior where its likelihood has no finite maximum."""

from dataclasses import dataclass, replace

import numpy as np

from ..._core.penalties import ElasticNet
from ..._core.sample import Sample
from ..._core.solvers.newton import bounded_newton_step
from ..._typing import Array
from .baseline import SmoothModel
from .families import Family, LogLogistic, Weibull
from .problem import SmoothFit, SmoothProblem, fit_smooth

# After convergence, a further Newton step this long means that the maximum is at infinity.
STILL_MOVING = 0.01
# Information per row below which the likelihood is flat.
_FLAT = 1e-9
_CERTAIN_ETA = 20.0
_VANISHED_KAPPA = 7.0
# The Hessian cancels terms of the cumulative hazard's square, and keeps seven digits up to here.
_LARGEST_LOG_HAZARD = 10.0
_UNDETERMINED_SHAPE = (
    "The times do not determine the shape of the curve, for example because all subjects were "
    "seen at one time or all intervals overlap. A weak prior settles it."
)
# A penalty on time ratios does not stop many columns (per event) from placing every time exactly.
_MANY_COLUMNS = 1 / 3
_COLLAPSED_KAPPA = 3.0
_COLLAPSED = (
    "At this alpha the features can place every time exactly, so the spread of the times would "
    "shrink to zero. It is held at its value without features. Raise alpha, or use model='ph'."
)


@dataclass(frozen=True)
class ParametricFit:
    """A fit of degree 0, the problem that it solves, and what the data left undetermined."""

    problem: SmoothProblem
    fit: SmoothFit
    runaway: Array
    caveat: str


def fit_parametric(
    sample: Sample,
    kind: str,
    family: Family,
    fixed_coef: bool = False,
    runaway: Array | None = None,
    unit_slope: bool = False,
    penalty: ElasticNet | None = None,
    start: SmoothModel | None = None,
) -> ParametricFit:
    """With `fixed_coef`, the one column of the sample is the linear predictor itself.

    Passing a `runaway` direction, found by a more flexible model, asks for the prior at once.
    `unit_slope` holds kappa at 0, which makes the Weibull family the exponential. A `start` is
    an earlier fit to the same columns.
    """
    d = sample.X.shape[1]
    cold = _starting_model(sample, kind, family, float(fixed_coef), unit_slope)
    problem = SmoothProblem.of(
        sample, np.arange(d if fixed_coef else 0, d + 2 - unit_slope), penalty
    )
    if penalty:  # it keeps the coefficients finite, so only the shape can run off
        wide = can_place_every_time(sample, kind)
        steepest = cold.kappa + _COLLAPSED_KAPPA if wide and not unit_slope else np.inf
        fit, runaway = _fit(problem, start or cold, steepest), np.zeros(d)
        if fit.model.kappa > steepest:
            null = fit_parametric(replace(sample, X=sample.X[:, :0]), kind, family).fit.model
            problem = problem.holding([d + 1])
            fit = fit_smooth(problem, null.with_coef(np.zeros(d)))
            return ParametricFit(problem, fit, runaway, _COLLAPSED)
        if not _diagnose(problem.holding(np.arange(d)), fit, cold, sample.X)[1]:
            return ParametricFit(problem, fit, runaway, "")
    elif runaway is None:
        # Separation shows only in a family that absorbs a shift of the linear predictor.
        closed: dict[str, Family] = {"po": LogLogistic(), "ph": Weibull(), "aft": family}
        probe = closed[kind] if d and not fixed_coef else family
        fit = _fit(problem, replace(cold, family=probe))
        runaway, undetermined = _diagnose(problem, fit, cold, sample.X)
        if probe != family and not runaway.any():
            coef = cold.coef if undetermined else fit.model.coef
            fit = fit_smooth(problem, cold.with_coef(coef))
            runaway, undetermined = _diagnose(problem, fit, cold, sample.X)
        if not undetermined:
            return ParametricFit(problem, fit, runaway, "")
    problem = replace(problem, prior_kappa=cold.kappa)
    caveat = "" if runaway.any() else _UNDETERMINED_SHAPE
    return ParametricFit(problem, _fit(problem, cold), runaway, caveat)


def can_place_every_time(sample: Sample, kind: str) -> bool:
    return kind == "aft" and sample.X.shape[1] >= _MANY_COLUMNS * sample.weight[sample.event].sum()


def _starting_model(
    sample: Sample, kind: str, family: Family, coef: float, unit_slope: bool
) -> SmoothModel:
    """Degree 0, placed by the moments of the log times."""
    typical = sample.typical_times
    log_time, share = np.log(typical), sample.weight / sample.weight.sum()
    origin = share @ log_time
    spread = np.sqrt(share @ (log_time - origin) ** 2)
    # No row may start deep in a tail, where Newton's method crawls.
    spread = max(spread, np.abs(log_time - origin).max() / 4) if spread > 1e-6 else 1.0
    baseline = [-np.log(share[sample.event].sum()), -np.log(spread), 1.0]
    if unit_slope:
        origin, baseline[1] = np.log(share @ typical), 0.0
    d = sample.X.shape[1]
    return SmoothModel(kind, family, origin, d, np.concatenate([np.full(d, coef), baseline]))


def _fit(problem: SmoothProblem, start: SmoothModel, steepest: float = np.inf) -> SmoothFit:
    """A row of very low risk lives to where the Weibull baseline's survival has lost its digits.

    Its cumulative hazard is then held as a log-logistic's odds, which is the same but slower.
    """
    fit = fit_smooth(problem, start, steepest=steepest)
    if start.kind == "ph" and start.family == Weibull():
        last = np.array([max(block.log_time.max() for block in problem.blocks)])
        if fit.model.basis(last, 0.0).z[0] > _LARGEST_LOG_HAZARD:
            as_odds = replace(start, family=LogLogistic(), hazard_scale=1.0)
            return fit_smooth(problem, as_odds, steepest=steepest)
    return fit


def _diagnose(
    problem: SmoothProblem, fit: SmoothFit, cold: SmoothModel, X: Array
) -> tuple[Array, bool]:
    """The coefficients' runaway direction, and whether anything at all is undetermined."""
    model, free = fit.model, problem.free
    d = model.n_features
    information = -fit.at.hessian[np.ix_(free, free)]
    step = np.zeros(d + 2)
    step[free] = bounded_newton_step(fit.at.gradient[free], information, np.zeros(0))
    flat = np.linalg.eigvalsh(information)[0] < _FLAT * problem.total_weight
    unit = model.slope if model.accelerated else 1.0
    runaway = np.zeros(d)
    # Accelerated coefficients are ratios to the slope, and drift whenever that does.
    if 0 in free and d and not (model.accelerated and abs(step[-1]) > STILL_MOVING):
        if unit * np.ptp(X @ step[:d]) > STILL_MOVING:
            runaway = step[:d]
        elif (flat or not fit.converged) and unit * np.ptp(X @ model.coef) > _CERTAIN_ETA:
            runaway = model.coef
    drifting = np.abs(step[d:]).max() > STILL_MOVING or model.kappa < cold.kappa - _VANISHED_KAPPA
    return runaway, bool(runaway.any() or drifting or flat or not fit.converged)
