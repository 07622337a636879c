"""The generalized gamma baseline in Prentice's form: log T = mu + sigma·w.

The distribution of w has one parameter Q (see `log_gamma`). Q = 1 gives the Weibull, Q = sigma the
gamma, and Q = 0 the log-normal. The fit works with

    w = exp(log_slope)·[(log t - origin) / unit - location]    and    Q = sinh(shape).

As Q runs to plus or minus infinity with sigma·Q fixed, the distribution has a limit. The likelihood
often rises towards one, along a ridge that is straight in these parameters.

The derivatives in w are in closed form. The incomplete gamma function has no such derivative in
its shape, so those in `shape` are central differences.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._likelihood.loss import Derivatives
from ..._likelihood.penalties import NormalPrior, Prior
from ..._likelihood.terms import Block
from ..._typing import Array
from ..._utils.special import finite_log
from ..smooth.baseline import SmoothBaseline
from ..smooth.families import LogNormal
from ..smooth.problem import SlopePrior
from .baseline import SHIFT, ExtendedBaseline, exponential_of, outer
from .log_gamma import log_cumulative_derivatives, log_hazards, log_rate_derivatives

# The positions of the parameters among the variables, after the shift.
_LOCATION = 1
_LOG_SLOPE = 2
_SHAPE = 3
# The step in the shape. The truncation error and the round-off of a second difference are both
# near 1e-7 at this size.
_STEP = 2e-4
# At this size of Q, the distribution function is within 0.001 of its limit at all times.
_LIMITING_Q = 50.0
# The weak priors. The one on the shape puts 95% of its mass on Q between -9.4 and 9.4.
_SHAPE_PRIOR_SD = 1.5
_LOCATION_PRIOR_SD = 10.0


@dataclass(frozen=True)
class GeneralizedGamma(ExtendedBaseline):
    """A generalized gamma distribution.

    Attributes
    ----------
    origin, unit : float
        A typical log time, and the spread of the log times. These are not fitted.
    location : float
        The distance of mu from the origin, in units.
    log_slope : float
        The log of unit / sigma.
    shape : float
        The inverse hyperbolic sine of Q.
    """

    origin: float
    unit: float
    location: float = 0.0
    log_slope: float = 0.0
    shape: float = 0.0

    parameters = ("location", "log_slope", "shape")

    def starts_near(self, simpler: SmoothBaseline) -> list[Self]:
        """Return the member of the family that equals a Weibull or a log-normal baseline."""
        mu = simpler.origin + simpler.location / simpler.slope
        equal = replace(
            self,
            location=(mu - self.origin) / self.unit,
            log_slope=simpler.log_slope + np.log(self.unit),
            shape=0.0 if simpler.family == LogNormal() else np.arcsinh(1.0),
        )
        return [equal]

    @property
    def mu(self) -> float:
        """The location of the log times."""
        return float(self.origin + self.unit * self.location)

    @property
    def q(self) -> float:
        """Prentice's Q."""
        return float(np.sinh(self.shape))

    @property
    def slope(self) -> float:
        """The derivative of w in log t, which is 1 / sigma."""
        return float(np.exp(self.log_slope) / self.unit)

    def weak_priors(self) -> dict[str, Prior | None]:
        return {
            "location": NormalPrior("location", _LOCATION_PRIOR_SD**-2),
            "log_slope": SlopePrior(0.0),
            "shape": NormalPrior("shape", _SHAPE_PRIOR_SD**-2),
        }

    def is_at_limit(self) -> bool:
        return abs(self.q) > _LIMITING_Q

    def further_out(self) -> Self:
        """Return the baseline whose shape is one unit further from 0, on the ridge to a limit."""
        shape = self.shape + np.copysign(1.0, self.shape)
        log_slope = self.log_slope + np.log(np.cosh(shape) / np.cosh(self.shape))
        return replace(self, shape=shape, log_slope=log_slope)

    def cumulative_hazard(self, times: Array) -> Array:
        w = self.slope * (finite_log(times).ravel() - self.mu)
        return np.exp(log_hazards(w, self.q).cumulative).reshape(times.shape)

    def log_hazard(self, times: Array) -> Array:
        log_times = finite_log(times)
        w = self.slope * (log_times.ravel() - self.mu)
        return log_hazards(w, self.q).rate.reshape(times.shape) + np.log(self.slope) - log_times

    def increment_derivatives(self, block: Block, shift: Array | float) -> list[Derivatives]:
        log_ends = block.log_ends
        exact = block.kind == "exact"
        first, *log_hazard = self._log_hazards(log_ends[0] - shift, with_rate=exact)
        if block.kind == "left":
            return [Derivatives.zeros(4, len(block.left)), first]
        before = exponential_of(first, np.exp(first.value))
        if block.kind == "right":
            return [before]
        if exact:
            # The hazard in time is that in w, times dw / dt = slope / t.
            [log_within] = log_hazard
            log_within.value[:] += np.log(self.slope) - log_ends[0]
            log_within.gradient[_LOG_SLOPE] += 1
            return [before, log_within]
        [last] = self._log_hazards(log_ends[1] - shift, with_rate=False)
        return [before, _log_difference(last, first)]

    def _log_hazards(self, log_times: Array, *, with_rate: bool) -> list[Derivatives]:
        """Return the log cumulative hazard and, `with_rate`, the log hazard per unit of w."""
        w = self.slope * (log_times - self.mu)
        # The arrays have a row for each of the shapes: one step below, the fitted, and one above.
        qs = np.sinh(self.shape + _STEP * np.array([-1, 0, 1]))
        hazards = [log_hazards(w, q) for q in qs]
        log_cumulative, log_rate = np.stack(hazards, axis=1)
        slopes = [log_cumulative_derivatives(w, q, h) for q, h in zip(qs, hazards, strict=True)]
        first, second = np.stack(slopes, axis=1)
        results = [self._in_variables(w, log_cumulative, first, second[1])]
        if with_rate:
            slopes = [log_rate_derivatives(w, q, h) for q, h in zip(qs, hazards, strict=True)]
            first, second = np.stack(slopes, axis=1)
            results.append(self._in_variables(w, log_rate, first, second[1]))
        return results

    def _in_variables(self, w: Array, values: Array, first: Array, second: Array) -> Derivatives:
        """Return a function of w and the shape, with its derivatives in the variables.

        Its `values` and its `first` derivative in w are given at the three shapes, and its `second`
        derivative in w at the fitted one.
        """
        w_gradient = np.zeros((4, len(w)))
        w_gradient[SHIFT] = -self.slope
        w_gradient[_LOCATION] = -self.slope * self.unit
        w_gradient[_LOG_SLOPE] = w
        gradient = first[1] * w_gradient
        hessian = second * outer(w_gradient)
        # Since w is proportional to the slope, so is each of its derivatives.
        hessian[_LOG_SLOPE] += gradient
        hessian[:_LOG_SLOPE, _LOG_SLOPE] += gradient[:_LOG_SLOPE]

        below, value, above = values
        gradient[_SHAPE] = (above - below) / (2 * _STEP)
        hessian[_SHAPE] = hessian[:, _SHAPE] = (first[2] - first[0]) / (2 * _STEP) * w_gradient
        hessian[_SHAPE, _SHAPE] = (above - 2 * value + below) / _STEP**2
        return Derivatives(value, gradient, hessian)


def _log_difference(larger: Derivatives, smaller: Derivatives) -> Derivatives:
    """Return the log of the difference of two functions, given the logs of each."""
    # The floor keeps the result finite where round-off leaves no difference.
    gap = np.maximum(larger.value - smaller.value, 1e-30)
    share_left = -np.expm1(-gap)
    odds = np.exp(-gap) / share_left
    gap_gradient = larger.gradient - smaller.gradient
    gap_hessian = larger.hessian - smaller.hessian
    return Derivatives(
        value=larger.value + np.log(share_left),
        gradient=larger.gradient + odds * gap_gradient,
        hessian=larger.hessian + odds * (gap_hessian - outer(gap_gradient) / share_left),
    )
