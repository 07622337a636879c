"""The residuals of a user's rows under fitted curves, with any strata and episodes."""

import numpy as np

from ..._curves.conditional import ConditionalCurves
from ..._curves.paths import move_episodes_into_curves
from ..._curves.strata import curves_and_rows_by_stratum
from ..._data.sample import Sample
from ..._inference.residuals import ResidualHazards
from ..._typing import Array


def row_residuals(fitted: ConditionalCurves, sample: Sample, kind: str, n_rows: int) -> Array:
    """Return a martingale, deviance or Cox-Snell residual for each of the user's `n_rows` rows.

    The sample's features are as the curves take them. A row that it lacks gets 0.
    """
    if sample.windows is not None:
        raise ValueError("Residuals need each subject's origin, so y must not be doubly censored.")
    if sample.tests is not None:
        raise ValueError(
            "These residuals cannot allow for sensitivity and specificity. Use kind='dfbeta', "
            "or log_likelihood_samples."
        )
    if sample.subject is not None and kind == "deviance":
        raise ValueError(
            "Deviance residuals cannot allow for recurrent events or for weights that change "
            "over time. Use kind='martingale'."
        )
    values = np.zeros(n_rows)
    all_curves, all_rows = move_episodes_into_curves(fitted, sample)
    for curves, rows in curves_and_rows_by_stratum(all_curves, all_rows):
        hazards = ResidualHazards.of(curves.curves, rows)
        if kind == "deviance":
            values[rows.row] = hazards.deviance()
        elif kind == "martingale":
            values[rows.row] = hazards.martingale()
        else:
            values[rows.row] = rows.event - hazards.martingale()
    return values
