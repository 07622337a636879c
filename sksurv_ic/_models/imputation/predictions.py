"""Make the methods by which `MultipleImputation` pools the predictions of its fits.

Estimators differ in what they predict, but every prediction is pooled in the same way: an estimate
is the mean over the fits, and its interval follows from Rubin's rules. `MultipleImputation` has
such a method only if the estimator that it wraps does.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.metaestimators import available_if

from ..._typing import Array, Features
from .pooling import pool_margins

if TYPE_CHECKING:
    from .estimator import MultipleImputation

_DOCSTRING = """{summary}

Parameters
----------
X : array-like or frame of shape (n_samples, n_features)
    The features, which may have missing values.
*args : tuple
    As in the estimator's ``{name}``.
**options : dict
    As in the estimator's ``{name}``.

Returns
-------
{returns}
    As the estimator's method gives.
"""


def wraps_method(name: str, wrapper: MultipleImputation) -> bool:
    """Return whether the wrapped estimator has the method `name`."""
    return hasattr(wrapper.estimator, name)


def pooled_prediction(name: str) -> Callable[..., Array]:
    """Return the method that averages the fits' method `name`."""

    def method(self: MultipleImputation, X: Features, *args: object, **options: object) -> Array:
        """Return the mean of the fits' predictions."""
        pairs = self._fits_and_rows(X)
        return np.mean([getattr(fit, name)(rows, *args, **options) for fit, rows in pairs], axis=0)

    summary = f"Average ``{name}`` over the imputations."
    method.__name__ = name
    method.__doc__ = _DOCSTRING.format(summary=summary, name=name, returns="ndarray")
    return available_if(partial(wraps_method, name))(method)


def pooled_interval(
    name: str, estimate_name: str, argument: str, highest: float = np.inf
) -> Callable[..., tuple[Array, Array]]:
    """Return the method that pools the fits' intervals `name`, around the method `estimate_name`.

    `argument` is the name of the parameter that follows X in both. No bound exceeds `highest`, nor
    a horizon.
    """

    def method(
        self: MultipleImputation, X: Features, *args: object, **options: object
    ) -> tuple[Array, Array]:
        """Return the pooled lower and upper bounds."""
        if len(args) > 1:
            raise TypeError(f"{name} takes only X and {argument} by position.")
        options |= dict(zip([argument], args, strict=False))
        pairs = self._fits_and_rows(X)

        def of_fits(method_name: str, **keywords: object) -> Array:
            """Return every fit's result, along a first axis."""
            return np.array([getattr(fit, method_name)(rows, **keywords) for fit, rows in pairs])

        bounds = of_fits(name, **options)
        if len(pairs) == 1:
            return bounds[0, 0], bounds[0, 1]
        level = float(np.asarray(options.pop("level", 0.95)))
        is_band = options.pop("band", False)
        estimate = getattr(self, estimate_name)(X, **options)
        estimates = of_fits(estimate_name, **options)
        pointwise = of_fits(name, level=level, **options) if is_band else bounds
        margins = pool_margins(estimates, pointwise, level)
        if is_band:
            margins *= _band_stretch(estimates, pointwise, bounds)

        # If some fits never reach a quantile, the interval is the one that holds all of theirs.
        with np.errstate(invalid="ignore"):
            lower = np.where(np.isfinite(margins[0]), estimate - margins[0], bounds[:, 0].min(0))
            upper = np.where(np.isfinite(margins[1]), estimate + margins[1], bounds[:, 1].max(0))
        limit = np.asarray(options.get("horizon", highest), dtype=float)
        return np.clip(lower, 0.0, estimate), np.maximum(np.minimum(upper, limit), estimate)

    summary = f"Compute confidence bounds on ``{estimate_name}``, by Rubin's rules."
    method.__name__ = name
    method.__doc__ = _DOCSTRING.format(summary=summary, name=name, returns="lower, upper : ndarray")
    return available_if(partial(wraps_method, name))(method)


def _band_stretch(estimates: Array, pointwise: Array, band: Array) -> Array:
    """Return how many times as far from their estimates the fits' bands lie as their intervals."""
    band_margin = np.abs(band - estimates[:, None]).mean(axis=0)
    margin = np.abs(pointwise - estimates[:, None]).mean(axis=0)
    stretch = np.divide(band_margin, margin, out=np.ones_like(margin), where=margin > 0)
    return np.maximum(stretch, 1.0)
