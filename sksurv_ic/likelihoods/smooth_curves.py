"""The curves of a smooth model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._typing import Array
from ..baselines.families import Position
from ..baselines.smooth import SmoothModel
from .blocks import BLOCK_ROWS
from .links import link_of

# No row's clock is so fast that the stand-in for time 0 comes to matter.
_FASTEST = 300.0


def finite_log(times: Array) -> Array:
    """log t, with 0 and inf moved to where every curve has reached its limit."""
    return np.log(np.clip(times, 1e-300, 1e300))


@dataclass(frozen=True)
class SmoothCurves:
    """See `Curves`."""

    model: SmoothModel

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        eta, at = self._locate(X, times)
        return link_of(self.model).cumulative_hazard(eta, np.maximum(-at.log_survival, 0.0))

    def log_hazard(self, X: Array, times: Array) -> Array:
        eta, at = self._locate(X, times)
        ratio = link_of(self.model).log_hazard_ratio(eta, np.maximum(-at.log_survival, 0.0))
        return ratio + at.log_hazard + np.log(self.model.slope) - finite_log(times)

    def smoothed(self) -> Self:
        return self

    def _locate(self, X: Array, times: Array) -> tuple[Array, Position]:
        """The link's predictor, and the baseline at each row's own clock."""
        model, clock, eta = self.model, finite_log(times), (X @ self.model.coef)[:, None]
        if model.accelerated:
            clock, eta = clock - np.clip(eta, -_FASTEST, _FASTEST), np.zeros_like(eta)
        runs = np.array_split(clock.ravel(), 1 + clock.size // BLOCK_ROWS)
        at = np.concatenate([model.basis(run, 0.0).mix(model.weights) for run in runs], axis=1)
        return eta, Position(*at.reshape(3, *clock.shape))
