"""Read the parameters ``alpha`` and ``l1_ratio``, and whiten features in a way that suits them."""

from dataclasses import replace

import numpy as np

from ...._design.whitening import Whitening
from ...._typing import Array
from ...._utils.parameters import check_choice, check_number
from ..interval_estimator import NO_INFERENCE
from ..specification import MAX_WIDE_FEATURES, PenaltyOption, Specification
from ..strata import names_strata


def check_penalty(alpha: float | str, l1_ratio: float, variance: str | None) -> None:
    """Refuse an invalid penalty, or one that comes with a request for standard errors."""
    if isinstance(alpha, str):
        check_choice("alpha, unless it is a number,", alpha, ["cv"])
    else:
        check_number("alpha", alpha, 0, np.inf, "[)")
    check_number("l1_ratio", l1_ratio, 0, 1)
    if alpha and variance not in ("auto", None):
        raise ValueError(f"{NO_INFERENCE}, so variance={variance!r} needs alpha=0.")


def with_penalty(spec: Specification, alpha: float | str, l1_ratio: float) -> Specification:
    """Return the specification with the penalty, if any, and with the width that it allows."""
    if not alpha:
        return spec
    penalty = PenaltyOption("cv" if isinstance(alpha, str) else float(alpha), l1_ratio)
    if names_strata(spec.strata):
        # Strata are fitted by dense Newton steps in all the coefficients, even under a penalty.
        return replace(spec, penalty=penalty)
    return replace(spec, penalty=penalty, max_features=MAX_WIDE_FEATURES)


def whitening_under(
    penalty: PenaltyOption | None, X: Array, weight: Array, centre: Array | None = None
) -> Whitening:
    """Return a whitening of X that keeps any penalty a sum over the whitened columns."""
    if penalty is None:
        return Whitening.fit(X, weight, centre)
    if penalty.l1_ratio > 0:  # a lasso allows each column to be scaled, but not mixed
        return Whitening.scaling(X, weight, centre)
    return Whitening.rotation(X, weight, centre)
