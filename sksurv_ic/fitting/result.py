"""What a regression model hands to its estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from .._typing import Array
from ..curves import Curves
from ..inference.bands import CurveIntervals
from ..target import Sample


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

    @abstractmethod
    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        """The root of the coefficients' covariance, and the error of the curves."""

    @abstractmethod
    def profile(self, sample: Sample) -> Callable[[Array], Array]:
        """A function from coefficients to the rows' log-likelihoods, with the rest refitted."""

    def for_resamples(self, recipe: "Recipe") -> "Recipe":
        """How the bootstrap repeats the recipe that gave this result."""
        return recipe


Recipe = Callable[[Sample], Result]
