"""What it takes to add a baseline or an estimator."""

from ._core.curves import Curves
from ._core.estimator import SurvivalEstimator
from ._core.mixins import NoFeaturesMixin, SmoothCurvesMixin
from ._core.model import Baseline
from ._models.regression.custom import BaselineRegression

__all__ = [
    "Baseline",
    "BaselineRegression",
    "Curves",
    "NoFeaturesMixin",
    "SmoothCurvesMixin",
    "SurvivalEstimator",
]
