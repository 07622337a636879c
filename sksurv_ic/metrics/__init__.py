"""Scores for censored data, as functions of predictions and as scorers for ``scoring=``."""

from ._calibration import calibration_error, calibration_table
from ._concordance import concordance_index
from ._likelihood import log_likelihood
from ._scorers import Scorer, calibration_scorer, concordance_scorer, log_likelihood_scorer

__all__ = [
    "Scorer",
    "calibration_error",
    "calibration_scorer",
    "calibration_table",
    "concordance_index",
    "concordance_scorer",
    "log_likelihood",
    "log_likelihood_scorer",
]
