"""What only some estimators have: a hazard and a density, or no features."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from ..._curves.conditional import ConditionalCurves
from ..._data.arguments import count_rows
from ..._typing import Array, EpisodeTable, Features

# A mixin is always combined with a SurvivalEstimator, whose methods it calls. Only the type
# checker needs to know that.
if TYPE_CHECKING:
    from .estimator import SurvivalEstimator as _Estimator
else:
    _Estimator = object


class SmoothCurvesMixin(_Estimator):
    """Add the hazard and the density to an estimator whose curves are smooth."""

    _has_hazard: ClassVar[bool] = True

    def predict_hazard_function(
        self,
        X: Features,
        return_array: bool = False,
        *,
        times: ArrayLike | None = None,
        start: ArrayLike | None = None,
        episodes: EpisodeTable | None = None,
    ) -> Array:
        """Predict the hazard.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        return_array : bool, default=False
            Return the values at ``unique_times_``.
        times : array-like of shape (n_times,) or (n_samples, n_times), optional
            Return the values at these times, which may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            For time-varying features, the subject and the start of each row of ``X``. A row applies
            until that subject's next row starts. The result has one row per subject, in order of
            first appearance. It is conditional on no event by the subject's first start.

        Returns
        -------
        ndarray of shape (n_samples, n_times) or (n_samples,)
            The values or, by default, one callable per row as in scikit-survival.
        """
        rows = self._read_prediction_rows(X, episodes, start)
        return self._predict_curves(ConditionalCurves.hazard, rows, return_array, times)

    def predict_density_function(
        self,
        X: Features,
        return_array: bool = False,
        *,
        times: ArrayLike | None = None,
        start: ArrayLike | None = None,
        episodes: EpisodeTable | None = None,
    ) -> Array:
        """Predict the density of the event time.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features), or None
            The features, as in :meth:`fit`.
        return_array : bool, default=False
            Return the values at ``unique_times_``.
        times : array-like of shape (n_times,) or (n_samples, n_times), optional
            Return the values at these times, which may differ by row.
        start : float or array-like of shape (n_samples,), optional
            For those with no event by this time. Times and results stay on the clock of ``y``.
        episodes : frame, dict or ``y`` with ``subject`` and ``start``, optional
            For time-varying features, the subject and the start of each row of ``X``. A row applies
            until that subject's next row starts. The result has one row per subject, in order of
            first appearance. It is conditional on no event by the subject's first start.

        Returns
        -------
        ndarray of shape (n_samples, n_times) or (n_samples,)
            The values or, by default, one callable per row as in scikit-survival.
        """
        rows = self._read_prediction_rows(X, episodes, start)
        return self._predict_curves(ConditionalCurves.density, rows, return_array, times)


class NoFeaturesMixin(_Estimator):
    """Make an estimator ignore X, except for its number of rows."""

    def _read_features(
        self, X: Features, n_rows: int, reset: bool, weights: Array | None = None
    ) -> Array:
        if reset and X is not None:
            validate_data(self, X, skip_check_array=True)
        return np.zeros((n_rows if X is None else count_rows(X), 0))

    def predict(self, X: Features) -> Array:
        """Give every row the same risk score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or None
            Only its number of rows matters.

        Returns
        -------
        ndarray of shape (n_samples,)
            Zeros.
        """
        return np.zeros(len(self._read_new(X)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.no_validation = True
        return tags
