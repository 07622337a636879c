"""Pictures, as scikit-learn's Display classes. Drawing needs matplotlib; importing does not."""

from ._checks import CalibrationDisplay, ProportionalityDisplay
from ._comparison import ModelComparisonDisplay
from ._curves import CumulativeIncidenceDisplay, SurvivalCurveDisplay, TurnbullDisplay
from ._diagnostics import FitDisplay, ResidualDisplay
from ._effects import EffectOverTimeDisplay
from ._fit import CoefficientDisplay, SelectionPathDisplay
from ._states import StateProbabilityDisplay

__all__ = [
    "CalibrationDisplay",
    "CoefficientDisplay",
    "CumulativeIncidenceDisplay",
    "EffectOverTimeDisplay",
    "FitDisplay",
    "ModelComparisonDisplay",
    "ProportionalityDisplay",
    "ResidualDisplay",
    "SelectionPathDisplay",
    "StateProbabilityDisplay",
    "SurvivalCurveDisplay",
    "TurnbullDisplay",
]
