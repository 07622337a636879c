"""Pictures, as scikit-learn's Display classes. Drawing needs matplotlib; importing does not."""

from ._checks import CalibrationDisplay, ProportionalityDisplay
from ._curves import CumulativeIncidenceDisplay, SurvivalCurveDisplay, TurnbullDisplay
from ._diagnostics import FitDisplay, ResidualDisplay
from ._fit import CoefficientDisplay, SelectionPathDisplay

__all__ = [
    "CalibrationDisplay",
    "CoefficientDisplay",
    "CumulativeIncidenceDisplay",
    "FitDisplay",
    "ProportionalityDisplay",
    "ResidualDisplay",
    "SelectionPathDisplay",
    "SurvivalCurveDisplay",
    "TurnbullDisplay",
]
