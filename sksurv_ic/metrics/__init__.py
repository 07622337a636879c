"""Scores for censored data, as functions of predictions and as scorers for ``scoring=``.

The log-likelihood measures how well predicted curves fit, and is the one to choose models by. The
concordance and the AUC measure only how well subjects are ranked. The calibration and the Brier
score compare predicted risks with what had happened by chosen times. All but the log-likelihood can
score one cause among several.
"""

from ._auc import time_dependent_auc
from ._brier import brier_score, integrated_brier_score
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
