"""The Gompertz baseline, whose hazard is rate·exp(shape·t), with a shape of either sign.

With a negative shape the cumulative hazard levels off at rate / -shape, so some subjects never have
the event. On an age scale the rate at time 0 is tiny, and all but determined by the shape. So the
fit describes the hazard at a typical time of the events instead:

    log hazard(t) = level + growth·(t - centre) / unit - log(unit).

The hazard over an interval from t, of width w, is w times the mean hazard there, which is

    hazard(t)·exprel(shape·w),    where exprel(x) = (exp(x) - 1) / x.

That form is accurate through shape 0, and subtracts no cumulative hazards.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import exprel

from ..._data.sample import Sample
from ..._likelihood.effects import PH, Effect
from ..._likelihood.loss import Derivatives
from ..._likelihood.penalties import NormalPrior, Prior
from ..._likelihood.terms import Block
from ..._typing import Array
from ..._utils.special import bounded_exp
from ..smooth.baseline import SmoothBaseline
from .baseline import SHIFT, ExtendedBaseline, exponential_of

# The positions of the parameters among the variables, after the shift.
_LEVEL = 1
_GROWTH = 2
# After this many units of time every curve is at its limit, and powers of the time are finite.
_LATEST_TIME = 1e50
# Up to this size of x, the series below are exact to 13 digits, and the closed forms lose as many.
_SERIES_RADIUS = 0.1
# The Taylor series of the first two derivatives of log exprel(x).
_FIRST_SERIES = (1 / 2, 1 / 12, 0, -1 / 720, 0, 1 / 30240, 0, -1 / 1209600)
_SECOND_SERIES = (1 / 12, 0, -1 / 240, 0, 1 / 6048, 0, -1 / 172800)
# The weak priors. At this growth, the hazard rises 7-fold in a standard deviation of the times.
_GROWTH_PRIOR_SD = 2.0
_LEVEL_PRIOR_SD = 10.0


@dataclass(frozen=True)
class Gompertz(ExtendedBaseline):
    """A hazard whose logarithm is a straight line in time.

    Attributes
    ----------
    centre, unit : float
        A typical time of the events, and their spread. These are not fitted.
    level : float
        The log of the hazard per `unit` at the `centre`.
    growth : float
        The rise of the log hazard in one `unit`.
    start : float
        The time from which the cumulative hazard is counted; it is negative before then.
    """

    centre: float
    unit: float
    level: float = 0.0
    growth: float = 0.0
    start: float = 0.0

    parameters = ("level", "growth")

    @classmethod
    def for_sample(cls, sample: Sample, effect: Effect) -> Self:
        """Return a constant hazard, with a centre and a unit that suit these rows."""
        times = sample.typical_times[sample.event]
        weights = sample.weight[sample.event]
        centre = float(np.average(times, weights=weights))
        relative_spread = np.sqrt(np.average((times / centre - 1) ** 2, weights=weights))
        unit = centre * float(relative_spread) if relative_spread > 1e-6 else centre
        # A falling hazard can be so high before a late first entry that its integral swamps what
        # follows. Under plain proportional hazards that part cancels, and so it is left out.
        cancels = effect == PH and not sample.frailty and sample.windows is None
        return cls(centre, unit, start=float(sample.entry.min()) if cancels else 0.0)

    def starts_near(self, simpler: SmoothBaseline) -> list[Self]:
        """Return a tangent to a Weibull's log hazard at the centre, and the flat line there."""
        level = simpler.log_hazard(np.array([self.centre])).item() + np.log(self.unit)
        growth = (simpler.slope - 1) * self.unit / self.centre
        return [replace(self, level=level, growth=growth), replace(self, level=level, growth=0.0)]

    @property
    def shape(self) -> float:
        """The rise of the log hazard per unit of the user's time."""
        return float(self.growth / self.unit)

    @property
    def rate(self) -> float:
        """The hazard at time 0."""
        return float(np.exp(np.clip(self.log_hazard(np.zeros(())), -700, 700)))

    @property
    def slope(self) -> float:
        return 1 + abs(self.shape) * self.centre

    def weak_priors(self) -> dict[str, Prior | None]:
        return {
            "level": NormalPrior("level", _LEVEL_PRIOR_SD**-2),
            "shape": NormalPrior("growth", _GROWTH_PRIOR_SD**-2),
        }

    def log_hazard(self, times: Array) -> Array:
        return self._log_hazard_per_unit(self._in_units(times)) - np.log(self.unit)

    def cumulative_hazard(self, times: Array) -> Array:
        start = self.start / self.unit
        width = self._in_units(times) - start
        log_mean = self._log_hazard_per_unit(start) + _log_exprel(self.growth * width)
        return width * bounded_exp(log_mean)

    def increment_derivatives(self, block: Block, shift: Array | float) -> list[Derivatives]:
        start = self.start / self.unit
        left = self._in_units(block.left)
        log_mean = self._log_mean_hazard(start, left - start, shift)
        before = exponential_of(log_mean, (left - start) * bounded_exp(log_mean.value))
        if block.kind == "right":
            return [before]
        width = self._in_units(block.right - block.left)
        if block.kind == "exact":
            log_within = self._log_mean_hazard(left + width / 2, np.zeros(len(left)), shift)
            log_within.value[:] -= np.log(self.unit)
        else:
            log_within = self._log_mean_hazard(left, width, shift)
            log_within.value[:] += np.log(width)
        return [before, log_within]

    def _in_units(self, times: Array) -> Array:
        """Return the times as finite multiples of the unit."""
        return np.minimum(times, _LATEST_TIME * self.unit) / self.unit

    def _log_hazard_per_unit(self, times: Array | float) -> Array:
        """Return the log hazard, with time measured in units throughout."""
        return np.asarray(self.level + self.growth * (times - self.centre / self.unit))

    def _log_mean_hazard(
        self, left: Array | float, width: Array, shift: Array | float
    ) -> Derivatives:
        """Return the log of the mean hazard over intervals, with time measured in units.

        Its derivatives in the growth are the mean and the variance of time in the interval, when
        each moment is weighted by its hazard. A shift multiplies time and hazard by exp(-shift).
        """
        speed = bounded_exp(-shift)
        left = speed * left
        width = speed * width
        rise = self.growth * width
        first, second = _log_exprel_derivatives(rise)
        mean = left + width * first
        variance = width**2 * second

        result = Derivatives.zeros(3, len(width))
        value, gradient, hessian = result
        value[:] = self._log_hazard_per_unit(left) + _log_exprel(rise) - shift
        gradient[SHIFT] = -1 - self.growth * mean
        gradient[_LEVEL] = 1.0
        gradient[_GROWTH] = mean - self.centre / self.unit
        mean_by_shift = -mean - self.growth * variance
        hessian[SHIFT, SHIFT] = -self.growth * mean_by_shift
        hessian[SHIFT, _GROWTH] = hessian[_GROWTH, SHIFT] = mean_by_shift
        hessian[_GROWTH, _GROWTH] = variance
        return result


def _log_exprel(x: Array) -> Array:
    """Return log[(exp(x) - 1) / x], without overflow."""
    return np.maximum(x, 0.0) + np.log(exprel(-np.abs(x)))


def _log_exprel_derivatives(x: Array) -> tuple[Array, Array]:
    """Return the first two derivatives of `_log_exprel`, for x of shape (terms,)."""
    is_small = np.abs(x) < _SERIES_RADIUS
    size = np.maximum(np.abs(x), _SERIES_RADIUS)
    odds = 1 / np.expm1(np.minimum(size, 700.0))
    at_minus_size = 1 / size - odds
    first = np.where(x < 0, at_minus_size, 1 - at_minus_size)
    second = size**-2 - odds * (1 + odds)
    first[is_small] = polyval(x[is_small], _FIRST_SERIES)
    second[is_small] = polyval(x[is_small], _SECOND_SERIES)
    return first, second
