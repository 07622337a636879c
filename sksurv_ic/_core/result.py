"""What a regression model hands to its estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from .._typing import Array
from .curves import Curves
from .intervals import BootstrapIntervals, CurveIntervals
from .sample import Sample


@dataclass(frozen=True)
class Result(ABC):
    """A fit to whitened features.

    `runaway` is the direction in which the coefficients would grow without end, or zeros.
    `caveat` says what else the data leave undetermined, if anything.
    """

    coef: Array
    curves: Curves
    log_likelihood: float
    converged: bool
    n_iter: int
    runaway: Array
    caveat: str

    # Whether the model itself has an effect for each cluster.
    has_unit_effects: ClassVar[bool] = False

    @abstractmethod
    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        """The root of the coefficients' covariance, and the error of the curves."""

    def profile(self, sample: Sample) -> Callable[[Array], Array] | None:
        """A function from coefficients to the rows' log-likelihoods, with the rest refitted.

        None if `uncertainty` already gives the curvature of a smooth profile.
        """
        return None

    def for_resamples(self, recipe: "Recipe") -> "Recipe":
        """How the bootstrap repeats the recipe that gave this result."""
        return recipe

    def resampled_intervals(self, replicates: list[Curves], sample: Sample) -> CurveIntervals:
        """The error of the curves, when the bootstrap has given these."""
        return BootstrapIntervals(replicates)

    def nested_maximum(self, sample: Sample, start: Array) -> float:
        """The log-likelihood of this form of baseline, with the features of another sample.

        Only models with one linear predictor have it.
        """
        raise NotImplementedError


Recipe = Callable[[Sample], Result]
