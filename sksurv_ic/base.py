"""What it takes to add an estimator."""

from ._core.curves import Curves
from ._core.estimator import NoFeaturesMixin, SmoothCurvesMixin, SurvivalEstimator

__all__ = ["Curves", "NoFeaturesMixin", "SmoothCurvesMixin", "SurvivalEstimator"]
