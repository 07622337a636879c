"""What the options ``strata`` and ``alpha`` need from a fitter.

A `Fitter` is any picklable function from a `Sample` to a `Result`. The protocols here add the
methods by which `StratifiedFitter` gives each stratum its own baseline, and by which
`PenalisedFitter` puts an elastic net on the coefficients.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from .._data.sample import Sample
from .._inference.intervals import CurveIntervals
from .._inference.profile import ConstrainedMaximum
from .._inference.result import Result
from .._likelihood.latent.frailty import Posterior
from .._likelihood.model import Model
from .._likelihood.penalties import ElasticNet
from .._optimize.problem import Maximum
from .._typing import Array

type SecondStage = Callable[[Result[Model]], Result[Model]]


class JointFit(Protocol):
    """A fit to several strata that share their coefficients."""

    @property
    def parts(self) -> Sequence[Result]:
        """The result for each stratum, in the order in which the strata were given."""

    @property
    def coef(self) -> Array:
        """The shared coefficients."""

    @property
    def maximum(self) -> Maximum:
        """The total log-likelihood, and how the search for it ended."""

    @property
    def separation(self) -> Array:
        """The direction in which the coefficients would grow without end, or zeros."""

    @property
    def caveat(self) -> str:
        """A sentence on anything else that the data leave undetermined, or an empty string."""

    def uncertainty(self) -> tuple[Array, list[CurveIntervals]]:
        """Return a root of the coefficients' covariance, and each stratum's curve intervals."""

    def influence(self) -> list[tuple[Sample, Array]]:
        """Return each stratum's rows with their dfbeta residuals, of shape (coefficients, rows)."""
        raise TypeError("This model has no influence by row.")

    def frailties(self) -> list[tuple[Sample, Posterior]]:
        """Return groups of rows, each with the posterior of its clusters' frailties."""
        raise TypeError("This model has no frailty.")

    def constrained_maximum(self) -> ConstrainedMaximum:
        """Return a function that maximises the likelihood with the coefficients constrained."""
        raise TypeError("This model cannot constrain its coefficients.")

    def nested_maximum(self, samples: list[Sample], start: Array) -> float:
        """Return the highest log-likelihood of the same baselines with other features.

        A likelihood ratio test compares two of these. `samples` has each stratum's rows with those
        features, and `start` the coefficients at which the search begins.
        """
        raise TypeError("This model cannot be refitted with other features.")


class StratifiableFitter(Protocol):
    """A fitter that can give each stratum a baseline of its own."""

    def __call__(self, sample: Sample) -> Result:
        """Fit one baseline to all the rows."""

    @property
    def takes_small_strata(self) -> bool:
        """Whether `fit_strata` can take strata with few events, or none.

        If it cannot, such strata are fitted afterwards by `holding`.
        """

    def fit_strata(self, samples: list[Sample]) -> JointFit:
        """Fit a baseline to each of the samples, under shared coefficients."""

    def holding(self, coef: Array) -> StratifiableFitter:
        """Return a fitter of the baseline alone, with the coefficients held at these values."""
        raise TypeError("This fitter takes strata of any size, so it never holds coefficients.")


class PenalisableFitter(StratifiableFitter, Protocol):
    """A fitter that can maximise its likelihood under an elastic net."""

    def begin(self, sample: Sample, penalty: ElasticNet, start: Model | None) -> Result[Model]:
        """Fit the first stage under the penalty, from an earlier fit to the same columns if any.

        A Bernstein fit has two stages: a Weibull model, and then the polynomial that reshapes it.
        The other fits have only this one.
        """

    @property
    def second_stage(self) -> SecondStage | None:
        """A function that refines the result of `begin`, or None if that result is final."""

    def fit_strata(self, samples: list[Sample], penalty: ElasticNet | None = None) -> JointFit:
        """Fit a baseline to each of the samples, under shared and penalised coefficients."""
