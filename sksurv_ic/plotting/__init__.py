"""Plots of fitted models and of data, in the form of scikit-learn's Display classes.

A display holds the numbers of one plot, and its ``plot`` method draws them. Class methods such as
``from_estimator`` compute those numbers, draw them, and return the display.

Drawing needs matplotlib. Importing this module does not.
"""

from ._calibration import CalibrationDisplay
from ._coefficients import CoefficientDisplay
from ._comparison import ModelComparisonDisplay
from ._curves import CumulativeIncidenceDisplay, SurvivalCurveDisplay
from ._effects import EffectOverTimeDisplay
from ._feature_effect import FeatureEffectDisplay
from ._goodness_of_fit import FitDisplay
from ._proportionality import ProportionalityDisplay
from ._residuals import ResidualDisplay
from ._selection import SelectionPathDisplay
from ._states import StateProbabilityDisplay
from ._turnbull import TurnbullDisplay

__all__ = [
    "CalibrationDisplay",
    "CoefficientDisplay",
    "CumulativeIncidenceDisplay",
    "EffectOverTimeDisplay",
    "FeatureEffectDisplay",
    "FitDisplay",
    "ModelComparisonDisplay",
    "ProportionalityDisplay",
    "ResidualDisplay",
    "SelectionPathDisplay",
    "StateProbabilityDisplay",
    "SurvivalCurveDisplay",
    "TurnbullDisplay",
]
