"""Scores for censored data, as functions of predictions and as scorers for ``scoring=``."""

from ._brier import brier_score, integrated_brier_score, time_dependent_auc
from ._calibration import calibration_error, calibration_table
from ._concordance import concordance_index
from ._likelihood import log_likelihood
from ._scorers import (
    Scorer,
    auc_scorer,
    brier_scorer,
    calibration_scorer,
    concordance_scorer,
    log_likelihood_scorer,
)

__all__ = [
    "Scorer",
    "auc_scorer",
    "brier_score",
    "brier_scorer",
    "calibration_error",
    "calibration_scorer",
    "calibration_table",
    "concordance_index",
    "concordance_scorer",
    "integrated_brier_score",
    "log_likelihood",
    "log_likelihood_scorer",
    "time_dependent_auc",
]
